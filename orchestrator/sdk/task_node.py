"""A task's place in its DAG: its id, group and edges, and whether it is a setup or a teardown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self, cast

from orchestrator.model.rules import TriggerRule
from orchestrator.model.spec import Length
from orchestrator.sdk.dependencies import Nodes, as_nodes
from orchestrator.sdk.exceptions import InvalidDefinition
from orchestrator.sdk.setup_teardown import OpensSetupTeardown

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG
    from orchestrator.sdk.groups import MappedTaskGroup, TaskGroup
    from orchestrator.sdk.operator import BaseOperator


class TaskNode(OpensSetupTeardown):
    task_id: str
    trigger_rule: TriggerRule
    upstream_task_ids: set[str]
    downstream_task_ids: set[str]
    task_group: TaskGroup | None = None
    _dag: DAG | None = None

    subdag_id: str | None = None
    """If a SubDagOperator has moved the task into a parent DAG, this is the DAG that it was written for."""

    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    is_mapped = False
    is_mapped_over = False
    """When this is true, other tasks have an instance for each item of this one's return value."""

    @property
    def dag(self) -> DAG:
        if self._dag is None:
            raise InvalidDefinition(f"The task {self.task_id!r} is in no DAG yet.")
        return self._dag

    @dag.setter
    def dag(self, dag: DAG) -> None:
        if dag is not self._dag:
            dag.add_task(cast("BaseOperator", self))

    def get_dag(self) -> DAG | None:
        return self._dag

    def has_dag(self) -> bool:
        return self._dag is not None

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else "adhoc_airflow"

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def roots(self) -> Sequence[BaseOperator]:
        return [cast("BaseOperator", self)]

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=False)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[name] for name in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        """Return the ids of all tasks upstream, or all downstream, however far."""
        return self._dag.reachable_from([self.task_id], upstream) if self._dag else set()

    def get_flat_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[name] for name in sorted(self.get_flat_relative_ids(upstream))]

    def get_closest_mapped_task_group(self) -> MappedTaskGroup | None:
        return self.task_group.closest_mapped() if self.task_group else None

    def get_needs_expansion(self) -> bool:
        return self.is_mapped or self.get_closest_mapped_task_group() is not None

    def expansion(self) -> Length | None:
        """Tell how many instances the task has in a run, if it is mapped or in a mapped group."""
        group = self.get_closest_mapped_task_group()
        return group.expand_input.length() if group else None

    def as_setup(self) -> Self:
        if self.is_teardown:
            raise InvalidDefinition(f"{self.task_id!r} is a teardown, and cannot be a setup as well.")
        self.is_setup = True
        return self

    def as_teardown(self, *, setups: Nodes | None = None, on_failure_fail_dagrun: bool | None = None) -> Self:
        """Make the task a teardown, which runs once the tasks before it have ended, if one of its setups succeeded."""
        if self.is_setup:
            raise InvalidDefinition(f"{self.task_id!r} is a setup, and cannot be a teardown as well.")
        self.is_teardown = True
        self.trigger_rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
        if on_failure_fail_dagrun is not None:
            self.on_failure_fail_dagrun = on_failure_fail_dagrun
        for node in as_nodes(setups or ()):
            self.set_upstream([task.as_setup() for task in node.roots])
        return self
