"""Measurements, their totals and spans, as values. `telemetry/` makes them from events, and tasks make their own."""

import hashlib
from bisect import bisect_left
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from orchestrator.model.spec import MAX_ID_LENGTH, Value
from orchestrator.model.states import RunState, RunType, TaskState

BOUNDS = (0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 14_400, 86_400)
"""These are the upper ends of a histogram's buckets, in seconds. Stored totals depend on them."""
MOST_TAGS = 32

Word = Annotated[str, Meta(max_length=MAX_ID_LENGTH, pattern=r"\A[^\x00-\x1f]*\Z")]
Tags = Annotated[tuple[tuple[Word, Word], ...], Meta(max_length=MOST_TAGS)]
Kind = Literal["count", "gauge", "gauge_change", "timer"]
Attributes = dict[str, str | bool | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float]
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
SpanId = Annotated[str, Meta(pattern=r"\A([0-9a-f]{16})?\Z")]


class Measurement(Struct, frozen=True, array_like=True):
    """A timer's value is in seconds."""

    kind: Kind
    name: Word
    value: Annotated[float, Meta(ge=-1e100, le=1e100)]
    tags: Tags = ()


class Total(Struct, array_like=True):
    """What the measurements with one name and one set of tags add up to."""

    kind: Kind
    name: str
    tags: tuple[tuple[str, str], ...]
    since: float
    value: float = 0
    buckets: list[int] = []
    """For a timer, how many values lay in each bucket and in no lower one. The last bucket has no upper end."""
    has_fallen: bool = False

    def add(self, each: Measurement) -> None:
        self.value = each.value if each.kind == "gauge" else self.value + each.value
        self.has_fallen |= each.value < 0
        if each.kind == "timer":
            self.buckets = self.buckets or [0] * (len(BOUNDS) + 1)
            self.buckets[bisect_left(BOUNDS, each.value)] += 1


class SpanEvent(Value, frozen=True):
    name: str
    time: Nanoseconds
    attributes: Attributes


class Span(Value, frozen=True, kw_only=True):
    trace_id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    span_id: SpanId
    parent_id: SpanId = ""
    name: str
    start: Nanoseconds
    end: Nanoseconds
    attributes: Attributes
    status: Literal["UNSET", "OK", "ERROR"] = "UNSET"
    message: str = ""
    kind: Literal["INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"] = "INTERNAL"
    scope: str = "orch"
    events: tuple[SpanEvent, ...] = ()
    links: tuple[tuple[Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")], SpanId], ...] = ()


class FromCode(Value, frozen=True):
    """What an author's code has measured or traced."""

    measurements: tuple[Measurement, ...] = ()
    spans: tuple[Span, ...] = ()
    team: str = ""
    """The server fills this in, from its own record of the child."""


class RunMoved(Value, frozen=True):
    """A run as it stood when it started or ended. A clear may change its row before the exporter looks."""

    has_ended: bool
    id: int
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    run_after: datetime
    logical_date: datetime | None
    queued_at: datetime
    start_date: datetime | None
    end_date: datetime | None
    clear_number: int
    team: str


class TryMoved(Struct, frozen=True):
    """A try that has started or ended, or both, since the exporter last looked."""

    instance_pk: int
    try_number: int
    is_new: bool
    state: TaskState
    """It is `up_for_retry` for a failure that the task has another try for."""
    ready_at: datetime | None
    queued_at: datetime | None
    start_date: datetime
    end_date: datetime | None
    hostname: str | None
    error: str | None
    task_id: str
    map_index: int
    operator: str
    run_pk: int
    dag_id: str
    run_id: str
    run_queued_at: datetime
    is_test: bool
    team: str

    @property
    def has_failed(self) -> bool:
        return self.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY)


# The ids are worked out and never stored, so a task, the exporter and a repeated export all arrive at the same ones.


def trace_id(installation: str, run_pk: int) -> str:
    return _digest(f"{installation} {run_pk}", 16)


def span_id_of_run(trace: str, queued_at: datetime) -> str:
    """A run that has ended is queued again by a clear, and then gets another span in the same trace."""
    return _digest(f"{trace} {queued_at.timestamp()}", 8)


def span_id_of_try(trace: str, instance_pk: int, try_number: int) -> str:
    return _digest(f"{trace} {instance_pk} {try_number}", 8)


def _digest(text: str, size: int) -> str:
    return hashlib.blake2b(text.encode(), digest_size=size).hexdigest()
