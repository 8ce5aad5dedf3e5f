from itertools import pairwise

from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import ONCE, SIZE, mark

with DAG("chain", **ONCE):
    steps = [PythonOperator(task_id=f"step_{n}", python_callable=mark, op_args=[n]) for n in range(SIZE)]
    for earlier, later in pairwise(steps):
        earlier >> later
