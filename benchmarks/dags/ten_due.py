from pathlib import Path

from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import ONCE, mark

for n in range(10):
    with DAG(f"{Path(__file__).stem}_{n}", **ONCE) as dag:
        PythonOperator(task_id="only", python_callable=mark, op_args=[dag.dag_id])
