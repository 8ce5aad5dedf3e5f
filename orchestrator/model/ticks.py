"""The values in which timetables speak."""

from datetime import datetime, timedelta

from msgspec import Struct

INSTANT = timedelta.resolution


class Tick(Struct, frozen=True, omit_defaults=True):
    """One firing of a schedule: when it fires, and the data interval that its run covers."""

    run_after: datetime
    start: datetime
    end: datetime
    period: timedelta | None = None
    """A DAG's last tick says how often its schedule fired. Zero stands for a schedule without a period."""
    run_id: str | None = None
    """An author's timetable may name the run."""
    partition_key: str | None = None
    partition_date: datetime | None = None
    is_dated: bool = True
    """A partition's run has no logical date and no data interval, so its `start` and `end` only order the ticks."""

    @property
    def logical_date(self) -> datetime:
        return self.start


class Window(Struct, frozen=True):
    """The bounds that a DAG sets on its schedule, both inclusive and both on the logical date."""

    earliest: datetime | None
    latest: datetime | None
    catchup: bool
