"""All that differs between the kinds of database. The queries elsewhere are the same on each."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import DDLCompiler, SQLCompiler

from orchestrator.store.vendors.base import LockingRead, Vendor
from orchestrator.store.vendors.mysql import MySQL
from orchestrator.store.vendors.postgresql import PostgreSQL
from orchestrator.store.vendors.sqlite import SQLite

__all__ = ["BY_NAME", "ExactSeconds", "Generated", "LockingRead", "SecondsBetween", "Unindexed", "Vendor", "of"]

BY_NAME: dict[str, Vendor] = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "mysql": MySQL()}
BY_NAME |= {"postgres": BY_NAME["postgresql"], "mariadb": BY_NAME["mysql"]}


def of(user: Connection | sa.Engine | SQLCompiler) -> Vendor:
    return BY_NAME[user.dialect.name]


class SecondsBetween(sa.FunctionElement[float]):
    """From the first time to the second."""

    type = sa.Float()
    inherit_cache = True


@compiles(SecondsBetween)
def _seconds_between(element: SecondsBetween, compiler: SQLCompiler, **options: Any) -> str:
    return compiler.process(of(compiler).seconds_between(*element.clauses).self_group(), **options)


class ExactSeconds(sa.FunctionElement[float]):
    """Like `SecondsBetween` but slower. Each version of a database gives the same, so an index may hold it."""

    type = sa.Double()
    inherit_cache = True


@compiles(ExactSeconds)
def _exact_seconds(element: ExactSeconds, compiler: SQLCompiler, **options: Any) -> str:
    start, end = (compiler.process(each, **options) for each in element.clauses)
    if compiler.dialect.name == "postgresql":
        return f"extract(epoch from {end} - {start})"
    if compiler.dialect.name != "sqlite":
        return f"timestampdiff(microsecond, {start}, {end}) / 1e6"
    days = f"julianday(substr({end}, 1, 19)) - julianday(substr({start}, 1, 19))"
    return f"(round(({days}) * 86400) * 1e6 + substr({end}, 21) - substr({start}, 21)) / 1e6"


class Generated(sa.Computed):
    """The database works this column out, so no writer can leave it stale. None may name it, either."""


@compiles(Generated)
def _generated(element: Generated, compiler: DDLCompiler, **_: Any) -> str:
    """SQLite can add only a virtual column to a table, and PostgreSQL can index only a stored one."""
    expression = compiler.sql_compiler.process(element.sqltext, include_table=False, literal_binds=True)
    return f"GENERATED ALWAYS AS ({expression}) {'VIRTUAL' if compiler.dialect.name == 'sqlite' else 'STORED'}"


class Unindexed(sa.FunctionElement[Any]):
    """A column or a condition for which SQLite takes no index. The others choose well, by statistics."""

    inherit_cache = True


@compiles(Unindexed)
def _unindexed(element: Unindexed, compiler: SQLCompiler, **options: Any) -> str:
    return f"{'+' * (compiler.dialect.name == 'sqlite')}({compiler.process(element.clauses, **options)})"
