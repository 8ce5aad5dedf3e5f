"""A thread for each OTLP signal, so that a collector which hangs holds up neither the other nor the counting."""

import logging
import threading
import time
from abc import ABC, abstractmethod

import msgspec

from orchestrator.forkserver.service import Outage
from orchestrator.model.masking import describe_error
from orchestrator.model.telemetry import Measurement, Total
from orchestrator.store import totals
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.telemetry import endpoints
from orchestrator.telemetry.names import Names
from orchestrator.telemetry.otlp import Collector, Unreachable

log = logging.getLogger(__name__)
LONGEST_PAUSE = 30.0


class Sender(threading.Thread, ABC):
    def __init__(self, db: Database, signal: endpoints.Signal, pause: float | None = None) -> None:
        super().__init__(name=signal, daemon=True)
        endpoint = endpoints.of(db.settings, signal)
        self._db, self._pause = db, pause or endpoint.interval
        self._collector = Collector(endpoint, getattr(db.settings, signal).otel_debugging_on)
        self._outage = Outage("exporter", f"the collector of {signal}")
        self.closing = threading.Event()

    def run(self) -> None:
        pause, is_last = self._pause, False
        while not is_last:
            is_last = self.closing.wait(pause)
            try:
                self._send()
                self._outage.end()
                pause = self._pause
                continue
            except Unreachable as error:
                self._outage.note(str(error))
            except DatabaseUnavailable as error:
                log.debug("The exporter's %s wait for the database: %s", self.name, describe_error(error))
            except Exception:
                log.exception("Sending %s has failed, and is tried again.", self.name)
            pause = min(2 * pause, max(LONGEST_PAUSE, self._pause))

    @abstractmethod
    def _send(self) -> None: ...


class SpanSender(Sender):
    """A batch is deleted once the collector has it. After a kill in between it is sent again, with the same ids."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "traces", pause=1.0)

    def _send(self) -> None:
        while True:
            with self._db.read() as tx:
                pks, spans = totals.oldest_spans(tx)
            if not pks:
                return
            self._collector.send_spans(spans)
            with self._db.write() as tx:
                totals.delete_spans(tx, pks)


class MetricSender(Sender):
    """Each export holds the totals so far, so one that is lost or repeated changes no figure."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, "metrics")
        self._names = Names(db.settings.metrics)
        self._lock = threading.Lock()
        self._own: dict[tuple[object, ...], Total] = {}

    def note(self, measurements: list[Measurement]) -> None:
        """Gauges and heartbeats follow from no stored fact. They are summed here, and start over with the process."""
        with self._lock:
            for each in measurements:
                empty = Total(each.kind, each.name, each.tags, time.time())
                self._own.setdefault((each.name, each.tags), empty).add(each)

    def _send(self) -> None:
        prefix = self._db.settings.metrics.otel_prefix
        with self._lock:
            own = [msgspec.structs.replace(total, buckets=list(total.buckets)) for total in self._own.values()]
            self._own = {key: total for key, total in self._own.items() if total.value or total.kind != "gauge"}
        self._collector.send_totals(own, self._names, prefix, time.time())
        for page in totals.pages(self._db, "otel"):
            self._collector.send_totals(page, self._names, prefix, time.time())
