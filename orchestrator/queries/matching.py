"""The conditions that narrow a list. Each means the same in SQL and on a list that is held in memory."""

import fnmatch
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

import sqlalchemy as sa

Test = Literal["is", "in", "gte", "gt", "lte", "lt", "pattern", "prefix_pattern", "contains", "never"]
Item = TypeVar("Item")

_COMPARISONS = {"is": operator.eq, "gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}
_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


class Match(NamedTuple):
    """A field and what it must be. An empty field passes no test.

    Three tests take several texts, of which one must fit. `contains` finds a text anywhere, in any letter case.
    `pattern` does the same, with SQL's wildcards `%` and `_`. `prefix_pattern` wants the exact beginning.
    """

    field: str
    test: Test
    value: Any

    def on(self, column: Any) -> sa.ColumnElement[bool]:
        match self.test:
            case "never":
                return sa.false()
            case "in":
                return sa.and_(column.in_(self.value))
            case "contains":
                return sa.or_(*(column.icontains(text, autoescape=True) for text in self.value))
            case "pattern":
                return sa.or_(*(column.icontains(text.replace("/", "//"), escape="/") for text in self.value))
            case "prefix_pattern":  # SQLite's LIKE cannot tell letter cases apart.
                return sa.or_(*(sa.func.substr(column, 1, sa.func.char_length(text)) == text for text in self.value))
        return sa.and_(_COMPARISONS[self.test](column, self.value))

    def holds(self, found: Any) -> bool:
        """For a field with several values, such as tags, one of them must pass."""
        if isinstance(found, tuple):
            return any(map(self.holds, found))
        if found is None or self.test == "never":
            return False
        match self.test:
            case "in":
                return found in self.value
            case "contains":
                return any(text.lower() in found.lower() for text in self.value)
            case "pattern":
                globs = (f"*{text.lower().translate(_LIKE_AS_GLOB)}*" for text in self.value)
                return any(fnmatch.fnmatchcase(found.lower(), glob) for glob in globs)
            case "prefix_pattern":
                return bool(found.startswith(tuple(self.value)))
        return bool(_COMPARISONS[self.test](found, self.value))


NOTHING = Match("", "never", None)
"""Any list takes it, and is then empty."""


def conditions(fields: Mapping[str, Any], matches: Iterable[Match]) -> list[sa.ColumnElement[bool]]:
    """A field is a column, or a function that makes the condition for what stands in another table."""
    found = ((match, None if match is NOTHING else fields[match.field]) for match in matches)
    return [field(match) if callable(field) else match.on(field) for match, field in found]


def passing(items: Iterable[Item], matches: Iterable[Match], read: Callable[[Item, str], Any] = getattr) -> list[Item]:
    found = list(items)
    for match in matches:
        found = [item for item in found if match is not NOTHING and match.holds(read(item, match.field))]
    return found


def split(matches: Iterable[Match], fields: Mapping[str, Any]) -> tuple[list[Match], list[Match]]:
    """Those that are about these fields, and the others."""
    inside: list[Match] = []
    outside: list[Match] = []
    for match in matches:
        (inside if match.field in fields else outside).append(match)
    return inside, outside


def on_field(name: str, column: Any, matches: Iterable[Match]) -> list[sa.ColumnElement[bool]]:
    return [match.on(column) for match in matches if match.field == name]
