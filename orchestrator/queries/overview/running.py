"""The runs that are running, and which of them are late by the rules of `model/lateness.py`."""

import threading
from bisect import bisect_left
from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.model import lateness
from orchestrator.model.states import RunState
from orchestrator.queries import changes, dags
from orchestrator.queries.paging import unindexed
from orchestrator.queries.principal import Principal, Row
from orchestrator.queries.timing import run_duration
from orchestrator.store.batches import chunks
from orchestrator.store.change_log import Position
from orchestrator.store.schema import dag_run

_MOST_KEPT = 50_000
_GUESS_HOLDS = timedelta(seconds=10)

run = dag_run.c
_TIMES = run["start_date", "end_date", "earlier_seconds"]
KEYS = sa.select(run.id).where(run.state == RunState.RUNNING)
_COLUMNS = (*run["id", "revision", "version_id", "dag_id", "run_id", "run_type", "run_after", "is_test"], *_TIMES)
_RUNNING = sa.select(*_COLUMNS).where(run.state == RunState.RUNNING)
_RUNNING_AMONG = sa.select(*_COLUMNS).where(
    run.id.in_(sa.bindparam("pks", expanding=True)), unindexed(run.state) == RunState.RUNNING
)
_SUCCESSES = sa.select(*_TIMES).where(run.dag_id == sa.bindparam("dag_id"), unindexed(run.state) == RunState.SUCCESS)
_SUCCESSES = _SUCCESSES.where(~run.is_test).limit(lateness.USUAL_OF)
_SUCCESSES_BEFORE = _SUCCESSES.where(run.end_date <= sa.bindparam("started")).order_by(run.end_date.desc())
_SUCCESSES_SINCE = _SUCCESSES.where(run.end_date > sa.bindparam("started")).order_by(run.end_date)


class Expectation(NamedTuple):
    usual: timedelta | None
    end: datetime | None
    guessed_at: datetime | None
    """It is set while further successes may change what is usual."""

    def holds_at(self, moment: datetime) -> bool:
        return self.guessed_at is None or abs(moment - self.guessed_at) <= _GUESS_HOLDS


Judged = tuple[Row, Expectation]


class Running(NamedTuple):
    runs: int
    slow: list[Judged]
    """These are late. The one that has been so for longest comes first."""


_expectations: dict[tuple[object, Row], Expectation] = {}
"""What is expected of a run mostly follows from the time before it started, so it is kept while its row is the same."""


class KeptRunning:
    """It serves one set of rights, and reads only the runs that have started or changed since it was last asked."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._position: Position | None = None
        self._keys: set[int] = set()
        """These runs have been asked for, whether or not they may be seen."""
        self._judged: dict[int, Judged] = {}
        self._guesses: list[Judged] = []
        self._by_end: list[Judged] = []

    def read(self, who: Principal, at: datetime) -> Running:
        with self._lock:
            everyone = who.seeing_all()
            position, changed = changes.in_history(everyone, self._position)
            keys = set(everyone.column(KEYS))
            outdated = changed.runs.union(row.id for row, expected in self._guesses if not expected.holds_at(at))
            if changed.is_everything or keys != self._keys or not outdated.isdisjoint(keys):
                self._replace(who, keys, set() if changed.is_everything else (keys & self._keys) - outdated, at)
            self._position = position
            return Running(len(self._judged), _late_by(self._by_end, at))

    def _replace(self, who: Principal, keys: set[int], staying: set[int], at: datetime) -> None:
        judged = {pk: each for pk, each in self._judged.items() if pk in staying}
        for chunk in chunks(keys - staying):
            judged |= {row.id: _judge(who, row, at) for row in who.rows(_RUNNING_AMONG, {"pks": chunk})}
        self._keys, self._judged, self._by_end = keys, judged, _by_end(list(judged.values()))
        self._guesses = [each for each in judged.values() if each[1].guessed_at]


def read(who: Principal, at: datetime, dag_id: str | None = None) -> Running:
    rows = who.rows(_RUNNING.where(run.dag_id == dag_id) if dag_id else _RUNNING)
    return Running(len(rows), _late_by(_by_end([_judge(who, row, at) for row in rows]), at))


def _by_end(judged: list[Judged]) -> list[Judged]:
    return sorted((each for each in judged if each[1].end), key=lambda each: (each[1].end, each[0][0]))


def _late_by(by_end: list[Judged], at: datetime) -> list[Judged]:
    return by_end[: bisect_left(by_end, at, key=lambda each: each[1].end or at)]


def _judge(who: Principal, row: Row, at: datetime) -> Judged:
    expected = _expectations.get(key := (who.db, row))
    if expected is None or not expected.holds_at(at):
        if len(_expectations) > _MOST_KEPT:
            _expectations.clear()
        expected = _expectations[key] = Expectation(None, None, None) if row.is_test else _expectation(who, row, at)
    return row, expected


def _expectation(who: Principal, row: Row, at: datetime) -> Expectation:
    """The first runs of a catch-up have none before them, so they are judged by those that have ended meanwhile."""
    started = row.start_date or row.run_after
    bounds = {"dag_id": row.dag_id, "started": started}
    before = who.rows(_SUCCESSES_BEFORE, bounds)
    others = before or who.rows(_SUCCESSES_SINCE, bounds)
    usual = lateness.usual_length([timedelta(seconds=took) for each in others if (took := run_duration(each))])
    started -= timedelta(seconds=row.earlier_seconds)
    end = lateness.expected_end(dags.plan(who, row.version_id), row.run_type, row.run_after, started, usual)
    return Expectation(usual, end, None if before or len(others) == lateness.USUAL_OF else at)
