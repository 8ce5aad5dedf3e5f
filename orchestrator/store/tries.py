"""A try, from its claim to its one accepted result. Each write names the token and the state that it expects."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.model import retries
from orchestrator.model.code import CodeRef
from orchestrator.model.orders import TaskCallback
from orchestrator.model.outcomes import Deferral, Outcome, ResourceUsage, Resume, TriggerReport
from orchestrator.model.records import InstanceRecord, RunRecord
from orchestrator.model.spec import Value
from orchestrator.model.states import LIVE, SLEEPING, STOPPING, TaskState
from orchestrator.model.work import LiveTry as LiveTry
from orchestrator.model.work import Recorded, Success
from orchestrator.model.work import Ticket as Ticket
from orchestrator.store import (
    assets,
    dags,
    failed_tries,
    inbox,
    instances,
    jobs,
    lineage,
    prepared,
    questions,
    stored_state,
    transitions,
    vendors,
    xcoms,
)
from orchestrator.store.cipher import Cipher
from orchestrator.store.database import Database
from orchestrator.store.schema import dag, dag_run, task_instance, task_try

ti = task_instance


class Standing(NamedTuple):
    """How far an instance has come, which tells whether one of its tries, or that try's callback, is out of date."""

    state: TaskState
    token: str | None
    try_number: int
    tries_before_clear: int


_RUN_LABELS = {name: f"run_{name}" for name in RunRecord.__struct_fields__ if name not in ("id", "dag_id", "run_id")}
_TRIES = (
    sa.select(
        *instances.RECORD_COLUMNS,
        *ti.c["id", "run_pk", "token", "worker_id", "tries_before_clear", "try_is_open"],
        *ti.c["resume", "reschedules", "handed_back_at", "phase_since"],
        *dag_run.c["dag_id", "run_id", "version_id", "revision"],
        *(dag_run.c[name].label(label) for name, label in _RUN_LABELS.items()),
        *dag.c["team", "code_revision", "file"],
    )
    .select_from(ti.join(dag_run).join(dag))
    .order_by(ti.c.id)
)
_BY_KEY = vendors.LockingRead(_TRIES.where(ti.c.id.in_(sa.bindparam("pks", expanding=True))), of=ti)
_IS_HELD = ti.c.worker_id == sa.bindparam("worker_id")
_BY_WORKER = vendors.LockingRead(_TRIES.where(_IS_HELD, sa.or_(*(ti.c.state == state for state in LIVE))), of=ti)
_THIS_TRY = sa.update(task_try).where(
    task_try.c.instance_pk == sa.bindparam("pk"), task_try.c.try_number == sa.bindparam("number")
)
_END_TRY = _THIS_TRY.values(
    cpu_seconds=task_try.c.cpu_seconds + sa.bindparam("cpu"),
    rendered=sa.func.coalesce(sa.bindparam("fields", type_=task_try.c.rendered.type), task_try.c.rendered),
)
_PAUSE_TRY = _END_TRY.values(
    paused_at=sa.func.coalesce(task_try.c.paused_at, sa.bindparam("now", type_=task_try.c.paused_at.type)),
    resumed_at=None,
)
_STOPPING = sa.select(ti.c.id).where(ti.c.state.in_(STOPPING), _IS_HELD)


def claim(tx: Connection, tickets: Collection[Ticket], worker_id: str, hostname: str, now: datetime) -> list[LiveTry]:
    """Claim the tickets that are still good. A worker may claim again if it has missed the answer."""
    rows = vendors.of(tx).read_locked(tx, _BY_KEY, {"pks": [ticket.instance_pk for ticket in tickets]})
    good = [row for row in rows if Ticket(row.id, row.token) in tickets]
    queued = [row for row in good if row.state is TaskState.QUEUED]
    started = transitions.start(tx, queued, worker_id, hostname, now)
    claimed = (_live_try(tx, row, hostname) for row in good if row.id in started or row.worker_id == worker_id)
    return [
        replace(live, instance=replace(live.instance, **started.get(live.ticket.instance_pk, {}))) for live in claimed
    ]


def held_by(tx: Connection, worker_id: str, hostname: str) -> list[LiveTry]:
    rows = vendors.of(tx).read_locked(tx, _BY_WORKER, {"worker_id": worker_id})
    return [_live_try(tx, row, hostname) for row in rows]


def tickets_held_by(tx: Connection, worker_id: str) -> list[Ticket]:
    held = sa.select(ti.c.id, ti.c.token).where(ti.c.state.in_(LIVE), ti.c.worker_id == worker_id)
    return [Ticket(*row) for row in tx.execute(held.order_by(ti.c.id))]


