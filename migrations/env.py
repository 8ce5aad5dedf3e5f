"""Alembic's entry point. `orch db migrate` brings its own transaction; `alembic revision` gets the home's database."""

from typing import Any, Literal

import sqlalchemy as sa
from alembic import context

from orchestrator.config import settings
from orchestrator.store import schema, types
from orchestrator.store.database import Database
from orchestrator.store.setup import VERSION_TABLE


def as_plain_sqlalchemy(kind: str, item: Any, _: Any) -> str | Literal[False]:
    """A migration names none of orch's own types, so that it stays as it is when they change."""
    if kind != "type":
        return False
    if item is types.Key:
        return 'sa.BigInteger().with_variant(sa.Integer(), "sqlite")'
    if isinstance(item, types.Name):
        return f"sa.String({item.length})"
    return f"sa.{item.impl!r}" if isinstance(item, sa.TypeDecorator) else False


def run(connection: sa.Connection) -> None:
    context.configure(
        connection,
        target_metadata=schema.metadata,
        version_table=VERSION_TABLE,
        render_as_batch=True,
        render_item=as_plain_sqlalchemy,
    )
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with Database(settings()).read() as home:
        if getattr(context.config.cmd_opts, "cmd", [print])[0].__name__ in ("upgrade", "downgrade", "stamp"):
            raise SystemExit("Use `orch db migrate`, which takes the locks and runs in one transaction.")
        run(home)
