"""One step of scheduling: read what has happened, decide, write. A step is one transaction, and reads no clock."""

from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.alerting import failures
from orchestrator.config import Settings
from orchestrator.model.alerts import FAILURES
from orchestrator.model.events import RunEnded
from orchestrator.model.states import RunState, TaskState
from orchestrator.scheduler import alerts, gate, progress
from orchestrator.scheduler.memory import Memory
from orchestrator.scheduler.scope import EVERYTHING, Scope
from orchestrator.scheduler.step import Effects, Results, Step
from orchestrator.store import inbox, instances, runs

_NO_RESULTS = Results()


class Scheduler:
    """After a `Conflict`, roll back and step again. After any other failure its memory is in doubt: make a new one."""

    def __init__(self, settings: Settings, parallelism: int, scope: Scope = EVERYTHING) -> None:
        self.notes: list[inbox.Note] = []
        """The next step reads these besides the inbox."""
        self._memory = Memory(settings, parallelism, scope)
        rules = settings.alerts if scope.is_production else {}
        self._rules = {name: rule for name, rule in rules.items() if rule.events & FAILURES}
        self._is_loaded = False
        self._has_unread_notes = False
        self._maps_have_waited = False
        self._taken_back: set[str] = set()

    @property
    def suspect(self) -> str | None:
        """Return the DAG that a failed step was working on."""
        return self._memory.at_hand

    def take_back(self, dag_ids: frozenset[str]) -> None:
        """These DAGs are no longer set aside. The next step loads them and their runs."""
        scope = self._memory.scope
        self._memory.scope = replace(scope, set_aside=scope.set_aside - dag_ids)
        self._taken_back |= dag_ids
        self.notes += (inbox.Note("dag", None, dag_id, None) for dag_id in dag_ids)

    def next_step(self, now: datetime) -> datetime | None:
        """Return when there will be work even if no note comes."""
        memory = self._memory
        if not self._is_loaded or self._has_unread_notes or self.notes or memory.dags_to_tend or memory.runs_put_off:
            return now
        timers = (memory.dag_timers.next, memory.run_timers.next, memory.instance_timers.next)
        return min(filter(None, (*timers, memory.next_check, memory.slots.admission.next_lapse)), default=None)

    def step(self, tx: Connection, now: datetime, results: Results = _NO_RESULTS) -> Effects:
        memory, step = self._memory, Step(tx, now, results.locked_runs)
        memory.changed_runs, memory.changed_dags = set(), set()
        try:
            self._read_inbox(step, results)
            self._decide(memory, step)
        except instances.Conflict:
            self.notes += memory.forget_changes(step)
            raise
        self.notes = []
        return step.effects

    def _decide(self, memory: Memory, step: Step) -> None:
        for dag in filter(None, map(memory.dags.get, memory.dag_timers.take_due(step.now))):
            memory.dags_to_tend[dag] = None
        self._resume_large_maps(memory)
        progress.wake_sleepers(memory, step)
        progress.time_out_runs(memory, step)
        progress.settle_runs(memory, step)
        gate.tend_dags(memory, step)
        progress.settle_runs(memory, step)
        memory.at_hand = None
        self._hand_out_slots(step)
        step.save()
        if memory.next_check and memory.next_check <= step.now:
            alerts.announce_misses(step)
            memory.next_check = alerts.next_check(step.tx)
        if step.failed_tasks is not None:
            ended = (each for each in step.effects.events if isinstance(each, RunEnded))
            failed = [each for each in ended if each.state is RunState.FAILED]
            if step.failed_tasks or failed:
                step.effects.has_new_alerts = failures.record(step.tx, self._rules, step.failed_tasks, failed, step.now)

    def _read_inbox(self, step: Step, results: Results) -> None:
        notes = inbox.take(step.tx) if self._memory.scope.is_production else []
        self._has_unread_notes = len(notes) == inbox.BATCH
        if self._rules:  # A note is committed with its result, and deleted with the alert, so none is lost.
            told = (note.instance for note in notes if note.instance)
            step.failed_tasks = {each.pk: False for each in told if each.state is TaskState.FAILED}
        if self._taken_back:
            theirs = (run for run in runs.running(step.tx) if run.dag_id in self._taken_back)
            self.notes += (inbox.Note("run", run.id, None, None) for run in theirs)
            self._taken_back = set()
        if self._is_loaded:
            self._memory.read(step, [*self.notes, *notes, *results.notes])
        else:
            self._memory.load_everything(step)
            self._is_loaded = True
        step.effects.standbys = {note.name for note in notes if note.kind == "standby"}
        if any(note.kind in ("secrets", "parse") for note in notes):
            step.effects.files_to_parse.add(None)

    def _resume_large_maps(self, memory: Memory) -> None:
        """Other work does not wait for a map's share as well, but the map gets at least every second step."""
        has_other_work = bool(memory.runs_to_settle or memory.dags_to_tend)
        self._maps_have_waited = has_other_work and bool(memory.runs_put_off) and not self._maps_have_waited
        if not self._maps_have_waited:
            memory.runs_to_settle |= memory.runs_put_off
            memory.runs_put_off = {}

    def _hand_out_slots(self, step: Step) -> None:
        step.note_ended_deferrals()
        if step.must_recount_slots:
            step.save()
            self._memory.slots.recount(step.tx)
        for run, dispatch in self._memory.slots.admit(step.now):
            self._memory.changed_runs.add(run.status.id)
            step.note_moves(run)
            step.effects.dispatches.append(dispatch)
