"""Runs: how they are made, found, started and ended."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import NotFound
from orchestrator.model.endings import Ending
from orchestrator.model.graph import RunGraph
from orchestrator.model.losses import Loss
from orchestrator.model.plan import Plan
from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import InstanceRecord, RunRecord
from orchestrator.model.runs import DagStatus, run_id_for, run_id_for_tick
from orchestrator.model.spec import DagSpec
from orchestrator.model.states import TRIGGERED_RUNS, UNFINISHED_RUN, RunState, RunType
from orchestrator.model.ticks import Tick
from orchestrator.model.timetables import CronPartitions
from orchestrator.store import backfills, dags, deadlines, instances, prepared, removal, transitions
from orchestrator.store.instances import Conflict
from orchestrator.store.schema import backfill, dag_run, task_instance

RECORD_COLUMNS = [dag_run.c[name] for name in RunRecord.__struct_fields__]
DueTick = tuple[Tick, datetime | None]
"""A tick, and since when its run is overdue, if it is."""


class RunStatus(NamedTuple):
    """A run, as far as the scheduler and actions need it."""

    id: int
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    logical_date: datetime | None
    sort_date: datetime
    run_after: datetime
    start_date: datetime | None
    end_date: datetime | None
    version_id: int
    revision: int
    backfill_id: int | None
    is_test: bool
    ending: Ending | None
    loss: Loss | None
    partition_key: str | None
    partition_date: datetime | None
    queued_at: datetime
    code_revision: str | None = None
    code_file: str | None = None

    def __hash__(self) -> int:
        return self.id

    @property
    def open_loss(self) -> Loss | None:
        """A run that has ended, or has been cut short, no longer waits for the tasks that it has lost."""
        return self.loss if self.state in UNFINISHED_RUN and not self.ending else None


STATUS = sa.select(*(dag_run.c[name] for name in RunStatus._fields))
_OF_DAG = dag_run.c.dag_id == sa.bindparam("dag_id")
_QUEUED = STATUS.where(_OF_DAG, dag_run.c.state == RunState.QUEUED, ~dag_run.c.is_test).limit(sa.bindparam("most"))
_QUEUED_OLDEST = _QUEUED.order_by(dag_run.c.sort_date)
_QUEUED_BACKFILLS = _QUEUED_OLDEST.where(dag_run.c.backfill_id.is_not(None))
_QUEUED_OTHERS = _QUEUED_OLDEST.where(dag_run.c.backfill_id.is_(None))
_IS_NAMED = dag_run.c.run_id.in_(sa.bindparam("run_ids", expanding=True))
_IS_DATED = dag_run.c.logical_date.in_(sa.bindparam("dates", expanding=True))
_NAMED = STATUS.where(_OF_DAG, _IS_NAMED)
_EXISTING = sa.union_all(
    *(sa.select(dag_run.c.id, dag_run.c.is_test).where(_OF_DAG, clash) for clash in (_IS_NAMED, _IS_DATED))
)
_RECORD = sa.select(*RECORD_COLUMNS).where(dag_run.c.id == sa.bindparam("pk"))
_INSERT = sa.insert(dag_run)
_INSERT_MANY = _INSERT.inline()
_LOCK = (
    sa.select(dag_run.c.id, dag_run.c.revision)
    .where(dag_run.c.id.in_(sa.bindparam("pks", expanding=True)))
    .order_by(dag_run.c.id)
    .with_for_update(key_share=True)
)
_GUARDED = sa.update(dag_run).where(dag_run.c.id == sa.bindparam("pk"), dag_run.c.revision == sa.bindparam("seen"))


def create(
    tx: Connection,
    dag: DagStatus,
    run_type: RunType,
    now: datetime,
    *,
    run_after: datetime,
    logical_date: datetime | None,
    interval: tuple[datetime, datetime] | None,
    **columns: Any,
) -> int:
    """Add a queued run with its task instances. Outside the scheduler, follow it with a `dag` note."""
    plan = dags.plan(tx, dag.version_id)
    row = _new_row(dag, plan, run_type, now, run_after, logical_date, interval, **columns)
    run_pk: int = tx.execute(_INSERT, row).inserted_primary_key[0]  # type: ignore[index]
    _populate(tx, dag, plan, {run_pk: row}, now)
    return run_pk


def create_for_tick(
    tx: Connection, dag: DagStatus, run_type: RunType, tick: Tick, now: datetime, **columns: Any
) -> int:
    """If another run has the id that the timetable gave, the tick gets the usual id rather than no run."""
    of_tick = _of_tick(dags.plan(tx, dag.version_id).spec, run_type, tick)
    if tick.run_id and existing(tx, dag.dag_id, tick.run_id, None) is None:
        of_tick["run_id"] = tick.run_id
    return create(tx, dag, run_type, now, **of_tick | columns)


def create_together(tx: Connection, dag: DagStatus, due: Sequence[DueTick], now: datetime) -> list[RunStatus]:
    """Give each tick its scheduled run, with the statements of one. If any needs a closer look, none gets a run."""
    if any(tick.run_id or tick.partition_date for tick, _ in due):
        return []
    plan, kind = dags.plan(tx, dag.version_id), RunType.SCHEDULED
    new = (_new_row(dag, plan, kind, now, **_of_tick(plan.spec, kind, tick), overdue_since=at) for tick, at in due)
    rows = {row["run_id"]: row for row in new}
    dates = [row["logical_date"] for row in rows.values() if row["logical_date"]]
    named = {"dag_id": dag.dag_id, "run_ids": list(rows)}
    are_distinct = len(rows) == len(due) and len({date.timestamp() for date in dates}) == len(dates)
    if not are_distinct or prepared.read(tx, _EXISTING, named | {"dates": dates}):
        return []
    prepared.write(tx, _INSERT_MANY, list(rows.values()))
    created = [RunStatus(*row) for row in prepared.read(tx, _NAMED, named)]
    _populate(tx, dag, plan, {run.id: rows[run.run_id] for run in created}, now)
    return sorted(created, key=attrgetter("sort_date"))


def _of_tick(spec: DagSpec, run_type: RunType, tick: Tick) -> dict[str, Any]:
    return {
        "run_id": run_id_for_tick(run_type, spec.dialect, tick),
        "run_after": tick.run_after,
        "logical_date": tick.start if tick.is_dated else None,
        "interval": (tick.start, tick.end) if tick.is_dated else None,
        "partition_key": tick.partition_key,
        "partition_date": tick.partition_date,
    }


def _new_row(
    dag: DagStatus,
    plan: Plan,
    run_type: RunType,
    now: datetime,
    run_after: datetime,
    logical_date: datetime | None,
    interval: tuple[datetime, datetime] | None,
    run_id: str | None = None,
    **columns: Any,
) -> dict[str, Any]:
    start, end = interval or (None, None)
    return {
        "dag_id": dag.dag_id,
        "run_id": run_id or run_id_for(run_type, plan.spec.dialect, logical_date, run_after),
        "run_type": run_type,
        "state": RunState.QUEUED,
        "logical_date": logical_date,
        "data_interval_start": start,
        "data_interval_end": end,
        "run_after": run_after,
        "sort_date": logical_date or run_after,
        "conf": "{}",
        "version_id": dag.version_id,
        "queued_at": now,
        **columns,
    }


def _populate(tx: Connection, dag: DagStatus, plan: Plan, new: Mapping[int, Mapping[str, Any]], now: datetime) -> None:
    """Give new runs their task instances and deadlines."""
    rows = []
    for run_pk, run in new.items():
        is_scheduled = run["run_type"] is RunType.SCHEDULED
        for task in plan.tasks_on(run["run_type"], run["logical_date"], dag.dates):
            sla_at = run["run_after"] + task.sla if task.sla is not None and is_scheduled else None
            rows.append({"run_pk": run_pk, "task_id": task.task_id, "sla_at": sla_at})
        if plan.spec.deadlines and not run.get("is_test"):
            deadlines.create(tx, dag, plan.spec.deadlines, run_pk, run["logical_date"], now)
    transitions.create(tx, rows)


def standing_for(tx: Connection, spec: DagSpec, run_type: RunType, tick: Tick) -> int | None:
    """Return the run that makes a new one for this tick needless. As in Airflow, a manual run of a key does not."""
    run_id = run_id_for_tick(run_type, spec.dialect, tick)
    run_pk = existing(tx, spec.dag_id, run_id, tick.logical_date if tick.is_dated else None)
    if run_pk or not (date := tick.partition_date):
        return run_pk
    query = RunQuery(
        dag_ids=(spec.dag_id,),
        run_types=(RunType.SCHEDULED, RunType.BACKFILL),
        partition_key=partition_of(spec, tick)[1],
        partition_since=date,
        partition_until=date,
    )
    return next(iter(tx.scalars(sa.select(dag_run.c.id).where(*matching(query)).limit(1))), None)


def partition_of(spec: DagSpec, of: Tick | RunStatus) -> tuple[datetime | None, str | None]:
    """A cron's partition is its date alone, so that an edit of `key_format` repeats none."""
    return of.partition_date, None if isinstance(spec.timetable, CronPartitions) else of.partition_key


