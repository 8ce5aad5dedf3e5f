"""Puts any number of alerts into one message of plain text."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from orchestrator.model import causes
from orchestrator.model.alerts import FAILURES, Alert, Event
from orchestrator.model.records import TryKey, instance_name

LONGEST_TITLE = 140
_MOST_NAMED, _MOST_GROUPS, _LONGEST_CAUSE = 5, 10, 1000
_WORDING = {
    Event.TASK_FAILED: ("has failed", "Failed tasks", "has succeeded again", "Recovered tasks"),
    Event.RUN_FAILED: ("has failed", "Failed runs", "has succeeded again", "Recovered DAGs"),
    Event.RUN_LATE: ("is late", "Late runs", "is no longer running late", "Runs no longer running late"),
    Event.RUN_NOT_STARTED: ("has not started a run", "DAGs behind", "is no longer behind", "DAGs no longer behind"),
    Event.RUN_STUCK: ("has a stuck run", "DAGs with stuck runs", "is no longer stuck", "DAGs no longer stuck"),
    Event.ASSET_STALE: ("is stale", "Stale assets", "is no longer stale", "Assets no longer stale"),
    Event.IMPORT_ERROR: ("does not import", "Broken files", "is no longer broken", "Files no longer broken"),
    Event.GIT_ERROR: ("cannot be updated", "Remotes in trouble", "is up to date again", "Remotes up to date again"),
    Event.QUEUE_UNSERVED: ("waits for a worker", "Unserved DAGs", "no longer waits for a worker", "DAGs served again"),
    Event.APPROVAL_WAITING: ("waits for an answer", "Open approvals", "no longer waits", "Closed approvals"),
}
"""An event has the words for one alert and for several, and then the same for its recovery."""
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKUP = re.compile(r"(?i)@(?=\w)|<(?=[!@#/a-z])|\](?=[(:])")


class Dated(NamedTuple):
    at: datetime
    alert: Alert


class Message(NamedTuple):
    title: str
    paragraphs: list[str]
    """The most important comes first."""
    footer: str = ""
    """It says where to find the paragraphs that do not fit."""
    log_heading: str = ""
    log: Sequence[str] = ()
    is_good_news: bool = False

    def body(self, room: int = 20_000) -> str:
        """The log gets what room is left, and loses its oldest lines first."""
        kept = self.paragraphs[:_MOST_GROUPS]
        while len(kept) > 1 and len("\n\n".join([*kept, self.footer])) > room:
            kept.pop()
        text = "\n\n".join(kept if len(kept) == len(self.paragraphs) else [*kept, self.footer])[:room]
        lines = list(self.log)
        while lines and len(whole := "\n".join([text, "", self.log_heading, *lines])) > room:
            del lines[0]
        return whole if lines else text


def headline(alert: Alert) -> str:
    return f"{alert.subject} {_WORDING[alert.event][2 * alert.is_recovery]}"


def compose(news: Sequence[Dated], base_url: str, log_of: Alert | None = None, log: str = "") -> Message:
    """`news` stands oldest first. Alerts with one cause share a paragraph, and bad news comes before good."""
    news, base_url = _without_undone_recoveries(news), base_url.rstrip("/")
    groups = defaultdict(list)
    for each in news:
        cause = "" if each.alert.is_recovery else causes.signature(causes.first_line(each.alert.cause)).key
        groups[_label(each.alert), cause].append(each)
    ordered = sorted(groups.values(), key=lambda group: (group[0].alert.is_recovery, -len(group)))
    counts = Counter(_label(each.alert) for group in ordered for each in group)
    title = headline(news[0].alert) if len(news) == 1 else ", ".join(f"{k}: {n:,}" for k, n in counts.items())
    first = ordered[0][0].alert
    if len(news) > 1 and first.dag_id and all(each.alert.dag_id == first.dag_id for each in news):
        title = f"{first.dag_id}: {title}"
    return Message(
        title=_shortened(" ".join(_plain(f"orch: {title}").split()), LONGEST_TITLE),
        paragraphs=[_paragraph(group, base_url) for group in ordered],
        footer=f"There is more: {base_url}/alerts",
        log_heading=_log_heading(log_of.log) if log_of and log_of.log else "",
        log=[_shortened(line, 500) for line in _plain(log).splitlines()],
        is_good_news=first.is_recovery,
    )


def defused(text: str) -> str:
    """Some chats find mentions, tags and links in plain text. A space of no width keeps them from it."""
    return _MARKUP.sub("\\g<0>\u200b", text)


def _without_undone_recoveries(news: Sequence[Dated]) -> list[Dated]:
    def trouble(alert: Alert) -> tuple[object, ...]:
        return (alert.event, alert.dag_id, alert.task_id if alert.event in FAILURES else alert.subject)

    latest = {trouble(each.alert): each for each in news}
    return [each for each in news if not each.alert.is_recovery or latest[trouble(each.alert)] is each]


def _log_heading(key: TryKey) -> str:
    """A message may tell of many tasks, and holds one log."""
    return _plain(f"The end of the log of {key.dag_id}.{instance_name(key.task_id, key.map_index)} in {key.run_id}:")


def _label(alert: Alert) -> str:
    return _WORDING[alert.event][2 * alert.is_recovery + 1]


def _paragraph(group: Sequence[Dated], base_url: str) -> str:
    """The link comes before the cause, so that a short message keeps it."""
    at, first = group[0]
    when = f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
    if len(group) == 1:
        opening = f"{headline(first)} ({when})."
    else:
        named = ", ".join(_shortened(each.alert.subject, 100) for each in group[:_MOST_NAMED])
        rest = f" and {len(group) - _MOST_NAMED:,} more" if len(group) > _MOST_NAMED else ""
        opening = f"{_label(first)}, {len(group):,} since {when}: {named}{rest}. The first:"
    return _plain(f"{opening}\n{base_url}{first.page}\n{_shortened(first.cause, _LONGEST_CAUSE)}").rstrip()


def _plain(text: str) -> str:
    return _CONTROLS.sub("", text)


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
