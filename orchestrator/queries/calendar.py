"""A DAG's runs by day, past and planned. A run's day is that of its logical date, as in a clear or a backfill."""

import functools
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.clock import utcnow
from orchestrator.model.states import RunState
from orchestrator.model.ticks import INSTANT, Tick
from orchestrator.model.timetables import Custom, Once
from orchestrator.queries.dags import Dag
from orchestrator.queries.principal import Principal
from orchestrator.store.schema import dag_run

_LONGEST_MONTH = 31
_WORST_FIRST = (RunState.FAILED, RunState.RUNNING, RunState.QUEUED, RunState.SUCCESS)

run = dag_run.c
_OF_DAG = (run.state.in_([sa.literal_column(f"'{state}'") for state in RunState]), run.dag_id == sa.bindparam("dag_id"))
"""With every state named, the index of states answers by itself."""


class Day(NamedTuple):
    day: date
    runs: Counter[RunState]
    is_planned: bool
    is_gap: bool
    """The schedule had a tick on it, and it has no run and will get none."""

    @property
    def worst(self) -> RunState | None:
        return next(filter(self.runs.__contains__, _WORST_FIRST), None)


def start_of(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time.min, zone).astimezone(UTC)


def span_of(first: date, last: date, zone: tzinfo) -> tuple[datetime, datetime]:
    return start_of(first, zone), start_of(last + timedelta(1), zone) - INSTANT


def month(who: Principal, of: Dag, first: date, zone: tzinfo) -> list[Day]:
    days = [first + timedelta(at) for at in range(_LONGEST_MONTH + 1)]
    edges = [start_of(day, zone) for day in days]
    runs: list[Counter[RunState]] = [Counter() for _ in days]
    for at, state, count in who.rows(_by_day(), {"dag_id": of.id} | {f"edge_{n}": at for n, at in enumerate(edges)}):
        runs[at][state] = count
    now, found = utcnow(), []
    for at, day in enumerate(day for day in days if day.month == first.month):
        since, until = edges[at], edges[at + 1] - INSTANT
        is_planned = any(planned(of, since, until))
        is_gap = not (runs[at] or is_planned) and since < now and _is_over(next(_ticks(of, since, until), None), now)
        found.append(Day(day, runs[at], is_planned, is_gap))
    return found


def counts(who: Principal, dag_id: str, since: datetime, until: datetime) -> Counter[RunState]:
    select = sa.select(run.state, sa.func.count()).where(*_OF_DAG, run.sort_date.between(since, until))
    return Counter(dict(who.rows(select.group_by(run.state), {"dag_id": dag_id})))


def planned(of: Dag, since: datetime, until: datetime) -> Iterator[Tick]:
    """Yield the ticks with dates in the range that the schedule has yet to make runs for."""
    first = of.next_due
    if first is None or first.start > until:
        return iter(())
    if isinstance(of.spec.timetable, Custom | Once):
        return (tick for tick in of.ticks_to_run(utcnow()) if since <= tick.start <= until)
    return of.spec.timetable.between(max(since, first.start), min(until, of.status.dates.end or until), first.start)


def _ticks(of: Dag, since: datetime, until: datetime) -> Iterator[Tick]:
    dates, last = of.status.dates, of.status.last_tick
    if dates.start is None or isinstance(of.spec.timetable, Once):
        return iter(())
    since, until = max(since, dates.start), min(until, dates.end or until)
    return of.spec.timetable.between(since, until, last.start if last else dates.start) if since <= until else iter(())


def _is_over(tick: Tick | None, now: datetime) -> bool:
    return tick is not None and tick.run_after <= now


@functools.cache
def _by_day() -> sa.Executable:
    edges = [sa.bindparam(f"edge_{at}", type_=run.sort_date.type) for at in range(_LONGEST_MONTH + 1)]
    return sa.union_all(
        *(
            sa.select(sa.literal_column(str(at)), run.state, sa.func.count())
            .where(*_OF_DAG, run.sort_date >= edges[at], run.sort_date < edges[at + 1])
            .group_by(run.state)
            for at in range(_LONGEST_MONTH)
        )
    )
