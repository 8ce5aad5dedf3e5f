"""Runs, their task instances and tries, and what belongs to those."""

import sqlalchemy as sa
from sqlalchemy import Boolean, CheckConstraint, Column, Float, ForeignKey, Index, Integer, Table, UniqueConstraint

from orchestrator.model.deadlines import DeadlineState
from orchestrator.model.endings import Ending
from orchestrator.model.history import Changes
from orchestrator.model.losses import Loss
from orchestrator.model.questions import Question
from orchestrator.model.states import FINISHED, Reprocess, RunState, RunType, TaskState
from orchestrator.model.timing import Phase
from orchestrator.store.schema.columns import (
    id_column,
    metadata,
    one_of,
    owned_by,
    partial_index,
    seconds_column,
    team_column,
)
from orchestrator.store.types import Choice, Json, LongChoice, LongText, Name, UtcTime
from orchestrator.store.vendors import ExactSeconds, Generated


def _duration() -> Column[float]:
    """`model.timing.duration_of`, once the instance has finished. Lists are narrowed and sorted by it."""
    first, latest, end = (sa.column(name, UtcTime) for name in ("first_start_date", "start_date", "end_date"))
    state = sa.column("state", sa.String)
    # For a list after IN, SQLite would build a table in each statement.
    is_finished = sa.or_(*(state == each.value for each in sorted(FINISHED)))
    return Column(
        "duration", sa.Double, Generated(sa.case((is_finished, ExactSeconds(sa.func.coalesce(first, latest), end))))
    )


backfill = Table(
    "backfill",
    metadata,
    id_column(),
    owned_by("dag_id", "dag.dag_id"),
    Column("first_date", UtcTime, nullable=False),
    Column("last_date", UtcTime, nullable=False),
    Column("newest_first", Boolean, nullable=False, default=False),
    Column("created_at", UtcTime, nullable=False),
    Column("paused_at", UtcTime),
    Column("max_active_runs", Integer),
    Column("reprocess", Choice(Reprocess)),
    Column("conf", LongText),
    Column("reset", Boolean),
    Column("created_by", Name()),
    Column("cancelled_at", UtcTime),
    Column("cancelled_by", Name()),
    sqlite_autoincrement=True,
)

backfill_departure = Table(  # A run that was a backfill's, as it stood when it left. It counts unless the run is back.
    "backfill_departure",
    metadata,
    owned_by("backfill_id", "backfill.id", primary_key=True),
    Column("run_pk", sa.BigInteger, primary_key=True, autoincrement=False),  # The run may have been deleted.
    Column("state", Choice(RunState), nullable=False),
    Column("run_date", UtcTime, nullable=False),  # Its partition's date, or else its logical date.
    Column("end_date", UtcTime),
)

dag_run = Table(
    "dag_run",
    metadata,
    id_column(),
    owned_by("dag_id", "dag.dag_id"),
    Column("run_id", Name(), nullable=False),
    Column("run_type", LongChoice(RunType), nullable=False),
    Column("state", Choice(RunState), nullable=False),
    Column("logical_date", UtcTime),
    Column("data_interval_start", UtcTime),
    Column("data_interval_end", UtcTime),
    Column("run_after", UtcTime, nullable=False),
    Column("sort_date", UtcTime, nullable=False, index=True),  # The logical date, or `run_after` without one.
    Column("conf", LongText, nullable=False),
    Column("version_id", ForeignKey("dag_version.id"), nullable=False, index=True),
    # A backfill's runs go ahead even if the DAG is paused.
    Column("backfill_id", ForeignKey("backfill.id", ondelete="SET NULL")),
    Column("revision", Integer, nullable=False, default=0),  # Raised by each action on the run.
    Column("is_test", Boolean, nullable=False, default=False),  # Driven by `dags test`, not by a scheduler.
    Column("queued_at", UtcTime, nullable=False),
    Column("start_date", UtcTime, index=True),
    Column("end_date", UtcTime),
    Column("note", LongText),
    Column("ending", Choice(Ending)),  # It has been cut short, and only its teardowns go on.
    Column("loss", Json(Loss)),
    Column("triggering_user", Name()),
    Column("clear_number", Integer, nullable=False, server_default="0"),
    Column("partition_key", Name()),
    Column("partition_date", UtcTime),
    Column("overdue_since", UtcTime),  # It was made late, or after ticks were passed over from then on.
    seconds_column("earlier_seconds"),  # What the tasks that a clear has left alone took, before `start_date`.
    # A run of a DAG from git takes these when it starts, and gives them up only if a clear asks for the newest.
    Column("code_revision", Name()),
    Column("code_file", Name(700)),
    UniqueConstraint("dag_id", "run_id"),
    UniqueConstraint("dag_id", "logical_date"),
    Index("ix_dag_run_by_run_after", "run_after"),
    Index(None, "dag_id", "sort_date"),
    Index(None, "state", "dag_id", "sort_date"),
    Index(None, "backfill_id", "state", "dag_id", "sort_date"),
    partial_index("partition_key", "partition_key is not null", within=("dag_id",)),
    partial_index("partition_date", "partition_date is not null", within=("dag_id",)),
    partial_index("state", "end_date is not null", within=("end_date",)),
    partial_index("end_date", "end_date is not null", within=("dag_id",)),
    # Were its condition `state = 'failed'`, SQLite would plan each statement that has `state = ?` anew at every call.
    partial_index("end_date", "end_date is not null and state <> 'success'", within=("state",)),
    partial_index("run_after", "overdue_since is not null"),
    partial_index("code_revision", "code_revision is not null"),
    one_of("state", RunState),
    sqlite_autoincrement=True,
)
is_failed_run = (dag_run.c.state == sa.text("'failed'")) & (dag_run.c.state != sa.text("'success'"))
"""Beside a range of end dates, this chooses the index of failed runs, whose condition must be spelt out."""

