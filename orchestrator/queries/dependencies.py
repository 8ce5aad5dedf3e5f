"""The graph across DAGs, what its failures hold up, and how fresh its assets are."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.clock import utcnow
from orchestrator.model import lateness
from orchestrator.model.dependencies import WHOLE_RUN, Dependencies, Edge, Node
from orchestrator.model.roles import Role
from orchestrator.model.spec import AssetRef
from orchestrator.model.states import FAILURES, RunState
from orchestrator.queries import changes, dags
from orchestrator.queries.assets import resolver
from orchestrator.queries.changes import OF_FILES, newest_id
from orchestrator.queries.dag_list import Listed
from orchestrator.queries.paging import unindexed
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.batches import chunks
from orchestrator.store.change_log import Position
from orchestrator.store.schema import (
    asset_alias,
    asset_event,
    audit_log,
    dag,
    dag_asset,
    dag_link,
    dag_run,
    dag_version,
    task_instance,
)

MOST_RANKED = 6
_MOST_EVENTS = 500
"""An asset's rhythm is looked for among this many of its events."""
_MOST_UNDECLARED = 3
"""An alias may stand for a new asset each day. Of those that no DAG names, the graph has only the newest few."""

run, ti, event, alias = dag_run.c, task_instance.c, asset_event.c, asset_alias.c
_USES = sa.select(*dag_asset.c["dag_id", "task_id", "name", "uri", "is_alias"]).join(dag).where(dag.c.is_active)
_LINKS = sa.select(dag_link).join(dag).where(dag.c.is_active)
_WITH_INLETS = sa.select(dag_version.c.spec).join_from(dag, dag_version).where(dag.c.is_active)
_WITH_INLETS = _WITH_INLETS.where(dag_version.c.spec.contains('"inlets":'))
_RESOLVED = sa.select(alias.alias, alias.name, alias.uri).join(dag).where(dag.c.is_active).order_by(alias.id.desc())
_NEWS = sa.select(*OF_FILES, newest_id(audit_log), newest_id(asset_alias))
"""While these stand still, so do the marks, which cost more to read."""
_MARKS = sa.select(
    sa.func.count(),
    sa.func.sum(dag.c.version_id),
    sa.func.sum(dag.c.version_id % 997 * (dag.c.version_id % 991)),  # Two reverts can leave the plain sum as it was.
    newest_id(asset_alias),
).where(dag.c.is_active)
_LAST_FAILED = sa.select(run.id).where(run.state == RunState.FAILED, run.dag_id == dag.c.dag_id, ~run.is_test)
_LAST_FAILED = _LAST_FAILED.order_by(run.sort_date.desc()).limit(1)
_HAS_FAILED = unindexed(ti.state).in_(sorted(FAILURES))
_later = dag_run.alias().c
_IS_SUPERSEDED = sa.exists().where(
    _later.dag_id == run.dag_id, _later.sort_date > run.sort_date, _later.end_date.is_not(None), ~_later.is_test
)
_FAILED_SO_FAR = sa.select(run.dag_id, run.version_id, ti.task_id).join_from(dag_run, task_instance)
_FAILED_SO_FAR = _FAILED_SO_FAR.where(run.state == RunState.RUNNING, ~run.is_test, ~_IS_SUPERSEDED, _HAS_FAILED)
_RUNNING = sa.select(sa.func.count(), sa.func.sum(run.id)).where(run.state == RunState.RUNNING)
_UPDATES = {
    column.name: sa.select(event.created_at, event.partition_key, event.source_run_pk, run.sort_date)
    .outerjoin_from(asset_event, dag_run)
    .where(column == sa.bindparam("key"))
    .order_by(event.id.desc())
    .limit(sa.bindparam("most"))
    for column in (event.name, event.uri)
}
_ALIAS_UPDATES = sa.select(alias.alias, sa.func.max(alias.updated_at)).group_by(alias.alias)


class _Reader(msgspec.Struct):
    task_id: str
    inlets: tuple[AssetRef, ...] = ()


