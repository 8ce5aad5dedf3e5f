"""What the dags folders define: files, revisions, versions and DAGs."""

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, ForeignKey, Integer, Table, UniqueConstraint

from orchestrator.model.parsed import FileError, Reads
from orchestrator.model.roles import Role
from orchestrator.model.spec import DagDates, DagLink
from orchestrator.model.ticks import Tick
from orchestrator.store.schema.columns import (
    id_column,
    metadata,
    owned_by,
    partial_index,
    team_column,
)
from orchestrator.store.types import Choice, Json, LongText, Name, UtcTime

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
    team_column(),
    sa.PrimaryKeyConstraint("team", "path"),
    partial_index("path", "error is not null"),
)

repository = Table(  # The git remote of a team.
    "repository",
    metadata,
    team_column(primary_key=True),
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
    team_column(primary_key=True),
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
    team_column(primary_key=True),
    Column("blob", Name(64), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", sa.LargeBinary(length=1 << 20), nullable=False),
)

parse_request = Table(
    "parse_request",
    metadata,
    id_column(),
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
    id_column(),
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
    team_column(index=True),
    Column("awaited_since", UtcTime, index=True),  # Its next run is due from then: see `model/lateness.py`.
    Column("code_revision", Name(), nullable=False, server_default=""),  # For a DAG from git: `CodeRef.revision`.
)

dag_link = Table(
    "dag_link",
    metadata,
    owned_by("dag_id", "dag.dag_id", primary_key=True),
    Column("task_id", Name(), primary_key=True),
    Column("link", Json(DagLink), nullable=False),  # Copied from the current spec.
)

dag_grant = Table(
    "dag_grant",
    metadata,
    owned_by("dag_id", "dag.dag_id", primary_key=True),
    team_column(primary_key=True),
    Column("role", Choice(Role), nullable=False),  # The most that the DAG's `access_control` gives this team.
)

deleted_paused_dag = Table(
    "deleted_paused_dag",
    metadata,
    Column("dag_id", Name(), primary_key=True),  # If a file defines it again, it comes back paused.
)
