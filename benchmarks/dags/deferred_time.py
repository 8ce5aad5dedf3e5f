from datetime import timedelta

from airflow import DAG
from airflow.triggers.temporal import TimeDeltaTrigger
from deferring import Wait
from probe import ONCE, SIZE

with DAG("deferred_time", **ONCE):
    Wait.partial(task_id="wait", make_trigger=lambda: TimeDeltaTrigger(timedelta(days=1))).expand(n=list(range(SIZE)))
