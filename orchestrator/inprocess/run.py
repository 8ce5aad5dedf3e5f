"""`dag.test()`: the scheduler's own steps over one run, with this process as its only worker."""

import asyncio
import contextlib
import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.actions.partitions import date_for_key
from orchestrator.actions.trigger import check_conf
from orchestrator.clock import utcnow
from orchestrator.errors import UserError, did_you_mean
from orchestrator.files import presence
from orchestrator.files.discovery import source_of
from orchestrator.inprocess.home import database, debug, serving
from orchestrator.model.orders import DagCallback, TaskCallback
from orchestrator.model.outcomes import Outcome, ResourceUsage, TriggerReport
from orchestrator.model.records import RunRecord
from orchestrator.model.runs import run_id_for
from orchestrator.model.states import UNFINISHED_RUN, RunType, TaskState
from orchestrator.runtime import callbacks
from orchestrator.runtime.attempt import run_try
from orchestrator.runtime.triggers import CANCELLED, watch
from orchestrator.scheduler.core import Scheduler
from orchestrator.scheduler.scope import OneTest
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import DagRun, unsaved_run
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.ticks import manual_tick
from orchestrator.sdk.to_spec import parse_dag
from orchestrator.store import dags, files, inbox, instances, jobs, lost_tries, runs, sealing, tries, workers
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.store.tries import LiveTry, Ticket
from orchestrator.worker.backend import orders
from orchestrator.worker.backend.calls import RunCalls, TryCalls
from orchestrator.worker.backend.map_items import MapItems

log = logging.getLogger("airflow.task")

LONGEST_WAIT = 1.0
"""Clears, marks and answers are announced in production's inbox, so a waiting test reads its run again this often."""


def test_dag(
    dag: DAG,
    logical_date: datetime | None = None,
    conf: Mapping[str, Any] | None = None,
    *,
    mark_success_pattern: str | re.Pattern[str] | None = None,
    post_mortem: bool = False,
    partition_key: str | None = None,
    **options: Any,
) -> DagRun:
    if name := next((name for name, value in options.items() if value), None):
        raise UserError(f"dag.test() has no option {name!r}.{did_you_mean(name, ['run_conf', 'logical_date'])}")
    run = unsaved_run(dag, logical_date)
    assert run.data_interval_start and run.data_interval_end
    date, interval = run.sort_date, (run.data_interval_start, run.data_interval_end)
    return run_as_test(dag, date, interval, conf, RunType.MANUAL, mark_success_pattern, post_mortem, partition_key)


def run_as_test(
    dag: DAG,
    date: datetime,
    interval: tuple[datetime, datetime],
    conf: Mapping[str, Any] | None,
    run_type: RunType,
    mark_success: str | re.Pattern[str] | None,
    post_mortem: bool = False,
    partition_key: str | None = None,
) -> DagRun:
    db, pattern = database(), re.compile(mark_success) if mark_success else None
    scope = _create_run(db, dag, date, interval, encode(dict(conf or {})), run_type, partition_key)
    with as_worker(db, scope.run_pk) as me, asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        test = _Test(db, dag, date, scope, me, runner)
        try:
            return DagRun(test.drive(pattern, post_mortem), dag)
        finally:
            test.cancel_triggers()


def record_quietly(db: Database, tx: Connection, live: LiveTry, outcome: Outcome) -> TaskState | None:
    """A test sends no mail, and updates no asset, since that would start production's runs."""
    quiet = replace(live, task=replace(live.task, email=(), callbacks=()))  # `run_try` calls them.
    recorded = tries.record(db, tx, quiet, replace(outcome, asset_updates=()), ResourceUsage(), utcnow())
    return recorded.state if recorded else None


