"""What `orch alerts test` does."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.alerting import heartbeat, process, receivers
from orchestrator.errors import NotFound, UserError
from orchestrator.model.alert_text import Message
from orchestrator.model.alerts import DagLabels, Event
from orchestrator.model.roles import Role
from orchestrator.model.wording import counted
from orchestrator.queries.principal import Principal
from orchestrator.store.schema import dag


class Trial(NamedTuple):
    rule: str | None
    service: str
    dags: int | None
    """The rule chooses this many."""
    idle_entries: Sequence[str] = ()
    """These patterns and tags of the rule fit no DAG."""
    error: str | None = None


def try_rules(who: Principal, names: Sequence[str]) -> list[Trial]:
    """Send a message to each receiver of these rules. Without names, try all of them and the heartbeat URL."""
    who.require(Role.ADMIN)
    for name in names:
        if name not in who.settings.alerts:
            raise NotFound("alert rule", name, who.settings.alerts)
    process.check(who.settings)
    if not process.is_wanted(who.settings):
        raise UserError("There is no alert rule. Add a section like [alert.failures], with the options on and to.")
    with ThreadPoolExecutor(16) as threads:
        return list(threads.map(lambda each: _attempt(*each), _plan(who, names)))


def _plan(who: Principal, names: Sequence[str]) -> Iterator[tuple[Trial, Callable[[], None]]]:
    settings = who.settings
    dags = [DagLabels(*row) for row in who.rows(sa.select(*dag.c[DagLabels._fields]).where(dag.c.is_active))]
    for name in dict.fromkeys(names or settings.alerts):
        rule = settings.alerts[name]
        count, events = sum(map(rule.chooses, dags)), ", ".join(each for each in Event if each in rule.events)
        text = f"{who.name} has tried this rule. Nothing is wrong. It tells of {events}, for {counted(count, 'DAG')}."
        link = f"{settings.webserver.base_url.rstrip('/')}/alerts"
        message = Message(f"orch: a test of [alert.{name}]", [f"{text}\n{link}"], is_good_news=True)
        idle = rule.idle_entries(dags)
        for receiver in rule.receivers:
            yield Trial(name, receiver.service, count, idle), partial(receivers.send, who.db, receiver, message)
    if not names and (url := settings.scheduler.heartbeat_url):
        yield Trial(None, "heartbeat", None), partial(heartbeat.call, url)


def _attempt(trial: Trial, send: Callable[[], None]) -> Trial:
    try:
        send()
    except UserError as error:
        return trial._replace(error=str(error))
    return trial
