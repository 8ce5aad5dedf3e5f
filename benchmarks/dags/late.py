"""Half of the marks are tasks, and half are the alerts that they were late."""

from datetime import timedelta

from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import SIZE, START, mark, mark_run


def alert(dag, task_list, blocking_task_list, slas, blocking_tis):
    mark(f"late-{slas[0].execution_date.isoformat()}")


last = START + timedelta(hours=SIZE // 2 - 1)
with DAG("late", schedule="@hourly", start_date=START, end_date=last, catchup=True, sla_miss_callback=alert):
    PythonOperator(task_id="only", python_callable=mark_run, sla=timedelta(minutes=1))
