"""Judges each commit by the promises, and each moment of rest by whether anything could still move."""

import sqlite3
from collections import Counter
from datetime import timedelta

from orchestrator.model.timetables import Never
from tests.simulation import rules
from tests.simulation.dags import EPOCH, PERIOD
from tests.simulation.snapshot import FINISHED, LIVE, OCCUPYING, SLEEPING, Snapshot, moment


class Broken(AssertionError):
    pass


def require(condition, promise, *evidence):
    if not condition:
        raise Broken("\n  ".join([promise, *map(str, evidence)]))


class Oracle:
    def __init__(self, path, parallelism):
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.parallelism = parallelism
        self.specs = {}
        self.processes = set()
        """The instances that have a process at work."""
        self.moves = Counter()
        self.seen = Snapshot(self.connection, self.specs)
        self._dates_run = set()
        self._ended_tries = set()
        self._consumed = set()
        self._new_jobs = set()
        self._latest = EPOCH

    def after_commit(self, actor, now, *, is_raced=False):
        """`is_raced`: the scheduler has not yet been told of the commit before this one."""
        before, seen = self.seen, Snapshot(self.connection, self.specs)
        self.seen, self._latest = seen, max(now, self._latest)
        self._new_jobs = {(job.kind, job.instance_pk) for job in seen.jobs.values() if job.id not in before.jobs}
        for run in seen.runs.values():
            if (old := before.runs.get(run.id)) != run:
                self._check_run(actor, before, old, run, now)
        for instance in seen.instances.values():
            old = before.instances.get(instance.id)
            if (old.state if old else "none") != instance.state:
                self.moves[old and old.state, instance.state] += 1
                self._check_move(actor, before, old, instance, now, is_raced)
        for pk in self.processes:
            require(pk in seen.instances and seen.instances[pk].state in LIVE, "a process outlives its state", pk)
        if actor != "deletion":
            require(before.instances.keys() <= seen.instances.keys(), "an instance has vanished")
        self._check_history(actor)

    def _check_history(self, actor):
        ended = set(self.seen.query("select instance_pk, try_number, state from task_try where end_date is not null"))
        consumed = set(self.seen.query("select * from asset_delivery where run_pk is not null"))
        if actor != "deletion":
            require(self._ended_tries <= ended, "a try's result has changed", self._ended_tries - ended)
            require(self._consumed <= consumed, "an asset event was consumed twice", self._consumed - consumed)
        self._ended_tries, self._consumed = ended, consumed

    def _check_run(self, actor, before, old, run, now):
        seen, spec = self.seen, self.seen.spec(run)
        if old is None:
            key = run.dag_id, moment(run.logical_date)
            if run.run_type == "scheduled":
                require((*key, "scheduled") not in self._dates_run, "a tick has run twice", run)
                require(key[1] in self._ticks(seen.dags[run.dag_id], now), "a run is for no tick that is due", run)
            self._dates_run |= {key, (*key, run.run_type)}
        if actor != "scheduler" or (old and old.state == run.state):
            return
        if run.state == "running":
            require(not seen.is_held(run) or not before.dags[run.dag_id].is_paused, "a paused run has started", run)
            require(len(seen.runs_of(run.dag_id, "running")) <= spec.max_active_runs, "max_active_runs is exceeded")
        elif run.state != "queued":
            instances = seen.of_run(run)
            timed_out = spec.dagrun_timeout and moment(run.start_date) + spec.dagrun_timeout <= now
            ends = FINISHED | {"shutdown"} | ({"none"} if timed_out else set())
            require(all(each.state in ends for each in instances), "a run has ended early", run)
            require(run.state in (rules.run_verdict(seen, run), timed_out and "failed"), "a run's state is wrong", run)
            if run.state in spec.callbacks:
                require(("DagCallback", None) in self._new_jobs, "a run's callback is lost", run)

    def _check_move(self, actor, before, old, instance, now, is_raced):
        seen, was, state = self.seen, old.state if old else "none", instance.state
        evidence = old, instance
        if state == "none" and actor != "scheduler":
            require(instance.tries_before_clear == instance.try_number, "a clear has not renewed retries", *evidence)
        if actor in ("person", "deletion"):
            return
        if was in FINISHED:
            is_overruled = (was, state) == ("upstream_failed", "skipped") and rules.is_ruled_out(seen, instance)
            require(actor == "scheduler" and ("removed" in (was, state) or is_overruled), "a result is lost", *evidence)
        if was in ("restarting", "shutdown"):
            allowed = {"none", "shutdown"} if was == "restarting" else {"success", "failed", "skipped"}
            require(state in allowed, "a clear or a mark is lost", *evidence)
        if actor != "scheduler":
            return
        is_halted = any(word in (instance.reason or "") for word in ("fail_fast", "dagrun_timeout"))
        if state == "removed" or is_halted:
            return
        run = seen.runs[instance.run_pk]
        is_mapped = bool((task := seen.task(instance)) and task.expansion)
        if old and old.map_index < 0 and is_mapped and (was in SLEEPING or was == "scheduled"):
            was = "none"  # An edit has mapped it, so it starts over.
        if was in SLEEPING:
            require(old.due_at and moment(old.due_at) <= now, "a sleeper was woken early", *evidence)
        if was == "none":
            self._check_decision(before, instance, is_raced)
        if state == "queued":
            require(is_mapped == (instance.map_index >= 0), "a task is queued with a wrong index", instance)
            require(run.state == "running", "a task was queued in a run that is not running", instance, run)
            require(not seen.is_held(run) or not before.is_held(run), "a task of a paused DAG was queued", instance)
            exceeded = rules.exceeded_limits(seen, instance, self.parallelism)
            require(not exceeded, "a limit is exceeded", exceeded, instance)

    def _check_decision(self, before, instance, is_raced):
        seen, task = self.seen, self.seen.task(instance)
        above = rules.upstream(seen, instance)
        verdicts = rules.possible_verdicts(task.trigger_rule, [each.state for each in above])
        if instance.state in ("scheduled", "queued", "success"):
            require(verdicts == {rules.RUN}, "a task runs against its trigger rule", instance, task, *above)
            require(not rules.is_ruled_out(seen, instance), "a task runs that a branch did not choose", instance)
            # The same step may go on to create a run between this one and its past.
            has_past = any(rules.past_allows(seen, instance, among) for among in (seen.runs, before.runs))
            require(is_raced or has_past, "a task runs before its past", instance)
            require(task.is_noop == (instance.state == "success"), "a task has succeeded without a try", instance)
            require(bool(task.expansion) == (instance.map_index >= 0), "a task runs with a wrong index", instance)
        elif not (task.expansion or rules.other_needs(seen, instance) or rules.is_ruled_out(seen, instance)):
            require(verdicts == {instance.state}, "a task is passed over against its trigger rule", instance, *above)

    def _ticks(self, dag, now):
        """The logical dates of the intervals that have ended."""
        dates = self.seen.dates(dag)
        starts = (dates.start + PERIOD * number for number in range((dates.end - dates.start) // PERIOD + 1))
        return [] if isinstance(self.seen.spec(dag).timetable, Never) else [s for s in starts if s + PERIOD <= now]

    # When the scheduler says that it has nothing to do

    def at_rest(self, now):
        for dag in self.seen.dags.values():
            if dag.is_active:
                self._check_gate(dag, now)
        for run in self.seen.runs.values():
            instances = self.seen.of_run(run)
            if run.state in ("success", "failed"):
                unreached = {"none"} if self.seen.spec(run).dagrun_timeout else set()
                left = [each for each in instances if each.state not in FINISHED | {"shutdown"} | unreached]
                require(not left, "a finished run has unfinished tasks", run, *left)
            elif run.state == "running" and not self.seen.is_held(run):
                require(any(each.state not in FINISHED for each in instances), "a run does not end", run)
                missing = {task.task_id for task in self.seen.spec(run).tasks} - {each.task_id for each in instances}
                require(not missing, "a run lacks a task", run, missing)
                for instance in instances:
                    self._check_wait(instance, now)

    def at_the_end(self, now):
        self.at_rest(now)
        for instance in self.seen.instances.values():
            run = self.seen.runs[instance.run_pk]
            may_sleep = run.state == "queued" or self.seen.is_held(run)
            require(instance.state not in OCCUPYING | (set() if may_sleep else SLEEPING), "a task is stuck", instance)
        require(not self.seen.jobs, "a job is never done", *self.seen.jobs.values())

    @property
    def next_job(self):
        return moment(self.seen.query("select min(due_at) from job")[0][0])

    def _check_gate(self, dag, now):
        seen, spec = self.seen, self.seen.spec(dag)
        running = seen.runs_of(dag.dag_id, "running")
        due = [run for run in seen.runs_of(dag.dag_id, "queued") if moment(run.run_after) <= now]
        idle = [run for run in running if all(each.state in FINISHED | {"none"} for each in seen.of_run(run))]
        for run in (run for run in due if not seen.is_held(run)):
            require(len(running) >= spec.max_active_runs, "a run that fits does not start", run)
            needy = [each for each in idle if each.sort_date > run.sort_date]
            require(not needy, "a run that only waits keeps an older one out", run, *needy)
        if (
            dag.is_paused
            or dag.is_broken
            or len(running) + len(seen.runs_of(dag.dag_id, "queued")) >= spec.max_active_runs
        ):
            return
        owed = [tick for tick in self._ticks(dag, now) if spec.catchup or self._latest < tick + 2 * PERIOD]
        lost = [tick for tick in owed if (dag.dag_id, tick) not in self._dates_run]
        require(not lost, "a tick has no run", dag, lost)
        if spec.assets:
            waiting = seen.query(
                "select distinct name from asset_event join asset_delivery on id = event_id "
                f"where run_pk is null and dag_id = '{dag.dag_id}'"
            )
            enough = len(spec.assets.assets) if spec.assets.kind == "all" else 1
            require(len(waiting) < enough, "asset events have no run", dag, waiting)

    def _check_wait(self, instance, now):
        seen, task = self.seen, self.seen.task(instance)
        if instance.state in FINISHED | OCCUPYING:
            return
        require(task, "a task that is gone still waits", instance)
        if instance.state in SLEEPING:
            require(not instance.due_at or moment(instance.due_at) > now, "a sleeper is not woken", instance)
        elif instance.state == "scheduled":
            is_kept_out = rules.exceeded_limits(seen, instance, self.parallelism) or self._may_be_held(task)
            require(is_kept_out, "a task that fits does not start", instance)
        else:
            needs = (*rules.upstream(seen, instance), *rules.other_needs(seen, instance))
            waits = any(each.state not in FINISHED for each in needs) or not rules.past_allows(
                seen, instance, seen.runs
            )
            require(waits, "a task waits for nothing", instance, task, *needs)

    def _may_be_held(self, task):
        """Free slots are kept for a larger task only while others hold the rest."""
        seen = self.seen
        of_pool = [
            (each, other) for each in seen.instances.values() if (other := seen.task(each)) and other.pool == task.pool
        ]
        has_larger = any(each.state == "scheduled" and other.pool_slots > task.pool_slots for each, other in of_pool)
        return has_larger and any(each.state in OCCUPYING | {"deferred"} for each in seen.instances.values())

    # What workers are told

    def on_claim(self, live):
        pk = live.ticket.instance_pk
        require(pk not in self.processes, "two tries of a task run at once", self.seen.instances[pk])
        require(self.seen.instances[pk].token == live.ticket.token, "a stale ticket was honoured", live.ticket)
        self.processes.add(pk)

    def on_result(self, live, kind, now):
        """Right after a result has been accepted."""
        instance = self.seen.instances[live.ticket.instance_pk]
        if kind == "failed":
            has_retry = instance.try_number - instance.tries_before_clear <= live.task.retries
            require(instance.state == ("up_for_retry" if has_retry else "failed"), "retries are miscounted", instance)
            earliest = now + live.task.retry_delay - timedelta(microseconds=1)
            require(not has_retry or moment(instance.due_at) > earliest, "a retry is due early", instance)
        elif kind in ("success", "skipped", "deferred"):
            require(instance.state == kind, "a result is not stored", kind, instance)
        if instance.state in live.task.callbacks:
            require(("TaskCallback", instance.id) in self._new_jobs, "a callback is lost", instance)
