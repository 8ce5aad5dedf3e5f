"""DAGs for test_runs.py. Each task's return value is what the test looks at."""

import sys
from datetime import datetime

from orchestrator import DAG, Asset, asset, dag, get_current_context, task, task_group
from orchestrator.sensors import PokeReturnValue

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}


@task
def give(value):
    return value


@task
def join(a, b="-", *, ti=None):
    return f"{a}{b}{ti.map_index}"


@task
def gather(values):
    return list(values)


@dag(**ONCE, params={"word": "hi"})
def values(city="Oslo"):
    @task
    def split() -> dict[str, int]:
        return {"low": 1, "high": 9}

    @task
    def context_by_name(first, run_id, /, *rest, params, **context):
        return [first, run_id, list(rest), params["word"], context["dag"].dag_id]

    @task
    async def later():
        return get_current_context()["task"].task_id

    give.override(task_id="param")(city)
    give.override(task_id="key")(split()["high"])
    give.override(task_id="template")("{{ params.word }}")
    give.override(task_id="data")(task(lambda: "{{ params.word }}", task_id="braces")())
    context_by_name(1, "mine", 2)
    later()


@dag(**ONCE)
def kinds():
    @task.bash(env={"WHO": "{{ task.task_id }}"})
    def shell(script) -> dict:
        return f"echo {script} $WHO {{{{ dag.dag_id }}}}"

    @task.bash
    def no_command():
        return None

    @task.sensor(poke_interval=0)
    def third_poke(pokes):
        pokes.append(1)
        return PokeReturnValue(len(pokes) == 3, len(pokes))

    @task.external_python(sys.executable)
    def elsewhere(n):
        return n + 1

    @task.branch_external_python(python=sys.executable)
    def choose():
        return "chosen"

    @task.short_circuit
    def stop():
        return False

    shell("flows.sh"), no_command(), elsewhere(third_poke([]))
    choose() >> [give.override(task_id=name)(1) for name in ("chosen", "not_chosen")]
    stop() >> give.override(task_id="stopped")(1)
    task.run_if(lambda context: False)(give).override(task_id="not_run")(1)
    task.skip_if(lambda context: False)(task.run_if(lambda context: True)(give)).override(task_id="run")(1)


with DAG("maps", **ONCE):

    @task_group
    def lane(a, b):
        return join(a, b)

    @task.bash
    def echo(n):
        return f"echo {n}"

    odd = task.skip_if(lambda context: context["ti"].map_index == 1)(give).override(task_id="odd")
    gather.override(task_id="partial")(join.partial(b="+").expand(a=give([1, 2])))
    gather.override(task_id="dicts")(join.expand_kwargs([{"a": 1}, {"a": 2, "b": "*"}]))
    gather.override(task_id="lanes")(lane.partial(b="/").expand_kwargs([{"a": "x"}, {"a": "y"}]))
    gather.override(task_id="echoes")(echo.expand(n=[4, 5]))
    gather.override(task_id="odds", trigger_rule="none_failed")(odd.expand(value=[1, 2, 3]))


@asset(**ONCE, uri="s3://lake/raw")
def raw(self, context):
    return [self.uri, context["task"].task_id]


@asset.multi(schedule=raw, outlets=[Asset("left"), Asset("right")])
def halves(raw, limit=5):
    return [raw.uri, limit]


@asset(schedule=halves)
@task.bash
def whole():
    return "echo whole"


values(), kinds()
