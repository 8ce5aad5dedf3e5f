"""A spec with the indexes that make each decision cheap."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property

from orchestrator.model.spec import DagDates, DagSpec, TaskSpec
from orchestrator.model.states import RunType


class Plan:
    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec
        self.tasks = {task.task_id: task for task in spec.tasks}
        self.downstream = {task.task_id: task.downstream for task in spec.tasks}
        self.upstream: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        for task in spec.tasks:
            for child in task.downstream:
                self.upstream[child].append(task.task_id)

    def task_or_blank(self, task_id: str) -> TaskSpec:
        """A try of a task that an edit has removed goes on, and holds its slots, under the default settings."""
        return self.tasks.get(task_id) or TaskSpec(task_id=task_id, operator="")

    def partition_rules(self, version_id: int) -> str | None:
        """This changes whenever the DAG's waiting events must be mapped again. It is None if it maps none."""
        if not (rules := self.spec.partitioning) or not rules.assets:
            return None
        # Any line of the file may decide what an author's own mapper does.
        return f"version {version_id}" if rules.is_custom else self._digest_of_mappers

    @cached_property
    def _digest_of_mappers(self) -> str:
        return hashlib.sha256(repr((self.spec.assets, self.spec.partitioning)).encode()).hexdigest()

    def descendants(self, task_ids: Iterable[str]) -> set[str]:
        return _reachable(task_ids, self.downstream)

    def ancestors(self, task_ids: Iterable[str]) -> set[str]:
        return _reachable(task_ids, self.upstream)

    def in_one_lane(self, first: str, second: str) -> bool:
        """Return whether both lie in one mapped group, where each index depends only on that index of the other."""
        group = self.tasks[first].mapped_group
        return group is not None and group == self.tasks[second].mapped_group

    def tasks_on(self, run_type: RunType, logical_date: datetime | None, dates: DagDates) -> list[TaskSpec]:
        """Return the tasks whose own dates let them into a run. Past the DAG's end, datasets start none."""
        if run_type is RunType.DATASET_TRIGGERED and logical_date and dates.end and logical_date > dates.end:
            return []
        if logical_date is None or not dates.task_windows:
            return list(self.spec.tasks)

        def admits(start: datetime | None, end: datetime | None) -> bool:
            return (start is None or start <= logical_date) and (end is None or logical_date <= end)

        return [task for task in self.spec.tasks if admits(*dates.task_windows.get(task.task_id, (None, None)))]

    @cached_property
    def group_tasks(self) -> dict[str, list[str]]:
        """Return the tasks of each group, at any depth."""
        parents = {group.group_id: group.parent for group in self.spec.groups}
        members: dict[str, list[str]] = {group_id: [] for group_id in parents}
        for task in self.spec.tasks:
            group = task.group
            while group is not None:
                members[group].append(task.task_id)
                group = parents[group]
        return members

    @cached_property
    def fixed_lengths(self) -> dict[str, int]:
        """Return the number of items of each task that maps over lists which stand in the file."""
        maps = ((task.task_id, task.expansion) for task in self.spec.tasks if task.expansion)
        return {name: length.resolve(len) for name, length in maps if not any(length.sources())}

    @cached_property
    def deciders(self) -> list[str]:
        """Return the leaves, whose states give the run's. A teardown counts only if it asks to."""

        def counts(task_id: str) -> bool:
            return not self.tasks[task_id].is_teardown or self.tasks[task_id].on_failure_fail_dagrun

        leaves = [name for name, below in self.downstream.items() if counts(name) and not any(map(counts, below))]
        return leaves or [name for name, below in self.downstream.items() if not below]

    @cached_property
    def setups(self) -> dict[str, list[str]]:
        """For each task but a teardown, return the setups in whose scope it lies."""
        needs = defaultdict(list)
        for setup in (task for task in self.spec.tasks if task.is_setup):
            scope = self.descendants([setup.task_id])
            if teardowns := [child for child in setup.downstream if self.tasks[child].is_teardown]:
                scope &= self.ancestors(teardowns)
            for task_id in scope:
                if not self.tasks[task_id].is_teardown:
                    needs[task_id].append(setup.task_id)
        return dict(needs)

    @cached_property
    def teardowns(self) -> dict[str, list[str]]:
        """For each teardown, return its setups."""
        names = (task.task_id for task in self.spec.tasks if task.is_teardown)
        return {name: [above for above in self.upstream[name] if self.tasks[above].is_setup] for name in names}

    @cached_property
    def scopes(self) -> dict[str, set[str]]:
        """For each teardown, return the tasks that it outlasts: those since its setups, or else all before it."""
        return {
            name: self.ancestors([name]) & self.descendants(setups) if setups else self.ancestors([name])
            for name, setups in self.teardowns.items()
        }

    @cached_property
    def indirect_setups(self) -> dict[str, list[str]]:
        """For each task, return the setups that it needs although they are not directly upstream."""
        return {name: [s for s in setups if s not in self.upstream[name]] for name, setups in self.setups.items()}

    @cached_property
    def indirect_dependents(self) -> dict[str, list[str]]:
        """For each task, return those that need it without an edge: it is their setup, or they map over it."""
        dependents = defaultdict(list)
        for task in self.spec.tasks:
            sources = task.expansion.sources() if task.expansion else ()
            for needed in (*sources, *self.indirect_setups.get(task.task_id, ())):
                dependents[needed].append(task.task_id)
        return dict(dependents)

    @cached_property
    def indirect_waiters(self) -> dict[str, list[str]]:
        """For each task, return its indirect dependents and the teardowns that outlast it."""
        waiters = defaultdict(list, {name: list(others) for name, others in self.indirect_dependents.items()})
        for teardown, scope in self.scopes.items():
            for task_id in scope:
                waiters[task_id].append(teardown)
        return dict(waiters)

    @cached_property
    def looks_back(self) -> bool:
        return any(task.depends_on_past or task.wait_for_downstream for task in self.spec.tasks)

    @cached_property
    def shortest_sla(self) -> timedelta | None:
        return min((task.sla for task in self.spec.tasks if task.sla is not None), default=None)

    @cached_property
    def priorities(self) -> dict[str, int]:
        """Each task's own weight plus, by its weight rule, that of all its descendants or ancestors."""
        totals = {task.task_id: task.priority_weight for task in self.spec.tasks}
        for rule, order, edges in (
            ("downstream", self.spec.tasks[::-1], self.downstream),
            ("upstream", self.spec.tasks, self.upstream),
        ):
            if any(task.weight_rule == rule for task in order):
                weights = _weights_of_reach(order, edges)
                totals |= {task.task_id: weights[task.task_id] for task in order if task.weight_rule == rule}
        return totals


