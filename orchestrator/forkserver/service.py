"""The long-running processes share these: their log, their signals, and how they wait for the database."""

import contextlib
import logging
import os
import signal
import sys
import time
from types import FrameType

from orchestrator.clock import utcnow
from orchestrator.config import IS_LINUX, settings
from orchestrator.model import events
from orchestrator.model.masking import mask_urls
from orchestrator.model.states import TaskState

log = logging.getLogger(__name__)

LOG_FORMAT, LOG_TIME_FORMAT = "%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S"


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Libraries, such as Celery, log the URLs that they connect to."""
        return mask_urls(super().format(record))


def stderr_handler() -> logging.Handler:
    handler = logging.StreamHandler(sys.stderr)
    if settings().logging.json_logs:
        from orchestrator.forkserver.json_logs import JsonFormatter

        handler.setFormatter(JsonFormatter())
    else:
        handler.setFormatter(_Formatter(LOG_FORMAT, LOG_TIME_FORMAT))
    return handler


def log_to_stderr(level: str) -> None:
    ours = logging.getLogger("orchestrator")
    if not ours.handlers:
        ours.addHandler(stderr_handler())
        ours.setLevel(level)


def ends_its_container() -> bool:
    """Return whether this process is a container's first, or the child of an init such as tini that exits with it."""
    return os.getpid() == 1 or (IS_LINUX and os.getppid() <= 1 and not os.path.isdir("/run/systemd/system"))


def report(event: events.Event) -> None:
    """Every event of the scheduler and of the workers passes here."""
    log = logging.LoggerAdapter(logging.getLogger(__name__), {"about": event})
    match event:
        case events.TryEnded(instance, state, error) if state in (TaskState.FAILED, TaskState.UP_FOR_RETRY):
            log.warning("%s is %s: %s", instance.try_name, state, error)
        case events.TryEnded(instance, state):
            log.debug("%s is %s.", instance.try_name, state)
        case events.RunStarted(dag_id, run_id):
            log.debug("%s %s: running", dag_id, run_id)
        case events.RunEnded(dag_id, run_id, state, reason):
            log.info("%s %s: %s%s", dag_id, run_id, state, " (dagrun_timeout)" if reason == "timed_out" else "")
        case events.DeadlineMissed(dag_id, run_id, name):
            log.warning("%s %s has missed %s.", dag_id, run_id, name)
        case events.DagAutoPaused(dag_id, failed_runs):
            log.warning("%s is paused, because its last %d runs have failed.", dag_id, failed_runs)
        case events.TicketRefused(instance, cause):
            log.warning("%s.%s has not been started. %s", instance.dag_id, instance.task_id, cause)
        case events.WorkerLost(_, cause, lost_tries) if lost_tries:
            log.error("Tries that are lost, and follow their retry policy: %d. %s", lost_tries, cause)
        case events.EventsRejected(dag_id, count, first_error):
            log.warning("Asset events that %s has rejected: %d. Of the first: %s", dag_id, count, first_error)
        case events.JobFailed(dag_id, kind, error, is_final):
            then = "is given up" if is_final else "will be tried again"
            log.warning("A %s of %s has failed, and %s: %s", kind, dag_id, then, error)
        case events.LineageDelayed(error, seconds):
            log.warning("Lineage events cannot be sent, and will be tried again in %d s: %s", seconds, error)
        case events.LineageDropped(count, cause):
            log.error("Lineage events that are dropped: %d. %s", count, cause)
        case events.TriggerHostLost(cause):
            log.warning("%s", cause)


class Bell:
    """A thread or a signal handler rings this pipe to wake a loop that polls `descriptor`."""

    def __init__(self) -> None:
        self.descriptor, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)

    def ring(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._write_end, b".")

    def clear(self) -> None:
        os.read(self.descriptor, 4096)

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self._write_end)


class Signals:
    """While entered, SIGTERM and SIGINT only set `received`, add to `count` and make `bell` readable."""

    def __enter__(self) -> "Signals":
        self.received: signal.Signals | None = None
        self.count = 0
        self._bell = Bell()
        self.bell = self._bell.descriptor
        self._before = {number: signal.signal(number, self._note) for number in (signal.SIGTERM, signal.SIGINT)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)
        self._bell.close()

    def _note(self, number: int, _: FrameType | None) -> None:
        self.received = signal.Signals(number)
        self.count += 1
        self._bell.ring()


class Outage:
    """An outage is logged every 30 s while it lasts, and once when it ends."""

    def __init__(self, who: str, what: str = "the database", meanwhile: str = "loses nothing") -> None:
        self._who, self._what, self._meanwhile = who, what, meanwhile
        self._told: float | None = None

    def __bool__(self) -> bool:
        return self._told is not None

    def note(self, cause: str) -> None:
        if self._told is None or time.monotonic() - self._told > 30:
            self._told = time.monotonic()
            log.warning("The %s waits for %s, and %s meanwhile: %s", self._who, self._what, self._meanwhile, cause)

    def end(self) -> None:
        if self._told is not None:
            self._told = None
            log.info("The %s has %s back.", self._who, self._what)


class ClockWatch:
    """This logs when the clock has been set, since work that waits for a time then waits longer or comes at once."""

    JUMP_SECONDS = 10

    def __init__(self) -> None:
        self._offset = utcnow().timestamp() - time.monotonic()

    def look(self) -> None:
        before, self._offset = self._offset, utcnow().timestamp() - time.monotonic()
        if (jump := self._offset - before) > self.JUMP_SECONDS:
            log.warning("The clock has jumped %.0f s ahead. Whatever was due in that time is due now.", jump)
        elif jump < -self.JUMP_SECONDS:
            log.warning("The clock has jumped %.0f s back. No tick runs twice, so schedules wait for it.", -jump)


class Every:
    """This tells when a periodic job is due, by a clock that does not jump."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = 0.0

    def is_due(self) -> bool:
        now = time.monotonic()
        if now < self._next:
            return False
        self._next = now + self._seconds
        return True

    def hurry(self) -> None:
        self._next = 0.0