def existing(tx: Connection, dag_id: str, run_id: str, logical_date: datetime | None) -> int | None:
    """The run that a new one with this id or date would clash with. A run of `dags test` gives way instead."""
    clashes = prepared.read(tx, _EXISTING, {"dag_id": dag_id, "run_ids": [run_id], "dates": [logical_date]})
    if tests := [run_pk for run_pk, is_test in clashes if is_test]:
        removal.delete_runs(tx, tests)
    return next((run_pk for run_pk, is_test in clashes if not is_test), None)


def matching(query: RunQuery) -> list[sa.ColumnElement[bool]]:
    run = dag_run.c
    choices = (
        (run.dag_id, query.dag_ids),
        (run.run_id, query.run_ids),
        (run.state, query.states),
        (run.run_type, query.run_types),
        (run.logical_date, query.logical_dates),
    )
    conditions: list[sa.ColumnElement[bool]] = [column.in_(some) for column, some in choices if some is not None]
    if not query.with_tests and query.run_ids is None:
        conditions.append(~run.is_test)
    if query.since:
        conditions.append(run.sort_date >= query.since)
    if query.until:
        conditions.append(run.sort_date <= query.until)
    if query.before:
        conditions.append(run.sort_date < query.before)
    if query.partition_key is not None:
        conditions.append(run.partition_key == query.partition_key)
    if query.partition_since:
        conditions.append(run.partition_date >= query.partition_since)
    if query.partition_until:
        conditions.append(run.partition_date <= query.partition_until)
    return conditions


