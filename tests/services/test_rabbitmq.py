"""CeleryExecutor on a real RabbitMQ."""

import signal

import kombu
import pytest

from orchestrator import config
from orchestrator.executors.celery.app import make_app
from tests.services.rabbitmq import RabbitMQ

DAG = """
import os
from datetime import datetime
from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import note, wait_at

def work(ti):
    note(ti.dag_id, os.path.basename(os.environ["ORCH_HOME"]))
    wait_at(ti.dag_id)

for name, queues in {dags!r}.items():
    with DAG(name, schedule=None):
        for number, queue in enumerate(queues):
            PythonOperator(task_id=f"t{{number}}", python_callable=work, queue=queue)
"""


@pytest.fixture(scope="module")
def rabbitmq(tmp_path_factory):
    with RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as server:
        yield server


def start(home, rabbitmq, **dags):
    home.configure("core.executor", "CeleryExecutor")
    home.configure("celery.broker_url", f"amqps://localhost:{rabbitmq.tls_port}?ssl_ca_certs={rabbitmq.certificate}")
    home.configure("scheduler.task_instance_heartbeat_timeout", 3600)  # No test may be saved by a resubmission.
    home.write_dag("dags", DAG.format(dags=dags))
    home.start_scheduler()
    home.wait_for(lambda: "Scheduling" in home.service_log)


def trigger(home, dag_id):
    home.cli("dags", "trigger", dag_id)


def outlast_the_timeout(home, rabbitmq):
    """A consumer that acknowledges nothing is thrown out, and so would any be that had held a message for longer."""
    with kombu.Connection(port=rabbitmq.port) as connection:
        queue = connection.SimpleQueue("clock")
        queue.put("tick")
        queue.get(timeout=60)
        with pytest.raises(connection.channel_errors, match="delivery acknowledgement"):
            connection.drain_events(timeout=60)


def test_tries_outlast_the_consumer_timeout_and_a_full_worker_takes_no_ticket(cluster, rabbitmq):
    home = cluster.home
    start(home, rabbitmq, long=["a", "b"], spare=["a"], many=["a", "b"] * 20, last=["a"])
    first = cluster.machine("first").start("celery", "worker", "-q", "a,b", "-c", 2, "-H", "first")
    trigger(home, "long")
    home.wait_for(lambda: len(home.notes("long")) == 2)
    outlast_the_timeout(home, rabbitmq)
    assert "Connection to broker lost" not in home.service_log

    rabbitmq.control("close_all_connections", "A full worker reconnects.")
    home.wait_for(lambda: "Connection to broker lost" in home.service_log)
    trigger(home, "spare")
    second = cluster.machine("second").start("celery", "worker", "-q", "a", "-c", 1, "-H", "second")
    home.open_gate("spare")
    home.finished_runs("spare")
    assert home.notes("spare") == ["second"]
    second.terminate()
    assert second.wait(60) == 0

    for dag_id in ("long", "many"):
        home.open_gate(dag_id)
    trigger(home, "many")
    assert [home.finished_runs(dag_id)[0].state for dag_id in ("long", "many")] == ["success"] * 2
    assert (home.notes("long"), home.notes("many")) == (["first"] * 2, ["first"] * 40)

    trigger(home, "last")
    home.wait_for(lambda: home.notes("last"))
    first.send_signal(signal.SIGQUIT)
    home.wait_for_state("last", "t0", "failed")
    assert "shut down at once" in home.log("last", "t0")
    assert "Traceback" not in home.service_log


def test_a_memory_alarm_is_named(cluster, rabbitmq):
    home = cluster.home
    start(home, rabbitmq, held=["alarmed"])
    cluster.machine("worker").start("celery", "worker", "-q", "alarmed")
    rabbitmq.control("set_vm_memory_high_watermark", "0")
    trigger(home, "held")
    home.wait_for(lambda: home.states("held") and "memory or disk alarm" in cluster.why("held", "t0"))
    rabbitmq.control("set_vm_memory_high_watermark", "0.4")
    home.wait_for(lambda: home.notes("held"))
    home.open_gate("held")
    assert home.finished_runs("held")[0].state == "success"


@pytest.mark.parametrize(
    ("url", "refusal"),
    [
        ("amqps://localhost:{tls_port}", "self-signed certificate"),
        ("amqps://127.0.0.1:{tls_port}?ssl_ca_certs={certificate}", "mismatch"),
        ("amqp://127.0.0.1:{tls_port}?ssl=1&ssl_ca_certs={certificate}", "mismatch"),
        ("amqps://localhost:{tls_port}?ssl_ca_certs={certificate}", None),
        ("amqps://127.0.0.1:{tls_port}?ssl_ca_certs={certificate};amqps://localhost:{tls_port}", None),
        ("amqps://127.0.0.1:{tls_port}?ssl_ca_certs={certificate}&ssl_check_hostname=false", None),
        ("amqps://127.0.0.1:{tls_port}?ssl_cert_reqs=none", None),
    ],
)
def test_the_certificate_and_the_host_are_verified(rabbitmq, tmp_path, url, refusal):
    app = make_app(config.load(tmp_path, {"ORCH__CELERY__BROKER_URL": url.format_map(vars(rabbitmq))}))
    with app.connection_for_write() as connection:
        if refusal:
            with pytest.raises(kombu.exceptions.OperationalError, match=refusal):
                connection.ensure_connection(max_retries=0)
        else:
            assert connection.ensure_connection(max_retries=1, interval_start=0).connected
