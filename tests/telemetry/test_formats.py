"""Names, lines, addresses and the refusal of what cannot work."""

import contextlib
import json

import pytest

from orchestrator import config
from orchestrator.errors import UserError
from orchestrator.model.options import Metrics
from orchestrator.model.telemetry import Measurement
from orchestrator.store import exports
from orchestrator.telemetry import endpoints, process, statsd
from orchestrator.telemetry.otlp import Collector, Unreachable
from tests.support.collectors import LOOPBACK, OtlpReceiver

WAIT = Measurement("timer", "task.queued_duration", 1.5, (("dag_id", "a.b"), ("task_id", "t"), ("run_id", "r")))
NEW, OLD = "airflow.task.queued_duration", "airflow.dag.a__b.t.queued_duration"


def lines(*measurements, **options):
    return list(statsd.StatsD(Metrics(statsd_on=True, statsd_host=LOOPBACK, **options)).lines(measurements))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [f"{NEW}:1500|ms", f"{OLD}:1500|ms"]),
        ({"legacy_names_on": False, "statsd_prefix": "x"}, ["x.task.queued_duration:1500|ms"]),
        ({"timer_unit_consistency": False}, [f"{NEW}:1.5|ms", f"{OLD}:1.5|ms"]),
        ({"statsd_influxdb_enabled": True}, [f"{NEW},dag_id=a.b,task_id=t:1500|ms", f"{OLD}:1500|ms"]),
        (
            {"statsd_datadog_enabled": True, "statsd_datadog_tags": "env:prod"},
            [f"{NEW}:1500|ms|#dag_id:a.b,task_id:t,env:prod", f"{OLD}:1500|ms|#env:prod"],
        ),
        ({"metrics_allow_list": r"nothing, ^DAG\.", "metrics_block_list": "dag"}, [f"{OLD}:1500|ms"]),
        ({"metrics_block_list": "queued"}, []),
        ({"metrics_block_list": "queued,dag", "metrics_use_pattern_match": False}, [f"{NEW}:1500|ms"]),
    ],
)
def test_the_options_shape_a_line(options, expected):
    assert lines(WAIT, **options) == expected


def test_a_tasks_text_cannot_forge_a_line():
    forged = Measurement("count", "a:1|c\nb", 10, (("k|#", "v,x:y\nz"),))
    assert lines(forged, statsd_datadog_enabled=True) == ["airflow.a_1_c_b:10|c|#k__:v_x_y_z"]


def test_a_sign_means_a_change_only_where_one_is_meant():
    sent = [Measurement(kind, "g", value) for kind, value in (("gauge", -2), ("gauge", 0), ("gauge_change", 3))]
    assert lines(*sent) == ["airflow.g:0|g\nairflow.g:-2|g", "airflow.g:0|g", "airflow.g:+3|g"]


def test_packets_fit_a_frame_and_split_no_line():
    sent = [f"name.{number}:1|c" for number in range(1000)]
    packets = list(statsd.pack(sent))
    assert max(map(len, packets)) <= statsd.PACKET_BYTES
    assert b"\n".join(packets).decode().split("\n") == sent


def endpoint(tmp_path, signal="traces", **environ):
    return endpoints.of(config.load(tmp_path, environ), signal, environ)


def test_opentelemetrys_variables_come_before_the_options(tmp_path):
    options = {"ORCH__TRACES__OTEL_HOST": "::1", "ORCH__TRACES__OTEL_SSL_ACTIVE": "true"}
    assert endpoint(tmp_path, **options).url == "https://[::1]:8889/v1/traces"
    options |= {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://a/b/", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "http://c/own"}
    assert [endpoint(tmp_path, each, **options).url for each in ("traces", "metrics")] == [
        "http://a/b/v1/traces",
        "http://c/own",
    ]


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "Bearer s3cret"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "key=s3cret%0Aother"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "missing.pem"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_TRACES_SAMPLER", "traceidratio"),
    ],
)
def test_a_variable_that_cannot_work_is_refused_by_name(tmp_path, variable, value):
    with pytest.raises(UserError, match=variable) as refusal:
        endpoint(tmp_path, **{variable: value})
    assert value not in str(refusal.value)


def test_an_old_config_is_read_and_a_bad_list_refused(tmp_path):
    (tmp_path / "orchestrator.cfg").write_text("[scheduler]\nstatsd_on = True\nstatsd_allow_list = dagrun")
    assert config.load(tmp_path, {}).metrics == Metrics(statsd_on=True, metrics_allow_list="dagrun")
    with pytest.raises(UserError, match="metrics_block_list must be a list of regular expressions"):
        config.load(tmp_path, {"ORCH__METRICS__METRICS_BLOCK_LIST": "("})


@pytest.mark.parametrize("host", ["http://collector", "collector:4318", "[::1]:4318"])
@pytest.mark.parametrize(("section", "kind"), [("metrics", "statsd"), ("metrics", "otel"), ("traces", "otel")])
def test_a_host_with_a_scheme_or_a_port_is_refused(tmp_path, section, kind, host):
    (tmp_path / "orchestrator.cfg").write_text(f"[{section}]\n{kind}_on = True\n{kind}_host = {host}")
    with pytest.raises(UserError, match=rf"\[{section}\].*Its port goes into {kind}_port"):
        process.check(config.load(tmp_path, {}))


def test_compression_can_be_switched_off(tmp_path):
    with contextlib.closing(OtlpReceiver()) as receiver:
        address = f"http://{LOOPBACK}:{receiver.server_port}"
        for compression in ("", "none"):
            variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": address, "OTEL_EXPORTER_OTLP_COMPRESSION": compression}
            Collector(endpoint(tmp_path, **variables), is_debugging=False).send_spans([])
    assert [each["Content-Encoding"] for each in receiver.headers] == ["gzip", None]
    assert len(set(receiver.requests["/v1/traces"])) == 1


def test_only_a_request_that_can_never_be_taken_is_dropped(tmp_path, caplog):
    with contextlib.closing(OtlpReceiver()) as receiver:
        address = f"http://orch:s3cret@{LOOPBACK}:{receiver.server_port}"
        collector = Collector(endpoint(tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=address), is_debugging=False)
        for receiver.status in (307, 401, 429, 503):
            with pytest.raises(Unreachable, match=str(receiver.status)) as error:
                collector.send_spans([])
            assert "s3cret" not in str(error.value)
        receiver.status = 400
        collector.send_spans([])
    assert "this request is dropped" in caplog.text and "s3cret" not in caplog.text


@pytest.mark.parametrize(
    "sent",
    [
        {"measurements": [["count", "x" * 251, 1]]},
        {"measurements": [["count", "x", 1, [["dag_id", "\0"]]]]},
        {"spans": [{"trace_id": "no", "span_id": "", "name": "", "start": 0, "end": 0, "attributes": {}}]},
        [],
    ],
)
def test_what_the_exporter_could_not_handle_is_never_stored(staged_db, sent):
    with staged_db.write() as tx, pytest.raises(UserError, match="cannot be sent"):
        exports.add_from_code(tx, json.dumps(sent), "")
