from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import ONCE, SIZE, mark


def talk():
    mark("talk")
    for n in range(SIZE * 10_000):  # Of a hundred bytes, so that the size is in megabytes.
        print(f"{n:099}")


with DAG("chatty", **ONCE):
    PythonOperator(task_id="talk", python_callable=talk) >> PythonOperator(
        task_id="after", python_callable=mark, op_args=["after"]
    )
