"""How the scheduler, its workers and commands work together."""

import sqlalchemy as sa
from sqlalchemy import Boolean, CheckConstraint, Column, Float, Index, Integer, Table

from orchestrator.model.spec import MAX_ASSET_LENGTH
from orchestrator.store.schema.columns import (
    id_column,
    metadata,
    owned_by,
    team_column,
)
from orchestrator.store.types import Json, LongText, Name, UtcTime

inbox = Table(
    "inbox",
    metadata,
    id_column(),
    Column("kind", Name(16), nullable=False),
    Column("pk", sa.BigInteger),
    Column("name", Name(MAX_ASSET_LENGTH)),
)

job = Table(
    "job",
    metadata,
    id_column(),
    Column("kind", Name(16), nullable=False),
    owned_by("dag_id", "dag.dag_id"),
    owned_by("instance_pk", "task_instance.id", nullable=True),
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
    id_column(),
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
    team_column(),  # If there is one, the worker runs only its tries.
)

worker_token = Table(
    "worker_token",
    metadata,
    Column("digest", Name(64), primary_key=True),
    Column("name", Name(), nullable=False, unique=True),
    team_column(),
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
    id_column(),
    owned_by("run_pk", "dag_run.id"),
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
