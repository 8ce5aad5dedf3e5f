"""Troubles that hold for a while. Each is found by the query that the pages use, and told as it begins and ends."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

import sqlalchemy as sa

from orchestrator.clock import utcnow
from orchestrator.files.logs import page_of
from orchestrator.model import zones
from orchestrator.model.alerts import Alert, DagLabels, Event, Rule, key_of
from orchestrator.model.code import CodeRef
from orchestrator.model.dependencies import Dependencies, Node
from orchestrator.model.lateness import GRACE
from orchestrator.model.roles import Role
from orchestrator.model.states import RunState, TaskState
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import dependencies, files, teams
from orchestrator.queries.overview import late, waiting
from orchestrator.queries.overview.period import DEFAULT_LENGTH, Period
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.store import alerts
from orchestrator.store.batches import chunks
from orchestrator.store.database import Database
from orchestrator.store.schema import dag, dag_run, holdup, task_instance

_EVERYTHING = Slice(1_000_000)
_PAST = "past:"
"""The key of a trouble that is over when it is found, such as a missed tick, begins so. It has no recovery."""
_LABELS = sa.select(dag.c.dag_id, dag.c.team, dag.c.tags, dag.c.file)
_UNCLAIMED = (
    sa.select(dag_run.c.dag_id, sa.func.count(), sa.func.max(holdup.c.cause))
    .select_from(task_instance.join(dag_run).outerjoin(holdup, holdup.c.token == task_instance.c.token))
    .where(task_instance.c.state == TaskState.QUEUED, task_instance.c.queued_at < sa.bindparam("cutoff"))
    .group_by(dag_run.c.dag_id)
)


class Trouble(NamedTuple):
    key: str
    alert: Alert
    dag_ids: Sequence[str] = ()
    """A rule that chooses any of these hears of it. Without any, it is about the code of the alert's team."""
    path: str | None = None
    is_in_doubt: bool = False
    """It begins no incident, and ends none."""


Source = Callable[[Principal], Iterator[Trouble]]


def look(db: Database, events: Collection[Event], source: Source) -> None:
    who, rules = Principal(db, "alerter", Role.VIEWER), db.settings.alerts
    with who.one_connection(), who.read() as tx:
        known = {(row.rule, row.key): row for row in alerts.incidents(tx, events)}
        found = {each.key: each for each in source(who)}
        begun = [
            (name, each)
            for name, rule in rules.items()
            for each in found.values()
            if each.alert.event in rule.events and (name, each.key) not in known and not each.is_in_doubt
        ]
        dags = _Dags(who, [each for _, each in begun])
    fresh: dict[str, dict[str, Alert]] = defaultdict(dict)
    for name, each in begun:
        if alert := dags.alert_for(rules[name], each):
            fresh[name][each.key] = alert
    for name, own in fresh.items():
        with db.write() as tx:
            alerts.open_incidents(tx, name, own, now := utcnow())
            alerts.add(tx, name, rules[name], own.values(), now)
    gone = (row for row in known.values() if row.key not in found)
    ended = [(row, None if row.key.startswith(_PAST) else alerts.as_alert(row)) for row in gone]
    alerts.end_incidents(db, ended, utcnow())


class _Dags:
    """The DAGs that some troubles concern."""

    def __init__(self, who: Principal, troubles: Sequence[Trouble]) -> None:
        named = {dag_id for each in troubles for dag_id in each.dag_ids}
        rows = [row for ids in chunks(named) for row in who.rows(_LABELS.where(dag.c.dag_id.in_(ids)))]
        self._by_id = {row.dag_id: DagLabels(*row[:3]) for row in rows}
        self._by_code = defaultdict(list)
        if owners := sorted({each.alert.team for each in troubles if not each.dag_ids}):
            for row in who.rows(_LABELS.where(dag.c.team.in_(owners), dag.c.is_active)):
                for place in ((row.team, None), (row.team, row.file)):
                    self._by_code[place].append(DagLabels(*row[:3]))

    def alert_for(self, rule: Rule, trouble: Trouble) -> Alert | None:
        """A file that has never defined a DAG could hold any of its team's."""
        if not trouble.dag_ids:
            team = trouble.alert.team
            concerned = self._by_code[team, trouble.path] or self._by_code[team, None]
            return trouble.alert if rule.chooses_code(team, concerned) else None
        chosen = next(filter(rule.chooses, filter(None, map(self._by_id.get, trouble.dag_ids))), None)
        return chosen and trouble.alert._replace(dag_id=chosen.dag_id, team=chosen.team)


def _of_dag(event: Event, dag_id: str, subject: str, page: str, cause: str, *names: object) -> Trouble:
    return Trouble(key_of(event, dag_id, *names), Alert(event, subject, page, NO_TEAM, cause=cause), [dag_id])


def _period(who: Principal) -> Period:
    return Period.of(DEFAULT_LENGTH, None, zones.zone(who.settings.core.default_timezone))


