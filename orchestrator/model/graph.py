"""One run's task instances, and the rules that move them. The scheduler acts on these rules; `orch why` reads them."""

import sys
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from enum import Enum, auto
from itertools import islice

from msgspec import Struct

from orchestrator.model.plan import Plan
from orchestrator.model.rules import BLOCK, RUN, SKIP, TriggerRule, judge
from orchestrator.model.spec import TaskSpec
from orchestrator.model.states import FAILURES, FINISHED, OCCUPYING, SLEEPING, RunState, TaskState, check_move

UNMAPPED = -1
FAILED_FAST = "Another task has failed (fail_fast)."
_BETWEEN_STARTS = SLEEPING | {TaskState.SCHEDULED}


class Instance(Struct, eq=False):
    """A task instance, as far as scheduling needs it. A new one has no `pk` until it is stored."""

    pk: int
    task_id: str
    map_index: int = UNMAPPED
    state: TaskState = TaskState.NONE
    due_at: datetime | None = None
    output_length: int | None = None
    skips: tuple[str, ...] | None = None
    token: str | None = None
    reason: str | None = None


class Wait(Enum):
    UPSTREAM = auto()
    SETUP = auto()
    SCOPE = auto()
    MAP_INPUT = auto()
    PAST = auto()
    LOST_TASKS = auto()


def _outcome(state: TaskState) -> TaskState:
    """All unfinished states look alike from downstream."""
    return state if state in FINISHED else TaskState.NONE


