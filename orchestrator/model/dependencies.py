"""How DAGs depend on each other: through assets and aliases, and by triggers, sensors and markers."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, islice, zip_longest
from typing import Literal, NamedTuple

from orchestrator.model.spec import AssetRef

EdgeKind = Literal["outlet", "alias", "schedule", "inlet", "trigger", "sensor", "marker"]
WHOLE_RUN = ""
"""Among the failed tasks of a DAG, this says that their run has failed, or is bound to."""


class Node(NamedTuple):
    kind: Literal["dag", "asset", "alias"]
    key: str
    """An asset goes by its URI, or by its name if no DAG gives it one."""

    def __str__(self) -> str:
        return f"{self.kind}:{self.key}"


class Edge(NamedTuple):
    """It leads downstream."""

    source: Node
    target: Node
    kind: EdgeKind
    task_id: str | None = None
    """This task declares it. A sensor's or an inlet's is in the target, and any other's in the source."""
    needs: tuple[str, ...] = ()
    """The target waits for these tasks of the source. If there are none, it waits for the whole source."""

    @property
    def is_awaited(self) -> bool:
        """A marker only passes a clear on, and a task runs whether or not its inlets are fresh."""
        return self.kind not in ("marker", "inlet")

    def is_cut_by(self, failed_tasks: frozenset[str]) -> bool:
        return not failed_tasks.isdisjoint(self.needs or (WHOLE_RUN,))


class Dependencies:
    def __init__(self, edges: Iterable[Edge], assets: Mapping[Node, AssetRef]) -> None:
        self.assets = assets
        self.edges = sorted(set(edges), key=lambda edge: (*edge[:3], edge.task_id or ""))
        self.nodes = {str(node): node for node in sorted({node for edge in self.edges for node in edge[:2]})}
        into, out_of = defaultdict(list), defaultdict(list)
        for edge in self.edges:
            into[edge.target].append(edge)
            out_of[edge.source].append(edge)
        self._into, self._out_of = dict(into), dict(out_of)

    def name(self, node: Node) -> str:
        return str(self.assets.get(node, node.key))

    def into(self, node: Node) -> list[Edge]:
        return self._into.get(node, [])

    def out_of(self, node: Node) -> list[Edge]:
        return self._out_of.get(node, [])

    def neighbours(self, node: Node) -> list[Node]:
        return [*(edge.source for edge in self.into(node)), *(edge.target for edge in self.out_of(node))]

    def around(self, node: Node, most: int) -> list[Node]:
        """Return the node and the nearest of those upstream and downstream, as many of each as there is room for."""
        upstream = _reached([node], lambda each: (edge.source for edge in self.into(each)))
        downstream = _reached([node], lambda each: (edge.target for edge in self.out_of(each)))
        by_turns = (each for pair in zip_longest(downstream, upstream) for each in pair if each)
        return list(islice(dict.fromkeys(islice(by_turns, 2 * most)), most))

    def held_up(self, failed: Mapping[Node, frozenset[str]]) -> dict[Node, Node]:
        """Given DAGs with their failed and blocked tasks, return all that lies behind those, with the nearest DAG."""
        causes: dict[Node, Node] = {}
        edges = ((edge, node) for node, tasks in failed.items() for edge in self.out_of(node) if edge.is_cut_by(tasks))
        pending = deque(edges)
        while pending:
            edge, cause = pending.popleft()
            if edge.is_awaited and edge.target not in causes and edge.target != cause:
                causes[edge.target] = cause
                pending.extend((onward, cause) for onward in self.out_of(edge.target))
        return causes

    @cached_property
    def sources(self) -> list[Node]:
        """These DAGs have something downstream."""
        return [node for node in self._out_of if node.kind == "dag"]

    @cached_property
    def flows(self) -> list[list[Node]]:
        """Return the unconnected parts, largest first. Each begins with a node that has nothing upstream, if any."""
        found, seen = [], set[Node]()
        for node in sorted(self.nodes.values(), key=lambda node: node in self._into):
            if node not in seen:
                found.append(list(_reached([node], self.neighbours)))
                seen.update(found[-1])
        return sorted(found, key=len, reverse=True)

    @cached_property
    def texts(self) -> list[tuple[Node, str]]:
        """Each node has the text that a search looks in. They stand by name."""
        named = ((node, f"{self.name(node)}\n{node.key}".casefold()) for node in self.nodes.values())
        return sorted(named, key=lambda pair: pair[1])

    @cached_property
    def listed_assets(self) -> list[Node]:
        return [node for node, _ in self.texts if self.is_declared_asset(node)]

    def is_declared_asset(self, node: Node) -> bool:
        """A DAG updates it or waits for it. It is not only read, nor one that a task has come up with as it ran."""
        kinds = {edge.kind for edge in chain(self.out_of(node), self.into(node))} - {"inlet"}
        return node.kind != "dag" and bool(kinds if node.kind == "alias" else kinds - {"alias"})

    def search(self, words: str) -> list[Node]:
        texts = self.texts
        for word in words.casefold().split():
            texts = [pair for pair in texts if word in pair[1]]
        return [node for node, _ in texts]


def _reached(starts: list[Node], onward: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Yield the nearest first."""
    seen, pending = set(starts), deque(starts)
    while pending:
        yield (node := pending.popleft())
        for other in onward(node):
            if other not in seen:
                seen.add(other)
                pending.append(other)
