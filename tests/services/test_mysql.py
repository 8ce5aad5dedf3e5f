"""MySQL 8.4 itself, where the other tests have MariaDB. It may be emulated, so one home serves all of these."""

import contextlib
import re
import subprocess

import pymysql
import pytest

from orchestrator.store.database import Database
from orchestrator.store.upkeep import migration
from orchestrator.web.app import create_app
from tests.services.environment import MYSQL
from tests.support.databases import layout
from tests.support.home import Home
from tests.support.in_flight import defer_with_secrets, resume
from tests.support.waiting import free_port, wait_for
from tests.support.web import Site, add_user

MAPPED = """
from datetime import datetime
from airflow import DAG
from airflow.decorators import task

with DAG("mapped", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 2), catchup=True):
    @task(retries=1, retry_delay=0)
    def each(number, ti=None):
        assert number != 2 or ti.try_number > 1
        return number

    @task
    def total(numbers):
        return sum(numbers)

    @task
    def fails():
        raise ValueError("Zürich 🗼")

    total(each.expand(number=[1, 2, 3])) >> fails()
"""
RUN = "scheduled__2024-01-02T00:00:00+00:00"
NAMES = {"dag_id": "mapped", "run_id": RUN, "dag_run_id": RUN, "task_id": "total"}


@pytest.fixture(scope="module")
def new_database(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("mysql"), free_port()
    command = [*MYSQL.command("mysqld"), "--no-defaults", "--user=root", f"--datadir={folder / 'data'}"]
    command += ["--innodb-flush-log-at-trx-commit=2", "--skip-log-bin", "--performance-schema=off"]
    made = subprocess.run([*command, "--initialize-insecure"], capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    command += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder / 'socket'}", "--mysqlx=off"]
    with open(folder / "log", "w") as log:
        server = subprocess.Popen([*command, "--default-time-zone=-07:00"], stdout=log, stderr=log)

    def connect():
        assert server.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(pymysql.OperationalError):
            return pymysql.connect(host="127.0.0.1", port=port, user="root")

    def create(name):
        with wait_for(connect, 300) as connection:
            assert connection.get_server_info().startswith("8.4.")
            connection.cursor().execute(f"create database {name}")
        return f"mysql://root@127.0.0.1:{port}/{name}"

    yield create
    server.kill()
    server.wait()


@pytest.fixture(scope="module")
def home(new_database, tmp_path_factory):
    with contextlib.closing(Home(tmp_path_factory.mktemp("home"), new_database("migrated"))) as home:
        with contextlib.closing(Database(home.settings)) as db:
            migration.upgrade(db, "0001")
        home.cli("db", "migrate")
        home.write_dag("mapped", MAPPED)
        defer_with_secrets(home)
        home.finished_runs("mapped", 2)
        yield home


def test_the_first_schema_migrates_to_the_declared_one(home, new_database, tmp_path):
    with contextlib.closing(Home(tmp_path / "new", new_database("created"))) as new:
        assert layout(home.db) == layout(new.db)


def test_dags_run(home):
    resume(home)
    assert home.xcom("mapped", "total") == 6
    assert home.instances("mapped")["each[1]"].try_number == 2
    assert home.states("mapped")["fails"] == "failed"
    home.cli("tasks", "clear", "mapped", "--only-failed", "--yes")
    home.wait_for(lambda: home.instances("mapped")["fails"].try_number == 2)
    home.finished_runs("mapped", 2)
    assert "Traceback" not in home.service_log


def test_pages_and_lists_answer(home):
    """It asks for each one whose path needs no more than a DAG, a run and a task."""
    add_user(home, "admin")
    site = Site(home)
    rules = (rule for rule in create_app(home.db).url_map.iter_rules() if "GET" in rule.methods)
    paths = {
        re.sub(r"<(?:\w+:)?(\w+)>", lambda name: NAMES[name[1]], rule.rule)
        for rule in rules
        if rule.arguments <= NAMES.keys() and not re.search(r"^api\.(v2\.)?[A-Z]+ /", rule.endpoint)
    }
    answers = {path: site.request("GET", path, headers=site.as_admin) for path in sorted(paths)}
    assert {path: each.status for path, each in answers.items() if each.status >= 500} == {}, home.service_log
    for path in ("/", "/dags", "/dags/mapped", f"/dags/mapped/runs/{RUN}", "/api/v1/dags", "/api/v2/dags"):
        assert (answers[path].status, b"mapped" in answers[path].data) == (200, True), path
    for version in ("v1", "v2"):
        assert answers[f"/api/{version}/dags/mapped/dagRuns/{RUN}/taskInstances"].json()["total_entries"] == 5
