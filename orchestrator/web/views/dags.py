"""The list of DAGs, and the files that do not import."""

import bisect
import copy
import itertools
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from enum import StrEnum, auto
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from flask import current_app, render_template
from markupsafe import Markup, escape

from orchestrator.clock import utcnow
from orchestrator.model.states import TaskState
from orchestrator.queries import activity, dags, files, instances, runs
from orchestrator.queries.dag_list import DagList, Listed
from orchestrator.queries.principal import Row
from orchestrator.web.access import can, current_db, principal
from orchestrator.web.views import forms, ranges, times, urls
from orchestrator.web.views.routing import Pages

pages = Pages("dags", __name__)

RECENT_HOURS = 24
"""Unless dates are chosen, a DAG stays under Failed this long after a run has failed, even if it has recovered."""
_MOST_PATCHED = 200
_FIXED = attrgetter("dag_id", "description", "owners", "tags", "is_active", "team")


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
    dag: dags.Dag
    strip: Markup
    tasks: Counter[TaskState]


class _DagIndex:
    """All DAGs, sorted out once, and patched when a few of them run, fail or are paused."""

    def __init__(self, listed: dict[str, Listed]) -> None:
        self.listed = listed
        in_order = [listed[dag_id] for dag_id in sorted(listed, key=_place)]
        self.by_status = {status: list(filter(test, in_order)) for status, test in _HAS_STATUS.items()}
        self.tags = sorted({tag for each in self.by_status[Status.ALL] for tag in each.tags})
        self.has_teams = any(each.team for each in in_order)
        self.owners = sorted({owner for each in self.by_status[Status.ALL] for owner in each.owners})

    @classmethod
    def current(cls) -> "_DagIndex":
        kept = current_app.extensions
        listed = kept.setdefault("dag_list", DagList()).read(principal())
        if not can("viewer"):
            return cls(listed)
        dag_index: _DagIndex | None = kept.get("dag_index")
        if dag_index is None or dag_index.listed is not listed:
            dag_index = kept["dag_index"] = (dag_index and dag_index._patched(listed)) or cls(listed)
        return dag_index

    def _patched(self, listed: dict[str, Listed]) -> "_DagIndex | None":
        """Return None if more has changed than the status of a few. Other threads may still be reading this one."""
        pairs = itertools.zip_longest(self.listed.values(), listed.values())
        changed = [(old, new) for old, new in pairs if old is not new]
        if len(changed) > _MOST_PATCHED or not all(old and new and _FIXED(old) == _FIXED(new) for old, new in changed):
            return None
        patched = copy.copy(self)
        patched.listed, patched.by_status = listed, {status: some.copy() for status, some in self.by_status.items()}
        for (old, new), (status, test) in itertools.product(changed, _HAS_STATUS.items()):
            some = patched.by_status[status]
            at = bisect.bisect_left(some, _place(new.dag_id), key=lambda each: _place(each.dag_id))
            some[at : at + bool(test(old))] = [new] if test(new) else []
        return patched

    @cached_property
    def _texts(self) -> list[tuple[Listed, str]]:
        every = self.listed.values()
        return [(each, forms.searchable(each.dag_id, each.description, *each.tags, *each.owners)) for each in every]

    def search(self, words: str, tag: str, owner: str, team: str) -> dict[Status, list[Listed]]:
        if not (words or tag or owner or team):
            return self.by_status
        texts = self._texts
        for word in words.casefold().split():
            texts = [pair for pair in texts if word in pair[1]]
        found = {
            each.dag_id
            for each, _ in texts
            if (not tag or tag in each.tags) and (not owner or owner in each.owners) and team in ("", each.team)
        }
        return {
            status: [each for each in matches if each.dag_id in found] for status, matches in self.by_status.items()
        }


@pages.live("/dags", "viewer")
def index() -> str:
    status = forms.choice("status", Status) or Status.ALL
    dag_index = _DagIndex.current()
    found = dag_index.search(*map(forms.text, ("q", "tag", "owner", "team")))
    dates = ranges.of_list()
    found, failures = _in_period(found, dates)
    page = forms.paged(found[status])
    dag_ids = [each.dag_id for each in page.rows]
    strips = runs.recent_states(principal(), dag_ids)
    tasks = instances.current_counts(principal(), dag_ids, [recent[-1].id for recent in strips.values() if recent])
    shown = {each.id: each for each in dags.several(principal(), dag_ids)}
    return render_template(
        "dags.html",
        page=page,
        lines=[
            Line(one, shown[one.dag_id], _strip(one.dag_id, strips[one.dag_id]), tasks[one.dag_id])
            for one in page.rows
            if one.dag_id in shown
        ],
        status=status,
        dates=dates,
        failures=failures,
        recent_hours=None if any(dates.period) else RECENT_HOURS,
        counts={each: len(matches) for each, matches in found.items()},
        has_any=bool(dag_index.listed),
        has_teams=dag_index.has_teams,
        tags=dag_index.tags,
        owners=dag_index.owners,
        folder=current_db().settings.dags_folder,
    )


@pages.live("/import-errors", "viewer")
def import_errors() -> str:
    return render_template("import_errors.html", page=forms.paged(files.broken(principal())))


@pages.plain("/shortcuts", "viewer")
def shortcuts() -> str:
    return render_template("shortcuts.html")


def _place(dag_id: str) -> tuple[str, str]:
    return dag_id.casefold(), dag_id


def _in_period(
    found: dict[Status, list[Listed]], dates: ranges.Filter
) -> tuple[dict[Status, list[Listed]], Counter[str]]:
    """Return the DAGs that ran in the chosen period, and how often each has failed in it."""
    is_chosen = any(dates.period)
    recently = activity.Period(utcnow() - timedelta(hours=RECENT_HOURS))
    failures = activity.failures_by_dag(principal(), dates.period if is_chosen else recently)
    if is_chosen or dates.fault:
        ran = set() if dates.fault else activity.active_dags(principal(), dates.period)
        found = {status: [each for each in listed if each.dag_id in ran] for status, listed in found.items()}
    failed = [each for each in found[Status.ALL] if each.dag_id in failures or (each.has_failed and not is_chosen)]
    return found | {Status.FAILED: failed}, failures


def _strip(dag_id: str, recent: list[Row]) -> Markup:
    """Write a mark for each run. The page has 600 of them, which a template takes several times as long to write."""
    graph, zone = escape(urls.dag(dag_id, "graph")), times.zone(dag_id)
    marks = (
        f'<a class="state is-{state}" href="{graph}?run={urls.quoted(run_id)}" tabindex="-1"'
        f' title="{state} · run for {times.plain_in(zone, date)}"></a>'
        for _, _, run_id, state, date in recent
    )
    return Markup("".join(marks))
