"""Wakes the leader on a server that cannot notify it."""

import contextlib
import socket
import threading
import time

import sqlalchemy as sa

from orchestrator.store.database import Database, Trouble
from orchestrator.store.schema import inbox

SHORTEST_PAUSE, LONGEST_PAUSE = 0.002, 0.05
_NEWEST = sa.select(sa.func.max(inbox.c.id))


class Lookout:
    """A thread that watches the inbox, the more often the more recently a note has come."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._closing = threading.Event()
        self.bell, self._rope = socket.socketpair()
        self.bell.setblocking(False)
        threading.Thread(target=self._serve, name="lookout", daemon=True).start()

    def has_rung(self) -> bool:
        try:
            return bool(self.bell.recv(1 << 16))
        except BlockingIOError:
            return False

    def close(self) -> None:
        self._closing.set()
        self.bell.close()

    def _serve(self) -> None:
        with self._rope, contextlib.suppress(ConnectionError):
            while not self._closing.wait(LONGEST_PAUSE):
                with contextlib.suppress(*Trouble):  # The scheduler meets the same outage, and reports it.
                    self._watch()

    def _watch(self) -> None:
        seen, rung_at = None, 0.0
        with self._db.read().execution_options(isolation_level="AUTOCOMMIT") as session:
            while not self._closing.wait(min(SHORTEST_PAUSE + (time.monotonic() - rung_at) / 10, LONGEST_PAUSE)):
                # Ids do not commit in order, but a late one is the newest once the others have been taken.
                if (newest := session.scalar(_NEWEST)) not in (seen, None):
                    self._rope.send(b".")
                    rung_at = time.monotonic()
                seen = newest