task_instance = Table(
    "task_instance",
    metadata,
    id_column(),
    owned_by("run_pk", "dag_run.id"),
    Column("task_id", Name(), nullable=False),
    Column("map_index", Integer, nullable=False, default=-1),
    Column("state", Choice(TaskState), nullable=False, index=True),
    Column("try_number", Integer, nullable=False, default=0),  # Of the latest try that has started.
    Column("tries_before_clear", Integer, nullable=False, default=0),  # Retries count from here.
    Column("try_is_open", Boolean, nullable=False, default=False),  # The next start carries on the same try.
    Column("token", Name(32)),  # Fresh for each hand-off to a worker.
    Column("worker_id", Name(64)),
    Column("stop_as", Choice(TaskState)),  # Where `shutdown` leads, once the process is gone.
    Column("due_at", UtcTime),  # When a retry, a reschedule or a deferral ends.
    Column("sla_at", UtcTime),  # Until the deadline has been looked at.
    Column("resume", LongText),  # An encrypted `Resume`.
    Column("reschedules", Integer, nullable=False, default=0),
    Column("handed_back_at", UtcTime),  # Since when its file could not give the task.
    Column("output_length", Integer),
    Column("skips", Json(tuple[str, ...])),
    Column("map_label", LongText),
    Column("reason", LongText),  # The last error, or why it is in a state that no try gave it.
    Column("queued_at", UtcTime),
    Column("first_start_date", UtcTime),
    Column("start_date", UtcTime),
    Column("end_date", UtcTime),
    Column("note", LongText),
    # MySQL assigns columns in this order, and the sums are worked out from the old `phase_since`.
    *(seconds_column(phase.column) for phase in Phase),
    Column("phase_since", sa.Double),  # In seconds since 1970, so that every database can subtract it.
    _duration(),
    UniqueConstraint("run_pk", "task_id", "map_index"),
    partial_index("sla_at", "sla_at is not null"),
    partial_index("start_date", "start_date is not null"),
    partial_index("end_date", "end_date is not null"),
    partial_index("duration", "duration is not null"),
    partial_index("end_date", "state = 'failed'", within=("state",)),
    partial_index("run_pk", "state || '' = 'failed'"),
    one_of("state", TaskState),
    CheckConstraint("(state in ('running', 'shutdown', 'restarting')) = (worker_id is not null)", name="live"),
    CheckConstraint("state <> 'queued' or token is not null", name="token"),
    sqlite_autoincrement=True,
)
is_failed_instance = sa.type_coerce(task_instance.c.state, sa.String).concat(sa.text("''")) == sa.text("'failed'")
"""Beside a choice of runs, this chooses the index of each run's failures, and never that of all states."""

task_try = Table(
    "task_try",
    metadata,
    owned_by("instance_pk", "task_instance.id", primary_key=True),
    Column("try_number", Integer, primary_key=True, autoincrement=False),
    Column("state", Choice(TaskState), nullable=False),
    Column("source_hash", Name(64)),  # Of the code that ran.
    Column("hostname", Name()),
    Column("queued_at", UtcTime),
    Column("start_date", UtcTime, nullable=False),
    Column("end_date", UtcTime),
    Column("cpu_seconds", Float, nullable=False, default=0),
    Column("peak_memory", sa.BigInteger),  # Bytes.
    Column("error", LongText),
    Column("rendered", LongText),
    Column("links", Json(dict[str, str])),
    Column("retry_decision", LongText),  # What its retry policy has said of its failure.
    Column("ready_at", UtcTime),  # When it began to wait for a slot.
    Column("paused_at", UtcTime),  # When it was first rescheduled or deferred.
    Column("resumed_at", UtcTime),  # When it last went on. Null while it sleeps.
    Column("unexported", Integer),  # It is 1 until the exporter has counted the try's end: see `store/exports.py`.
    partial_index("unexported", "unexported is not null"),
)
is_latest_try = (task_try.c.instance_pk == task_instance.c.id) & (task_try.c.try_number == task_instance.c.try_number)

