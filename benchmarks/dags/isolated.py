from airflow import DAG
from airflow.operators.python import PythonVirtualenvOperator
from probe import FOLDER, ONCE, SIZE


def work(folder, n):
    import runpy

    runpy.run_path(f"{folder}/dags/probe.py")["mark"](n)


with DAG("isolated", **ONCE):
    for n in range(SIZE):
        PythonVirtualenvOperator(task_id=f"isolated_{n}", python_callable=work, op_args=[FOLDER, n])
