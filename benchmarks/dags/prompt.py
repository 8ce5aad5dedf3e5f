"""Each task's key is the instant at which it became due."""

from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import START, mark

with DAG("triggered", schedule=None, start_date=START):
    PythonOperator(task_id="only", python_callable=lambda dag_run: mark(dag_run.queued_at.timestamp()))

with DAG("ticking", schedule="* * * * * */2", start_date=START, catchup=False, is_paused_upon_creation=True):
    PythonOperator(task_id="only", python_callable=lambda data_interval_end: mark(data_interval_end.timestamp()))
