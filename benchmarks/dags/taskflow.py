from airflow import DAG
from airflow.decorators import task
from probe import ONCE, SIZE, mark


@task
def extract(n):
    mark(f"extract_{n}")
    return {"number": n, "rows": list(range(10))}


@task
def load(n, batch):
    mark(f"load_{n}")
    assert batch["number"] == n


with DAG("taskflow", **ONCE):
    for n in range(SIZE // 2):
        load.override(task_id=f"load_{n}")(n, extract.override(task_id=f"extract_{n}")(n))
