"""Windows, which list the parts of a period, and the policies that say how many of the parts a run waits for."""

from collections.abc import Iterable, Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar, Self


class MapperPart:
    """This is the base of mappers, windows and policies. orch serializes only the built-in ones (`recipes.py`)."""

    def serialize(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_") and value is not None}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(**data)


class Window(MapperPart):
    """Subclass it and write `to_upstream`. It works on what a mapper has decoded from a key, such as a datetime."""

    class Direction(StrEnum):
        FORWARD = "forward"
        """The parts start at the period's start."""
        BACKWARD = "backward"
        """The parts end with the one at the period's start."""

    expected_decoded_type: ClassVar[type] = str
    direction = Direction.FORWARD

    def __init__(self, *, direction: Direction | str = Direction.FORWARD) -> None:
        self.direction = self.Direction(direction)

    def to_upstream(self, decoded_downstream: Any, /) -> Iterable[Any]:
        raise NotImplementedError(f"The window {type(self).__name__} has no to_upstream() method.")

    def _steps(self, count: int) -> range:
        return range(count) if self.direction == self.Direction.FORWARD else range(1 - count, 1)


class _EvenWindow(Window):
    """It counts on the wall clock, so a day has 24 hours even when the clocks change."""

    expected_decoded_type = datetime
    _count: ClassVar[int]
    _step: ClassVar[timedelta]

    def to_upstream(self, period_start: datetime, /) -> Iterable[datetime]:
        return [period_start + step * self._step for step in self._steps(self._count)]


class HourWindow(_EvenWindow):
    _count, _step = 60, timedelta(minutes=1)


class DayWindow(_EvenWindow):
    _count, _step = 24, timedelta(hours=1)


class WeekWindow(_EvenWindow):
    _count, _step = 7, timedelta(days=1)


class _CalendarWindow(Window):
    expected_decoded_type = datetime

    def _months_later(self, start: datetime, months: int) -> datetime:
        if start.day != 1:
            raise ValueError(f"A {type(self).__name__} starts on the first of a month, not on {start.date()}.")
        year, month = divmod(12 * start.year + start.month - 1 + months, 12)
        return start.replace(year=year, month=month + 1)


class MonthWindow(_CalendarWindow):
    """Its parts are days. Backwards, it has as many as the month before."""

    def to_upstream(self, period_start: datetime, /) -> Iterable[datetime]:
        other_end = self._months_later(period_start, 1 if self.direction == self.Direction.FORWARD else -1)
        return [period_start + timedelta(days=step) for step in self._steps(abs(other_end - period_start).days)]


class _WindowOfMonths(_CalendarWindow):
    _count: ClassVar[int]

    def to_upstream(self, period_start: datetime, /) -> Iterable[datetime]:
        return [self._months_later(period_start, step) for step in self._steps(self._count)]


class QuarterWindow(_WindowOfMonths):
    _count = 3


class YearWindow(_WindowOfMonths):
    _count = 12


class SegmentWindow(Window):
    """Its parts are the same keys for every period, such as regions."""

    def __init__(self, segments: Iterable[str]) -> None:
        self.segments = sorted_keys("The segments of a SegmentWindow", segments)
        if not self.segments:
            raise ValueError("A SegmentWindow needs at least one segment.")

    def to_upstream(self, decoded_downstream: Any, /) -> Iterable[str]:
        return self.segments


def sorted_keys(what: str, given: Iterable[str]) -> list[str]:
    """Sorted, a set gives the same spec in every process."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{what} are a list of keys, not {given!r:.80}.")
    keys = list(given)
    for key in keys:
        if not isinstance(key, str) or not key:
            raise ValueError(f"{what} are strings that are not empty, not {key!r:.80}.")
    return sorted(set(keys))


@dataclass(frozen=True)
class PartitionSatisfaction:
    satisfied: bool
    unreachable: bool
    unreachable_reason: str | None


class WaitPolicy(MapperPart):
    """As in Airflow, there are two policies, and authors cannot add one."""

    def required(self, expected: int) -> int:
        """Return how many of a window's keys must have arrived."""
        raise NotImplementedError

    def is_satisfied(self, matched: int, expected: int) -> bool:
        return matched >= self.required(expected)

    def is_unreachable(self, expected: int) -> bool:
        return self.required(expected) > expected

    def is_satisfied_by_keys(self, *, matched: Set[str], expected: Set[str]) -> PartitionSatisfaction:
        is_unreachable = self.is_unreachable(len(expected))
        reason = f"{self!r} asks for more than the window's {len(expected)} keys." if is_unreachable else None
        return PartitionSatisfaction(self.is_satisfied(len(matched & expected), len(expected)), is_unreachable, reason)


@dataclass(frozen=True)
class WaitForAll(WaitPolicy):
    def required(self, expected: int) -> int:
        return expected


@dataclass(frozen=True)
class MinimumCount(WaitPolicy):
    """It waits for `n` keys, or with a negative `n`, for all but that many."""

    n: int

    def __post_init__(self) -> None:
        if not isinstance(self.n, int) or not self.n:
            raise ValueError(f"MinimumCount takes a whole number other than 0, not {self.n!r}.")

    def required(self, expected: int) -> int:
        return self.n if self.n > 0 else max(0, expected + self.n)
