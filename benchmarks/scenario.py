"""What is measured, and what it is held to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.home import Invalid, Mark

RATE = "tasks/s"
"""The one unit in which more is better."""

Figures = tuple[float, ...]


@dataclass(frozen=True)
class Beats:
    """`engine` is at least `times` as good as the best of `rivals`."""

    times: float
    label: str
    rivals: tuple[str, ...]
    engine: str = "orch"


@dataclass(frozen=True)
class Under:
    """orch's figure, at the largest size, is below `limit`."""

    limit: float


@dataclass(frozen=True)
class Grows:
    """The figure at the large size is at most `times` that at the small one."""

    times: float


Target = Beats | Under | Grows


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    targets: tuple[Target, ...] = ()


@dataclass(frozen=True)
class Scenario:
    """`measure` gets a new installation of an engine for each size, and returns a figure for each row."""

    name: str
    measure: Callable[[Any], Figures]
    rows: tuple[Row, ...]
    engines: tuple[str, ...]
    full_sizes: tuple[int, ...]
    quick_sizes: tuple[int, ...]

    def sizes(self, quick: bool) -> tuple[int, ...]:
        return self.quick_sizes if quick else self.full_sizes


def spacing(marks: list[Mark]) -> float:
    """The mean seconds from one task's start to the next's."""
    if len(marks) < 2:
        raise Invalid("fewer than two tasks started")
    return (marks[-1].time - marks[0].time) / (len(marks) - 1)
