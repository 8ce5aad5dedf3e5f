"""Metrics and traces, on their way out."""

import sqlalchemy as sa
from sqlalchemy import Column, Integer, Table

from orchestrator.store.schema.columns import (
    id_column,
    metadata,
)
from orchestrator.store.types import Key, LongText, Name, UtcTime

export_state = Table(  # It has its row while exports are on.
    "export_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("batch", sa.BigInteger, nullable=False, default=0),  # The number of the batch that was taken last.
    Column("unconfirmed", sa.BigInteger, nullable=False, default=0),  # Measurements that StatsD may have missed.
)
if_exporting = sa.select(export_state.c.id).scalar_subquery()
"""This is 1 while exports are on, and otherwise null."""

export_event = Table(
    "export_event",
    metadata,
    id_column(),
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
    id_column(),
    Column("size", Integer, nullable=False),
    Column("created_at", UtcTime, nullable=False),
    Column("spans", LongText, nullable=False),
    sqlite_autoincrement=True,
)
