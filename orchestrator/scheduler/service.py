"""The scheduler as a process: wait to lead, then step whenever there is something to do."""

import contextlib
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace

from orchestrator.airflow_options import review
from orchestrator.alerting import process as alerter
from orchestrator.clock import utcnow
from orchestrator.executors import choice
from orchestrator.executors.routing import Executors
from orchestrator.forkserver import wire
from orchestrator.forkserver.isolation.modes import check_separation
from orchestrator.forkserver.service import ClockWatch, Every, Outage, Signals, ends_its_container, report
from orchestrator.model.masking import describe_error
from orchestrator.parsing import ownership
from orchestrator.parsing.folders import check_apart
from orchestrator.parsing.refresh import refresh
from orchestrator.parsing.watcher import FolderWatcher
from orchestrator.scheduler import housekeeping, slots
from orchestrator.scheduler.core import Scheduler
from orchestrator.scheduler.health import HealthRecord
from orchestrator.scheduler.relay import Offers
from orchestrator.scheduler.scope import EVERYTHING, Backfills, Scope
from orchestrator.scheduler.step import Effects
from orchestrator.store import exports, inbox, leadership, log_archive
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.store.instances import Conflict
from orchestrator.store.leadership import Deposed, Leadership
from orchestrator.store.lost_tries import Reaper
from orchestrator.worker.backend.stored import ReadsCache
from orchestrator.worker.process import WorkerProcess

log = logging.getLogger(__name__)

TICK = 1.0
STANDBY_TICK = 0.2
RESENDS_PER_LEASE = 10
LOCK_PATIENCE = 2.0
"""Short, so that a signal is heard in time while SQLite is locked."""


def serve(
    db: Database,
    scope: Scope = EVERYTHING,
    *,
    until: Callable[[], bool] | None = None,
    chore: Callable[[], None] | None = None,
    stop_tries_on_interrupt: bool = False,
) -> None:
    """Schedule until SIGTERM, SIGINT or `until()`. `chore` is done each second, whether it leads or stands by.

    A scope of `Backfills` takes in those of the commands that stand by, and gives way once a full scheduler asks.
    """
    _check_settings(db)
    for sentence in review.unheeded_variables(db.settings):
        log.warning("%s", sentence)
    lead = leadership.candidate(db, choice.parallelism(db.settings), backfills_only=not scope.is_whole)
    outage, reminder = Outage("scheduler"), Every(300)
    is_admitted = not scope.is_whole  # The command has checked its folder.
    with Signals() as signals, _seeing_out_workers(signals) as leaving:
        asking, tending = Every(0.1), Every(TICK)

        def is_over() -> bool:
            if chore and not signals.received and tending.is_due():
                chore()
            return signals.received is not None or (until is not None and asking.is_due() and until())

        while True:
            try:
                if is_over():
                    return
                is_admitted = is_admitted or _admit_as_standby(db)
                if lead.acquire():
                    is_admitted, term = True, _Term(db, lead, signals, scope)
                    leaving[:] = [*(each for each in leaving if not each.has_left()), term.worker]
                    if term.run(is_over, until is not None, stop_tries_on_interrupt):
                        return
                    wire.wait((), [signals.bell], TICK)  # Let the other scheduler take the lead.
                else:
                    _stand_by(db, scope, reminder)
                outage.end()
            except DatabaseUnavailable as error:
                outage.note(describe_error(error))
            wire.wait((), [signals.bell], STANDBY_TICK)


def check_may_serve(db: Database) -> None:
    """Raise what `serve` would raise as it starts, for a caller that starts something else first."""
    _check_settings(db)
    _admit_as_standby(db)


def _check_settings(db: Database) -> None:
    review.refuse_lacking(db.settings)
    check_apart(db.settings)
    db.cipher.check()
    check_separation(db.settings)
    choice.check(db.settings)
    log_archive.check(db.settings)
    if db.settings.needs_exporter:
        from orchestrator.telemetry import process

        process.check(db.settings)
    alerter.check(db.settings)


