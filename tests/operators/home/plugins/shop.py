import sys
from pathlib import Path

from airflow.listeners import hookimpl
from airflow.models import BaseOperator, BaseOperatorLink
from airflow.plugins_manager import AirflowPlugin


class PriceOperator(BaseOperator):
    def execute(self, context):
        return 8


class Catalogue(BaseOperatorLink):
    name = "Catalogue"
    operators = [PriceOperator]

    def get_link(self, operator, *, ti_key):
        return f"https://shop.example/{ti_key.task_id}"


def with_vat(price):
    return price * 1.25


def record(subject, event):
    if subject.dag_id == "extended":
        with Path(__file__).parent.with_name("heard").open("a") as file:
            print(event, file=file)


@hookimpl
def on_task_instance_running(task_instance):
    raise RuntimeError("a listener's bug stops nothing")


@hookimpl
def on_task_instance_failed(previous_state, task_instance, error, session):
    record(task_instance, f"{task_instance.task_id} failed: {type(error).__name__}")


@hookimpl
def on_dag_run_failed(dag_run):
    record(dag_run, "run failed")


class Shop(AirflowPlugin):
    name = "shop"
    operators = [PriceOperator]
    macros = [with_vat]
    operator_extra_links = [Catalogue()]
    listeners = [sys.modules[__name__]]
