"""What the requests of several resources share: pages, orders, and filters that are named by one rule."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast

import msgspec
from msgspec import Meta

from orchestrator.errors import UserError
from orchestrator.queries import cursors, matching
from orchestrator.queries.matching import NOTHING, Match, Test
from orchestrator.queries.paging import Page, Slice
from orchestrator.web.access import EVERY
from orchestrator.web.api.shapes import LARGEST_PAGE, Count, Duration, Given, Id, Listing, Moment
from orchestrator.web.problems import Malformed

CONSTANT = {"team_name": None, "is_favorite": False}
"""These fields are the same for everything, so a filter on one lets all through or nothing."""

Search = Annotated[str, Meta(max_length=1000)]
Numbers = Annotated[tuple[Annotated[int, Meta(ge=-(2**31), lt=2**31)], ...], Meta(max_length=5000)]
Orders = Annotated[tuple[Id, ...], Meta(max_length=10, description="Fields; with a minus before one, descending.")]
Item = TypeVar("Item")
Shape = TypeVar("Shape", bound="type[Filtered]")
_MOST_ALTERNATIVES = 100


class Filtered(Given, kw_only=True):
    tests: ClassVar[dict[str, tuple[str, Test]]] = {}
    """By parameter, the field that it filters by and how. `filters` fills it in."""
    called: ClassVar[dict[str, str]] = {}
    """The names that the query has for fields which Airflow names otherwise."""

    @property
    def matches(self) -> list[Match]:
        found = []
        for parameter, (field, test) in self.tests.items():
            if (value := getattr(self, parameter)) in (None, ()):
                continue
            if test.endswith("pattern") and not (value := _alternatives(parameter, value)):
                continue
            match = Match(self.called.get(field, field), "in" if test == "is" and type(value) is tuple else test, value)
            if field in self.called or field not in CONSTANT:
                found.append(match)
            elif not match.holds(CONSTANT[field]):
                found.append(NOTHING)
        return found


def filters(*, ranges: str = "", patterns: str = "", exact: str = "") -> Callable[[Shape], Shape]:
    """Each argument lists fields, between spaces.

    A range adds the parameters `x_gte`, `x_gt`, `x_lte` and `x_lt`, and a pattern `x_pattern` and `x_prefix_pattern`.
    An exact one is declared in the class, as one value or as several of which one must fit.
    """
    added: list[tuple[str, str, Any]] = [
        (field, test, Duration if field == "duration" else Moment)
        for field in ranges.split()
        for test in ("gte", "gt", "lte", "lt")
    ]
    added += [(field, test, Search) for field in patterns.split() for test in ("pattern", "prefix_pattern")]
    tests = {f"{field}_{test}": (field, test) for field, test, _ in added} | {x: (x, "is") for x in exact.split()}

    def extend(shape: Shape) -> Shape:
        fields = [(f"{field}_{test}", kind | None, None) for field, test, kind in added]
        inherited = {"tests": shape.tests | tests, "__doc__": shape.__doc__}
        made = msgspec.defstruct(
            shape.__name__, fields, bases=(shape,), module=shape.__module__, namespace=inherited, kw_only=True
        )
        return cast(Shape, made)

    return extend


class Paged(Filtered, kw_only=True):
    limit: Annotated[int, Meta(ge=0, description=f"More than {LARGEST_PAGE} counts as {LARGEST_PAGE}.")] = 50
    offset: Count = 0

    @property
    def page(self) -> Slice:
        return Slice(min(self.limit, LARGEST_PAGE), self.offset, is_counted=True)

    def cut(self, items: Iterable[Item], orders: Sequence[str] = ()) -> Page[Item]:
        """Filters, sorts and cuts a list that is held in memory."""
        return self.page.of(matching.passing(items, self.matches), orders)


class Sorted(Paged, kw_only=True):
    default_order: ClassVar[tuple[str, ...]] = ("id",)
    order_by: Orders = ()

    @property
    def page(self) -> Slice:
        return in_order(super().page, self.order_by or self.default_order, self)


class Cursored(Sorted, kw_only=True):
    cursor: Annotated[str, Meta(description="Empty for the first page, and then an answer's cursor.")] | None = None

    @property
    def page(self) -> Slice:
        if self.cursor is not None and self.offset:
            raise Malformed("Give either a cursor or an offset.", "query", "offset")
        return super().page._replace(cursor=self.cursor)


class Batch(Filtered, kw_only=True):
    """A list that is asked for in a body, where Airflow has other names for the page."""

    page_limit: Count = 100
    page_offset: Count = 0
    order_by: Id | None = None

    @property
    def page(self) -> Slice:
        return in_order(Paged(limit=self.page_limit, offset=self.page_offset).page, [self.order_by or "id"], self)


class CursorListing(Listing, kw_only=True):
    total_entries_limit: int | None = None
    next_cursor: str | None = None
    previous_cursor: str | None = None

    @classmethod
    def of_page(cls, page: Page[Any]) -> Self:
        listing = super().of_page(page)
        if page.place.cursor is not None:
            listing.total_entries_limit = cursors.MOST_COUNTED
            listing.previous_cursor, listing.next_cursor = page.cursors
        return listing


def in_order(place: Slice, written: Sequence[str], shape: Filtered) -> Slice:
    orders = []
    for each in written:
        name = each.removeprefix("-")
        if name in shape.lacking:
            raise UserError(f"order_by cannot be {name!r}: {shape.lacking[name]}.")
        if name in shape.called or name not in CONSTANT:
            orders.append(each.removesuffix(name) + shape.called.get(name, name))
    return place._replace(order_by=orders[0], then_by=tuple(orders[1:])) if orders else place


def lacking(reason: str, *, ranges: str = "", patterns: str = "", exact: str = "") -> dict[str, str]:
    """The reason for each parameter that `filters` would add, and for an order by one of their fields."""
    tests = filters(ranges=ranges, patterns=patterns, exact=exact)(Filtered).tests
    return dict.fromkeys([*tests, *(field for field, _ in tests.values())], reason)


def _alternatives(parameter: str, pattern: str) -> list[str]:
    """There are none if the pattern matches everything."""
    texts = [text.strip() for text in pattern.split("|") if text.strip()] if "|" in pattern else [pattern]
    if len(texts) > _MOST_ALTERNATIVES:
        raise Malformed(f"The parameter `{parameter}` has over {_MOST_ALTERNATIVES} alternatives.", "query", parameter)
    return [] if EVERY in texts or "" in texts else texts
