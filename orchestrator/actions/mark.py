"""Marking: a person, or another task, says how a task instance or a whole run has ended."""

from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import groupby

from sqlalchemy import Connection

from orchestrator.actions import affected, revisions
from orchestrator.actions.clear import clear_within, reopen
from orchestrator.actions.races import retries_lost_races
from orchestrator.actions.selection import (
    Impact,
    Selection,
    by_plan,
    chosen_places,
    chosen_runs,
    current_plan,
    impact_on,
    instances_of,
    joined,
    named_instances,
    named_run,
    to_set_up_again,
)
from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.model.endings import Ending, owed_teardowns
from orchestrator.model.plan import Plan
from orchestrator.model.records import RunRecord
from orchestrator.model.roles import Role
from orchestrator.model.states import FINISHED, IN_A_TRY, LIVE, RunState, TaskState
from orchestrator.queries.principal import Principal
from orchestrator.store import audit, dags, interventions, lineage, runs, stored_state, transitions
from orchestrator.store import instances as stored_instances
from orchestrator.store.runs import RunStatus
from orchestrator.store.targets import Target

TASK_MARKS = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED)
RUN_MARKS = (RunState.SUCCESS, RunState.FAILED, RunState.QUEUED)


def preview_mark(who: Principal, selection: Selection, state: TaskState) -> Impact:
    with who.read(Role.USER, dag_id=selection.dag_id) as tx:
        return impact_of(tx, selection, state, lock=False)


@retries_lost_races
def mark(who: Principal, selection: Selection, state: TaskState) -> Impact:
    """A running task is stopped, and takes the state once its processes are gone."""
    with who.write(Role.USER, dag_id=selection.dag_id) as tx:
        return _mark(who, tx, selection, state)


def mark_instance_within(
    who: Principal, tx: Connection, dag_id: str, run_id: str, task_id: str, map_index: int, state: TaskState
) -> Impact:
    """The state `none` clears. For a mapped task, the index -1 means all its instances."""
    who.require(Role.USER, dag_id=dag_id)
    selection = Selection(dag_id=dag_id, run_ids=(run_id,), instances=((task_id, map_index),))
    named_instances(tx, dag_id, run_id, task_id, map_index)
    return clear_within(who, tx, selection) if state is TaskState.NONE else _mark(who, tx, selection, state)


def preview_mark_run(who: Principal, dag_id: str, run_id: str, state: RunState) -> Impact:
    with who.read(Role.USER, dag_id=dag_id) as tx:
        return Impact(_ended_with_run(tx, named_run(tx, dag_id, run_id, lock=False), state)[0], [])


@retries_lost_races
def mark_run(who: Principal, dag_id: str, run_id: str, state: RunState) -> RunRecord:
    """Success makes every task succeed; failure fails those that are in a try and skips the others.

    Teardowns with something to tear down still run, and the run ends after them; a second mark ends them too.
    Queueing a finished run gives it the tasks that its DAG has gained since.
    """
    with who.write(Role.USER, dag_id=dag_id) as tx:
        return mark_run_within(who, tx, dag_id, run_id, state)


def mark_run_within(who: Principal, tx: Connection, dag_id: str, run_id: str, state: RunState) -> RunRecord:
    who.require(Role.USER, dag_id=dag_id)
    run, now = named_run(tx, dag_id, run_id, lock=True), utcnow()
    ended, awaits_teardown = _ended_with_run(tx, run, state)
    reason = f"Its run was marked {state} by {who.name}."
    if state is RunState.QUEUED:
        reopen(tx, [run], now)
        revisions.renew(tx, [run], keep=False)
    elif awaits_teardown:
        ending = Ending.MARKED_SUCCESS if state is RunState.SUCCESS else Ending.MARKED_FAILED
        interventions.touch(tx, [run.id], ending=ending)
    else:
        interventions.end(tx, [run.id], state, now)
    skipped = [each for each in ended if _end_of(each, state) is TaskState.SKIPPED]
    marked = [each for each in ended if _end_of(each, state) is not TaskState.SKIPPED]
    if ended:
        _set_state(who, tx, marked, TaskState(state), reason, now)
        _set_state(who, tx, skipped, TaskState.SKIPPED, reason, now)
    if state is not RunState.QUEUED:
        sleeping = [each for each in ended if each.state in IN_A_TRY]
        _report_lineage(tx, run, sleeping, f"It was marked {state} by {who.name}.", now, ends_run=not awaits_teardown)
    ends = ((state, marked), (TaskState.SKIPPED, skipped))
    of_tasks = "".join(f"\nAs {end}, {affected.in_words(changed)}" for end, changed in ends if changed)
    audit.record(tx, who.name, "mark_run", dag_id, f"{run_id} as {state}{of_tasks}")
    return runs.record(tx, run.id)


def impact_of(tx: Connection, selection: Selection, state: TaskState, *, lock: bool) -> Impact:
    if state not in TASK_MARKS:
        raise UserError(f"A task can be marked {', '.join(TASK_MARKS)}, but not {state}.")
    of_runs = chosen_runs(tx, selection, lock=lock)
    groups = by_plan(tx, selection, of_runs, revisions.keeping(tx, of_runs, True))
    return joined([_impact_in(tx, plan, runs, selection, state) for plan, runs in groups])


