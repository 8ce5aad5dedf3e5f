"""`dag.test()` and `orch dags test`: one process, and no scheduler."""

import textwrap

import pytest

from orchestrator.store import workers
from tests.support.databases import on_servers

pytestmark = pytest.mark.smoke

FLOW = """
    import os
    from datetime import datetime, timedelta
    from airflow.decorators import dag, task
    from airflow.sensors.time_delta import TimeDeltaSensorAsync
    from probe import note

    @dag(schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 1), params={"size": 1})
    def flow():
        @task(retries=1, retry_delay=timedelta(0))
        def square(n, ti=None):
            note("pid", os.getpid())
            assert ti.try_number > 1
            return n * n

        @task
        def total(squares):
            result = sum(squares)
            if "DEBUG" in os.environ:
                breakpoint()
            note("total", result)

        numbers = task(lambda params=None: list(range(params["size"])), task_id="numbers")()
        TimeDeltaSensorAsync(task_id="wait", delta=timedelta(0)) >> numbers
        total(square.expand(n=numbers))

    dag = flow()
    if __name__ == "__main__":
        run = dag.test(datetime(2024, 1, 1), run_conf={"size": 4})
        print(os.getpid(), run.state)
"""


def test_a_script_runs_its_dag_and_the_tick_is_not_used_up(home):
    pid, state = home.orch("python", home.write_dag("flow", FLOW)).stdout.split()[-2:]
    assert (state, home.notes("total"), set(home.notes("pid"))) == ("success", [14], {int(pid)})
    home.start_scheduler()
    home.wait_for(lambda: home.notes("total") == [14, 0])
    (scheduled,) = home.finished_runs("flow")
    home.orch("dags", "test", "flow", "2024-01-01")
    assert scheduled in home.runs("flow")


def test_latest_only_judges_a_test_by_its_date_in_dialect_2(sqlite_home):
    source = """
        from datetime import datetime
        from orchestrator import DAG
        from orchestrator.operators import EmptyOperator, LatestOnlyOperator

        for dialect, date in ((2, datetime(2024, 1, 5)), (2, None), (3, datetime(2024, 1, 5))):
            with DAG(f"d{dialect}", schedule="@yearly", start_date=datetime(2024, 1, 1), dialect=dialect) as dag:
                LatestOnlyOperator(task_id="gate") >> EmptyOperator(task_id="publish")
            run = dag.test(date)
            print("ended", run.get_task_instance("publish").state, run.external_trigger)
    """
    lines = sqlite_home.orch("python", sqlite_home.write("script.py", textwrap.dedent(source))).stdout.splitlines()
    assert [line for line in lines if line.startswith("ended")] == [
        "ended skipped False",
        "ended success False",
        "ended success False",
    ]


@on_servers
def test_a_long_test_shows_other_machines_that_it_lives(home):
    source = """
        from orchestrator import DAG, task
        from probe import wait_at

        with DAG("slow", schedule=None):
            task(lambda: wait_at("go"), task_id="wait")()
    """
    home.write_dag("slow", source)
    home.configure("scheduler.task_instance_heartbeat_timeout", 1)
    test = home.start("dags", "test", "slow")

    def has_beaten():
        with home.db.read() as tx:
            return any(worker.heartbeats > 2 for worker in workers.everyone(tx))

    home.wait_for(has_beaten)
    home.open_gate("go")
    assert test.wait() == 0


def test_a_test_fails_fast_too(sqlite_home):
    source = """
        from orchestrator import DAG, task

        def step(name):
            return task(lambda: 1 / (name != "broken"), task_id=name)()

        with DAG("fast", schedule=None, fail_fast=True):
            [step("broken"), step("beside")] >> step("after") >> step("tidy").as_teardown()
    """
    sqlite_home.write_dag("fast", source)
    sqlite_home.orch("dags", "test", "fast", check=False)
    states = sqlite_home.states("fast")
    assert states == {"broken": "failed", "beside": "skipped", "after": "skipped", "tidy": "success"}


def test_a_debugger_works(sqlite_home):
    sqlite_home.write_dag("flow", FLOW)
    sqlite_home.env["DEBUG"] = "1"
    session = sqlite_home.orch("dags", "test", "flow", "--conf", '{"size": 3}', input="p result * 1001\nc\n")
    assert "(Pdb) 5005" in session.stdout


def test_a_failed_run_gives_a_failing_exit_code(sqlite_home):
    sqlite_home.write_dag("flow", FLOW.replace("retries=1", "retries=0"))
    assert sqlite_home.orch("dags", "test", "flow", check=False).returncode == 1
    assert sqlite_home.states("flow")["total"] == "upstream_failed"


def test_a_task_is_tested_in_the_run_that_is_named_and_prints_no_secret(sqlite_home):
    source = """
        import sys
        from airflow.sdk import DAG, Variable, task

        with DAG("undated"):
            @task
            def show(dag_run=None):
                for stream in (sys.stdout, sys.stderr):
                    print(dag_run.conf["region"], Variable.get("api_key"), file=stream)
            show()
    """
    sqlite_home.write_dag("undated", source)
    sqlite_home.env["AIRFLOW_VAR_API_KEY"] = "open sesame"
    sqlite_home.orch("dags", "trigger", "undated", "-r", "20240101", "-c", '{"region": "eu"}')
    tested = sqlite_home.orch("tasks", "test", "undated", "show", "20240101")
    assert "eu ***" in tested.stdout
    assert "eu ***" in tested.stderr


def test_a_partitioned_dag_is_tested_with_a_key(sqlite_home):
    source = """
        from airflow.sdk import DAG, CronPartitionTimetable, task
        from probe import note

        with DAG("daily", schedule=CronPartitionTimetable("@daily", timezone="UTC", key_format="%Y-%m-%d")):
            @task
            def load(partition_key, partition_date):
                note("partition", [partition_key, partition_date.isoformat()])
            load()
    """
    sqlite_home.write_dag("daily", source)
    sqlite_home.orch("dags", "test", "daily", "--partition-key", "2024-03-01")
    assert sqlite_home.notes("partition") == [["2024-03-01", "2024-03-01T00:00:00+00:00"]]
    refused = sqlite_home.orch("dags", "test", "daily", "--partition-key", "March", check=False)
    assert "does not match the key_format" in refused.stderr
