"""The one writer of a task instance's state. It carries out the `MOVES` and `EFFECTS` of `model/states.py`.

The scheduler and the workers name the state that they expect to replace. An action locks the rows instead.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.graph import UNMAPPED, Instance
from orchestrator.model.states import (
    EFFECTS,
    FAILURES,
    FINISHED,
    LIVE,
    MOVES,
    OCCUPYING,
    SLEEPING,
    TaskState,
    check_move,
)
from orchestrator.model.timing import elapsed
from orchestrator.model.work import Ticket
from orchestrator.store import change_log, instances, jobs, phases, prepared, xcoms
from orchestrator.store.batches import chunks
from orchestrator.store.schema import if_exporting, task_instance, task_try, xcom

ti = task_instance
Row = Mapping[str, Any]
Move = tuple[Instance, TaskState, datetime | None]
"""An instance as it is to be, the stored state that this rests on, and when its run started."""

_FEW = 4
_MAY_HAVE_A_PAUSED_TRY = SLEEPING | {TaskState.SCHEDULED, TaskState.QUEUED}
_BLANKS = {
    state: {name: {"try_is_open": False, "reschedules": 0}.get(name) for name in effect.forgets} | {"state": state}
    for state, effect in EFFECTS.items()
}


def _update(state: TaskState, sources: Collection[TaskState], *guards: sa.ColumnElement[bool]) -> sa.Update:
    """The effects that depend on what a row holds. The others are parameters, so that a caller can replace them."""
    effect, update = EFFECTS[state], sa.update(ti).where(*guards).values(phases.assignments(state, sources))
    if effect.renews_retries:
        update = update.values(tries_before_clear=ti.c.try_number)
    now = sa.bindparam("now", type_=ti.c.end_date.type)
    for name in effect.stamps:
        update = update.values({name: sa.func.coalesce(ti.c[name], now)})
    return update


_EXPECTED = (ti.c.id == sa.bindparam("pk"), ti.c.state == sa.bindparam("before"))
_BY_STATE = cache(lambda state: _update(state, set(TaskState) - LIVE, *_EXPECTED))
_IS_HELD = ti.c.token == sa.bindparam("held")
_BY_TOKEN = cache(
    lambda state: _update(state, [each for each in OCCUPYING if state in MOVES[each]], *_EXPECTED, _IS_HELD)
)
_ARE_EXPECTED = (ti.c.id.in_(sa.bindparam("pks", expanding=True)), ti.c.state == sa.bindparam("before"))
_ALIKE_BY_STATE = cache(lambda state: _update(state, set(TaskState) - LIVE, *_ARE_EXPECTED))
_INSERT = sa.insert(ti).inline()
_NUMBER = sa.update(ti).where(ti.c.id == sa.bindparam("pk"), ti.c.map_index == UNMAPPED)
_KEYS_OF_RUN = sa.select(ti.c.task_id, ti.c.map_index, ti.c.id).where(
    ti.c.run_pk == sa.bindparam("run_pk"), ti.c.map_index.between(sa.bindparam("first"), sa.bindparam("last"))
)
_INSERT_TRY = sa.insert(task_try).values(unexported=if_exporting).inline()
_CONTINUE_TRY = sa.update(task_try).where(
    task_try.c.instance_pk == sa.bindparam("pk"), task_try.c.try_number == sa.bindparam("number")
)


def create(tx: Connection, rows: Iterable[Row]) -> None:
    """Every instance begins in `none`."""
    prepared.write(tx, _INSERT, [{**row, "state": TaskState.NONE} for row in rows])


def insert(tx: Connection, run_pk: int, new: list[Instance]) -> None:
    """Store the instances that a map or an edit has added to a run, and give each its key."""
    if not new:
        return
    create(tx, ({"run_pk": run_pk, "task_id": each.task_id, "map_index": each.map_index} for each in new))
    instances.share_deadlines(tx, run_pk, {instance.task_id for instance in new if instance.map_index > 0})
    indexes = [instance.map_index for instance in new]
    found = tx.execute(_KEYS_OF_RUN, {"run_pk": run_pk, "first": min(indexes), "last": max(indexes)})
    keys = {(task_id, index): pk for task_id, index, pk in found}
    for instance in new:
        instance.pk = keys[instance.task_id, instance.map_index]


def save(tx: Connection, moved: Iterable[Move], now: datetime) -> None:
    """Write the scheduler's decisions, or raise `Conflict`."""
    returned: list[Row] = []
    batches: dict[TaskState, list[Row]] = defaultdict(list)
    firsts: list[Row] = []
    for instance, before, run_started in moved:
        row = {"pk": instance.pk, "before": before, "run_age": elapsed(run_started, None, now) or 0.0}
        if instance.map_index == 0:  # Only this index can be new: it was the instance that stood for the whole map.
            firsts.append({"pk": instance.pk, "map_index": 0})
        if before is TaskState.REMOVED and instance.state is not before:
            # Several moves are written as one, but this instance has been through `none`, whose effects it needs.
            returned.append(row.copy())
            row["before"] = TaskState.NONE
        if instance.state is TaskState.QUEUED:
            row |= {"token": instance.token, "queued_at": now}
        elif instance.state in FINISHED:
            row["reason"] = instance.reason
        batches[instance.state].append(row)
    for state, rows in ((TaskState.NONE, returned), *batches.items()):
        if len(rows) > _FEW and state is not TaskState.QUEUED and tx.dialect.name == "mysql":
            _write_alike(tx, state, rows, now)
        elif rows and _write(tx, _BY_STATE, state, rows, now) != len(rows):
            raise instances.Conflict
    prepared.write(tx, _NUMBER, firsts)


