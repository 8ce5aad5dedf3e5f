"""Does a worker's `Work` in the database: in the worker's own process, or in the web server for one on HTTP."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.forkserver.service import Every
from orchestrator.forkserver.wire import Exit
from orchestrator.model.code import CodeRef
from orchestrator.model.orders import RunTry
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.parsed import Reads
from orchestrator.model.revisions import Page
from orchestrator.model.work import Chunk, Identity, LiveTry, Recorded, Ticket
from orchestrator.store import files, inbox, jobs, logs, lost_tries, revisions, tries, workers
from orchestrator.store.database import Database, refusal_of
from orchestrator.worker.backend import orders
from orchestrator.worker.backend.base import Work
from orchestrator.worker.backend.values import TryClaim, TryResult

READS_SECONDS = 0.25
CHUNKS_AT_ONCE = 32

Claimed = tuple[LiveTry, Reads, str | None]
"""A `TryClaim` that lacks its order."""


class ReadsCache:
    """What a file's import has read is looked up once for a burst of its tries. Threads may share this."""

    def __init__(self) -> None:
        self._reads: dict[CodeRef, Reads] = {}
        self._expiry = Every(READS_SECONDS)

    def of(self, tx: Connection, codes: set[CodeRef]) -> dict[CodeRef, Reads]:
        reads = {} if self._expiry.is_due() else self._reads
        for code in codes - reads.keys():
            known = files.known(tx, [code.path], code.team).get(code.path)
            reads = reads | {code: _for_worker(known.reads) if known else Reads()}
        self._reads = reads
        return reads


def _for_worker(reads: Reads) -> Reads:
    """A worker only chooses a keeper, and each claim over HTTP would otherwise list thousands of paths."""
    return Reads(volatile=reads.volatile, libraries=reads.libraries, seconds=reads.seconds)


class StoredWork(Work):
    """It believes its arguments, and remembers nothing between calls."""

    def __init__(self, db: Database, worker_id: str, hostname: str, reads: ReadsCache, is_remote: bool) -> None:
        self._db, self._id, self._hostname = db, worker_id, hostname
        self._reads = reads
        self._has_copies = is_remote

    def announce(self, identity: Identity) -> bool:
        with self._db.write() as tx:
            if workers.beat(tx, identity):
                return True
            return workers.announce(tx, identity, utcnow(), key_ids=workers.key_ids(self._db.settings))

    def leave(self) -> None:
        with self._db.write() as tx:
            workers.receipt(tx, self._id)  # Its lock waits for a claim that is still under way.
            for live in tries.held_by(tx, self._id, self._hostname):
                outcome = Outcome(kind="handed_back", error="Its worker left.")
                self._store(tx, TryResult(live, outcome, ResourceUsage(), Exit(1)), utcnow())
                inbox.post(tx, "instance", [live.ticket.instance_pk])
            workers.remove(tx, self._id)

    def report_dead(self, worker_id: str) -> bool:
        with self._db.read() as tx:
            worker = workers.find(tx, worker_id)
        if worker:
            lost_tries.reap_worker(self._db, worker, f"{worker.name} has died.")
        return True

    def send_logs(self, chunks: Iterable[Chunk]) -> None:
        with self._db.write() as tx:
            append_logs(tx, chunks)

    def record_and_claim(
        self, results: Sequence[TryResult], tickets: Collection[Ticket], chunks: Iterable[Chunk] = ()
    ) -> tuple[list[Recorded | None], list[TryClaim]]:
        now = utcnow()
        with self._db.write() as tx:
            tickets = self._claimable(tx, tickets)
            append_logs(tx, chunks)
            recorded = [self._store(tx, result, now) for result in results]
            inbox.post(tx, "instance", (each.live.ticket.instance_pk for each in results if not each.recorded))
            claimed = self.claim(tx, tickets, now) if tickets else []
        return recorded, self.with_orders(claimed)

    def claim(self, tx: Connection, tickets: Collection[Ticket], now: datetime) -> list[Claimed]:
        claimed = tries.claim(tx, tickets, self._id, self._hostname, now)
        codes = {live.code for live in claimed}
        reads = self._reads.of(tx, codes)
        hashes = {code: files.parsed_hash(tx, code) for code in codes if self._has_copies and not code.revision}
        return [(live, reads[live.code], hashes.get(live.code)) for live in claimed]

    def with_orders(self, claimed: Iterable[Claimed]) -> list[TryClaim]:
        """This may read the database, so it comes after the commit."""
        return [TryClaim(live, self._order_for(live), reads, parsed_hash) for live, reads, parsed_hash in claimed]

    def find_refusals(self, results: Sequence[TryResult]) -> list[str | None]:
        with self._db.write() as tx, tx.begin_nested() as trial:
            refusals = [refusal_of(tx, partial(self._store, tx, result, utcnow())) for result in results]
            trial.rollback()
        return refusals

    def tries_to_stop(self) -> set[int]:
        with self._db.read() as tx:
            return set(tries.told_to_stop(tx, self._id))

    def save_rendered(self, fields: Iterable[tuple[LiveTry, str | None, str | None]]) -> None:
        with self._db.write() as tx:
            for live, rendered, map_label in fields:
                tries.set_rendered(tx, live, rendered, map_label)

    def read_code(self, code: CodeRef, start: int) -> Page:
        return revisions.read_page(self._db, code, start)

    def release_jobs(self, but: Collection[int]) -> None:
        with self._db.write() as tx:
            jobs.release_all(tx, self._id, but)

    def _claimable(self, tx: Connection, tickets: Collection[Ticket]) -> Collection[Ticket]:
        return tickets

    def _store(self, tx: Connection, result: TryResult, now: datetime) -> Recorded | None:
        live, outcome, usage, ending, runs_callbacks, is_first, recorded = result
        if is_first:
            recorded = tries.record(self._db, tx, live, outcome, usage, now, self._id if runs_callbacks else None)
        if ending and recorded is None:
            tries.complete_stop(tx, live, outcome, usage, now)
        elif ending and recorded and recorded.callback_job and ending.code == 0:
            jobs.finish(tx, [recorded.callback_job])
        elif ending and recorded and recorded.callback_job:
            jobs.postpone(tx, recorded.callback_job, f"The process {ending.cause}.", timedelta(0), now)
        return recorded

    def _order_for(self, live: LiveTry) -> RunTry | str:
        try:
            return orders.for_try(self._db, live)
        except UserError as error:
            return str(error)


def append_logs(tx: Connection, chunks: Iterable[Chunk]) -> None:
    remaining = iter(chunks)
    while batch := list(islice(remaining, CHUNKS_AT_ONCE)):
        logs.append(tx, batch)
