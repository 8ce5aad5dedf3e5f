"""One graph across DAGs: their assets, triggers, sensors and markers, and what a failure holds up."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from flask import current_app, render_template

from orchestrator.errors import NotFound
from orchestrator.model.dependencies import Dependencies, Edge, Node
from orchestrator.model.roles import Rights
from orchestrator.queries import dependencies
from orchestrator.queries.dag_list import DagList, Listed
from orchestrator.queries.dependencies import Freshness, Holdups, KeptGraph
from orchestrator.queries.explain import explain_next_run
from orchestrator.web.access import principal
from orchestrator.web.views import forms, layers, times
from orchestrator.web.views.routing import Pages

pages = Pages("lineage", __name__)

MOST_DRAWN = 80


class Box(NamedTuple):
    name: str
    state: str
    caption: str
    hidden: int
    """This many of its neighbours are not drawn."""


class Line(NamedTuple):
    curve: str
    edges: list[Edge]
    is_held_up: bool


def kept() -> KeptGraph:
    """Those who see the same DAGs share one."""
    rights = principal().rights
    graphs: dict[Rights | None, KeptGraph] = current_app.extensions.setdefault("graphs", {})
    return graphs.setdefault(rights if rights.is_limited else None, KeptGraph())


@pages.live("/lineage", "viewer")
def show() -> str:
    who = principal()
    graph, every = kept().graph(who), current_app.extensions.setdefault("dag_list", DagList()).read(who.seeing_all())
    listed = kept().listed(who, every)
    holdups, chosen = kept().holdups(who, graph, listed), _chosen(graph, listed)
    sheets = forms.paged(_sheets(graph), 1)
    parts = [graph.around(chosen, MOST_DRAWN)] if chosen else next(iter(sheets.rows), [])
    drawn = {node for part in parts for node in part}
    freshness = dependencies.freshness(who, graph, drawn)
    edges: dict[tuple[Node, Node], list[Edge]] = defaultdict(list)
    for edge in (edge for part in parts for node in part for edge in graph.out_of(node) if edge.target in drawn):
        # A line looks like its first edge, and one that nothing waits behind says the least.
        own = edges[edge.source, edge.target]
        own.insert(0 if edge.is_awaited else len(own), edge)
    drawing = layers.draw(parts, edges)
    return render_template(
        "lineage.html",
        graph=graph,
        sheets=sheets,
        found=graph.search(forms.text("q")) if forms.text("q") else None,
        holdups=holdups,
        drawing=drawing,
        size=(layers.WIDTH, layers.HEIGHT),
        boxes={
            node: Box(
                graph.name(node), *_standing(node, listed, freshness, holdups), len(set(graph.neighbours(node)) - drawn)
            )
            for node in drawn
        },
        lines=[Line(drawing.curves[pair], own, any(map(holdups.stops, own))) for pair, own in edges.items()],
        chosen=chosen,
        **(_about(chosen, graph, holdups, listed, freshness) if chosen else {}),
    )


def _chosen(graph: Dependencies, listed: Mapping[str, Listed]) -> Node | None:
    """A DAG that is linked to nothing can be chosen too."""
    if not (written := forms.text("node")):
        return None
    kind, _, key = written.partition(":")
    if kind == "dag" and key in listed:
        return Node("dag", key)
    if written not in graph.nodes:
        raise NotFound("DAG or asset in the lineage called", written)
    return graph.nodes[written]


def _about(
    node: Node, graph: Dependencies, holdups: Holdups, listed: Mapping[str, Listed], freshness: Mapping[Node, Freshness]
) -> dict[str, Any]:
    is_dag = node.kind == "dag" and node.key in listed
    return {
        "is_dag": is_dag,
        "answers": explain_next_run(principal(), node.key, zone=times.zone()) if is_dag else [],
        "fresh": freshness.get(node),
        "behind": list(graph.held_up({node: holdups.failed[node]})) if node in holdups.failed else [],
    }


def _standing(
    node: Node, listed: Mapping[str, Listed], freshness: Mapping[Node, Freshness], holdups: Holdups
) -> tuple[str, str]:
    """Return the state whose shape and colour it gets, and the same in words."""
    if fresh := freshness.get(node):
        if fresh.updated_at is None:
            return "none", "never updated"
        words = " · ".join((times.relative(fresh.updated_at), *fresh.partitions[:1]))
        return ("warning", f"stale · {words}") if fresh.is_stale else ("success", words)
    dag = listed.get(node.key)
    if dag is None or not dag.is_active:
        return "removed", "unknown DAG"
    ended = {None: ("none", "not run yet"), True: ("failed", "last run failed"), False: ("success", "succeeded")}
    state, words = ("running", "running") if dag.is_running else ended[dag.has_failed]
    if node.key in holdups.failing:
        state, words = "failed", "running · a task has failed"
    return state, f"paused · {words}" if dag.is_paused else words


@functools.lru_cache(maxsize=4)
def _sheets(graph: Dependencies) -> list[list[Sequence[Node]]]:
    """Share the graph's unconnected parts out among pages. A part that is too large for one is cut short."""
    sheets: list[list[Sequence[Node]]] = []
    room = 0
    for flow in graph.flows:
        if len(flow) > room:
            sheets.append([])
            room = MOST_DRAWN
        sheets[-1].append(flow[:MOST_DRAWN])
        room -= len(flow)
    return sheets
