"""What waits for the exporter. Each fact is marked or stored by the commit that makes it true, and is taken once.

A try or an asset event gets its mark from the statement that inserts it, and only while `export_state` has its row. So
every writer agrees on whether exports are on, and none needs a statement to ask.
"""

import functools
import secrets
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import UserError
from orchestrator.model import events, telemetry
from orchestrator.model.states import UNFINISHED_RUN, TaskState
from orchestrator.model.telemetry import FromCode, RunMoved, TryMoved
from orchestrator.model.work import LiveTry
from orchestrator.store import dags, prepared
from orchestrator.store.database import Database
from orchestrator.store.schema import (
    asset_event,
    dag,
    dag_run,
    export_event,
    export_start,
    export_state,
    key_check,
    span_batch,
    task_instance,
    task_try,
)

BATCH = 500
LARGEST_FROM_CODE = 4 << 20

Stored = RunMoved | FromCode | events.DeadlineMissed | events.SlaMissed | events.WorkerLost | events.TriggerEnded
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in Stored.__args__}

run, ti, attempt, state = dag_run.c, task_instance.c, task_try.c, export_state.c
IS_MARKED = attempt.unexported == 1
"""Asked for all that are not null, PostgreSQL would read the whole table until it has statistics of the column."""
_IS_ON = sa.exists().where(state.id == 1)
_GIVEN = sa.select(sa.bindparam("its_kind", type_=sa.String), sa.bindparam("its_body", type_=export_event.c.body.type))
_ADD = sa.insert(export_event).from_select(["kind", "body"], _GIVEN.select_from(export_state))
_RUN = sa.select(*(run[name] for name in RunMoved.__struct_fields__[1:-1]), dag.c.team).join_from(dag_run, dag)
_RUN_BY_NAME = _RUN.where(run.dag_id == sa.bindparam("dag"), run.run_id == sa.bindparam("run"))
_IS_STARTED = (export_start.c.instance_pk == attempt.instance_pk) & (export_start.c.try_number == attempt.try_number)
_TRIES = (
    sa.select(
        *attempt["instance_pk", "try_number"],
        export_start.c.try_number.is_(None),
        *attempt["state", "ready_at", "queued_at", "start_date", "end_date", "hostname", "error"],
        *ti["task_id", "map_index"],
        *run["version_id", "id", "dag_id", "run_id", "queued_at", "is_test"],
        dag.c.team,
        *ti["state", "try_number", "tries_before_clear"],
    )
    .select_from(task_try.join(task_instance).join(dag_run).join(dag).outerjoin(export_start, _IS_STARTED))
    .where(IS_MARKED, attempt.end_date.is_not(None) | export_start.c.try_number.is_(None))
    .limit(BATCH)
)
_PK, _NUMBER = sa.bindparam("pk", type_=sa.BigInteger), sa.bindparam("number", type_=sa.Integer)
_UNMARK = sa.update(task_try).where(attempt.instance_pk == _PK, attempt.try_number == _NUMBER)
_NOTE_START = sa.insert(export_start).values(instance_pk=_PK, try_number=_NUMBER).inline()
_DROP_START = sa.delete(export_start).where(export_start.c.instance_pk == _PK, export_start.c.try_number == _NUMBER)


class Overtaken(Exception):
    """Another exporter has taken this batch, or exports have been switched off."""


class Batch(NamedTuple):
    number: int
    """It is random, so that it also tells whose commit has taken the batch."""
    follows: int
    tries: list[TryMoved]
    events: dict[int, Stored]
    asset_updates: dict[int, int]

    @property
    def size(self) -> int:
        return len(self.tries) + len(self.events) + len(self.asset_updates)


def switch(db: Database, wanted: bool | None) -> bool:
    """Return whether exports are on. None leaves them as they are. The totals stay when they are switched off."""
    with db.read() as tx:
        is_on = bool(tx.scalar(sa.select(_IS_ON)))
    if wanted is None or wanted == is_on:
        return is_on
    with db.write() as tx:
        for table in (export_state, export_event, span_batch):
            tx.execute(sa.delete(table))
        if wanted:
            tx.execute(sa.insert(export_state), {"id": 1})
    return wanted


def add(tx: Connection, happened: Iterable[events.Event | Stored]) -> None:
    """Keep the events that are measured, if exports are on. Call it in the transaction in which they happen."""
    rows = []
    for event in happened:
        if isinstance(event, events.RunStarted | events.RunEnded):
            [row] = prepared.read(tx, _RUN_BY_NAME, {"dag": event.dag_id, "run": event.run_id})
            event = RunMoved(isinstance(event, events.RunEnded), *row)
        if (kind := type(event).__name__) in _KINDS:
            rows.append({"its_kind": kind, "its_body": msgspec.json.encode(event).decode()})
    prepared.write(tx, _ADD, rows)