@contextlib.contextmanager
def _seeing_out_workers(signals: Signals) -> Iterator[list[WorkerProcess]]:
    """Workers finish their tries by themselves, unless this process would take them with it as it exits."""
    workers: list[WorkerProcess] = []
    yield workers
    if all(worker.has_left() for worker in workers):
        return
    if not ends_its_container():
        log.info("The worker finishes its running tries, and then exits.")
        return
    log.info("Waiting for the running tries, which would end with this container. A second signal stops them.")
    for worker in workers:
        while not worker.has_left(STANDBY_TICK):
            if signals.count > 1:
                worker.stop_tries("orch was told to stop a second time, so this try is stopped.")


def _admit_as_standby(db: Database) -> bool:
    """Raises if this scheduler would take over another's DAGs. Returns whether there is a leader to stand by for.

    A standby is judged once, so that it can take over even in the middle of a deployment.
    """
    has_leader = leadership.current(db) is not None
    if has_leader and not ownership.is_own(db):
        refresh(db)  # Its folder is compared with the leader's as that is now.
    ownership.check_may_lead(db)
    return has_leader


def _stand_by(db: Database, scope: Scope, reminder: Every) -> None:
    leader = leadership.current(db)
    if leader and leader.backfills_only:
        with db.write(LOCK_PATIENCE) as tx:
            inbox.post(tx, "standby", scope.dag_ids if isinstance(scope, Backfills) else [None])
    elif leader and scope.is_whole and reminder.is_due():
        log.info("Standing by, while process %d on %s leads.", leader.pid, leader.hostname)


