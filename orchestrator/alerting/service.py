"""The alerter's loop. It keeps nothing that the database lacks, so it may be killed at any moment."""

import fcntl
import functools
import logging
import socket
import threading
import time
from collections.abc import Callable

from orchestrator.alerting import conditions, failures, receivers
from orchestrator.alerting.heartbeat import Heartbeat
from orchestrator.alerting.outbox import Outbox
from orchestrator.errors import UserError
from orchestrator.forkserver import wire
from orchestrator.forkserver.service import Outage
from orchestrator.model.alerts import FAILURES
from orchestrator.model.masking import describe_error
from orchestrator.store import alerts, leadership
from orchestrator.store.database import Database, DatabaseUnavailable

log = logging.getLogger(__name__)

TICK = 1.0
LAST_PATIENCE = 15.0
SHORTEST_REST, LONGEST_REST, REST_FACTOR = 3.0, 300.0, 30
"""A look is followed by a rest of so many times its length, so that watching a large installation stays cheap."""


class Alerter:
    def __init__(self, db: Database, bell: socket.socket, scheduler_pid: int, *, watches: bool) -> None:
        self._db, self._bell, self._watches = db, bell, watches
        self._scheduler = (socket.gethostname(), scheduler_pid)
        self._rules = db.settings.alerts
        self._outbox = Outbox(db)

    def serve(self) -> None:
        """Serve until the scheduler's end of the bell closes."""
        with open(self._db.settings.run_folder / "alerter.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The last scheduler's alerter may still be sending.
            self._start_chores()
            outage = Outage("alerter")
            while True:
                self._attempt(self._outbox.send_due, outage)
                wire.wait((), [self._bell.fileno()], TICK)
                if self._is_alone():
                    break
            self._attempt(functools.partial(self._outbox.send_rest, LAST_PATIENCE), outage)

    def _is_alone(self) -> bool:
        try:
            return not self._bell.recv(4096, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False

    def _start_chores(self) -> None:
        """Each has a thread, so that one that is slow delays no other."""
        _in_thread(self._check_urls)
        if not self._watches:
            return
        self._attempt(self._forget_unwatched, Outage("alerter"))
        if self._db.settings.scheduler.heartbeat_url:
            _in_thread(Heartbeat(self._db).serve)
        wanted = frozenset().union(*(rule.events for rule in self._rules.values()))
        if wanted & FAILURES:
            _in_thread(self._repeat, functools.partial(failures.tell_of_recoveries, self._db))
        for events, source in conditions.SOURCES.items():
            if wanted.intersection(events):
                _in_thread(self._repeat, functools.partial(conditions.look, self._db, events, source))

    def _forget_unwatched(self) -> None:
        with self._db.write() as tx:
            alerts.forget_unwatched(tx, self._rules)

    def _check_urls(self) -> None:
        """This also loads Apprise ahead of the first alert."""
        for name, rule in self._rules.items():
            for receiver in rule.receivers:
                try:
                    receivers.with_each_outlet(self._db, receiver, lambda *_: None)
                except (UserError, *DatabaseUnavailable) as error:
                    log.error("[alert.%s] cannot send to %s. %s", name, receiver.service, describe_error(error))

    def _repeat(self, look: Callable[[], None]) -> None:
        outage, took = Outage("alerter"), 0.0
        while True:
            started = time.monotonic()
            self._attempt(look, outage)
            took, before = 0 if outage else time.monotonic() - started, took  # One slow look means little.
            time.sleep(min(max(min(took, before) * REST_FACTOR, SHORTEST_REST), LONGEST_REST))

    def _attempt(self, work: Callable[[], None], outage: Outage) -> None:
        try:
            # If its scheduler has frozen and another has taken over, that one's alerter does the work.
            if (leader := leadership.current(self._db)) is None or leader[:2] == self._scheduler:
                work()
            outage.end()
        except DatabaseUnavailable as error:
            outage.note(describe_error(error))
        except Exception:
            log.exception("The alerter has met an error, and tries again.")
            time.sleep(SHORTEST_REST)


def _in_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()
