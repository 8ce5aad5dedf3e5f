"""Makes ordinary types and clauses mean on MySQL what they mean elsewhere, whatever the server's defaults are.

So neither the schema, a migration nor a query has to know of MySQL.
"""

import socket
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.mysql import base, mysqldb, pymysql

from orchestrator.forkserver.processes import notice_silence

_FAILED_CHECK = (3819, 4025)


def _collation(is_mariadb: bool) -> str:
    """Letter case, accents and trailing spaces all tell ids apart."""
    return "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"


class _Types(base.MySQLTypeCompiler):
    def visit_text(self, type_: Any, **_: Any) -> str:
        return "LONGTEXT"

    def visit_datetime(self, type_: Any, **_: Any) -> str:
        return "DATETIME(6)"

    def visit_float(self, type_: Any, **_: Any) -> str:
        return "DOUBLE"


class _Definitions(base.MySQLDDLCompiler):
    def post_create_table(self, table: sa.Table) -> str:
        return f" ENGINE=InnoDB ROW_FORMAT=DYNAMIC CHARSET=utf8mb4 COLLATE={_collation(self.dialect.is_mariadb)}"


class _Statements(mysqldb.MySQLCompiler_mysqldb):
    def visit_now_func(self, fn: Any, **_: Any) -> str:
        return "utc_timestamp(6)"

    def visit_nulls_last_op_unary_modifier(self, unary: Any, modifier: Any, **options: Any) -> str:
        return self._ordered_by_emptiness(unary.element, "ASC", options)

    def visit_nulls_first_op_unary_modifier(self, unary: Any, modifier: Any, **options: Any) -> str:
        return self._ordered_by_emptiness(unary.element, "DESC", options)

    def _ordered_by_emptiness(self, term: Any, direction: str, options: dict[str, Any]) -> str:
        column = term.element if isinstance(term, sa.UnaryExpression) else term
        return f"{self.process(column.is_(None), **options)} {direction}, {self.process(term, **options)}"


class Dialect(pymysql.MySQLDialect_pymysql):
    supports_statement_cache = True
    type_compiler_cls = _Types
    ddl_compiler = _Definitions
    statement_compiler = _Statements

    def connect(self, *arguments: Any, **options: Any) -> Any:
        connection: Any = super().connect(*arguments, **options)
        if connection._sock.family != socket.AF_UNIX:
            notice_silence(connection._sock)  # PyMySQL has no option for this, and would wait two hours.
        connection.cursor().execute(
            "set sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', group_concat_max_len = 1 << 30, "
            f"collation_connection = '{_collation('MariaDB' in connection.get_server_info())}'"
        )
        return connection


@sa.event.listens_for(Dialect, "handle_error")
def _tell_faults_from_outages(context: sa.engine.ExceptionContext) -> Exception | None:
    """PyMySQL reports a violated CHECK as it does a server that is away."""
    error = context.original_exception
    if isinstance(context.sqlalchemy_exception, sa.exc.OperationalError) and error.args[0] in _FAILED_CHECK:
        return sa.exc.IntegrityError(context.statement, None, error)
    return None
