"""The graph of one run, in the shape that the DAG had for it."""

from collections import Counter

from flask import Blueprint
from sqlalchemy import Connection

from orchestrator.model.plan import Plan
from orchestrator.model.states import FINISHED
from orchestrator.store import dags
from orchestrator.store.browse import matrix
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import times, urls
from orchestrator.web.views.dag import Shown, picked_run, render
from orchestrator.web.views.live import live
from orchestrator.web.views.outline import SEVERITY, TasksByState, compact, outline_of

pages = Blueprint("graph", __name__)


@pages.get("/dags/<dag_id>/graph")
@requires("viewer")
@live
def show(dag_id: str) -> str:
    with current_db().read() as tx:
        dag = Shown.load(tx, dag_id)
        run, offered = picked_run(tx, dag_id)
        plan = dags.plan(tx, run.version_id) if run else dag.plan
        found = matrix.tasks_by_state(tx, [run.id])[run.id] if run else {}
        outline = outline_of(plan, (), with_edges=True)
        states = {
            "address": urls.run(dag_id, run.run_id) if run else None,
            "cells": outline.cells(found),
            "notes": _notes(tx, plan, run.id, found) if run else {},
        }
        counts = {state: len(found[state]) for state in SEVERITY if state in found}
        shown = {"outline": outline.json, "states": compact(states), "counts": counts, "groups": plan.spec.groups}
        return render(tx, "dag/graph.html", dag, run=run, offered=offered, **shown)


def _notes(tx: Connection, plan: Plan, run_pk: int, found: TasksByState) -> dict[str, str]:
    """What a node says after its state: how long it took, or how far a mapped task has come."""
    notes = {task_id: times.duration(times.elapsed(*span)) for task_id, *span in matrix.task_spans(tx, run_pk)}
    instances = Counter(task_id for names in found.values() for task_id in names)
    finished = Counter(task_id for state in FINISHED for task_id in found.get(state, ()))
    mapped = (task.task_id for task in plan.spec.tasks if task.expansion and instances[task.task_id] > 1)
    return notes | {task_id: f"{finished[task_id]:,} of {instances[task_id]:,}" for task_id in mapped}
