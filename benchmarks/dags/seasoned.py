from pathlib import Path

from airflow import DAG
from airflow.operators.bash import BashOperator
from probe import SIZE, START
from seasoned_shapes import IN_A_FILE, shape_of

first = IN_A_FILE * int(Path(__file__).stem.rpartition("_")[2])

for number in range(first, first + IN_A_FILE):
    shape = shape_of(number, SIZE)
    with DAG(
        shape.dag_id,
        schedule=f"{shape.minute} 0 * * *",
        start_date=START,
        catchup=False,
        description=f"Keeps some tables fresh for the {shape.team} team",
        tags=[shape.team, ("daily", "critical", "experimental")[number % 3]],
        default_args={"owner": shape.team},
        is_paused_upon_creation=number % 10 == 9,
    ):
        above = []
        for names in shape.layers():
            layer = [BashOperator(task_id=name, bash_command="true") for name in names]
            for at, task in enumerate(above):
                task >> [layer[at], layer[(at + 1) % shape.width]]
            above = layer
