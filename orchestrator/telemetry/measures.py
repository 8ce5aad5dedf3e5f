"""The measurements that follow from each fact: under Airflow's names, and under orch's own for /metrics."""

from collections.abc import Iterator
from datetime import datetime

from orchestrator.model import events
from orchestrator.model.states import RunType, TaskState
from orchestrator.model.telemetry import FromCode, Measurement, RunMoved, Tags, TryMoved

_BY_ASSETS = (RunType.ASSET_TRIGGERED, RunType.DATASET_TRIGGERED)


def count(name: str, tags: Tags = (), value: float = 1) -> Measurement:
    return Measurement("count", name, value, tags)


def of_team(team: str) -> Tags:
    return (("team_name", team),) if team else ()


def _timer(name: str, start: datetime | None, end: datetime | None, tags: Tags) -> list[Measurement]:
    """The two times may come from the clocks of two machines."""
    return [Measurement("timer", name, max(0.0, (end - start).total_seconds()), tags)] if start and end else []


def of_try(each: TryMoved) -> Iterator[Measurement]:
    tags = (("dag_id", each.dag_id), ("task_id", each.task_id), *of_team(each.team))
    if each.is_new:
        yield count("ti.start", tags)
        yield from _timer("task.scheduled_duration", each.ready_at, each.queued_at, tags)
        yield from _timer("task.queued_duration", each.queued_at, each.start_date, tags)
    if each.end_date:
        yield count("ti.finish", (*tags, ("state", each.state.value)))
        yield from _timer("task.duration", each.start_date, each.end_date, tags)
        if each.has_failed or each.state is TaskState.SUCCESS:
            result = "failures" if each.has_failed else "successes"
            yield count(f"ti_{result}", tags)
            yield count(f"operator_{result}", (*tags, ("operator_name", each.operator)))


def of_run(run: RunMoved, first_task_start: datetime | None) -> Iterator[Measurement]:
    tags = (("dag_id", run.dag_id), ("run_type", run.run_type.value), *of_team(run.team))
    if run.has_ended:
        yield from _timer(f"dagrun.duration.{run.state}", run.start_date, run.end_date, tags)
        if _is_on_schedule(run):
            yield from _timer("dagrun.first_task_scheduling_delay", run.run_after, first_task_start, tags)
        if not run.clear_number:
            yield from _timer("dagrun.first_task_start_delay", run.queued_at, first_task_start, tags)
    elif _is_on_schedule(run):
        yield from _timer("dagrun.schedule_delay", run.run_after, run.start_date, tags)
    elif run.run_type in _BY_ASSETS and not run.clear_number:
        yield from (count(f"{word}.triggered_dagruns") for word in ("asset", "dataset"))


def _is_on_schedule(run: RunMoved) -> bool:
    """A run that is cleared next week has not been a week late."""
    return run.run_type is RunType.SCHEDULED and not run.clear_number


def of_event(event: object) -> Iterator[Measurement]:
    match event:
        case FromCode(measurements, _, team):
            for each in measurements:
                tags = dict(each.tags) | dict(of_team(team))
                yield Measurement(each.kind, each.name, each.value, tuple(sorted(tags.items())))
        case events.DeadlineMissed(dag_id):
            yield count("deadline_alerts.deadline_missed", (("dag_id", dag_id),))
        case events.SlaMissed(dag_id, _, task_ids):
            yield from (count("sla_missed", (("dag_id", dag_id), ("task_id", task_id))) for task_id in task_ids)
        case events.WorkerLost(_, _, lost) if lost:
            yield from (
                count(name, (), lost) for name in ("zombies_killed", "task_instances_without_heartbeats_killed")
            )
        case events.TriggerEnded(_, has_failed):
            yield count("triggers.failed" if has_failed else "triggers.succeeded")


def of_asset_updates(number: int) -> list[Measurement]:
    return [count(f"{word}.updates", (), number) for word in ("asset", "dataset") if number]


def for_prometheus(each: TryMoved | RunMoved) -> Iterator[Measurement]:
    """These are kept for each DAG and not for each task, so that a scrape stays small."""
    tags = (("dag_id", each.dag_id),)
    if isinstance(each, TryMoved):
        if each.is_new:
            yield from _timer("task_wait_seconds", each.ready_at or each.queued_at, each.start_date, tags)
        if each.end_date:
            yield count("task_tries_total", (*tags, ("state", each.state.value)))
            yield from _timer("task_duration_seconds", each.start_date, each.end_date, tags)
    elif each.has_ended:
        yield count("run_results_total", (*tags, ("state", each.state.value)))
        yield from _timer("run_duration_seconds", each.start_date, each.end_date, tags)
    elif _is_on_schedule(each):
        yield from _timer("schedule_delay_seconds", each.run_after, each.start_date, tags)
