"""Sensors, in every mode."""

import os
import sqlite3
from datetime import datetime, time, timedelta

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sensors.bash import BashSensor
from airflow.sensors.date_time import DateTimeSensorAsync
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.python import PythonSensor
from airflow.sensors.sql import SqlSensor
from airflow.sensors.time_sensor import TimeSensor
from airflow.sensors.weekday import DayOfWeekSensor
from airflow.utils.task_group import TaskGroup

MONDAY = datetime(2024, 1, 1)
ONCE = {"schedule": "@once", "start_date": MONDAY, "default_args": {"poke_interval": 0.1}}
HOME = os.path.dirname(os.path.dirname(__file__))
SOON = "{{ ti.start_date + macros.timedelta(seconds=0.5) }}"


def until_state(task_id, state):
    """A task that ends once another has been seen in a state, which proves that the other really waited."""
    return PythonSensor(
        task_id=f"{task_id}_was_{state}",
        python_callable=lambda dag_run: dag_run.get_task_instance(task_id).state == state,
    )


def breaks_twice(ti):
    count = ti.xcom_pull(task_ids=ti.task_id, key="pokes", default=0) + 1
    ti.xcom_push("pokes", count)
    return 1 / (count > 2)


with DAG("errors", **ONCE):
    PythonSensor(task_id="silent", python_callable=breaks_twice, silent_fail=True)
    PythonSensor(task_id="never", python_callable=breaks_twice, never_fail=True)
    PythonSensor(task_id="soft_is_not_for_bugs", python_callable=breaks_twice, soft_fail=True)
    PythonSensor(task_id="backs_off", python_callable=bool, exponential_backoff=True, timeout=0.3, mode="reschedule")
    BashSensor(task_id="bash_waits", bash_command="exit 2", retry_exit_code=2, timeout=0.2, soft_fail=True)
    BashSensor(task_id="bash_fails", bash_command="exit 3", retry_exit_code=2, retries=5)

with DAG("files", **ONCE):
    FileSensor(task_id="poking", filepath=f"{HOME}/inbox/**/*.csv", recursive=True)
    FileSensor(task_id="deferring", filepath="inbox", fs_conn_id="home", deferrable=True)
    FileSensor(task_id="in_vain", filepath=f"{HOME}/absent", deferrable=True, timeout=0.3, soft_fail=True)
    deliver = BashOperator(task_id="deliver", bash_command="mkdir -p inbox/a && touch inbox/a/b.csv", cwd=HOME)
    until_state("deferring", "deferred") >> deliver

with DAG("times", **ONCE):
    DateTimeSensorAsync(task_id="soon", target_time=SOON)
    DateTimeSensorAsync(task_id="ends_by_itself", target_time=SOON, end_from_trigger=True)
    FileSensor(task_id="never_there", filepath=f"{HOME}/absent", deferrable=True, timeout=0.2, retries=5)
    WaitSensor(task_id="wait", time_to_wait=timedelta(seconds=0.3), deferrable=True)
    TimeSensor(task_id="midnight", target_time=time(0))
    DayOfWeekSensor(task_id="monday", week_day="Monday", use_task_logical_date=True)


def load_orders():
    with sqlite3.connect(f"{HOME}/shop.db") as database:
        database.executescript("create table orders (day, note); insert into orders values ('2024-01-01', '5% off')")


def query(name, sql, **options):
    return SqlSensor(task_id=name, conn_id="shop", sql=sql, timeout=0.2, **options)


with DAG("queries", **ONCE):
    PythonOperator(task_id="load", python_callable=load_orders) >> [
        query("found", "select count(*) from orders where day = ? and note like '5%'", parameters=["{{ ds }}"]),
        query("zero", "select count(*) from orders where 0"),
        query("judged", "select day, note from orders", selector=tuple, success=lambda row: row[1] == "5% off"),
        query("failure", "select 3", failure=lambda count: count < 10, soft_fail=True),
        query("empty", "select * from orders where 0", fail_on_empty=True),
        query("wrong", "select * from ordres"),
    ]

with DAG("source", schedule="@daily", start_date=MONDAY, end_date=MONDAY + timedelta(days=1)):
    with TaskGroup("load"):
        BashOperator.partial(task_id="parts").expand(bash_command=["true", "sleep 0.3"]) >> EmptyOperator(task_id="end")
    BashOperator(task_id="optional", bash_command="exit 99")
    BashOperator(task_id="second_day_fails", bash_command="test {{ ds }} = 2024-01-01")


def external(name, **options):
    return ExternalTaskSensor(task_id=name, external_dag_id="source", poll_interval=0.1, **options)


def both_days(date):
    return [date, date + timedelta(days=1)]


with DAG("watchers", **ONCE):
    external("whole_run")
    external("group", external_task_group_id="load", execution_date_fn=both_days, deferrable=True)
    external("follows_skip", external_task_id="optional", skipped_states=["skipped"], mode="reschedule")
    external("failure", external_task_id="second_day_fails", execution_date_fn=both_days, failed_states=["failed"])
    external("no_such_run", execution_delta=timedelta(days=1), deferrable=True, timeout=0.3)
    external("whole_run_again") >> external("misspelt", external_task_id="optinal", check_existence=True)
