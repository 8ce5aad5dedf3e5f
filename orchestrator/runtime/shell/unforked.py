"""Plans a Bash try in the keeper that has imported its file, which saves the fork.

That is safe only if the plan takes no code of an author, no call to the server, and no change to the import.
"""

import functools
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from types import FunctionType
from typing import Any, NoReturn, cast

import jinja2

from orchestrator.forkserver.client import encode_call
from orchestrator.forkserver.warm import libraries
from orchestrator.model.masking import Masker
from orchestrator.model.orders import RunTry
from orchestrator.model.protocol import Server
from orchestrator.operators.bash import BashOperator
from orchestrator.runtime import attempt
from orchestrator.runtime.shared import SharedImport
from orchestrator.runtime.shell.plan import Planner, has_nothing_after_command
from orchestrator.runtime.shell.running import Shell, as_try
from orchestrator.sdk import masking, plugins, policies, rpc
from orchestrator.sdk.dag import DAG, SdkDAG

_SCALARS = (str, int, float, bool, type(None))
_PLAIN_EXPRESSION = re.compile(
    r"""\{\{\s*
    (?: (?:yesterday_|tomorrow_)?ds(?:_nodash)? | ts(?:_nodash)? | run_id | task_instance_key_str
      | (?:logical|execution)_date | data_interval_(?:start|end) | macros\.ds_add\(ds,\s*-?\d+\) | params\.\w+
      | (?:dag|dag_run|task|ti|task_instance)\.(?:dag_id|run_id|task_id|try_number)
    )\s*(?:\|\s*[dt]s(?:_nodash)?\s*)?\}\}""",
    re.VERBOSE,
)
_MARKER = re.compile(r"\{[{%#]")


class _NeedsFork(Exception):
    pass


def _refuse(*_: object) -> NoReturn:
    raise _NeedsFork


class _NoServer:
    __getattr__ = _refuse


class _KeepersPlanner(Planner):
    run_here = _refuse

    def may_leave(self) -> bool:
        return True


def plan_without_fork(shared: SharedImport, order: RunTry, secrets: Masker) -> Shell | None:
    """The try's secrets are added to `secrets`. Return None if it needs a process, which reports any fault too."""
    loaded = shared.loaded
    assert loaded
    dag = loaded.dags.get(order.run.dag_id)
    task = dag.task_dict.get(order.instance.task_id) if dag else None
    if not dag or type(task) is not BashOperator or not has_nothing_after_command(task, order):
        return None
    if not (_is_plain_task(task, dag) and _is_plain_order(order) and _is_plain_process()):
        return None
    planner = _KeepersPlanner(order)
    rpc.connect(cast(Server, _NoServer()))
    try:
        with as_try(secrets, masking.author_secrets.copy()) as logged:
            plan = planner.plan(attempt.perform_only(dag, order, loaded.source_hash, planner.attach))
    except Exception:
        return None
    finally:
        rpc.connect(None)
    if plan is None:
        return None
    shell = Shell(plan, shared.printed() + logged.getvalue().encode(errors="backslashreplace"))
    shell.aside = encode_call(0, "set_rendered", (plan.success.rendered, None))
    return shell


def _is_plain_task(task: BashOperator, dag: DAG) -> bool:
    """A folder of the task's own choice may lie on a mount that hangs, and a fork finds that out first."""
    if type(dag) not in (DAG, SdkDAG) or dag.jinja_environment_kwargs or task.get_needs_expansion():
        return False
    if task.cwd is not None or task.run_as_user or task.on_execute_callback or task.start_from_trigger:
        return False
    if any(callable(value) for value in vars(task).values() if value is not str):
        return False
    if type(task.env or {}) is not dict or tuple(task.template_fields) != BashOperator.template_fields:
        return False
    params = [*dag.params.values(), *task.params.values()]
    values = [task.bash_command, *(task.env or {}).values()]
    if any(param.schema for param in params):
        return False
    if any(type(value) not in _SCALARS for value in (*values, *(param.value for param in params))):
        return False
    texts = [value for value in values if isinstance(value, str)]
    if any(text.endswith(tuple(task.template_ext)) for text in texts):
        return False
    is_own_jinja = (
        dag.user_defined_macros or dag.user_defined_filters or dag.template_undefined != jinja2.StrictUndefined
    )
    return not any(_MARKER.search(text if is_own_jinja else _PLAIN_EXPRESSION.sub("", text)) for text in texts)


def _is_plain_order(order: RunTry) -> bool:
    """A conf may hold an author's objects, and an interval that is missing comes from the author's timetable."""
    run = order.run
    is_late = order.deadline and order.deadline <= datetime.now(UTC)
    is_whole = run.data_interval_start or not run.logical_date
    return bool(run.conf == "{}" and is_whole and order.instance.map_index < 0 and not is_late)


@functools.cache
def _is_plain_process() -> bool:
    hooks = policies.policies(policies.MUTATION_HOOK) + policies.policies("get_airflow_context_vars")
    if hooks or plugins.has_listeners("on_task_instance_running"):
        return False
    files = {function.__code__.co_filename for function in _functions_of_orch()}
    return all(file.startswith("<") or libraries.owns(file) for file in files)


def _functions_of_orch() -> Iterator[FunctionType]:
    """A file may have put its own in their places."""
    modules = [module for name, module in sys.modules.items() if name.startswith("orchestrator.")]
    members = [value for module in modules for value in vars(module).values()]
    classes = {each for each in members if issubclass(type(each), type) and each.__module__.startswith("orchestrator.")}
    value: Any
    for value in (*members, *(value for cls in classes for value in vars(cls).values())):
        if type(value) in (staticmethod, classmethod, property):
            value = getattr(value, "fget", None) or value.__func__
        if type(value) is FunctionType:
            yield value
