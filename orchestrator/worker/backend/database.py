"""A worker's backend over a connection of its own. Only this one has jobs: callbacks, mails and triggers."""

import threading
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.config import Settings
from orchestrator.forkserver.service import report
from orchestrator.model.events import JobFailed, JobKind
from orchestrator.model.orders import DeadlineOrder, MapKeys, ResolveDeadline, Routes, TriggerOrder
from orchestrator.model.outcomes import TriggerReport
from orchestrator.model.states import TaskState
from orchestrator.model.work import Chunk, LiveTry, Recorded, Ticket
from orchestrator.store import deadlines, jobs, partitions, tries, workers
from orchestrator.store.calls import StoreCalls
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.store.jobs import Job
from orchestrator.store.setup import check_remote_access
from orchestrator.worker.backend import orders
from orchestrator.worker.backend.base import Backend
from orchestrator.worker.backend.calls import JobCalls, Ledger, TryCalls
from orchestrator.worker.backend.job_values import MOST_CRASHES, JobClaim, JobResult, delay_after
from orchestrator.worker.backend.lineage import LineageCalls
from orchestrator.worker.backend.state import TriggerCalls
from orchestrator.worker.backend.stored import ReadsCache, StoredWork, append_logs
from orchestrator.worker.backend.values import TryResult
from orchestrator.worker.process import WorkerOptions

__all__ = ["DatabaseBackend", "check_remote_access", "open_backend"]

LOCK_PATIENCE = 3.0
"""The wait for SQLite's lock is short, so that the worker soon says that it is locked, and hears its children."""
_KINDS: dict[type, JobKind] = {jobs.TryMail: "mail", jobs.SlaMail: "mail", ResolveDeadline: "deadline's reference"}


