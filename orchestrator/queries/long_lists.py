"""Finding a page in a table of millions of rows, without sorting them all.

There are two ways. A *walk* follows the index of the order and stops when the page is full, which suits filters that
let much through. Otherwise the index of the narrowest filter gathers what matches, and that is sorted. A walk covers
only the front of the order, so a page that it fills is right, and one that it does not fill has cost little.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.queries import counts, cursors, paging
from orchestrator.queries.counts import Counted
from orchestrator.queries.cursors import Cursor
from orchestrator.queries.paging import Condition, Page, Select, Slice, SortKey, sort_keys
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.vendors import Unindexed

FEW = 2000
"""So many rows are sorted faster than a way round that is found."""
REACH = 100
"""A walk looks at so many entries of its index for each row that it needs."""
SHARE = 20
"""To look up one row in so many costs about as much as to read them all."""


class Path(NamedTuple):
    """How to walk along one sort key."""

    index: Any
    """The entry of `Search.by_index` that it applies as it goes."""
    reach: int | None = None
    """It takes the place of `REACH`, and holds even if nothing is filtered."""


class Search(NamedTuple):
    """A list's conditions, by the column whose index can apply them."""

    key: sa.Column[int]
    by_index: Mapping[Any, Sequence[Condition]]
    others: Sequence[Condition]
    paths: Mapping[Any, Path]
    source: Callable[[Any, bool], Select]
    """It selects keys from the tables that are needed, given the index that leads and whether they will be sorted."""
    least: Mapping[Any, Any] = {}
    """The least value of columns in which most rows have that one."""
    always_cheap: Any = None
    """This index is no worse than reading the table, however much it finds."""
    is_short: bool = False
    """The list is known to be of few DAGs or runs, so `always_cheap` leads without any further question."""
    name: str | None = None
    """The list has one if its count may be kept: see `counts.Counted`."""

    @property
    def counted(self) -> Counted | None:
        every = (*(each for some in self.by_index.values() for each in some), *self.others)
        by_run = self.source(self.always_cheap, False).where(*map(Unindexed, every))
        return Counted(self.name, by_run) if self.name else None

    def led_by(self, index: Any, *, is_sorted: bool = True) -> Select:
        rest = [each for other, some in self.by_index.items() if other is not index for each in some]
        return self.source(index, is_sorted).where(*self.by_index.get(index, ()), *map(Unindexed, rest), *self.others)

    def has_only(self, index: Any) -> bool:
        return not self.others and all(other is index or not some for other, some in self.by_index.items())


class _Lead(NamedTuple):
    index: Any
    size: int | None
    """It is None if the index finds too much to be worth counting."""

    @property
    def is_few(self) -> bool:
        return self.size is not None and self.size <= FEW


def fetch(
    who: Principal, reader: Principal, search: Search, place: Slice, fields: Mapping[str, Any], whole: Select
) -> Page[Row]:
    """A page by cursor or by offset, as `place` says. `reader` finds the keys, and `who` reads `whole` for them."""
    order = sort_keys(place, fields)
    start = cursors.read(place, order)
    if search.is_short and place.cursor is None:
        return paging.fetch(who, search.led_by(search.always_cheap), place, cursors.terms(order, None), whole)
    with reader.one_connection():
        found, total = _find(reader, search, place, order, start)
    page = cursors.page_of(found, place, start, total if place.is_counted else 0)
    by_key = {row[0]: row for row in who.rows(whole.where(search.key.in_(page.rows)))} if page.rows else {}
    return page._replace(rows=[by_key[key] for key in page.rows if key in by_key])