def find(tx: Connection, query: RunQuery) -> list[RunRecord]:
    return [RunRecord(**row) for row in tx.execute(_answering(sa.select(*RECORD_COLUMNS), query)).mappings()]


def find_instances(tx: Connection, query: RunQuery, task_ids: Collection[str] | None) -> list[InstanceRecord]:
    chosen = sa.select(_answering(sa.select(dag_run.c.id), query).subquery())
    of_tasks = sa.true() if task_ids is None else task_instance.c.task_id.in_(task_ids)
    return instances.records(tx, task_instance.c.run_pk.in_(chosen), of_tasks)


def _answering(select: sa.Select[Any], query: RunQuery) -> sa.Select[Any]:
    order = dag_run.c.sort_date.desc() if query.newest_first else dag_run.c.sort_date
    return select.where(*matching(query)).order_by(order).limit(query.limit)


def get(tx: Connection, dag_id: str, run_id: str) -> RunRecord:
    if found := find(tx, RunQuery(dag_ids=(dag_id,), run_ids=(run_id,))):
        return found[0]
    recent = find(tx, RunQuery(dag_ids=(dags.get(tx, dag_id).dag_id,), newest_first=True, limit=200))
    raise NotFound(f"run of {dag_id} called", run_id, (run.run_id for run in recent))


def record(tx: Connection, run_pk: int) -> RunRecord:
    return RunRecord(**tx.execute(_RECORD, {"pk": run_pk}).mappings().one())


def statuses(tx: Connection, run_pks: Collection[int]) -> list[RunStatus]:
    return [RunStatus(*row) for row in tx.execute(STATUS.where(dag_run.c.id.in_(run_pks)))]


def running(tx: Connection) -> list[RunStatus]:
    return [RunStatus(*row) for row in tx.execute(STATUS.where(dag_run.c.state == RunState.RUNNING))]


def queued(tx: Connection, dag_id: str, most: int, *, of_backfills: bool) -> list[RunStatus]:
    """The front of the line at a DAG's gate: oldest first, but for a backfill that runs backwards."""
    parameters = {"dag_id": dag_id, "most": most}
    select = _QUEUED_BACKFILLS if of_backfills else _QUEUED_OTHERS
    line = [RunStatus(*row) for row in prepared.read(tx, select, parameters)]
    return _line_of_backfills(tx, dag_id, most) if line and of_backfills else line


