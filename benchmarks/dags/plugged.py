from airflow import DAG
from airflow.operators.python import PythonOperator
from probe import ONCE, SIZE, mark

with DAG("plugged", **ONCE):
    for n in range(SIZE):
        PythonOperator(task_id=f"leaf_{n}", python_callable=mark, op_args=["{{ macros.plugin_0.shout(ti.task_id) }}"])
