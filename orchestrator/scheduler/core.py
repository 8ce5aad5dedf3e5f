"""One step of scheduling: read what has happened, decide, write. A step is one transaction, and reads no clock."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.executors.base import Dispatch
from orchestrator.model.graph import Instance
from orchestrator.model.states import SLEEPING, RunState, TaskState
from orchestrator.scheduler import alerts
from orchestrator.scheduler.creation import Creation
from orchestrator.scheduler.memory import ActiveDag, ActiveRun, Timers
from orchestrator.scheduler.slots import Slots
from orchestrator.store import audit, dags, inbox, instances, interventions, jobs, runs
from orchestrator.store.inbox import Note
from orchestrator.store.runs import RunStatus

log = logging.getLogger(__name__)


@dataclass
class Effects:
    """What is to be done once the step has been committed."""

    dispatches: list[Dispatch] = field(default_factory=list)
    files_to_parse: set[str | None] = field(default_factory=set)
    """None stands for whichever files have read a Variable or a Connection that has changed."""
    has_new_jobs: bool = False
    has_standby: bool = False
    news: list[str] = field(default_factory=list)


class Scheduler:
    """After a step has failed in any way, its memory is ahead of the database: make a new one."""

    def __init__(self, settings: Settings, parallelism: int, *, backfills_only: bool = False) -> None:
        self._settings = settings
        self._backfills_only = backfills_only
        self._dags: dict[str, ActiveDag] = {}
        self._runs: dict[int, ActiveRun] = {}
        self._slots = Slots(parallelism)
        self._dag_timers: Timers[str] = Timers()
        self._run_timers: Timers[int] = Timers()
        self._instance_timers: Timers[tuple[int, str, int]] = Timers()
        self._next_sla: datetime | None = None
        self._dags_to_tend: dict[ActiveDag, None] = {}
        self._runs_to_settle: dict[ActiveRun, None] = {}
        self._is_loaded = False
        self._has_unread_notes = False

    def next_step(self, now: datetime) -> datetime | None:
        """When there will be work even if nothing is heard."""
        if not self._is_loaded or self._has_unread_notes or self._dags_to_tend or self._runs_to_settle:
            return now
        timers = (self._dag_timers, self._run_timers, self._instance_timers)
        return min(filter(None, (*(t.next for t in timers), self._next_sla, self._slots.next_lapse)), default=None)

    def step(self, tx: Connection, now: datetime) -> Effects:
        self._tx, self._now, self._effects = tx, now, Effects()
        self._written: dict[ActiveRun, None] = {}
        self._must_recount = False
        notes = inbox.take(tx)
        self._has_unread_notes = len(notes) == inbox.BATCH
        if self._is_loaded:
            self._read(notes)
        else:
            self._load_everything()
        self._fire_timers()
        self._settle_runs()
        self._tend_dags()
        self._settle_runs()
        if self._must_recount:
            self._save()
            self._slots.recount(tx)
        for run, dispatch in self._slots.admit(now):
            self._written[run] = None
            self._effects.dispatches.append(dispatch)
        self._save()
        if self._next_sla and self._next_sla <= now:
            alerts.announce_sla_misses(tx, now)
            self._next_sla, self._effects.has_new_jobs = instances.next_sla(tx), True
        return self._effects

    # Reading

    def _load_everything(self) -> None:
        with_queued_runs = runs.dags_with_queued_runs(self._tx)
        for status in dags.statuses(self._tx):
            dag = self._dags[status.dag_id] = ActiveDag(status, may_have_queued_runs=status.dag_id in with_queued_runs)
            self._dags_to_tend[dag] = None
            self._watch_assets(dag, had_watchers=False)
        self._reload_runs(runs.running(self._tx))
        self._next_sla = instances.next_sla(self._tx)
        self._is_loaded = self._must_recount = True

    def _read(self, notes: list[Note]) -> None:
        dag_ids = {note.name for note in notes if note.kind == "dag" and note.name}
        run_pks = {note.pk for note in notes if note.kind == "run" and note.pk}
        if dag_ids:
            run_pks |= self._reload_dags(dag_ids)
        for note in notes:
            if note.instance:
                self._slots.follow(note.instance)
                if note.pk in self._runs and note.pk not in run_pks:
                    self._observe(self._runs[note.pk], note.instance)
            self._must_recount |= note.kind in ("pools", "run")
            self._effects.has_standby |= note.kind == "standby"
            if note.kind == "secrets":
                self._effects.files_to_parse.add(None)
        for chunk in interventions.chunks(run_pks):
            for run in filter(None, map(self._runs.get, chunk)):
                self._drop(run)
            self._reload_runs(runs.statuses(self._tx, chunk))

    def _reload_dags(self, dag_ids: set[str]) -> set[int]:
        """Returns the runs that must be loaded anew."""
        statuses = {status.dag_id: status for status in dags.statuses(self._tx, dag_ids)}
        outdated: set[int] = set()
        for dag_id in dag_ids - statuses.keys():
            if dag := self._dags.pop(dag_id, None):
                outdated.update(dag.runs)
                self._effects.files_to_parse.add(None)  # If a file still defines it, it comes back.
                self._must_recount = True
        for dag_id, status in statuses.items():
            dag = self._dags.setdefault(dag_id, ActiveDag(status))
            before, dag.status, dag.may_have_queued_runs = dag.status, status, True
            self._dags_to_tend[dag] = None
            self._watch_assets(dag, had_watchers=before.version_id != status.version_id)
            for run in dag.runs.values():
                if run.status.version_id != status.version_id or run.is_held != self._holds(dag, run.status):
                    outdated.add(run.status.id)
            if self._looks_back(dag):
                self._link_past(dag)
        return outdated

    def _reload_runs(self, statuses: Iterable[RunStatus]) -> None:
        touched: dict[ActiveDag, None] = {}
        for status in statuses:
            if status.dag_id not in self._dags:
                self._reload_dags({status.dag_id})
            dag = self._dags.get(status.dag_id)
            if dag and not status.is_test:
                touched[dag] = None
                dag.may_have_queued_runs |= status.state is RunState.QUEUED
                if status.state is RunState.RUNNING:
                    self._load(dag, status)
        self._dags_to_tend |= touched
        for dag in filter(self._looks_back, touched):
            self._link_past(dag)

    def _load(self, dag: ActiveDag, status: RunStatus) -> None:
        """A run that is not finished takes on the DAG's current structure."""
        version_id = dag.status.version_id
        if status.version_id != version_id:
            runs.update(self._tx, [status], {"version_id": version_id})
        graph = runs.graph(self._tx, status.id, version_id, self._settings.core.max_map_length)
        # Only an edit adds tasks. A date that moves by itself neither adds nor drops one.
        tasks = graph.plan.tasks_on(status.logical_date, dag.status.dates) if status.version_id != version_id else []
        graph.adopt(tasks)
        run = ActiveRun(dag, status._replace(version_id=version_id), graph, self._holds(dag, status))
        self._runs[status.id] = dag.runs[status.id] = run
        self._runs_to_settle[run] = None
        timeout = graph.plan.spec.dagrun_timeout
        if timeout is not None and status.start_date and not run.is_held:
            self._run_timers.set(status.id, status.start_date + timeout)
        for instance in graph:
            if instance not in graph.moved:
                self._await(run, instance)

    def _holds(self, dag: ActiveDag, run: RunStatus) -> bool:
        is_backfill = run.backfill_id is not None
        return not dag.status.lets_run(is_backfill=is_backfill) or (self._backfills_only and not is_backfill)

    def _drop(self, run: ActiveRun) -> None:
        run.is_dropped, run.graph.previous = True, None
        del self._runs[run.status.id], run.dag.runs[run.status.id]
        self._run_timers.set(run.status.id, None)
        self._dags_to_tend[run.dag] = None

    def _observe(self, run: ActiveRun, stored: Instance) -> None:
        if instance := run.graph.observe(stored):
            self._await(run, instance)
            self._runs_to_settle[run] = None

    def _await(self, run: ActiveRun, instance: Instance) -> None:
        if run.is_held:
            return
        if instance.state is TaskState.SCHEDULED:
            self._slots.offer(run, instance)
        elif instance.state in SLEEPING:
            self._instance_timers.set((run.status.id, instance.task_id, instance.map_index), instance.due_at)

    def _looks_back(self, dag: ActiveDag) -> bool:
        return any(run.plan.looks_back for run in dag.runs.values())

    def _link_past(self, dag: ActiveDag) -> None:
        for run in dag.runs.values():
            before = runs.previous(self._tx, run.status, catchup=run.plan.spec.catchup)
            if before is None or before.id in dag.runs:
                run.graph.previous = before and dag.runs[before.id].graph
            else:
                self._save()
                run.graph.previous = runs.graph(self._tx, before.id, before.version_id, 0)
            run.graph.look_back_again()
            self._runs_to_settle[run] = None

    def _watch_assets(self, dag: ActiveDag, *, had_watchers: bool) -> None:
        watchers = dags.plan(self._tx, dag.status.version_id).spec.watchers
        if watchers or had_watchers:
            jobs.set_watchers(self._tx, dag.status.dag_id, watchers if dag.status.gets_new_runs else (), self._now)

    # Deciding

    def _fire_timers(self) -> None:
        for dag in filter(None, map(self._dags.get, self._dag_timers.take_due(self._now))):
            self._dags_to_tend[dag] = None
        for run_pk, task_id, map_index in self._instance_timers.take_due(self._now):
            run = self._runs.get(run_pk)
            instance = run.graph.instances.get(task_id, {}).get(map_index) if run and not run.is_held else None
            if run and instance and instance.state in SLEEPING and instance.due_at and instance.due_at <= self._now:
                run.graph.move(instance, TaskState.SCHEDULED)
                self._runs_to_settle[run] = None
        for run_pk in list(self._run_timers.take_due(self._now)):
            run = self._runs[run_pk]
            if run.graph.verdict is None:
                self._halt(
                    run, "Its run has timed out (dagrun_timeout).", TaskState.SKIPPED, RunState.FAILED, "timed_out"
                )

    def _settle_runs(self) -> None:
        while self._runs_to_settle:
            batch, self._runs_to_settle = self._runs_to_settle, {}
            for run in batch:
                if not run.is_dropped:
                    self._settle(run)

    def _settle(self, run: ActiveRun) -> None:
        graph = run.graph
        if graph.must_fail_fast and self._fail_fast(run):
            return
        if not run.is_held:
            graph.settle()
        self._note_moves(run)
        for instance in graph.take_scheduled():
            self._await(run, instance)
        if run.plan.looks_back:
            self._wake_next(run)
        if verdict := graph.verdict:
            self._finish(run, verdict, "success" if verdict is RunState.SUCCESS else "task_failure")

    def _wake_next(self, run: ActiveRun) -> None:
        if run.graph.only_waits_on_past and run.dag.may_have_queued_runs:
            self._dags_to_tend[run.dag] = None
        for later in run.dag.runs.values():
            if later.graph.previous is run.graph and later.graph.waiting_on_past:
                later.graph.look_back_again()
                self._runs_to_settle[later] = None

    def _fail_fast(self, run: ActiveRun) -> bool:
        teardowns = {task.task_id for task in run.plan.spec.tasks if task.is_teardown}
        if not run.graph.has_work_besides(teardowns):
            return False
        self._halt(run, "Another task has failed (fail_fast).", TaskState.FAILED, spare=teardowns)
        return True

    def _halt(
        self,
        run: ActiveRun,
        why: str,
        live_as: TaskState,
        verdict: RunState | None = None,
        reason: str = "",
        spare: Iterable[str] = (),
    ) -> None:
        """Only the database knows which tries have started, so this goes the way of an action."""
        self._note_moves(run)
        self._save()
        runs.update(self._tx, [run.status])
        interventions.halt(self._tx, run.status.id, why, self._now, live_as=live_as, spare=set(spare))
        if verdict:
            self._finish(run, verdict, reason)
        else:
            self._drop(run)
        self._reload_runs(runs.statuses(self._tx, [run.status.id]))
        self._must_recount = True

    def _finish(self, run: ActiveRun, verdict: RunState, reason: str) -> None:
        spec = run.plan.spec
        runs.update(self._tx, [run.status], {"state": verdict, "end_date": self._now})
        self._drop(run)
        self._effects.news.append(f"{spec.dag_id} {run.status.run_id}: {verdict}")
        self._announce(run, verdict, reason)
        limit = spec.max_consecutive_failed_dag_runs
        if verdict is RunState.FAILED and limit and runs.last_all_failed(self._tx, spec.dag_id, limit):
            run.dag.status.is_paused = True
            dags.set_paused(self._tx, spec.dag_id, True)
            audit.record(self._tx, "scheduler", "pause", spec.dag_id, f"Its last {limit} runs have failed.")
            inbox.post(self._tx, "dag", [spec.dag_id])

    def _announce(self, run: ActiveRun, state: RunState, reason: str) -> None:
        if state in run.plan.spec.callbacks:
            self._save()
            alerts.announce_run(self._tx, run.status.id, reason, self._now)
            self._effects.has_new_jobs = True

    def _tend_dags(self) -> None:
        batch, self._dags_to_tend = self._dags_to_tend, {}
        for dag in batch:
            if self._dags.get(dag.status.dag_id) is dag and dag.status.is_active:
                self._tend(dag)

    def _tend(self, dag: ActiveDag) -> None:
        status = dag.status
        if status.is_paused and not dag.may_have_queued_runs:
            return
        plan = dags.plan(self._tx, status.version_id)
        most = plan.spec.max_active_runs
        line = self._line(dag, most)
        if status.gets_new_runs and not self._backfills_only:
            creation = Creation(self._tx, dag, plan, len(line), self._now)
            self._dag_timers.set(status.dag_id, creation.next_time)
            if creation.needs_more_ticks:
                self._effects.files_to_parse.add(status.file)
            if creation.created:
                dag.may_have_queued_runs = True
                line = self._line(dag, most)
                if plan.shortest_sla is not None:
                    self._next_sla = instances.next_sla(self._tx)
        self._open_gate(dag, line, most)

    def _line(self, dag: ActiveDag, most: int) -> list[RunStatus]:
        if not dag.may_have_queued_runs:
            return []
        only_backfills = self._backfills_only or dag.status.is_paused
        return runs.queued(self._tx, dag.status.dag_id, most + 1, backfills_only=only_backfills)

    def _open_gate(self, dag: ActiveDag, line: list[RunStatus], most: int) -> None:
        """Every run passes here, whatever made it or reopened it."""
        started: list[RunStatus] = []
        for waiting in line:
            if waiting.run_after > self._now + timedelta(seconds=1) and waiting.backfill_id is None:
                self._dag_timers.set_if_sooner(waiting.dag_id, waiting.run_after)
                continue
            if len(dag.runs) + len(started) >= most and not self._make_way(dag, waiting):
                break
            started.append(waiting._replace(state=RunState.RUNNING, start_date=self._now))
        dag.may_have_queued_runs &= len(started) < len(line) or len(line) > most or dag.status.is_paused
        runs.update(self._tx, started, {"state": RunState.RUNNING, "start_date": self._now})
        for status in started:
            self._load(dag, status)
            self._announce(self._runs[status.id], RunState.RUNNING, "started")
        if started and self._looks_back(dag):
            self._link_past(dag)

    def _make_way(self, dag: ActiveDag, older: RunStatus) -> bool:
        """A run that is held, or only waits for an older one, would otherwise keep that one out for ever."""
        idle = [
            run
            for run in dag.runs.values()
            if (run.graph.only_waits_on_past and run.status.sort_date > older.sort_date)
            or (run.is_held and run.graph.is_at_rest)
        ]
        if not idle:
            return False
        run = max(idle, key=lambda each: each.status.sort_date)
        runs.update(self._tx, [run.status], {"state": RunState.QUEUED})
        self._drop(run)
        inbox.post(self._tx, "dag", [dag.status.dag_id])
        return True

    # Writing

    def _note_moves(self, run: ActiveRun) -> None:
        if run.graph.moved:
            self._written[run] = None
        if new := run.graph.take_created():
            runs.update(self._tx, [run.status])
            instances.insert(self._tx, run.status.id, new)

    def _save(self) -> None:
        written, self._written = [run for run in self._written if run.graph.moved], {}
        runs.update(self._tx, sorted(run.status for run in written))
        instances.save_moves(self._tx, (move for run in written for move in run.graph.moved.items()), self._now)
        for run in written:
            run.graph.moved.clear()
