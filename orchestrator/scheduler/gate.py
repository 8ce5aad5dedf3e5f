"""Which runs start. Every run passes here, whatever has made it or reopened it."""

from datetime import timedelta

from orchestrator.model.events import RunStarted
from orchestrator.model.history import Changes
from orchestrator.model.states import RunState
from orchestrator.scheduler import alerts, partitions
from orchestrator.scheduler.active import ActiveDag
from orchestrator.scheduler.creation import Creation
from orchestrator.scheduler.memory import Memory
from orchestrator.scheduler.step import Step
from orchestrator.store import change_log, dags, inbox, instances, undo
from orchestrator.store.runs import RunStatus

CLOCK_SLACK = timedelta(seconds=1)
"""A run that was triggered for now is due, even if the clock that stamped it is a little ahead."""


def tend_dags(memory: Memory, step: Step) -> None:
    """Each DAG gets one turn in a step, so one whose runs end at once cannot keep others waiting."""
    batch, memory.dags_to_tend = memory.dags_to_tend, {}
    memory.changed_dags.update(dag.status.dag_id for dag in batch)
    for dag in batch:
        status = dag.status
        is_wanted = not status.is_paused or dag.may_have_queued_runs
        if memory.dags.get(status.dag_id) is dag and status.is_active and is_wanted:
            memory.at_hand = status.dag_id
            _tend(memory, step, dag)


def _tend(memory: Memory, step: Step, dag: ActiveDag) -> None:
    plan = dags.plan(step.tx, dag.status.version_id)
    most = plan.spec.max_active_runs if memory.scope.is_production else 1
    line = _line(memory, step, dag, most)
    if dag.status.gets_new_runs and memory.follows_schedules and memory.scope.is_whole:
        active = [*(run.status for run in dag.runs.values()), *(run for run in line if _is_due(run, step))]
        gathered = partitions.tend(memory, step, dag, plan)
        creation = Creation(step.tx, dag, plan, sum(plan.looks_back or not run.backfill_id for run in active), step.now)
        memory.dag_timers.set(dag.status.dag_id, creation.next_time)
        if creation.needs_more_ticks:
            step.effects.files_to_parse.add(dag.status.code.name)
        if creation.created or gathered:
            dag.may_have_queued_runs = True
            memory.link_past(step, dag)  # A new run may be older than one that is running.
            is_all_known = not line and not gathered and len(creation.known) == creation.created
            line = creation.known if is_all_known else _line(memory, step, dag, most)
            if plan.shortest_sla is not None:
                memory.next_check = alerts.next_check(step.tx)
    _open(memory, step, dag, line, most)


def _line(memory: Memory, step: Step, dag: ActiveDag, most: int) -> list[RunStatus]:
    return memory.scope.queued(step.tx, dag.status, most + 1, step.now) if dag.may_have_queued_runs else []


def _is_due(run: RunStatus, step: Step) -> bool:
    return run.backfill_id is not None or run.run_after <= max(step.now, min(run.queued_at, step.now + CLOCK_SLACK))


def _open(memory: Memory, step: Step, dag: ActiveDag, line: list[RunStatus], most: int) -> None:
    starting: list[RunStatus] = []
    has_made_way = False
    for waiting in line:
        if not _is_due(waiting, step):
            memory.dag_timers.set_if_sooner(waiting.dag_id, waiting.run_after)
            continue
        while len(dag.runs) + len(starting) >= most and _make_way(memory, step, dag, waiting):
            has_made_way = True
        if len(dag.runs) + len(starting) >= most:
            break
        starting.append(waiting._replace(state=RunState.RUNNING, start_date=step.now))
    dag.may_have_queued_runs = len(starting) < len(line) or has_made_way
    if any(status.run_after > step.now and not status.backfill_id for status in starting):
        # It was due only by `CLOCK_SLACK`, and the line may have held none of those that come after it.
        dag.may_have_queued_runs, memory.dags_to_tend[dag] = True, None
    step.update(starting, state=RunState.RUNNING, start_date=step.now)
    undo.forget(step.tx, [status.id for status in starting if status.backfill_id])
    stored = instances.of_runs(step.tx, [status.id for status in starting])
    for status in starting:
        step.effects.events.append(RunStarted(status.dag_id, status.run_id))
        alerts.announce_run(step, memory.load(step, dag, status, stored[status.id]), RunState.RUNNING, "started")
    if starting:
        memory.link_past(step, dag)
        if dag.runs[starting[0].id].plan.shortest_sla is not None:
            memory.dags_to_tend[dag] = None  # Its next tick is first in line now, with an SLA to miss.


def _make_way(memory: Memory, step: Step, dag: ActiveDag, waiting: RunStatus) -> bool:
    """A run that is held, or that only waits for an older one, would otherwise keep this one out for ever."""
    idle = [
        run for run in dag.runs.values() if run.is_idle and (run.is_held or run.status.sort_date > waiting.sort_date)
    ]
    if not idle:
        return False
    run = max(idle, key=lambda each: each.status.sort_date)
    step.update([run.status], state=RunState.QUEUED)
    change_log.note(step.tx, Changes(runs={run.status.id}))  # It will get another start.
    memory.drop(run)
    inbox.post(step.tx, "dag", [dag.status.dag_id])
    return True
