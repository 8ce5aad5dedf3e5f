"""Runs the few statements that every try needs. Each must be a constant, and a `list` is for an expanding `IN`.

SQLAlchemy's work on each call would cost more than the database's. So it writes the SQL and chooses the conversions
once, and the driver does the rest. On PostgreSQL, many rows also share one statement. MySQL goes the ordinary way.
"""

import collections
import functools
import itertools
import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

Parameters = Mapping[str, Any]
Convert = Callable[[Any], Any]
LONGEST_LIST = 128
"""Each length of a list has its own SQL, so lists are padded to a power of two. Longer ones go the ordinary way."""
ROWS_AT_ONCE = 1000

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_GIVEN = sa.table("given", sa.column("present", sa.Boolean))


def read(tx: Connection, select: sa.Executable, parameters: Parameters) -> Sequence[Any]:
    """Return rows that can be unpacked, or read by attribute."""
    form = _form_for(tx, select, parameters)
    return form.read(tx, parameters) if form else tx.execute(select, parameters).all()


def write(tx: Connection, statement: sa.UpdateBase, rows: Sequence[Parameters]) -> int:
    """Run it for each of `rows`, which have the same keys, and mean different stored rows. Returns how many matched."""
    if not rows:  # SQLAlchemy would run the statement once.
        return 0
    form = _form_for(tx, statement, rows[0])
    return form.write(tx, rows) if form else tx.execute(statement, rows).rowcount


