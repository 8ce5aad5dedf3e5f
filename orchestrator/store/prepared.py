"""The few statements that every try runs. SQLAlchemy writes their SQL and converts their values, as for any other.

What they skip is its work on each call to find out which conversions apply, which is half of a worker's time.
"""

import collections
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

Parameters = Mapping[str, Any]
Convert = Callable[[Any], Any] | None
LONGEST_LIST = 32
"""Each length of an `IN` list has its own SQL. Longer ones are rare, and go the ordinary way."""


class Prepared:
    def __init__(self, statement: sa.Select[*tuple[Any, ...]] | sa.CompoundSelect[Any] | sa.UpdateBase) -> None:
        """A parameter whose value is a `list` is for an expanding `IN`."""
        self._statement = statement.inline() if isinstance(statement, sa.Insert) else statement
        self._forms: dict[tuple[object, ...], _Form] = {}

    def read(self, tx: Connection, parameters: Parameters) -> Sequence[Any]:
        """Rows that can be unpacked, or read by attribute."""
        if not (form := self._form(tx, parameters)):
            return tx.execute(self._statement, parameters).all()
        return list(map(form.row, tx.exec_driver_sql(form.sql, form.bind(parameters)).all()))

    def write(self, tx: Connection, rows: Sequence[Parameters]) -> int:
        """All rows have the same keys. Returns how many rows of the table an update or a delete has matched."""
        if not rows:
            return 0
        is_batched = len(rows) > 1 and self._statement.is_insert and tx.dialect.use_insertmanyvalues_wo_returning
        if is_batched or not (form := self._form(tx, rows[0])):
            return tx.execute(self._statement, rows).rowcount
        return tx.exec_driver_sql(form.sql, list(map(form.bind, rows))).rowcount

    def _form(self, tx: Connection, parameters: Parameters) -> "_Form | None":
        lengths = [len(value) for value in parameters.values() if type(value) is list]
        if lengths and max(lengths) > LONGEST_LIST:
            return None
        key = (tx.dialect.name, *parameters, *lengths)
        if key not in self._forms:
            self._forms[key] = _Form(self._statement, tx.dialect, parameters)
        return self._forms[key]


class _Form:
    def __init__(self, statement: Any, dialect: sa.Dialect, sample: Parameters) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(sample))
        expanded = compiled.construct_expanded_state(sample)
        self.sql: str = expanded.statement
        defaults = {column.key: column.default.arg for column in compiled.prefetch}
        known = compiled.construct_params(sample) | defaults
        self._constants = {name: value for name, value in known.items() if name not in sample}
        items = {
            item: (name, at) for name, each in expanded.parameter_expansion.items() for at, item in enumerate(each)
        }
        names = expanded.positiontup if dialect.positional else list(expanded.parameters)
        self._names = None if dialect.positional else names
        self._places: list[tuple[str, int | None, Convert]] = [
            (name, at, compiled.binds[name].type.dialect_impl(dialect).bind_processor(dialect))
            for name, at in (items.get(name, (name, None)) for name in names)
        ]
        columns = statement.selected_columns if statement.is_select else {}
        self._shape: Any = collections.namedtuple("Row", columns.keys(), rename=True)  # type: ignore[misc]
        self._readers: list[Convert] = [
            column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns.values()
        ]

    def bind(self, parameters: Parameters) -> Any:
        given, values = {**self._constants, **parameters}, []
        for name, at, convert in self._places:
            value = given[name] if at is None else given[name][at]
            values.append(convert(value) if convert else value)
        return tuple(values) if self._names is None else dict(zip(self._names, values, strict=True))

    def row(self, stored: Sequence[Any]) -> Any:
        pairs = zip(self._readers, stored, strict=True)
        return self._shape._make([convert(value) if convert else value for convert, value in pairs])
