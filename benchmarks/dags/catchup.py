from datetime import timedelta

from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import SIZE, START, mark_run

with DAG("catchup", schedule="@hourly", start_date=START, end_date=START + timedelta(hours=SIZE - 1), catchup=True):
    PythonOperator(task_id="only", python_callable=mark_run)
