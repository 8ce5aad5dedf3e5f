"""The tree: a DAG's tasks by its runs."""

from datetime import timedelta
from typing import Any, NamedTuple

from flask import render_template

from orchestrator.clock import utcnow
from orchestrator.model.plan import Plan
from orchestrator.model.records import RunRecord
from orchestrator.model.states import FINISHED, RunState
from orchestrator.queries import dags, instances, timing
from orchestrator.queries.overview import running
from orchestrator.queries.runs import dates_after
from orchestrator.web.access import principal
from orchestrator.web.views import forms, panel, times, urls
from orchestrator.web.views.dag import MOST_RUNS, latest_runs
from orchestrator.web.views.outline import SEVERITY, Outline, TasksByState, compact, outline_of
from orchestrator.web.views.routing import Pages

DEFAULT_RUNS = 50

pages = Pages("tree", __name__)


class Late(NamedTuple):
    run: RunRecord
    usual: timedelta | None
    blockers: list[str]


@pages.live("/dags/<dag_id>", "viewer")
def show(dag_id: str) -> str:
    count = forms.number("runs", DEFAULT_RUNS, 1, MOST_RUNS)
    dag, page = dags.get(principal(), dag_id), latest_runs(dag_id, count)
    runs = page.rows
    found = instances.tasks_by_state(principal(), [run.id for run in runs])
    gone = set().union(*(names for of_run in found.values() for names in of_run.values())) - dag.plan.tasks.keys()
    outline = outline_of(dag.plan, tuple(sorted(gone)), with_edges=False)
    is_running = any(run.state is RunState.RUNNING for run in runs)
    slow = (
        {row.id: expected for row, expected in running.read(principal(), utcnow(), dag_id).slow} if is_running else {}
    )
    late = {
        run.id: Late(run, slow[run.id].usual, _blockers(dags.plan(principal(), run.version_id), found[run.id]))
        for run in runs
        if run.id in slow
    }
    span = times.span_of(runs)
    newer = dates_after(principal(), runs[-1], count + 1) if runs else []
    return render_template(
        "dag/tree.html",
        dag=dag,
        outline=outline.json,
        states=compact([_column(run, outline, found[run.id], late.get(run.id), span) for run in runs]),
        legend=[state for state in SEVERITY if any(state in of_run for of_run in found.values())],
        panel=panel.beside(dag, runs[-1].run_id if runs else None),
        runs=runs,
        count=count,
        late=list(late.values()),
        older=urls.here(until=runs[0].sort_date.isoformat()) if page.has_more else None,
        newer=urls.here(until=newer[-2].isoformat() if len(newer) > count else None) if newer else None,
    )


def _column(
    run: RunRecord, outline: Outline, found: TasksByState, late: Late | None, span: timedelta
) -> dict[str, Any]:
    seconds = timing.run_duration(run)
    name = f"run for {times.plain(run.logical_date)}" if run.logical_date else run.run_id
    ran = f", started {times.plain(run.start_date)}, ran {times.duration(seconds)}" if run.start_date else ""
    return {
        "address": urls.run(run.dag_id, run.run_id),
        "state": run.state,
        "name": name,
        "title": f"{name} ({run.run_type}): {run.state}{ran}",
        "label": times.brief(run.sort_date, span),
        "seconds": round(seconds or 0, 3),
        "cells": outline.cells(found),
        "blockers": [outline.positions[task_id] for task_id in late.blockers] if late else [],
    }


def _blockers(plan: Plan, found: TasksByState) -> list[str]:
    """Return the unfinished tasks that wait for no other."""
    unfinished = {task_id for state, names in found.items() if state not in FINISHED for task_id in names}
    return [
        task_id for task_id in plan.tasks if task_id in unfinished and unfinished.isdisjoint(plan.upstream[task_id])
    ]