def _reachable(starts: Iterable[str], edges: Mapping[str, Sequence[str]]) -> set[str]:
    found: set[str] = set()
    frontier = list(starts)
    while frontier:
        for neighbour in edges.get(frontier.pop(), ()):
            if neighbour not in found:
                found.add(neighbour)
                frontier.append(neighbour)
    return found


def _weights_of_reach(order: Sequence[TaskSpec], edges: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Sets of tasks are bit masks here: a search from each task would take minutes on a long chain."""
    reach: dict[str, int] = {}
    readers = Counter(neighbour for task in order for neighbour in edges[task.task_id])
    by_part: dict[int, int] = defaultdict(int)
    weights = {}
    for position, task in enumerate(order):
        mask = 1 << position
        for part in _powers_of_two(task.priority_weight):
            by_part[part] |= mask
        for neighbour in edges[task.task_id]:
            readers[neighbour] -= 1
            mask |= reach[neighbour] if readers[neighbour] else reach.pop(neighbour)
        if readers[task.task_id]:  # All the masks of 100,000 tasks would take 600 MB.
            reach[task.task_id] = mask
        weights[task.task_id] = sum(part * (mask & members).bit_count() for part, members in by_part.items())
    return weights


def _powers_of_two(weight: int) -> list[int]:
    """The powers add up to the weight, and are few however many different weights a DAG has."""
    sign = -1 if weight < 0 else 1
    return [sign << bit for bit in range(weight.bit_length()) if abs(weight) >> bit & 1]
