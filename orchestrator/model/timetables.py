"""The built-in schedules, as pure functions of the last tick and the time."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from orchestrator.model.ticks import Tick, Window


class Timetable(Struct, frozen=True, tag=True, omit_defaults=True):
    @property
    def summary(self) -> str:
        """The schedule as its author wrote it."""
        return "None"

    @property
    def in_words(self) -> str:
        return "Only when triggered"

    def next_tick(self, last: Tick | None, window: Window, now: datetime) -> Tick | None:
        """The tick that follows `last`, which may lie in the future; None if there will be no more."""
        return None

    def manual_interval(self, at: datetime) -> tuple[datetime, datetime]:
        """The data interval of a run that was triggered with the logical date `at`."""
        return at, at

    def between(self, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
        """The ticks whose logical dates lie from `first` to `last`. `anchor`, the start date, sets a delta's phase."""
        return iter(())


class Never(Timetable, frozen=True):
    pass


class Continuous(Timetable, frozen=True):
    pass


class Custom(Timetable, frozen=True):
    """An author's own timetable. Its ticks come from a child, in `DagDates.upcoming`."""

    name: str


AnyTimetable = Never | Continuous | Custom