failed_try = Table(  # A copy of each try that failed with an error, outside `dags test`. No row ever changes.
    "failed_try",
    metadata,
    id_column(),
    owned_by("instance_pk", "task_instance.id"),
    Column("try_number", Integer, nullable=False),
    Column("dag_id", Name(), nullable=False),
    Column("end_date", UtcTime, nullable=False, index=True),
    Column("error", LongText, nullable=False),  # A long one is cut short.
    Index(None, "instance_pk"),
)

change_log = Table(  # Only the latest entries are kept: see `store/change_log.py`.
    "change_log",
    metadata,
    id_column(),
    Column("token", Name(16), nullable=False),
    Column("changes", Json(Changes), nullable=False),
)

xcom = Table(
    "xcom",
    metadata,
    owned_by("instance_pk", "task_instance.id", primary_key=True),
    Column("key", Name(512), primary_key=True),
    Column("value", LongText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
)

deadline = Table(
    "deadline",
    metadata,
    id_column(),
    owned_by("run_pk", "dag_run.id"),
    Column("position", Integer, nullable=False),
    Column("alert", LongText, nullable=False),  # A `DeadlineSpec`, as text in which a new key can replace tokens.
    Column("state", Choice(DeadlineState), nullable=False),
    Column("counts_from", UtcTime),
    Column("due_at", UtcTime),
    Column("check_at", UtcTime),  # When the scheduler must look at it. Null once it has.
    Column("error", LongText),
    UniqueConstraint("run_pk", "position"),
    partial_index("check_at", "check_at is not null"),
    partial_index("due_at", "state = 'missed'", within=("state",)),
    sqlite_autoincrement=True,
)

discarded_xcom = Table(
    "discarded_xcom",
    metadata,
    id_column(),
    # These are names and not keys, since a row outlives its run, and a new run may take the same names.
    *(Column(name, Name(), nullable=False) for name in ("dag_id", "run_id", "task_id")),
    Column("map_index", Integer, nullable=False),
    Column("key", Name(512), nullable=False),
    Column("value", LongText, nullable=False),
    Column("held_until", UtcTime),  # A cleaning is purging it.
    Column("attempts", Integer, nullable=False, default=0),
    team_column(),
    Index(None, "dag_id", "run_id", "task_id", "map_index"),
    sqlite_autoincrement=True,
)

question = Table(
    "question",
    metadata,
    owned_by("instance_pk", "task_instance.id", primary_key=True),
    Column("try_number", Integer, primary_key=True, autoincrement=False),
    Column("form", Json(Question), nullable=False),
    # These two are copied from the form, so that they can be searched.
    Column("subject", LongText, nullable=False),
    Column("body", LongText),
    Column("asked_at", UtcTime, nullable=False),
    Column("answered_at", UtcTime),
    Column("answered_by", Name()),
    Column("chosen", Json(tuple[str, ...])),
    Column("inputs", LongText),
    partial_index("instance_pk", "answered_at is not null", within=("answered_at",)),
)

task_state = Table(
    "task_state",
    metadata,
    id_column(),
    # An instance's row can get another index when an edit maps its task, and its state must not go with it.
    owned_by("run_pk", "dag_run.id"),
    Column("task_id", Name(), nullable=False),
    Column("map_index", Integer, nullable=False),
    Column("key", Name(512), nullable=False),
    Column("value", LongText, nullable=False),
    Column("updated_at", UtcTime, nullable=False),
    Column("expires_at", UtcTime),
    UniqueConstraint("run_pk", "task_id", "map_index", "key"),
)

backfill_undo = Table(
    "backfill_undo",
    metadata,
    id_column(),
    owned_by("run_pk", "dag_run.id"),
    Column("backfill_id", ForeignKey("backfill.id", ondelete="CASCADE"), index=True),  # Null once it is cancelled.
    Column("revision", Integer, nullable=False),  # The row is void once the run has another.
    Column("previous", LongText),  # What the run held before. Null if the backfill made it.
    Index(None, "run_pk"),
)