def of_ticket(tx: Connection, ticket: Ticket) -> LiveTry | None:
    """A ticket finds its try in any state, until the instance is handed out again."""
    row = next(iter(vendors.of(tx).read_locked(tx, _BY_KEY, {"pks": [ticket.instance_pk]})), None)
    return _live_try(tx, row, "") if row and row.token == ticket.token else None


def told_to_stop(tx: Connection, worker_id: str) -> list[int]:
    return list(tx.scalars(_STOPPING, {"worker_id": worker_id}))


def record(
    db: Database,
    tx: Connection,
    live: LiveTry,
    outcome: Outcome,
    usage: ResourceUsage,
    now: datetime,
    callback_worker: str | None = None,
) -> Recorded | None:
    """Store a result with all that follows from it, or return None to refuse it. The caller posts the `instance` note.

    `callback_worker` is the worker whose child still lives to run the callbacks.
    """
    waited = now - (live.handed_back_at or now)
    if outcome.kind == "handed_back" and waited.total_seconds() > db.settings.core.broken_file_timeout:
        outcome, callback_worker = replace(outcome, kind="failed"), None
    if why_not := vendors.of(tx).refusal(tx, outcome.xcoms.values()):
        outcome, callback_worker = Outcome(kind="failed", error=why_not, rendered=outcome.rendered), None
    state = retries.state_after(outcome, live.instance)
    columns = _columns_after(db.cipher, live, outcome, state, now)
    if not transitions.release(tx, {live.ticket: columns}, TaskState.RUNNING, state, now):
        return None
    try_state = TaskState.FAILED if state is TaskState.UP_FOR_RETRY else state
    _end_try(tx, live, outcome, usage, try_state, now)
    xcoms.put(tx, live.ticket.instance_pk, outcome.xcoms, now)
    if state is TaskState.DEFERRED and outcome.deferral and (asked := outcome.deferral.resume.question):
        questions.record(tx, db.settings, live.ticket.instance_pk, live.instance.try_number, asked, now)
    ended = replace(live.instance, state=state, end_date=now)
    if state is TaskState.SUCCESS:
        if live.resume and ended.map_index >= 0 and outcome.output_length is None:
            transitions.count_pushed_results(tx, [live.ticket.instance_pk])
        if db.settings.state_store.clear_on_success:
            stored_state.forget(tx, [live.ticket.instance_pk])
        if outcome.asset_updates:
            assets.publish_from(tx, live.run, ended, outcome.asset_updates, now, live.code.team)
    return Recorded(state, _add_jobs(db.cipher, tx, live, outcome, ended, now, callback_worker))


def record_successes(db: Database, tx: Connection, successes: Sequence[Success], now: datetime) -> None:
    """Do as `record` does, for many with the statements of one. Raises `Conflict` if that would refuse any."""
    state = TaskState.SUCCESS
    columns = {live.ticket: _columns_after(db.cipher, live, outcome, state, now) for live, outcome, _ in successes}
    if not transitions.release(tx, columns, TaskState.RUNNING, state, now):
        raise instances.Conflict
    prepared.write(tx, _END_TRY, [_row_of_try(*each, state) | {"end_date": now} for each in successes])
    xcoms.put_all(tx, {live.ticket.instance_pk: outcome.xcoms for live, outcome, _ in successes}, now)
    if db.settings.state_store.clear_on_success:
        stored_state.forget(tx, [ticket.instance_pk for ticket in columns])


def complete_stop(tx: Connection, live: LiveTry, outcome: Outcome, usage: ResourceUsage, now: datetime) -> bool:
    """Carry out the clear or mark that was waiting for this try's processes to be gone, if there is one."""
    mine = (ti.c.id == live.ticket.instance_pk, ti.c.token == live.ticket.token, ti.c.state.in_(STOPPING))
    row = tx.execute(sa.select(ti.c.state, ti.c.stop_as).where(*mine).with_for_update(key_share=True)).first()
    if row is None:
        return False
    state = row.stop_as or TaskState.NONE
    transitions.release(tx, {live.ticket: {}}, row.state, state, now)
    _end_try(
        tx, live, replace(outcome, error=None, retry_decision=None), usage, row.stop_as or TaskState.RESTARTING, now
    )
    if row.stop_as is TaskState.FAILED and TaskState.FAILED in live.task.callbacks:
        ended = replace(live.instance, state=TaskState.FAILED, end_date=now)
        order = TaskCallback(run=live.run, instance=ended, error="It was stopped and marked as failed.")
        jobs.add(tx, ended.dag_id, order, now, instance_pk=live.ticket.instance_pk)
    elif lineage.is_wanted(tx, live.run.version_id):
        ended = replace(live.instance, state=state, end_date=now)
        lineage.report_mark(tx, live.run, [ended], "It was stopped and cleared.", now)
    return True


