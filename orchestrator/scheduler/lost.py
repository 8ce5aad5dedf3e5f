"""Finds the workers that are gone, and ends their tries by their retry policy."""

import time

from orchestrator.store import workers
from orchestrator.store.database import Database
from orchestrator.worker.burial import bury


class Reaper:
    """Make a new one after an outage, so that a lease counts only the time in which it could be renewed."""

    def __init__(self, db: Database) -> None:
        self._db = db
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
            if is_gone:
                bury(self._db, worker, f"{worker.name} has died.")
            elif is_gone is None and now - self._last_beats[worker.id][1] > worker.lease:
                bury(self._db, worker, f"{worker.name} has been silent for {worker.lease:g} s.")
