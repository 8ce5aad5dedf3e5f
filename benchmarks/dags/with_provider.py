from airflow import DAG
from airflow.operators.python import PythonOperator
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from probe import ONCE, SIZE, mark


def locate(n):
    mark(n)
    assert S3Hook.parse_s3_url(f"s3://bucket/{n}") == ("bucket", str(n))  # It makes no request.


with DAG("with_provider", **ONCE):
    for n in range(SIZE):
        PythonOperator(task_id=f"locate_{n}", python_callable=locate, op_args=[n])
