"""Bash, Python and foreign interpreters."""

import json
import os
import sys
from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import ExternalPythonOperator, PythonOperator

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}
HOME = os.path.dirname(os.path.dirname(__file__))


def bash(name, command, **options):
    return BashOperator(task_id=name, bash_command=command, **options)


with DAG("bash", **ONCE):
    bash("last_line", "echo one; echo two >&2")
    bash("processed", "echo 21", output_processor=lambda text: int(text) * 2)
    bash("own_env", 'echo "$DAY|$HOME|$AIRFLOW_CTX_TASK_ID"', env={"DAY": "{{ ds }}"})
    bash("appended_env", 'test -n "$HOME" && echo $DAY', env={"DAY": "x"}, append_env=True)
    bash("script", "greet.sh")
    bash("named_like_a_script", "touch x.sh && ls x.sh")
    bash("huge_command", f": {'x' * 200_000}; echo ran")
    bash("long_line", "head -c 3000000 /dev/zero | tr '\\0' x", output_processor=len)
    bash("bad_bytes", r"printf 'caf\xe9'")
    bash("cleans_up_its_group", "trap '' TERM; kill 0; echo spared")
    bash("skips", "exit 3", skip_on_exit_code=[3, 4])
    bash("fails", "exit 99", skip_on_exit_code=None)
    bash("no_folder", "true", cwd="/no/such/folder")
    bash("too_slow", "sleep 60", execution_timeout=timedelta(seconds=0.3))


def arguments(first, ds, templates_dict, extra, absent="default"):
    return [first, ds, templates_dict, extra, absent]


def abroad(number, ds, logical_date, params):
    text = """two
lines"""
    return [number, ds, logical_date.add(days=1).day, params, text, virtualenv_string_args]  # noqa: F821


def throws():
    raise KeyError("abroad")


def exits():
    raise SystemExit(7)


with DAG("python", **ONCE, params={"size": 2}):
    PythonOperator(
        task_id="arguments",
        python_callable=arguments,
        op_args=[1],
        op_kwargs={"extra": "{{ ds_nodash }}", "unwanted": 0},
        templates_dict={"day": "{{ ds }}"},
    )
    here = {"python": sys.executable}
    ExternalPythonOperator(task_id="abroad", python_callable=abroad, op_args=[5], string_args=["s"], **here)
    ExternalPythonOperator(task_id="throws", python_callable=throws, **here)
    ExternalPythonOperator(task_id="exits", python_callable=exits, skip_on_exit_code=7, **here)

    @task.virtualenv(
        system_site_packages=False,
        venv_cache_path=f"{HOME}/venvs",
    )
    def isolated(path: os.PathLike, **context):
        import importlib.util

        return [path, context["ds"], importlib.util.find_spec("jinja2")]

    @task.branch_virtualenv
    def shares_our_packages():
        import jinja2

        return jinja2.Template("{{ 'chosen' }}").render()

    @task.bash(multiple_outputs=True, output_processor=json.loads)
    def several():
        return """echo '{"size": 3}'"""

    task(lambda size: size, task_id="one_of_several")(several()["size"])
    isolated("notes.txt")
    shares_our_packages() >> [EmptyOperator(task_id="chosen"), EmptyOperator(task_id="other")]
