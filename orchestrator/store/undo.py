"""What runs held before a backfill took them, which a cancellation puts back.

A run has a row for each backfill that has taken it since it last started, and the newest is undone first. Any other
action on the run raises its revision and so voids the rows, because undoing them would undo that action too.
"""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.states import OCCUPYING, RunState
from orchestrator.model.ticks import Tick
from orchestrator.store import change_log, deadlines, interventions, removal, transitions, xcoms
from orchestrator.store.batches import chunks
from orchestrator.store.schema import backfill, backfill_undo, dag_run, task_instance, xcom
from orchestrator.store.types import UtcTime

undo, ti = backfill_undo, task_instance
Row = dict[str, Any]

_RUNS_AT_ONCE = 100
"""Their XComs are in memory together."""
_RUN_COLUMNS = dag_run.c[
    "state",
    "ending",
    "conf",
    "backfill_id",
    "queued_at",
    "start_date",
    "end_date",
    "earlier_seconds",
    "code_revision",
    "code_file",
]
_INSTANCE_COLUMNS = [column for column in ti.c if column.name not in ("note", "sla_at") and not column.computed]
"""A note or a deadline can change without a new revision, and no backfill changes one."""
_REVISION = sa.select(dag_run.c.revision).where(dag_run.c.id == undo.c.run_pk).scalar_subquery()


class _Contents(msgspec.Struct, tag="contents"):
    run: Row
    instances: list[Row] = []
    """Only those that the backfill has cleared are here."""
    xcoms: list[Row] = []


class _Owed(msgspec.Struct, tag="owed"):
    """The backfill made the run, and the schedule has since stepped past its date."""

    tick: Tick


def save(tx: Connection, backfill_id: int, run_pks: Collection[int], cleared_pks: Collection[int]) -> None:
    """Call this just before the locked runs are reopened. One that runs, or is amid a try, has no way back."""
    cleared = set(cleared_pks)
    for chunk in chunks(run_pks, _RUNS_AT_ONCE):
        contents = _read(tx, chunk, cleared)
        _drop_void(tx, undo.c.run_pk.in_(chunk))
        _add(tx, backfill_id, {pk: msgspec.json.encode(each).decode() for pk, each in contents.items()})
        _outlive_next_touch(tx, contents)


def save_absence(tx: Connection, backfill_id: int, new_run_pks: Collection[int]) -> None:
    _add(tx, backfill_id, dict.fromkeys(new_run_pks))


def owe_tick(tx: Connection, run_pk: int, tick: Tick) -> None:
    """The schedule relies on this run, so a cancellation that deletes it must make the tick's own."""
    absence = sa.update(undo).where(undo.c.run_pk == run_pk, undo.c.previous.is_(None))
    tx.execute(absence.values(previous=msgspec.json.encode(_Owed(tick)).decode()))


def forget(tx: Connection, started_run_pks: Collection[int]) -> None:
    for chunk in chunks(started_run_pks):
        tx.execute(sa.delete(undo).where(undo.c.run_pk.in_(chunk)))


def apply(tx: Connection, backfill_id: int) -> tuple[int, list[Tick]]:
    """Returns how many runs it has deleted or put back, and the ticks that now lack the run that they relied on."""
    is_its = undo.c.backfill_id == backfill_id
    taken = sa.select(dag_run.c.id).where(dag_run.c.id.in_(sa.select(undo.c.run_pk).where(is_its)))
    run_pks = tx.scalars(taken.order_by(dag_run.c.id).with_for_update()).all()
    tx.execute(sa.update(undo).where(is_its).values(backfill_id=None))
    undone: set[int] = set()
    owed: list[Tick] = []
    for chunk in chunks(run_pks, _RUNS_AT_ONCE):
        _drop_void(tx, undo.c.run_pk.in_(chunk))
        while found := _take_cancelled(tx, chunk):
            undone.update(found)
            owed += (each.tick for each in found.values() if isinstance(each, _Owed))
            _put_back(tx, {pk: each for pk, each in found.items() if isinstance(each, _Contents)})
            made = [pk for pk, each in found.items() if not isinstance(each, _Contents)]
            removal.delete_runs(tx, made)
    return len(undone), owed


