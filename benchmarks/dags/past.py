from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import START, mark_run

PAUSED = {"start_date": START, "catchup": False, "is_paused_upon_creation": True}

with DAG("hourly", schedule="@hourly", **PAUSED):
    PythonOperator(task_id="only", python_callable=mark_run)

with DAG("daily", schedule="@daily", **PAUSED):
    for n in range(10):
        PythonOperator(task_id=f"step_{n}", python_callable=mark_run)