class RunGraph:
    """Tallies follow each move, so an event costs the out-degree of its task, whatever the size of the run."""

    def __init__(self, plan: Plan, instances: Iterable[Instance], max_map_length: int) -> None:
        self.plan = plan
        self.instances: dict[str, dict[int, Instance]] = {}
        self.previous: RunGraph | None = None
        """This is the run that `depends_on_past` looks at."""
        self.waiting_on_past: set[str] = set()
        self.moved: dict[Instance, TaskState] = {}
        """These are instances that have changed since they were stored, each with its stored state."""
        self.outgrown: list[Instance] = []
        """An edit has mapped these instances' tasks since they were scheduled. They must be cleared, and so expand."""
        self.held_back: frozenset[str] | None = None
        """While the run waits for lost tasks to return, these tasks wait with it."""
        self._max_map_length = max_map_length
        self._created: list[Instance] = []
        self._scheduled: list[Instance] = []
        self._states: Counter[TaskState] = Counter()
        self._outcomes: dict[str, Counter[TaskState]] = defaultdict(Counter)
        self._outcomes_above: dict[str, Counter[TaskState]] = defaultdict(Counter)
        self._ruled_out_by: dict[tuple[str, int | None], Instance] = {}
        self._newly_ruled_out: list[tuple[str, int | None]] = []
        self._expanded: dict[str, int] = {}
        """This holds the length of each map that has expanded."""
        self._to_assess: dict[tuple[str, int | None], None] = {}
        self._allowance = 0
        """This call of `settle` may still create or move so many instances of maps."""
        for instance in instances:
            self._add(instance)

    def __iter__(self) -> Iterator[Instance]:
        return (instance for of_task in self.instances.values() for instance in of_task.values())

    def outcomes(self, task_id: str) -> set[TaskState]:
        """Return the finished states among a task's instances, and `none` if any is unfinished."""
        return set(self._outcomes.get(task_id, ()))

    @property
    def verdict(self) -> RunState | None:
        if not self._states.keys() <= FINISHED or self.held_back is not None:
            return None
        if self.must_fail_fast and any(instance.reason == FAILED_FAST for instance in self):
            return RunState.FAILED  # Its leaves may all have been skipped.
        failed = any(FAILURES & self.outcomes(task_id) for task_id in self.plan.deciders)
        return RunState.FAILED if failed else RunState.SUCCESS

    @property
    def only_waits_on_past(self) -> bool:
        return bool(self.waiting_on_past) and self._states.keys() <= FINISHED | {TaskState.NONE}

    @property
    def must_fail_fast(self) -> bool:
        return self.plan.spec.fail_fast and TaskState.FAILED in self._states

    @property
    def is_at_rest(self) -> bool:
        return OCCUPYING.isdisjoint(self._states)

    def has_work_besides(self, task_ids: Container[str]) -> bool:
        """Return whether any other task is unfinished and not yet on its way to an end."""
        return any(i.state not in FINISHED | {TaskState.SHUTDOWN} and i.task_id not in task_ids for i in self)

    # Changes

    def adopt(self, tasks: Iterable[TaskSpec], were_gone: Container[str] = ()) -> None:
        """Take on the plan's structure, with `tasks` as those that the run should have. Results already won stay."""
        for task in tasks:
            present = self.instances.get(task.task_id, {})
            if not present or (task.expansion is None and UNMAPPED not in present):
                self._create(task.task_id, UNMAPPED)
            elif (task.expansion is None or 0 not in present) and present[UNMAPPED].state is TaskState.REMOVED:
                self.move(present[UNMAPPED], TaskState.NONE)
            elif task.expansion and task.task_id in were_gone:
                for index, instance in present.items():
                    if index != UNMAPPED and instance.state is TaskState.REMOVED:
                        self.move(instance, TaskState.NONE)
        for instance in self:
            self._fit_to_plan(instance)

    def move(self, instance: Instance, state: TaskState, reason: str | None = None) -> None:
        check_move(instance.state, state)
        self.moved.setdefault(instance, instance.state)
        instance.reason = reason
        if state is TaskState.REMOVED:
            instance.due_at = instance.output_length = instance.skips = None  # As its stored row will be.
        if state is TaskState.SCHEDULED:
            self._scheduled.append(instance)
        self._set_state(instance, state)

    def observe(self, stored: Instance) -> Instance | None:
        """Take in what a worker has written. Returns the graph's own object for it."""
        instance = self.instances.get(stored.task_id, {}).get(stored.map_index)
        if instance is not None:
            instance.due_at, instance.output_length, instance.skips = stored.due_at, stored.output_length, stored.skips
            self._set_state(instance, stored.state)
            self._fit_to_plan(instance)
            length = self._expanded.get(instance.task_id)
            if length is not None and instance.map_index >= length and instance.state not in OCCUPYING:
                self._expand(self.plan.tasks[instance.task_id])  # The map lost this index while its try was live.
        return instance

    def take_created(self) -> list[Instance]:
        created, self._created = self._created, []
        return created

    def take_scheduled(self) -> list[Instance]:
        scheduled, self._scheduled = self._scheduled, []
        return scheduled

    def hold_back(self, task_ids: frozenset[str] | None) -> None:
        if task_ids != self.held_back:
            self._to_assess |= {(task_id, None): None for task_id in sorted(self.held_back or ())}
            self.held_back = task_ids

    def look_back_again(self) -> None:
        self._to_assess |= {(task_id, None): None for task_id in self.waiting_on_past}
        self.waiting_on_past.clear()

    def settle(self, most_items: int = sys.maxsize) -> bool:
        """Make every move that follows from what has changed. Returns False if it has stopped at `most_items`.

        That counts the instances of maps that it creates or moves. The rest wait in `none` for the next call.
        """
        self._allowance = most_items
        while self._newly_ruled_out:
            for instance in self._instances_at(*self._newly_ruled_out.pop()):
                if instance.state is BLOCK:  # A branch's word stands, whether it came before a failure or after.
                    self.move(instance, SKIP)
        while self._to_assess:
            batch, self._to_assess = self._to_assess, {}
            for done, (task_id, map_index) in enumerate(batch):
                if task_id in self.plan.tasks and TaskState.NONE in self._outcomes.get(task_id, ()):
                    self._settle_task(self.plan.tasks[task_id], map_index)
                    if self._allowance <= 0:
                        self._to_assess = dict.fromkeys([(task_id, None), *islice(batch, done, None), *self._to_assess])
                        return False
        return True

    # Rules

    def assess(self, instance: Instance) -> TaskState | Wait:
        """Return the state that an instance in `none` moves to now, or what it waits for."""
        task = self.plan.tasks[instance.task_id]
        if self.ruled_out_by(instance):
            return SKIP
        if self.held_back and task.task_id in self.held_back:
            return Wait.LOST_TASKS
        state = judge(task.trigger_rule, self._outcomes_upstream(instance))
        if state is None:
            return Wait.UPSTREAM
        if state is RUN and task.trigger_rule is not TriggerRule.ALWAYS:
            state = self._judge_setups(task, instance)
            if state is None:
                return Wait.SETUP
        if state is RUN and task.is_teardown and self._has_work_in_scope(instance):
            return Wait.SCOPE
        if state is RUN and task.expansion and task.task_id not in self._expanded:
            inputs = self._outcomes_of(task.expansion.sources())
            if TaskState.NONE in inputs:
                return Wait.MAP_INPUT
            if self._length(task) is None:
                state = SKIP if TaskState.SKIPPED in inputs and not FAILURES & inputs else BLOCK
        looks_back = state is RUN or (state is SKIP and task.wait_for_past_depends_before_skipping)
        return Wait.PAST if looks_back and self.unmet_in_past(task) else state

    def ruled_out_by(self, instance: Instance) -> Instance | None:
        """Return the branch or short circuit that did not choose this instance."""
        ruled_out = self._ruled_out_by
        return ruled_out.get((instance.task_id, None)) or ruled_out.get((instance.task_id, instance.map_index))

    def upstream_of(self, instance: Instance) -> Iterator[Instance]:
        for task_id in self.plan.upstream[instance.task_id]:
            if not self.plan.in_one_lane(task_id, instance.task_id):
                yield from self.instances.get(task_id, {}).values()
        yield from self._in_lane_above(instance)

    def bearing_on(self, instance: Instance, task_id: str) -> Iterable[Instance]:
        """Return the instances of another task that count for this one: in its mapped group, that with its index."""
        own = self._same_index(instance, task_id)
        return [own] if own else self.instances.get(task_id, {}).values()

    def unmet_in_past(self, task: TaskSpec) -> list[str]:
        """Return the tasks of the previous run that have yet to succeed before this one may start."""
        if self.previous is None or not (task.depends_on_past or task.wait_for_downstream):
            return []
        if task.task_id not in self.previous.instances:
            return [] if task.ignore_first_depends_on_past else [task.task_id]
        needed = (task.task_id, *(task.downstream if task.wait_for_downstream else ()))
        return [task_id for task_id in needed if not self.previous.outcomes(task_id) <= FINISHED - FAILURES]

    def _outcomes_of(self, task_ids: Iterable[str]) -> set[TaskState]:
        return {outcome for task_id in task_ids for outcome in self._outcomes.get(task_id, ())}

    def _outcomes_upstream(self, instance: Instance) -> set[TaskState]:
        in_lane = (_outcome(above.state) for above in self._in_lane_above(instance))
        return {*self._outcomes_above.get(instance.task_id, ()), *in_lane}

    def _in_lane_above(self, instance: Instance) -> Iterator[Instance]:
        if self.plan.tasks[instance.task_id].mapped_group is None:
            return
        for task_id in self.plan.upstream[instance.task_id]:
            if self.plan.in_one_lane(task_id, instance.task_id):
                of_task = self.instances.get(task_id, {})
                above, whole = of_task.get(instance.map_index), of_task.get(UNMAPPED)
                # An item that an edit has removed must not hide what has become of the whole task since.
                if whole and (above is None or above.state is TaskState.REMOVED):
                    above = whole
                if above:
                    yield above

    def _outcomes_for(self, instance: Instance, task_ids: Iterable[str]) -> set[TaskState]:
        found: set[TaskState] = set()
        for task_id in task_ids:
            own = self._same_index(instance, task_id)
            found.update([_outcome(own.state)] if own else self._outcomes.get(task_id, ()))
        return found

    def _same_index(self, instance: Instance, task_id: str) -> Instance | None:
        in_lane = self.plan.in_one_lane(task_id, instance.task_id)
        return self.instances.get(task_id, {}).get(instance.map_index) if in_lane else None

    def _judge_setups(self, task: TaskSpec, instance: Instance) -> TaskState | None:
        if task.trigger_rule is TriggerRule.ALL_DONE_SETUP_SUCCESS:
            setups = (above for above in self.plan.upstream[task.task_id] if self.plan.tasks[above].is_setup)
            return judge(TriggerRule.ONE_SUCCESS, self._outcomes_for(instance, setups))
        indirect = self.plan.indirect_setups.get(task.task_id, ())
        return judge(TriggerRule.ALL_SUCCESS, self._outcomes_for(instance, indirect))

    def _has_work_in_scope(self, teardown: Instance) -> bool:
        """A task may end before those above it do, so a teardown's direct upstream does not tell."""
        scope = self.plan.scopes[teardown.task_id]
        return any(TaskState.NONE in self._outcomes_for(teardown, [task_id]) for task_id in scope)

    def _instances_at(self, task_id: str, map_index: int | None) -> Iterable[Instance]:
        of_task = self.instances.get(task_id, {})
        return of_task.values() if map_index is None else [of_task[map_index]] if map_index in of_task else []

    def _settle_task(self, task: TaskSpec, map_index: int | None) -> None:
        is_held_back = self.held_back and task.task_id in self.held_back
        if task.expansion and task.task_id not in self._expanded and not is_held_back:
            if self._create_ahead(task):
                return
            if self._expand(task):
                map_index = None
        for instance in self._instances_at(task.task_id, map_index):
            if instance.state is not TaskState.NONE:
                continue
            state = self.assess(instance)
            if state is Wait.PAST:
                self.waiting_on_past.add(task.task_id)
            elif isinstance(state, TaskState):
                self.move(instance, TaskState.SUCCESS if state is RUN and task.is_noop else state)
                self._allowance -= instance.map_index != UNMAPPED
                if self._allowance <= 0:
                    return

    # Mapping

    def _create_ahead(self, task: TaskSpec) -> bool:
        """Create a part of a map that is too large to expand at once, and return whether that was needed.

        Until the rest fits, `UNMAPPED` stands in the place of index 0. So no other task takes the part for the whole.
        """
        of_task = self.instances[task.task_id]
        if 0 in of_task or not (placeholder := of_task.get(UNMAPPED)):
            return False
        if placeholder.state in FINISHED:  # It has been marked meanwhile, so the map will not expand.
            for instance in [each for each in of_task.values() if each.state is TaskState.NONE]:
                self.move(instance, TaskState.REMOVED)
            return False
        length = self._length(task) or 0
        if not self._allowance < length <= self._max_map_length or not self._may_expand(task, placeholder):
            return False
        missing = list(islice((index for index in range(1, length) if index not in of_task), self._allowance))
        if len(missing) < self._allowance:
            return False
        for index in missing:
            self._create(task.task_id, index)
        self._allowance = 0
        return True

    def _placeholder(self, task_id: str) -> Instance | None:
        """Return the instance that stands for the whole task. One that has given way to a map's instances does not."""
        of_task = self.instances[task_id]
        whole = of_task.get(UNMAPPED)
        return None if whole and whole.state is TaskState.REMOVED and 0 in of_task else whole

    def _length(self, task: TaskSpec) -> int | None:
        """Return None while an input is unfinished, or if one has ended without a value."""
        assert task.expansion
        lengths = {}
        for source in task.expansion.sources():
            outcomes = self.outcomes(source)
            if not outcomes or TaskState.NONE in outcomes:
                return None
            of_source, whole = self.instances[source], self._placeholder(source)
            if whole and whole.output_length is None:
                return None
            lengths[source] = sum(i.output_length or 0 for i in of_source.values() if i.state is TaskState.SUCCESS)
        return task.expansion.resolve(lengths.__getitem__)

    def _expand(self, task: TaskSpec) -> bool:
        """Give a mapped task one instance for each item, if it is time. Until then `UNMAPPED` stands for them all."""
        assert task.expansion
        length = self._length(task)
        of_task = self.instances[task.task_id]
        placeholder = self._placeholder(task.task_id)
        if length is None or (placeholder and not self._may_expand(task, placeholder)):
            return False
        self._expanded[task.task_id] = length
        if not 0 < length <= self._max_map_length:
            self._end_without_items(of_task, length)
            return True
        if placeholder and 0 in of_task:
            self.move(placeholder, TaskState.REMOVED)
        elif placeholder:
            self.moved.setdefault(placeholder, placeholder.state)
            placeholder.map_index = 0
            of_task = self.instances[task.task_id] = {0: of_task.pop(UNMAPPED), **of_task}
        for index in range(length):
            if index not in of_task:
                self._create(task.task_id, index)
            elif of_task[index].state is TaskState.REMOVED:
                self.move(of_task[index], TaskState.NONE)
        for index, instance in of_task.items():
            if index >= length and instance.state not in OCCUPYING | {TaskState.REMOVED}:
                self.move(instance, TaskState.REMOVED)
        for child in task.downstream:
            self._to_assess[child, None] = None
        self._widen_lane_above(task, length)
        return True

    def _widen_lane_above(self, task: TaskSpec, length: int) -> None:
        """An index that a mapped group has gained would otherwise find nothing upstream to wait for, and run."""
        for task_id in self.plan.upstream[task.task_id]:
            if self.plan.in_one_lane(task_id, task.task_id) and task_id not in self._expanded:
                of_task = self.instances.get(task_id, {})
                last = of_task.get(length - 1)
                is_short = 0 in of_task and (last is None or last.state is TaskState.REMOVED)
                if is_short and self._expand(self.plan.tasks[task_id]):
                    self._to_assess[task_id, None] = None

    def _may_expand(self, task: TaskSpec, placeholder: Instance) -> bool:
        assert task.expansion
        if placeholder.state is not TaskState.NONE:
            return False
        if not any(task.expansion.sources()) and self._length(task):
            return True  # A list that stands in the file. An empty one ends the task, so it waits for the rules.
        lane_has_expanded = any(
            self.plan.in_one_lane(above, task.task_id) and 0 in self.instances.get(above, ())
            for above in self.plan.upstream[task.task_id]
        )
        return lane_has_expanded or self.assess(placeholder) is RUN

    def _end_without_items(self, of_task: dict[int, Instance], length: int) -> None:
        waiting = [instance for instance in of_task.values() if instance.state not in FINISHED | OCCUPYING]
        limit = f"[core] max_map_length is {self._max_map_length:,}"
        for instance in waiting[:1]:
            if length == 0:
                self.move(instance, SKIP, "It maps over nothing.")
            else:
                self.move(instance, TaskState.FAILED, f"It would map over {length:,} items, and {limit}.")
        for instance in waiting[1:]:
            self.move(instance, TaskState.REMOVED)

    # Tallies

    def _fit_to_plan(self, instance: Instance) -> None:
        task = self.plan.tasks.get(instance.task_id)
        length = self.plan.fixed_lengths.get(instance.task_id) if task and task.expansion else 0
        is_gone = task is None or (length is not None and instance.map_index >= length)
        if is_gone and instance.state not in OCCUPYING and instance.state not in FINISHED:
            self.move(instance, TaskState.REMOVED)
        elif task and task.expansion and instance.map_index == UNMAPPED and instance.state in _BETWEEN_STARTS:
            self.outgrown.append(instance)

    def _create(self, task_id: str, map_index: int) -> None:
        instance = Instance(0, task_id, map_index)
        self._created.append(instance)
        self._add(instance)

    def _add(self, instance: Instance) -> None:
        self.instances.setdefault(instance.task_id, {})[instance.map_index] = instance
        _count(self._states, instance.state, +1)
        self._count_outcome(instance, +1)

    def _set_state(self, instance: Instance, state: TaskState) -> None:
        _count(self._states, instance.state, -1)
        _count(self._states, state, +1)
        if _outcome(state) is not _outcome(instance.state):
            self._count_outcome(instance, -1)
            instance.state = state
            self._count_outcome(instance, +1)
        instance.state = state
        if state is TaskState.NONE:
            self._to_assess[instance.task_id, instance.map_index] = None

    def _count_outcome(self, instance: Instance, change: int) -> None:
        task_id, outcome = instance.task_id, _outcome(instance.state)
        is_news = _count(self._outcomes[task_id], outcome, change)
        if task_id not in self.plan.tasks:
            return
        dependents = self.plan.indirect_waiters.get(task_id, ())
        if is_news:
            self._to_assess |= {(other, None): None for other in dependents}
            if outcome is TaskState.NONE:
                self._to_assess[task_id, None] = None
        elif self.plan.tasks[task_id].mapped_group:
            self._to_assess |= {(other, instance.map_index): None for other in dependents}
        if is_news or self.plan.tasks[task_id].mapped_group:
            for child in self.plan.downstream[task_id]:
                if self.plan.in_one_lane(task_id, child):
                    self._to_assess[child, None if instance.map_index == UNMAPPED else instance.map_index] = None
                elif is_news and _count(self._outcomes_above[child], outcome, change):
                    self._to_assess[child, None] = None
        if instance.skips and change > 0 and outcome is TaskState.SUCCESS:
            for skipped in filter(self.plan.tasks.__contains__, instance.skips):
                target = skipped, None if instance.map_index == UNMAPPED else instance.map_index
                self._ruled_out_by[target] = instance
                self._newly_ruled_out.append(target)
                self._to_assess[target] = None


def _count(tally: Counter[TaskState], state: TaskState, change: int) -> bool:
    """Return whether the state has appeared in the tally or vanished from it."""
    total = tally[state] = tally[state] + change
    if total == 0:
        del tally[state]
    return total in (0, change)