class DatabaseBackend(StoredWork, Backend):
    """A claim of jobs or triggers that raises `DatabaseUnavailable` must be undone with `release_jobs`."""

    unavailable = DatabaseUnavailable

    def __init__(self, db: Database, calls_db: Database, options: WorkerOptions) -> None:
        """Children's calls use `calls_db`, so that they never take the connection that the heartbeat needs."""
        Backend.__init__(self, db.settings, options)
        StoredWork.__init__(self, db, self.presence.id, self.presence.hostname, ReadsCache(), options.is_remote)
        self.lease_can_expire = not db.is_sqlite  # No scheduler on another machine can take over a file.
        self.lineage_calls = LineageCalls(calls_db)
        self._calls_db = calls_db
        self._ledger = Ledger(self._id)

    def calls_of_team(self, team: str) -> StoreCalls:
        return StoreCalls(self._calls_db, team)

    def calls_of_try(self, live: LiveTry, log: str) -> TryCalls:
        return TryCalls(self._calls_db, live, self.map_items, self._ledger, log)

    def held_tickets(self) -> list[Ticket]:
        with self._db.write() as tx:
            workers.receipt(tx, self._id)  # Its lock waits for a scheduler's claim that is still under way.
            return tries.tickets_held_by(tx, self._id)

    def _store(self, tx: Connection, result: TryResult, now: datetime) -> Recorded | None:
        """A success that is stored already must not look refused, or its background processes would be killed."""
        recorded = super()._store(tx, result, now)
        if recorded is None and result.is_first and tries.has_succeeded(tx, result.live.ticket):
            return Recorded(TaskState.SUCCESS, None)
        return recorded

    # Jobs: callbacks, mails and triggers

    def has_due_jobs(self) -> bool:
        with self._db.read() as tx:
            return jobs.any_due(tx, utcnow())

    def claim_jobs(self, most: int, but_not_of_dags: Collection[str] = ()) -> list[JobClaim]:
        with self._db.write() as tx:
            claimed = jobs.claim(tx, self._id, utcnow(), most, triggers=False, but_not=but_not_of_dags)
        return [orders.for_job(self._db, job) for job in claimed]

    def calls_of_job(self, claim: JobClaim, log: str) -> StoreCalls:
        if claim.run is None:
            return self.calls_of_team(claim.job.code.team)
        return JobCalls(self._calls_db, claim, self._ledger, log)

    def record_jobs(self, results: Iterable[JobResult], chunks: Iterable[Chunk] = ()) -> None:
        with self._db.write() as tx:
            append_logs(tx, chunks)
            held = [_noted(tx, result) for result in results if jobs.is_held(tx, result.job.id, self._id)]
            for job, error, is_final, routes in held:
                if isinstance(job.payload, MapKeys):
                    _record_mapping(tx, job, error, routes)
                elif is_final:
                    jobs.finish(tx, [job.id])
                else:
                    jobs.postpone(tx, job.id, str(error), delay_after(job.attempts), utcnow())
                    if isinstance(job.payload, jobs.Mail):  # Some recipients may have their copy by now.
                        jobs.set_payload(tx, job.id, job.payload)
        for job, error, is_final, _ in held:
            if error and isinstance(job.payload, MapKeys):
                report(JobFailed(job.dag_id, "partition mapper", error, is_final=False))
            elif error:
                report(JobFailed(job.dag_id, _KINDS.get(type(job.payload), "callback"), error, is_final))

    def claim_triggers(self, most: int) -> list[tuple[Job, TriggerOrder]]:
        with self._db.write() as tx:
            claimed = jobs.claim(tx, self._id, utcnow(), most, triggers=True)
        return [orders.for_trigger(self._db, job) for job in claimed]

    def calls_of_triggers(self, events_are_stored: threading.Event, team: str) -> TriggerCalls:
        return TriggerCalls(self._calls_db, self._id, events_are_stored, team)

    def record_triggers(self, batch: str, reports: Sequence[tuple[Job, TriggerReport]]) -> tuple[list[int], list[int]]:
        """Returns the ids of the jobs that are done, and of those that have gone to another worker.

        A call that is repeated must give the same `batch` and reports, so that no watcher's event is published twice.
        """

        def record(tx: Connection) -> tuple[list[int], list[int]]:
            done, lost = [], []
            for job, each in reports:
                # A task's trigger is checked by its token, but a watcher has none.
                if isinstance(job.payload, jobs.WatchAsset) and not jobs.is_held(tx, job.id, self._id):
                    lost.append(job.id)
                elif orders.deliver(self._db, tx, job, each):
                    done.append(job.id)
            return done, lost

        answer = self._ledger.once(self._db, batch, record)
        for job, each in reports:
            if job.is_cancelled and each.error:
                report(JobFailed(job.dag_id, "cancelled trigger", each.error, is_final=True))
        return answer

    def record_crash(self, triggers: Iterable[Job], error: str) -> None:
        with self._db.write() as tx:
            for job in triggers:
                if job.attempts + 1 >= MOST_CRASHES:
                    orders.deliver(self._db, tx, job, TriggerReport(job_id=job.id, error=error))
                else:
                    jobs.postpone(tx, job.id, error, delay_after(0), utcnow())

    def triggers_to_cancel(self) -> list[int]:
        with self._db.read() as tx:
            return jobs.cancelled(tx, self._id)

    def record_cancelled(self, job_ids: Collection[int]) -> None:
        with self._db.write() as tx:
            jobs.finish(tx, job_ids)


def open_backend(settings: Settings, options: WorkerOptions) -> DatabaseBackend:
    databases = Database(settings, pool_size=1), Database(settings, pool_size=1)
    for db in databases:
        db.patience = LOCK_PATIENCE
        workers.limit_idling(db.engine, settings.scheduler.task_instance_heartbeat_timeout)
    return DatabaseBackend(*databases, options)


def _noted(tx: Connection, result: JobResult) -> JobResult:
    """A deadline keeps the last error of its jobs. A reference that fails is given up once its run has ended."""
    job, error = result.job, result.error
    if isinstance(job.payload, DeadlineOrder) and (error or job.error):
        deadlines.set_error(tx, job.payload.deadline_pk, error)
        if isinstance(job.payload, ResolveDeadline) and not deadlines.has_unfinished_run(tx, job.payload.deadline_pk):
            return result._replace(is_final=True)
    return result


def _record_mapping(tx: Connection, job: Job, error: str | None, routes: Routes | None) -> None:
    """It is never given up, since the DAG's events would then wait for ever."""
    if routes:
        jobs.finish(tx, [job.id])
        partitions.put_answer(tx, job.dag_id, routes)
    else:
        jobs.postpone(tx, job.id, str(error), delay_after(min(job.attempts, 4)), utcnow())
