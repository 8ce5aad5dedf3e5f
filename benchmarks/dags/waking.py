from datetime import timedelta

from airflow import DAG
from airflow.triggers.temporal import TimeDeltaTrigger
from deferring import Wait
from probe import ONCE, SIZE

with DAG("waking", **ONCE):
    wait = Wait.partial(task_id="wait", make_trigger=lambda: TimeDeltaTrigger(timedelta(milliseconds=10)))
    wait.expand(n=list(range(SIZE // 2)))
