from airflow import DAG
from airflow.operators.bash import BashOperator
from probe import MARKS, ONCE, SIZE

with DAG("bash", **ONCE):
    for n in range(SIZE):
        BashOperator(task_id=f"echo_{n}", bash_command=f'echo {n} $EPOCHREALTIME $$ >> "{MARKS}"')
