"""Assets, their events, and the partitions that gather those."""

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table, UniqueConstraint

from orchestrator.model.asset_access import AssetAccess
from orchestrator.model.orders import Needs, Routes
from orchestrator.model.spec import MAX_ASSET_LENGTH
from orchestrator.store.schema.columns import (
    id_column,
    metadata,
    owned_by,
    partial_index,
)
from orchestrator.store.types import Json, LongText, Name, UtcTime

dag_asset = Table(
    "dag_asset",
    metadata,
    id_column(),
    owned_by("dag_id", "dag.dag_id"),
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
    id_column(),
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
    partial_index("unexported", "unexported is not null"),
)

asset_alias = Table(
    "asset_alias",
    metadata,
    id_column(),
    owned_by("dag_id", "dag.dag_id"),  # A task of this DAG has updated the asset through the alias.
    Column("alias", Name(MAX_ASSET_LENGTH), nullable=False),
    Column("name", Name(MAX_ASSET_LENGTH), nullable=False),
    Column("uri", Name(MAX_ASSET_LENGTH), nullable=False, index=True),
    Column("updated_at", UtcTime, nullable=False),
)

asset_delivery = Table(
    "asset_delivery",
    metadata,
    owned_by("event_id", "asset_event.id", primary_key=True),
    owned_by("dag_id", "dag.dag_id", primary_key=True),
    Column("partition_key", Name(), primary_key=True, default=""),  # Of the run that it is for, once that is known.
    owned_by("run_pk", "dag_run.id", nullable=True),  # The one run that consumed it.
    Column("partition_date", UtcTime),  # The mapper passes this on to the run.
    Column("is_rejected", Boolean, nullable=False, default=False),  # The DAG's mapper has no key for it.
    Column("error", LongText),
    Index("ix_asset_delivery_waiting", "run_pk", "dag_id", "is_rejected", "partition_key", "event_id"),
)

pending_partition = Table(
    "pending_partition",
    metadata,
    owned_by("dag_id", "dag.dag_id", primary_key=True),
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
    owned_by("dag_id", "dag.dag_id", primary_key=True),
    Column("routes", Json(Routes), nullable=False),  # From an author's own mappers, until the scheduler takes them.
)

asset_state = Table(
    "asset_state",
    metadata,
    id_column(),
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