def _create_run(
    db: Database,
    dag: DAG,
    date: datetime,
    interval: tuple[datetime, datetime],
    conf: str,
    run_type: RunType,
    key: str | None,
) -> OneTest:
    """If a real run has the date, the test is stored without one."""
    parsed, now = sealing.seal(db.cipher, parse_dag(dag)), utcnow()
    check_conf(parsed.spec, conf)
    partition_date = None if key is None else date_for_key(parsed.spec, key, lambda: manual_tick(dag, date, date, key))
    if parsed.spec.deadlines:
        log.warning("A test has no deadlines, so their callbacks are not called.")
    run_id = run_id_for(run_type, 2, date, date)
    with db.write() as tx:
        files.lock(tx)
        version_id = files.save_version(tx, parsed.spec, *files.describe_source(source_of(Path(dag.fileloc))), now)
        if dags.find(tx, dag.dag_id) is None:
            path = os.path.relpath(dag.fileloc, db.settings.dags_folder)
            files.add_unlisted(tx, path, parsed, version_id, pause_new=db.settings.core.dags_are_paused_at_creation)
        status = replace(dags.get(tx, dag.dag_id), version_id=version_id, dates=parsed.dates)
        is_taken = runs.existing(tx, dag.dag_id, run_id, date) is not None
        run_pk = runs.create(
            tx,
            status,
            run_type,
            now,
            run_after=min(date, now),
            logical_date=None if is_taken else date,
            interval=interval,
            run_id=f"test__{now.isoformat()}" if is_taken else run_id,
            conf=conf,
            partition_key=key,
            partition_date=partition_date,
            is_test=True,
        )
    return OneTest(status, run_pk)


@contextlib.contextmanager
def as_worker(db: Database, *test_pks: int) -> Iterator[presence.Presence]:
    """The run ends with the block, also after Ctrl-C or a debugger's `quit`. After a kill, a scheduler ends it."""
    me, is_over = presence.Presence(db.settings), threading.Event()
    with db.write() as tx:
        workers.announce(tx, me.identity, utcnow(), key_ids=workers.key_ids(db.settings))

    def beat() -> None:
        """A scheduler on another machine cannot see this process's lock, and would give a long test up."""
        while not db.is_sqlite and not is_over.wait(me.beat_interval):
            with contextlib.suppress(*DatabaseUnavailable), db.write() as tx:
                workers.beat(tx, me.identity)

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield me
    finally:
        is_over.set()
        with db.write() as tx:
            lost_tries.remove_worker(db, tx, me.id, me.hostname, "The test was interrupted.", test_pks)
        presence.remove_lock(db.settings, me.id)
        me.close()