class _Readers(msgspec.Struct):
    """Inlets stand only in the specs, and this much of one is quick to decode."""

    dag_id: str
    tasks: tuple[_Reader, ...] = ()


class Freshness(NamedTuple):
    updated_at: datetime | None = None
    is_stale: bool = False
    partitions: tuple[str, ...] = ()
    """The keys of its latest events, newest first."""


class Holdups(NamedTuple):
    failed: dict[Node, frozenset[str]]
    """These tasks have failed or are blocked, in each DAG's latest run to have ended or in a later one that runs."""
    failing: set[str]
    """These DAGs have such a task in a run that still runs."""
    causes: dict[Node, Node]
    """Each node that is held up has the nearest of those DAGs."""
    worst: list[tuple[Node, int]]
    """These few hold up the most nodes."""

    def stops(self, edge: Edge) -> bool:
        has_failed = edge.source in self.failed and edge.is_cut_by(self.failed[edge.source])
        return edge.is_awaited and edge.target in self.causes and (has_failed or edge.source in self.causes)


def read(who: Principal) -> Dependencies:
    uses, resolved = who.rows(_USES), who.rows(_RESOLVED)
    meant = resolver([*(row for row in uses if not row.is_alias), *resolved])
    assets: dict[Node, AssetRef] = {}

    def node_of(name: str, uri: str, is_alias: bool = False) -> Node:
        ref = AssetRef(name, is_alias=True) if is_alias else meant(name, uri)
        node = Node("alias" if is_alias else "asset", ref.uri or ref.name)
        assets.setdefault(node, ref)
        return node

    edges = []
    for dag_id, task_id, *asset in uses:
        own, node = Node("dag", dag_id), node_of(*asset)
        edges.append(Edge(own, node, "outlet", task_id, (task_id,)) if task_id else Edge(node, own, "schedule"))
    for spec in (msgspec.json.decode(text, type=_Readers) for text in who.column(_WITH_INLETS)):
        edges += (
            Edge(node_of(inlet.name, inlet.uri, inlet.is_alias), Node("dag", spec.dag_id), "inlet", task.task_id)
            for task in spec.tasks
            for inlet in task.inlets
        )
    declared, undeclared = set(assets), Counter[str]()
    for name, *asset in resolved:
        node = node_of(*asset)
        undeclared[name] += node not in declared
        if node in declared or undeclared[name] <= _MOST_UNDECLARED:
            edges.append(Edge(node_of(name, "", True), node, "alias"))
    for dag_id, task_id, link in who.rows(_LINKS):
        own, other = Node("dag", dag_id), Node("dag", link.dag_id)
        is_sensor = link.kind == "sensor"
        edges.append(
            Edge(other, own, link.kind, task_id, link.task_ids)
            if is_sensor
            else Edge(own, other, link.kind, task_id, (task_id,))
        )
    return Dependencies(edges, assets)


def holdups(who: Principal, graph: Dependencies, listed: Mapping[str, Listed]) -> Holdups:
    linked = (listed.get(node.key) for node in graph.sources)
    sources = [each for each in linked if each and each.is_active]
    tasks = defaultdict(set, {each.dag_id: {WHOLE_RUN} for each in sources if each.has_failed})
    for chunk in chunks(list(tasks)):
        latest = who.column(sa.select(_LAST_FAILED.scalar_subquery()).where(dag.c.dag_id.in_(chunk)))
        select = sa.select(run.dag_id, ti.task_id).join_from(dag_run, task_instance).where(ti.run_pk.in_(latest))
        for dag_id, task_id in who.rows(select.where(_HAS_FAILED)):
            tasks[dag_id].add(task_id)
    failing = set()
    for chunk in chunks(each.dag_id for each in sources if each.is_running):
        for dag_id, version_id, task_id in who.rows(_FAILED_SO_FAR.where(run.dag_id.in_(chunk)).distinct()):
            failing.add(dag_id)
            tasks[dag_id] |= {task_id, WHOLE_RUN} if task_id in dags.plan(who, version_id).deciders else {task_id}
    failed = {Node("dag", dag_id): frozenset(tasks[dag_id]) for dag_id in sorted(tasks)}
    causes = graph.held_up(failed)
    nearest = Counter(causes.values()).most_common(MOST_RANKED)
    worst = [(node, len(graph.held_up({node: failed[node]}))) for node, _ in nearest]
    return Holdups(failed, failing, causes, sorted(worst, key=lambda each: -each[1]))


