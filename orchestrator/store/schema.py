"""The tables. Their constraints hold the invariants; migrations/ must build exactly this."""

import sqlalchemy as sa
from sqlalchemy import Boolean, CheckConstraint, Column, Float, ForeignKey, Index, Integer, Table, UniqueConstraint

from orchestrator.model.asset_access import AssetAccess
from orchestrator.model.deadlines import DeadlineState
from orchestrator.model.endings import Ending
from orchestrator.model.history import Changes
from orchestrator.model.losses import Loss
from orchestrator.model.orders import Needs, Routes
from orchestrator.model.parsed import FileError, Reads
from orchestrator.model.questions import Question
from orchestrator.model.records import TryKey
from orchestrator.model.roles import Role
from orchestrator.model.spec import MAX_ASSET_LENGTH, DagDates, DagLink
from orchestrator.model.states import FINISHED, Reprocess, RunState, RunType, TaskState
from orchestrator.model.teams import NO_TEAM
from orchestrator.model.ticks import Tick
from orchestrator.model.timing import Phase
from orchestrator.store.types import Choice, Json, Key, LongChoice, LongText, Name, UtcTime
from orchestrator.store.vendors import ExactSeconds, Generated

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def _id() -> Column[int]:
    return Column("id", Key, primary_key=True)


def _owner(name: str, target: str, *, primary_key: bool = False, nullable: bool = False) -> Column[int]:
    return Column(name, ForeignKey(target, ondelete="CASCADE"), primary_key=primary_key, nullable=nullable)


def _team(*, primary_key: bool = False, index: bool = False) -> Column[str]:
    return Column("team", Name(50), nullable=False, server_default=NO_TEAM, primary_key=primary_key, index=index)


def _seconds(name: str) -> Column[float]:
    return Column(name, sa.Double, nullable=False, server_default="0")


def _one_of(column: str, choices: type[TaskState | RunState]) -> CheckConstraint:
    return CheckConstraint(f"{column} in ({', '.join(repr(choice.value) for choice in choices)})", name=column)


def _duration() -> Column[float]:
    """`model.timing.duration_of`, once the instance has finished. Lists are narrowed and sorted by it."""
    first, latest, end = (sa.column(name, UtcTime) for name in ("first_start_date", "start_date", "end_date"))
    state = sa.column("state", sa.String)
    # For a list after IN, SQLite would build a table in each statement.
    is_finished = sa.or_(*(state == each.value for each in sorted(FINISHED)))
    return Column(
        "duration", sa.Double, Generated(sa.case((is_finished, ExactSeconds(sa.func.coalesce(first, latest), end))))
    )


def _partial_index(column: str, condition: str, *, within: tuple[str, ...] = ()) -> Index:
    index = Index(None, *within, column, sqlite_where=sa.text(condition))

    # Naming PostgreSQL's option imports its whole dialect, which would add a tenth to the start of each command.
    @sa.event.listens_for(index, "before_create")
    def on_postgresql(_: Index, connection: sa.Connection, **__: object) -> None:
        if connection.dialect.name == "postgresql":
            index.dialect_options["postgresql"]["where"] = sa.text(condition)

    return index


# What the dags folder defines

dag_file = Table(
    "dag_file",
    metadata,
    Column("path", Name(700), nullable=False),  # Relative to the team's dags folder.
    Column("source_hash", Name(64), nullable=False),
    Column("reads", Json(Reads), nullable=False),
    Column("error", Json(FileError)),
    Column("warnings", Json(tuple[str, ...]), nullable=False),
    Column("dag_ids", Json(tuple[str, ...]), nullable=False),  # Also those that another file owns.
    Column("parsed_at", UtcTime, nullable=False, index=True),
    Column("folder", LongText),  # The dags folder in which it was parsed.
    Column("parsed_by", Name(16)),  # A scheduler, or a command while none led.
    _team(),
    sa.PrimaryKeyConstraint("team", "path"),
    _partial_index("path", "error is not null"),
)

repository = Table(  # The git remote of a team.
    "repository",
    metadata,
    _team(primary_key=True),
    Column("address", LongText, nullable=False),  # It has no credentials.
    Column("branch", LongText, nullable=False),
    Column("live", Name()),  # The revision that new runs get.
    Column("live_since", UtcTime),
    Column("newest", Name()),  # The revision that the remote had when it was last reached.
    Column("checked_at", UtcTime, nullable=False),
    Column("reached_at", UtcTime),
    Column("fault", LongText),  # Why the last fetch failed.
)