def end_without_result(db: Database, tx: Connection, live: LiveTry, error: str, now: datetime) -> None:
    """Fail a try whose processes are known to be gone. If it had recorded a result after all, that stands."""
    label = tx.scalar(sa.select(ti.c.map_label).where(ti.c.id == live.ticket.instance_pk))
    outcome, usage = Outcome(kind="failed", error=error, map_label=label), ResourceUsage()
    if record(db, tx, live, outcome, usage, now) or complete_stop(tx, live, outcome, usage, now):
        inbox.post(tx, "instance", [live.ticket.instance_pk])


def standing(tx: Connection, instance_pk: int, *, lock: bool = False) -> Standing | None:
    query = sa.select(*(ti.c[name] for name in Standing._fields)).where(ti.c.id == instance_pk)
    row = tx.execute(query.with_for_update(key_share=True) if lock else query).first()
    return Standing(*row) if row else None


def has_succeeded(tx: Connection, ticket: Ticket) -> bool:
    """Only a try's own result leaves its token in place. A mark does not."""
    found = standing(tx, ticket.instance_pk)
    return found is not None and (found.state, found.token) == (TaskState.SUCCESS, ticket.token)


def set_rendered(tx: Connection, live: LiveTry, rendered: str | None, map_label: str | None) -> None:
    tx.execute(_THIS_TRY, {"pk": live.ticket.instance_pk, "number": live.instance.try_number, "rendered": rendered})
    if map_label:
        mine = ti.c.id == live.ticket.instance_pk, ti.c.token == live.ticket.token
        tx.execute(sa.update(ti).where(*mine).values(map_label=map_label))


def wake(tx: Connection, cipher: Cipher, ticket: Ticket, report: TriggerReport, now: datetime) -> None:
    """Hand a trigger's event to its deferred task, unless that has been cleared or has timed out meanwhile."""
    mine = (ti.c.id == ticket.instance_pk, ti.c.token == ticket.token, ti.c.state == TaskState.DEFERRED)
    if stored := tx.scalar(sa.select(ti.c.resume).where(*mine).with_for_update(key_share=True)):
        if why_not := vendors.of(tx).refusal(tx, report.xcoms.values()):
            report = TriggerReport(job_id=report.job_id, error=why_not)
        resume = _seal(cipher, open_resume(cipher, stored).after(report))
        tx.execute(sa.update(ti).where(*mine).values(resume=resume, due_at=now, reason=None))
        xcoms.put(tx, ticket.instance_pk, report.xcoms, now)
        inbox.post(tx, "instance", [ticket.instance_pk])


def deferred(tx: Connection, cipher: Cipher, run_pk: int, task_id: str, map_index: int) -> tuple[Ticket, Resume] | None:
    this = (ti.c.run_pk == run_pk, ti.c.task_id == task_id, ti.c.map_index == map_index)
    query = sa.select(ti.c.id, ti.c.token, ti.c.resume).where(*this, ti.c.state == TaskState.DEFERRED)
    row = tx.execute(query.with_for_update(key_share=True)).first()
    return (Ticket(row.id, row.token), open_resume(cipher, row.resume)) if row else None


def open_resume(cipher: Cipher, stored: str) -> Resume:
    return msgspec.json.decode(cipher.decrypt(stored), type=Resume)


def _seal(cipher: Cipher, value: Value) -> str:
    return cipher.encrypt(msgspec.json.encode(value).decode())


def _live_try(tx: Connection, row: Any, hostname: str) -> LiveTry:
    plan = dags.plan(tx, row.version_id)
    run = {name: getattr(row, label) for name, label in _RUN_LABELS.items()}
    record = RunRecord(id=row.run_pk, dag_id=row.dag_id, run_id=row.run_id, **run)
    return LiveTry(
        ticket=Ticket(row.id, row.token),
        run=record,
        run_revision=row.revision,
        instance=instances.record_of(tx, row, hostname),
        task=plan.task_or_blank(row.task_id),
        task_count=len(plan.tasks),
        code=record.own_code(CodeRef(row.team, row.code_revision, row.file)),
        resume=row.resume,
        reschedules=row.reschedules,
        handed_back_at=row.handed_back_at,
    )


