"""StatsD over UDP, plain or with the tags of DogStatsD or InfluxDB. Nothing here waits for the network."""

import functools
import re
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.forkserver.service import Outage
from orchestrator.model.options import Metrics
from orchestrator.model.telemetry import Kind, Measurement, Tags
from orchestrator.telemetry.names import Names

PACKET_BYTES = 1432
"""This fits one Ethernet frame."""
PACKET_PAUSE = 0.001
"""A burst would overflow the listener's buffer, and UDP would drop the rest without a word."""
RESOLVE_PAUSE, RESOLVE_PAUSE_AFTER_ERROR = 30.0, 2.0
_TYPES: dict[Kind, str] = {"count": "c", "gauge": "g", "gauge_change": "g", "timer": "ms"}
_IN_SECONDS_IN_AIRFLOW_2 = ("task.queued_duration", "task.scheduled_duration")
_NOT_IN_A_TAG = re.compile(r"[\s,=:|#@]")


class StatsD:
    def __init__(self, options: Metrics) -> None:
        self._options, self._names = options, Names(options)
        self._prefix = f"{options.statsd_prefix}." if options.statsd_prefix else ""
        self._constant_tags = [tag.strip() for tag in options.statsd_datadog_tags.split(",") if tag.strip()]
        self._disabled_tags = tuple(tag.strip() for tag in options.statsd_disabled_tags.split(",") if tag.strip())
        self._socket = socket.socket(socket.AF_INET6 if options.statsd_ipv6 else socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.settimeout(0.1)
        self._address: Any = None
        self._has_looked = threading.Event()
        self._outage = Outage("exporter", "StatsD", "drops its measurements")
        self._forms = functools.lru_cache(maxsize=1 << 16)(self._forms_of)
        threading.Thread(target=self._resolve, name="resolver", daemon=True).start()
        self._has_looked.wait(RESOLVE_PAUSE_AFTER_ERROR)

    def send(self, packets: Iterable[bytes]) -> bool:
        """Return whether the system has taken all the packets. Nobody can say whether they have arrived."""
        if self._address is None:
            self._outage.note(f"{self._options.statsd_host} has no address.")
            return False
        try:
            for packet in packets:
                self._socket.sendto(packet, self._address)
                time.sleep(PACKET_PAUSE)
        except OSError as error:
            self._outage.note(str(error))
            return False
        self._outage.end()
        return True

    def packets(self, measurements: Iterable[Measurement]) -> list[bytes]:
        return list(pack(self.lines(measurements)))

    def lines(self, measurements: Iterable[Measurement]) -> Iterator[str]:
        options = self._options
        for each in measurements:
            is_scaled = options.timer_unit_consistency or each.name not in _IN_SECONDS_IN_AIRFLOW_2
            value = each.value * 1000 if each.kind == "timer" and is_scaled else each.value
            text = f"{value:.6f}".rstrip("0").rstrip(".")
            for start, end in self._forms(each.kind, each.name, each.tags):
                # To StatsD, a sign before a gauge's value means a change. DogStatsD has no such thing.
                if each.kind == "gauge_change" and value >= 0:
                    yield f"{start}+{text}{end}"
                elif each.kind == "gauge" and value < 0 and not options.statsd_datadog_enabled:
                    yield f"{start}0{end}\n{start}{text}{end}"
                else:
                    yield f"{start}{text}{end}"

    def _forms_of(self, kind: Kind, name: str, tags: Tags) -> list[tuple[str, str]]:
        """Return what stands before and after the value, for each of the measurement's names."""
        options, forms = self._options, []
        for each, own_tags in self._names.of(name, tags):
            start, end = self._prefix + each, f"|{_TYPES[kind]}"
            if options.statsd_datadog_enabled:
                own = self._written(own_tags, ":") if options.statsd_datadog_metrics_tags else []
                end += f"|#{','.join(own + self._constant_tags)}" if own or self._constant_tags else ""
            elif options.statsd_influxdb_enabled:
                start = ",".join([start, *self._written(own_tags, "=")])
            forms.append((f"{start}:", end))
        return forms

    def _written(self, tags: Tags, sign: str) -> list[str]:
        kept = (tag for tag in tags if all(tag) and not tag[0].startswith(self._disabled_tags))
        return [_NOT_IN_A_TAG.sub("_", key) + sign + _NOT_IN_A_TAG.sub("_", text) for key, text in kept]

    def _resolve(self) -> None:
        """A name server may hang, and a listener's address changes when its container is replaced."""
        host, port = self._options.statsd_host, self._options.statsd_port
        while True:
            try:
                self._address = socket.getaddrinfo(host, port, self._socket.family, socket.SOCK_DGRAM)[0][4]
                pause = RESOLVE_PAUSE
            except (OSError, UnicodeError):
                pause = RESOLVE_PAUSE_AFTER_ERROR
            self._has_looked.set()
            time.sleep(pause)


def pack(lines: Iterable[str]) -> Iterator[bytes]:
    packet = b""
    for line in map(str.encode, lines):
        if packet and len(packet) + 1 + len(line) > PACKET_BYTES:
            yield packet
            packet = b""
        packet += b"\n" + line if packet else line
    if packet:
        yield packet
