from airflow import DAG
from airflow.operators.bash import BashOperator
from probe import MARKS, ONCE, SIZE

MARK = f'echo {{{{ task.task_id }}}} $EPOCHREALTIME $$ >> "{MARKS}"'

with DAG("bash_resting", max_active_tasks=SIZE + 1, **ONCE):
    first = BashOperator(task_id="first", bash_command=f'{MARK}; until [ -e "{MARKS}.gate" ]; do sleep 0.2; done')
    first >> [BashOperator(task_id=f"rest_{n}", bash_command=f"{MARK}; sleep 600; true") for n in range(SIZE)]
