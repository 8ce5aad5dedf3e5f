"""Lists of runs and task instances, and the page of one run."""

from flask import Blueprint, render_template

from orchestrator.actions.explain import explain_run
from orchestrator.errors import NotFound
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.store import dags
from orchestrator.store.browse import history, matrix
from orchestrator.web import hidden
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import forms, times
from orchestrator.web.views.dag import Shown, render
from orchestrator.web.views.live import live

pages = Blueprint("runs", __name__)


@pages.get("/runs")
@pages.get("/dags/<dag_id>/runs")
@requires("viewer")
@live
def index(dag_id: str | None = None) -> str:
    chosen = history.RunFilter(
        dag_id,
        forms.choice("state", RunState),
        forms.choice("type", RunType),
        forms.optional_number("backfill"),
        times.parse(forms.text("until"), "until"),
    )
    place = forms.wanted_slice()
    with current_db().read() as tx:
        page = forms.fetched(history.runs_page(tx, chosen, place), place)
        if dag_id is None:
            return render_template("runs.html", page=page)
        return render(tx, "runs.html", Shown.load(tx, dag_id), page=page)


@pages.get("/tasks")
@pages.get("/dags/<dag_id>/tasks")
@requires("viewer")
@live
def instances(dag_id: str | None = None) -> str:
    state, place = forms.choice("state", TaskState), forms.wanted_slice()
    with current_db().read() as tx:
        page = forms.fetched(history.instances_page(tx, dag_id, forms.text("task"), state, place), place)
        if dag_id is None:
            return render_template("instances.html", page=page)
        return render(tx, "instances.html", Shown.load(tx, dag_id), page=page)


@pages.get("/dags/<dag_id>/runs/<run_id>")
@requires("viewer")
@live
def show(dag_id: str, run_id: str) -> str:
    answers = explain_run(current_db(), dag_id, run_id, zone=times.zone())
    state, place = forms.choice("state", TaskState), forms.wanted_slice()
    with current_db().read() as tx:
        run = history.find_run(tx, dag_id, run_id)
        return render(
            tx,
            "dag/run.html",
            Shown.load(tx, dag_id),
            run=run,
            answers=answers,
            conf=hidden.for_page(run.conf),
            neighbours=history.neighbours(tx, dag_id, run.sort_date),
            counts=matrix.state_counts(tx, run.id, None),
            page=forms.fetched(history.instances_of_run(tx, run.id, None, state, place), place),
        )


@pages.get("/dags/<dag_id>/runs/<run_id>/groups/<group_id>")
@requires("viewer")
@live
def group(dag_id: str, run_id: str, group_id: str) -> str:
    state, place = forms.choice("state", TaskState), forms.wanted_slice()
    with current_db().read() as tx:
        dag, run = Shown.load(tx, dag_id), history.find_run(tx, dag_id, run_id)
        groups = dag.plan.group_tasks | dags.plan(tx, run.version_id).group_tasks
        if group_id not in groups:
            raise NotFound(f"task group of {dag_id} called", group_id, groups)
        return render(
            tx,
            "dag/several.html",
            dag,
            run=run,
            name=group_id,
            target={"group": group_id},
            counts=matrix.state_counts(tx, run.id, groups[group_id]),
            page=forms.fetched(history.instances_of_run(tx, run.id, groups[group_id], state, place), place),
        )