def _delays(who: Principal) -> Iterator[Trouble]:
    """A run that has started late is no news by then."""
    for each in late.page(who, _period(who), _EVERYTHING).rows:
        dag_id, run_id = each.subject[:2]
        page = page_of(dag_id, run_id)
        if each.kind in (late.Kind.SLOW, late.Kind.DEADLINE):
            trouble = _of_dag(Event.RUN_LATE, dag_id, f"The run {run_id} of {dag_id}", page, each.text, run_id)
        elif each.kind in (late.Kind.OVERDUE, late.Kind.MISSED):
            trouble = _of_dag(Event.RUN_NOT_STARTED, dag_id, dag_id, page, each.text)
        else:
            continue
        if each.kind in (late.Kind.DEADLINE, late.Kind.MISSED):
            key = key_of(trouble.alert.event, trouble.key, each.since.timestamp())
            trouble = trouble._replace(key=_PAST + key[len(_PAST) :])
        yield trouble


def _waits(who: Principal) -> Iterator[Trouble]:
    for each in waiting.read(who, _period(who), _EVERYTHING, by_state=True).page.rows:
        dag_id, run_id, *_ = place = each.subject[:4]
        if each.is_question:
            subject = f"{dag_id}.{each.subject.name} in {run_id}"
            names = (*place, each.since.timestamp())
            yield _of_dag(Event.APPROVAL_WAITING, dag_id, subject, page_of(*place), each.text, *names)
        else:
            event = Event.RUN_NOT_STARTED if each.subject.state == RunState.QUEUED else Event.RUN_STUCK
            yield _of_dag(event, dag_id, dag_id, page_of(dag_id, run_id), f"{run_id}: {each.text}")


def _delays_and_waits(who: Principal) -> Iterator[Trouble]:
    """A run that has not started may be found by either, so they are one source."""
    wanted = {event for rule in who.settings.alerts.values() for event in rule.events}
    if wanted & {Event.RUN_NOT_STARTED, Event.RUN_STUCK, Event.APPROVAL_WAITING}:
        yield from _waits(who)
    if wanted & {Event.RUN_NOT_STARTED, Event.RUN_LATE}:
        yield from _delays(who)


def _stale_assets(who: Principal) -> Iterator[Trouble]:
    graph = dependencies.read(who)
    for node, freshness in dependencies.freshness(who, graph, graph.assets).items():
        if freshness.is_stale and freshness.updated_at and (dag_ids := _users_of(graph, node)):
            cause = f"It was last updated at {_period(who).clock(freshness.updated_at)}, far longer ago than is usual."
            page = f"/lineage?{urlencode({'node': str(node)})}"
            alert = Alert(Event.ASSET_STALE, f"The asset {graph.name(node)}", page, NO_TEAM, cause=cause)
            yield Trouble(key_of(Event.ASSET_STALE, node.key), alert, dag_ids)


def _users_of(graph: Dependencies, asset: Node) -> list[str]:
    """Those that update it, by its name or through an alias, come before those that are scheduled on it."""
    above = [edge.source for edge in graph.into(asset)]
    above += [edge.source for alias in above if alias.kind == "alias" for edge in graph.into(alias)]
    return [node.key for node in (*above, *(edge.target for edge in graph.out_of(asset))) if node.kind == "dag"]


def _broken_code(who: Principal) -> Iterator[Trouble]:
    for file in files.broken(who):
        cause = f"Line {file.error.line}: {file.error.message}" if file.error.line else file.error.message
        name = CodeRef(file.team, path=file.path).name
        alert = Alert(Event.IMPORT_ERROR, name, "/import-errors", file.team, cause=cause)
        yield Trouble(key_of(Event.IMPORT_ERROR, file.team, file.path), alert, path=file.path)
    for remote in teams.in_trouble(who):
        cause = " ".join(remote.troubles)
        alert = Alert(Event.GIT_ERROR, f"The code of {remote.team}", "/teams", remote.team, cause=cause)
        yield Trouble(key_of(Event.GIT_ERROR, remote.team), alert)


def _unserved_queues(who: Principal) -> Iterator[Trouble]:
    """A new leader does not know the cause at once, which must not pass for a recovery."""
    for dag_id, count, cause in who.rows(_UNCLAIMED, {"cutoff": utcnow() - GRACE}):
        text = f"{cause} Tasks that wait: {count:,}."
        yield _of_dag(Event.QUEUE_UNSERVED, dag_id, dag_id, page_of(dag_id), text)._replace(is_in_doubt=not cause)


SOURCES: dict[tuple[Event, ...], Source] = {
    (Event.RUN_LATE, Event.RUN_NOT_STARTED, Event.RUN_STUCK, Event.APPROVAL_WAITING): _delays_and_waits,
    (Event.ASSET_STALE,): _stale_assets,
    (Event.IMPORT_ERROR, Event.GIT_ERROR): _broken_code,
    (Event.QUEUE_UNSERVED,): _unserved_queues,
}
