"""Tasks that ask for other users, and for memory."""

import os
import subprocess
import sys
import time
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.models import BaseOperator, Variable

NAME = Path(__file__).stem


def hold(megabytes, seconds=60):
    held = b"x" * (megabytes << 20)
    time.sleep(seconds)
    return len(held) >> 20


def hold_in_programs():
    code = "import time; held = b'x' * (50 << 20); time.sleep(60)"
    for program in [subprocess.Popen([sys.executable, "-c", code], start_new_session=True) for _ in range(3)]:
        program.wait()


def note_error(context):
    Variable.set(context["ti"].task_id, str(context["exception"]))


class Container(BaseOperator):
    def __init__(self, memory_limit, **kwargs):
        super().__init__(**kwargs)
        self.memory_limit = memory_limit

    def execute(self, context):
        return hold(20, 0.3)


with DAG(f"{NAME}_users", schedule=None, default_args={"retries": 1, "on_failure_callback": note_error}):
    for user in (None, "root", "no-such-user", *(["61003"] if NAME == "plain" else ["61001", "61002", "61004"])):
        task(lambda: os.getuid(), task_id=f"as_{user}", run_as_user=user)()

with DAG(f"{NAME}_memory", schedule=None):
    task(hold, task_id="within", memory_limit="100M")(40, 0.6)
    task(hold, task_id="over_own", memory_limit="60M", on_failure_callback=note_error)(100)
    task(hold_in_programs, memory_limit="100M")()
    task(hold, task_id="mapped", memory_limit="60M").expand(megabytes=[100])
    Container.partial(task_id="own_meaning", default_args={"memory_limit": "1M"}).expand(memory_limit=["a lot"])

with DAG(f"{NAME}_greedy", schedule=None):
    task(hold, task_id="over_teams")(250)
    task(hold, task_id="asks_for_more", memory_limit="4G")(250)


def say_who(ti):
    print("This is", ti.task_id)
    return os.getpid(), os.getuid()


with DAG(f"{NAME}_reuse", schedule=None, default_args={"executor_config": {"reuse_process": True}}):
    first, second = (task(say_who, task_id=name)() for name in ("first", "second"))
    further = task(say_who, task_id="further", run_as_user="61003" if NAME == "plain" else "61004")()
    first >> second >> further >> task(hold, task_id="over_teams")(250)
