"""The commands that look at DAGs and their history, on one home that a scheduler has worked in."""

import subprocess

import pytest
import yaml

from tests.support.driver import Driver
from tests.support.home import ORCH

pytestmark = pytest.mark.smoke

DAGS = """
from datetime import datetime, timedelta
from airflow import DAG, Dataset
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.utils.task_group import TaskGroup
from probe import wait_at

report = Dataset("s3://bucket/report")

with DAG("daily", schedule="0 6 * * *", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 3), tags=["t"]):
    first = BashOperator(task_id="first", bash_command="echo day {{ ds }}", outlets=[report])
    with TaskGroup("middle"):
        middle = [EmptyOperator(task_id="a"), EmptyOperator(task_id="b")]

    @task
    def each(n, ds=None):
        assert (n, ds) != (2, "2024-01-02"), "not today"

    first >> middle >> EmptyOperator(task_id="join") >> each.expand(n=[1, 2])

with DAG("reader", schedule=[report], start_date=datetime(2024, 1, 1), is_paused_upon_creation=True):
    EmptyOperator(task_id="read")

with DAG("later", schedule="0 6 * * *", start_date=datetime(2100, 1, 1), params={"who": "nobody"}):
    BashOperator(task_id="greet", bash_command="echo {{ params.who }} $MOOD {{ var.value.get('api_token', '') }}")

with DAG("flaky", schedule=None):
    @task(retries=1, retry_delay=timedelta(0))
    def twice(ti=None):
        print(f"attempt {ti.try_number}", flush=True)
        wait_at("go")
        assert ti.try_number == 2

    twice()
"""
FIRST_RUN = "scheduled__2024-01-01T06:00:00+00:00"


@pytest.fixture(scope="module")
def orch(module_home):
    module_home.write_dag("all", DAGS)
    module_home.write_dag("team/three", "from airflow.sdk import DAG\ndag = DAG('three')")
    module_home.write_dag("broken", "from airflow import DAG\n\nnope")
    module_home.start_scheduler()
    module_home.finished_runs("daily", 2)
    return Driver(module_home)


def test_dags_are_listed_with_their_dialect(orch):
    listed = orch.json("list_dags", "--columns", "dag_id,dialect,is_paused")
    assert [tuple(row.values()) for row in listed] == [
        ("daily", 2, False),
        ("flaky", 2, False),
        ("later", 2, False),
        ("reader", 2, True),
        ("three", 3, False),
    ]
    assert "1 file failed to import" in orch("dags", "list").stderr
    (three,) = orch.json("dags", "list", "-S", orch.home.dags / "team")
    assert three["fileloc"] == str(orch.home.dags / "team/three.py")
    assert "outside the dags folder" in orch.error("dags", "list", "-S", orch.home.path, code=2)
    (details,) = orch.json("dags", "details", "later")
    assert (details["params"], details["next_dagrun"]) == ({"who": "nobody"}, "2100-01-01T06:00:00+00:00")
    assert orch("dags", "reserialize").stdout == "Found 5 DAGs.\n"


def test_import_errors_have_file_line_and_cause(orch):
    (error,) = orch.json("dags", "list-import-errors", code=1)
    assert (error["filepath"], error["line"]) == (str(orch.home.dags / "broken.py"), 3)
    assert "NameError" in orch("dags", "list-import-errors", code=1).stdout
    assert orch.json("dags", "list-import-errors", "-S", orch.home.dags / "team") == []


def test_next_execution(orch):
    ticks = orch.json("dags", "next-execution", "later", "-n", 2)
    assert [(tick["run_after"], tick["ds"]) for tick in ticks] == [
        ("2100-01-02T06:00:00+00:00", "2100-01-01"),
        ("2100-01-03T06:00:00+00:00", "2100-01-02"),
    ]
    assert "06:00" in orch("next_execution", "later").stdout.splitlines()[0]
    assert orch("next_execution", "reader").stdout == "Schedule: On updates of s3://bucket/report\n"