def start(tx: Connection, queued: Sequence[Any], worker_id: str, hostname: str, now: datetime) -> dict[int, Row]:
    """Give locked rows to a worker, each for a new try or the rest of its open one. Returns what each row now holds."""
    changes: dict[int, Row] = {}
    moves, new_tries, continued = [], [], []
    running = {"state": TaskState.RUNNING, "hostname": hostname}
    for row in queued:
        changes[row.id] = {
            "state": TaskState.RUNNING,
            "try_number": row.try_number + (not row.try_is_open),
            "start_date": row.start_date if row.resume else now,
            "first_start_date": row.first_start_date or now,
            "end_date": None,
        }
        guard = {"pk": row.id, "held": row.token, "before": TaskState.QUEUED}
        moves.append({**guard, **changes[row.id], "worker_id": worker_id, "try_is_open": True})
        if row.try_is_open:
            continued.append(running | {"pk": row.id, "number": row.try_number, "resumed_at": now})
        else:
            key = {"instance_pk": row.id, "try_number": row.try_number + 1}
            ready_at = row.phase_since and datetime.fromtimestamp(row.phase_since, UTC)
            new_tries.append(running | key | {"ready_at": ready_at, "queued_at": row.queued_at, "start_date": now})
    _write(tx, _BY_TOKEN, TaskState.RUNNING, moves, now)
    prepared.write(tx, _INSERT_TRY, new_tries)
    prepared.write(tx, _CONTINUE_TRY, continued)
    # A deferred task goes on from where it was. Any other start is from the top, without its earlier XComs.
    jobs.cancel_triggers(tx, [row.id for row in queued if row.resume])
    xcoms.forget(tx, [row.id for row in queued if row.try_number and not row.resume])
    return changes


def release(tx: Connection, values: Mapping[Ticket, Row], before: TaskState, state: TaskState, now: datetime) -> bool:
    """A worker gives up live instances, and writes the tries' own rows. Returns False if one has moved on."""
    check_move(before, state)
    rows = [{"pk": each.instance_pk, "held": each.token, "before": before, **row} for each, row in values.items()]
    if handed_back := [row["pk"] for row in rows if row.get("handed_back_at")]:
        change_log.note_instances(tx, handed_back)
    return _write(tx, _BY_TOKEN, state, rows, now) == len(rows)


def impose(tx: Connection, pks: Collection[int], state: TaskState, reason: str | None, now: datetime) -> None:
    """Clear instances to `none`, or mark them. A live one is only asked to stop, and its worker completes the move."""
    stopping, stop_as = (TaskState.RESTARTING, None) if state is TaskState.NONE else (TaskState.SHUTDOWN, state)
    for chunk in chunks(pks):
        query = sa.select(ti.c.id, ti.c.state).where(ti.c.id.in_(chunk), ti.c.state != TaskState.REMOVED)
        found = tx.execute(query.order_by(ti.c.id).with_for_update(key_share=True)).all()
        live = {pk: before for pk, before in found if before in LIVE}
        idle = {pk: before for pk, before in found if before not in LIVE}
        _write_locked(tx, live, stopping, now, {"reason": reason, "stop_as": stop_as})
        _write_locked(tx, idle, state, now, {"reason": reason})
        if state is TaskState.SUCCESS:
            count_pushed_results(tx, chunk)


