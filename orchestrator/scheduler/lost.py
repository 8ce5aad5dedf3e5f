"""Finds the workers that are gone, and ends their tries by their retry policy."""

import logging
import time

from orchestrator import logs
from orchestrator.clock import utcnow
from orchestrator.model.orders import Usage
from orchestrator.store import tries, workers
from orchestrator.store.database import Database
from orchestrator.store.leadership import Leadership
from orchestrator.store.workers import WorkerRow

log = logging.getLogger(__name__)

LEASE_SECONDS = 300.0


class Reaper:
    """Make a new one after an outage, so that a lease counts only the time in which it could be renewed."""

    def __init__(self, db: Database, leadership: Leadership) -> None:
        self._db = db
        self._leadership = leadership
        self._last_beats: dict[str, tuple[int, float]] = {}

    def look(self) -> None:
        with self._db.read() as tx:
            everyone = workers.everyone(tx)
        now = time.monotonic()
        seen = {each.id: self._last_beats.get(each.id, (-1, now)) for each in everyone}
        self._last_beats = {
            e.id: seen[e.id] if seen[e.id][0] == e.heartbeats else (e.heartbeats, now) for e in everyone
        }
        for worker in everyone:
            is_gone = workers.is_gone(self._db.settings, worker.id)
            if is_gone or (is_gone is None and now - self._last_beats[worker.id][1] > LEASE_SECONDS):
                self._bury(worker, "has died" if is_gone else f"has been silent for {LEASE_SECONDS:g} s")

    def _bury(self, worker: WorkerRow, fate: str) -> None:
        cause = f"Its worker (process {worker.pid} on {worker.hostname}) {fate}."
        with self._db.write() as tx:
            self._leadership.guard(tx)
            lost = tries.held_by(tx, worker.id, worker.hostname)
            for live in lost:
                logs.append_note(self._db.settings, live.instance.key, cause)
                tries.end_without_result(self._db, tx, live, cause, Usage(), utcnow())
            workers.remove(tx, worker.id)
        workers.remove_lock(self._db.settings, worker.id)
        if lost:
            log.error("%d tries are lost, and follow their retry policy. %s", len(lost), cause)
