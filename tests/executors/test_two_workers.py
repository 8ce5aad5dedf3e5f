"""Two Celery workers that share no home and no network stack, and everything that can happen to them."""

import pytest
import sqlalchemy as sa

from orchestrator.executors.celery.app import TASK, make_app
from orchestrator.store.schema import task_instance
from tests.executors.engines import Cluster, redis_command
from tests.executors.network import BROKER, DATABASE, HubDatabase, Network

DAG = """
import fcntl, os, subprocess
from datetime import timedelta
from airflow import DAG
from airflow.decorators import task
from probe import HOME, note, wait_at

def alone(ti):
    lock = os.open(f"{HOME}/{ti.run_id}.{ti.map_index}.lock", os.O_CREAT | os.O_RDWR)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        note("overlap", ti.run_id)
    return lock

@task(retries=5, retry_delay=timedelta(0))
def hold(ti=None):
    subprocess.Popen(["sleep", "600"], pass_fds=[alone(ti)], start_new_session=True)
    note(ti.run_id, os.path.basename(os.environ["ORCH_HOME"]))
    wait_at(ti.run_id)

@task(retries=5, retry_delay=timedelta(0))
def item(number, ti=None):
    alone(ti)
    note("item", [number, ti.try_number])
    if number >= 10:
        wait_at("items")

with DAG("held", schedule=None):
    hold()
with DAG("fan", schedule=None):
    item.expand(number=list(range(40)))
"""


class Site:
    def __init__(self, cluster, network, database, is_on_http):
        self.home, self.network = cluster.home, network
        self.socket = database.folder / "redis.sock"
        self.home.write_dag("faults", DAG)
        self.home.configure("core.executor", "CeleryExecutor")
        self.home.configure("celery.broker_url", f"redis+socket://{self.socket}")
        self.home.configure("scheduler.task_instance_heartbeat_timeout", 10)
        self.broker = cluster.machine("broker")
        self.broker.prefix = network.inside("hub")
        self.start_server = is_on_http and cluster.use_http(DATABASE, network.inside("hub"))
        self.workers = {name: cluster.machine(name) for name in ("one", "two")}
        for name, worker in self.workers.items():
            network.plug_in(name)
            worker.prefix = network.inside(name)
            if not is_on_http:
                worker.configure("database.sql_alchemy_conn", f"postgresql://orch@{DATABASE}/postgres")
            worker.configure("celery.broker_url", f"redis://{BROKER}:6379/0")

    def start_broker(self):
        self.broker.run(*redis_command(BROKER, 6379), "--protected-mode", "no", "--unixsocket", self.socket)

    def start_worker(self, name):
        self.workers[name].start("celery", "worker", "-c", 3, "-H", name)

    def hold(self, run_id):
        """Returns the name of the worker that runs it."""
        self.home.cli("dags", "trigger", "held", "--run-id", run_id)
        return self.home.wait_for(lambda: self.home.notes(run_id))[0]

    def release(self, run_id):
        self.home.open_gate(run_id)
        self.home.wait_for_state("held", "hold", "success", run_id)
        return self.home.instances("held", run_id)["hold"].try_number


@pytest.fixture(params=["database", "http"])
def site(request, tmp_path):
    with Network() as network, HubDatabase(network) as database, Cluster(tmp_path, database.url("postgres")) as cluster:
        site = Site(cluster, network, database, request.param == "http")
        site.server = site.start_server and site.start_server()
        site.start_broker()
        cluster.home.start_scheduler()
        for name in site.workers:
            site.start_worker(name)
        yield site


def test_nothing_is_lost_and_no_task_overlaps_itself(site):
    deliver_again(site)
    restart_the_broker(site)
    if site.server:
        restart_the_web_server(site)
    kill_a_worker(site)
    cut_a_worker_off(site)
    assert site.home.notes("overlap") == []


def deliver_again(site):
    site.hold("twice")
    with site.home.db.read() as tx:
        ticket = tx.execute(sa.select(task_instance.c.id, task_instance.c.token)).one()
    with make_app(site.home.settings) as app:
        for arguments in [tuple(ticket)] * 4 + [(ticket.id, "forged"), ("rm -rf", 1)]:
            app.send_task(TASK, arguments)
    site.home.wait_for(lambda: "The message is not a ticket" in site.home.service_log)
    assert site.release("twice") == 1
    assert len(site.home.notes("twice")) == site.home.log("held", "hold", run_id="twice").count("starts on") == 1


def restart_the_broker(site):
    home = site.home
    home.cli("dags", "trigger", "fan")
    home.wait_for(lambda: len(home.notes("item")) >= 11 and "queued" in home.states("fan").values())
    site.broker.close()
    home.open_gate("items")
    site.start_broker()
    assert home.finished_runs("fan")[0].state == "success"
    assert sorted(home.notes("item")) == [[number, 1] for number in range(40)]


def restart_the_web_server(site):
    home = site.home
    site.hold("meanwhile")
    site.server.kill()
    home.wait_for(lambda: "The worker waits for the server" in home.service_log)
    home.open_gate("meanwhile")
    site.start_server()
    assert site.release("meanwhile") == 1


def kill_a_worker(site):
    victim = site.hold("killed")
    site.workers[victim].close()
    site.start_worker(victim)
    site.home.wait_for(lambda: len(site.home.notes("killed")) == 2)
    assert site.release("killed") == 2
    assert "Its worker (process" in site.home.log("held", "hold", 1, "killed")


def cut_a_worker_off(site):
    home = site.home
    victim = site.hold("cut")
    site.network.cut(victim, DATABASE)
    home.wait_for(lambda: len(home.notes("cut")) == 2)
    assert home.notes("cut")[1] != victim
    assert "has been silent for 10 s" in home.log("held", "hold", 1, "cut")

    site.network.mend(victim, DATABASE)
    home.wait_for(lambda: "could not reach the database" in home.log("held", "hold", 1, "cut"))
    assert site.release("cut") == 2
    site.workers[home.notes("cut")[1]].close()
    assert site.hold("mended") == victim
    assert site.release("mended") == 1
