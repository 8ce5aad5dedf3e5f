"""The rules that say who is told of which trouble, and what they are told of."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from orchestrator.errors import UserError, did_you_mean
from orchestrator.model.options import Count, Seconds

if TYPE_CHECKING:  # Every command reads the config, and so this module.
    from orchestrator.model.records import TryKey

CONNECTION_PREFIX = "conn:"
LONGEST_PAUSE, STORM_WINDOW = 20, 60
"""Both are in a rule's intervals."""
GIVE_UP_AFTER = timedelta(days=7)
_URL = r"[A-Za-z][\w+.-]*://"
_NEXT_RECEIVER = re.compile(rf"""[,;]*\s+|[,;]+(?=["']|{_URL}|{CONNECTION_PREFIX}|$)""", re.IGNORECASE)
_ADDRESS = re.compile(r"[\w.!#$%&'*+=?^`{|}~-]+@[\w-]+(\.[\w-]+)*")
_URL_AND_ADDRESS = re.compile(rf"[^?]*[,;]{_ADDRESS.pattern}")
_CONNECTION = re.compile(rf"{CONNECTION_PREFIX}([\w.-]{{1,200}})", re.IGNORECASE)
_PATTERN = re.compile(r"([\w.*?-]|\[!?[\w.-]+\])+")


class Event(StrEnum):
    TASK_FAILED = "task_failed"
    RUN_FAILED = "run_failed"
    RUN_LATE = "run_late"
    RUN_NOT_STARTED = "run_not_started"
    RUN_STUCK = "run_stuck"
    ASSET_STALE = "asset_stale"
    IMPORT_ERROR = "import_error"
    GIT_ERROR = "git_error"
    QUEUE_UNSERVED = "queue_unserved"
    APPROVAL_WAITING = "approval_waiting"


FAILURES = frozenset({Event.TASK_FAILED, Event.RUN_FAILED})
"""These happen at a moment. The other events are conditions, which hold for a while."""


class Delivery(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    GIVEN_UP = "given up"


class Receiver(NamedTuple):
    service: str
    """This may be shown: `mail`, `conn:ID` or a URL's scheme, with a number if its rule has several of that kind."""
    address: str
    """This is a secret."""

    @property
    def is_mail(self) -> bool:
        return bool(_ADDRESS.fullmatch(self.address))

    @property
    def key(self) -> int:
        """Stored alerts name their receiver by this, which stays the same when others are added or removed."""
        return int.from_bytes(hashlib.sha256(ascii(self.address).encode()).digest()[:4]) >> 1


class DagLabels(NamedTuple):
    dag_id: str
    team: str
    tags: tuple[str, ...]


class Rule(Struct, frozen=True, dict=True):
    """The options of an [alert.NAME] section."""

    on: str = ""
    to: str = ""
    dags: str = ""
    tags: str = ""
    teams: str = ""
    recovery: bool = True
    log_lines: Count = 20
    interval: Seconds = 30.0

    def __post_init__(self) -> None:
        self.events, self.receivers, self.patterns  # noqa: B018  # Each raises for a mistake.

    @cached_property
    def events(self) -> frozenset[Event]:
        names = _entries(self.on.lower())
        for name in names:
            if name not in (*Event, "all"):
                hint = did_you_mean(name, list(map(str, Event))) or f" They are {', '.join(Event)}."
                raise UserError(f"An alert rule's `on` names {name!r}, which is no event.{hint}")
        return frozenset(Event if "all" in names else map(Event, names))

    @cached_property
    def receivers(self) -> list[Receiver]:
        """No error repeats the text."""
        entries = enumerate(_entries(self.to, _NEXT_RECEIVER), 1)
        found = list(dict.fromkeys(each for number, entry in entries for each in _receivers_in(entry, number)))
        totals, so_far = Counter(each.service for each in found), Counter[str]()
        for position, (service, address) in enumerate(found):
            if totals[service] > 1:
                so_far[service] += 1
                found[position] = Receiver(f"{service} #{so_far[service]}", address)
        return found

    @cached_property
    def patterns(self) -> list[str]:
        """A pattern that no DAG id can fit would silence its rule."""
        for pattern in (found := _entries(self.dags)):
            if not _PATTERN.fullmatch(pattern):
                raise UserError(
                    f"An alert rule's `dags` has {pattern!r}, which no DAG id can fit. "
                    "Write patterns like sales_*, between commas."
                )
        return found

    @cached_property
    def tag_names(self) -> list[str]:
        return _entries(self.tags.casefold(), r"[,\n]")

    @cached_property
    def team_names(self) -> list[str]:
        return _entries(self.teams.lower())

    def chooses(self, dag: DagLabels) -> bool:
        """The DAG must fit each of the options that is set, and any entry of it."""
        return (
            (not self.team_names or dag.team in self.team_names)
            and (not self.patterns or any(fnmatchcase(dag.dag_id, pattern) for pattern in self.patterns))
            and (not self.tag_names or any(tag.casefold() in self.tag_names for tag in dag.tags))
        )

    def idle_entries(self, dags: Collection[DagLabels]) -> list[str]:
        """Return the patterns and tags that fit none of these DAGs, and so may be misspelt."""
        tags = {tag.casefold() for dag in dags for tag in dag.tags}
        idle = [each for each in self.patterns if not any(fnmatchcase(dag.dag_id, each) for dag in dags)]
        return idle + [each for each in self.tag_names if each not in tags]

    def chooses_code(self, team: str, dags: Iterable[DagLabels]) -> bool:
        """Return whether trouble with a team's code concerns this rule, if it may affect these DAGs."""
        if self.patterns or self.tag_names:
            return any(map(self.chooses, dags))
        return not self.team_names or team in self.team_names

    def next_message(self, earlier: Sequence[datetime]) -> datetime | None:
        """Each message within `STORM_WINDOW` doubles the pause after the latest, so a storm makes few."""
        if not earlier:
            return None
        return max(earlier) + timedelta(seconds=self.interval * min(2 ** (len(earlier) - 1), LONGEST_PAUSE))


class Alert(NamedTuple):
    event: Event
    subject: str
    page: str
    """This is a path on the web server."""
    team: str
    dag_id: str | None = None
    task_id: str | None = None
    cause: str = ""
    log: "TryKey | None" = None
    is_recovery: bool = False


def key_of(event: Event, *names: object) -> str:
    """Name one trouble, which is told once and ends once."""
    return hashlib.sha256(ascii([event.value, *map(str, names)]).encode()).hexdigest()


def _entries(text: str, divider: str | re.Pattern[str] = r"[\s,;]") -> list[str]:
    """Each entry of a list may stand in quotes."""
    entries = (re.sub(r"""^(["'])(.*)\1$""", r"\2", each.strip()) for each in re.split(divider, text))
    return list(filter(None, entries))


def _receivers_in(entry: str, number: int) -> Iterator[Receiver]:
    if re.match(_URL, entry):
        if _URL_AND_ADDRESS.fullmatch(entry):
            raise UserError(
                f"Entry {number} of an alert rule's `to` may be one URL, or a URL and a mail address. "
                "Put a space between two entries, and write a comma within a URL as %2C, or a semicolon as %3B."
            )
        yield Receiver(entry.partition(":")[0].lower()[:50], entry)
        return
    for part in _entries(entry):
        if connection := _CONNECTION.fullmatch(part):
            name = CONNECTION_PREFIX + connection[1]
            yield Receiver(name, name)
        elif _ADDRESS.fullmatch(part):
            yield Receiver("mail", part)
        else:
            raise UserError(f"Entry {number} of an alert rule's `to` is not a URL, a mail address or conn:ID.")
