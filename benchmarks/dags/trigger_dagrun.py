from airflow import DAG
from airflow.operators.python import PythonOperator
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from probe import ONCE, SIZE, START, mark, mark_run

with DAG("child", schedule=None, start_date=START):
    PythonOperator(task_id="only", python_callable=mark_run)

with DAG("parent", **ONCE):
    TriggerDagRunOperator.partial(
        task_id="start_child",
        trigger_dag_id="child",
        on_execute_callback=lambda context: mark(context["ti"].map_index),
    ).expand(trigger_run_id=[f"child_{n}" for n in range(SIZE // 2)])
