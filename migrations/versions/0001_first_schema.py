"""The first schema."""

import sqlalchemy as sa
from alembic import context, op

from orchestrator.store.cipher import install_key

revision = "0001"
down_revision = None

KEY = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

sa.Table(
    "dag_file",
    metadata,
    sa.Column("path", sa.String(700), primary_key=True),
    sa.Column("source_hash", sa.String(64), nullable=False),
    sa.Column("reads", sa.Text, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("warnings", sa.Text, nullable=False),
    sa.Column("dag_ids", sa.Text, nullable=False),
    sa.Column("parsed_at", TIME, nullable=False),
)

sa.Table(
    "source",
    metadata,
    sa.Column("hash", sa.String(64), primary_key=True),
    sa.Column("text", sa.Text, nullable=False),
)

sa.Table(
    "dag_version",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("dag_id", sa.String(250), nullable=False),
    sa.Column("hash", sa.String(64), nullable=False),
    sa.Column("source_hash", sa.String(64), sa.ForeignKey("source.hash"), nullable=False),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("created_at", TIME, nullable=False),
    sa.UniqueConstraint("dag_id", "hash"),
    sa.Index(None, "source_hash"),
    sqlite_autoincrement=True,
)

sa.Table(
    "dag",
    metadata,
    sa.Column("dag_id", sa.String(250), primary_key=True),
    sa.Column("file", sa.String(700), nullable=False),
    sa.Column("version_id", KEY, sa.ForeignKey("dag_version.id"), nullable=False),
    sa.Column("dates", sa.Text, nullable=False),
    sa.Column("start_moves", sa.Boolean, nullable=False),
    sa.Column("is_paused", sa.Boolean, nullable=False),
    sa.Column("is_active", sa.Boolean, nullable=False),
    sa.Column("is_broken", sa.Boolean, nullable=False),
    sa.Column("last_tick", sa.Text),
    sa.Column("dialect", sa.Integer, nullable=False),
    sa.Column("schedule", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
    sa.Column("owners", sa.Text, nullable=False),
    sa.Column("tags", sa.Text, nullable=False),
    sa.Index(None, "file"),
)

sa.Table(
    "backfill",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("dag_id", sa.String(250), sa.ForeignKey("dag.dag_id", ondelete="CASCADE"), nullable=False),
    sa.Column("first_date", TIME, nullable=False),
    sa.Column("last_date", TIME, nullable=False),
    sa.Column("newest_first", sa.Boolean, nullable=False),
    sa.Column("created_at", TIME, nullable=False),
)

sa.Table(
    "dag_run",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("dag_id", sa.String(250), sa.ForeignKey("dag.dag_id", ondelete="CASCADE"), nullable=False),
    sa.Column("run_id", sa.String(250), nullable=False),
    sa.Column("run_type", sa.String(20), nullable=False),
    sa.Column("state", sa.String(20), nullable=False),
    sa.Column("logical_date", TIME),
    sa.Column("data_interval_start", TIME),
    sa.Column("data_interval_end", TIME),
    sa.Column("run_after", TIME, nullable=False),
    sa.Column("sort_date", TIME, nullable=False),
    sa.Column("conf", sa.Text, nullable=False),
    sa.Column("version_id", KEY, sa.ForeignKey("dag_version.id"), nullable=False),
    sa.Column("backfill_id", KEY, sa.ForeignKey("backfill.id", ondelete="SET NULL")),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("is_test", sa.Boolean, nullable=False),
    sa.Column("queued_at", TIME, nullable=False),
    sa.Column("start_date", TIME),
    sa.Column("end_date", TIME),
    sa.Column("note", sa.Text),
    sa.UniqueConstraint("dag_id", "run_id"),
    sa.UniqueConstraint("dag_id", "logical_date"),
    sa.CheckConstraint("state in ('queued', 'running', 'success', 'failed')", name="state"),
    sa.Index(None, "backfill_id", "state", "dag_id", "sort_date"),
    sa.Index(None, "dag_id", "sort_date"),
    sa.Index(None, "state", "dag_id", "sort_date"),
    sa.Index(None, "version_id"),
    sqlite_autoincrement=True,
)

sa.Table(
    "task_instance",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("run_pk", KEY, sa.ForeignKey("dag_run.id", ondelete="CASCADE"), nullable=False),
    sa.Column("task_id", sa.String(250), nullable=False),
    sa.Column("map_index", sa.Integer, nullable=False),
    sa.Column("state", sa.String(20), nullable=False),
    sa.Column("try_number", sa.Integer, nullable=False),
    sa.Column("tries_before_clear", sa.Integer, nullable=False),
    sa.Column("try_is_open", sa.Boolean, nullable=False),
    sa.Column("token", sa.String(32)),
    sa.Column("worker_id", sa.String(64)),
    sa.Column("stop_as", sa.String(20)),
    sa.Column("due_at", TIME),
    sa.Column("sla_at", TIME),
    sa.Column("resume", sa.Text),
    sa.Column("reschedules", sa.Integer, nullable=False),
    sa.Column("handed_back_at", TIME),
    sa.Column("output_length", sa.Integer),
    sa.Column("skips", sa.Text),
    sa.Column("map_label", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("queued_at", TIME),
    sa.Column("first_start_date", TIME),
    sa.Column("start_date", TIME),
    sa.Column("end_date", TIME),
    sa.Column("note", sa.Text),
    sa.UniqueConstraint("run_pk", "task_id", "map_index"),
    sa.CheckConstraint(
        "state in ('none', 'scheduled', 'queued', 'running', 'success', 'shutdown', 'restarting', "
        "'failed', 'skipped', 'upstream_failed', 'up_for_retry', 'up_for_reschedule', 'deferred', "
        "'removed')",
        name="state",
    ),
    sa.CheckConstraint("(state in ('running', 'shutdown', 'restarting')) = (worker_id is not null)", name="live"),
    sa.CheckConstraint("state <> 'queued' or token is not null", name="token"),
    sa.Index(
        None, "sla_at", postgresql_where=sa.text("sla_at is not null"), sqlite_where=sa.text("sla_at is not null")
    ),
    sa.Index(None, "state"),
    sqlite_autoincrement=True,
)

sa.Table(
    "task_try",
    metadata,
    sa.Column("instance_pk", KEY, sa.ForeignKey("task_instance.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("try_number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("state", sa.String(20), nullable=False),
    sa.Column("source_hash", sa.String(64)),
    sa.Column("hostname", sa.String(250)),
    sa.Column("queued_at", TIME),
    sa.Column("start_date", TIME, nullable=False),
    sa.Column("end_date", TIME),
    sa.Column("cpu_seconds", sa.Float, nullable=False),
    sa.Column("peak_memory", sa.BigInteger),
    sa.Column("error", sa.Text),
    sa.Column("rendered", sa.Text),
    sa.Column("links", sa.Text),
)

sa.Table(
    "xcom",
    metadata,
    sa.Column("instance_pk", KEY, sa.ForeignKey("task_instance.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("key", sa.String(512), primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("created_at", TIME, nullable=False),
)

sa.Table(
    "dag_asset",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("dag_id", sa.String(250), sa.ForeignKey("dag.dag_id", ondelete="CASCADE"), nullable=False),
    sa.Column("task_id", sa.String(250)),
    sa.Column("name", sa.String(700), nullable=False),
    sa.Column("uri", sa.String(700), nullable=False),
    sa.Column("is_alias", sa.Boolean, nullable=False),
    sa.Index(None, "dag_id"),
    sa.Index(None, "name"),
    sa.Index(None, "uri"),
)

sa.Table(
    "asset_event",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("name", sa.String(700), nullable=False),
    sa.Column("uri", sa.String(700), nullable=False),
    sa.Column("aliases", sa.Text, nullable=False),
    sa.Column("extra", sa.Text, nullable=False),
    sa.Column("source_run_pk", KEY, sa.ForeignKey("dag_run.id", ondelete="SET NULL")),
    sa.Column("source_task_id", sa.String(250)),
    sa.Column("source_map_index", sa.Integer, nullable=False),
    sa.Column("created_at", TIME, nullable=False),
    sa.Index(None, "name"),
    sa.Index(None, "source_run_pk"),
    sa.Index(None, "uri"),
)

sa.Table(
    "asset_delivery",
    metadata,
    sa.Column("event_id", KEY, sa.ForeignKey("asset_event.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("dag_id", sa.String(250), sa.ForeignKey("dag.dag_id", ondelete="CASCADE"), primary_key=True),
    sa.Column("run_pk", KEY, sa.ForeignKey("dag_run.id", ondelete="CASCADE")),
    sa.Index(None, "run_pk", "dag_id"),
)

sa.Table(
    "variable",
    metadata,
    sa.Column("key", sa.String(250), primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
)

sa.Table(
    "connection",
    metadata,
    sa.Column("conn_id", sa.String(250), primary_key=True),
    sa.Column("conn_type", sa.String(250)),
    sa.Column("host", sa.Text),
    sa.Column("port", sa.Integer),
    sa.Column("schema", sa.Text),
    sa.Column("login", sa.Text),
    sa.Column("password", sa.Text),
    sa.Column("extra", sa.Text),
    sa.Column("description", sa.Text),
)

pool = sa.Table(
    "pool",
    metadata,
    sa.Column("name", sa.String(250), primary_key=True),
    sa.Column("slots", sa.Integer, nullable=False),
    sa.Column("include_deferred", sa.Boolean, nullable=False),
    sa.Column("description", sa.Text),
)

sa.Table(
    "key_check",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("installation", sa.String(16), nullable=False),
)

sa.Table(
    "audit_log",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("at", TIME, nullable=False),
    sa.Column("actor", sa.String(250), nullable=False),
    sa.Column("event", sa.String(250), nullable=False),
    sa.Column("dag_id", sa.String(250)),
    sa.Column("detail", sa.Text),
    sa.Index(None, "dag_id"),
)

sa.Table(
    "inbox",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("pk", sa.BigInteger),
    sa.Column("name", sa.String(700)),
)

sa.Table(
    "job",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("kind", sa.String(16), nullable=False),
    sa.Column("dag_id", sa.String(250), sa.ForeignKey("dag.dag_id", ondelete="CASCADE"), nullable=False),
    sa.Column("instance_pk", KEY, sa.ForeignKey("task_instance.id", ondelete="CASCADE")),
    sa.Column("payload", sa.Text, nullable=False),
    sa.Column("due_at", TIME, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("worker_id", sa.String(64)),
    sa.Column("is_cancelled", sa.Boolean, nullable=False),
    sa.Index(None, "instance_pk"),
    sa.Index(None, "worker_id", "is_cancelled", "due_at"),
    sqlite_autoincrement=True,
)

sa.Table(
    "worker",
    metadata,
    sa.Column("id", sa.String(64), primary_key=True),
    sa.Column("hostname", sa.String(250), nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("heartbeats", sa.BigInteger, nullable=False),
    sa.Column("lease", sa.Float, nullable=False),
    sa.Column("queues", sa.Text, nullable=False),
    sa.Column("key_ids", sa.Text),
    sa.Column("started_at", TIME, nullable=False),
)

sa.Table(
    "holdup",
    metadata,
    sa.Column("token", sa.String(32), primary_key=True),
    sa.Column("cause", sa.Text, nullable=False),
)

sa.Table(
    "log_chunk",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("run_pk", KEY, sa.ForeignKey("dag_run.id", ondelete="CASCADE"), nullable=False),
    sa.Column("task_id", sa.String(250), nullable=False),
    sa.Column("map_index", sa.Integer, nullable=False),
    sa.Column("try_number", sa.Integer, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary(length=1048576), nullable=False),
    sa.Column("is_archived", sa.Boolean, nullable=False),
    sa.Index(None, "is_archived"),
    sa.Index(None, "run_pk", "task_id", "map_index", "try_number"),
    sqlite_autoincrement=True,
)

leader = sa.Table(
    "leader",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("holder", sa.String(64)),
    sa.Column("hostname", sa.String(250)),
    sa.Column("pid", sa.Integer),
    sa.Column("parallelism", sa.Integer),
    sa.Column("backfills_only", sa.Boolean, nullable=False),
    sa.Column("heartbeat_at", TIME),
    sa.CheckConstraint("id = 1", name="single_row"),
)

sa.Table(
    "web_user",
    metadata,
    sa.Column("id", KEY, primary_key=True),
    sa.Column("username", sa.String(250), nullable=False),
    sa.Column("role", sa.String(20), nullable=False),
    sa.Column("password_hash", sa.Text, nullable=False),
    sa.Column("first_name", sa.Text, nullable=False),
    sa.Column("last_name", sa.Text, nullable=False),
    sa.Column("email", sa.Text, nullable=False),
    sa.Column("created_at", TIME, nullable=False),
    sa.Column("last_login", TIME),
    sa.UniqueConstraint("username"),
    sqlite_autoincrement=True,
)

sa.Table(
    "web_session",
    metadata,
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("user_pk", KEY, sa.ForeignKey("web_user.id", ondelete="CASCADE")),
    sa.Column("expires_at", TIME, nullable=False),
)

sa.Table(
    "api_token",
    metadata,
    sa.Column("digest", sa.String(64), primary_key=True),
    sa.Column("user_pk", KEY, sa.ForeignKey("web_user.id", ondelete="CASCADE"), nullable=False),
    sa.Column("name", sa.String(250), nullable=False),
    sa.Column("created_at", TIME, nullable=False),
    sa.Column("expires_at", TIME),
    sa.UniqueConstraint("user_pk", "name"),
)


def upgrade() -> None:
    tx = op.get_bind()
    metadata.create_all(tx, checkfirst=False)
    tx.execute(leader.insert(), {"id": 1, "backfills_only": False})
    tx.execute(
        pool.insert(), {"name": "default_pool", "slots": 128, "include_deferred": False, "description": "Default pool"}
    )
    install_key(tx, context.config.attributes["settings"])
