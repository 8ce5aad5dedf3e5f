from airflow import DAG
from deferring import GateTrigger, Wait
from probe import ONCE, SIZE

with DAG("deferred_own", **ONCE):
    Wait.partial(task_id="wait", make_trigger=GateTrigger).expand(n=list(range(SIZE)))
