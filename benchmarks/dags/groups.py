from airflow import DAG
from airflow.decorators import task, task_group
from probe import ONCE, SIZE, mark


@task
def numbers():
    return list(range(SIZE // 2))


@task
def download(n):
    mark(f"download_{n}")
    return n


@task
def convert(n):
    mark(f"convert_{n}")
    return n


@task_group
def per_number(n):
    return convert(download(n))


@task
def check(converted):
    assert list(converted) == list(range(SIZE // 2))


with DAG("groups", **ONCE):
    check(per_number.expand(n=numbers()))