def add_from_code(tx: Connection, sent: str, team: str) -> None:
    if len(sent) > LARGEST_FROM_CODE:
        raise UserError(f"Metrics and spans are limited to {LARGEST_FROM_CODE >> 20} MB at a time.")
    try:
        add(tx, [msgspec.structs.replace(msgspec.json.decode(sent, type=FromCode), team=team)])
    except msgspec.DecodeError as error:
        raise UserError(f"These metrics or spans cannot be sent: {error}") from None


def unfinished_among(tx: Connection, run_pks: Collection[int]) -> list[tuple[str, str]]:
    """Return the DAG and the id of each run whose end would be exported now."""
    chosen = (_IS_ON, run.id.in_(run_pks), run.state.in_(UNFINISHED_RUN), ~run.is_test)
    return [(dag_id, run_id) for dag_id, run_id in tx.execute(sa.select(run.dag_id, run.run_id).where(*chosen))]


def awaited_among(run_pks: Collection[int]) -> sa.Select[Any]:
    """These runs have a try whose end is yet to be counted."""
    waits = (IS_MARKED, attempt.end_date.is_not(None))
    return sa.select(ti.run_pk).join(task_try).where(_IS_ON, ti.run_pk.in_(run_pks), *waits)


def read(tx: Connection) -> Batch:
    """Nothing is locked. `take` finds out whether another exporter has come between."""
    if (last_taken := tx.scalar(sa.select(state.batch))) is None:
        raise Overtaken
    stored = tx.execute(sa.select(export_event).order_by(export_event.c.id).limit(BATCH))
    count = asset_event.c.unexported
    marked = sa.select(asset_event.c.id, count).where(count > 0, count < 2**31 - 1)  # A range, as for `IS_MARKED`.
    return Batch(
        secrets.randbits(63),
        last_taken,
        [_try_of(tx, row) for row in prepared.read(tx, _TRIES, {})],
        {pk: msgspec.json.decode(body, type=_KINDS[kind]) for pk, kind, body in stored.all()},
        {row.id: row.unexported for row in tx.execute(marked.limit(BATCH))},
    )


def _try_of(tx: Connection, row: Sequence[Any]) -> TryMoved:
    *fields, instance_state, latest, tries_before_clear = row
    number, task_id, version_id = fields[1], fields[10], fields[12]
    is_last = (latest == number and instance_state is TaskState.FAILED) or number <= tries_before_clear
    if fields[3] is TaskState.FAILED and not is_last:
        fields[3] = TaskState.UP_FOR_RETRY
    fields[12] = dags.plan(tx, version_id).task_or_blank(task_id).operator
    return TryMoved(*fields)


def take(tx: Connection, batch: Batch, unconfirmed: int) -> None:
    """`unconfirmed` measurements are about to be sent, and count as lost unless `confirm` follows.

    The row of a running try is never written here, so no worker waits for the exporter.
    """
    advanced = {"batch": batch.number, "unconfirmed": state.unconfirmed + unconfirmed}
    if not tx.execute(sa.update(export_state).where(state.batch == batch.follows).values(advanced)).rowcount:
        raise Overtaken
    keys = [(each, {"pk": each.instance_pk, "number": each.try_number}) for each in batch.tries]
    prepared.write(tx, _UNMARK, [key | {"unexported": None} for each, key in keys if each.end_date])
    prepared.write(tx, _NOTE_START, [key for each, key in keys if not each.end_date])
    prepared.write(tx, _DROP_START, [key for each, key in keys if not each.is_new])
    if batch.events:
        tx.execute(sa.delete(export_event).where(export_event.c.id.in_(batch.events)))
    if batch.asset_updates:
        tx.execute(sa.update(asset_event).where(asset_event.c.id.in_(batch.asset_updates)).values(unexported=None))


def confirm(tx: Connection, count: int) -> None:
    tx.execute(sa.update(export_state).where(state.unconfirmed >= count).values(unconfirmed=state.unconfirmed - count))


def forget_deleted_tries(tx: Connection) -> None:
    tx.execute(sa.delete(export_start).where(~sa.exists().where(_IS_STARTED)))


def first_start(tx: Connection, run_pk: int) -> Any:
    return prepared.read(tx, _FIRST_START, {"pk": run_pk})[0][0]


_FIRST_START = sa.select(sa.func.min(ti.first_start_date)).where(ti.run_pk == _PK)


def trace_id(db: Database, run_pk: int) -> str:
    return telemetry.trace_id(_installation(db), run_pk)


def traceparent(db: Database, live: LiveTry) -> str:
    """Return the W3C header that makes a span a child of this try's."""
    trace = trace_id(db, live.run.id)
    return f"00-{trace}-{telemetry.span_id_of_try(trace, live.ticket.instance_pk, live.instance.try_number)}-01"


@functools.lru_cache(maxsize=8)
def _installation(db: Database) -> str:
    with db.read() as tx:
        return str(tx.scalar(sa.select(key_check.c.installation)))
