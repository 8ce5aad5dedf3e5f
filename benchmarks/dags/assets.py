from pathlib import Path

from airflow import DAG, Dataset
from airflow.operators.python import PythonOperator
from probe import ONCE, START, mark

name = Path(__file__).stem
table = Dataset(f"warehouse://{name}")

with DAG(f"{name}_producer", **ONCE):
    PythonOperator(task_id="write", python_callable=mark, op_args=[f"write_{name}"], outlets=[table])

with DAG(f"{name}_consumer", schedule=[table], start_date=START):
    PythonOperator(task_id="read", python_callable=mark, op_args=[f"read_{name}"])