class _Term:
    """One stretch of leading."""

    def __init__(self, db: Database, lead: Leadership, signals: Signals, scope: Scope) -> None:
        self._db, self._lead, self._signals, self._scope = db, lead, signals, scope
        self._is_exporting = exports.switch(db, db.settings.needs_exporter if scope.is_whole else None)
        self._executors = Executors(db)
        self.worker = self._executors.local_worker
        has_alerter = alerter.is_wanted(db.settings)
        self._alerter = alerter.AlerterProcess(db.settings, watches=scope.is_whole) if has_alerter else None
        self._watcher = FolderWatcher(db, lead, "scheduler" if scope.is_whole else "command")
        self._reaper = Reaper(db)
        self._reads = ReadsCache()
        self._health = HealthRecord(db, lead, self.worker, self._reaper)
        self._closing = threading.Event()
        housekeeping.start(db, self._closing)
        self._exporter = None
        if self._is_exporting and scope.is_whole:
            from orchestrator.telemetry.process import ExporterProcess

            self._exporter = ExporterProcess(db.settings)
        self._outage = Outage("scheduler")
        self._chores = Every(TICK)
        self._clock = ClockWatch()
        self._resending = Every(db.settings.scheduler.task_instance_heartbeat_timeout / RESENDS_PER_LEASE)
        self._set_aside: dict[str, str] = {}
        self._second_chance = Every(60)
        self._start_over()

    def run(self, is_over: Callable[[], bool], asks_often: bool, stop_tries_on_interrupt: bool) -> bool:
        """Returns False if another scheduler has taken the lead, or should."""
        log.info("Scheduling %s.", self._db.settings.dags_folder if self._scope.is_whole else "backfills")
        try:
            while not self._turn(is_over, 0.1 if asks_often else TICK):
                pass
        except Deposed:
            log.warning("Another scheduler leads now.")
            return False
        finally:
            self._close(stops_tries=stop_tries_on_interrupt and self._signals.received == signal.SIGINT)
        return True

    def _start_over(self) -> None:
        settings = self._db.settings
        self._unconfirmed = self._watcher.unconfirmed
        scope = replace(self._scope, set_aside=self._unconfirmed.union(self._set_aside))
        self._scheduler = Scheduler(settings, choice.parallelism(settings), scope)
        self._chores.hurry()
        self._resending.hurry()

    def _turn(self, is_over: Callable[[], bool], tick: float) -> bool:
        try:
            if is_over():
                return True
            if self._outage and not self._lead.resume():
                raise Deposed
            self._work()
            self._outage.end()
            self._sleep(tick)
        except Conflict:
            pass  # The next step reads again what this one has worked on.
        except Deposed:
            raise
        except DatabaseUnavailable as error:
            self._outage.note(describe_error(error))
            self._start_over()
            wire.wait((), [self._signals.bell], TICK / 2)
        except Exception as fault:
            self._survive_fault(fault)
        return False

    def _survive_fault(self, fault: Exception) -> None:
        """A fault of ours that one DAG brings out must not stop the others."""
        if suspect := self._scheduler.suspect:
            log.exception("Scheduling %s has failed. It is set aside, and tried again within a minute.", suspect)
            self._set_aside[suspect] = f"Scheduling {suspect} has failed with {type(fault).__name__}."
        else:
            log.exception("A step has failed. The scheduler starts over from the database.")
            wire.wait((), [self._signals.bell], TICK)
        self._start_over()

    def _work(self) -> None:
        has_notes = self._lead.tend()
        if not self._watcher.has_caught_up.wait(0.02):
            return
        self._follow_confirmations()
        if self._chores.is_due():
            self._do_chores()
            with self._db.read() as tx:
                has_notes |= not inbox.is_empty(tx)  # In case a bell was missed.
        now = utcnow()
        due = self._scheduler.next_step(now)
        offered = self.worker.take_offers()
        if offered or has_notes or (due and due <= now):
            effects = self._step(Offers(self._db, self._reads, offered, self.worker.answer_offers))
            if self._exporter:
                self._exporter.note_step((utcnow() - now).total_seconds())
            self._carry_out(effects)
        self._health.note_progress(LOCK_PATIENCE)

    def _follow_confirmations(self) -> None:
        """A large folder is confirmed in many batches, and to start over for each would take ever longer."""
        unconfirmed = self._watcher.unconfirmed
        if unconfirmed is self._unconfirmed:
            return
        if unconfirmed <= self._unconfirmed:
            self._scheduler.take_back(self._unconfirmed.difference(unconfirmed, self._set_aside))
            self._unconfirmed = unconfirmed
        else:
            self._start_over()

    def _step(self, offers: Offers) -> Effects:
        with offers, self._db.write(LOCK_PATIENCE) as tx:
            self._lead.guard(tx)
            effects = self._scheduler.step(tx, utcnow(), offers.record(tx))
            effects.dispatches = offers.claim(tx, effects.dispatches, self._executors.is_local)
            if self._is_exporting:
                exports.add(tx, effects.events)
            self._lead.prolong(tx)
        return effects

    def _do_chores(self) -> None:
        self._clock.look()
        if self._exporter:
            self._exporter.beat()
        if self._second_chance.is_due() and self._set_aside:
            self._set_aside.clear()
            self._start_over()
        self._reaper.look()
        self._executors.tend()
        if self._alerter:
            self._alerter.revive()
        must_resend = self.worker.revive() or self._resending.is_due()
        if must_resend or self._executors.any_is_remote:
            with self._db.read() as tx:
                unclaimed = slots.unclaimed(tx)
            if must_resend:
                self._executors.resubmit(unclaimed)
            self._executors.publish_holdups(unclaimed, self._set_aside)

    def _carry_out(self, effects: Effects) -> None:
        if effects.dispatches:
            self._executors.submit(effects.dispatches)
        if effects.has_new_jobs:
            self.worker.look_for_jobs()
        if effects.has_new_alerts and self._alerter:
            self._alerter.wake()
        for file in effects.files_to_parse:
            self._watcher.look(file)
        for event in effects.events:
            report(event)
        if isinstance(self._scope, Backfills) and not effects.standbys <= self._scope.dag_ids:
            if None in effects.standbys:
                raise Deposed
            self._scope = Backfills(self._scope.dag_ids.union(filter(None, effects.standbys)))
            self._start_over()

    def _sleep(self, tick: float) -> None:
        now = utcnow()
        due = self._scheduler.next_step(now)
        channel = self.worker.channel
        channel.flush()
        seconds = min(tick, (due - now).total_seconds()) if due else tick
        wire.wait([channel], [self._signals.bell, self._lead.bell()], seconds)

    def _close(self, *, stops_tries: bool) -> None:
        self._lead.release()
        self._closing.set()
        if self._exporter:
            self._exporter.close()
        if stops_tries:
            self.worker.stop_tries("orch was interrupted, so this try is stopped.")
        with contextlib.closing(self._executors), contextlib.closing(self._watcher):
            patience = self._db.settings.core.killed_task_cleanup_time + 5 if stops_tries else 2
            self.worker.leave()
            if self._alerter:
                self._alerter.close()
            self.worker.has_left(patience)
