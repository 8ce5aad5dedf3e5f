"""The metadata, and the columns and indexes that several tables have."""

import sqlalchemy as sa
from sqlalchemy import CheckConstraint, Column, ForeignKey, Index

from orchestrator.model.states import RunState, TaskState
from orchestrator.model.teams import NO_TEAM
from orchestrator.store.types import Key, Name

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def id_column() -> Column[int]:
    return Column("id", Key, primary_key=True)


def owned_by(name: str, target: str, *, primary_key: bool = False, nullable: bool = False) -> Column[int]:
    return Column(name, ForeignKey(target, ondelete="CASCADE"), primary_key=primary_key, nullable=nullable)


def team_column(*, primary_key: bool = False, index: bool = False) -> Column[str]:
    return Column("team", Name(50), nullable=False, server_default=NO_TEAM, primary_key=primary_key, index=index)


def seconds_column(name: str) -> Column[float]:
    return Column(name, sa.Double, nullable=False, server_default="0")


def one_of(column: str, choices: type[TaskState | RunState]) -> CheckConstraint:
    return CheckConstraint(f"{column} in ({', '.join(repr(choice.value) for choice in choices)})", name=column)


def partial_index(column: str, condition: str, *, within: tuple[str, ...] = ()) -> Index:
    index = Index(None, *within, column, sqlite_where=sa.text(condition))

    # Naming PostgreSQL's option imports its whole dialect, which would add a tenth to the start of each command.
    @sa.event.listens_for(index, "before_create")
    def on_postgresql(_: Index, connection: sa.Connection, **__: object) -> None:
        if connection.dialect.name == "postgresql":
            index.dialect_options["postgresql"]["where"] = sa.text(condition)

    return index
