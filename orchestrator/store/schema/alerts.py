"""What operators are told."""

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Index, Integer, Table

from orchestrator.model.records import TryKey
from orchestrator.store.schema.columns import (
    id_column,
    metadata,
    owned_by,
    team_column,
)
from orchestrator.store.types import Json, LongText, Name, UtcTime


def _trouble() -> list[sa.schema.SchemaItem]:
    return [
        Column("rule", Name(50), nullable=False),
        Column("event", Name(32), nullable=False),
        Column("subject", LongText, nullable=False),
        Column("page", LongText, nullable=False),
        team_column(),
        owned_by("dag_id", "dag.dag_id", nullable=True),
        Column("task_id", Name()),
        Index(None, "dag_id"),
    ]


alert = Table(  # One piece of news for one receiver. Those that were sent in one message have the same `sent_at`.
    "alert",
    metadata,
    id_column(),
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
