"""Pieces that the pages' queries share."""

from typing import Any, NamedTuple

import sqlalchemy as sa

Row = sa.Row[*tuple[Any, ...]]


class Slice(NamedTuple):
    """One page of a list. It asks for a row more than it shows, which tells whether another page follows."""

    number: int
    size: int

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size

    def of(self, select: sa.Select[*tuple[Any, ...]]) -> sa.Select[*tuple[Any, ...]]:
        return select.offset(self.offset).limit(self.size + 1)


def unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    """The column's text, hidden from the planner: most of history is `success`, so that index can be the worst one."""
    return sa.type_coerce(column, sa.String).concat(sa.literal_column("''"))
