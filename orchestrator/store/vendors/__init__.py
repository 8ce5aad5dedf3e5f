"""All that differs between the kinds of database. The queries elsewhere are the same on each."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from orchestrator.store.vendors.base import LockingRead, Vendor
from orchestrator.store.vendors.mysql import MySQL
from orchestrator.store.vendors.postgresql import PostgreSQL
from orchestrator.store.vendors.sqlite import SQLite

__all__ = ["BY_NAME", "LockingRead", "SecondsBetween", "Vendor", "of"]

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