def _read(tx: Connection, run_pks: list[int], cleared: set[int]) -> dict[int, _Contents]:
    waiting = sa.select(dag_run.c.id, *_RUN_COLUMNS).where(dag_run.c.id.in_(run_pks))
    rows = tx.execute(waiting).mappings()
    contents = {row["id"]: _Contents(dict(row)) for row in rows if row["state"] is not RunState.RUNNING}
    owners, busy = {}, set()
    for row in tx.execute(sa.select(*_INSTANCE_COLUMNS).where(ti.c.run_pk.in_(contents))).mappings():
        if row["id"] in cleared:
            owners[row["id"]] = contents[row["run_pk"]]
            owners[row["id"]].instances.append(dict(row))
            if row["try_is_open"] or row["state"] in OCCUPYING:
                busy.add(row["run_pk"])
    for chunk in chunks(owners):
        for row in tx.execute(sa.select(xcom).where(xcom.c.instance_pk.in_(chunk))).mappings():
            owners[row["instance_pk"]].xcoms.append(dict(row))
    return {pk: each for pk, each in contents.items() if pk not in busy}


def _add(tx: Connection, backfill_id: int, previous: Mapping[int, str | None]) -> None:
    rows = [{"run_pk": pk, "previous": text} for pk, text in previous.items()]
    if rows:
        tx.execute(sa.insert(undo).values(backfill_id=backfill_id, revision=0), rows)


def _drop_void(tx: Connection, among: sa.ColumnElement[bool]) -> None:
    tx.execute(sa.delete(undo).where(among, undo.c.revision != _REVISION))


def _outlive_next_touch(tx: Connection, run_pks: Collection[int]) -> None:
    tx.execute(sa.update(undo).where(undo.c.run_pk.in_(run_pks)).values(revision=_REVISION + 1))


def _take_cancelled(tx: Connection, run_pks: list[int]) -> dict[int, _Contents | _Owed | None]:
    """Each run gives up its newest row, if the backfill of that is cancelled."""
    newest = sa.select(sa.func.max(undo.c.id)).where(undo.c.run_pk.in_(run_pks)).group_by(undo.c.run_pk)
    rows = tx.execute(sa.select(undo).where(undo.c.id.in_(newest), undo.c.backfill_id.is_(None))).all()
    tx.execute(sa.delete(undo).where(undo.c.id.in_([row.id for row in rows])))
    return {row.run_pk: row.previous and msgspec.json.decode(row.previous, type=_Contents | _Owed) for row in rows}


def _put_back(tx: Connection, contents: Mapping[int, _Contents]) -> None:
    if not contents:
        return
    _outlive_next_touch(tx, contents)
    interventions.touch(tx, contents)
    runs = [_typed(dag_run, each.run) for each in contents.values()]
    # `orch db clean` may have deleted a backfill that was left without runs.
    kept = set(tx.scalars(sa.select(backfill.c.id).where(backfill.c.id.in_({run["backfill_id"] for run in runs}))))
    for run in runs:
        run |= {"pk": run.pop("id"), "backfill_id": run["backfill_id"] if run["backfill_id"] in kept else None}
    tx.execute(sa.update(dag_run).where(dag_run.c.id == sa.bindparam("pk")), runs)
    change_log.note_runs(tx, contents)
    deadlines.follow_queued_at(tx, list(contents))
    instances = [_typed(ti, row) for each in contents.values() for row in each.instances]
    transitions.restore(tx, instances)
    for chunk in chunks(row["id"] for row in instances):
        xcoms.forget(tx, chunk)
    if values := [_typed(xcom, row) for each in contents.values() for row in each.xcoms]:
        tx.execute(sa.insert(xcom), values)


def _typed(table: sa.Table, row: Row) -> Row:
    """JSON has turned the times into text."""
    return {
        name: datetime.fromisoformat(value) if value and isinstance(table.c[name].type, UtcTime) else value
        for name, value in row.items()
    }
