from pathlib import Path

from airflow.listeners import hookimpl
from airflow.plugins_manager import AirflowPlugin


class Listener:
    @hookimpl
    def on_task_instance_success(self, task_instance):
        assert task_instance.task_id


def shout(text):
    return text.upper()


class Numbered(AirflowPlugin):
    name = Path(__file__).stem
    macros = [shout]
    listeners = [Listener()]
