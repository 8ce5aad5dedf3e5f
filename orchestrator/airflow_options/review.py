"""Finds the options that ask for something which orch would not do."""

import os
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator import config
from orchestrator.airflow_options import lineage, table
from orchestrator.config import AIRFLOW_PREFIX, Settings, Written, variable_for
from orchestrator.errors import UserError

_LACKING = {name: (usual, instead) for instead, options in table.LACKING.items() for name, usual in options.items()}


class Kind(Enum):
    OURS = auto()
    READ_BY_NAME = auto()
    LACKING = auto()
    MEANINGLESS = auto()
    UNKNOWN = auto()
    """Airflow has no such option, so it is the user's own."""


class Refusal(NamedTuple):
    """A refusal never holds the option's value, which may be a secret."""

    section: str
    key: str
    instead: str
    variable: str | None = None
    """This environment variable sets the option, if no file does."""
    problem: str = "is not supported"

    def __str__(self) -> str:
        source = f", set by {self.variable}," if self.variable else ""
        return f"[{self.section}] {self.key}{source} {self.problem}. {self.instead}."


def kind_of(section: str, key: str) -> Kind:
    if config.ours_called(section, key):
        return Kind.OURS
    if section in config.READ_BY_EXECUTORS or _is_listed(table.READ_BY_NAME, section, key):
        return Kind.READ_BY_NAME
    if _lacking_name(section, key):
        return Kind.LACKING
    if any(_is_listed(table.MEANINGLESS, each, key) for each in _sections(section)):
        return Kind.MEANINGLESS
    plain = config.without_indirection(key)
    if plain != key and (kind := kind_of(section, plain)) is not Kind.UNKNOWN:
        return Kind.MEANINGLESS if kind is Kind.MEANINGLESS else Kind.LACKING
    return Kind.UNKNOWN


def refusals_in_airflow(options: Written, around: Written | None = None) -> list[Refusal]:
    """How Airflow reaches its own database and key asks nothing of orch."""
    found = _refusals_in(options, around or options)
    return [each for each in found if not config.is_about_installation(each.section, each.key)]


def refusals(settings: Settings, environ: Mapping[str, str] = os.environ) -> list[Refusal]:
    """Each source is judged alone: a copied airflow.cfg must not hide a variable that overrode it on Airflow."""
    ours, theirs = config.read_environment(environ), config.read_airflow_environment(environ)
    around = config.merged(theirs, settings.written)
    found = {
        each[:2]: each._replace(variable=variable_for(*each[:2]) if _is_in(ours, *each[:2]) else None)
        for each in _refusals_in(settings.written, around)
    }
    for each in (*refusals_in_airflow(theirs, around), *_bad_values(theirs, settings)):
        found[each[:2]] = each._replace(variable=variable_for(each.section, each.key, AIRFLOW_PREFIX))
    options, _ = lineage.switches(settings, environ)
    for key in options if options and not lineage.has_provider() else ():
        variable = (
            None if _is_in(settings.written, "openlineage", key) else variable_for("openlineage", key, AIRFLOW_PREFIX)
        )
        found["openlineage", key] = Refusal("openlineage", key, lineage.INSTALL, variable, lineage.LACKS_PROVIDER)
    return list(found.values())


def refuse_lacking(settings: Settings) -> None:
    """Whatever serves or runs tasks calls this first. Other commands work regardless, so that a home can be mended."""
    if found := refusals(settings):
        lines = "".join(f"\n  {each}" for each in found)
        raise UserError(f"These options ask for what orch cannot do. Remove them to go on without it:{lines}")


def unheeded_variables(settings: Settings, environ: Mapping[str, str] = os.environ) -> list[str]:
    """Return a sentence for each of Airflow's variables that names one of our options, and does not set it."""
    found = []
    for name, text in sorted(environ.items()):
        section, _, key = name.removeprefix(AIRFLOW_PREFIX).lower().partition("__")
        ours = name.startswith(AIRFLOW_PREFIX) and text and config.ours_called(section, config.without_indirection(key))
        if ours and text != settings.written.get(ours[0], {}).get(ours[1]):
            is_set = ours[1] in settings.written.get(ours[0], {})
            reason = "orch's own settings have that option" if is_set else f"orch reads {variable_for(*ours)}"
            found.append(f"{name} does not count: {reason}.")
    return found + lineage.unheeded_variables(settings, environ)


def _refusals_in(options: Written, around: Written) -> Iterator[Refusal]:
    """`around` holds all the options that count, of which these may be only some."""
    for section, keys in options.items():
        for key, text in keys.items():
            if instead := _objection(section, key, config.bare(text), around):
                yield Refusal(section, key, instead)


def _objection(section: str, key: str, text: str, around: Written) -> str | None:
    if not text:
        return None
    plain = config.without_indirection(key)
    if plain != key and (ours := config.ours_called(section, plain)):
        return f"Put the value itself in {variable_for(*ours)}"
    if (name := _lacking_name(section, plain)) is None or _is_moved_copy(section, key):
        return None
    usual, instead = _LACKING[name]
    conditions = (condition for patterns, condition in table.ONLY_WITH.items() if _matches(name, patterns))
    is_in_use = all(_fits(wanted, _value(around, other)) for other, wanted in conditions)
    return instead if is_in_use and (plain != key or not _fits(usual, text)) else None


def _is_moved_copy(section: str, key: str) -> bool:
    """An option of ours under an older name also stands under its own, and is judged there."""
    return config.ours_called(section, key) not in (None, (section, key))


def _bad_values(theirs: Written, settings: Settings) -> Iterator[Refusal]:
    """`config` leaves out a variable of Airflow's whose value it does not take."""
    for section, keys in theirs.items():
        for key in (key for key in keys if not _is_in(settings.written, section, key)):
            if config.ours_called(section, key) == (section, key) and not config.is_about_installation(section, key):
                try:
                    config.typed(section, {key: keys[key]})
                except UserError as error:
                    yield Refusal(section, key, f"It {str(error).partition(f'{key} ')[2].removesuffix('.')}")


def _lacking_name(section: str, key: str) -> str | None:
    return next((name for each in _sections(section) if (name := f"{each}.{key}") in _LACKING), None)


def _is_listed(listing: Mapping[str, str], section: str, key: str) -> bool:
    return any(_matches(section, sections) and _matches(key, keys) for sections, keys in listing.items())


def _sections(section: str) -> tuple[str, ...]:
    return (section, *table.ALSO_UNDER.get(section, ()))


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


def _fits(expression: str, text: str) -> bool:
    return re.fullmatch(expression, text, re.IGNORECASE | re.DOTALL) is not None


def _value(options: Written, name: str) -> str:
    section, _, key = name.partition(".")
    return config.bare(options.get(section, {}).get(key, ""))


def _is_in(options: Written, section: str, key: str) -> bool:
    return bool(options.get(section, {}).get(key))