def bring_back(tx: Connection, removed_pks: Collection[int], now: datetime) -> None:
    """Move removed instances of locked runs to `none`, which is the only way on from there."""
    for chunk in chunks(removed_pks):
        _write_locked(tx, dict.fromkeys(chunk, TaskState.REMOVED), TaskState.NONE, now, {})


def count_pushed_results(tx: Connection, pks: Collection[int]) -> None:
    """A mapped instance's value is an item of its task even if the process that pushed it did not succeed."""
    has_value = sa.exists().where(xcom.c.instance_pk == ti.c.id, xcom.c.key == xcoms.RETURN_KEY)
    tx.execute(sa.update(ti).where(ti.c.id.in_(pks), ti.c.map_index >= 0, has_value).values(output_length=1))


def restore(tx: Connection, rows: Sequence[Row]) -> None:
    """Undo a clear: put back the rows as they were, in locked runs that have not started since."""
    cleared = sa.update(ti).where(ti.c.id == sa.bindparam("pk"), ti.c.state == TaskState.NONE)
    if rows:
        tx.execute(cleared, [{"pk" if name == "id" else name: value for name, value in row.items()} for row in rows])


def _write(
    tx: Connection, statement: Callable[[TaskState], sa.Update], state: TaskState, rows: Sequence[Row], now: datetime
) -> int:
    """Returns how many rows were as their guards expected. The other tables follow only if all were."""
    common = _parameters(state, now)
    written = prepared.write(tx, statement(state), [{**common, **row} for row in rows])
    if written == len(rows):
        _follow(tx, {row["pk"]: row["before"] for row in rows}, state, now)
    return written


def _write_alike(tx: Connection, state: TaskState, rows: Sequence[Row], now: datetime) -> None:
    """On MySQL each row would be a round trip, so those with equal values share one."""
    alike: dict[tuple[tuple[str, Any], ...], list[int]] = defaultdict(list)
    for row in rows:
        alike[tuple(item for item in row.items() if item[0] != "pk")].append(row["pk"])
    for items, pks in alike.items():
        values = {**_parameters(state, now), **dict(items)}
        for chunk in chunks(pks):
            if tx.execute(_ALIKE_BY_STATE(state), {**values, "pks": chunk}).rowcount != len(chunk):
                raise instances.Conflict
        _follow(tx, dict.fromkeys(pks, values["before"]), state, now)


def _write_locked(
    tx: Connection, before: Mapping[int, TaskState], state: TaskState, now: datetime, values: Row
) -> None:
    for source in sorted(set(before.values())):
        check_move(source, state)
        update = _update(state, [source], ti.c.id.in_([pk for pk, was in before.items() if was is source]))
        tx.execute(update, {**_parameters(state, now), **values, "before": source, "run_age": 0.0})
    if before:
        _follow(tx, before, state, now)


def _parameters(state: TaskState, now: datetime) -> Row:
    return {**_BLANKS[state], "clock": now.timestamp(), "now": now}


def _follow(tx: Connection, before: Mapping[int, TaskState], state: TaskState, now: datetime) -> None:
    """Carry out the effects on tries, triggers and XComs, and tell the change log of what concerns failures."""
    if state in FAILURES or not FINISHED.isdisjoint(before.values()):
        change_log.note_instances(tx, before)
    effect = EFFECTS[state]
    if effect.ends_try_as:
        for chunk in chunks(pk for pk, was in before.items() if was in _MAY_HAVE_A_PAUSED_TRY):
            jobs.cancel_triggers(tx, chunk)
            unended = sa.update(task_try).where(task_try.c.instance_pk.in_(chunk), task_try.c.end_date.is_(None))
            tx.execute(unended.values(state=effect.ends_try_as, end_date=now))
    if effect.drops_xcoms:
        xcoms.forget(tx, before)
