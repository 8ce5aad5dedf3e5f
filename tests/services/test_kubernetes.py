"""KubernetesExecutor against a real API server, whose webhook gives each pod a sidecar."""

import sys

import pytest
import yaml

from tests.services.kubernetes import NAMESPACE, ApiServer, Kubelet, ended
from tests.support.environments import PROJECT

DAG = """
from datetime import datetime, timedelta
from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import note, wait_at

def work(ti):
    note(ti.task_id, ti.try_number)
    wait_at(ti.task_id)

with DAG("pods", schedule="@once", start_date=datetime(2024, 1, 1)):
    for name, config in {tasks!r}.items():
        PythonOperator(task_id=name, python_callable=work, executor_config=config, retries=1, retry_delay=timedelta(0))
"""
WITH_SHORT_WATCHES = """
from orchestrator.cli import main
from orchestrator.executors.kubernetes import executor
executor.WATCH_SECONDS = 1
main()
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture
def kubelet(api, cluster):
    home = cluster.home
    home.configure("core.executor", "KubernetesExecutor")
    home.configure("scheduler.task_instance_heartbeat_timeout", 3600)  # No test may be saved by a resubmission.
    for option, value in {
        "in_cluster": False,
        "namespace": "orch-tasks",
        "config_file": home.write("kubeconfig", yaml.safe_dump(api.kubeconfig())),
        "pod_template_file": PROJECT / "deploy/kubernetes/pod-template.yaml",
    }.items():
        home.configure(f"kubernetes_executor.{option}", value)
    yield Kubelet(api, cluster)
    home.close()
    for kind in ("pods", "resourcequotas", "limitranges"):
        api.call("DELETE", f"{NAMESPACE}/{kind}")


def start(home, **tasks):
    home.write_dag("pods", DAG.format(tasks=tasks))
    home.start_scheduler()


def test_a_sidecar_is_not_taken_for_the_worker(cluster, kubelet):
    home = cluster.home
    start(home, crashed={}, unpulled={}, hungry={})
    pods = {name: kubelet.start(name) for name in ("crashed", "unpulled", "hungry")}
    home.wait_for(lambda: all(map(home.notes, pods)))
    kubelet.report(pods["crashed"], proxy=ended(1, "Error"))
    kubelet.report(pods["unpulled"], "Pending", proxy={"waiting": {"reason": "ImagePullBackOff"}})
    kubelet.run_out_of_memory(pods["hungry"])
    pods["hungry"] = kubelet.start("hungry")  # Events come in order, so orch has seen the sidecars' too.
    assert "OOMKilled" in home.log("pods", "hungry", try_number=1)
    for name, pod in pods.items():
        home.open_gate(name)
        kubelet.finish(pod)
    assert home.finished_runs("pods")[0].state == "success"
    assert [home.notes(name) for name in pods] == [[1], [1], [1, 2]]
    home.wait_for(lambda: not any(map(kubelet.pods_of, pods)))


def test_only_a_quota_is_waited_for(api, cluster, kubelet):
    home = cluster.home
    home.configure("core.broken_file_timeout", 0.1)
    quota = {"hard": {"requests.cpu": "300m"}}
    api.create("LimitRange", "most", spec={"limits": [{"type": "Container", "max": {"memory": "2Gi"}}]})
    api.create("ResourceQuota", "compute", spec=quota)

    def count_usage(cpu):
        status = quota | ({"used": {"requests.cpu": cpu}} if cpu else {})
        api.call("PATCH", f"{NAMESPACE}/resourcequotas/compute/status", {"status": status})

    count_usage(None)
    refusals = {
        "account": ({"serviceAccountName": "nobody"}, 'serviceaccount "nobody" not found'),
        "priority": ({"priorityClassName": "urgent"}, "no PriorityClass with name urgent"),
        "misspelt": ({"nodeSelektor": {"gpu": "yes"}}, "nodeSelektor"),
        "greedy": ({"containers": [{"resources": {"limits": {"memory": "8Gi"}}}]}, "maximum memory usage"),
        "unmeasured": ({"initContainers": [{"name": "init", "image": "init"}]}, "must specify requests.cpu"),
    }
    start(home, patient={}, **{name: {"pod_override": {"spec": spec}} for name, (spec, _) in refusals.items()})
    home.wait_for(lambda: home.runs("pods") and "status unknown for quota" in cluster.why("pods", "patient"))
    count_usage("250m")
    home.wait_for(lambda: "exceeded quota: compute" in cluster.why("pods", "patient"))
    for name, (_, cause) in refusals.items():
        home.wait_for_state("pods", name, "failed")
        assert cause in home.log("pods", name, try_number=1)
    count_usage("0")
    home.open_gate("patient")
    kubelet.finish(kubelet.start("patient"))
    assert (home.states("pods")["patient"], home.notes("patient")) == ("success", [1])


def test_an_expired_watch_misses_nothing(api, cluster, kubelet):
    home = cluster.home
    home.command = [sys.executable, "-P", "-c", WITH_SHORT_WATCHES]
    start(home, hungry={})
    pod = kubelet.start("hungry")
    home.wait_for(lambda: home.notes("hungry"))
    lists = api.count_lists()
    api.forget_history()
    home.wait_for(lambda: api.count_lists() > lists)
    kubelet.run_out_of_memory(pod)
    home.open_gate("hungry")
    kubelet.finish(kubelet.start("hungry"))
    assert home.notes("hungry") == [1, 2]
    assert "cannot be watched" not in home.service_log


def test_tasks_wait_while_orch_has_no_right_to_make_pods(api, cluster, kubelet):
    home, role = cluster.home, "/apis/rbac.authorization.k8s.io/v1/namespaces/orch-tasks/roles/orch-scheduler"
    (rule,) = api.call("GET", role).json()["rules"]
    api.call("PATCH", role, {"rules": [rule | {"verbs": ["list", "watch"]}]})
    home.configure("core.broken_file_timeout", 0.1)
    start(home, patient={})
    home.wait_for(lambda: home.runs("pods") and 'cannot create resource "pods"' in cluster.why("pods", "patient"))
    api.call("PATCH", role, {"rules": [rule]})
    home.open_gate("patient")
    kubelet.finish(kubelet.start("patient"))
    assert (home.states("pods"), home.notes("patient")) == ({"patient": "success"}, [1])