code_revision = Table(
    "code_revision",
    metadata,
    _team(primary_key=True),
    Column("revision", Name(), primary_key=True),
    Column("subject", LongText, nullable=False),
    Column("author", LongText, nullable=False),
    Column("committed_at", UtcTime, nullable=False),
    Column("files", LongText),  # A list of `model.revisions.File`, unless no checkout can be made of it.
    Column("left_out", Json(tuple[str, ...]), nullable=False),
    Column("dropped", Name(64)),  # The commit that was the newest until a force-push of this one.
    Column("refusal", LongText),  # Why it has not gone live.
    Column("idle_since", UtcTime),  # No run names it, and it is neither live nor the newest.
)

code_part = Table(
    "code_part",
    metadata,
    _team(primary_key=True),
    Column("blob", Name(64), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", sa.LargeBinary(length=1 << 20), nullable=False),
)

parse_request = Table(
    "parse_request",
    metadata,
    _id(),
    Column("paths", Json(tuple[str, ...]), nullable=False),  # To be parsed even if they have not changed.
    Column("heartbeats", Integer, nullable=False, default=0),  # The leader counts up while it works on the request.
    sqlite_autoincrement=True,
)

source = Table(
    "source",
    metadata,
    Column("hash", Name(64), primary_key=True),
    Column("text", LongText, nullable=False),
)

dag_version = Table(
    "dag_version",
    metadata,
    _id(),
    Column("dag_id", Name(), nullable=False),
    Column("hash", Name(64), nullable=False),  # Of source and spec together.
    Column("source_hash", ForeignKey("source.hash"), nullable=False, index=True),
    Column("spec", LongText, nullable=False),  # Read through `store.dags.plan`, which caches it.
    Column("created_at", UtcTime, nullable=False),
    UniqueConstraint("dag_id", "hash"),
    sqlite_autoincrement=True,  # An id is never used twice, so caches may be keyed by it.
)

dag = Table(
    "dag",
    metadata,
    Column("dag_id", Name(), primary_key=True),
    Column("file", Name(700), nullable=False, index=True),
    Column("version_id", ForeignKey("dag_version.id"), nullable=False),
    Column("dates", Json(DagDates), nullable=False),
    Column("start_moves", Boolean, nullable=False, default=False),  # It changed although the source did not.
    Column("is_paused", Boolean, nullable=False),
    Column("is_active", Boolean, nullable=False),  # False once no file defines it; its history stays.
    Column("is_broken", Boolean, nullable=False, default=False),  # Its file no longer imports, so ticks wait.
    Column("last_tick", Json(Tick)),
    # Copied from the current spec, so that a list of DAGs reads no spec.
    Column("dialect", Integer, nullable=False),
    Column("schedule", LongText, nullable=False),
    Column("description", LongText),
    Column("owners", Json(tuple[str, ...]), nullable=False),
    Column("tags", Json(tuple[str, ...]), nullable=False),
    Column("pause_is_provisional", Boolean),  # A command has created the row, and nobody has chosen `is_paused` since.
    Column("partition_rules", Name(64)),  # A digest of the mappers by which its waiting events have been mapped.
    _team(index=True),
    Column("awaited_since", UtcTime, index=True),  # Its next run is due from then: see `model/lateness.py`.
    Column("code_revision", Name(), nullable=False, server_default=""),  # For a DAG from git: `CodeRef.revision`.
)

dag_link = Table(
    "dag_link",
    metadata,
    _owner("dag_id", "dag.dag_id", primary_key=True),
    Column("task_id", Name(), primary_key=True),
    Column("link", Json(DagLink), nullable=False),  # Copied from the current spec.
)

dag_grant = Table(
    "dag_grant",
    metadata,
    _owner("dag_id", "dag.dag_id", primary_key=True),
    _team(primary_key=True),
    Column("role", Choice(Role), nullable=False),  # The most that the DAG's `access_control` gives this team.
)

deleted_paused_dag = Table(
    "deleted_paused_dag",
    metadata,
    Column("dag_id", Name(), primary_key=True),  # If a file defines it again, it comes back paused.
)

# Runs

backfill = Table(
    "backfill",
    metadata,
    _id(),
    _owner("dag_id", "dag.dag_id"),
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
    _owner("backfill_id", "backfill.id", primary_key=True),
    Column("run_pk", sa.BigInteger, primary_key=True, autoincrement=False),  # The run may have been deleted.
    Column("state", Choice(RunState), nullable=False),
    Column("run_date", UtcTime, nullable=False),  # Its partition's date, or else its logical date.
    Column("end_date", UtcTime),
)

dag_run = Table(
    "dag_run",
    metadata,
    _id(),
    _owner("dag_id", "dag.dag_id"),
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
    _seconds("earlier_seconds"),  # What the tasks that a clear has left alone took, before `start_date`.
    # A run of a DAG from git takes these when it starts, and gives them up only if a clear asks for the newest.
    Column("code_revision", Name()),
    Column("code_file", Name(700)),
    UniqueConstraint("dag_id", "run_id"),
    UniqueConstraint("dag_id", "logical_date"),
    Index("ix_dag_run_by_run_after", "run_after"),
    Index(None, "dag_id", "sort_date"),
    Index(None, "state", "dag_id", "sort_date"),
    Index(None, "backfill_id", "state", "dag_id", "sort_date"),
    _partial_index("partition_key", "partition_key is not null", within=("dag_id",)),
    _partial_index("partition_date", "partition_date is not null", within=("dag_id",)),
    _partial_index("state", "end_date is not null", within=("end_date",)),
    _partial_index("end_date", "end_date is not null", within=("dag_id",)),
    # Were its condition `state = 'failed'`, SQLite would plan each statement that has `state = ?` anew at every call.
    _partial_index("end_date", "end_date is not null and state <> 'success'", within=("state",)),
    _partial_index("run_after", "overdue_since is not null"),
    _partial_index("code_revision", "code_revision is not null"),
    _one_of("state", RunState),
    sqlite_autoincrement=True,
)
is_failed_run = (dag_run.c.state == sa.text("'failed'")) & (dag_run.c.state != sa.text("'success'"))
"""Beside a range of end dates, this chooses the index of failed runs, whose condition must be spelt out."""

task_instance = Table(
    "task_instance",
    metadata,
    _id(),
    _owner("run_pk", "dag_run.id"),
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
    *(_seconds(phase.column) for phase in Phase),
    Column("phase_since", sa.Double),  # In seconds since 1970, so that every database can subtract it.
    _duration(),
    UniqueConstraint("run_pk", "task_id", "map_index"),
    _partial_index("sla_at", "sla_at is not null"),
    _partial_index("start_date", "start_date is not null"),
    _partial_index("end_date", "end_date is not null"),
    _partial_index("duration", "duration is not null"),
    _partial_index("end_date", "state = 'failed'", within=("state",)),
    _partial_index("run_pk", "state || '' = 'failed'"),
    _one_of("state", TaskState),
    CheckConstraint("(state in ('running', 'shutdown', 'restarting')) = (worker_id is not null)", name="live"),
    CheckConstraint("state <> 'queued' or token is not null", name="token"),
    sqlite_autoincrement=True,
)
is_failed_instance = sa.type_coerce(task_instance.c.state, sa.String).concat(sa.text("''")) == sa.text("'failed'")
"""Beside a choice of runs, this chooses the index of each run's failures, and never that of all states."""

task_try = Table(
    "task_try",
    metadata,
    _owner("instance_pk", "task_instance.id", primary_key=True),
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
    _partial_index("unexported", "unexported is not null"),
)
is_latest_try = (task_try.c.instance_pk == task_instance.c.id) & (task_try.c.try_number == task_instance.c.try_number)

failed_try = Table(  # A copy of each try that failed with an error, outside `dags test`. No row ever changes.
    "failed_try",
    metadata,
    _id(),
    _owner("instance_pk", "task_instance.id"),
    Column("try_number", Integer, nullable=False),
    Column("dag_id", Name(), nullable=False),
    Column("end_date", UtcTime, nullable=False, index=True),
    Column("error", LongText, nullable=False),  # A long one is cut short.
    Index(None, "instance_pk"),
)

change_log = Table(  # Only the latest entries are kept: see `store/change_log.py`.
    "change_log",
    metadata,
    _id(),
    Column("token", Name(16), nullable=False),
    Column("changes", Json(Changes), nullable=False),
)

xcom = Table(
    "xcom",
    metadata,
    _owner("instance_pk", "task_instance.id", primary_key=True),
    Column("key", Name(512), primary_key=True),
    Column("value", LongText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
)

deadline = Table(
    "deadline",
    metadata,
    _id(),
    _owner("run_pk", "dag_run.id"),
    Column("position", Integer, nullable=False),
    Column("alert", LongText, nullable=False),  # A `DeadlineSpec`, as text in which a new key can replace tokens.
    Column("state", Choice(DeadlineState), nullable=False),
    Column("counts_from", UtcTime),
    Column("due_at", UtcTime),
    Column("check_at", UtcTime),  # When the scheduler must look at it. Null once it has.
    Column("error", LongText),
    UniqueConstraint("run_pk", "position"),
    _partial_index("check_at", "check_at is not null"),
    _partial_index("due_at", "state = 'missed'", within=("state",)),
    sqlite_autoincrement=True,
)

discarded_xcom = Table(
    "discarded_xcom",
    metadata,
    _id(),
    # These are names and not keys, since a row outlives its run, and a new run may take the same names.
    *(Column(name, Name(), nullable=False) for name in ("dag_id", "run_id", "task_id")),
    Column("map_index", Integer, nullable=False),
    Column("key", Name(512), nullable=False),
    Column("value", LongText, nullable=False),
    Column("held_until", UtcTime),  # A cleaning is purging it.
    Column("attempts", Integer, nullable=False, default=0),
    _team(),
    Index(None, "dag_id", "run_id", "task_id", "map_index"),
    sqlite_autoincrement=True,
)

question = Table(
    "question",
    metadata,
    _owner("instance_pk", "task_instance.id", primary_key=True),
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
    _partial_index("instance_pk", "answered_at is not null", within=("answered_at",)),
)

task_state = Table(
    "task_state",
    metadata,
    _id(),
    # An instance's row can get another index when an edit maps its task, and its state must not go with it.
    _owner("run_pk", "dag_run.id"),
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
    _id(),
    _owner("run_pk", "dag_run.id"),
    Column("backfill_id", ForeignKey("backfill.id", ondelete="CASCADE"), index=True),  # Null once it is cancelled.
    Column("revision", Integer, nullable=False),  # The row is void once the run has another.
    Column("previous", LongText),  # What the run held before. Null if the backfill made it.
    Index(None, "run_pk"),
)

# Assets

dag_asset = Table(
    "dag_asset",
    metadata,
    _id(),
    _owner("dag_id", "dag.dag_id"),
    Column("task_id", Name()),  # The task that produces it; null if the DAG is scheduled on it.
    Column("name", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("uri", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("is_alias", Boolean, nullable=False),
    Column("takes_keys", Boolean),  # The DAG is scheduled on the asset's partitions.
    Column("access", Json(AssetAccess)),  # It says whose events the DAG takes.
    Index(None, "dag_id"),
)

asset_event = Table(
    "asset_event",
    metadata,
    _id(),
    Column("name", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("uri", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("aliases", Json(tuple[str, ...]), nullable=False),
    Column("extra", LongText, nullable=False),
    Column("source_run_pk", ForeignKey("dag_run.id", ondelete="SET NULL"), index=True),
    Column("source_task_id", Name()),
    Column("source_map_index", Integer, nullable=False, default=-1),
    Column("created_at", UtcTime, nullable=False),
    Column("partition_key", Name()),
    Column("partition_date", UtcTime),
    # The sender, as in `model.asset_access`.
    Column("team", Name(50)),
    Column("consumer_teams", Json(tuple[str, ...])),
    Column("allow_global", Boolean),
    Column("unexported", Integer),  # The exporter has yet to count so many events, of which this is the first.
    _partial_index("unexported", "unexported is not null"),
)

asset_alias = Table(
    "asset_alias",
    metadata,
    _id(),
    _owner("dag_id", "dag.dag_id"),  # A task of this DAG has updated the asset through the alias.
    Column("alias", Name(MAX_ASSET_LENGTH), nullable=False),
    Column("name", Name(MAX_ASSET_LENGTH), nullable=False),
    Column("uri", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("updated_at", UtcTime, nullable=False),
)

asset_delivery = Table(
    "asset_delivery",
    metadata,
    _owner("event_id", "asset_event.id", primary_key=True),
    _owner("dag_id", "dag.dag_id", primary_key=True),
    Column("partition_key", Name(), primary_key=True, default=""),  # Of the run that it is for, once that is known.
    _owner("run_pk", "dag_run.id", nullable=True),  # The one run that consumed it.
    Column("partition_date", UtcTime),  # The mapper passes this on to the run.
    Column("is_rejected", Boolean, nullable=False, default=False),  # The DAG's mapper has no key for it.
    Column("error", LongText),
    Index("ix_asset_delivery_waiting", "run_pk", "dag_id", "is_rejected", "partition_key", "event_id"),
)

pending_partition = Table(
    "pending_partition",
    metadata,
    _owner("dag_id", "dag.dag_id", primary_key=True),
    Column("partition_key", Name(), primary_key=True),
    Column("lacking", Integer, nullable=False),  # It cannot be ready before this many more events have come.
    Column("first_event_id", sa.BigInteger, nullable=False),
    Column("awaited", Json(tuple[int, ...])),  # Only events of the assets at these positions count.
    Column("needs", Json(Needs)),  # Stored only for an author's own mappers.
    Index("ix_pending_partition_nearest", "dag_id", "lacking", "first_event_id", "partition_key"),
)

mapper_answer = Table(
    "mapper_answer",
    metadata,
    _owner("dag_id", "dag.dag_id", primary_key=True),
    Column("routes", Json(Routes), nullable=False),  # From an author's own mappers, until the scheduler takes them.
)

asset_state = Table(
    "asset_state",
    metadata,
    _id(),
    Column("name_hash", Name(64), nullable=False),
    Column("key", Name(512), nullable=False),
    Column("name", Name(MAX_ASSET_LENGTH), nullable=False),
    Column("uri", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("value", LongText, nullable=False),
    Column("updated_at", UtcTime, nullable=False),
    # Who wrote it last. A task is named and not referred to, since the state outlives its run.
    Column("writer", Name(16), nullable=False),
    Column("dag_id", Name()),
    Column("run_id", Name()),
    Column("task_id", Name()),
    Column("map_index", Integer),
    UniqueConstraint("name_hash", "key"),
)

# What people set

variable = Table(
    "variable",
    metadata,
    Column("key", Name(), primary_key=True),
    Column("value", LongText, nullable=False),  # Encrypted.
    Column("description", LongText),
    _team(primary_key=True),
)

connection = Table(
    "connection",
    metadata,
    Column("conn_id", Name(), primary_key=True),
    Column("conn_type", Name()),
    Column("host", LongText),
    Column("port", Integer),
    Column("schema", LongText),
    Column("login", LongText),
    Column("password", LongText),  # Encrypted.
    Column("extra", LongText),  # Encrypted.
    Column("description", LongText),
    _team(primary_key=True),
)

pool = Table(
    "pool",
    metadata,
    Column("name", Name(), primary_key=True),
    Column("slots", Integer, nullable=False),  # -1 for no limit.
    Column("include_deferred", Boolean, nullable=False, default=False),
    Column("description", LongText),
    _team(primary_key=True),
)

key_check = Table(
    "key_check",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("token", LongText, nullable=False),  # Opens only with the key that the other secrets were stored under.
    Column("installation", Name(16), nullable=False),  # Random, and the same through every change of key.
    Column("signing_key", LongText),  # Encrypted. It is made when a worker on HTTP first needs a signature.
)

audit_log = Table(
    "audit_log",
    metadata,
    _id(),
    Column("at", UtcTime, nullable=False),
    Column("actor", Name(), nullable=False),
    Column("event", Name(), nullable=False),
    Column("dag_id", Name(), index=True),
    Column("detail", LongText),
    _team(),  # Whose admins may read an entry that is about no DAG.
)

# How processes work together

inbox = Table(
    "inbox",
    metadata,
    _id(),
    Column("kind", Name(16), nullable=False),
    Column("pk", sa.BigInteger),
    Column("name", Name(MAX_ASSET_LENGTH)),
)

job = Table(
    "job",
    metadata,
    _id(),
    Column("kind", Name(16), nullable=False),
    _owner("dag_id", "dag.dag_id"),
    _owner("instance_pk", "task_instance.id", nullable=True),
    Column("payload", LongText, nullable=False),
    Column("due_at", UtcTime, nullable=False),
    Column("attempts", Integer, nullable=False, default=0),
    Column("error", LongText),
    Column("worker_id", Name(64)),
    Column("is_cancelled", Boolean, nullable=False, default=False),
    Index(None, "worker_id", "is_cancelled", "due_at"),
    Index(None, "instance_pk"),
    sqlite_autoincrement=True,
)

lineage_event = Table(
    "lineage_event",
    metadata,
    _id(),
    Column("event", LongText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    sqlite_autoincrement=True,
)

worker = Table(
    "worker",
    metadata,
    Column("id", Name(64), primary_key=True),
    Column("hostname", Name(), nullable=False),
    Column("pid", Integer, nullable=False),
    Column("heartbeats", sa.BigInteger, nullable=False, default=0),  # A count, so that no two clocks are compared.
    Column("lease", Float, nullable=False),  # Seconds of silence after which it has killed its own tries.
    Column("queues", Json(tuple[str, ...]), nullable=False),
    Column("key_ids", Json(tuple[str, ...])),  # Fingerprints of the keys that it was started with.
    Column("started_at", UtcTime, nullable=False),
    Column("receipt", Name(32)),  # Of its latest write that must not be made twice.
    Column("credential", Name(64)),  # For a worker on HTTP, the digest of its token.
    _team(),  # If there is one, the worker runs only its tries.
)

worker_token = Table(
    "worker_token",
    metadata,
    Column("digest", Name(64), primary_key=True),
    Column("name", Name(), nullable=False, unique=True),
    _team(),
    Column("created_at", UtcTime, nullable=False),
    Column("expires_at", UtcTime),
)

holdup = Table(
    "holdup",
    metadata,
    Column("token", Name(32), primary_key=True),  # Of a queued instance, or of a DAG that is set aside.
    Column("cause", LongText, nullable=False),  # Why it waits, as far as the scheduler and its executors know.
)

log_chunk = Table(
    "log_chunk",
    metadata,
    _id(),
    _owner("run_pk", "dag_run.id"),
    Column("task_id", Name(), nullable=False),
    Column("map_index", Integer, nullable=False),
    Column("try_number", Integer, nullable=False),
    Column("size", sa.BigInteger, nullable=False),
    Column("data", sa.LargeBinary(length=1 << 20), nullable=False),
    Column("is_archived", Boolean, nullable=False, default=False, index=True),  # Its bytes are in object storage.
    Column("receipt", Name(64)),  # A chunk that is sent again is known by this.
    Index(None, "run_pk", "task_id", "map_index", "try_number"),
    Index(None, "receipt", unique=True),
    sqlite_autoincrement=True,
)

leader = Table(
    "leader",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("holder", Name(64)),
    Column("hostname", Name()),
    Column("pid", Integer),
    Column("parallelism", Integer),  # As the leader runs it, which `orch why` cannot know from its own settings.
    Column("backfills_only", Boolean, nullable=False, default=False),
    Column("heartbeat_at", UtcTime),
    # Whose DAGs the database holds. They stay when the scheduler has gone.
    Column("home", LongText),
    Column("dags_folder", LongText),
    Column("worked_at", UtcTime),  # When its loop last had done all that was due.
    Column("fault", LongText),  # Why work could not move then, all the same.
    CheckConstraint("id = 1", name="single_row"),
)

# What operators are told


def _trouble() -> list[sa.schema.SchemaItem]:
    return [
        Column("rule", Name(50), nullable=False),
        Column("event", Name(32), nullable=False),
        Column("subject", LongText, nullable=False),
        Column("page", LongText, nullable=False),
        _team(),
        _owner("dag_id", "dag.dag_id", nullable=True),
        Column("task_id", Name()),
        Index(None, "dag_id"),
    ]


alert = Table(  # One piece of news for one receiver. Those that were sent in one message have the same `sent_at`.
    "alert",
    metadata,
    _id(),
    *_trouble(),
    Column("cause", LongText, nullable=False),
    Column("log", Json(TryKey)),
    Column("is_recovery", Boolean, nullable=False),
    Column("receiver", Integer, nullable=False),  # A position in the rule's `to`, whose text is a secret.
    Column("service", Name(), nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("state", Name(16), nullable=False),
    Column("sent_at", UtcTime),
    Column("error", LongText),
    Index(None, "state", "rule", "receiver", "sent_at"),
    sqlite_autoincrement=True,
)

incident = Table(  # A trouble that a rule has told of, and that has not ended.
    "incident",
    metadata,
    Column("key", Name(64), nullable=False),
    *_trouble(),
    Column("since", UtcTime, nullable=False),  # For failures, this is the latest.
    Column("run_date", UtcTime),  # Only a success in a run of this `sort_date`, or a later one, ends a failure.
    sa.PrimaryKeyConstraint("rule", "key"),
)

# Metrics and traces

export_state = Table(  # It has its row while exports are on.
    "export_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("batch", sa.BigInteger, nullable=False, default=0),  # Raised with each batch that the exporter takes.
    Column("unconfirmed", sa.BigInteger, nullable=False, default=0),  # Measurements that StatsD may have missed.
)
if_exporting = sa.select(export_state.c.id).scalar_subquery()
"""This is 1 while exports are on, and otherwise null."""

export_event = Table(
    "export_event",
    metadata,
    _id(),
    Column("kind", Name(32), nullable=False),
    Column("body", LongText, nullable=False),
    sqlite_autoincrement=True,
)

export_start = Table(  # A try whose start has been counted, and whose end has not. A foreign key would lock its row.
    "export_start",
    metadata,
    Column("instance_pk", Key, primary_key=True, autoincrement=False),
    Column("try_number", Integer, primary_key=True, autoincrement=False),
)

metric_total = Table(
    "metric_total",
    metadata,
    Column("sink", Name(16), primary_key=True),
    Column("dag_id", Name(), primary_key=True),  # Empty for a metric that is about no DAG.
    Column("subject", Name(), primary_key=True),  # A task's id, or the name of a metric that is about no DAG.
    Column("totals", LongText, nullable=False),  # A list of `model.telemetry.Total`.
    Column("updated_at", UtcTime, nullable=False),
)

span_batch = Table(
    "span_batch",
    metadata,
    _id(),
    Column("size", Integer, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("spans", LongText, nullable=False),
    sqlite_autoincrement=True,
)

# Who may use the web server

web_user = Table(
    "web_user",
    metadata,
    _id(),
    Column("username", Name(), nullable=False, unique=True),  # In lower case.
    Column("role", Choice(Role), nullable=False),  # In all teams.
    Column("password_hash", LongText, nullable=False),
    Column("first_name", LongText, nullable=False),
    Column("last_name", LongText, nullable=False),
    Column("email", LongText, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("last_login", UtcTime),
    Column("issuer", LongText),  # Of single sign-on. It is null for a user with a password.
    Column("subject", LongText),  # It is null until a linked user first signs on.
    sqlite_autoincrement=True,
)

team_role = Table(
    "team_role",
    metadata,
    _owner("user_pk", "web_user.id", primary_key=True),
    _team(primary_key=True),
    Column("role", Choice(Role), nullable=False),
)

web_session = Table(
    "web_session",
    metadata,
    Column("digest", Name(64), primary_key=True),  # Of the secret, which is not kept.
    _owner("user_pk", "web_user.id", nullable=True),  # Null for the link that makes the first user.
    Column("expires_at", UtcTime, nullable=False),
)

api_token = Table(
    "api_token",
    metadata,
    Column("digest", Name(64), primary_key=True),
    _owner("user_pk", "web_user.id"),
    Column("name", Name(), nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("expires_at", UtcTime),
    _team(),  # If there is one, the token has only its user's role there.
    UniqueConstraint("user_pk", "name"),
)

submission = Table(
    "submission",
    metadata,
    Column("key", Name(64), primary_key=True),  # A digest of the form's random number, its sender and its address.
    Column("content", Name(64), nullable=False),
    Column("sent_at", UtcTime, nullable=False, index=True),
    Column("answer", LongText),  # Null until the action has ended.
)
