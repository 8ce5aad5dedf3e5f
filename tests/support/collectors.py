"""What receives metrics and traces: a StatsD listener, an OTLP receiver and a real Prometheus, all on loopback."""

import contextlib
import gzip
import json
import socket
import subprocess
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import free_port, wait_for

LOOPBACK = "127.0.0.1"


class StatsdListener:
    def __init__(self):
        self.packets = []
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        self._socket.bind((LOOPBACK, 0))
        self.port = self._socket.getsockname()[1]
        self.options = {"metrics.statsd_on": True, "metrics.statsd_host": LOOPBACK, "metrics.statsd_port": self.port}
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def _listen(self):
        while packet := self._socket.recv(65_536):
            self.packets.append(packet)

    @property
    def lines(self):
        return [line for packet in list(self.packets) for line in packet.decode().split("\n")]

    def values(self):
        """Each name's values, in the order of their arrival."""
        found = defaultdict(list)
        for line in self.lines:
            name, _, rest = line.partition(":")
            found[name].append(float(rest.partition("|")[0]))
        return found

    def close(self):
        self._socket.sendto(b"", (LOOPBACK, self.port))
        self._thread.join()
        self._socket.close()


def attributes(of):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in of.attributes}


class OtlpReceiver(ThreadingHTTPServer):
    """While `is_open` is clear, it takes each request and never answers."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _OtlpHandler)
        self.requests, self.hung, self.headers = defaultdict(list), [], []
        self.is_open, self.status = threading.Event(), 200
        self.is_open.set()
        place = {"otel_on": True, "otel_host": LOOPBACK, "otel_port": self.server_port}
        self.options = {f"{section}.{key}": value for section in ("metrics", "traces") for key, value in place.items()}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def handle_error(self, request, client_address):
        """An exporter may be killed in the middle of a request."""

    def spans(self):
        """A span that has come twice counts once, as it does for a tracing backend."""
        requests = map(ExportTraceServiceRequest.FromString, list(self.requests["/v1/traces"]))
        scopes = (scope for each in requests for resource in each.resource_spans for scope in resource.scope_spans)
        return list({span.span_id: span for scope in scopes for span in scope.spans}.values())

    def points(self, name, **wanted):
        """The newest point of each series of this metric that has these attributes."""
        found = {}
        for request in map(ExportMetricsServiceRequest.FromString, list(self.requests["/v1/metrics"])):
            for metric in request.resource_metrics[0].scope_metrics[0].metrics:
                for point in getattr(metric, metric.WhichOneof("data")).data_points if metric.name == name else ():
                    if wanted.items() <= attributes(point).items():
                        found[frozenset(attributes(point).items())] = point
        return list(found.values())

    def total(self, name, **wanted):
        return sum(point.as_double for point in self.points(name, **wanted))

    def close(self):
        self.is_open.set()
        self.shutdown()
        self.server_close()


class _OtlpHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        if not self.server.is_open.is_set():
            self.server.hung.append(self.path)
            self.server.is_open.wait()
            return
        self.server.headers.append(self.headers)
        if (status := self.server.status) == 200:
            self.server.requests[self.path].append(body)
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Prometheus:
    def __init__(self, folder, ports, token, rules=()):
        folder.mkdir()
        targets = [{"targets": [f"{LOOPBACK}:{port}" for port in ports]}]
        job = {"job_name": "orch", "authorization": {"credentials": token}, "static_configs": targets}
        times = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config = {"global": times, "scrape_configs": [job], "rule_files": list(map(str, rules))}
        (folder / "prometheus.yml").write_text(json.dumps(config))
        self._address = f"{LOOPBACK}:{free_port()}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={self._address}"]
        with open(folder / "log", "w") as log:
            self._process = subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=log)
        wait_for(self._is_ready, explain=(folder / "log").read_text)

    def _is_ready(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{self._address}/-/ready", retries=False).status == 200

    def query(self, expression):
        """Each series as its labels and its value."""
        answer = urllib3.request("GET", f"http://{self._address}/api/v1/query", fields={"query": expression}).json()
        assert answer["status"] == "success", (expression, answer)
        return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]

    def total(self, expression):
        return sum(value for _, value in self.query(expression))

    def close(self):
        self._process.kill()
        self._process.wait()


def configure(home, *collectors):
    for option, value in (pair for each in collectors for pair in each.options.items()):
        home.configure(option, value)
    home.configure("metrics.otel_interval_milliseconds", 1000)