def test_tasks_as_a_list_a_tree_and_a_graph(orch):
    assert orch("tasks", "list", "daily").stdout.split() == ["each", "first", "join", "middle.a", "middle.b"]
    tree = orch("list_tasks", "daily", "--tree").stdout.splitlines()
    assert [(line.index("<") // 4, line.partition(": ")[2]) for line in tree] == [
        (0, "first>"),
        (1, "middle.a>"),
        (2, "join>"),
        (3, "each>"),
        (1, "middle.b>"),
        (2, "join> ..."),
    ]
    graph = orch("dags", "show", "daily").stdout
    assert '"middle.a" -> "join"' in graph and 'subgraph "cluster_middle"' in graph


def test_assets(orch):
    (asset,) = orch.json("datasets", "list")
    assert (asset["uri"], asset["producers"], asset["consumers"]) == ("s3://bucket/report", ["daily.first"], ["reader"])
    assert asset["updated_at"]


def test_runs_and_their_filters(orch):
    def dates(*filters):
        return [run["logical_date"][:10] for run in orch.json("dags", "list-runs", "-d", "daily", *filters)]

    assert dates() == ["2024-01-02", "2024-01-01"]
    assert dates("--state", "FAILED") == dates("--start_date", "2024-01-02") == dates("--limit", 1) == ["2024-01-02"]
    assert dates("-e", "2024-01-01") == ["2024-01-01"]
    as_yaml = orch("dags", "list-runs", "daily", "-o", "yaml").stdout
    assert yaml.safe_load(as_yaml) == orch.json("list_dag_runs", "daily")
    assert orch("dags", "state", "daily", "2024-01-02").stdout == "failed\n"
    assert orch("dags", "state", "daily", FIRST_RUN).stdout == "success\n"


def test_task_instances(orch):
    (failed,) = orch.json("tasks", "list-instances", "daily", "--state", "failed")
    assert (failed["task_id"], failed["map_index"], failed["try_number"]) == ("each", 1, 1)
    assert "not today" in failed["reason"]
    assert len(orch.json("tasks", "states-for-dag-run", "daily", "2024-01-01T06:00")) == 6
    assert orch("tasks", "state", "daily", "each", "2024-01-02", "--map-index", 1).stdout == "failed\n"
    assert "day 2024-01-01" in orch("tasks", "logs", "daily", "first", FIRST_RUN).stdout
    assert "day 2024-01-02" in orch("tasks", "logs", "daily", "first").stdout


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("dgas list", 2, "`orch dags`"),
        ("dags lst", 2, "`orch dags list`"),
        ("dags trigger unheard_of", 1, "see `orch dags list-import-errors`"),
        ("trigger", 2, "`orch dags trigger`"),
        ("dags list --colums x", 2, "--columns"),
        ("dags list-runs dialy", 1, "Did you mean 'daily'"),
        ("dags list-runs -s 01/02/2024", 2, "could mean"),
        ("dags state daily 2023-05-05", 1, "no run for 2023-05-05"),
        ("tasks state daily frist 2024-01-01", 1, "Did you mean 'first'"),
        ("tasks state daily each 2024-01-01", 1, "--map-index, from 0 to 1"),
        ("tasks logs daily first --try 2", 1, "no try 2"),
        ("tasks logs later greet", 1, "no runs yet"),
        ("variables get caf\udce9", 2, "not valid text"),
        ("db reset -y", 1, "A scheduler is using this database"),
    ],
)
def test_a_mistake_gets_its_cause(orch, command, code, message):
    assert message in orch.error(*command.split(), code=code)


def test_a_log_is_followed_through_its_retry(orch):
    orch("dags", "trigger", "flaky")
    command = [*ORCH, "tasks", "logs", "flaky", "twice", "-f"]
    with subprocess.Popen(command, env=orch.home.env, stdout=subprocess.PIPE, text=True) as follower:
        assert any("attempt 1" in line for line in follower.stdout)
        orch.home.open_gate("go")
        assert "attempt 2" in follower.stdout.read()
    assert follower.returncode == 0


def test_a_reader_that_leaves_early_causes_no_traceback(orch):
    command = [*ORCH, "dags", "next-execution", "later", "-n", "5000"]
    with subprocess.Popen(command, env=orch.home.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as lister:
        lister.stdout.readline()
        lister.stdout.close()
        assert lister.stderr.read() == b""


def test_trying_tasks_and_dags_by_hand(sqlite_home):
    home = sqlite_home
    home.write_dag("all", DAGS)
    Driver(home)("variables", "set", "api_token", "hunter2")
    tried = home.orch("test", "later", "greet", "2024-05-05", "-tp", '{"who": "me"}', "--env-vars", '{"MOOD": "glad"}')
    assert "me glad ***" in tried.stdout
    assert "echo nobody $MOOD ***" in home.orch("tasks", "render", "later", "greet").stdout
    assert home.orch("tasks", "test", "daily", "each", "2024-01-02", "--map-index", 1, check=False).returncode == 1
    assert home.runs("later") == home.runs("daily") == []

    assert "day 2024-01-01" in home.orch("dags", "test", "daily", "2024-01-01").stdout
    assert home.orch("dags", "test", "daily", "2024-01-02", check=False).returncode == 1