def _impact_in(tx: Connection, plan: Plan, of_runs: list[RunStatus], selection: Selection, state: TaskState) -> Impact:
    found = impact_on(tx, plan, of_runs, chosen_places(plan, selection), selection)
    chosen = [target for target in found.chosen if target.state is not state]
    changed_runs = {target.run.id for target in chosen if state is not TaskState.FAILED}
    freed = [target for target in found.freed if target.run.id in changed_runs]
    return Impact(chosen, freed + to_set_up_again(tx, plan, freed, found.chosen + freed))


def reopened_by(impact: Impact, selection: Selection, state: TaskState) -> list[RunStatus]:
    """Return the runs that a mark sends back to the gate."""
    has_work = {target.run.id for target in impact.freed}
    if state is not TaskState.FAILED:
        has_work |= {run.id for run in impact.runs if run.state is RunState.FAILED}
    elif selection.downstream:
        has_work |= {run.id for run in impact.runs if run.state is RunState.SUCCESS}
    return [run for run in impact.runs if run.id in has_work]


def _mark(who: Principal, tx: Connection, selection: Selection, state: TaskState) -> Impact:
    impact = impact_of(tx, selection, state, lock=True)
    carry_out(who, tx, selection, impact, state)
    return impact


def carry_out(who: Principal, tx: Connection, selection: Selection, impact: Impact, state: TaskState) -> None:
    """The impact must have been found in this transaction, with its runs locked."""
    reopened, now = reopened_by(impact, selection, state), utcnow()
    interventions.touch(tx, [run.id for run in set(impact.runs).difference(reopened)])
    reopen(tx, reopened, now)
    _set_state(who, tx, impact.chosen, state, f"It was marked {state} by {who.name}.", now)
    interventions.clear(tx, [each.pk for each in impact.freed], now)
    for run, marked in groupby(sorted(impact.chosen, key=lambda each: each.run.id), lambda each: each.run):
        _report_lineage(tx, run, marked, f"It was marked {state} by {who.name}.", now)
    if impact.chosen:
        freed = f"\nCleared {affected.in_words(impact.freed)}" if impact.freed else ""
        detail = f"As {state}, {affected.in_words(impact.chosen)}{freed}\nAsked for: {selection}"
        audit.record(tx, who.name, "mark", selection.dag_id, detail)


def ends_with_run(tx: Connection, run: RunStatus, state: RunState) -> dict[Target, TaskState]:
    """Return the instances that a run's mark changes, each with the state that it gets."""
    return {each: _end_of(each, state) for each in _ended_with_run(tx, run, state)[0]}


def _end_of(instance: Target, of_run: RunState) -> TaskState:
    return TaskState.SKIPPED if of_run is RunState.FAILED and instance.state not in IN_A_TRY else TaskState(of_run)


def _ended_with_run(tx: Connection, run: RunStatus, state: RunState) -> tuple[list[Target], bool]:
    """Return the instances that a run's mark changes, and whether teardowns are left to run."""
    if state not in RUN_MARKS:
        raise UserError(f"A run can be marked {', '.join(RUN_MARKS)}, but not {state}.")
    if state is RunState.QUEUED:
        return [], False
    instances = list(instances_of(tx, current_plan(tx, run.dag_id), [run]))
    (status,) = runs.statuses(tx, [run.id])
    plan = dags.plan(tx, status.version_id)
    owed = owed_teardowns(plan, ((each.task_id, each.state) for each in instances))
    spared = owed if run.state is RunState.RUNNING and not status.ending else set()
    others = [each for each in instances if each.task_id not in spared]
    if state is RunState.FAILED:
        return [each for each in others if each.state not in FINISHED | {TaskState.SHUTDOWN}], bool(spared)
    # A teardown that did not succeed may have left something behind, which the mark must not hide.
    clean_ups = plan.teardowns.keys() - set(plan.deciders)
    others = [each for each in others if each.task_id not in clean_ups or each.state not in FINISHED]
    return [each for each in others if each.state is not TaskState.SUCCESS], bool(spared)


def _set_state(
    who: Principal, tx: Connection, instances: Collection[Target], state: TaskState, reason: str, now: datetime
) -> None:
    transitions.bring_back(tx, [each.pk for each in instances if each.state is TaskState.REMOVED], now)
    interventions.mark(tx, [each.pk for each in instances], state, reason, now)
    if state is TaskState.SUCCESS and who.settings.state_store.clear_on_success:
        stored_state.forget(tx, [each.pk for each in instances])


def _report_lineage(
    tx: Connection, run: RunStatus, marked: Iterable[Target], reason: str, now: datetime, *, ends_run: bool = False
) -> None:
    """A live try is reported once it has stopped."""
    if lineage.is_wanted(tx, run.version_id):
        places = {(each.task_id, each.map_index) for each in marked if each.state not in LIVE}
        ended = [
            each for each in stored_instances.records_of_run(tx, run.id) if (each.task_id, each.map_index) in places
        ]
        lineage.report_mark(tx, runs.record(tx, run.id), ended, reason, now, ends_run=ends_run)
