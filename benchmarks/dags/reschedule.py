from pathlib import Path

from airflow import DAG
from airflow.sensors.python import PythonSensor
from probe import FOLDER, ONCE, SIZE, mark


def is_second_poke(n):
    poked = Path(FOLDER, f"poked_{n}")
    second = poked.exists()
    mark(f"{n}_{second}")
    poked.touch()
    return second


with DAG("reschedule", **ONCE):
    for n in range(SIZE // 2):
        PythonSensor(
            task_id=f"wait_{n}", python_callable=is_second_poke, op_args=[n], mode="reschedule", poke_interval=0.01
        )
