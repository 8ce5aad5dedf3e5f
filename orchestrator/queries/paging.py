"""One page of a list, and the conditions that narrow a list."""

from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

import sqlalchemy as sa

from orchestrator.errors import UserError
from orchestrator.queries.principal import Principal, Row

Condition = sa.ColumnElement[bool]
Select = sa.Select[*tuple[Any, ...]]
Item = TypeVar("Item")
Other = TypeVar("Other")


class Slice(NamedTuple):
    """The part of a list that is wanted."""

    limit: int
    offset: int = 0
    order_by: str | None = None
    """A field's name, with a minus before it for the greatest first."""
    is_counted: bool = False
    """Whether the length of the whole list is wanted too, which may take as long as reading it."""
    then_by: tuple[str, ...] = ()
    """The orders that break the ties of `order_by`."""
    cursor: str | None = None
    """It takes the place of `offset` in the lists that `long_lists` cuts, and is empty for their first page."""

    @property
    def orders(self) -> list[str]:
        return [self.order_by, *self.then_by] if self.order_by else []

    def order_among(self, choices: Collection[str]) -> list[tuple[str, bool]]:
        """Each field to sort by, the first choice by default, and whether its order is descending."""
        found = [(each.removeprefix("-"), each.startswith("-")) for each in self.orders or list(choices)[:1]]
        for name, _ in found:
            if name not in choices:
                raise UserError(f"order_by cannot be {name!r}. Choose from {', '.join(choices)}.")
        return found

    def of(
        self, items: Sequence[Item], fields: Sequence[str] = (), read: Callable[[Item, str], Any] = getattr
    ) -> "Page[Item]":
        """Cuts a list that is short enough to be held in memory. With `fields`, it is first sorted by some of them."""
        for name, descends in reversed(self.order_among(fields) if fields else []):
            valued = [(read(item, name), item) for item in items]
            present = sorted((pair for pair in valued if pair[0] is not None), key=itemgetter(0), reverse=descends)
            items = [item for _, item in present] + [item for value, item in valued if value is None]
        end = self.offset + self.limit
        return Page(items[self.offset : end], self, end < len(items), len(items))


class Page(NamedTuple, Generic[Item]):
    rows: Sequence[Item]
    place: Slice
    has_more: bool
    total: int
    """It is 0 if the list was not counted."""
    cursors: tuple[str | None, str | None] = (None, None)
    """Those of the page before and the page after, if it was asked for by a cursor."""

    def map(self, convert: Callable[[Item], Other]) -> "Page[Other]":
        return Page([convert(row) for row in self.rows], *self[1:])


class SortKey(NamedTuple):
    column: Any
    descends: bool


def sort_keys(place: Slice, fields: Mapping[str, Any]) -> list[SortKey]:
    """The first of `fields` must be unique: it breaks ties, so that no row is on two pages."""
    chosen = place.order_among(fields)
    directions: dict[Any, bool] = {}
    for name, descends in (*chosen, (next(iter(fields)), chosen[0][1])):
        directions.setdefault(fields[name], descends)
    return [SortKey(*each) for each in directions.items()]


def ordering(place: Slice, fields: Mapping[str, Any]) -> list[Any]:
    terms = []
    for column, descends in sort_keys(place, fields):
        term = column.desc() if descends else column.asc()
        terms.append(term.nulls_last() if getattr(column, "nullable", False) else term)
    return terms


def fetch(
    who: Principal,
    select: Select,
    place: Slice,
    order: Sequence[Any],
    whole: Select | None = None,
    *,
    counted: Select | None = None,
) -> Page[Row]:
    """In a long table, `select` gives only keys, and the columns of `whole` are read for those on the page.

    `counted` has as many rows as `select`, and is cheaper to count.
    """
    # One row more than is shown tells whether another page follows.
    cut = select.order_by(*order).offset(place.offset).limit(place.limit + 1)
    if whole is not None:
        keys = cut.subquery().select()  # MySQL takes no LIMIT directly under IN.
        cut = whole.where(select.selected_columns[0].in_(keys)).order_by(*order)
    rows, total = who.rows(cut), 0
    has_more = len(rows) > place.limit
    if place.is_counted and (has_more or (place.offset and not rows)):
        (total,) = who.column(counting(select if counted is None else counted))
    elif place.is_counted:
        total = place.offset + len(rows)
    return Page(rows[: place.limit], place, has_more, total)


def counting(select: Select) -> Select:
    return select.with_only_columns(sa.func.count(), maintain_column_froms=True)


def among(column: Any, wanted: Sequence[object] | None) -> list[Condition]:
    return [column.in_(wanted)] if wanted else []


def equal(column: Any, wanted: object) -> list[Condition]:
    return [] if wanted is None else [column == wanted]


def unindexed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    """Hide the column from the planner: most of history is `success`, so that index can be the worst one."""
    return sa.type_coerce(column, sa.String).concat(sa.literal_column("''"))