class _Form(ABC):
    """One statement, for one set of parameter names and one length of each list."""

    def __init__(self, statement: Any, dialect: sa.Dialect, names: Sequence[str], lengths: Sequence[int]) -> None:
        self._statement, self._dialect = statement, dialect
        self._sample = {name: None if n < 0 else [None] * n for name, n in zip(names, lengths, strict=True)}
        compiled = statement.compile(dialect=dialect, column_keys=list(names))
        expanded = compiled.construct_expanded_state(self._sample)
        self._sql: str = expanded.statement
        self._order: Sequence[str] = expanded.positiontup or ()
        self._lists: Mapping[str, Sequence[str]] = expanded.parameter_expansion
        known = compiled.construct_params(self._sample) | {each.key: each.default.arg for each in compiled.prefetch}
        self._constants = {name: value for name, value in known.items() if name not in self._sample}
        self._conversions: list[tuple[str, Convert]] = [
            (place, convert)
            for name in known
            if (convert := compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
            for place in self._lists.get(name, [name])
        ]
        self._columns = statement.selected_columns if statement.is_select else {}
        self._row: Any = collections.namedtuple("Row", self._columns.keys(), rename=True)  # type: ignore[misc]
        self._readers: list[tuple[int, Convert]] | None = None

    def read(self, tx: Connection, parameters: Parameters) -> list[Any]:
        cursor = self._execute(tx, self._bind([parameters])[0])
        if self._readers is None:
            types = (column.type.dialect_impl(self._dialect) for column in self._columns.values())
            pairs = zip(types, cursor.description, strict=True)
            readers = (each.result_processor(self._dialect, described[1]) for each, described in pairs)
            self._readers = [(at, convert) for at, convert in enumerate(readers) if convert]
        rows = list(map(list, cursor.fetchall()))
        for row in rows:
            for at, convert in self._readers:
                if row[at] is not None:
                    row[at] = convert(row[at])
        return list(map(self._row._make, rows))

    def write(self, tx: Connection, rows: Sequence[Parameters]) -> int:
        bound = self._bind(rows)
        return int(self._execute(tx, bound[0]).rowcount) if len(bound) == 1 else self._execute_many(tx, bound)

    @abstractmethod
    def _execute(self, tx: Connection, values: Parameters) -> Any:
        """Return the driver's cursor."""

    @abstractmethod
    def _execute_many(self, tx: Connection, rows: Sequence[Parameters]) -> int: ...

    def _bind(self, rows: Sequence[Parameters]) -> Sequence[Parameters]:
        bound = [{**self._constants, **row} for row in rows]
        for name, places in self._lists.items():
            for values in bound:
                values.update(zip(places, itertools.cycle(values[name]), strict=False))
        for name, convert in self._conversions:
            last = converted = None  # Rows mostly share their times and states.
            for values in bound:
                if (value := values[name]) is not last:
                    last, converted = value, None if value is None else convert(value)
                values[name] = converted
        return bound


class _SQLiteForm(_Form):
    def _execute(self, tx: Connection, values: Parameters) -> sqlite3.Cursor:
        return self._call(tx, sqlite3.Connection.execute, [values[name] for name in self._order])

    def _execute_many(self, tx: Connection, rows: Sequence[Parameters]) -> int:
        in_order = [[values[name] for name in self._order] for values in rows]
        return self._call(tx, sqlite3.Connection.executemany, in_order).rowcount

    def _call(self, tx: Connection, method: Callable[..., sqlite3.Cursor], values: list[Any]) -> sqlite3.Cursor:
        try:
            return method(tx.connection.driver_connection, self._sql, values)
        except sqlite3.Error as error:
            raise sa.exc.DBAPIError.instance(self._sql, None, error, sqlite3.Error) from error


class _PostgresForm(_Form):
    """psycopg2's own `executemany` would make a round trip for each row."""

    def _execute(self, tx: Connection, values: Parameters) -> Any:
        cursor = tx.connection.cursor()
        return self._send(tx, cursor, cursor.mogrify(self._sql, values))

    def _execute_many(self, tx: Connection, rows: Sequence[Parameters]) -> int:
        if self._statement.is_update:
            join = self._join_updates
        elif self._statement.is_insert and self._statement.select is None:
            join = self._join_inserts
        else:
            return sum(self._execute(tx, values).rowcount for values in rows)
        cursor, parts = (
            tx.connection.cursor(),
            (rows[at : at + ROWS_AT_ONCE] for at in range(0, len(rows), ROWS_AT_ONCE)),
        )
        return sum(self._send(tx, cursor, join(cursor.mogrify, part)).rowcount for part in parts)

    def _join_inserts(self, fill: Callable[..., bytes], rows: Sequence[Parameters]) -> bytes:
        start, word, row = self._sql.partition(" VALUES ")
        return (start + word).encode() + b", ".join(fill(row, values) for values in rows)

    def _join_updates(self, fill: Callable[..., bytes], rows: Sequence[Parameters]) -> bytes:
        """The table is joined with a list of the values that differ between the rows."""
        sql, guards, others = self._joined_update
        first = rows[0]
        names = [*guards, *(name for name in others if any(values[name] != first[name] for values in rows))]
        listed = b", ".join(fill("%s", [(True, *(values[name] for name in names))]) for values in rows)
        start = f"WITH given (present, {', '.join(f'_{name}' for name in names)}) AS (VALUES "
        update = _PLACEHOLDER.sub(lambda found: f"given._{found[1]}" if found[1] in names else found[0], sql)
        return start.encode() + listed + b") " + fill(update, first)

    @functools.cached_property
    def _joined_update(self) -> tuple[str, list[str], list[str]]:
        """Guards always come from the list. Given a constant state, stale statistics could make its index look best."""
        compiled = self._statement.where(_GIVEN.c.present).compile(
            dialect=self._dialect, column_keys=list(self._sample)
        )
        sql = compiled.construct_expanded_state(self._sample).statement
        assignments, conditions = (set(_PLACEHOLDER.findall(part)) for part in sql.split(" FROM given WHERE "))
        return sql, sorted(conditions), sorted(assignments - conditions)

    def _send(self, tx: Connection, cursor: Any, sql: bytes) -> Any:
        try:
            cursor.execute(sql)
        except self._dialect.loaded_dbapi.Error as error:
            # This classifies the error as for any statement, and discards a connection that has been lost.
            tx._handle_dbapi_exception(error, self._sql, None, cursor, None)
        return cursor


_FORMS = {"sqlite": _SQLiteForm, "postgresql": _PostgresForm}


@functools.lru_cache(maxsize=1024)
def _form(statement: Any, dialect: sa.Dialect, names: tuple[str, ...], lengths: tuple[int, ...]) -> _Form | None:
    kind = _FORMS.get(dialect.name)
    return kind(statement, dialect, names, lengths) if kind and max(lengths, default=0) <= LONGEST_LIST else None


def _padded(length: int) -> int:
    return length and 1 << (length - 1).bit_length()


def _form_for(tx: Connection, statement: sa.Executable, parameters: Parameters) -> _Form | None:
    lengths = [_padded(len(value)) if type(value) is list else -1 for value in parameters.values()]
    return _form(statement, tx.dialect, tuple(parameters), tuple(lengths))
