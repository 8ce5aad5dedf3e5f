"""Cluster policies: functions in `airflow_local_settings.py` that check or change every DAG and task."""

import functools
import importlib
import importlib.util
import logging
from collections.abc import Callable
from types import ModuleType
from typing import Any

from orchestrator.sdk import scope

log = logging.getLogger(__name__)

MODULE_NAME = "airflow_local_settings"
_SCHEDULING_FIELDS = ("queue", "pool", "pool_slots", "priority_weight", "executor_config")


@functools.cache
def local_settings() -> ModuleType | None:
    """The module, from the home's config/ folder or anywhere else on `sys.path`."""
    return importlib.import_module(MODULE_NAME) if importlib.util.find_spec(MODULE_NAME) else None


def policy(name: str) -> Callable[..., Any] | None:
    return None if scope.is_rehearsal else getattr(local_settings(), name, None)


def apply_policies(dag: Any) -> None:
    """Whatever a policy raises is left to the caller: it refuses or skips the DAG."""
    if dag_policy := policy("dag_policy"):
        dag_policy(dag)
    if task_policy := policy("task_policy") or policy("policy"):
        for task in dag.tasks:
            task_policy(task)


def run_mutation_hook(task_instance: Any) -> None:
    if not (mutate := policy("task_instance_mutation_hook")):
        return
    before = {name: getattr(task_instance, name, None) for name in _SCHEDULING_FIELDS}
    mutate(task_instance)
    for name, value in before.items():
        if getattr(task_instance, name, None) != value:
            log.warning(
                "task_instance_mutation_hook changed %s, but it runs after the try was placed. Set it in task_policy.",
                name,
            )
