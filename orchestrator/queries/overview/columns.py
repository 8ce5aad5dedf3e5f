"""How many runs have ended in each part of a period.

The parts lie on a fixed grid, so that their counts can be kept while the period moves on. A scheduler ends runs in the
order of time, and any other change of an end is in the change log.
"""

import functools
import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.model.states import RunState
from orchestrator.queries import changes
from orchestrator.queries.overview.period import Period
from orchestrator.queries.paging import Select
from orchestrator.queries.principal import Principal
from orchestrator.store.change_log import Position
from orchestrator.store.schema import dag, dag_run, is_failed_run

COLUMNS = 48
"""A period is as long as this many whole parts. Unless it lies on the grid, its first and last are cut."""
_FEW = 4
_ORIGIN = datetime(1900, 1, 1, tzinfo=UTC)
_LEEWAY = timedelta(minutes=1)
"""An import may bring a run that Airflow has ended while the scheduler's step was under way."""

run = dag_run.c
Span = tuple[datetime, datetime]
_SINCE, _UNTIL = (sa.bindparam(name, type_=run.end_date.type) for name in ("since", "until"))
_ENDS_BY_DAG = sa.select(run.end_date, run.state == RunState.FAILED).where(
    run.dag_id.in_(sa.select(dag.c.dag_id)), run.end_date > _SINCE, run.end_date <= _UNTIL
)
_COUNT_SINCE = sa.select(sa.func.count()).where(run.end_date >= _SINCE)
_LATEST_END = sa.select(run.end_date).where(run.end_date <= _UNTIL, run.revision == 0, ~run.is_test)
_LATEST_END = _LATEST_END.order_by(run.end_date.desc()).limit(1)
"""No action has touched that run, so its end is from a scheduler's clock."""


class Column(NamedTuple):
    """How many runs, of all DAGs, ended in one part of the period."""

    start: datetime
    end: datetime
    succeeded: int
    failed: int


class _Frontier(NamedTuple):
    """Outside the change log, ends are only ever added, and none before this time."""

    time: datetime
    ends_since: int

    @classmethod
    def read(cls, who: Principal, now: datetime) -> "_Frontier":
        latest = who.first(_LATEST_END, {"until": now})
        return cls.at(who, latest.end_date - _LEEWAY if latest else _ORIGIN)

    @classmethod
    def at(cls, who: Principal, time: datetime) -> "_Frontier":
        return cls(time, who.rows(_COUNT_SINCE, {"since": time})[0][0])


class KeptColumns:
    """It serves one set of rights."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._position: Position | None = None
        self._frontier: _Frontier | None = None
        self._columns: list[Column] = []

    def read(self, who: Principal, period: Period) -> list[Column]:
        with self._lock:
            everyone, frontier = who.seeing_all(), self._frontier
            position, changed = changes.in_history(everyone, self._position)
            holding = self._columns
            if frontier is None or changed.is_everything:
                frontier, holding = _Frontier.read(everyone, period.now), []
            elif changed.ends_since or _Frontier.at(everyone, frontier.time) != frontier:
                doubted = min(frontier.time, changed.ends_since or frontier.time)
                holding = [each for each in holding if each.end < doubted]
                frontier = _Frontier.read(everyone, period.now)
            self._position, self._frontier, self._columns = position, frontier, holding
            self._columns = read(who, period, holding)
            return self._columns


def read(who: Principal, period: Period, known: Sequence[Column] = ()) -> list[Column]:
    """The columns in `known` are not counted again."""
    step = period.length / COLUMNS
    first = period.since - (period.since - _ORIGIN) % step
    inner = (edge for at in range(1, COLUMNS + 1) if (edge := first + step * at) < period.until)
    spans = list(pairwise((period.since, *inner, period.until)))
    found = {each[:2]: each for each in known}
    missing = [span for span in spans if span not in found]
    if who.rights.is_limited and len(missing) > _FEW:
        return _count_by_dag(who, spans)
    if missing:
        edges = {f"{side}_{at}": edge for at, span in enumerate(missing) for side, edge in zip("ab", span, strict=True)}
        for at, ended, failed in who.rows(_counts(len(missing)), edges):
            start, end = missing[at]
            found[start, end] = Column(start, end, ended - failed, failed)
    return [found[span] for span in spans]


def _count_by_dag(who: Principal, spans: Sequence[Span]) -> list[Column]:
    """Reading a team's own runs is much quicker than asking of every run in the period whether they may see it."""
    edges = [end for _, end in spans]
    ends = who.rows(_ENDS_BY_DAG, {"since": spans[0][0], "until": edges[-1]})
    counts = Counter((bisect_left(edges, end), has_failed) for end, has_failed in ends)
    return [Column(*span, counts[at, False], counts[at, True]) for at, span in enumerate(spans)]


@functools.cache
def _counts(spans: int) -> sa.Executable:
    """Counting each range in the index is several times quicker than working out the column of each run."""
    selects: list[Select] = []
    for at in range(spans):
        start, end = (sa.bindparam(f"{side}_{at}", type_=run.end_date.type) for side in "ab")
        ended = sa.select(sa.func.count()).where(run.end_date > start, run.end_date <= end)
        selects.append(
            sa.select(sa.literal_column(str(at)), ended.scalar_subquery(), ended.where(is_failed_run).scalar_subquery())
        )
    return sa.union_all(*selects)
