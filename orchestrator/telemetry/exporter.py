"""The exporter's loop. Once a second it takes what has happened, and adds it to the totals in the same transaction."""

import logging
import os
import time
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.forkserver import wire
from orchestrator.forkserver.service import Every, Outage, Signals
from orchestrator.model.masking import describe_error
from orchestrator.model.telemetry import FromCode, Measurement, RunMoved, Span, TryMoved
from orchestrator.store import exports, totals
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.telemetry import measures, spans
from orchestrator.telemetry.gauges import Gauges
from orchestrator.telemetry.process import BEAT
from orchestrator.telemetry.spool import Spool
from orchestrator.telemetry.statsd import StatsD

if TYPE_CHECKING:
    from orchestrator.telemetry.senders import MetricSender, Sender

log = logging.getLogger(__name__)

ROUND_SECONDS, SAMPLE_SECONDS, EXPIRY_SECONDS, FAREWELL_SECONDS = 1.0, 5.0, 3600.0, 3.0


class Exporter:
    def __init__(self, db: Database) -> None:
        self._db, options = db, db.settings.metrics
        self._statsd = StatsD(options) if options.sends_statsd else None
        self._spool = Spool(db.settings.run_folder / "statsd", self._statsd) if self._statsd else None
        self._metrics: MetricSender | None = None
        self._senders: list[Sender] = []
        if options.otel_on or db.settings.traces.otel_on:
            from orchestrator.telemetry import senders  # It needs the packages of an extra.

            self._metrics = senders.MetricSender(db) if options.otel_on else None
            self._senders += [self._metrics] if self._metrics else []
            self._senders += [senders.SpanSender(db)] if db.settings.traces.otel_on else []
        self._gauges = Gauges(db) if options.is_pushed else None
        self._sampling, self._expiring = Every(SAMPLE_SECONDS), Every(EXPIRY_SECONDS)
        self._outage = Outage("exporter")
        self._steps: list[float] = []

    def serve(self, bell: int) -> None:
        """Work until the scheduler's end of the bell closes."""
        for sender in self._senders:
            sender.start()
        os.set_blocking(bell, False)
        with Signals() as signals:
            while self._hears_scheduler(bell) and not signals.received:
                if not self._turn():
                    wire.wait((), [signals.bell], ROUND_SECONDS)
            give_up = time.monotonic() + FAREWELL_SECONDS
            while self._turn() and time.monotonic() < give_up:
                pass
            for sender in self._senders:
                sender.closing.set()
            for sender in self._senders:
                sender.join(max(0.0, give_up - time.monotonic()))

    def _hears_scheduler(self, bell: int) -> bool:
        try:
            while beats := os.read(bell, 512 * BEAT.size):
                self._steps += (seconds for (seconds,) in BEAT.iter_unpack(beats))
        except BlockingIOError:
            return True
        return False

    def _turn(self) -> bool:
        """Return whether more is waiting."""
        try:
            size = self.export_batch()
            if self._sampling.is_due():
                self._sample()
            if self._expiring.is_due():
                self._expire()
        except exports.Overtaken:
            return False
        except DatabaseUnavailable as error:
            self._outage.note(describe_error(error))
            return False
        self._outage.end()
        return size >= exports.BATCH

    def export_batch(self) -> int:
        """Return how many facts it has taken. StatsD hears of them after the commit, and so never twice."""
        db, now = self._db, utcnow()
        with db.read() as tx:
            batch = exports.read(tx)
            moves: list[TryMoved | RunMoved] = [each for each in batch.tries if not each.is_test]
            moves += (each for each in batch.events.values() if isinstance(each, RunMoved))
            measured = self._measure(tx, batch, moves) if db.settings.metrics.is_pushed else []
            own = (each for move in moves for each in measures.for_prometheus(move))
            changes = [totals.Changes(tx, "prometheus", own, now)]
            changes += [totals.Changes(tx, "otel", measured, now)] if self._metrics else []
        self._tell_statsd(batch.follows)  # Another exporter may have been killed with that batch in hand.
        if batch.size:
            traced = totals.encode_spans(self._trace(batch, moves), now) if db.settings.traces.otel_on else []
            if self._spool and measured:
                self._spool.stage(batch.number, measured)
            with db.write() as tx:
                exports.take(tx, batch, len(measured) if self._spool else 0)
                for each in changes:
                    each.write(tx)
                totals.add_spans(tx, traced)
            self._tell_statsd(batch.number)
        return batch.size

    def _tell_statsd(self, last_committed: int) -> None:
        if self._spool and (count := self._spool.send(last_committed)):
            with self._db.write() as tx:
                exports.confirm(tx, count)

    def _measure(self, tx: Connection, batch: exports.Batch, moves: list[TryMoved | RunMoved]) -> list[Measurement]:
        measured = measures.of_asset_updates(sum(batch.asset_updates.values()))
        for move in moves:
            if isinstance(move, TryMoved):
                measured += measures.of_try(move)
            else:
                measured += measures.of_run(move, exports.first_start(tx, move.id) if move.has_ended else None)
        return measured + [each for event in batch.events.values() for each in measures.of_event(event)]

    def _trace(self, batch: exports.Batch, moves: list[TryMoved | RunMoved]) -> list[Span]:
        traced = [span for event in batch.events.values() if isinstance(event, FromCode) for span in event.spans]
        for move in moves:
            if isinstance(move, TryMoved) and move.end_date:
                traced.append(spans.of_try(move, exports.trace_id(self._db, move.run_pk)))
            elif isinstance(move, RunMoved) and move.has_ended:
                traced.append(spans.of_run(move, exports.trace_id(self._db, move.id)))
        return traced

    def _sample(self) -> None:
        steps, self._steps = self._steps, []
        if not self._gauges:
            return
        sampled = self._gauges.sample() + [measures.count("scheduler_heartbeat")] * bool(steps)
        sampled += (Measurement("timer", "scheduler.scheduler_loop_duration", each) for each in steps if each)
        if self._statsd:
            self._statsd.send(self._statsd.packets(sampled))
        if self._metrics:
            self._metrics.note(sampled)

    def _expire(self) -> None:
        if self._spool:
            self._spool.expire()
        with self._db.write() as tx:
            exports.forget_deleted_tries(tx)
            dropped = totals.expire(tx, utcnow())
        if dropped:
            log.error("Spans that are dropped, because the collector has not taken them in a day: %d.", dropped)
