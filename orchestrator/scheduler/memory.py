"""What the scheduler keeps in memory, and how that follows the database. All of it is a cache."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from orchestrator.config import Settings
from orchestrator.model import losses
from orchestrator.model.graph import Instance, RunGraph
from orchestrator.model.history import Changes
from orchestrator.model.states import SLEEPING, RunState, TaskState
from orchestrator.scheduler import alerts
from orchestrator.scheduler.active import ActiveDag, ActiveRun
from orchestrator.scheduler.scope import Scope
from orchestrator.scheduler.slots import Slots
from orchestrator.scheduler.step import Step
from orchestrator.scheduler.timers import Timers
from orchestrator.store import change_log, dags, instances, jobs, runs
from orchestrator.store.batches import chunks
from orchestrator.store.inbox import Note
from orchestrator.store.runs import RunStatus


class Memory:
    def __init__(self, settings: Settings, parallelism: int, scope: Scope) -> None:
        self.scope = scope
        self.follows_schedules = settings.scheduler.use_job_schedule
        self.dags: dict[str, ActiveDag] = {}
        self.runs: dict[int, ActiveRun] = {}
        self.slots = Slots(parallelism, heeds_limits=scope.is_production)
        self.dag_timers: Timers[str] = Timers()
        self.run_timers: Timers[int] = Timers()
        self.instance_timers: Timers[tuple[int, str, int]] = Timers()
        self.next_check: datetime | None = None
        """No SLA or deadline is due before this."""
        self.latest_end = datetime.min.replace(tzinfo=UTC)
        """A run that ends before this does so out of order, because a clock has been set back."""
        self.dags_to_tend: dict[ActiveDag, None] = {}
        self.runs_to_settle: dict[ActiveRun, None] = {}
        self.runs_put_off: dict[ActiveRun, None] = {}
        """These have had their share of a step, and the next one goes on with them."""
        self.changed_dags: set[str] = set()
        self.changed_runs: set[int] = set()
        """This step has worked on these, so they are ahead of the database if it is rolled back."""
        self.at_hand: str | None = None
        """The step is working on this DAG, which is to blame if the step fails."""
        self._max_map_length = settings.core.max_map_length
        self._lost_task_timeout = timedelta(seconds=settings.core.lost_task_timeout)

    def load_everything(self, step: Step) -> None:
        self._reload_dags(step, None)
        with_queued_runs = runs.dags_with_queued_runs(step.tx)
        for dag_id, dag in self.dags.items():
            dag.may_have_queued_runs = dag_id in with_queued_runs
        self.reload_runs(step, runs.running(step.tx))
        self.latest_end = change_log.latest_end(step.tx) or self.latest_end
        self.next_check = alerts.next_check(step.tx) if self.scope.is_production else None

    def forget_changes(self, step: Step) -> list[Note]:
        """Drop the runs of a step that has lost a race. Returns the notes that load them and their DAGs again."""
        self.changed_runs.update(run.status.id for run in self.runs_to_settle)
        for run_pk in self.changed_runs & self.runs.keys():
            self.drop(self.runs[run_pk])
        self.changed_dags.update(dag.status.dag_id for dag in self.dags_to_tend)
        for dag in filter(None, map(self.dags.get, self.changed_dags)):
            dag.doubted_tick = None
            if dag.edited_at == step.now:
                dag.status.version_id = 0  # No version has this id, so the next step takes in the edit again.
        of_runs = [Note("run", run_pk, None, None) for run_pk in self.changed_runs]
        return of_runs + [Note("dag", None, dag_id, None) for dag_id in self.changed_dags]

    def read(self, step: Step, notes: list[Note]) -> None:
        run_pks = {note.pk for note in notes if note.kind == "run" and note.pk}
        if dag_ids := {note.name for note in notes if note.kind == "dag" and note.name}:
            run_pks |= self._reload_dags(step, dag_ids)
        for note in notes:
            if note.instance:
                self.slots.follow(note.instance)
                if note.pk in self.runs and note.pk not in run_pks:
                    self._observe(self.runs[note.pk], note.instance)
                elif note.pk:
                    run_pks.add(note.pk)  # A try has stopped after its run's end, and a later run may look back at it.
            step.must_recount_slots |= note.kind == "pools"
        if any(note.kind == "deadline" for note in notes):
            self.next_check = alerts.next_check(step.tx)
        self.changed_runs |= run_pks
        for chunk in chunks(run_pks):
            for run in filter(None, map(self.runs.get, chunk)):
                self.drop(run)
            self.reload_runs(step, runs.statuses(step.tx, chunk))

    def reload_runs(self, step: Step, statuses: Iterable[RunStatus]) -> None:
        touched: dict[ActiveDag, None] = {}
        owned = list(filter(self.scope.owns, statuses))
        stored = instances.of_runs(step.tx, [status.id for status in owned if status.state is RunState.RUNNING])
        for status in owned:
            if status.dag_id not in self.dags:
                self._reload_dags(step, {status.dag_id})
            if dag := self.dags.get(status.dag_id):
                touched[dag] = None
                dag.may_have_queued_runs |= status.state is RunState.QUEUED
                if status.state is RunState.RUNNING:
                    self.load(step, dag, status, stored[status.id])
        self.dags_to_tend |= touched
        for dag in touched:
            self.link_past(step, dag)
        step.must_recount_slots = True

    def load(self, step: Step, dag: ActiveDag, status: RunStatus, stored: list[Instance]) -> ActiveRun:
        """A run that is not finished takes on the DAG's current structure, unless it keeps an older revision."""
        self.at_hand = status.dag_id
        self.changed_runs.add(status.id)
        version_id, revision, file = _code_for(step, dag, status)
        is_new_revision = revision != status.code_revision
        if is_new_revision or file != status.code_file:
            step.update([status], code_revision=revision, code_file=file)
            status = status._replace(code_revision=revision, code_file=file)
        graph = RunGraph(dags.plan(step.tx, version_id), stored, self._max_map_length)
        if status.version_id == version_id:
            graph.adopt([])  # Only an edit adds tasks. A date that moves by itself neither adds nor drops one.
        else:
            status = self._adopt_edit(step, dag, status, graph, is_whole=is_new_revision and bool(revision))
        run = ActiveRun(dag, status, graph, self._holds(dag, status))
        self.runs[status.id] = dag.runs[status.id] = run
        self.runs_to_settle[run] = None
        step.note_moves(run)
        self.run_timers.set(status.id, run.times_out_at)
        for instance in graph:
            self.keep_waiting(run, instance)
        return run

    def drop(self, run: ActiveRun) -> None:
        self.changed_runs.add(run.status.id)
        run.is_dropped, run.graph.previous = True, None
        del self.runs[run.status.id], run.dag.runs[run.status.id]
        self.run_timers.set(run.status.id, None)
        run.dag.may_have_queued_runs |= run.status.backfill_id is not None  # Its backfill may have been full.
        self.dags_to_tend[run.dag] = None

    def keep_waiting(self, run: ActiveRun, instance: Instance) -> None:
        """Put an instance where it will be found when a slot, or its time, comes."""
        if run.is_held:
            return
        if instance.state is TaskState.SCHEDULED:
            self.slots.offer(run, instance)
        elif instance.state in SLEEPING:
            self.instance_timers.set((run.status.id, instance.task_id, instance.map_index), instance.due_at)

    def link_past(self, step: Step, dag: ActiveDag) -> None:
        if not (self.scope.is_production and any(run.plan.looks_back for run in dag.runs.values())):
            return
        step.save()
        for run in dag.runs.values():
            before = runs.previous(step.tx, run.status, catchup=run.plan.spec.catchup)
            if before is None:
                run.graph.previous = None
            elif before.id in dag.runs:
                run.graph.previous = dag.runs[before.id].graph
            else:
                run.graph.previous = runs.graph(step.tx, before.id, before.version_id, self._max_map_length)
            run.graph.look_back_again()
            self.runs_to_settle[run] = None

    def _adopt_edit(
        self, step: Step, dag: ActiveDag, status: RunStatus, graph: RunGraph, *, is_whole: bool
    ) -> RunStatus:
        """A new revision arrives whole, so the tasks that it lacks are not waited for."""
        before, plan = dags.plan(step.tx, status.version_id), graph.plan
        until = step.now if is_whole else dag.edited_at + self._lost_task_timeout
        loss = losses.after_edit(status.loss, before, graph, until, step.now)
        were_gone = (plan.tasks.keys() - before.tasks.keys()).union(status.loss.tasks if status.loss else ())
        step.update([status], version_id=dag.status.version_id, loss=loss)
        change_log.note(step.tx, Changes(runs={status.id}))
        graph.adopt(plan.tasks_on(status.run_type, status.logical_date, dag.status.dates), were_gone)
        return status._replace(version_id=dag.status.version_id, loss=loss)

    def _reload_dags(self, step: Step, dag_ids: set[str] | None) -> set[int]:
        """Returns the runs that must be loaded anew."""
        statuses = {status.dag_id: status for status in self.scope.dags(step.tx, dag_ids)}
        outdated: set[int] = set()
        for dag_id in (dag_ids or set()) - statuses.keys():
            if dag := self.dags.pop(dag_id, None):
                outdated.update(dag.runs)
                step.must_recount_slots = True
                step.effects.files_to_parse.add(None)  # If a file still defines it, it comes back.
        for dag_id, status in statuses.items():
            self.at_hand = dag_id
            dag = self.dags.setdefault(dag_id, ActiveDag(status, edited_at=step.now))
            before, dag.status, dag.may_have_queued_runs = dag.status, status, True
            self.dags_to_tend[dag] = None
            if before.version_id != status.version_id:
                dag.edited_at = step.now
            watchers = dags.plan(step.tx, status.version_id).spec.watchers
            if self.scope.is_whole and (watchers or before.version_id != status.version_id):
                if before.code_revision != status.code_revision:
                    jobs.set_watchers(step.tx, dag_id, (), step.now)  # They start again, with the new code.
                jobs.set_watchers(step.tx, dag_id, watchers if status.gets_new_runs else (), step.now)
            for run in dag.runs.values():
                has = run.status.version_id, run.status.code_revision, run.status.code_file
                is_edited = has != _code_for(step, dag, run.status) or before.team != status.team
                if is_edited or run.is_held != self._holds(dag, run.status):
                    outdated.add(run.status.id)
            self.link_past(step, dag)
        return outdated

    def _holds(self, dag: ActiveDag, run: RunStatus) -> bool:
        return not dag.status.lets_run(is_backfill=run.backfill_id is not None, revision=run.code_revision)

    def _observe(self, run: ActiveRun, stored: Instance) -> None:
        self.at_hand = run.status.dag_id
        if instance := run.graph.observe(stored):
            self.keep_waiting(run, instance)
            self.runs_to_settle[run] = None


def _code_for(step: Step, dag: ActiveDag, run: RunStatus) -> tuple[int, str | None, str | None]:
    """Return the version, revision and file with which a run goes on. It takes the live revision if it has none."""
    live = dag.status
    is_older = run.code_revision and run.code_revision != live.code_revision
    if is_older and not dags.plan(step.tx, run.version_id).spec.disable_bundle_versioning:
        return run.version_id, run.code_revision, run.code_file
    return (live.version_id, live.code_revision, live.file) if live.code_revision else (live.version_id, None, None)
