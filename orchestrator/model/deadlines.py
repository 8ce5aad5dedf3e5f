"""A deadline is the time by which a run must have succeeded. It is fixed when the run is made, and judged once."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum, auto
from typing import NamedTuple

from orchestrator.model.spec import DeadlineSpec

_EARLIEST, _LATEST = datetime(1200, 1, 1, tzinfo=UTC), datetime(9800, 1, 1, tzinfo=UTC)


class DeadlineState(StrEnum):
    PENDING = auto()
    """A child has yet to work out its time, from a Variable or from an author's own reference."""
    DUE = auto()
    MET = auto()
    MISSED = auto()
    NONE = auto()
    """Its reference gives this run no time."""


OPEN = (DeadlineState.PENDING, DeadlineState.DUE)


class Deadline(NamedTuple):
    id: int
    run_pk: int
    position: int
    """This is its place among the DAG's alerts when the run was made."""
    alert: DeadlineSpec
    state: DeadlineState
    counts_from: datetime | None
    due_at: datetime | None
    error: str | None
    """This is the last error of its reference or its callback."""

    @property
    def name(self) -> str:
        return self.alert.name_at(self.position)


def due_after(start: datetime, interval: timedelta) -> datetime:
    """`datetime.max` is a way to say never, and nothing can be added to it."""
    return max(_EARLIEST, min(start, _LATEST)) + interval
