"""Schedules that are a length of time. They count in UTC, so a day is always 24 hours."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from msgspec import Struct

if TYPE_CHECKING:
    from dateutil.relativedelta import relativedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_AMOUNTS = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds", "microseconds")
_PLACES = ("year", "month", "day", "hour", "minute", "second", "microsecond")
_ROUGH_SECONDS = {"years": 365 * 86400, "months": 30 * 86400, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}


class Relative(Struct, frozen=True, omit_defaults=True):
    """The arguments of a `relativedelta`."""

    fields: tuple[tuple[str, int], ...] = ()
    weekday: tuple[int, int | None] | None = None

    @classmethod
    def of(cls, delta: "relativedelta") -> "Relative":
        delta = delta.normalized()
        amounts = [(name, amount) for name in _AMOUNTS if (amount := getattr(delta, name))]
        places = [(name, place) for name in _PLACES if (place := getattr(delta, name)) is not None]
        return cls((*amounts, *places), (delta.weekday.weekday, delta.weekday.n) if delta.weekday else None)

    def revive(self) -> "relativedelta":
        from dateutil.relativedelta import relativedelta, weekday

        fields: dict[str, Any] = dict(self.fields)
        if self.weekday:
            fields["weekday"] = weekday(*self.weekday)
        return relativedelta(**fields)


Delta = timedelta | Relative


def length(delta: Delta) -> "timedelta | relativedelta":
    return delta.revive() if isinstance(delta, Relative) else delta


def rough_length(delta: Delta) -> timedelta:
    if isinstance(delta, timedelta):
        return delta
    return timedelta(seconds=sum(amount * _ROUGH_SECONDS.get(name, 0) for name, amount in delta.fields))


def describe(delta: Delta) -> str:
    """`day`, `2 hours 30 minutes`: what follows the word "every"."""
    if isinstance(delta, timedelta):
        minutes, seconds = divmod(delta.seconds + delta.microseconds / 1e6, 60)
        amounts = {"days": delta.days, "hours": minutes // 60, "minutes": minutes % 60, "seconds": seconds}
    elif delta.weekday or any(name in _PLACES for name, _ in delta.fields):
        return str(delta.revive())
    else:
        amounts = dict(delta.fields)
    terms = [f"{amount:g} {unit[:-1] if amount == 1 else unit}" for unit, amount in amounts.items() if amount]
    return terms[0].removeprefix("1 ") if len(terms) == 1 else " ".join(terms)


class Stride:
    """Instants that lie one delta apart, counted from any instant."""

    def __init__(self, delta: Delta) -> None:
        self._delta = delta
        self._length = length(delta)

    def after(self, moment: datetime) -> datetime | None:
        try:
            following = moment + self._length
        except (OverflowError, ValueError):
            return None
        return following if following > moment else None

    def before(self, moment: datetime) -> datetime | None:
        try:
            previous = moment - self._length
        except (OverflowError, ValueError):
            return None
        return previous if previous < moment else None

    def round_down(self, moment: datetime) -> datetime:
        """Round to a whole number of deltas since 1970, so that an hourly schedule keeps to whole hours."""
        step = rough_length(self._delta)
        return moment - (moment - _EPOCH) % step if step else moment

    def latest(self, anchor: datetime, moment: datetime) -> datetime:
        """Return the last instant up to `moment` that is a whole number of deltas from `anchor`."""
        if isinstance(self._delta, timedelta):
            return moment - (moment - anchor) % self._delta
        while anchor > moment and (previous := self.before(anchor)):
            anchor = previous
        while (following := self.after(anchor)) and following <= moment:
            anchor = following
        return anchor
