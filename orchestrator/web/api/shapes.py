"""What the requests and answers of several resources share."""

import functools
import hashlib
from datetime import datetime, timedelta
from typing import Annotated, Any, ClassVar, Self

from msgspec import UNSET, Meta, Struct, structs

from orchestrator.errors import UserError
from orchestrator.model.spec import MAX_ID_LENGTH
from orchestrator.queries.matching import Match, Test
from orchestrator.queries.paging import Page, Slice
from orchestrator.web.access import EVERY

DEFAULT_PAGE = 100
LARGEST_PAGE = 1000

Id = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Ids = Annotated[tuple[Id, ...], Meta(max_length=5000)]
Text = Annotated[str, Meta(max_length=10_000)]
Moment = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
Names = tuple[str, ...] | None
"""None stands for any."""
Duration = Annotated[float, Meta(ge=-1e15, le=1e15)]  # Neither NaN nor infinity, which MySQL cannot compare.
MapIndex = Annotated[int, Meta(ge=-1, lt=2**31)]


class Given(Struct, kw_only=True, forbid_unknown_fields=True):
    escaped: ClassVar[tuple[str, ...]] = ()
    """These fields are stored escaped, so they may hold any character."""
    lacking: ClassVar[dict[str, str]] = {}
    """Airflow's fields that orch cannot honour, each with the reason."""


class Shown(Struct, kw_only=True):
    @classmethod
    def of(cls, source: object, **given: Any) -> Self:
        """Each required field that is not given takes the attribute of its name from `source`."""
        return cls(**{name: getattr(source, name) for name in _required(cls) if name not in given}, **given)


class Listing(Shown, kw_only=True):
    total_entries: int

    @classmethod
    def of_page(cls, page: Page[Any]) -> Self:
        """The items go into the field that the subclass adds."""
        return cls(**{cls.__struct_fields__[-1]: page.rows}, total_entries=page.total)


class Paged(Given, kw_only=True):
    limit: Annotated[int, Meta(ge=0, description=f"More than {LARGEST_PAGE} counts as {LARGEST_PAGE}.")] = DEFAULT_PAGE
    offset: Count = 0

    @property
    def page(self) -> Slice:
        return page_of(self.limit, self.offset, getattr(self, "order_by", None))


class Ordered(Paged, kw_only=True):
    order_by: Annotated[Id, Meta(description="A field's name; with a minus before it, descending.")] | None = None


class Fields(Given, kw_only=True):
    fields: Ids = ()


class Masked(Given, kw_only=True):
    update_mask: Annotated[Ids, Meta(description="Change only these fields of the body.")] = ()

    def changes(self, body: Struct) -> dict[str, Any]:
        given = {name: value for name in body.__struct_fields__ if (value := getattr(body, name)) is not UNSET}
        for name in self.update_mask:
            if name not in given:
                raise UserError(f"update_mask names {name!r}, which is not in the body.")
        return {name: given[name] for name in self.update_mask or given}


class TimeDelta(Struct, tag=True, tag_field="__type"):
    days: int
    seconds: int
    microseconds: int

    @classmethod
    def of(cls, span: timedelta | None) -> Self | None:
        return None if span is None else cls(span.days, span.seconds, span.microseconds)


def page_of(limit: int, offset: int, order_by: str | None) -> Slice:
    return Slice(min(limit or DEFAULT_PAGE, LARGEST_PAGE), offset, order_by, is_counted=True)


def bounds_in(given: Struct) -> list[Match]:
    """From the fields named `x_gte` and `x_lte`, but for the run's date, which a filter of runs has its own for."""
    tests: tuple[Test, ...] = ("gte", "lte")
    names = (name.removesuffix("_gte") for name in given.__struct_fields__ if name.endswith("_gte"))
    found = (Match(name, test, getattr(given, f"{name}_{test}")) for name in names for test in tests)
    return [match for match in found if match.value is not None and match.field != "execution_date"]


def unless_every(identifier: str) -> Names:
    return None if identifier == EVERY else (identifier,)


def keep_name(field: str, name: str, changes: dict[str, Any]) -> None:
    """A body may repeat the name in the path, but not change it."""
    if changes.pop(field, name) != name:
        raise UserError(f"{field} cannot be changed from {name!r}. Create another, and delete this one.")


def number_for(name: str) -> int:
    """Return a lasting id for what Airflow numbers and we name. It is small enough for JavaScript."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:6])


@functools.cache
def _required(shape: type[Struct]) -> list[str]:
    return [field.name for field in structs.fields(shape) if field.required]