def _find(
    reader: Principal, search: Search, place: Slice, order: Sequence[SortKey], start: Cursor | None
) -> tuple[Sequence[Row], int]:
    """Return the keys of the page, and the list's length."""
    in_table = reader.column(sa.select(sa.func.max(search.key)))[0] or 0
    counted = search.counted if place.is_counted and in_table > FEW else None
    total = counts.recall(reader, counted) if counted else None
    lead = _narrowest(reader, search, in_table, total) if total is None or total <= FEW else None
    found, at_most = None, total or (lead and lead.size) or in_table
    if not (search.is_short or (lead and lead.is_few)):
        # The rarer the matches, the further it is worth walking.
        found = _walk(reader, search, place, order, start, min(max(1, 2 * in_table // (at_most * REACH or 1)), 10))
    if found is None:
        lead = lead or _narrowest(reader, search, in_table, total)
        found = _gather(reader, search, lead.index, place, order, start)
    if len(found) <= place.limit and start is None and (found or not place.offset):
        total = place.offset + len(found)
    elif total is None and lead and place.is_counted:
        total = _count(reader, search, lead, place, None if lead.is_few else counted)
    return found, min(total or 0, cursors.MOST_COUNTED) if place.cursor is not None else total or 0


def _narrowest(reader: Principal, search: Search, in_table: int, total: int | None) -> _Lead:
    """SQLite has no statistics, so each index is asked how much it finds, but never for more than the best so far."""
    usable = [index for index, some in search.by_index.items() if some]
    best = _Lead(next((index for index in usable if index is search.always_cheap), None), None)
    if search.is_short or not usable:
        return best
    has_choice = best.index is None or len(usable) > 1
    most = max(FEW, in_table // SHARE if has_choice else 0)
    for index in usable:
        keys = search.source(index, False).where(*search.by_index[index])
        size = total if total is not None and search.has_only(index) else _count_up_to(reader, keys, most + 1)
        if size <= most:
            best, most = _Lead(index, size), size
            if best.is_few:
                break
    return best


def _walk(
    reader: Principal, search: Search, place: Slice, order: Sequence[SortKey], start: Cursor | None, stretch: int
) -> Sequence[Row] | None:
    """Return None unless the front of the order has given the whole page."""
    tied, way = _leading_ties(search, order, start)
    if not way:
        return None
    column, descends = way[0].column, way[0].descends != bool(start and start.is_backward)
    path, front = search.paths[column], [column.is_not(None)] if column.nullable else []
    if start:
        value = start.values[len(tied)]
        front.append(column <= value if descends else column >= value)
    term, last = column.desc() if descends else column.asc(), None
    if tied or path.reach or not search.has_only(path.index):
        entries = sa.select(column).where(*front, *search.by_index.get(path.index, ())).order_by(term)
        last = reader.first(entries.offset(stretch * (path.reach or REACH) * (place.offset + place.limit + 1)).limit(1))
    if last:
        front.append(column >= last[0] if descends else column <= last[0])
    select = search.led_by(path.index).where(*front, *map(Unindexed, [*tied, *cursors.beyond(order, start)]))
    found = _cut(reader, select.order_by(term, *cursors.terms(way[1:], start)), place, order)
    is_all = not (tied or last) and (not column.nullable or search.by_index.get(column))
    return found if is_all or len(found) > place.limit else None


def _leading_ties(
    search: Search, order: Sequence[SortKey], start: Cursor | None
) -> tuple[list[Condition], Sequence[SortKey]]:
    """Rows that have the first values of the keys without a path come first. Among them the later keys decide."""
    tied: list[Condition] = []
    for at, key in enumerate(order):
        if key.column in search.paths and not (start and start.values[at] is None):
            return tied, order[at:]
        if start:
            tied.append(key.column == start.values[at])
        elif key.column in search.least and not key.descends:
            tied.append(key.column == search.least[key.column])
        else:
            break
    return [], []


def _gather(
    reader: Principal, search: Search, index: Any, place: Slice, order: Sequence[SortKey], start: Cursor | None
) -> Sequence[Row]:
    """The order's index would lure SQLite from the filter's. A read of the whole table may stop early, though."""
    select, beyond = search.led_by(index), cursors.beyond(order, start)
    if search.is_short or (index is None and order[0].column is search.key):
        return _cut(reader, select.where(*beyond).order_by(*cursors.terms(order, start)), place, order)
    terms = cursors.terms(order, start, Unindexed)
    return _cut(reader, select.where(*map(Unindexed, beyond)).order_by(*terms), place, order)


def _cut(reader: Principal, select: Select, place: Slice, order: Collection[SortKey]) -> Sequence[Row]:
    """One row more than is shown tells whether another page follows."""
    if place.cursor is not None:
        select = select.add_columns(*(key.column.label(None) for key in order))
    return reader.rows(select.offset(place.offset or None).limit(place.limit + 1))


def _count(reader: Principal, search: Search, lead: _Lead, place: Slice, counted: Counted | None) -> int:
    known = lead.size if search.has_only(lead.index) else None
    # An index that holds the only condition is counted without a look at the table.
    index = next((each for each, some in search.by_index.items() if some and search.has_only(each)), lead.index)
    keys = search.led_by(index, is_sorted=False)
    if place.cursor is not None:
        return _count_up_to(reader, keys, cursors.MOST_COUNTED) if known is None else known
    if counted:
        return counts.count(reader, counted, keys)
    return int(reader.column(paging.counting(keys))[0]) if known is None else known


def _count_up_to(reader: Principal, keys: Select, most: int) -> int:
    return int(reader.column(sa.select(sa.func.count()).select_from(keys.limit(most).subquery()))[0])
