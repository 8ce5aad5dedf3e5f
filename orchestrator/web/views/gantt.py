"""The Gantt chart of one run: where each task's time went, and which tasks set the run's length."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from operator import attrgetter

from flask import render_template

from orchestrator.model.plan import Plan
from orchestrator.queries import dags, timing
from orchestrator.queries.timing import Span
from orchestrator.web.access import principal
from orchestrator.web.views import forms
from orchestrator.web.views.dag import picked_run
from orchestrator.web.views.routing import Pages

PAGE_SIZE = 100
_MOST_STEPS = 6
_END = attrgetter("ended")
_UNITS = ((86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms"))
_STEPS = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(unit * count for unit in (1000, 60_000) for count in (1, 2, 5, 10, 15, 30)),
    *(3_600_000 * count for count in (1, 2, 3, 6, 12)),
)
"""In milliseconds. A longer step is a whole number of days."""

pages = Pages("gantt", __name__)


class Axis:
    """Its marks are round distances from its start."""

    def __init__(self, start: datetime, end: datetime) -> None:
        self.start, self.span = start, max(end - start, timedelta(milliseconds=1))
        length, day = self.span / timedelta(milliseconds=1), _UNITS[0][0]
        least = length / _MOST_STEPS
        step = next((each for each in _STEPS if each >= least), day * math.ceil(least / day))
        self.marks = [(f"{at / length:.2%}", _label(at)) for at in range(0, int(length) + 1, step)]

    def place(self, start: datetime, end: datetime) -> str:
        """Return the style of a bar. What lies before the axis is cut off."""
        left = max(0, (start - self.start) / self.span)
        return f"left:{left:.2%};width:{max(0, min(1, (end - self.start) / self.span) - left):.2%}"


@pages.live("/dags/<dag_id>/gantt", "viewer")
def show(dag_id: str) -> str:
    dag = dags.get(principal(), dag_id)
    run, offered = picked_run(dag_id)
    spans = timing.spans(principal(), run.id) if run else []
    critical = critical_path(dags.plan(principal(), run.version_id), spans) if run else set()
    reopened = run and run.queued_at
    was_cleared = bool(reopened and any(span.began < reopened for span in spans))
    if forms.text("tries") == "latest" and reopened:
        spans = [span._replace(began=max(span.began, reopened)) for span in spans if span.ended >= reopened]
    elif forms.text("tries") == "critical":
        spans = [span for span in spans if span.id in critical]
    axis = Axis(min(span.began for span in spans), max(span.ended for span in spans)) if spans else None
    page = forms.paged(spans, PAGE_SIZE)
    page = page._replace(rows=timing.lines(principal(), [span.id for span in page.rows]))  # type: ignore[arg-type]
    chart = {"page": page, "axis": axis, "critical": critical}
    return render_template("dag/gantt.html", dag=dag, run=run, offered=offered, was_cleared=was_cleared, **chart)


def critical_path(plan: Plan, spans: Sequence[Span]) -> set[int]:
    """Start at the instance that ended last, and step each time to the upstream one that ended last."""
    last = {span.task_id: span for span in sorted(spans, key=_END)}
    step = max(last.values(), key=_END, default=None)

    def awaited(task_id: str) -> Span | None:
        return max(filter(None, map(last.get, plan.upstream.get(task_id, ()))), key=_END, default=None)

    for task_id in plan.tasks:
        # A task without a try, such as an empty one, passes on what it waited for.
        if task_id not in last and (passed_on := awaited(task_id)):
            last[task_id] = passed_on
    path = set()
    while step:
        path.add(step.id)
        step = awaited(step.task_id)
    return path


def _label(milliseconds: int) -> str:
    if 1000 < milliseconds < 60_000:
        return f"{milliseconds / 1000:g}s"
    parts = []
    for size, unit in _UNITS:
        count, milliseconds = divmod(milliseconds, size)
        parts += [f"{count}{unit}"] * bool(count)
    return " ".join(parts) or "0"
