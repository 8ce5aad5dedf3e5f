"""What is measured, and what it is held to."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.home import Invalid, Mark

RATE = "tasks/s"
"""The one unit in which more is better."""

Figures = tuple[float | None, ...]
"""None where an engine has no such thing."""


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
    also_needs: tuple[str, ...] = ()
    """Engines that `measure` sets up itself."""

    def sizes(self, quick: bool) -> tuple[int, ...]:
        return self.quick_sizes if quick else self.full_sizes

    def runs(self, quick: bool) -> list[tuple[str, int]]:
        """Engines and sizes. Only orch goes on to a second size."""
        sizes = self.sizes(quick)
        return [(engine, size) for engine in self.engines for size in (sizes if engine == "orch" else sizes[:1])]


def airflow(times: float) -> Beats:
    return Beats(times, "Airflow", ("airflow2", "airflow3"))


def timed(act: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    act(*arguments)
    return time.perf_counter() - began


def spacing(marks: list[Mark]) -> float:
    """The mean seconds from one task's start to the next's."""
    if len(marks) < 2:
        raise Invalid("fewer than two tasks started")
    return (marks[-1].time - marks[0].time) / (len(marks) - 1)