def _columns_after(cipher: Cipher, live: LiveTry, outcome: Outcome, state: TaskState, now: datetime) -> dict[str, Any]:
    """Return the columns that the outcome sets, on top of the move's own effects."""
    columns: dict[str, Any] = {
        "token": live.ticket.token,  # Its callbacks may still push XComs, and its trigger may wake it.
        "reason": outcome.reason,
        "output_length": outcome.output_length,
        "skips": outcome.skips or None,
        "map_label": outcome.map_label,
    }
    if state is TaskState.UP_FOR_RETRY:
        return columns | {"due_at": now + retries.delay_after(outcome, live.task, live.instance)}
    if outcome.kind == "reschedule":
        return columns | {"due_at": outcome.reschedule_at or now, "reschedules": live.reschedules + 1}
    if outcome.kind == "handed_back":
        since = min(live.handed_back_at or now, now)  # The clock may have been set back.
        unstarted = {"first_start_date": None} if live.instance.first_start_date == live.instance.start_date else {}
        kept = live.resume and cipher.encrypt(cipher.decrypt(live.resume))  # The key may have been rotated meanwhile.
        again = {"due_at": now + retries.hand_back_delay(since, now), "handed_back_at": since, "resume": kept}
        return columns | again | ({} if live.resume else unstarted)
    if outcome.deferral:
        resume = outcome.deferral.resume
        resume = replace(resume, timed_out=resume.timed_out or outcome.deferral.trigger is not None)
        asks = resume.question and f"{resume.question.subject} ({' | '.join(resume.question.options)})"
        waits = {"due_at": _end_of(outcome.deferral, live), "resume": _seal(cipher, resume), "reason": asks}
        return columns | waits
    return columns


def deadline_of(live: LiveTry) -> datetime | None:
    timeout, started = live.task.execution_timeout, live.instance.start_date
    return started + timeout if timeout is not None and started else None


def _end_of(deferral: Deferral, live: LiveTry) -> datetime | None:
    return min(filter(None, (deferral.until, deadline_of(live))), default=None)


def _row_of_try(live: LiveTry, outcome: Outcome, usage: ResourceUsage, state: TaskState) -> dict[str, Any]:
    return {
        "pk": live.ticket.instance_pk,
        "number": live.instance.try_number,
        "state": state,
        "cpu": usage.cpu_seconds,
        "peak_memory": usage.peak_memory,
        "error": outcome.error,
        "retry_decision": outcome.retry_decision,
        "fields": outcome.rendered,
        "links": outcome.links or None,
        "source_hash": outcome.source_hash,
    }


def _end_try(
    tx: Connection, live: LiveTry, outcome: Outcome, usage: ResourceUsage, state: TaskState, now: datetime
) -> None:
    """A try that is rescheduled or deferred has only paused."""
    row = _row_of_try(live, outcome, usage, state)
    if state in SLEEPING:
        prepared.write(tx, _PAUSE_TRY, [row | {"now": now}])
    else:
        prepared.write(tx, _END_TRY, [row | {"end_date": now}])
    if state is TaskState.FAILED and outcome.error is not None and not live.run.is_test:
        failed_tries.add(tx, live.run.dag_id, live.ticket.instance_pk, live.instance.try_number, now, outcome.error)


def _add_jobs(
    cipher: Cipher,
    tx: Connection,
    live: LiveTry,
    outcome: Outcome,
    ended: InstanceRecord,
    now: datetime,
    callback_worker: str | None,
) -> int | None:
    def add(payload: jobs.Payload, worker_id: str | None = None) -> int:
        return jobs.add(tx, ended.dag_id, payload, now, instance_pk=live.ticket.instance_pk, worker_id=worker_id)

    task = live.task
    if (deferral := outcome.deferral) and deferral.trigger:
        sealed, kept = _seal(cipher, deferral.trigger), live.code if live.code.revision else None
        waits = jobs.AwaitTrigger(trigger=sealed, instance=ended, token=live.ticket.token, code=kept)
        add(replace(waits, has_on_kill=True, until=_end_of(deferral, live)) if deferral.has_on_kill else waits)
    if task.email and {TaskState.FAILED: task.email_on_failure, TaskState.UP_FOR_RETRY: task.email_on_retry}.get(
        ended.state
    ):
        add(jobs.TryMail(to=task.email, run=live.run, instance=ended, error=outcome.reason))
    if ended.state in task.callbacks:
        job_id = add(TaskCallback(run=live.run, instance=ended, error=outcome.error), callback_worker)
        return job_id if callback_worker else None
    return None
