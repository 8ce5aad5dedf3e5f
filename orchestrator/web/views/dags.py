"""The front page, which lists the DAGs, and the files that do not import."""

from collections import Counter
from collections.abc import Callable
from enum import StrEnum, auto
from typing import NamedTuple

from flask import Blueprint, render_template
from markupsafe import Markup, escape

from orchestrator.model.states import TaskState
from orchestrator.store import dags
from orchestrator.store.browse import overview
from orchestrator.store.browse.common import Row
from orchestrator.store.browse.overview import Listed
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import forms, times, urls
from orchestrator.web.views.dag import Shown
from orchestrator.web.views.live import live

pages = Blueprint("dags", __name__)


class Status(StrEnum):
    ALL = auto()
    ACTIVE = auto()
    PAUSED = auto()
    RUNNING = auto()
    FAILED = auto()
    REMOVED = auto()


_HAS_STATUS: dict[Status, Callable[[Listed], bool | None]] = {
    Status.ALL: lambda each: each.is_active,
    Status.ACTIVE: lambda each: each.is_active and not each.is_paused,
    Status.PAUSED: lambda each: each.is_active and each.is_paused,
    Status.RUNNING: lambda each: each.is_active and each.is_running,
    Status.FAILED: lambda each: each.is_active and each.has_failed,
    Status.REMOVED: lambda each: not each.is_active,
}


class Line(NamedTuple):
    listed: Listed
    dag: Shown
    strip: Markup
    tasks: Counter[TaskState]


@pages.get("/")
@requires("viewer")
@live
def index() -> str:
    status = forms.choice("status", Status) or Status.ALL
    with current_db().read() as tx:
        everything = overview.listed(tx)
        found = _searched(everything)
        page = forms.paged(list(filter(_HAS_STATUS[status], found)))
        dag_ids = [each.dag_id for each in page.rows]
        runs = overview.recent_runs(tx, dag_ids)
        tasks = overview.task_counts(tx, dag_ids, [recent[-1].id for recent in runs.values() if recent])
        shown = {each.dag_id: Shown(each, dags.plan(tx, each.version_id)) for each in dags.statuses(tx, dag_ids)}
    active = [each for each in everything if each.is_active]
    return render_template(
        "dags.html",
        page=page,
        lines=[
            Line(one, shown[one.dag_id], _strip(one.dag_id, runs[one.dag_id]), tasks[one.dag_id])
            for one in page.rows
            if one.dag_id in shown
        ],
        status=status,
        counts={each: sum(1 for _ in filter(test, found)) for each, test in _HAS_STATUS.items()},
        has_any=bool(everything),
        tags=sorted({tag for each in active for tag in each.tags}),
        owners=sorted({owner for each in active for owner in each.owners}),
        folder=current_db().settings.dags_folder,
    )


@pages.get("/import-errors")
@requires("viewer")
@live
def import_errors() -> str:
    with current_db().read() as tx:
        return render_template("import_errors.html", page=forms.paged(overview.broken_files(tx)))


@pages.get("/shortcuts")
@requires("viewer")
def shortcuts() -> str:
    return render_template("shortcuts.html")


def _strip(dag_id: str, runs: list[Row]) -> Markup:
    """A mark for each run. The page has 600 of them, which a template takes several times as long to write."""
    graph, zone = escape(urls.dag(dag_id, "graph")), times.zone(dag_id)
    marks = (
        f'<a class="state is-{state}" href="{graph}?run={urls.quoted(run_id)}" tabindex="-1"'
        f' title="{state} · run for {times.plain_in(zone, date)}"></a>'
        for _, _, run_id, state, date in runs
    )
    return Markup("".join(marks))


def _searched(everything: list[Listed]) -> list[Listed]:
    words, tag, owner = map(forms.text, ("q", "tag", "owner"))
    return [
        each
        for each in everything
        if (not tag or tag in each.tags)
        and (not owner or owner in each.owners)
        and (not words or forms.matches(words, each.dag_id, each.description, *each.tags, *each.owners))
    ]
