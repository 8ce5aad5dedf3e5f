"""The alerts that were sent, wait for their turn or cannot be sent."""

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.model.alert_text import headline
from orchestrator.model.alerts import Alert, Delivery
from orchestrator.queries.paging import Page, Slice, equal, fetch
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.alerts import as_alert
from orchestrator.store.schema import alert

_IS_PENDING = alert.c.state == Delivery.PENDING
_LINE = alert.c["rule", "receiver"]
_FAILING_LINES = sa.select(*_LINE).where(_IS_PENDING, alert.c.error.is_not(None)).correlate(None)
_IS_FAILING = _IS_PENDING & sa.tuple_(*_LINE).in_(_FAILING_LINES)
"""An alert that has had no try yet is failing too, if it stands in line behind one that is."""
STANDINGS = {
    "failing": _IS_FAILING,
    "waiting": _IS_PENDING & ~_IS_FAILING,
    "sent": alert.c.state == Delivery.SENT,
    "given up": alert.c.state == Delivery.GIVEN_UP,
}


class Entry(NamedTuple):
    id: int
    created_at: datetime
    rule: str
    service: str
    alert: Alert
    standing: str
    sent_at: datetime | None
    error: str | None

    @property
    def headline(self) -> str:
        return headline(self.alert)


class Blockage(NamedTuple):
    """A receiver to which alerts cannot be sent."""

    rule: str
    service: str
    alerts: int
    since: datetime
    error: str


def page(who: Principal, place: Slice, standing: str | None = None, rule: str | None = None) -> Page[Entry]:
    """The newest comes first."""
    select = sa.select(alert, _IS_FAILING.label("is_failing"))
    select = select.where(*equal(alert.c.rule, rule), *([STANDINGS[standing]] if standing else ()))
    return fetch(who, select, place, [alert.c.id.desc()]).map(_entry)


def blockages(who: Principal) -> list[Blockage]:
    service, since, error = sa.func.max(alert.c.service), sa.func.min(alert.c.created_at), sa.func.max(alert.c.error)
    select = sa.select(alert.c.rule, service, sa.func.count(), since, error).where(_IS_FAILING).group_by(*_LINE)
    return [Blockage(*row) for row in who.rows(select.order_by(alert.c.rule, service))]


def _entry(row: Row) -> Entry:
    standing = row.state if row.state != Delivery.PENDING else "failing" if row.is_failing else "waiting"
    return Entry(row.id, row.created_at, row.rule, row.service, as_alert(row), standing, row.sent_at, row.error)
