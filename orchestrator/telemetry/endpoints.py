"""Where OTLP goes. OpenTelemetry's own variables come before the options, and only they can hold credentials."""

import os
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import unquote

from orchestrator.config import Settings
from orchestrator.errors import UserError

Signal = Literal["metrics", "traces"]
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+=[ -~]*", re.ASCII)


class Endpoint(NamedTuple):
    url: str
    headers: dict[str, str]
    timeout: float
    ca_file: str
    client_files: tuple[str, str]
    resource: dict[str, str]
    interval: float
    """The seconds between two exports of the metrics."""
    is_gzipped: bool


def wanted(settings: Settings) -> list[Signal]:
    switches: dict[Signal, bool] = {"metrics": settings.metrics.otel_on, "traces": settings.traces.otel_on}
    return [signal for signal, is_on in switches.items() if is_on]


def of(settings: Settings, signal: Signal, environ: Mapping[str, str] = os.environ) -> Endpoint:
    """An error names the variable and never its value, which may be a secret."""
    options = settings.metrics if signal == "metrics" else settings.traces

    def name(suffix: str) -> str:
        own = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{suffix}"
        return own if environ.get(own) else f"OTEL_EXPORTER_OTLP_{suffix}"

    def value(variable: str) -> str:
        return environ.get(variable, "").strip()

    def seconds(variable: str, default: float) -> float:
        if not re.fullmatch(r"([1-9]\d{0,9})?", value(variable)):
            raise UserError(f"{variable} must be a number of milliseconds.")
        return float(value(variable) or default) / 1000

    def file(variable: str) -> str:
        if value(variable) and not os.path.isfile(value(variable)):
            raise UserError(f"{variable} names no file.")
        return value(variable)

    def require(variable: str, allowed: str, instead: str) -> None:
        if not re.fullmatch(f"|{allowed}", value(variable), re.IGNORECASE):
            raise UserError(f"{variable} is not supported with this value. {instead}.")

    require(name("PROTOCOL"), "http/protobuf", "orch sends http/protobuf, which collectors take on port 4318")
    require(name("ENDPOINT"), r"https?://\S+", "It must be a URL that starts with http:// or https://")
    require(name("COMPRESSION"), "gzip|none", "It must be gzip or none")
    if signal == "traces":
        require("OTEL_TRACES_SAMPLER", "(parentbased_)?always_on", "orch traces every run, and a collector can sample")
    else:
        require(name("TEMPORALITY_PREFERENCE"), "cumulative", "orch's totals are cumulative")
    host = f"[{options.otel_host}]" if ":" in options.otel_host.partition("[")[0] else options.otel_host
    url = value(name("ENDPOINT")) or f"http{'s' * options.otel_ssl_active}://{host}:{options.otel_port}"
    if signal.upper() not in name("ENDPOINT"):
        url = f"{url.rstrip('/')}/v1/{signal}"
    headers = _pairs(name("HEADERS"), environ)
    if not all(_HEADER.fullmatch(f"{key}={text}") for key, text in headers.items()):
        raise UserError(f"{name('HEADERS')} holds a character that no header may have.")
    resource = {"service.name": options.otel_service} | _pairs("OTEL_RESOURCE_ATTRIBUTES", environ)
    resource["service.name"] = value("OTEL_SERVICE_NAME") or resource["service.name"]
    return Endpoint(
        url,
        headers,
        seconds(name("TIMEOUT"), 10_000),
        file(name("CERTIFICATE")),
        (file(name("CLIENT_CERTIFICATE")), file(name("CLIENT_KEY"))),
        resource,
        seconds("OTEL_METRIC_EXPORT_INTERVAL", settings.metrics.otel_interval_milliseconds),
        value(name("COMPRESSION")).lower() != "none",
    )


def _pairs(variable: str, environ: Mapping[str, str]) -> dict[str, str]:
    pairs = [each.partition("=") for each in environ.get(variable, "").split(",") if each.strip()]
    if not all(key.strip() and sign for key, sign, _ in pairs):
        raise UserError(f"{variable} must be written like key=value,key=value.")
    return {key.strip(): unquote(text).strip() for key, _, text in pairs}
