from airflow import DAG
from airflow.decorators import task
from probe import ONCE, SIZE, mark

ROWS = SIZE * 10_000  # Of a hundred bytes as JSON, so that the size is in megabytes.


@task
def push():
    rows = [{"id": f"{n:08}", "text": "x" * 68} for n in range(ROWS)]
    mark("push")
    return rows


@task
def pull(rows):
    mark("pull")
    assert len(rows) == ROWS


with DAG("large_xcom", **ONCE):
    pull(push())
