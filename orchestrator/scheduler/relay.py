"""The scheduler's end of `worker/relay.py`: a step's transaction also does the local worker's part."""

from collections.abc import Callable, Iterable
from types import TracebackType

import msgspec
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.executors.base import Dispatch
from orchestrator.model.graph import Instance
from orchestrator.model.states import TaskState
from orchestrator.model.work import Success
from orchestrator.scheduler.step import Results
from orchestrator.store import runs, tries, workers
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.store.inbox import Note
from orchestrator.store.instances import Conflict
from orchestrator.worker.backend.stored import Claimed, ReadsCache, StoredWork
from orchestrator.worker.relay import OFFER, Answer


class ResultRefused(Conflict):
    """One of the results has come too late, or cannot be stored. The worker finds out which."""


class Offers:
    """The offers that one step takes in. Enter this around its transaction, and they are answered as that ends."""

    def __init__(
        self, db: Database, reads: ReadsCache, payloads: Iterable[bytes], send: Callable[[bytes], None]
    ) -> None:
        self._db, self._send = db, send
        self._offers = list(map(OFFER.decode, payloads))
        self._claimed: list[Claimed] = []
        if self._offers:
            self._worker = self._offers[0].worker
            self._work = StoredWork(db, self._worker.id, self._worker.hostname, reads, is_remote=False)

    def __enter__(self) -> "Offers":
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if self._offers:
            claims = None
            try:
                claims = None if error else self._work.with_orders(self._claimed)
            finally:
                self._send(msgspec.json.encode(Answer(len(self._offers), claims)))

    def record(self, tx: Connection) -> Results:
        successes = [each for offer in self._offers for each in offer.successes]
        if not successes:
            return Results()
        locked = runs.lock(tx, {each.live.run.id for each in successes})  # An action too locks a run first.
        try:
            tries.record_successes(self._db, tx, successes, self._offers[-1].time)
        except DatabaseUnavailable:
            raise
        except Exception as refusal:
            raise ResultRefused from refusal
        return Results(list(map(_note_of, successes)), locked)

    def claim(self, tx: Connection, dispatches: list[Dispatch], is_local: Callable[[Dispatch], bool]) -> list[Dispatch]:
        """Return the dispatches that are left to the executors. Only a worker that awaits an answer gets claims."""
        tickets = {each.ticket for each in dispatches if is_local(each)} if self._offers else None
        if not tickets or not workers.try_lock(tx, self._worker.id):
            return dispatches
        self._claimed = self._work.claim(tx, tickets, utcnow())
        return [each for each in dispatches if each.ticket not in tickets]


def _note_of(success: Success) -> Note:
    live, outcome, _ = success
    instance = Instance(live.ticket.instance_pk, live.instance.task_id, live.instance.map_index, TaskState.SUCCESS)
    instance.output_length, instance.skips = outcome.output_length, outcome.skips or None
    return Note("instance", live.run.id, None, instance)
