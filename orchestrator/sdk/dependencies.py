"""Edges between tasks: `>>`, `<<`, labels and the chaining functions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

from orchestrator.sdk.exceptions import InvalidArguments, InvalidDefinition

if TYPE_CHECKING:
    from orchestrator.sdk.groups import TaskGroup
    from orchestrator.sdk.operator import BaseOperator

    End: TypeAlias = "BaseOperator | Passthrough"

Other = TypeVar("Other", bound="Nodes")


class Node:
    """A node is whatever can stand beside `>>`: a task, a task's output, a group or a label."""

    @property
    def roots(self) -> Sequence[BaseOperator]:
        """Return the tasks that an edge into this node arrives at."""
        raise NotImplementedError

    @property
    def leaves(self) -> Sequence[BaseOperator]:
        """Return the tasks that an edge out of this node starts from."""
        return self.roots

    @property
    def passthroughs(self) -> Sequence[Passthrough]:
        return ()

    def note_downstream(self, other: Node) -> None:
        """This is called for each node that is put directly after this one."""

    def set_downstream(self, task_or_task_list: Nodes, edge_modifier: EdgeModifier | None = None) -> None:
        connect([self], as_nodes(task_or_task_list), edge_modifier)

    def set_upstream(self, task_or_task_list: Nodes, edge_modifier: EdgeModifier | None = None) -> None:
        connect(as_nodes(task_or_task_list), [self], edge_modifier)

    def __rshift__(self, other: Other) -> Other:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: Other) -> Other:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Nodes) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Nodes) -> Self:
        self.set_downstream(other)
        return self


Nodes = Node | Iterable[Node]


class Passthrough:
    """A passthrough stands for a group that has no work, so what follows the group waits for what precedes it."""

    def __init__(self, task_group: TaskGroup) -> None:
        self.task_group = task_group
        self.before: list[End] = []
        self.after: list[End] = []


class EdgeModifier(Node):
    """A label is shown on the edges that pass through it: `check >> Label("no errors") >> publish`."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.before: list[Node] = []
        self.after: list[Node] = []

    @property
    def roots(self) -> Sequence[BaseOperator]:
        return [task for node in self.after for task in node.roots]

    @property
    def leaves(self) -> Sequence[BaseOperator]:
        return [task for node in self.before for task in node.leaves]


Label = EdgeModifier


def as_nodes(given: Any) -> list[Node]:
    if isinstance(given, Node):
        return [given]
    nodes = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for node in nodes:
        if not isinstance(node, Node):
            hint = " Call it first, as in `my_task()`." if callable(node) else ""
            raise InvalidArguments(f"Only tasks, groups and labels can depend on each other, not {node!r}.{hint}")
    return nodes


def connect(upstream: Sequence[Node], downstream: Sequence[Node], modifier: EdgeModifier | None = None) -> None:
    # Both ends are found first, because a new edge inside a group changes that group's roots and leaves.
    ends = [(node, _entries(node)) for node in downstream]
    for before, exits in [(node, _exits(node)) for node in upstream]:
        for after, entries in ends:
            before.note_downstream(after)
            first, second, label = exits, entries, modifier.label if modifier else None
            if isinstance(before, EdgeModifier):
                before.after.append(after)
                first, label = (
                    [end for node in before.before for end in _exits(_node_or_its_group(node, entries))],
                    before.label,
                )
            if isinstance(after, EdgeModifier):
                after.before.append(before)
                second, label = (
                    [end for node in after.after for end in _entries(_node_or_its_group(node, exits))],
                    after.label,
                )
            for start, end in product(first, second):
                _add_edges(start, end, label)


def _entries(node: Node) -> list[End]:
    return [*node.roots, *node.passthroughs]


def _exits(node: Node) -> list[End]:
    return [*node.leaves, *node.passthroughs]


def _add_edges(start: End, end: End, label: str | None) -> None:
    """A passthrough remembers both its sides, so the statements around it may come in any order."""
    if isinstance(start, Passthrough):
        start.after.append(end)
    if isinstance(end, Passthrough):
        end.before.append(start)
    for before, after in product(tasks_at(start, upstream=True), tasks_at(end, upstream=False)):
        add_edge(before, after, label)


def tasks_at(end: End, *, upstream: bool) -> list[BaseOperator]:
    """Return a task itself, or the nearest tasks on one side of a passthrough."""
    if not isinstance(end, Passthrough):
        return [end]
    found: list[End] = [end]
    seen = {id(end)}
    for each in found:
        for other in (each.before if upstream else each.after) if isinstance(each, Passthrough) else ():
            if id(other) not in seen:
                seen.add(id(other))
                found.append(other)
    return [each for each in found if not isinstance(each, Passthrough)]


def _node_or_its_group(node: Node, others: Sequence[End]) -> Node:
    """As in Airflow, a labelled edge that leaves a task's group is drawn from the whole group."""
    group: TaskGroup | None = getattr(getattr(node, "operator", node), "task_group", None)
    if group is None or group.is_root or hasattr(node, "children") or any(map(group.has_task, others)):
        return node
    return group


def add_edge(before: BaseOperator, after: BaseOperator, label: str | None = None) -> None:
    dag = before.get_dag() or after.get_dag()
    if dag is None:
        raise InvalidDefinition(
            f"Neither {before.task_id!r} nor {after.task_id!r} is in a DAG. "
            "Create them inside `with DAG(...)`, or pass `dag=`."
        )
    before.dag = after.dag = dag
    before.downstream_task_ids.add(after.task_id)
    after.upstream_task_ids.add(before.task_id)
    if label:
        dag.set_edge_info(before.task_id, after.task_id, {"label": label})


def chain(*tasks: Nodes) -> None:
    """Link each step to the next. Two lists side by side are linked item by item."""
    for before, after in pairwise(tasks):
        upstream, downstream = as_nodes(before), as_nodes(after)
        if isinstance(before, Node) or isinstance(after, Node):
            connect(upstream, downstream)
        elif len(upstream) == len(downstream):
            for one, other in zip(upstream, downstream, strict=True):
                connect([one], [other])
        else:
            raise InvalidDefinition(
                f"chain() links lists item by item, but these have {len(upstream)} and {len(downstream)} items. "
                "chain_linear() links every item to every other."
            )


def chain_linear(*elements: Nodes) -> None:
    """Link everything in each step to everything in the next."""
    for before, after in pairwise(map(as_nodes, elements)):
        connect(before, after)


def cross_downstream(from_tasks: Nodes, to_tasks: Nodes) -> None:
    chain_linear(from_tasks, to_tasks)
