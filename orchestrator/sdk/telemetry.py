"""Metrics and spans of authors' code. They go to the server, which alone knows the collectors and their keys."""

import atexit
import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from orchestrator.errors import UserError
from orchestrator.model.telemetry import FromCode, Kind, Measurement, Span
from orchestrator.sdk import scope
from orchestrator.sdk.masking import masker
from orchestrator.sdk.rpc import server

log = logging.getLogger("airflow.task")

CALLS_A_SECOND = 5
MOST_WAITING = 1000


class _Outbox:
    """A few items a second go at once. More wait for a later one or the end of the process, so no thread is needed."""

    def __init__(self) -> None:
        self._start_over()
        os.register_at_fork(after_in_child=self._start_over)

    def _start_over(self) -> None:
        self._lock = threading.RLock()
        self._waiting: list[Measurement | Span] = []
        self._second, self._calls = 0, 0
        self._will_flush = False

    def add(self, item: Measurement | Span) -> None:
        with self._lock:
            self._waiting.append(item)
            if (second := int(time.monotonic())) != self._second:
                self._second, self._calls = second, 0
            if self._calls < CALLS_A_SECOND or len(self._waiting) >= MOST_WAITING:
                self._calls += 1
                self.flush()
            elif not self._will_flush:
                self._will_flush = True
                atexit.register(self.flush)
                if (pools := sys.modules.get("multiprocessing.util")) and pools.process.parent_process():
                    pools.Finalize(None, self.flush, exitpriority=0)  # Its children skip `atexit`.

    def flush(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
            if not waiting:
                return
            measurements = tuple(each for each in waiting if isinstance(each, Measurement))
            spans = tuple(each for each in waiting if isinstance(each, Span))
            try:
                server().queue_telemetry(msgspec.json.encode(FromCode(measurements, spans)).decode())
            except (UserError, UnicodeError) as error:
                log.warning("%d metrics or spans are dropped: %s", len(waiting), error)


outbox = _Outbox()
scope.after_try[__name__] = outbox.flush


def measure(kind: Kind, name: Any, value: Any, tags: Mapping[str, Any] | None) -> None:
    """As in Airflow, a metric that cannot be sent is logged, and does not fail its task."""
    try:
        pairs = [(str(key), masker.mask(str(text))) for key, text in (tags or {}).items()]
        if not name:
            raise ValueError("It has no name.")
        checked = msgspec.convert([kind, masker.mask(str(name)), float(value), pairs], Measurement)
    except (AttributeError, TypeError, ValueError, msgspec.ValidationError) as error:
        log.warning("The metric %r is dropped: %s", name, error)
    else:
        outbox.add(checked)
