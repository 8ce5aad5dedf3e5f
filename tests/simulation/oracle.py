"""Judges each commit by the promises, and each moment of rest by whether anything could still move."""

from collections import Counter
from datetime import timedelta

from tests.simulation import rules
from tests.simulation.broken import require
from tests.simulation.cancellations import Cancellations
from tests.simulation.deadlines import Deadlines
from tests.simulation.effects import Effects
from tests.simulation.endings import Endings
from tests.simulation.partitions import Partitions
from tests.simulation.schedules import Schedules
from tests.simulation.snapshot import FINISHED, LIVE, OCCUPYING, SLEEPING, Snapshot, moment

_DELETERS = ("deletion", "cancellation")
_PAUSED_TRY = ("deferred", "scheduled")
_PEOPLE = ("person", "backfill", *_DELETERS)


class Oracle:
    def __init__(self, reader, parallelism):
        self._reader = reader
        self.parallelism = parallelism
        self.specs = {}
        self.processes = set()
        """The instances that have a process at work."""
        self.moves = Counter()
        self.seen = Snapshot(reader, self.specs)
        self.effects, self.cancellations = Effects(), Cancellations()
        self._schedules, self._endings = Schedules(), Endings()
        self._deadlines = Deadlines()
        self.partitions = Partitions()
        self._consumed = set()
        self._edited = set()
        self._last_event = 0
        self._new_jobs = set()

    def after_commit(self, actor, now, *, is_raced=False):
        """`is_raced`: the scheduler has not yet been told of the commit before this one."""
        before, seen = self.seen, Snapshot(self._reader, self.specs)
        self.seen = seen
        self._new_jobs = {(job.kind, job.instance_pk) for job in seen.jobs.values() if job.id not in before.jobs}
        self._schedules.after_commit(actor, before, seen, now)
        self.cancellations.after_commit(actor, before, seen)
        self._endings.after_commit(actor, before, seen, now)
        self._deadlines.after_commit(actor, before, seen, now)
        for run in seen.runs.values():
            if (old := before.runs.get(run.id)) != run:
                self._check_run(actor, before, old, run)
        for instance in seen.instances.values():
            old = before.instances.get(instance.id)
            if (old.state if old else "none") != instance.state:
                self.moves[old and old.state, instance.state] += 1
                self._check_move(actor, before, old, instance, now, is_raced)
        for pk in self.processes:
            require(pk in seen.instances and seen.instances[pk].state in LIVE, "a process outlives its state", pk)
        if actor not in _DELETERS:
            require(before.instances.keys() <= seen.instances.keys(), "an instance has vanished")
        self.effects.after_commit(actor, before, seen)
        self._check_assets(actor)
        self.partitions.after_commit(actor, before, seen)

    def _check_assets(self, actor):
        seen = self.seen
        deliveries = seen.query("select event_id, dag_id, run_pk from asset_delivery")
        consumed = {each for each in deliveries if each[2]}
        if actor != "deletion":
            require(self._consumed <= consumed, "an asset event was consumed twice", self._consumed - consumed)
        self._consumed = consumed
        for event_id, name in seen.query(f"select id, name from asset_event where id > {self._last_event}"):
            self._last_event = max(self._last_event, event_id)
            for dag in seen.dags.values():
                condition = seen.spec(dag).assets
                if condition and not dag.is_paused and name in {asset.name for asset in condition.assets}:
                    require((event_id, dag.dag_id, None) in deliveries, "an asset event is lost", name, dag)

    def _check_run(self, actor, before, old, run):
        seen, spec = self.seen, self.seen.spec(run)
        if old and old.version_id != run.version_id:
            self._edited.add(run.id)
        if actor != "scheduler" or (old and old.state == run.state):
            return
        if run.state == "running":
            require(not seen.is_held(run) or not before.dags[run.dag_id].is_paused, "a paused run has started", run)
            require(len(seen.runs_of(run.dag_id, "running")) <= spec.max_active_runs, "max_active_runs is exceeded")
            require(not seen.waits_for_its_backfill(run), "a backfill's pause or limit is not heeded", run)
        elif run.state in spec.callbacks:
            require(("DagCallback", None) in self._new_jobs, "a run's callback is lost", run)

    def _check_move(self, actor, before, old, instance, now, is_raced):
        seen, was, state = self.seen, old.state if old else "none", instance.state
        evidence = old, instance
        if actor in _PEOPLE:
            return
        if was in FINISHED:
            is_overruled = (was, state) == ("upstream_failed", "skipped") and rules.is_ruled_out(seen, instance)
            require(actor == "scheduler" and ("removed" in (was, state) or is_overruled), "a result is lost", *evidence)
        if was in ("restarting", "shutdown"):
            allowed = {"none", "shutdown"} if was == "restarting" else {"success", "failed", "skipped"}
            require(state in allowed, "a clear or a mark is lost", *evidence)
        if actor != "scheduler":
            return
        is_halted = any(word in (instance.reason or "") for word in ("fail_fast", "dagrun_timeout", "cut short"))
        if state == "removed" or is_halted:
            return
        run = seen.runs[instance.run_pk]
        is_mapped = bool((task := seen.task(instance)) and task.expansion)
        if old and old.map_index < 0 and is_mapped and (was in SLEEPING or was == "scheduled"):
            was = "none"  # An edit has mapped it, so it starts over.
        if was in SLEEPING and is_mapped and state == "skipped" and self._is_first_unfinished(before, old):
            was = "none"  # Its list has become empty. Later items are removed, and the first stands for the task.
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

    def _is_first_unfinished(self, before, old):
        items = before.of_run(before.runs[old.run_pk], old.task_id)
        return all(
            each.state not in ("none", "scheduled", *SLEEPING) for each in items if 0 <= each.map_index < old.map_index
        )

    def _check_decision(self, before, instance, is_raced):
        seen, task = self.seen, self.seen.task(instance)
        above = rules.upstream(seen, instance)
        verdicts = rules.possible_verdicts(task.trigger_rule, [each.state for each in above])
        if instance.state in ("scheduled", "queued", "success"):
            require(verdicts == {rules.RUN}, "a task runs against its trigger rule", instance, task, *above)
            has_upstream = task.trigger_rule == "always" or not rules.lacks_its_lane(seen, instance)
            require(has_upstream, "a task runs without its upstream", instance, *above)
            require(not rules.is_ruled_out(seen, instance), "a task runs that a branch did not choose", instance)
            # The same step may go on to create a run between this one and its past.
            has_past = any(rules.past_allows(seen, instance, among) for among in (seen.runs, before.runs))
            require(is_raced or has_past, "a task runs before its past", instance)
            in_use = [each for each in self._scope(instance) if each.state not in FINISHED]
            require(not in_use, "a teardown does not outlast its scope", instance, *in_use)
            require(task.is_noop == (instance.state == "success"), "a task has succeeded without a try", instance)
            require(bool(task.expansion) == (instance.map_index >= 0), "a task runs with a wrong index", instance)
        elif not (task.expansion or rules.other_needs(seen, instance) or rules.is_ruled_out(seen, instance)):
            require(verdicts == {instance.state}, "a task is passed over against its trigger rule", instance, *above)

    def _scope(self, instance):
        return rules.scope(self.seen, instance) if self.seen.task(instance).is_teardown else []

    # When the scheduler says that it has nothing to do

    def at_rest(self, now):
        self._deadlines.at_rest(now)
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
                is_open = any(each.state not in FINISHED for each in instances) or self._endings.may_wait(run, now)
                require(is_open, "a run does not end", run)
                missing = {task.task_id for task in self.seen.spec(run).tasks} - {each.task_id for each in instances}
                require(not missing, "a run lacks a task", run, missing)
                for instance in instances:
                    self._check_wait(instance, now)

    def at_the_end(self, now):
        self.at_rest(now)
        self._deadlines.at_the_end()
        for instance in self.seen.instances.values():
            run = self.seen.runs[instance.run_pk]
            may_sleep = run.state == "queued" or self.seen.is_held(run)
            require(instance.state not in OCCUPYING | (set() if may_sleep else SLEEPING), "a task is stuck", instance)
        waiting = [job for job in self.seen.triggers if self.seen.instances[job.instance_pk].state in _PAUSED_TRY]
        require(len(self.seen.jobs) == len(waiting), "a job is never done", *self.seen.jobs.values())

    @property
    def next_job(self):
        return moment(self.seen.query("select min(due_at) from job where worker_id is null or is_cancelled")[0][0])

    def _check_gate(self, dag, now):
        seen, spec = self.seen, self.seen.spec(dag)
        running = seen.runs_of(dag.dag_id, "running")
        due = [run for run in seen.runs_of(dag.dag_id, "queued") if moment(run.run_after) <= now]
        idle = [run for run in running if all(each.state in FINISHED | {"none"} for each in seen.of_run(run))]
        for run in (run for run in due if not seen.is_held(run) and not seen.waits_for_its_backfill(run)):
            require(len(running) >= spec.max_active_runs, "a run that fits does not start", run)
            needy = [each for each in idle if each.sort_date > run.sort_date and not self._endings.may_wait(each, now)]
            require(not needy, "a run that only waits keeps an older one out", run, *needy)
        if spec.partitioning:
            if not (dag.is_paused or dag.is_broken):
                self.partitions.at_rest(seen, dag)
            return
        if (
            dag.is_paused
            or dag.is_broken
            or len(running) + len(seen.runs_of(dag.dag_id, "queued")) >= spec.max_active_runs
        ):
            return
        self._schedules.check_nothing_is_due(seen, dag, now)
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
        elif not self._endings.may_wait(seen.runs[instance.run_pk], now):
            needs = (*rules.upstream(seen, instance), *rules.other_needs(seen, instance), *self._scope(instance))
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

    def on_claim(self, live, resume):
        pk = live.ticket.instance_pk
        require(pk not in self.processes, "two tries of a task run at once", self.seen.instances[pk])
        require(self.seen.instances[pk].token == live.ticket.token, "a stale ticket was honoured", live.ticket)
        self.effects.on_start(self.seen.instances[pk], resume)
        self.processes.add(pk)
        self._check_teardowns(self.seen.runs[live.run.id])

    def _check_teardowns(self, run):
        """Clears and marks may come between a decision and its try. Only an edit can change what a scope holds."""
        if run.id not in self._edited:
            for teardown in (each for each in self.seen.of_run(run) if each.state == "running"):
                in_use = [each for each in self._scope(teardown) if each.state == "running"]
                require(not in_use, "a teardown runs beside its scope", teardown, *in_use)

    def on_result(self, live, outcome, now):
        """Right after a result has been accepted."""
        instance, kind = self.seen.instances[live.ticket.instance_pk], outcome.kind
        if outcome.deferral:
            self.effects.on_deferral(instance, outcome.deferral)
        elif kind == "reschedule":
            self.effects.on_reschedule(instance)
        if kind == "failed":
            has_retry = instance.try_number - instance.tries_before_clear <= live.task.retries
            require(instance.state == ("up_for_retry" if has_retry else "failed"), "retries are miscounted", instance)
            earliest = now + live.task.retry_delay - timedelta(microseconds=1)
            require(not has_retry or moment(instance.due_at) > earliest, "a retry is due early", instance)
        elif kind in ("success", "skipped", "deferred"):
            require(instance.state == kind, "a result is not stored", kind, instance)
        if instance.state in live.task.callbacks:
            require(("TaskCallback", instance.id) in self._new_jobs, "a callback is lost", instance)
