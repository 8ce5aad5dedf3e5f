"""The scheduler's end of the exporter. It never waits for it, and loads none of the exporter's libraries."""

import importlib.util
import re
import struct

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.forkserver import launcher
from orchestrator.forkserver.companion import Companion
from orchestrator.telemetry import endpoints

BEAT = struct.Struct("d")
"""A heartbeat holds the seconds of the scheduler's longest step since the last one."""


def check(settings: Settings) -> None:
    signals = endpoints.wanted(settings)
    if settings.metrics.sends_statsd:
        _check_host("metrics", "statsd", settings.metrics.statsd_host)
    for signal in signals:
        _check_host(signal, "otel", getattr(settings, signal).otel_host)
        endpoints.of(settings, signal)
    if signals and not (importlib.util.find_spec("opentelemetry") and importlib.util.find_spec("opentelemetry.proto")):
        raise UserError(f"[{signals[0]}] otel_on needs OpenTelemetry's packages: pip install 'orch[otel]'.")


def _check_host(section: str, kind: str, text: str) -> None:
    if re.search(r"[/@\s]|\]:", text) or text.count(":") == 1:  # An IPv6 address has several colons.
        raise UserError(f"[{section}] {kind}_host takes only a name or an address. Its port goes into {kind}_port.")


class ExporterProcess(Companion):
    def __init__(self, settings: Settings) -> None:
        super().__init__(
            "exporter", lambda beats: launcher.start_afresh(settings, "orchestrator.telemetry", beats, keep=[beats])
        )
        self._longest_step = 0.0

    def note_step(self, seconds: float) -> None:
        self._longest_step = max(self._longest_step, seconds)

    def beat(self) -> None:
        self.revive()
        self.send(BEAT.pack(self._longest_step))
        self._longest_step = 0.0
