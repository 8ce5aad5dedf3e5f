"""One page of a list, and how long the whole list is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import UserError

Row = Any
Found = tuple[Sequence[Row], int]
Condition = sa.ColumnElement[bool]
Item = TypeVar("Item")


class Page(NamedTuple):
    limit: int
    offset: int = 0
    order_by: str | None = None
    """A field's name, with a minus before it for the greatest first."""

    def order_among(self, choices: Mapping[str, Item]) -> tuple[Item, bool]:
        """What the name stands for, the first choice by default, and whether the order is descending."""
        written = self.order_by or next(iter(choices))
        if (name := written.removeprefix("-")) not in choices:
            raise UserError(f"order_by cannot be {name!r}. Choose from {', '.join(choices)}.")
        return choices[name], written.startswith("-")

    def of(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.offset : self.offset + self.limit]


def ordered(query: sa.Select[Any], page: Page, orders: Mapping[str, Any]) -> sa.Select[Any]:
    """The first of `orders` must be unique: it breaks ties, so that no row is on two pages."""
    chosen, descends = page.order_among(orders)
    terms = []
    for column in dict.fromkeys((chosen, next(iter(orders.values())))):
        term = column.desc() if descends else column.asc()
        terms.append(term.nulls_last() if getattr(column, "nullable", False) else term)
    return query.order_by(*terms)


def count(tx: Connection, query: sa.Select[Any]) -> int:
    total: int = tx.execute(query.with_only_columns(sa.func.count(), maintain_column_froms=True)).scalar_one()
    return total


def fetch(tx: Connection, query: sa.Select[Any], page: Page, orders: Mapping[str, Any]) -> Found:
    rows = tx.execute(ordered(query, page, orders).limit(page.limit).offset(page.offset)).all()
    return rows, _total(tx, query, page, rows)


def fetch_by_key(
    tx: Connection, keys: sa.Select[Any], whole: sa.Select[Any], page: Page, orders: Mapping[str, Any]
) -> Found:
    """For long tables: only the keys are sorted and skipped, and `whole` is read for those on the page."""
    found, total = fetch(tx, keys, page, orders)
    key = keys.selected_columns[0]
    rows = {row.id: row for row in tx.execute(whole.where(key.in_([pk for (pk,) in found]))).all()}
    return [rows[pk] for (pk,) in found if pk in rows], total


def sort_and_cut(items: Sequence[Item], page: Page, fields: Sequence[str]) -> Sequence[Item]:
    """For lists that are short enough to be put together in memory."""
    name, descends = page.order_among({field: field for field in fields})
    present = [item for item in items if getattr(item, name) is not None]
    present.sort(key=lambda item: getattr(item, name), reverse=descends)
    return page.of(present + [item for item in items if getattr(item, name) is None])


def between(column: Any, least: object, most: object) -> list[Condition]:
    return [*([column >= least] if least is not None else ()), *([column <= most] if most is not None else ())]


def among(column: Any, wanted: Sequence[object] | None) -> list[Condition]:
    return [column.in_(wanted)] if wanted else []


def equal(column: Any, wanted: object) -> list[Condition]:
    return [] if wanted is None else [column == wanted]


def _total(tx: Connection, query: sa.Select[Any], page: Page, rows: Sequence[Row]) -> int:
    is_last_page = len(rows) < page.limit and (rows or not page.offset)
    return page.offset + len(rows) if is_last_page else count(tx, query)
