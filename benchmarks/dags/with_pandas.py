import pandas
from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import ONCE, SIZE, mark


def add_up(n):
    mark(n)
    assert pandas.Series([n, n]).sum() == 2 * n


with DAG("with_pandas", **ONCE):
    for n in range(SIZE):
        PythonOperator(task_id=f"add_up_{n}", python_callable=add_up, op_args=[n])
