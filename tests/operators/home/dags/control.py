"""Branching on dates, starting other DAGs, and sub-DAGs."""

from datetime import datetime, time, timedelta

import pendulum
from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.datetime import BranchDateTimeOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.latest_only import LatestOnlyOperator
from airflow.operators.python import BranchPythonOperator, PythonOperator
from airflow.operators.subdag import SubDagOperator
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.operators.weekday import BranchDayOfWeekOperator

MONDAY = datetime(2024, 1, 1)
ONCE = {"schedule": "@once", "start_date": MONDAY}


def either(operator, name, **options):
    arms = [EmptyOperator(task_id=f"{name}_{answer}") for answer in ("yes", "no")]
    ids = {"follow_task_ids_if_true": f"{name}_yes", "follow_task_ids_if_false": f"{name}_no"}
    operator(task_id=name, use_task_logical_date=True, **ids, **options) >> arms


with DAG("calendar", schedule="@once", start_date=pendulum.datetime(2024, 1, 1, 23, tz="Europe/Oslo")):
    either(BranchDayOfWeekOperator, "weekend", week_day={"saturday", "Sunday"})
    either(BranchDateTimeOperator, "night", target_lower=time(22, 30), target_upper=time(2))

with DAG("latest", schedule=timedelta(days=100), start_date=pendulum.today("UTC").subtract(days=250)):
    LatestOnlyOperator(task_id="gate") >> EmptyOperator(task_id="publish")

with DAG("child", schedule=None, start_date=MONDAY):
    PythonOperator(task_id="divide", python_callable=lambda dag_run: 6 // int(dag_run.conf["by"]))


def start(name, run_id, by, **options):
    return TriggerDagRunOperator(
        task_id=name, trigger_dag_id="child", trigger_run_id=run_id, conf={"by": by}, poke_interval=0.1, **options
    )


with DAG("parent", **ONCE):
    waits = start("waits", "first", "{{ 1 + 1 }}", wait_for_completion=True)
    waits >> [start("repeats", "first", 2), start("skips_repeat", "first", 2, skip_when_already_exists=True)]
    start("defers", "deferred", 3, wait_for_completion=True, deferrable=True)
    failing = start("sees_failure", "failing", 0, wait_for_completion=True, deferrable=True)
    failing >> start("resets", "failing", 0, reset_dag_run=True, trigger_rule="all_done")
    TriggerDagRunOperator(task_id="misspelt", trigger_dag_id="chlid")

with DAG("child3", schedule=None, dialect=3):
    EmptyOperator(task_id="only")

with DAG("parent3", **ONCE, dialect=3):
    TriggerDagRunOperator(task_id="dated", trigger_dag_id="child3", trigger_run_id="dated")
    TriggerDagRunOperator(task_id="undated", trigger_dag_id="child3", trigger_run_id="undated", logical_date=None)


def section(name, command="true", **options):
    with DAG(f"nested.{name}", **ONCE, user_defined_macros={"word": "inner"}) as subdag:
        first = BashOperator(task_id="first", bash_command=f"{command} && echo {{{{ word }}}}")
        pick = BranchPythonOperator(task_id="pick", python_callable=lambda ti: ti.xcom_pull(task_ids="first"))
        tidy = BashOperator(task_id="tidy", bash_command="true", trigger_rule="all_done")
        first >> pick >> [EmptyOperator(task_id="inner"), EmptyOperator(task_id="outer")]
        first >> tidy
    return SubDagOperator(task_id=name, subdag=subdag, **options)


with DAG("nested", **ONCE):
    choose = BranchPythonOperator(task_id="choose", python_callable=lambda: ["good", "bad"])
    good, bad = section("good"), section("bad", "false")
    choose >> [good, bad, section("unchosen")]
    bad >> section("blocked")
    good >> BashOperator(task_id="read", bash_command="echo {{ ti.xcom_pull('first', dag_id='nested.good') }}")
