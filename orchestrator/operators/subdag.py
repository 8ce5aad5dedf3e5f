"""SubDagOperator, whose DAG runs as a group of its parent's tasks."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

from orchestrator.model.rules import TriggerRule
from orchestrator.model.states import FAILURES, TaskState
from orchestrator.operators.empty import EmptyOperator
from orchestrator.sdk.context import Context
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.dependencies import add_edge
from orchestrator.sdk.exceptions import AirflowFailException, AirflowSkipException, InvalidDefinition
from orchestrator.sdk.groups import TaskGroup
from orchestrator.sdk.mapped import MappedOperator
from orchestrator.sdk.operator import BaseOperator

_NO_ALERTS: dict[str, Any] = dict.fromkeys(("on_execute_callback", "on_success_callback", "on_skipped_callback", "sla"))


class SkippedStatePropagationOptions(Enum):
    """This says how many of a sub-DAG's last tasks must be skipped for its operator to be skipped too."""

    ALL_LEAVES = 1
    ANY_LEAF = 2


class SubDagOperator(BaseOperator):
    """This moves the tasks of `subdag` into the parent as `<task_id>.<their id>`, and ends as their run would.

    upstream >> subdag_start >> the tasks >> subdag_end >> this task >> downstream
    """

    ui_color = "#555"
    ui_fgcolor = "#fff"

    def __init__(
        self,
        *,
        subdag: DAG,
        conf: Mapping[str, Any] | None = None,
        propagate_skipped_state: SkippedStatePropagationOptions | None = None,
        executor: Any = None,
        mode: str = "poke",
        poke_interval: float = 60,
        **kwargs: Any,
    ) -> None:
        """`executor`, `mode` and `poke_interval` say how Airflow watches a second run, and here there is none."""
        super().__init__(**kwargs)
        if conf:
            raise InvalidDefinition(f"{self.task_id!r} has a conf, but its tasks see their parent's run. Use params.")
        if subdag.parent_dag:
            raise InvalidDefinition(f"The DAG {subdag.dag_id!r} already belongs to another SubDagOperator.")
        self.subdag = subdag
        self.propagate_skipped_state = propagate_skipped_state
        subdag.validate()
        tasks, first, last = subdag.tasks, subdag.roots, subdag.leaves
        self._outcome_tasks = subdag.task_group.leaves
        group = self._take_in(subdag)
        self._start = self._gate("subdag_start", group, self.trigger_rule, waits_for_past=self.depends_on_past)
        end = self._gate("subdag_end", group, TriggerRule.ALL_DONE)
        self.trigger_rule = TriggerRule.ALL_SUCCESS
        self._start >> first
        [self._start, *last] >> end
        add_edge(self._start, self)
        add_edge(end, self)
        if any(task.trigger_rule is not TriggerRule.ALL_SUCCESS for task in tasks):
            for task in tasks:
                self._hold_back(task)

    @property
    def roots(self) -> Sequence[BaseOperator]:
        return [self._start]

    @property
    def leaves(self) -> Sequence[BaseOperator]:
        return [self]

    def execute(self, context: Context) -> Any:
        instances = context["dag_run"].instances_of(tuple(task.task_id for task in self._outcome_tasks))
        if failed := sorted({ti.task_id for ti in instances if ti.state in FAILURES}):
            raise AirflowFailException(f"The sub-DAG failed: {', '.join(failed)} did not succeed.")
        if self.propagate_skipped_state and instances:
            judge = any if self.propagate_skipped_state is SkippedStatePropagationOptions.ANY_LEAF else all
            if judge(ti.state is TaskState.SKIPPED for ti in instances):
                raise AirflowSkipException("The last tasks of the sub-DAG were skipped.")

    def _take_in(self, subdag: DAG) -> TaskGroup:
        dag, prefix = self.dag, f"{self.task_id}."
        assert self.task_group
        name = self.task_id.removeprefix(self.task_group.child_id(""))
        group = TaskGroup(f"{name}.subdag", prefix_group_id=False, parent_group=self.task_group)
        group.label = name
        self._move(subdag.task_group, group, prefix)
        for before, labels in subdag.edge_info.items():
            dag.edge_info[prefix + before] = {prefix + after: label for after, label in labels.items()}
        inner = {subdag.dag_id: "", **subdag.subdag_prefixes}
        dag.subdag_prefixes.update({dag_id: prefix + rest for dag_id, rest in inner.items()})
        dag.user_defined_macros = {**(subdag.user_defined_macros or {}), **(dag.user_defined_macros or {})}
        dag.user_defined_filters = {**(subdag.user_defined_filters or {}), **(dag.user_defined_filters or {})}
        folders = [*(dag.template_searchpath or ()), subdag.folder, *(subdag.template_searchpath or ())]
        dag.template_searchpath = list(dict.fromkeys(folders))
        subdag.parent_dag = dag
        return group

    def _move(self, source: TaskGroup, target: TaskGroup, prefix: str) -> None:
        members, source.children = list(source.children.values()), {}
        for member in members:
            if isinstance(member, TaskGroup):
                member.group_id = name = prefix + member.node_id
                member.dag, member.parent_group = self.dag, target
                self.dag.task_group_dict[name] = target.children[name] = member
                self._move(member, member, prefix)
                continue
            member.task_id = prefix + member.task_id
            member.subdag_id = member.subdag_id or self.subdag.dag_id
            member.upstream_task_ids = {prefix + name for name in member.upstream_task_ids}
            member.downstream_task_ids = {prefix + name for name in member.downstream_task_ids}
            member.start_date, member.end_date = self.start_date, self.end_date
            member._dag, member.task_group = None, target
            self.dag.add_task(member)

    def _gate(self, name: str, group: TaskGroup, rule: TriggerRule, waits_for_past: bool = False) -> EmptyOperator:
        return EmptyOperator(
            task_id=f"{self.task_id}.{name}",
            task_group=group,
            trigger_rule=rule,
            depends_on_past=False,
            wait_for_downstream=waits_for_past,
            start_date=self.start_date,
            end_date=self.end_date,
            **_NO_ALERTS,
        )

    def _hold_back(self, task: BaseOperator) -> None:
        """A lenient trigger rule inside must not start work in a sub-DAG that was itself never started."""
        own_hook: Callable[[Context], Any] | None = task._pre_execute_hook

        def unless_never_started(context: Context) -> None:
            if context["dag_run"].get_task_instance(self._start.task_id).state is not TaskState.SUCCESS:
                raise AirflowSkipException(f"The sub-DAG {self.task_id} was not started.")
            if own_hook:
                own_hook(context)

        task._pre_execute_hook = unless_never_started
        if isinstance(task, MappedOperator):
            task.partial_kwargs["pre_execute"] = unless_never_started
