"""How a running run moves on, and how it ends."""

from orchestrator.model import losses
from orchestrator.model.endings import Ending, owed_teardowns
from orchestrator.model.events import DagAutoPaused, RunEnded
from orchestrator.model.graph import FAILED_FAST
from orchestrator.model.history import Changes
from orchestrator.model.states import SLEEPING, RunState, TaskState
from orchestrator.scheduler import alerts
from orchestrator.scheduler.active import ActiveRun
from orchestrator.scheduler.memory import Memory
from orchestrator.scheduler.step import Step
from orchestrator.store import audit, change_log, dags, inbox, instances, interventions, runs

ITEMS_PER_STEP = 1000
"""A larger map takes several steps, so that it keeps no other run waiting."""


def wake_sleepers(memory: Memory, step: Step) -> None:
    for run_pk, task_id, map_index in memory.instance_timers.take_due(step.now):
        run = memory.runs.get(run_pk)
        if run is None or run.is_held:
            continue
        instance = run.graph.instances.get(task_id, {}).get(map_index)
        if instance and instance.state in SLEEPING and instance.due_at and instance.due_at <= step.now:
            run.graph.move(instance, TaskState.SCHEDULED)
            memory.runs_to_settle[run] = None


def time_out_runs(memory: Memory, step: Step) -> None:
    due = list(memory.run_timers.take_due(step.now))
    memory.changed_runs.update(due)
    for run_pk in due:
        run = memory.runs[run_pk]
        if not run.times_out_at or run.times_out_at > step.now:  # The timer was for the end of a wait for lost tasks.
            memory.run_timers.set(run_pk, run.times_out_at)
            memory.runs_to_settle[run] = None
        elif run.graph.verdict is None:
            _time_out(memory, step, run)


def settle_runs(memory: Memory, step: Step) -> None:
    while memory.runs_to_settle:
        batch, memory.runs_to_settle = memory.runs_to_settle, {}
        memory.changed_runs.update(run.status.id for run in batch)
        for run in batch:
            if not run.is_dropped:
                memory.at_hand = run.status.dag_id
                _settle(memory, step, run)
        step.save_successes()


def _settle(memory: Memory, step: Step, run: ActiveRun) -> None:
    if run.graph.outgrown:
        _write_out(step, run)
        interventions.clear(step.tx, [instance.pk for instance in run.graph.outgrown], step.now)
        _reload(memory, step, run)
        return
    if run.graph.must_fail_fast and _leave_only_teardowns(memory, step, run, FAILED_FAST):
        return
    if run.status.ending and _leave_only_teardowns(memory, step, run, "Its run has been cut short."):
        return  # An edit has brought it new tasks.
    if loss := run.status.open_loss:
        losses.hold(loss, run.graph, step.now)
        if run.graph.held_back is not None:
            memory.run_timers.set_if_sooner(run.status.id, loss.until)
    if not run.is_held and not run.graph.settle(ITEMS_PER_STEP):
        memory.runs_put_off[run] = None
    step.note_moves(run)
    for instance in run.graph.take_scheduled():
        memory.keep_waiting(run, instance)
    if run.plan.looks_back:
        _wake_next_run(memory, run)
    if verdict := run.graph.verdict:
        _conclude(memory, step, run, verdict)
    elif run.dag.may_have_queued_runs and run.is_idle:
        memory.dags_to_tend[run.dag] = None  # It may have to make way.


def _wake_next_run(memory: Memory, run: ActiveRun) -> None:
    for later in run.dag.runs.values():
        if later.graph.previous is run.graph and later.graph.waiting_on_past:
            later.graph.look_back_again()
            memory.runs_to_settle[later] = None


def _time_out(memory: Memory, step: Step, run: ActiveRun) -> None:
    """Only the database knows which tries have started, so this goes the way of an action."""
    _write_out(step, run)
    owed = owed_teardowns(run.plan, ((each.task_id, each.state) for each in instances.of_run(step.tx, run.status.id)))
    reason = "Its run has timed out (dagrun_timeout)."
    interventions.halt(
        step.tx, run.status.id, reason, step.now, live_as=TaskState.SKIPPED, spare=owed, spare_unreached=not owed
    )
    if owed:
        step.update([run.status], ending=Ending.TIMED_OUT)
        _reload(memory, step, run)
    else:
        _finish(memory, step, run, RunState.FAILED, "timed_out")
        memory.reload_runs(step, runs.statuses(step.tx, [run.status.id]))


def _leave_only_teardowns(memory: Memory, step: Step, run: ActiveRun, reason: str) -> bool:
    """Returns whether there was other work, in which case the run has been loaded anew."""
    if not run.graph.has_work_besides(run.plan.teardowns):
        return False
    _write_out(step, run)
    interventions.halt(step.tx, run.status.id, reason, step.now, live_as=TaskState.FAILED, spare=run.plan.teardowns)
    _reload(memory, step, run)
    return True


def _reload(memory: Memory, step: Step, run: ActiveRun) -> None:
    memory.drop(run)
    memory.reload_runs(step, runs.statuses(step.tx, [run.status.id]))


def _write_out(step: Step, run: ActiveRun) -> None:
    step.note_moves(run)
    step.save()
    step.lock([run.status])


def _conclude(memory: Memory, step: Step, run: ActiveRun, verdict: RunState) -> None:
    """`verdict` is what its tasks have earned."""
    if run.status.ending is Ending.TIMED_OUT:
        _finish(memory, step, run, RunState.FAILED, "timed_out")
    elif run.status.ending is Ending.MARKED_FAILED or verdict is RunState.FAILED:
        _finish(memory, step, run, RunState.FAILED, "task_failure")
    else:
        _finish(memory, step, run, RunState.SUCCESS, "success")


def _finish(memory: Memory, step: Step, run: ActiveRun, verdict: RunState, reason: str) -> None:
    spec = run.plan.spec
    if verdict is RunState.SUCCESS:
        step.note_success(run.status)
    else:
        step.save_successes()  # They count among the latest runs, below.
        step.update([run.status], state=verdict, end_date=step.now)
    if verdict is RunState.FAILED or run.status.is_test or step.now < memory.latest_end:
        # Readers find any other end by its time: see `queries/overview/columns.py`.
        change_log.note(step.tx, Changes(runs={run.status.id}, ends_since=step.now))
    memory.latest_end = max(memory.latest_end, step.now)
    if run.status.loss:
        note = runs.record(step.tx, run.status.id).note
        step.update([run.status], note=losses.in_note(note, losses.missing(run.status.loss, run.graph)))
    memory.drop(run)
    step.effects.events.append(RunEnded(spec.dag_id, run.status.run_id, verdict, reason))
    alerts.announce_run(step, run, verdict, reason)
    limit = spec.max_consecutive_failed_dag_runs if memory.scope.is_production else 0
    if verdict is RunState.FAILED and limit and runs.last_all_failed(step.tx, spec.dag_id, limit):
        run.dag.status.is_paused = True
        dags.set_paused(step.tx, spec.dag_id, True)
        audit.record(step.tx, "scheduler", "pause", spec.dag_id, f"Its last {limit} runs have failed.")
        inbox.post(step.tx, "dag", [spec.dag_id])
        step.effects.events.append(DagAutoPaused(spec.dag_id, limit))