def freshness(who: Principal, graph: Dependencies, nodes: Iterable[Node]) -> dict[Node, Freshness]:
    """DAGs among the nodes are left out."""
    found, now = {}, utcnow()
    for node in filter(graph.assets.__contains__, nodes):
        column = "uri" if graph.assets[node].uri else "name"
        found[node] = _of_asset(who, column, node.key, now) if node.kind == "asset" else Freshness()
    if aliases := [node.key for node in found if node.kind == "alias"]:
        for name, at in who.rows(_ALIAS_UPDATES.where(alias.alias.in_(aliases))):
            found[Node("alias", name)] = Freshness(at)
    return found


def _of_asset(who: Principal, column: str, key: str, now: datetime) -> Freshness:
    rows = who.rows(_UPDATES[column], {"key": key, "most": lateness.USUAL_OF})
    if not rows:
        return Freshness()
    updates = _by_run(rows)
    if len(updates) < len(rows) == lateness.USUAL_OF:
        # Runs send several events each, so ten updates lie further back.
        most = min(len(rows) * lateness.USUAL_OF // (len(updates) - 1), _MOST_EVENTS) if updates[1:] else _MOST_EVENTS
        updates = _by_run(who.rows(_UPDATES[column], {"key": key, "most": most}))[: lateness.USUAL_OF]
    dates = [each.sort_date for each in updates if each.sort_date]
    limit = lateness.stale_after([each.created_at for each in updates], dates)
    partitions = tuple(dict.fromkeys(row.partition_key for row in rows if row.partition_key))
    return Freshness(rows[0].created_at, limit is not None and now > limit, partitions)


def _by_run(events: Iterable[Row]) -> list[Row]:
    """The events of one run, such as those of a mapped task, are one update. Its latest stands for them."""
    latest: dict[object, Row] = {}
    for each in events:
        latest.setdefault(each.source_run_pk or each.created_at, each)
    return list(latest.values())


class KeptGraph:
    """Reading the graph costs as much as there are DAGs, so it is kept until one of them changes."""

    def __init__(self) -> None:
        self._graph: tuple[object, object, Dependencies] | None = None
        self._listed: tuple[object, object, list[str], Mapping[str, Listed]] | None = None
        self._holdups: tuple[Dependencies, object, tuple[Position, Row], Holdups] | None = None

    def graph(self, who: Principal) -> Dependencies:
        news, kept = who.seeing_all().first(_NEWS), self._graph
        if kept is None or kept[0] != news:
            marks = who.first(_MARKS)
            kept = self._graph = (news, marks, kept[2] if kept and kept[1] == marks else read(who))
        return kept[2]

    def listed(self, who: Principal, every: Mapping[str, Listed]) -> Mapping[str, Listed]:
        """Narrow all DAGs to those that they may see. Call `graph` first, since that looks for news."""
        if who.may(Role.VIEWER):
            return every
        news, kept = self._graph and self._graph[0], self._listed
        if kept is None or kept[0] != news or kept[1] is not every:
            seen = kept[2] if kept and kept[0] == news else dags.ids(who)
            kept = self._listed = (news, every, seen, {dag_id: every[dag_id] for dag_id in seen if dag_id in every})
        return kept[3]

    def holdups(self, who: Principal, graph: Dependencies, listed: Mapping[str, Listed]) -> Holdups:
        """`listed` must be the same object only for as long as nothing in it changes."""
        kept, everyone = self._holdups, who.seeing_all()
        marks = changes.in_history(everyone, None)[0], everyone.first(_RUNNING)
        if kept is None or kept[0] is not graph or kept[1] is not listed or kept[2] != marks:
            kept = self._holdups = (graph, listed, marks, holdups(who, graph, listed))
        return kept[3]
