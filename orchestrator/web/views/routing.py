"""How a page is declared: with its address, the least role that may use it, and whether it keeps itself up to date.

An open page sends back the fingerprint that it was rendered at. While that has not moved, the answer is empty and costs
next to nothing, since all tabs share one look at the database. A page that is being opened does not wait for that look.
"""

import functools
import hashlib
import threading
import time
import zlib
from collections.abc import Callable
from typing import Any

from flask import Blueprint, current_app, g, request
from flask.typing import ResponseReturnValue

from orchestrator.model.roles import Rights
from orchestrator.queries import changes, health
from orchestrator.web.access import Level, principal, requires
from orchestrator.web.views.submissions import View, answering

SHARED_SECONDS = 0.1
BUSY_CLOCK_SECONDS = 3
IDLE_CLOCK_SECONDS = 30
"""A page is rendered again at least this often, for the durations and distances in time that it shows."""
TURN_SECONDS = 0.5
"""Open pages are rendered in turn, so that they cannot crowd out a click. After this wait, one asks again."""
_TURN_OF_ALL, _TURN_OF_DAG = threading.Semaphore(), threading.Semaphore()
"""Pages about everything change with every task, and must not hold up those about one DAG."""
_UNCHANGED = ("", 204)


class Pages(Blueprint):
    def plain(self, rule: str, level: Level, *methods: str) -> Callable[[View], View]:
        return lambda view: self.route(rule, methods=methods or ["GET"])(requires(level)(view))

    def form(self, rule: str, level: Level) -> Callable[[View], View]:
        """A GET shows it, and a POST to the same address acts on it, once."""
        return lambda view: self.plain(rule, level, "GET", "POST")(answering(view))

    def live(self, rule: str, level: Level) -> Callable[[View], View]:
        """It keeps itself up to date."""
        return lambda view: self.plain(rule, level)(_live(view))


class _Monitor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._good_until = 0.0
        self._signs_of_all = ""

    @classmethod
    def current(cls) -> "_Monitor":
        """Those who see the same share one, so that a team's pages do not stir with another team's work."""
        rights = principal().rights
        monitors: dict[Rights | None, _Monitor] = current_app.extensions.setdefault("monitors", {})
        return monitors.setdefault(rights if rights.is_limited else None, cls())

    def read(self, dag_id: str | None) -> str:
        with self._lock:
            if time.monotonic() > self._good_until:
                self._look()
            if dag_id is None:
                return _digest(self._signs_of_all)
            if dag_id not in self._of_dags:
                self._of_dags[dag_id] = _digest_of_dag(self._fingerprint, self._leader, dag_id)
            return self._of_dags[dag_id]

    def read_quickly(self, dag_id: str | None) -> str:
        """It takes no look at all DAGs. Their last fingerprint will do: if it has moved, the page is rendered again."""
        if dag_id is None:
            return _digest(self._signs_of_all)
        if time.monotonic() < self._good_until:
            return self.read(dag_id)
        with principal().one_connection():
            return _digest_of_dag(changes.take(principal(), dag_id), _leader(), dag_id)

    def _look(self) -> None:
        began = time.monotonic()
        with principal().one_connection():
            self._leader, self._fingerprint = _leader(), changes.take(principal())
        self._signs_of_all = hashlib.sha256(f"{self._fingerprint} {self._leader}".encode()).hexdigest()
        self._of_dags: dict[str, str] = {}
        # A look that is slow, with very many tasks under way, is taken less often.
        self._good_until = time.monotonic() + max(SHARED_SECONDS, 3 * (time.monotonic() - began))


def _leader() -> object:
    return health.leader(principal(), or_backfill=True)


def _digest_of_dag(fingerprint: changes.Fingerprint, leader: object, dag_id: str) -> str:
    signs = f"{changes.of_dag(principal(), fingerprint, dag_id)} {leader}"
    phase = zlib.crc32(dag_id.encode()) / 1000  # So that the clock does not strike for all tabs at once.
    return _digest(signs, phase, is_busy=dag_id in fingerprint.by_dag)


def _digest(signs: str, phase: float = 0, *, is_busy: bool = False) -> str:
    clock = (time.time() + phase) // (BUSY_CLOCK_SECONDS if is_busy else IDLE_CLOCK_SECONDS)
    return hashlib.sha256(f"{signs} {clock}".encode()).hexdigest()[:16]


def _live(view: View) -> View:
    """The page follows the DAG in its path, or else everything."""

    def render(**path: Any) -> ResponseReturnValue:
        with principal().one_connection():
            return view(**path)

    @functools.wraps(view)
    def render_if_changed(**path: Any) -> ResponseReturnValue:
        # Read before the page is, so that a change in between is never missed.
        monitor, seen = _Monitor.current(), request.headers.get("Orch-Fingerprint")
        g.fingerprint = (monitor.read_quickly if seen is None else monitor.read)(path.get("dag_id"))
        if seen is None:
            return render(**path)
        turn = _TURN_OF_DAG if "dag_id" in path else _TURN_OF_ALL
        if seen == g.fingerprint or not turn.acquire(timeout=TURN_SECONDS):
            return _UNCHANGED
        try:
            return render(**path)
        finally:
            turn.release()

    return render_if_changed
