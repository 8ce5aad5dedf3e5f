from airflow import DAG
from airflow.decorators import task
from probe import ONCE, SIZE, mark


@task
def numbers():
    mark("numbers")
    return list(range(SIZE - 1))


@task(executor_config={"reuse_process": True})
def double(n):
    mark(n)
    return 2 * n


with DAG("reused", **ONCE):
    double.expand(n=numbers())
