"""Clearing task instances and runs. As in Airflow, `dry_run` is on unless it is turned off."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from orchestrator.actions import clear, mark, notes
from orchestrator.actions.partitions import forget_partitions, runs_of
from orchestrator.actions.selection import Impact, Selection
from orchestrator.errors import Clash, UserError
from orchestrator.model.records import RunRecord
from orchestrator.model.states import LIVE, UNFINISHED_RUN, RunState
from orchestrator.queries import dags, instances, runs
from orchestrator.web.access import EVERY, principal
from orchestrator.web.api.interventions import Clearing, DryRun, OnLatest, keeps_revision
from orchestrator.web.api.routing import Api
from orchestrator.web.api.runs import RUN
from orchestrator.web.api.shapes import Id, Listing, Shown, Text
from orchestrator.web.api.v2 import instances as instance_api
from orchestrator.web.api.v2 import runs as run_api
from orchestrator.web.api.v2.instances import TaskInstance, TaskInstanceCollection
from orchestrator.web.api.v2.runs import DagRun, DagRunCollection, NamedRun
from orchestrator.web.problems import Malformed

api = Api("Task Instance")
PartitionDate = Annotated[datetime, Meta(description="Included, and read on the clock of the DAG's timetable.")] | None
MOST_RUNS = 5000


class NewTask(Shown, kw_only=True):
    task_id: str
    task_display_name: str


class ClearPreview(Listing, kw_only=True):
    task_instances: Sequence[Annotated[Any, Meta(description="A task instance, or with only_new a new task.")]]


class ClearInstances(Clearing, kw_only=True):
    reset_dag_runs: Annotated[bool, Meta(description="A run always goes on, so a finished one refuses false.")] = True
    prevent_running_task: bool = False
    note: Text | None = None


class ClearRun(DryRun, kw_only=True):
    only_failed: bool = False
    only_new: bool = False
    run_on_latest_version: OnLatest = None
    note: Text | None = None

    def __post_init__(self) -> None:
        if self.only_failed and self.only_new:
            raise Malformed("only_failed and only_new cannot both be true.", "body")


class ClearRuns(ClearRun, kw_only=True):
    dag_runs: Annotated[list[NamedRun], Meta(max_length=MOST_RUNS)] = []
    partition_key: Id | None = None
    partition_date_start: PartitionDate = None
    partition_date_end: PartitionDate = None


class ClearPartitions(DryRun, kw_only=True):
    run_id: Id | None = None
    partition_key: Id | None = None
    partition_date_start: PartitionDate = None
    partition_date_end: PartitionDate = None
    clear_task_instances: bool = False


class PartitionsCleared(Shown, kw_only=True):
    dag_runs_cleared: int
    task_instances_cleared: int
    dry_run: bool


@api.route("POST", "/dags/{dag_id}/clearTaskInstances", "user")
def post_clear_task_instances(dag_id: str, body: ClearInstances) -> TaskInstanceCollection:
    """The answer also lists the tasks that start over because a cleared one had blocked them."""
    impact = _clear(body.selection(dag_id), body)
    if body.note is not None and not body.dry_run:
        notes.set_instance_notes(principal(), impact.chosen, body.note)
    return affected(impact)


@api.route("POST", f"{RUN}/clear", "user")
def clear_dag_run(dag_id: str, dag_run_id: str, body: ClearRun) -> DagRun | ClearPreview:
    """A dry run lists the task instances, or with `only_new` the tasks that the run would gain."""
    answer = _clear_runs([(dag_id, dag_run_id)], body)
    return answer if isinstance(answer, ClearPreview) else answer.dag_runs[0]


@api.route("POST", "/dags/{dag_id}/clearDagRuns", "user")
def clear_dag_runs(dag_id: str, body: ClearRuns) -> DagRunCollection | ClearPreview:
    """With the DAG `~`, each run names its own."""
    selection = _of_partitions(dag_id, body, "dag_runs", bool(body.dag_runs))
    if not body.dag_runs:
        if len(found := runs_of(principal(), selection)) > MOST_RUNS:
            raise UserError(f"That is {len(found):,} runs, and one call clears up to {MOST_RUNS:,}.")
        return _clear_runs([(dag_id, run.run_id) for run in found], body)
    for run in body.dag_runs:
        if run.state or run.note:
            raise UserError(
                f"The run {run.dag_run_id} has a state or a note, which a clear does not take for each run."
            )
    return _clear_runs(list(dict.fromkeys(run_api.place_of(run, dag_id) for run in body.dag_runs)), body)


@api.route("POST", "/dags/{dag_id}/clearPartitions", "user")
def clear_dag_run_partitions(dag_id: str, body: ClearPartitions) -> PartitionsCleared:
    """Takes the partition key and date off runs. To run a partition again, use `clearDagRuns`."""
    selection = _of_partitions(dag_id, body, "run_id", bool(body.run_id))
    selection = replace(selection, run_ids=(body.run_id,) if body.run_id else ())
    done = forget_partitions(principal(), selection, clears_tasks=body.clear_task_instances, dry_run=body.dry_run)
    return PartitionsCleared(
        dag_runs_cleared=len(done.runs), task_instances_cleared=done.cleared_instances, dry_run=body.dry_run
    )


def _of_partitions(dag_id: str, body: ClearRuns | ClearPartitions, other: str, has_other: bool) -> Selection:
    key, since, until = body.partition_key, body.partition_date_start, body.partition_date_end
    if has_other + (key is not None) + bool(since or until) != 1:
        raise Malformed(f"Give exactly one of {other}, partition_key, and a range of partition dates.", "body")
    if dag_id == EVERY and not has_other:
        raise UserError("Partitions belong to one DAG, so the path must name it.")
    return Selection(dag_id=dag_id, partition_key=key, partition_since=since, partition_until=until, other_dags=False)


def affected(impact: Impact) -> TaskInstanceCollection:
    found = instances.several(principal(), [target.pk for target in (*impact.chosen, *impact.freed)])
    return TaskInstanceCollection(task_instances=instance_api.shown(found), total_entries=len(found))


def _clear_runs(places: list[tuple[str, str]], body: ClearRun) -> DagRunCollection | ClearPreview:
    who = principal()
    chosen = [runs.get(who, *place) for place in places]  # A run that is missing stops the call before any is cleared.
    listed: list[TaskInstance | NewTask] = []
    for run in chosen:
        if body.only_new:
            listed += (gained := _new_tasks(run))
            if gained and not body.dry_run:
                mark.mark_run(who, run.dag_id, run.run_id, RunState.QUEUED)
        else:
            impact = _clear(Selection(dag_id=run.dag_id, run_ids=(run.run_id,), only_failed=body.only_failed), body)
            listed += affected(impact).task_instances if body.dry_run else ()
        if body.note is not None and not body.dry_run:
            notes.set_run_note(who, run.dag_id, run.run_id, body.note)
    if body.dry_run:
        return ClearPreview(task_instances=listed, total_entries=len(listed))
    cleared = run_api.shown([runs.get(who, *place) for place in places])
    return DagRunCollection(dag_runs=cleared, total_entries=len(cleared))


def _new_tasks(run: RunRecord) -> list[NewTask]:
    known = {each.task_id for each in instances.of_run(principal(), run.id)}
    gained = [task for task in dags.get(principal(), run.dag_id).spec.tasks if task.task_id not in known]
    return [NewTask.of(task, task_display_name=task.display_name or task.task_id) for task in gained]


def _clear(selection: Selection, body: ClearInstances | ClearRun) -> Impact:
    check = partial(_check, body)
    selection = replace(selection, keep_revision=keeps_revision(body.run_on_latest_version))
    if not body.dry_run:
        return clear.clear(principal(), selection, check)
    check(impact := clear.preview_clear(principal(), selection))
    return impact


def _check(body: ClearInstances | ClearRun, impact: Impact) -> None:
    """Refuses a clear that would not keep to the options."""
    for run in impact.runs:
        if isinstance(body, ClearInstances) and not body.reset_dag_runs and run.state not in UNFINISHED_RUN:
            raise UserError(f"reset_dag_runs cannot be false: {run.run_id} has ended, and must go on to run a task.")
    if isinstance(body, ClearInstances) and body.prevent_running_task and not body.dry_run:
        for target in impact.chosen:
            if target.state in LIVE:
                raise Clash(f"{target.task_id} of {target.run.run_id} is running, and prevent_running_task is set.")
