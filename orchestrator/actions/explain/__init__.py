"""Why a DAG, a run or a task is waiting. Every answer comes from the rules in `model` that the scheduler follows."""

from datetime import UTC, tzinfo

from orchestrator.actions.explain.answers import Answer, Cause, Subject
from orchestrator.actions.explain.dag import about_dag, about_jobs, obstacles
from orchestrator.actions.explain.run import about_run, about_runs
from orchestrator.actions.explain.scene import Scene
from orchestrator.actions.explain.task import about_task
from orchestrator.errors import NotFound
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.states import UNFINISHED_RUN
from orchestrator.store import backfills, waits
from orchestrator.store.backfills import Progress
from orchestrator.store.database import Database

__all__ = [
    "Answer",
    "Cause",
    "Subject",
    "explain_backfill",
    "explain_dag",
    "explain_obstacles",
    "explain_run",
    "explain_task",
]


def explain_dag(db: Database, dag_id: str, *, zone: tzinfo = UTC) -> list[Answer]:
    """What its next run waits for, then its oldest unfinished runs. The words give times in `zone`."""
    with Scene.open(db, dag_id, zone) as scene:
        return [*obstacles(scene), *about_dag(scene), *about_runs(scene), *about_jobs(scene)]


def explain_obstacles(db: Database, dag_id: str) -> list[Answer]:
    """Only what would hold up any run of the DAG."""
    with Scene.open(db, dag_id, UTC) as scene:
        return list(obstacles(scene))


def explain_run(db: Database, dag_id: str, run_id: str, *, zone: tzinfo = UTC) -> list[Answer]:
    with Scene.open(db, dag_id, zone) as scene:
        view = scene.find(run_id)
        in_the_way = () if view.is_finished else obstacles(scene, view.run)
        return [*in_the_way, *about_run(scene, view), *about_jobs(scene, run_id)]


def explain_task(
    db: Database, dag_id: str, run_id: str | None, task_id: str, map_index: int = UNMAPPED, *, zone: tzinfo = UTC
) -> list[Answer]:
    """With no run, the oldest in which the task has yet to finish, or else the latest."""
    with Scene.open(db, dag_id, zone) as scene:
        run_id = run_id or waits.oldest_run_awaiting(scene.tx, dag_id, task_id)
        run_id = run_id or (scene.latest.run_id if scene.latest else None)
        view = scene.find(run_id) if run_id else None
        if task_id not in scene.plan.tasks and not (view and task_id in view.graph.instances):
            raise NotFound(f"task of {dag_id} called", task_id, scene.plan.tasks)
        if view is None:
            none_yet = Answer(Subject(dag_id), Cause.NO_RUNS, f"It has no runs yet, so {task_id} has nothing to do.")
            return [none_yet, *obstacles(scene), *about_dag(scene)]
        return [*about_task(scene, view, task_id, map_index), *about_jobs(scene, view.run.run_id, task_id)]


def explain_backfill(db: Database, progress: Progress, *, zone: tzinfo = UTC) -> tuple[list[Answer], bool]:
    """What its oldest unfinished run waits for, and whether that is a past which will never succeed by itself."""
    with Scene.open(db, progress.dag_id, zone) as scene:
        started = [scene.view(run) for run in scene.running if run.backfill_id == progress.id]
        oldest = backfills.run_ids(scene.tx, progress.id, UNFINISHED_RUN, 1)
        if not oldest:
            return [], False
        first = scene.find(oldest[0])
        shown = first if first in started else next(iter(started), first)
        answers = [*obstacles(scene, shown.run), *about_run(scene, shown)]
        for view in started:
            view.graph.settle()
        is_stuck = first in started and all(view.graph.only_waits_on_past for view in started)
        is_dead_end = is_stuck and first.previous is not None and first.previous.is_finished
        return [each for each in answers if each.cause not in (Cause.RUNNING, Cause.READY, Cause.MORE)], is_dead_end
