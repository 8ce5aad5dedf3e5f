"""Classic operators: a shell command, a function that reads its result, and a point where paths join."""

from datetime import datetime, timedelta

from orchestrator import DAG
from orchestrator.operators import BashOperator, EmptyOperator, PythonOperator


def report(kilobytes: str, ds: str) -> None:
    print(f"The report for {ds}: {int(kilobytes) // 1024} MB are free.")


with DAG(
    "hello",
    schedule="@hourly",
    start_date=datetime(2025, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    default_args={"retries": 2, "retry_delay": timedelta(seconds=10)},
    params={"name": "world"},
    tags=["example"],
    doc_md=__doc__,
):
    # A param is whatever somebody typed, so it reaches the shell as a variable and never as part of the command.
    greet = BashOperator(task_id="greet", bash_command='echo "Hello, $NAME"', env={"NAME": "{{ params.name }}"})
    measure = BashOperator(task_id="measure", bash_command="df -Pk / | awk 'END { print $4 }'")
    tell = PythonOperator(task_id="report", python_callable=report, op_args=[measure.output])

    [greet, tell] >> EmptyOperator(task_id="done")
