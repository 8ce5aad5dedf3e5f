"""The Gantt chart of one run: how long each try waited and ran, and which of them set the run's length."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from flask import Blueprint
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.model.plan import Plan
from orchestrator.model.states import TaskState
from orchestrator.store import dags
from orchestrator.store.browse import matrix
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import forms, times
from orchestrator.web.views.dag import Shown, picked_run, render
from orchestrator.web.views.live import live

PAGE_SIZE = 200
_MARKS = 5

pages = Blueprint("gantt", __name__)


class Bar(NamedTuple):
    task_id: str
    map_index: int
    try_number: int
    state: TaskState
    queued: datetime
    started: datetime
    ended: datetime


class Axis:
    def __init__(self, bars: Sequence[Bar]) -> None:
        self.start = min(bar.queued for bar in bars)
        self.span = max(max(bar.ended for bar in bars) - self.start, timedelta(milliseconds=1))
        instants = (self.start + self.span * at / (_MARKS - 1) for at in range(_MARKS))
        self.marks = [(self.at(instant), times.brief(instant, self.span)) for instant in instants]

    def at(self, instant: datetime) -> str:
        return self.between(self.start, instant)

    def between(self, first: datetime, last: datetime) -> str:
        return f"{max(0, (last - first) / self.span):.2%}"


@pages.get("/dags/<dag_id>/gantt")
@requires("viewer")
@live
def show(dag_id: str) -> str:
    with current_db().read() as tx:
        dag = Shown.load(tx, dag_id)
        run, offered = picked_run(tx, dag_id)
        bars = list(_bars(tx, run.id)) if run else []
        critical = critical_path(dags.plan(tx, run.version_id), bars) if run else set()
        was_cleared = run is not None and any(bar.ended < run.queued_at for bar in bars)
        if run and forms.text("tries") == "latest":
            bars = [bar for bar in bars if bar.ended >= run.queued_at]
        elif forms.text("tries") == "critical":
            bars = [bar for bar in bars if bar[:2] in critical]
        chart = {"page": forms.paged(bars, PAGE_SIZE), "axis": Axis(bars) if bars else None, "critical": critical}
        return render(tx, "dag/gantt.html", dag, run=run, offered=offered, was_cleared=was_cleared, **chart)


def critical_path(plan: Plan, bars: Sequence[Bar]) -> set[tuple[str, int]]:
    """The instance that ended last, the upstream one that ended last before it, and so on back to the start."""
    last = {bar.task_id: bar for bar in sorted(bars, key=lambda bar: bar.ended)}
    awaited: dict[str, Bar | None] = {}
    for task_id in plan.tasks:
        # A task without a try, such as an empty one, passes on what it waited for.
        above = filter(None, (last.get(other) or awaited[other] for other in plan.upstream[task_id]))
        awaited[task_id] = max(above, key=lambda bar: bar.ended, default=None)
    path = set()
    step = max(last.values(), key=lambda bar: bar.ended, default=None)
    while step:
        path.add((step.task_id, step.map_index))
        step = awaited.get(step.task_id)
    return path


def _bars(tx: Connection, run_pk: int) -> Iterator[Bar]:
    now = utcnow()
    for task_id, index, number, state, queued, started, ended in matrix.tries_of_run(tx, run_pk):
        yield Bar(task_id, index, number, state, min(queued or started, started), started, max(ended or now, started))
    for task_id, index, number, queued in matrix.still_queued(tx, run_pk):
        yield Bar(task_id, index, number + 1, TaskState.QUEUED, min(queued or now, now), now, now)
