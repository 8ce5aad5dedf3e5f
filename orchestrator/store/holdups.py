"""What executors know of why queued tasks have no worker. The leading scheduler keeps it, and `orch why` reads it."""

from collections.abc import Mapping

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store.schema import holdup


def replace(tx: Connection, causes: Mapping[str, str]) -> None:
    """`causes` are by token."""
    tx.execute(sa.delete(holdup))
    if causes:
        tx.execute(sa.insert(holdup), [{"token": token, "cause": cause} for token, cause in causes.items()])


def of_token(tx: Connection, token: str | None) -> str | None:
    cause: str | None = tx.scalar(sa.select(holdup.c.cause).where(holdup.c.token == token))
    return cause
