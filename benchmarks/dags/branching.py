from airflow import DAG
from airflow.operators.python import BranchPythonOperator, PythonOperator
from probe import ONCE, SIZE, mark


def go_left(n):
    mark(f"choose_{n}")
    return f"left_{n}"


with DAG("branching", **ONCE):
    for n in range(SIZE // 2):
        sides = [
            PythonOperator(task_id=name, python_callable=mark, op_args=[name]) for name in (f"left_{n}", f"right_{n}")
        ]
        BranchPythonOperator(task_id=f"choose_{n}", python_callable=go_left, op_args=[n]) >> sides