def _line_of_backfills(tx: Connection, dag_id: str, most: int) -> list[RunStatus]:
    """Each backfill is read by itself, so that the runs of one that is paused or full cost nothing."""
    fronts = []
    for each in backfills.with_queued_runs(tx, dag_id):
        room = most if each.max_active_runs is None else min(most, each.max_active_runs - each.running)
        if room > 0 and not each.paused_at:
            order = dag_run.c.sort_date.desc() if each.newest_first else dag_run.c.sort_date
            select = _QUEUED.where(dag_run.c.backfill_id == each.id).order_by(order)
            fronts.append([RunStatus(*row) for row in tx.execute(select, {"dag_id": dag_id, "most": room})])
    return list(islice(heapq.merge(*fronts, key=attrgetter("sort_date")), most))


def queued_around(tx: Connection, dag_id: str, most: int, time: datetime) -> list[RunStatus]:
    """The front of the runs that are due by `time`, and then the one that is due next. None is a backfill's."""
    others, run_after = _QUEUED.where(dag_run.c.backfill_id.is_(None)), dag_run.c.run_after
    due = tx.execute(
        others.where(run_after <= time).order_by(dag_run.c.sort_date), {"dag_id": dag_id, "most": most}
    ).all()
    later = tx.execute(others.where(run_after > time).order_by(run_after), {"dag_id": dag_id, "most": 1}).all()
    return [RunStatus(*row) for row in (*due, *later)]


def dags_with_queued_runs(tx: Connection) -> set[str]:
    return set(tx.scalars(sa.select(dag_run.c.dag_id).where(dag_run.c.state == RunState.QUEUED).distinct()))


def previous(tx: Connection, run: RunStatus, *, catchup: bool) -> RunStatus | None:
    """The run that `depends_on_past` looks at. As in Airflow, a DAG that catches up looks past manual runs."""
    query = STATUS.where(dag_run.c.dag_id == run.dag_id, dag_run.c.sort_date < run.sort_date, ~dag_run.c.is_test)
    if run.backfill_id:
        # As in Airflow, a backfill's first run has no past.
        first_date = sa.select(backfill.c.first_date).where(backfill.c.id == run.backfill_id).scalar_subquery()
        query = query.where((dag_run.c.partition_date if run.partition_date else dag_run.c.sort_date) >= first_date)
    if catchup:
        query = query.where(dag_run.c.run_type.not_in(sorted(TRIGGERED_RUNS)))
    row = tx.execute(query.order_by(dag_run.c.sort_date.desc()).limit(1)).first()
    return RunStatus(*row) if row else None


def graph(tx: Connection, run_pk: int, version_id: int, max_map_length: int) -> RunGraph:
    return RunGraph(dags.plan(tx, version_id), instances.of_run(tx, run_pk), max_map_length)


def lock(tx: Connection, run_pks: Collection[int]) -> set[tuple[int, int]]:
    """Returns each run's key with its revision."""
    return {(pk, revision) for pk, revision in prepared.read(tx, _LOCK, {"pks": list(run_pks)})}


def update(tx: Connection, runs: Collection[RunStatus], values: Mapping[str, Any] | None = None) -> None:
    """Write to runs, or just lock them, provided that no action has touched one since it was read."""
    seen = sorted({(run.id, run.revision) for run in runs})
    rows = [{"pk": pk, "seen": revision, "revision": revision, **(values or {})} for pk, revision in seen]
    if prepared.write(tx, _GUARDED, rows) != len(rows):
        raise Conflict


def set_interval(tx: Connection, run_pk: int, start: datetime, end: datetime) -> None:
    unset = sa.update(dag_run).where(dag_run.c.id == run_pk, dag_run.c.data_interval_start.is_(None))
    tx.execute(unset.values(data_interval_start=start, data_interval_end=end))


def last_all_failed(tx: Connection, dag_id: str, count: int) -> bool:
    ended = sa.select(dag_run.c.state).where(dag_run.c.dag_id == dag_id, dag_run.c.end_date.is_not(None))
    latest = ended.where(~dag_run.c.is_test).order_by(dag_run.c.sort_date.desc()).limit(count)
    return list(tx.scalars(latest)) == [RunState.FAILED] * count
