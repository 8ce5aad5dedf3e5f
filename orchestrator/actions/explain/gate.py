"""Why a queued run has not started."""

from collections.abc import Iterator

from orchestrator.actions.explain.answers import MOST_NAMED, Answer, Cause, listed
from orchestrator.actions.explain.scene import Scene, subject_of_run
from orchestrator.model.protocol import RunQuery
from orchestrator.model.states import RunState
from orchestrator.store import targets
from orchestrator.store.runs import RunStatus


def about_gate(scene: Scene, run: RunStatus) -> Iterator[Answer]:
    subject, limit = subject_of_run(run), scene.plan.spec.max_active_runs
    if run.is_test:
        yield Answer(subject, Cause.TEST_RUN, "It belongs to `orch dags test`, so no scheduler runs it.")
    elif run.state is not RunState.QUEUED:
        return
    elif run.run_after > scene.now:
        yield Answer(subject, Cause.FUTURE_DATE, f"It may not start before {scene.when(run.run_after)}.", run.run_after)
    elif len(scene.running) >= limit:
        holders = [subject_of_run(each) for each in scene.running]
        older = targets.count_runs(
            scene.tx, RunQuery(dag_ids=(run.dag_id,), states=(RunState.QUEUED,), before=run.sort_date)
        )
        text = f"It waits for a free place: max_active_runs is {limit}, taken by {listed(h.name for h in holders)}."
        text += f" Older runs that are queued too: {older:,}." if older else ""
        yield Answer(subject, Cause.MAX_ACTIVE_RUNS, text, blockers=tuple(holders[:MOST_NAMED]))
