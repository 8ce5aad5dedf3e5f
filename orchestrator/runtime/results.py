"""Turns a task's return value into XComs, its error into an outcome, and its request to defer into a `Deferral`."""

import inspect
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import GeneratorType
from typing import Any

from orchestrator.config import settings
from orchestrator.model.outcomes import Deferral, Outcome, Resume
from orchestrator.model.questions import Question
from orchestrator.model.spec import TriggerSpec
from orchestrator.model.states import TaskState
from orchestrator.operators.branch import SkipMixin
from orchestrator.operators.callables import awaited
from orchestrator.runtime import tracebacks
from orchestrator.sdk.arguments import as_duration, plain_utc
from orchestrator.sdk.assets import Metadata
from orchestrator.sdk.context import Context
from orchestrator.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTerminated,
    DagRunTriggerException,
    DownstreamTasksSkipped,
    TaskDeferred,
    UnmappableXComLengthPushed,
    UnmappableXComTypePushed,
    XComForMappingNotPushed,
)
from orchestrator.sdk.instance_xcoms import check_xcom_key
from orchestrator.sdk.instances import TaskInstance
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.to_spec import trigger_spec
from orchestrator.sdk.xcom import XCOM_RETURN_KEY
from orchestrator.sdk.xcom_arg import is_mappable
from orchestrator.triggers.base import BaseTrigger

log = logging.getLogger("airflow.task")


def run_to_end(result: Any, context: Context) -> Any:
    """Calling a generator or a coroutine function has not yet run it."""
    if result is None:
        return None
    if not isinstance(result, GeneratorType):
        return awaited(result)
    while True:
        try:
            item = next(result)
        except StopIteration as end:
            return end.value
        if isinstance(item, Metadata):
            context["outlet_events"].record(item)
        else:
            log.warning("The task yielded a %s, which is ignored: only Metadata has a meaning.", type(item).__name__)


def result_of(task: BaseOperator, returned: Any, context: Context) -> Any:
    """A generator that a plain function returns is its value, and so fails the task where it has to be stored."""
    if isinstance(returned, GeneratorType):
        names = ("execute", "python_callable", context["ti"].next_method or "")
        if not any(inspect.isgeneratorfunction(getattr(task, name, None)) for name in names):
            return returned
    return run_to_end(returned, context)


def carry_out(wish: DownstreamTasksSkipped | DagRunTriggerException, context: Context) -> None:
    """Do what an operator of Airflow 3 asks for by raising one of these."""
    if isinstance(wish, DownstreamTasksSkipped):
        SkipMixin().skip(tasks=[each if isinstance(each, str) else each[0] for each in wish.tasks])
    else:
        from orchestrator.operators.trigger_dagrun import TriggerDagRunOperator  # Few tries need it.

        TriggerDagRunOperator(task_id="trigger", **wish.arguments).execute(context)


def xcoms_of(ti: TaskInstance, result: Any) -> dict[str, str]:
    task = ti.task
    if result is None or not task.do_xcom_push:
        return {}
    if task.multiple_outputs and not isinstance(result, Mapping):
        raise AirflowException(f"A task with multiple_outputs must return a dict, not {type(result).__name__}.")
    values = {**(result if task.multiple_outputs else {}), XCOM_RETURN_KEY: result}
    with storing_return_value():
        return {check_xcom_key(key): ti.encoded_xcom(key, value) for key, value in values.items()}


@contextmanager
def storing_return_value() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note("while storing the task's return value")
        raise


def output_length(task: BaseOperator, result: Any, has_pushed_result: bool) -> int | None:
    """Return the length that other tasks map over, and fail the task if its value has none."""
    has_value = result is not None and task.do_xcom_push
    if task.get_needs_expansion():
        return 1 if has_value or has_pushed_result else None
    if not task.is_mapped_over:
        return None
    subject = f"Other tasks map over what {task.task_id!r} returns"
    if not has_value:
        reason = "it returned None" if task.do_xcom_push else "it has do_xcom_push=False"
        raise XComForMappingNotPushed(f"{subject}, but {reason}.")
    if not is_mappable(result):
        raise UnmappableXComTypePushed(f"{subject}, which must be a list or a dict, not {type(result).__name__}.")
    if len(result) > (limit := settings().core.max_map_length):
        raise UnmappableXComLengthPushed(f"{subject}: {len(result):,} items, and [core] max_map_length is {limit:,}.")
    return len(result)


def outcome_of(error: BaseException) -> Outcome:
    """Log the error that has ended a task, and say what it means."""
    if isinstance(error, AirflowSkipException):
        log.info("Skipped. %s", error)
        return Outcome(kind="skipped")
    if isinstance(error, AirflowTaskTerminated):  # Whoever stopped it decides its state, which may be success.
        log.warning("Task stopped\n%s", tracebacks.authors_traceback(error))
    else:
        log.error("Task failed with exception\n%s", tracebacks.authors_traceback(error))
    is_fatal = isinstance(error, AirflowFailException | AirflowSensorTimeout)
    return Outcome(kind="fatal" if is_fatal else "failed", error=tracebacks.summary(error))


def deferral_of(wish: TaskDeferred, deadline: datetime | None) -> Deferral:
    method, kwargs, trigger = wish.method_name, encode(wish.kwargs or {}), wish.trigger
    wait = as_duration("The timeout of defer()", wish.timeout)
    timeout = None if wait is None else datetime.now(UTC) + timedelta(seconds=wait.total_seconds())
    limit = min(filter(None, (timeout, deadline)), default=None)
    if isinstance(trigger, Question):
        default = trigger.answer(trigger.defaults, {}, None, limit) if trigger.defaults and limit else None
        resume = Resume(method=method, kwargs=kwargs, question=trigger, event=default, timed_out=default is None)
        return Deferral(resume=resume, until=limit)
    fires_at = getattr(trigger, "fires_at", None)
    if fires_at is None:
        spec = trigger if isinstance(trigger, TriggerSpec) else trigger_spec(trigger)
        # A trigger that is named only by its path may have one.
        has_on_kill = getattr(type(trigger), "on_kill", None) is not BaseTrigger.on_kill
        return Deferral(resume=Resume(method=method, kwargs=kwargs), trigger=spec, until=limit, has_on_kill=has_on_kill)
    if limit and limit < fires_at:
        return Deferral(resume=Resume(method=method, kwargs=kwargs, timed_out=True), until=limit)
    ends_as = TaskState.SUCCESS if getattr(trigger, "end_from_trigger", False) else None
    resume = Resume(method=method, kwargs=kwargs, event=encode(fires_at), ends_as=ends_as)
    return Deferral(resume=resume, until=plain_utc(fires_at))