class _Test:
    """A test does what each step hands out, one thing at a time. Triggers run side by side while it is idle."""

    def __init__(
        self, db: Database, dag: DAG, date: datetime, scope: OneTest, me: presence.Presence, runner: asyncio.Runner
    ) -> None:
        self._db, self._dag, self._date, self._scope, self._me, self._runner = db, dag, date, scope, me, runner
        self._scheduler = Scheduler(db.settings, parallelism=0, scope=scope)
        self._map_items = MapItems()
        self._tickets: deque[Ticket] = deque()
        self._jobs: deque[jobs.Job] = deque()
        self._triggers: dict[int | None, asyncio.Task[None]] = {}

    def drive(self, mark_success: re.Pattern[str] | None, post_mortem: bool) -> RunRecord:
        while True:
            self._step()
            while self._jobs:
                self._start_job(self._jobs.popleft())
            if self._run.state not in UNFINISHED_RUN:
                log.info("The run %s of %s has ended: %s", self._run.run_id, self._run.dag_id, self._run.state)
                return self._run
            if self._triggers:
                with self._db.read() as tx:
                    found = instances.of_run(tx, self._run.id)
                self.cancel_triggers(but={each.pk for each in found if each.state is TaskState.DEFERRED})
            if not self._tickets:
                self._wait()
            elif live := self._claim(self._tickets.popleft()):
                self._try(live, bool(mark_success and mark_success.fullmatch(live.instance.task_id)), post_mortem)

    def cancel_triggers(self, but: Collection[int] = ()) -> None:
        for pk in self._triggers.keys() - but:
            trigger = self._triggers.pop(pk)
            trigger.cancel(CANCELLED)
            self._run_triggers([trigger], None)

    def _step(self) -> None:
        while True:
            with contextlib.suppress(instances.Conflict), self._db.write() as tx:
                if not any(map(self._scope.owns, runs.statuses(tx, [self._scope.run_pk]))):
                    raise UserError("The run has been deleted or replaced while it was being tested.")
                self._tickets += (each.ticket for each in self._scheduler.step(tx, utcnow()).dispatches)
                self._run = replace(runs.record(tx, self._scope.run_pk), logical_date=self._date)
                self._jobs += jobs.take_for_run(tx, self._run.dag_id, self._run.run_id)
                return

    def _claim(self, ticket: Ticket) -> LiveTry | None:
        with self._db.write() as tx:
            claimed = tries.claim(tx, [ticket], self._me.id, self._me.hostname, utcnow())
        return replace(claimed[0], run=self._run) if claimed else None

    def _try(self, live: LiveTry, only_mark: bool, post_mortem: bool) -> None:
        order, calls = orders.for_try(self._db, live), TryCalls(self._db, live, self._map_items)

        def finish(outcome: Outcome) -> TaskState | None:
            state = self._finish(live, outcome)
            calls.ended = replace(live.instance, state=state) if state else None
            return state

        timeout, started = self._dag.dagrun_timeout, self._run.start_date
        stop_at = started + timeout if started and timeout is not None and not live.task.is_teardown else None
        with serving(calls):
            log.info("%s: try %d starts", live.instance.task_id, live.instance.try_number)
            if only_mark:
                finish(Outcome(kind="success"))
            else:
                run_try(self._dag, order, finish, post_mortem=debug if post_mortem else None, stop_at=stop_at)

    def _finish(self, live: LiveTry, outcome: Outcome) -> TaskState | None:
        if self._seconds_to_wait() <= 0:
            self._step()  # The run may have timed out first.
        with self._db.write() as tx:
            recorded = record_quietly(self._db, tx, live, outcome)
            if not recorded and tries.complete_stop(tx, live, outcome, ResourceUsage(), utcnow()):
                inbox.post(tx, "instance", [live.ticket.instance_pk])  # A clear may have made the run a real one.
            self._jobs += jobs.take_for_run(tx, self._run.dag_id, self._run.run_id)
            stored = instances.get(tx, live.ticket.instance_pk) if recorded else None
        self._scheduler.notes.append(inbox.Note("instance" if stored else "run", self._run.id, None, stored))
        stopped = "stopped, by dagrun_timeout, a clear or a mark"
        log.info("%s: %s", live.instance.task_id, recorded or stopped)
        return recorded

    def _start_job(self, job: jobs.Job) -> None:
        if isinstance(job.payload, TaskCallback | DagCallback):
            order = replace(job.payload, run=replace(job.payload.run, logical_date=self._date))
            calls = RunCalls(self._db, order.run, job.instance_pk, team=self._scope.dag.team)
            calls.ended = order.instance if isinstance(order, TaskCallback) else None
            with serving(calls):
                callbacks.run_job(self._dag, order)
        elif isinstance(job.payload, jobs.AwaitTrigger):
            job, trigger = orders.for_trigger(self._db, job)
            watching = watch(trigger, partial(self._deliver, job))
            self._triggers[job.instance_pk] = self._runner.get_loop().create_task(watching)
            self._run_triggers([self._triggers[job.instance_pk]], 0)

    def _deliver(self, job: jobs.Job, report: TriggerReport) -> None:
        if job.instance_pk not in self._triggers:
            return  # It has been cancelled.
        with self._db.write() as tx:
            orders.deliver(self._db, tx, job, report)
        self._reload()

    def _wait(self) -> None:
        seconds = max(0, self._seconds_to_wait())
        if waiting := [trigger for trigger in self._triggers.values() if not trigger.done()]:
            self._run_triggers(waiting, seconds)
        else:
            time.sleep(seconds)
        self._reload()

    def _run_triggers(self, awaited: list[asyncio.Task[None]], seconds: float | None) -> None:
        with serving(RunCalls(self._db, self._run, team=self._scope.dag.team)):
            self._runner.run(asyncio.wait(awaited, timeout=seconds, return_when=asyncio.FIRST_COMPLETED))

    def _reload(self) -> None:
        self._scheduler.notes.append(inbox.Note("run", self._run.id, None, None))

    def _seconds_to_wait(self) -> float:
        due = self._scheduler.next_step(now := utcnow())
        return min((due - now).total_seconds(), LONGEST_WAIT) if due else LONGEST_WAIT
