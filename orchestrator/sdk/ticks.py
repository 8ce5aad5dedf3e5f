"""Asks a timetable for its ticks. Those of an author's own can only be had here, in a child."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from orchestrator.model.runs import check_partition_key, check_run_id
from orchestrator.model.signatures import signature_of
from orchestrator.model.ticks import INSTANT, Tick
from orchestrator.model.timetables import Custom, in_range
from orchestrator.sdk.arguments import (
    as_instant,
    plain_utc,
)
from orchestrator.sdk.exceptions import AirflowTimetableInvalid
from orchestrator.sdk.schedule import DagRunType, names_runs, timetable_spec
from orchestrator.sdk.timetables import AssetOrTimeSchedule, DagRunInfo, TimeRestriction, Timetable
from orchestrator.sdk.timezone import convert_to_utc, utcnow

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG

TICKS_AHEAD = 200


def iter_ticks(timetable: Timetable, first: datetime, last: datetime, anchor: datetime | None) -> Iterator[Tick]:
    """Yield the ticks from `first` to `last`. A schedule that is a length of time counts from `anchor`."""
    first, last = plain_utc(first), plain_utc(last)
    spec = timetable_spec(timetable)
    if not isinstance(spec, Custom):
        return spec.between(first, last, plain_utc(anchor) if anchor else None)
    ticks = ticks_after(timetable, None, TimeRestriction(convert_to_utc(first), convert_to_utc(last), catchup=True))
    return in_range(ticks, first, last)


def tick_of(info: DagRunInfo, timetable: Timetable, last: Tick | None = None) -> Tick:
    start, end = map(plain_utc, info.data_interval or (info.run_after, info.run_after))
    tick = Tick(plain_utc(info.run_after), start, end)
    if not timetable.partitioned:
        return tick
    key, date = check_partition_key(info.partition_key), as_instant(info.partition_date)
    if last and not info.data_interval and tick.run_after == last.run_after and key != last.partition_key:
        start = end = last.start + INSTANT  # Several partitions are due at one time.
    return Tick(tick.run_after, start, end, partition_key=key, partition_date=date, is_dated=bool(info.data_interval))


def ticks_after(timetable: Timetable, last: Tick | None, restriction: TimeRestriction) -> Iterator[Tick]:
    while True:
        info = timetable.next_dagrun_info_v2(
            last_dagrun_info=DagRunInfo.of(last) if last else None, restriction=restriction
        )
        if info is None:
            return
        if not isinstance(info, DagRunInfo):
            name = type(timetable).__name__
            raise AirflowTimetableInvalid(f"{name}.next_dagrun_info() must return a DagRunInfo or None, not {info!r}.")
        tick = tick_of(info, timetable, last)
        if last and tick.start <= last.start:
            return  # It has nothing new to offer until the clock has moved on.
        yield (last := tick)


def upcoming_ticks(dag: DAG, last_tick: Tick | None) -> tuple[Tick, ...]:
    """Return a custom timetable's due ticks and the first that is not due. Without catchup, return just one."""
    if not isinstance(timetable_spec(dag.timetable), Custom):
        return ()
    now, found = utcnow(), []
    for tick in islice(ticks_after(dag.timetable, last_tick, dag.time_restriction), TICKS_AHEAD if dag.catchup else 1):
        found.append(_with_run_id(dag, tick, DagRunType.SCHEDULED))
        if tick.run_after > now:
            break
    return tuple(found)


def ticks_between(dag: DAG, first: datetime, last: datetime, by_partition: bool = False) -> list[Tick]:
    """Return the ticks with logical dates from `first` to `last`, whatever the DAG's own dates are."""
    if by_partition:
        infos = dag.timetable.iter_partition_dagrun_infos(earliest=convert_to_utc(first), latest=convert_to_utc(last))
        ticks: Iterator[Tick] = (tick_of(info, dag.timetable) for info in infos)
    else:
        ticks = iter_ticks(dag.timetable, first, last, dag.time_restriction.earliest)
    return [_with_run_id(dag, tick, DagRunType.BACKFILL_JOB) for tick in ticks]


def manual_tick(dag: DAG, logical_date: datetime | None, run_after: datetime, key: str | None = None) -> Tick:
    """Return the interval, the id and the partition date that the timetable gives to a triggered run."""
    interval = dag.timetable.infer_manual_data_interval(run_after=convert_to_utc(logical_date or run_after))
    start, end = map(plain_utc, interval)
    date = as_instant(dag.timetable.resolve_partition_date(key))
    tick = Tick(run_after, start, end, partition_key=key, partition_date=date)
    return _with_run_id(dag, tick, DagRunType.MANUAL, logical_date)


def _with_run_id(dag: DAG, tick: Tick, run_type: DagRunType, logical_date: datetime | None = None) -> Tick:
    timetable = dag.timetable
    if not names_runs(timetable):
        return tick
    # Airflow 2 passes the logical date and Airflow 3 `run_after`, so the method gets the one that it names.
    dates = {"logical_date": logical_date or tick.logical_date, "run_after": tick.run_after}
    inner = timetable.timetable if isinstance(timetable, AssetOrTimeSchedule) else timetable
    named = dates.keys() & signature_of(inner.generate_run_id).parameters
    given: dict[str, Any] = {
        name: convert_to_utc(dates[name]) for name in named or ["logical_date" if dag.dialect == 2 else "run_after"]
    }
    given |= {"partition_key": tick.partition_key} if tick.partition_key else {}
    run_id = timetable.generate_run_id(run_type=run_type, data_interval=DagRunInfo.of(tick).data_interval, **given)
    check_run_id(run_id)
    return replace(tick, run_id=run_id)
