"""The graph of one run, in the shape that the DAG had for it."""

from collections import Counter

from flask import Blueprint
from sqlalchemy import Connection

from orchestrator.model.plan import Plan
from orchestrator.model.states import FINISHED, TaskState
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
    instances: dict[str, Counter[TaskState]] = {task.task_id: Counter() for task in plan.spec.tasks if task.expansion}
    for state, names in found.items():
        for task_id in filter(instances.__contains__, names):
            instances[task_id][state] += 1
    return notes | {task_id: progress(counts) for task_id, counts in instances.items() if counts.total() > 1}


def progress(counts: Counter[TaskState]) -> str:
    """It stands after the gravest state, so "failed · 1 of 3" must count only those that failed."""
    gravest = max(counts, key=SEVERITY.index)
    if gravest in FINISHED:
        return f"{counts[gravest]:,} of {counts.total():,}"
    return f"{sum(counts[state] for state in FINISHED):,}/{counts.total():,} done"
