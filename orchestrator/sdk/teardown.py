"""`with setup >> teardown:`, which puts the tasks made in the block between the two."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from orchestrator.sdk import scope
from orchestrator.sdk.dependencies import Node, Nodes, as_nodes, connect
from orchestrator.sdk.exceptions import InvalidDefinition

if TYPE_CHECKING:
    from orchestrator.sdk.operator import BaseOperator


class Bracket:
    def __init__(self, ends: Iterable[Node]) -> None:
        tasks = [task for node in ends for task in node.roots]
        if not all(task.is_setup or task.is_teardown for task in tasks):
            raise InvalidDefinition("Only a setup or a teardown task can open a `with` block.")
        self.setups = [task for task in tasks if task.is_setup] or [
            before for task in tasks for before in task.upstream_list if before.is_setup
        ]
        self.teardowns = [task for task in tasks if task.is_teardown] or [
            after for task in tasks for after in task.downstream_list if after.is_teardown
        ]
        self.members: dict[str, BaseOperator] = {}

    def add_task(self, task: Nodes) -> None:
        """Take in a task that was made before the block."""
        self.members.update((member.task_id, member) for node in as_nodes(task) for member in node.roots)

    def __enter__(self) -> Self:
        scope.brackets.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.brackets.pop()
        ends = [*self.setups, *self.teardowns]
        for task in ends:
            self.members.pop(task.task_id, None)
        inside = self.members.keys()
        connect(self.setups, [task for task in self.members.values() if inside.isdisjoint(task.upstream_task_ids)])
        connect([task for task in self.members.values() if inside.isdisjoint(task.downstream_task_ids)], self.teardowns)
        if scope.brackets:
            scope.brackets[-1].add_task([*ends, *self.members.values()])


class OpensBracket(Node):
    def __enter__(self) -> Bracket:
        return Bracket([self]).__enter__()

    def __exit__(self, *error: object) -> None:
        scope.brackets[-1].__exit__(*error)
