"""Calls authors' callbacks and listeners. One that fails is logged, and stops nothing."""

import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from orchestrator.model.orders import DagCallback, SlaCallback, TaskCallback
from orchestrator.model.states import TaskState
from orchestrator.operators.callables import awaited
from orchestrator.runtime.tracebacks import authors_traceback
from orchestrator.sdk.arguments import as_list
from orchestrator.sdk.context import set_current_context
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import AirflowException
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.plugins import notify_listeners
from orchestrator.sdk.to_spec import RUN_EVENTS, TASK_EVENTS, skip_counts_as_success

log = logging.getLogger("airflow.task")


@dataclass
class SlaMiss:
    dag_id: str
    task_id: str
    execution_date: datetime
    timestamp: datetime


def call_each(callbacks: Any, kind: str, *arguments: Any) -> None:
    for callback in as_list(callbacks):
        try:
            awaited(callback(*arguments))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            name = getattr(callback, "__name__", type(callback).__name__)
            log.error("The %s %s failed\n%s", kind, name, authors_traceback(error))


def announce(ti: TaskInstance, state: TaskState, error: BaseException | None) -> None:
    """Tell the task's callbacks, and the listeners, that the instance is now in `state`."""
    attribute, hook = TASK_EVENTS[state]
    ti.state = state
    context = ti.get_template_context()
    if error is not None:
        context["exception"] = error
    with set_current_context(context):
        call_each(getattr(ti.task, attribute, None), attribute, context)
        if state is TaskState.SKIPPED and ti.task and skip_counts_as_success(ti.task):
            call_each(ti.task.on_success_callback, "on_success_callback", context)
        notify_listeners(hook, previous_state=TaskState.RUNNING, task_instance=ti, error=error)


def run_task_callback(dag: DAG, order: TaskCallback) -> None:
    ti = TaskInstance.of(order.instance, DagRun(order.run, dag))
    ti.is_current = True
    if ti.task is None:
        log.warning("The DAG no longer has the task %r, so its callbacks cannot run.", ti.task_id)
    announce(ti, order.instance.state, AirflowException(order.error) if order.error else None)


def run_dag_callback(dag: DAG, order: DagCallback) -> None:
    attribute, hook = RUN_EVENTS[order.run.state]
    run = DagRun(order.run, dag)
    if callbacks := getattr(dag, attribute, None):
        blank = order.run.blank_instance(next(reversed(dag.task_dict), ""))
        context = TaskInstance.of(order.instance or blank, run).get_template_context()
        context["reason"] = order.reason
        with set_current_context(context):
            call_each(callbacks, attribute, context)
    notify_listeners(hook, dag_run=run, msg=order.reason)


def run_sla_callback(dag: DAG, order: SlaCallback) -> None:
    run = DagRun(order.run, dag)
    date, now = run.logical_date or run.run_after, datetime.now(run.run_after.tzinfo)
    misses = [SlaMiss(dag.dag_id, record.task_id, date, now) for record in order.missed]
    blocking = [TaskInstance.of(record, run) for record in order.blocking]
    lists = (
        "\n".join(f"{each.task_id} on {date.isoformat()}" for each in group) for group in (order.missed, order.blocking)
    )
    call_each(dag.sla_miss_callback, "sla_miss_callback", dag, *lists, misses, blocking)


def run_job(dag: DAG, order: TaskCallback | DagCallback | SlaCallback) -> None:
    match order:
        case TaskCallback():
            run_task_callback(dag, order)
        case DagCallback():
            run_dag_callback(dag, order)
        case SlaCallback():
            run_sla_callback(dag, order)
