"""Checks and conversions of the arguments that authors give to DAGs and tasks."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any, NamedTuple, NoReturn

import pendulum

from orchestrator.errors import did_you_mean
from orchestrator.model.rules import TriggerRule
from orchestrator.model.signatures import named_parameters, signature_of, takes_any_keyword
from orchestrator.model.spec import MAX_ID_LENGTH
from orchestrator.sdk.exceptions import (
    InvalidArguments,
    InvalidDefinition,
    Unsupported,
)
from orchestrator.sdk.timezone import convert_to_utc, default_timezone

_TRIGGER_RULES = {rule.value: rule for rule in TriggerRule} | {
    "dummy": TriggerRule.ALWAYS,
    "none_failed_or_skipped": TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
}


_CENTURY = 36_500 * 86_400
_ID = re.compile(r"[\w.-]+")


class ArgNotSet:
    """`NOTSET` stands for an argument that was left out, where None has a meaning."""

    def __repr__(self) -> str:
        return "NOTSET"

    def __reduce__(self) -> str:
        return "NOTSET"


NOTSET: Any = ArgNotSet()


def given_or(given: Any, default: Any) -> Any:
    return default if given is NOTSET else given


class Parameters(NamedTuple):
    names: tuple[str, ...]
    required: tuple[str, ...]
    takes_any: bool


@functools.cache
def parameters_of(init: Callable[..., None]) -> Parameters:
    signature = signature_of(init)
    own = next(iter(signature.parameters.values()))
    named = [each for each in named_parameters(signature) if each is not own]
    return Parameters(
        names=tuple(each.name for each in named),
        required=tuple(each.name for each in named if each.default is each.empty),
        takes_any=takes_any_keyword(signature),
    )


def accepted_by(cls: type) -> frozenset[str]:
    """Return the names of all arguments of a class and of its bases."""
    inits = [vars(base)["__init__"] for base in cls.__mro__[:-1] if "__init__" in vars(base)]
    return frozenset(name for init in inits for name in parameters_of(init).names)


def refuse_unknown(what: str, given: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        names = ", ".join(map(repr, unknown))
        raise InvalidArguments(f"{what} has no argument {names}.{did_you_mean(unknown[0], known)}")


def unsupported(what: str, advice: str) -> Callable[..., NoReturn]:
    """Make a stand-in for a method of Airflow's, which only says what to use in its place."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(f"orch has no {what}. Use {advice}.")

    return refuse


def check_id(kind: str, name: object) -> str:
    if not isinstance(name, str):
        raise InvalidArguments(f"A {kind} must be a string, not {name!r}.")
    if len(name) > MAX_ID_LENGTH:
        raise InvalidDefinition(f"The {kind} {name[:40]!r}... is longer than {MAX_ID_LENGTH} characters.")
    if not _ID.fullmatch(name) or not name.strip("."):
        raise InvalidDefinition(f"The {kind} {name!r} must be made of letters, digits, dashes, dots and underscores.")
    return name


def as_duration(name: str, given: object) -> timedelta | None:
    """A bare number means seconds."""
    if given is None or isinstance(given, timedelta):
        return given
    if isinstance(given, int | float):
        return timedelta(seconds=given)
    raise InvalidArguments(f"{name} must be a timedelta, not {given!r}.")


def within_a_century(length: timedelta) -> timedelta:
    """`timedelta.max` is a way to say never, and no date can be that far off."""
    return timedelta(seconds=max(-_CENTURY, min(length.total_seconds(), _CENTURY)))


def as_count(name: str, given: Any, least: int | None = 0) -> int:
    """A string of digits is welcome, as it comes from a Variable or the environment."""
    try:
        count = int(given)
    except (TypeError, ValueError):
        raise InvalidArguments(f"{name} must be a whole number, not {given!r}.") from None
    if least is not None and count < least:
        raise InvalidDefinition(f"{name} must be at least {least}, not {count}.")
    return count


def as_moment(name: str, given: object, zone: tzinfo | None = None) -> pendulum.DateTime | None:
    """Return a date as an aware time. One that names no zone is in `zone`, or else in the default zone."""
    if given is None or (isinstance(given, pendulum.DateTime) and given.tzinfo):
        return given
    if isinstance(given, str):
        try:
            given = pendulum.parse(given, tz=None)
        except ValueError:
            raise InvalidDefinition(f"{name} is not a date: {given!r}. Write it as 2024-01-31.") from None
    if not isinstance(given, date):
        raise InvalidArguments(f"{name} must be a datetime, not {given!r}.")
    moment = given if isinstance(given, datetime) else datetime.combine(given, time())
    if moment.tzinfo is None:
        moment = datetime.combine(moment.date(), moment.time(), zone or default_timezone())
    return pendulum.instance(moment)


def as_utc(name: str, given: object, zone: tzinfo | None = None) -> pendulum.DateTime | None:
    moment = as_moment(name, given, zone)
    return moment if moment is None or moment.tzinfo is pendulum.UTC else moment.in_timezone(pendulum.UTC)


def plain_utc(moment: datetime) -> datetime:
    """Return a time as the standard library's class, which is the only one that can be sent to the server."""
    moment = moment if moment.tzinfo else convert_to_utc(moment)
    return datetime.combine(moment.date(), moment.time(), UTC) - (moment.utcoffset() or timedelta())


def as_instant(given: object, name: str = "A date") -> datetime | None:
    moment = as_moment(name, given)
    return plain_utc(moment) if moment else None


def as_list(given: Any) -> list[Any]:
    """Return a list for an argument that takes one thing or several."""
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple | set | frozenset) else [given]


def trigger_rule_of(given: str) -> TriggerRule:
    if given not in _TRIGGER_RULES:
        hint = did_you_mean(str(given), _TRIGGER_RULES) or f" The rules are {', '.join(TriggerRule)}."
        raise InvalidDefinition(f"There is no trigger rule {given!r}.{hint}")
    return _TRIGGER_RULES[given]
