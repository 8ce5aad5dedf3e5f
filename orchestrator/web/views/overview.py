"""The first page: what has failed, what is late, what waits, and all runs along a period."""

from typing import Any

from flask import current_app, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from orchestrator.model.wording import counted
from orchestrator.queries import dags, files, teams
from orchestrator.queries.overview import failures, late, timeline, waiting
from orchestrator.queries.overview.failures import Failures
from orchestrator.queries.overview.kept import KeptPeriod, KeptPeriods
from orchestrator.queries.overview.period import DEFAULT_LENGTH, Period
from orchestrator.queries.paging import Slice
from orchestrator.web.access import principal
from orchestrator.web.views import bulk, forms, times
from orchestrator.web.views.routing import Pages
from orchestrator.web.views.timeline import Axis

pages = Pages("overview", __name__)
pages.record_once(lambda state: state.app.extensions.update(periods=KeptPeriods()))

_OF_PERIOD = ("period", "until")
_OF_DAG_LIST = {"q", "status", "tag", "owner"}
_GROUPS, _OTHERS, _LANES, _IN_A_LIST = Slice(6), Slice(3), 20, 25


@pages.live("/", "viewer")
def show() -> ResponseReturnValue:
    if not _OF_DAG_LIST.isdisjoint(request.args):  # A bookmark of the list of DAGs.
        return redirect(f"{url_for('dags.index')}?{request.query_string.decode(errors='replace')}")
    who, period = principal(), _period()
    failed, running = _failures(period), _kept(period).running.read(who, period.until)
    troubled = (dag_id for group in failed.groups for dag_id in group.dag_ids)
    lanes = timeline.lanes(who, period, forms.wanted_slice(size=_LANES), troubled, forms.text("dag"))
    broken_count = files.count_broken(who)
    return _render(
        "overview/index.html",
        period,
        groups=_GROUPS.of(failed.groups),
        is_cut_short=failed.is_cut_short,
        still_failed=failed.still_failed,
        recovered=failed.recovered,
        delays=late.page(who, period, _OTHERS, running),
        waits=waiting.read(who, period, _OTHERS, _periods().work),
        broken=files.broken(who, _OTHERS.limit) if broken_count else [],
        broken_count=broken_count,
        remotes=teams.in_trouble(who),
        running=running.runs,
        columns=_kept(period).columns.read(who, period),
        lanes=lanes,
        axis=Axis(period),
        has_dags=bool(lanes.rows) or dags.exist(who),
        folder=who.settings.dags_folder,
    )


@pages.live("/failures", "viewer")
def list_causes() -> str:
    found = _failures(period := _period())
    page = forms.paged(found.groups, _IN_A_LIST)
    return _render("overview/causes.html", period, page=page, is_cut_short=found.is_cut_short)


@pages.live("/failures/<cause_key>", "viewer")
def cause(cause_key: str) -> str:
    who, period = principal(), _period()
    group = _failures(period).group(cause_key)
    return _render("overview/cause.html", period, group=group, page=failures.page(who, group, forms.wanted_slice()))


@pages.form("/failures/<cause_key>/clear", "user")
def clear(cause_key: str) -> ResponseReturnValue:
    group = failures.read(principal(), _period()).group(cause_key)
    pks = group.to_clear
    count = counted(len(pks), f"failed {group.noun}")
    about = pks, f"{count}: {group.cause}", url_for(".show", **_chosen()), _OF_PERIOD
    return bulk.act("clear", bulk.instances(*about) if group.noun == "task" else bulk.whole_runs("clear", *about))


@pages.live("/late", "viewer")
def list_late() -> str:
    who, period = principal(), _period()
    page = late.page(who, period, forms.wanted_slice(size=_IN_A_LIST), _kept(period).running.read(who, period.until))
    return _render("overview/late.html", period, page=page)


@pages.live("/waiting", "viewer")
def list_waiting() -> str:
    page = waiting.read(principal(), period := _period(), forms.wanted_slice(size=_IN_A_LIST), _periods().work).page
    return _render("overview/waiting.html", period, page=page)


def _period() -> Period:
    until = times.parse(forms.text("until"), "The period's end")
    return Period.of(forms.text("period") or DEFAULT_LENGTH, until, times.zone())


def _periods() -> KeptPeriods:
    periods: KeptPeriods = current_app.extensions["periods"]
    return periods


def _kept(period: Period) -> KeptPeriod:
    return _periods().of(principal(), period)


def _failures(period: Period) -> Failures:
    return _kept(period).failures.read(principal(), period)


def _chosen() -> dict[str, Any]:
    """Return the part of the address that these pages hand on to each other."""
    return {name: forms.text(name) or None for name in _OF_PERIOD}


def _render(template: str, period: Period, **context: object) -> str:
    return render_template(template, period=period, chosen=_chosen(), **context)
