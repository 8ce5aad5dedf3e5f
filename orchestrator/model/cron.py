"""Cron expressions as sets of instants. croniter only ever sees wall-clock times; what they mean is decided here.

When the clocks change:

- an expression that covers every hour follows real time, so it fires in both passes of a repeated hour;
- any other fires once for a repeated time, in the second pass;
- of the times that a jump forward leaves out, the first fires, as much later as the clocks jumped.
"""

import copy
import functools
import re
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from orchestrator.errors import UserError, did_you_mean
from orchestrator.model.zones import zone

if TYPE_CHECKING:
    from croniter import croniter

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week", "second", "year")
_FIRST_YEAR, _LAST_YEAR = 1970, 2099
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)
_UNREPEATABLE = re.compile(r"[rh]($|[(/])", re.IGNORECASE)


class Cron:
    """The instants at which a valid expression fires in a zone."""

    def __init__(self, expression: str, timezone: str) -> None:
        self._given = (expression, timezone)
        self._expression = spelled_out(expression)
        self._zone = zone(timezone)
        hours = _parsed(self._expression).expanded[1]
        self._covers_every_hour = hours == ["*"] or len(hours) == 24

    def after(self, moment: datetime) -> datetime | None:
        """Return the first instant later than `moment`."""
        return _nearest(*self._given, moment.astimezone(UTC), forward=True)

    def before(self, moment: datetime) -> datetime | None:
        """Return the last instant earlier than `moment`."""
        return _nearest(*self._given, moment.astimezone(UTC), forward=False)

    def _after(self, moment: datetime) -> datetime | None:
        # Near a clock change, an earlier wall time can be a later instant.
        start = min(self._wall(moment + shift) - shift for shift in (-_LONGEST_CLOCK_CHANGE, _LONGEST_CLOCK_CHANGE))
        wall: datetime | None = start
        best = None
        while wall and (wall := _step(self._expression, wall, forward=True)):
            found = [instant for instant in self._instants(wall) if instant > moment]
            best = min([*found, best] if best else found, default=None)
            if best and best <= min(self._readings(wall)):
                break
        return best

    def _before(self, moment: datetime) -> datetime | None:
        wall: datetime | None = self._wall(moment)
        best = None
        while not best and wall and (wall := _step(self._expression, wall, forward=False)):
            best = max((instant for instant in self._instants(wall) if instant < moment), default=None)
        while best and (following := self.after(best)) and following < moment:
            best = following
        return best

    def _wall(self, moment: datetime) -> datetime:
        return moment.astimezone(self._zone).replace(tzinfo=None, fold=0)

    def _readings(self, wall: datetime) -> tuple[datetime, datetime]:
        """Return the wall time read by the offset before a clock change, and by the offset after it."""
        local = wall.replace(tzinfo=self._zone)
        return local.astimezone(UTC), local.replace(fold=1).astimezone(UTC)

    def _instants(self, wall: datetime) -> tuple[datetime, ...]:
        old, new = self._readings(wall)
        if old <= new:
            return (old, new) if self._covers_every_hour else (new,)
        previous = _step(self._expression, wall, forward=False)
        follows_another = previous and wall - previous < old - new and self._is_left_out(previous)
        return () if follows_another or self._covers_every_hour else (old,)

    def _is_left_out(self, wall: datetime) -> bool:
        old, new = self._readings(wall)
        return old > new


def spelled_out(expression: str) -> str:
    return PRESETS.get(expression.strip().lower()) or " ".join(expression.split())


@functools.lru_cache(maxsize=4096)
def validate(expression: str) -> None:
    """Raise `UserError` unless the expression parses, fires, and means what it seems to."""
    if expression.strip().lower() not in PRESETS and (fault := _fault(expression.split())):
        raise UserError(f"The schedule {expression!r} {fault}")


@functools.lru_cache(maxsize=4096)
def describe(expression: str) -> str:
    import cron_descriptor  # type: ignore[import-untyped]

    fields = spelled_out(expression).split()
    if len(fields) >= 5 and "*" not in (fields[2], fields[4]) and "?" not in (fields[2], fields[4]):
        # Cron fires when either day matches, which the library would word as both.
        by_date, by_weekday = (describe(" ".join([*fields[:at], "*", *fields[at + 1 :]])) for at in (4, 2))
        return f"{by_date}; also {by_weekday[0].lower()}{by_weekday[1:]}"
    options = cron_descriptor.Options(use_24hour_time_format=True, locale_code="en_US")
    try:
        return str(cron_descriptor.get_description(" ".join([*fields[5:6], *fields[:5], *fields[6:]]), options))
    except Exception:  # It is a second parser, which knows fewer forms than croniter does.
        return f"By the cron expression {expression}"


def _fault(fields: list[str]) -> str | None:
    if len(fields) == 1:
        hint = did_you_mean(fields[0], [*PRESETS, "@once", "@continuous"])
        return f"is neither a preset nor a cron expression.{hint}"
    if not 5 <= len(fields) <= len(_FIELDS):
        return f"has {len(fields)} fields. A cron expression has five: {', '.join(_FIELDS[:5])}."
    if any(map(_UNREPEATABLE.match, fields)):
        return "has a random or hashed field. Write the value itself, so that every process agrees on it."
    if not _parses(fields):
        for at, (name, field) in enumerate(zip(_FIELDS, fields, strict=False)):
            if not _parses([field if index == at else "*" for index in range(len(fields))]):
                return f"is not valid: its {name} field cannot be {field!r}."
        return f"is not valid: its day-of-month field {fields[2]!r} does not go with its day-of-week {fields[4]!r}."
    if not _step(" ".join(fields), datetime(_FIRST_YEAR, 1, 1), forward=True):
        return f"never fires: no date fits both its day-of-month field {fields[2]!r} and its month field {fields[3]!r}."
    if fields[5:6] == ["*"]:
        meant = [five for five in (fields[1:6], fields[:5]) if not _fault(five)]
        choices = " or ".join(f"{text!r} ({describe(text)})" for text in dict.fromkeys(map(" ".join, meant)))
        return (
            f"has a sixth field, which is seconds, so it means: {describe(' '.join(fields))}. "
            f"Write five fields{f', such as {choices}' if choices else ''}."
        )
    return None


def _parses(fields: list[str]) -> bool:
    try:
        _parsed(" ".join(fields))
    except ValueError:
        return False
    return True


@functools.lru_cache(maxsize=4096)
def _parsed(expression: str) -> "croniter":
    from croniter import croniter

    return croniter(expression, datetime(_FIRST_YEAR, 1, 1), max_years_between_matches=_LAST_YEAR - _FIRST_YEAR + 1)


@functools.lru_cache(maxsize=1024)
def _nearest(expression: str, timezone: str, moment: datetime, *, forward: bool) -> datetime | None:
    """Many DAGs share a schedule. `moment` is in UTC, since the two passes of a repeated hour are equal as keys."""
    times = Cron(expression, timezone)
    return times._after(moment) if forward else times._before(moment)


@functools.lru_cache(maxsize=16384)
def _step(expression: str, wall: datetime, *, forward: bool) -> datetime | None:
    """Return the nearest matching wall time on one side of `wall`."""
    # croniter keeps its place in itself, and threads share the parsed one.
    cursor = copy.copy(_parsed(expression))
    if wall.microsecond:
        wall = wall.replace(microsecond=0) + timedelta(seconds=0 if forward else 1)
    try:
        return cursor.get_next(datetime, wall) if forward else cursor.get_prev(datetime, wall)
    except ValueError:
        return None
