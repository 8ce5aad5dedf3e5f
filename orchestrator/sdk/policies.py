"""Cluster policies: functions in `airflow_local_settings.py`, or in packages, that check or change DAGs and tasks."""

import dis
import functools
import importlib
import importlib.util
import inspect
from collections.abc import Callable
from typing import Any

from orchestrator.config import settings
from orchestrator.model.signatures import signature_of
from orchestrator.sdk import packages, scope
from orchestrator.sdk.exceptions import AirflowFailException, Unsupported
from orchestrator.sdk.providers import POLICIES, declared_entry_points

MODULE_NAME = "airflow_local_settings"
MUTATION_HOOK = "task_instance_mutation_hook"
CONTEXT_PREFIX = "AIRFLOW_CTX_"
_SCHEDULING_FIELDS = ("queue", "pool", "pool_slots", "priority_weight", "executor", "executor_config")


@functools.cache
def _sources() -> list[object]:
    """Import the policies. As in Airflow, `airflow_local_settings` goes first, from config/ or `sys.path`."""
    local = [importlib.import_module(MODULE_NAME)] if importlib.util.find_spec(MODULE_NAME) else []
    return [*local, *(point.load() for point in declared_entry_points(POLICIES) if packages.has_effect(point))]


def policies(name: str) -> list[Callable[..., Any]]:
    return [] if scope.is_warmup else [getattr(source, name) for source in _sources() if hasattr(source, name)]


def apply_policies(dag: Any) -> None:
    """Whatever a policy raises is left to the caller: it refuses or skips the DAG."""
    if scope.is_warmup or not _sources():
        return
    _refuse_unsupported()
    for dag_policy in policies("dag_policy"):
        dag_policy(dag)
    for task_policy in policies("task_policy") or policies("policy"):
        for task in dag.tasks:
            task_policy(task)


def run_mutation_hook(task_instance: Any) -> None:
    for mutate in policies(MUTATION_HOOK):
        before = {name: getattr(task_instance, name, None) for name in _SCHEDULING_FIELDS}
        takes_run = "dag_run" in signature_of(mutate).parameters
        mutate(task_instance, **({"dag_run": task_instance.dag_run} if takes_run else {}))
        for name, value in before.items():
            if getattr(task_instance, name, None) != value:
                raise AirflowFailException(_too_late(name))


def context_variables(context: Any) -> dict[str, str]:
    """Return the environment variables that `get_airflow_context_vars` adds for the programs that a task starts."""
    return {
        name if name.startswith(CONTEXT_PREFIX) else CONTEXT_PREFIX + name.upper(): value
        for policy in reversed(policies("get_airflow_context_vars"))
        for name, value in (policy(context) or {}).items()
    }


@functools.cache
def _refuse_unsupported() -> None:
    if policies("get_dagbag_import_timeout"):
        raise Unsupported("orch does not call the policy get_dagbag_import_timeout. Set [core] dagbag_import_timeout.")
    if policies("pod_mutation_hook") and "kubernetes" in settings().core.executor.lower():
        raise Unsupported("KubernetesExecutor does not call a pod_mutation_hook. Use a pod template, or task_policy.")
    for mutate in filter(inspect.isroutine, policies(MUTATION_HOOK)):
        for instruction in dis.get_instructions(mutate):
            if instruction.opname == "STORE_ATTR" and instruction.argval in _SCHEDULING_FIELDS:
                raise Unsupported(_too_late(instruction.argval))


def _too_late(field: str) -> str:
    return f"{MUTATION_HOOK} sets {field}, but orch calls it only after the try has been placed. Set it in task_policy."
