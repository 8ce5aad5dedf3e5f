"""Lists of runs and task instances, and the page of one run."""

from enum import StrEnum, auto

from flask import render_template
from msgspec.structs import replace

from orchestrator.model.records import RunRecord
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.queries import activity, dags, deadlines, instances, logs, masking, runs
from orchestrator.queries.explain import explain_run
from orchestrator.queries.instances import InstanceFilter
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Page
from orchestrator.queries.runs import RunFilter
from orchestrator.web.access import principal
from orchestrator.web.views import forms, ranges, times
from orchestrator.web.views.routing import Pages
from orchestrator.web.views.tasks import about_group, instances_of

pages = Pages("runs", __name__)


class Basis(StrEnum):
    """Which time a list is sorted and narrowed by."""

    ACTIVITY = auto()
    DATE = auto()


@pages.get("/runs")
@pages.live("/dags/<dag_id>/runs", "viewer")
def index(dag_id: str | None = None) -> str:
    state, run_type, dates = forms.choice("state", RunState), forms.choice("type", RunType), ranges.of_list()
    chosen = RunFilter(
        dag_ids=(dag_id,) if dag_id else None,
        states=(state,) if state else None,
        run_types=(run_type,) if run_type else None,
        backfill_id=forms.optional_number("backfill") or None,
        partition_key=forms.text("partition") or None,
        until=times.parse(forms.text("until"), "until"),
        with_tests=not forms.flag("no_tests"),
        matches=_of_team(),
    )
    place = forms.wanted_slice("-logical_date")
    basis = forms.choice("by", Basis) or (Basis.DATE if chosen.until else Basis.ACTIVITY)
    if dates.fault:
        page: Page[RunRecord] = place.of([])
    elif basis is Basis.DATE:
        page = runs.page(principal(), _on_dates(chosen, dates.period), place)
    else:
        page = activity.of_runs(principal(), chosen, dates.period, place)
    dag = dag_id and dags.get(principal(), dag_id)
    return render_template("runs.html", dag=dag, page=page, dates=dates, basis=basis)


@pages.get("/tasks")
@pages.live("/dags/<dag_id>/tasks", "viewer")
def list_instances(dag_id: str | None = None) -> str:
    """A task can be chosen only within a DAG, and so can the runs that the list of DAGs counts, with `current`."""
    state, task_id = forms.choice("state", TaskState), forms.text("task") if dag_id else ""
    dates, basis, place = ranges.of_list(), forms.choice("by", Basis) or Basis.ACTIVITY, forms.wanted_slice()
    run_ids = runs.current_ids(principal(), dag_id) if dag_id and forms.flag("current") else None
    of_runs = RunFilter(dag_ids=(dag_id,) if dag_id else None, run_ids=run_ids)
    chosen = InstanceFilter(of_runs, [task_id] if task_id else (), [state] if state else (), matches=_of_team())
    if dates.fault:
        page: Page[instances.Instance] = place.of([])
    elif basis is Basis.DATE:
        dated = chosen._replace(runs=_on_dates(of_runs, dates.period))
        page = instances.page(principal(), dated, place._replace(order_by="-logical_date"))
    else:
        page = activity.of_instances(principal(), chosen, dates.period, place)
    dag, time = dag_id and dags.get(principal(), dag_id), activity.time_of_instances(chosen)
    return render_template("instances.html", dag=dag, page=page, dates=dates, basis=basis, time=time)


@pages.live("/dags/<dag_id>/runs/<run_id>", "viewer")
def show(dag_id: str, run_id: str) -> str:
    answers = explain_run(principal(), dag_id, run_id, zone=times.zone())
    run = runs.get(principal(), dag_id, run_id)
    return render_template(
        "dag/run.html",
        dag=dags.get(principal(), dag_id),
        run=run,
        answers=[each for each in answers if not each.cause.startswith("deadline")],  # They have their own card.
        deadlines=[(each, deadlines.remark_on(each)) for each in deadlines.of_run(principal(), run.id)],
        log_size=logs.size(principal(), run.log_key),
        conf=masking.masked(principal(), run.conf),
        neighbours=runs.neighbours(principal(), run),
        **instances_of(run),
    )


@pages.live("/dags/<dag_id>/runs/<run_id>/groups/<group_id>", "viewer")
def group(dag_id: str, run_id: str, group_id: str) -> str:
    dag, run = dags.get(principal(), dag_id), runs.get(principal(), dag_id, run_id)
    return render_template("dag/several.html", dag=dag, **about_group(dag, run, group_id))


def _on_dates(chosen: RunFilter, period: activity.Period) -> RunFilter:
    return replace(chosen, since=period.since, until=min(filter(None, (chosen.until, period.until)), default=None))


def _of_team() -> list[Match]:
    return [Match("team", "is", team)] if (team := forms.text("team")) else []
