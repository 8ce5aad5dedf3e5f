"""OTLP's messages, and their way to a collector over HTTP.

The SDK's exporters keep their sums and queues in memory, where a kill would lose them. Ours are rows.
"""

import functools
import gzip
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import requests
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE

from orchestrator.config import __version__
from orchestrator.model.masking import describe_error, mask_urls
from orchestrator.model.telemetry import BOUNDS, Span, Total
from orchestrator.telemetry.endpoints import Endpoint
from orchestrator.telemetry.names import Names

log = logging.getLogger(__name__)

_MILLISECOND_BOUNDS = [bound * 1000 for bound in BOUNDS]
_LONGEST_NAME = 255
_NEVER_TAKEN = (400, 413)
"""Any other refusal, such as that of a wrong key, may end when somebody mends it."""


class Unreachable(Exception):
    """The request may succeed later."""


class Collector:
    def __init__(self, endpoint: Endpoint, is_debugging: bool) -> None:
        self._endpoint, self._is_debugging = endpoint, is_debugging
        self._resource: Any = {"attributes": _attributes(endpoint.resource)}
        self._session = requests.Session()
        self._session.headers["Content-Type"] = "application/x-protobuf"
        if endpoint.is_gzipped:
            self._session.headers["Content-Encoding"] = "gzip"
        self._session.headers.update(endpoint.headers)
        certificate, key = endpoint.client_files
        self._session.cert = (certificate, key) if key else certificate or None

    def send_spans(self, spans: Iterable[Span]) -> None:
        request = trace_service_pb2.ExportTraceServiceRequest()
        scopes = request.resource_spans.add(resource=self._resource).scope_spans
        scope = functools.cache(lambda name: scopes.add(scope={"name": name}))
        for span in spans:
            scope(span.scope).spans.add(
                trace_id=bytes.fromhex(span.trace_id),
                span_id=bytes.fromhex(span.span_id),
                parent_span_id=bytes.fromhex(span.parent_id),
                name=span.name,
                kind=f"SPAN_KIND_{span.kind}",
                start_time_unix_nano=span.start,
                end_time_unix_nano=span.end,
                attributes=_attributes(span.attributes),
                status={"code": f"STATUS_CODE_{span.status}", "message": span.message},
                events=[
                    {"name": each.name, "time_unix_nano": each.time, "attributes": _attributes(each.attributes)}
                    for each in span.events
                ],
                links=[{"trace_id": bytes.fromhex(trace), "span_id": bytes.fromhex(pk)} for trace, pk in span.links],
            )
        self._post(request, trace_service_pb2.ExportTraceServiceResponse)

    def send_totals(self, totals: Iterable[Total], names: Names, prefix: str, now: float) -> None:
        request = metrics_service_pb2.ExportMetricsServiceRequest()
        resource = request.resource_metrics.add(resource=self._resource)
        metrics = resource.scope_metrics.add(scope={"name": "orch", "version": __version__}).metrics
        metric = functools.cache(lambda name, kind: metrics.add(name=name))
        for total in totals:
            for name, tags in names.of(total.name, total.tags):
                full_name = (f"{prefix}.{name}" if prefix else name)[:_LONGEST_NAME]
                point = _add_point(metric(full_name, total.kind), total)
                point.attributes.extend(_attribute(*tag) for tag in tags)
                point.start_time_unix_nano, point.time_unix_nano = int(total.since * 1e9), int(now * 1e9)
        if metrics:
            self._post(request, metrics_service_pb2.ExportMetricsServiceResponse)

    def _post(self, request: Any, answer_type: Any) -> None:
        endpoint, body = self._endpoint, request.SerializeToString()
        where = mask_urls(endpoint.url)
        if self._is_debugging:
            log.info("Sending to %s:\n%s", where, request)
        try:
            answer = self._session.post(
                endpoint.url,
                gzip.compress(body, compresslevel=1) if endpoint.is_gzipped else body,
                timeout=endpoint.timeout,
                verify=endpoint.ca_file or True,
                allow_redirects=False,  # The headers are meant for this host alone.
            )
        except OSError as error:
            raise Unreachable(f"{where}: {describe_error(error)}") from None
        if answer.status_code in _NEVER_TAKEN:
            log.error("%s answers %d %s, so this request is dropped.", where, answer.status_code, answer.reason)
        elif not 200 <= answer.status_code < 300:
            raise Unreachable(f"{where} answers {answer.status_code} {answer.reason}.")
        elif answer.headers.get("Content-Type") == "application/x-protobuf":
            complaint = answer_type.FromString(answer.content).partial_success.error_message
            if complaint:
                log.warning("%s has not taken all of a request: %s", where, complaint[:500])


def _add_point(metric: Any, total: Total) -> Any:
    if total.kind == "timer":
        metric.unit, metric.histogram.aggregation_temporality = "ms", AGGREGATION_TEMPORALITY_CUMULATIVE
        return metric.histogram.data_points.add(
            count=sum(total.buckets),
            sum=total.value * 1000,
            bucket_counts=total.buckets,
            explicit_bounds=_MILLISECOND_BOUNDS,
        )
    if total.kind == "count":
        metric.sum.aggregation_temporality = AGGREGATION_TEMPORALITY_CUMULATIVE
        metric.sum.is_monotonic = not total.has_fallen and (metric.sum.is_monotonic or not metric.sum.data_points)
        return metric.sum.data_points.add(as_double=total.value)
    return metric.gauge.data_points.add(as_double=total.value)


def _attributes(values: Mapping[str, str | bool | int | float]) -> list[KeyValue]:
    return [_attribute(key, value) for key, value in values.items()]


@functools.lru_cache(maxsize=4096, typed=True)
def _attribute(key: str, value: str | bool | int | float) -> KeyValue:
    field = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}[type(value)]
    fields: dict[str, Any] = {field: value}
    return KeyValue(key=key, value=AnyValue(**fields))
