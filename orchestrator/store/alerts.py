"""Alerts, from their cause to their receiver, and the incidents whose end is still to be told."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.alert_text import Dated
from orchestrator.model.alerts import Alert, Delivery, Event, Rule
from orchestrator.model.masking import mask_urls
from orchestrator.store.batches import chunks
from orchestrator.store.database import Database
from orchestrator.store.schema import alert, incident

LONGEST_CAUSE = 4000
Line = tuple[str, int]
"""The alerts of one rule for one of its receivers, by the rule's name and the receiver's key."""

_IS_PENDING = alert.c.state == Delivery.PENDING
_WAITING_LINES = sa.select(alert.c.rule, alert.c.receiver).where(_IS_PENDING).distinct()
_OF_INCIDENT = Alert._fields[:6]
_END = sa.delete(incident).where(*(each == sa.bindparam(each.name) for each in incident.c["rule", "key", "since"]))
_ENDED_AT_ONCE = 100


def add(tx: Connection, name: str, rule: Rule, news: Iterable[Alert], now: datetime) -> None:
    common = {"rule": name, "created_at": now, "state": Delivery.PENDING}
    rows = [
        each._asdict()
        | common
        | {"cause": mask_urls(each.cause)[:LONGEST_CAUSE], "receiver": receiver.key, "service": receiver.service}
        for each in news
        for receiver in rule.receivers
    ]
    if rows:
        tx.execute(sa.insert(alert), rows)


def as_alert(row: Any) -> Alert:
    """The row is an alert's or an incident's."""
    fields: dict[str, Any] = {name: row._mapping[name] for name in Alert._fields if name in row._mapping}
    return Alert(**fields)._replace(event=Event(row.event))


def waiting_lines(tx: Connection) -> list[Line]:
    return [(name, position) for name, position in tx.execute(_WAITING_LINES)]


def pending(tx: Connection, line: Line, most: int) -> dict[int, Dated]:
    rows = tx.execute(sa.select(alert).where(_IS_PENDING, *_in(line)).order_by(alert.c.id).limit(most))
    return {row.id: Dated(row.created_at, as_alert(row)) for row in rows}


def message_times(tx: Connection, line: Line, since: datetime, until: datetime) -> list[datetime]:
    sent = (alert.c.state == Delivery.SENT, *_in(line), alert.c.sent_at.between(since, until))
    return list(tx.scalars(sa.select(alert.c.sent_at).where(*sent).distinct()))


def note_sent(tx: Connection, ids: Collection[int], now: datetime) -> None:
    _update(tx, ids, state=Delivery.SENT, sent_at=now, error=None)


def note_error(tx: Connection, ids: Collection[int], service: str, error: str) -> None:
    """The number in the name of a `service` changes when its rule is edited."""
    _update(tx, ids, service=service, error=error)


def note_refused(tx: Connection, ids: Collection[int], error: str) -> None:
    _update(tx, ids, state=Delivery.GIVEN_UP, error=error)


def give_up(tx: Connection, line: Line, before: datetime, error: str) -> int:
    old = sa.update(alert).where(_IS_PENDING, *_in(line), alert.c.created_at <= before)
    return tx.execute(old.values(state=Delivery.GIVEN_UP, error=error)).rowcount


def hand_over(tx: Connection, line: Line, rule: Rule) -> bool:
    """Pass the pending alerts of a receiver that has left the rule to those that have joined it, if there are any."""
    owed = (_IS_PENDING, *_in(line))
    latest = tx.scalar(sa.select(sa.func.max(alert.c.created_at)).where(*owed))
    known = set(tx.scalars(sa.select(alert.c.receiver).where(alert.c.rule == line[0], alert.c.created_at == latest)))
    if not (heirs := [each for each in rule.receivers if each.key not in known]):
        return False
    kept = [each for each in alert.c if each.name not in ("id", "receiver", "service", "error")]
    for heir in heirs:
        copies = sa.select(*kept, sa.literal(heir.key), sa.literal(heir.service)).where(*owed).order_by(alert.c.id)
        tx.execute(sa.insert(alert).from_select([*kept, alert.c.receiver, alert.c.service], copies))
    tx.execute(sa.delete(alert).where(*owed))
    return True


def incidents(tx: Connection, events: Collection[Event]) -> Sequence[Any]:
    return tx.execute(sa.select(incident).where(incident.c.event.in_(sorted(events)))).all()


def open_incidents(tx: Connection, name: str, troubles: Mapping[str, Alert], now: datetime) -> None:
    if troubles:
        tx.execute(sa.insert(incident), [_incident(name, key, each, now, None) for key, each in troubles.items()])


def renew_failures(tx: Connection, name: str, failures: Mapping[str, tuple[Alert, datetime, datetime]]) -> None:
    """Each failure comes with its time and its run's date. One in an older run does not lower the bar for recovery."""
    for keys in chunks(failures):
        these = (incident.c.rule == name, incident.c.key.in_(keys))
        dates = {row.key: row.run_date for row in tx.execute(sa.select(incident).where(*these))}
        tx.execute(sa.delete(incident).where(*these))
        own = ((key, *failures[key]) for key in keys)
        rows = [_incident(name, key, each, at, max(date, dates.get(key, date))) for key, each, at, date in own]
        tx.execute(sa.insert(incident), rows)


def end_incidents(db: Database, ended: Sequence[tuple[Any, Alert | None]], now: datetime) -> None:
    """Each row comes with the recovery to tell, if any. One that has had another failure since it was read stays."""
    for start in range(0, len(ended), _ENDED_AT_ONCE):
        with db.write() as tx:
            for row, news in ended[start : start + _ENDED_AT_ONCE]:
                was_there = tx.execute(_END, {"rule": row.rule, "key": row.key, "since": row.since}).rowcount
                if was_there and news and (rule := db.settings.alerts.get(row.rule)) and rule.recovery:
                    add(tx, row.rule, rule, [news._replace(is_recovery=True)], now)


def forget_unwatched(tx: Connection, rules: Mapping[str, Rule]) -> None:
    """Drop the incidents that no rule asks about any longer."""
    watched = ((incident.c.rule == name) & incident.c.event.in_(sorted(rule.events)) for name, rule in rules.items())
    tx.execute(sa.delete(incident).where(~sa.or_(sa.false(), *watched)))


def _incident(name: str, key: str, about: Alert, since: datetime, run_date: datetime | None) -> dict[str, Any]:
    return dict(zip(_OF_INCIDENT, about, strict=False), rule=name, key=key, since=since, run_date=run_date)


def _in(line: Line) -> tuple[sa.ColumnElement[bool], ...]:
    return alert.c.rule == line[0], alert.c.receiver == line[1]


def _update(tx: Connection, ids: Collection[int], **values: Any) -> None:
    for chunk in chunks(ids):
        tx.execute(sa.update(alert).where(alert.c.id.in_(chunk), _IS_PENDING).values(values))
