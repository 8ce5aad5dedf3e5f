"""Pages that start beside a row, so that rows which come or go meanwhile shift nothing, and no page costs more.

A cursor holds the values by which that row is sorted. It still leads to the same place once the row is gone.
"""

import base64
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.errors import UserError
from orchestrator.queries.paging import Condition, Page, Slice, SortKey
from orchestrator.queries.principal import Row

MOST_COUNTED = 50_000
"""The count of a list that is asked for by cursor stops here."""
_AS_SENT: dict[type, Any] = {
    datetime: Annotated[datetime, msgspec.Meta(tz=True)],
    str: Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")],
}


class Cursor(NamedTuple):
    order: list[str]
    is_backward: bool
    values: list[Any]


def page_of(found: Sequence[Row], place: Slice, start: Cursor | None, total: int) -> Page[int]:
    """Each row has its key, and then its values to sort by if a cursor is wanted. One may be past the page."""
    is_backward, goes_on = bool(start and start.is_backward), len(found) > place.limit
    marks = found[: place.limit][:: -1 if is_backward else 1]
    has_earlier, has_more = (goes_on, True) if is_backward else (start is not None, goes_on)
    page = Page([row[0] for row in marks], place, has_more, total)
    if place.cursor is None or not marks:
        return page
    before = _write(Cursor(place.orders, True, list(marks[0][1:]))) if has_earlier else None
    after = _write(Cursor(place.orders, False, list(marks[-1][1:]))) if has_more else None
    return page._replace(cursors=(before, after))


def terms(order: Sequence[SortKey], start: Cursor | None, wrap: Callable[[Any], Any] = lambda each: each) -> list[Any]:
    """The order in which rows are met from `start`. Empty values stand last, whichever way a field is sorted."""
    is_backward, found = bool(start and start.is_backward), []
    for key in order:
        term = wrap(key.column).desc() if key.descends != is_backward else wrap(key.column).asc()
        found.append((term.nulls_first() if is_backward else term.nulls_last()) if _may_be_empty(key) else term)
    return found


def _may_be_empty(key: SortKey) -> bool:
    return getattr(key.column, "nullable", True)


def beyond(order: Sequence[SortKey], start: Cursor | None) -> list[Condition]:
    """A row is beyond the cursor if the first field in which they differ says so."""
    if start is None:
        return []
    is_backward = start.is_backward
    ties: list[Condition] = []
    ways = []
    for key, value in zip(order, start.values, strict=True):
        column = key.column
        if value is None:
            differs = column.is_not(None) if is_backward else sa.false()
        else:
            differs = column < value if key.descends != is_backward else column > value
            differs = differs | column.is_(None) if _may_be_empty(key) and not is_backward else differs
        ways.append(sa.and_(*ties, differs))
        ties.append(column == value)
    return [sa.or_(*ways)]


def _write(cursor: Cursor) -> str:
    """SQLite gives a whole duration as a float or as an integer, as its plan happens to be."""
    values = [int(each) if isinstance(each, float) and each.is_integer() else each for each in cursor.values]
    return base64.urlsafe_b64encode(msgspec.json.encode(cursor._replace(values=values))).decode().rstrip("=")


def read(place: Slice, order: Sequence[SortKey]) -> Cursor | None:
    if not place.cursor:
        return None
    try:
        cursor = msgspec.json.decode(base64.urlsafe_b64decode(f"{place.cursor}=="), type=Cursor)
        if cursor.order != place.orders:
            raise UserError("The cursor was made for another order_by. Start again with an empty cursor.")
        kinds = (getattr(key.column.type, "impl", key.column.type).python_type for key in order)
        values = [
            msgspec.convert(value, _AS_SENT.get(kind, kind) | None, strict=False)
            for kind, value in zip(kinds, cursor.values, strict=True)
        ]
    except (ValueError, msgspec.DecodeError):
        raise UserError("The cursor is not one that this list has given. Start with an empty cursor.") from None
    return cursor._replace(values=values)
