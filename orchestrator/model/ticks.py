"""The values in which timetables speak."""

from datetime import datetime

from msgspec import Struct


class Tick(Struct, frozen=True):
    """One firing of a schedule: when it fires, and the data interval that its run covers."""

    run_after: datetime
    start: datetime
    end: datetime

    @property
    def logical_date(self) -> datetime:
        return self.start


class Window(Struct, frozen=True):
    """The bounds that a DAG sets on its schedule, both inclusive and both on the logical date."""

    earliest: datetime | None
    latest: datetime | None
    catchup: bool
