"""One try of a task, from its context to its outcome and its callbacks."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from orchestrator.config import settings
from orchestrator.model.orders import RunTry
from orchestrator.model.outcomes import Outcome, Resume
from orchestrator.model.records import RunRecord
from orchestrator.model.signatures import signature_of
from orchestrator.model.spec import TriggerSpec
from orchestrator.model.states import TaskState
from orchestrator.runtime import rendered, results, tracebacks
from orchestrator.runtime.callbacks import announce, call_each
from orchestrator.runtime.interrupts import Interruptible
from orchestrator.runtime.log import reconnect
from orchestrator.sdk import plugins, policies, xcom_backend
from orchestrator.sdk.arguments import plain_utc
from orchestrator.sdk.context import Context, set_current_context
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import (
    AirflowException,
    AirflowRescheduleException,
    AirflowSkipException,
    AirflowTaskTerminated,
    DagRunTriggerException,
    DownstreamTasksSkipped,
    TaskDeferred,
)
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.masking import masker
from orchestrator.sdk.operator import TRIGGER_TIMEOUT, BaseOperator
from orchestrator.sdk.policies import context_variables
from orchestrator.sdk.rpc import server
from orchestrator.sdk.scope import before_success, running_contexts
from orchestrator.sdk.serialization import decode, encode
from orchestrator.sdk.subprocesses import airflow_variables
from orchestrator.sdk.templating import render_text
from orchestrator.sdk.timezone import convert_to_utc

log = logging.getLogger("airflow.task")
LONGEST_MAP_LABEL = 250
OnRendered = Callable[[str | None, str | None], None]
OnExecute = Callable[[BaseOperator], None]


def run_try(
    dag: DAG,
    order: RunTry,
    finish: Callable[[Outcome], TaskState | None],
    source_hash: str | None = None,
    on_rendered: OnRendered | None = None,
    on_execute: OnExecute | None = None,
    *,
    post_mortem: Callable[[BaseException], None] | None = None,
    stop_at: datetime | None = None,
) -> None:
    """`finish` is called once, and answers with the state that the instance was given, if it knows.

    `on_rendered` gets the template fields and the map label before the task executes, `on_execute` the try's own
    copy of the task, and `post_mortem` the error that failed it. At `stop_at` the try interrupts itself, for a process
    that nobody else can stop.
    """
    if reason := _mismatch(dag, order):
        finish(Outcome(kind="handed_back", error=reason, source_hash=source_hash))
        return
    attempt = _Attempt(dag, order, on_rendered, on_execute)
    running_contexts.append(attempt.context)
    try:
        outcome = attempt.run(source_hash, min(stop_at, order.deadline or stop_at) if stop_at else order.deadline)
        if post_mortem and attempt.error:
            post_mortem(attempt.error)
        state = finish(outcome)
        if state and state in order.callbacks:
            attempt.ti.end_date = datetime.now(UTC)
            announce(attempt.ti, state, attempt.error)
    finally:
        running_contexts.pop()
        _set_environment(attempt.outer_environment)
    if isinstance(attempt.error, KeyboardInterrupt):
        raise attempt.error


def perform_only(dag: DAG, order: RunTry, source_hash: str, on_execute: OnExecute) -> Outcome:
    """Run a try in a process that is not its own: no signal is handled, and any error is the caller's."""
    attempt = _Attempt(dag, order, None, on_execute)
    try:
        with set_current_context(attempt.context):
            return attempt.completed(attempt.perform(), source_hash)
    finally:
        _set_environment(attempt.outer_environment)


def render_only(dag: DAG, order: RunTry) -> dict[str, Any]:
    """Return the task's template fields as they would be for this try: whole, plain, and with secrets masked."""
    dag.get_task(order.instance.task_id)
    attempt = _Attempt(dag, order)
    with set_current_context(attempt.context):
        attempt.prepare()
    return rendered.shown_fields(attempt.task, room=sys.maxsize)


def _mismatch(dag: DAG, order: RunTry) -> str | None:
    """Say why the order does not fit the DAG, if the file has been edited and the server has yet to hear of it."""
    task = dag.task_dict.get(order.instance.task_id)
    if task is None:
        return f"The DAG {dag.dag_id!r} no longer has the task {order.instance.task_id!r}."
    if task.get_needs_expansion() != (order.instance.map_index >= 0):
        return f"The task {task.task_id!r} is {'now' if task.get_needs_expansion() else 'no longer'} mapped."
    return None


class _Attempt:
    def __init__(
        self, dag: DAG, order: RunTry, on_rendered: OnRendered | None = None, on_execute: OnExecute | None = None
    ) -> None:
        self.dag = dag
        self.order = order
        self.on_rendered, self.on_execute = on_rendered, on_execute
        self.ti = ti = TaskInstance.of(order.instance, DagRun(order.run, dag))
        ti.is_current, ti.test_mode, ti.reschedules = True, order.test_mode, order.reschedules
        ti.state, ti.start_date = TaskState.RUNNING, ti.start_date or datetime.now(UTC)
        ti.first_start_date = ti.first_start_date or ti.start_date
        ti.next_method = order.resume.method if order.resume else None
        ti.sent_item = order.map_item
        self.context = ti.context = Context.of(ti)
        self.error: BaseException | None = None
        self.fields: dict[str, Any] | None = None
        """This is None until the task has been rendered."""
        self.xcoms: dict[str, str] = {}
        self.outer_environment: dict[str, str | None] = {}

    @property
    def task(self) -> BaseOperator:
        task: BaseOperator = self.ti.task
        return task

    def run(self, source_hash: str | None, deadline: datetime | None) -> Outcome:
        pid = os.getpid()
        try:
            with Interruptible(deadline, self._on_kill):
                outcome = self.perform()
        except BaseException as error:
            outcome = self._outcome_of(error)
        if os.getpid() != pid:
            os._exit(int(self.error is not None))  # A process that the task forked must not report for it.
        return self.completed(outcome, source_hash)

    def perform(self) -> Outcome:
        if not self.order.resume:
            xcom_backend.purge_earlier_tries()
        self.prepare()
        variables = context_variables(self.context) | airflow_variables(os.environ) | _variables_of(self.ti)
        if traceparent := self.order.traceparent:
            variables["TRACEPARENT"] = traceparent
        self.outer_environment = _set_environment(variables)
        return self._perform()

    def completed(self, outcome: Outcome, source_hash: str | None) -> Outcome:
        return msgspec.structs.replace(
            outcome,
            source_hash=source_hash,
            xcoms=self.xcoms,
            skips=tuple(dict.fromkeys(self.ti.skips)),
            rendered=rendered.as_json(self.fields) if self.fields else None,
            links=self._links(),
            map_label=self.ti.rendered_map_index,
        )

    def prepare(self) -> None:
        ti, context = self.ti, self.context
        _infer_interval(self.dag, ti.dag_run)
        ti.task = context["task"] = self.task.unmap(context)
        self.task.params = context["params"]
        policies.run_mutation_hook(ti)
        if not self.task.mapped_from:  # A mapped value may be another task's data, whatever it ends with.
            self.task.resolve_template_files()
        self.task.render_template_fields(context)
        self.fields = rendered.shown_fields(self.task)

    def _perform(self) -> Outcome:
        task, context = self.task, self.context
        if task.map_index_template:
            with contextlib.suppress(Exception):  # The template may need what `execute` adds to the context.
                self._label_instance()
        fields = (
            rendered.as_json(self.fields) if self.on_rendered and self.fields and any(self.fields.values()) else None
        )
        if self.on_rendered and (fields or self.ti.rendered_map_index):
            self.on_rendered(fields, self.ti.rendered_map_index)
        if task.start_from_trigger and task.start_trigger_args and not self.order.resume:
            return Outcome(kind="deferred", deferral=results.deferral_of(self._first_wait(), self.order.deadline))
        plugins.notify_listeners("on_task_instance_running", previous_state=TaskState.QUEUED, task_instance=self.ti)
        if not (self.order.resume and self.order.resume.ends_as):  # Otherwise nothing is executed.
            results.run_to_end(task.pre_execute(context=context), context)
            call_each(task.on_execute_callback, "on_execute_callback", context)
        try:
            result = results.result_of(task, self._execute(), context)
        except TaskDeferred as wish:
            return Outcome(kind="deferred", deferral=results.deferral_of(wish, self.order.deadline))
        except SystemExit as end:
            if end.code:
                raise
            result = None
        finally:
            try:
                self._label_instance()
            except Exception as error:
                log.warning("map_index_template cannot be rendered: %s", tracebacks.summary(error))
            if task.overwrite_rtif_after_execution:
                self.fields = rendered.shown_fields(task)
        for finish_up in before_success.values():
            finish_up()
        xcoms = results.xcoms_of(self.ti, result)
        length = results.output_length(task, result, self.ti.has_pushed_result)
        self.xcoms = xcoms
        if task._post_execute_hook or type(task).post_execute is not BaseOperator.post_execute:
            self._push_early()
        results.run_to_end(task.post_execute(context=context, result=result), context)
        updates = context["outlet_events"].updates() if task.outlets else ()
        if settings().state_store.clear_on_success:
            context["task_state_store"].release_offloaded()
        return Outcome(kind="success", output_length=length, asset_updates=updates)

    def _execute(self) -> Any:
        if self.on_execute:
            self.on_execute(self.task)
        try:
            return self._resume(self.order.resume) if self.order.resume else self.task.execute(self.context)
        except (DownstreamTasksSkipped, DagRunTriggerException) as wish:
            return results.carry_out(wish, self.context)

    def _first_wait(self) -> TaskDeferred:
        """As in Airflow 3.3, the trigger's arguments are rendered if the task has template fields by their names."""
        task, start = self.task, self.task.start_trigger_args
        kwargs = {
            name: task.render_template(value, self.context) if name in task.template_fields else value
            for name, value in (start.trigger_kwargs or {}).items()
        }
        trigger = TriggerSpec(start.trigger_cls, encode(kwargs))
        return TaskDeferred(
            trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=start.timeout
        )

    def _resume(self, resume: Resume) -> Any:
        if resume.log:
            log.info("The trigger logged:\n%s", resume.log.rstrip())
        match resume.ends_as:
            case TaskState.SUCCESS:
                return None
            case TaskState.SKIPPED:
                raise AirflowSkipException("The trigger ended the task as skipped.")
            case TaskState.FAILED:
                raise AirflowException(resume.error or "The trigger ended the task as failed.")
        if resume.timed_out or resume.error:
            failure = {"error": TRIGGER_TIMEOUT if resume.timed_out else resume.error}
            return self.task.resume_execution("__fail__", failure, self.context)
        event = None if resume.event is None else decode(resume.event)
        return self.task.resume_execution(resume.method, {**decode(resume.kwargs), "event": event}, self.context)

    def _outcome_of(self, error: BaseException) -> Outcome:
        if isinstance(error, AirflowSkipException):
            return results.outcome_of(error)
        if isinstance(error, AirflowRescheduleException) and isinstance(error.reschedule_date, datetime):
            return Outcome(kind="reschedule", reschedule_at=plain_utc(convert_to_utc(error.reschedule_date)))
        self.error = error
        reconnect(log)
        failure = results.outcome_of(error)
        is_decided = isinstance(error, AirflowTaskTerminated) or (self.order.resume and self.order.resume.ends_as)
        if self.task.retry_policy is None or failure.kind == "fatal" or is_decided:
            return failure
        from orchestrator.runtime.retry_decisions import decide  # Only a task with a policy needs it.

        return decide(failure, error, self.ti, self.context)

    def _on_kill(self) -> None:
        if self.fields is not None:
            call_each(self.task.on_kill, "method")

    def _label_instance(self) -> None:
        if (template := self.context.get("map_index_template")) and self.ti.map_index >= 0:
            label = render_text(template, self.context, self.dag.get_template_env(force_sandboxed=True))
            self.ti.rendered_map_index = masker.mask(label)[:LONGEST_MAP_LABEL]

    def _push_early(self) -> None:
        """Store the return value now, for code that reads it back before the outcome has reached the server."""
        for key, value in self.xcoms.items():
            server().push_xcom(key, value)

    def _links(self) -> dict[str, str]:
        links: dict[str, str] = {}
        if self.fields is not None and (self.task.operator_extra_links or plugins.load_plugins()):
            call_each(self._add_links, "extra links", links)
        return links

    def _add_links(self, links: dict[str, str]) -> None:
        def add(link: Any) -> None:
            takes_key = "ti_key" in signature_of(link.get_link).parameters
            url = (
                link.get_link(self.task, ti_key=self.ti.key)
                if takes_key
                else link.get_link(self.task, self.ti.logical_date)
            )
            if url:
                links[str(link.name)] = masker.mask(str(url))

        if found := plugins.extra_links_for(self.task):
            self._push_early()
        for link in found:
            call_each(add, "extra link", link)


def _infer_interval(dag: DAG, run: DagRun) -> None:
    record: RunRecord = run.record
    if record.logical_date and not record.data_interval_start:
        interval = dag.timetable.infer_manual_data_interval(run_after=convert_to_utc(record.logical_date))
        run.data_interval_start, run.data_interval_end = start, end = [plain_utc(each) for each in interval]
        server().set_run_interval(start, end)


def _variables_of(ti: TaskInstance) -> dict[str, str | None]:
    """Return the environment variables that describe the try to the programs that it starts."""
    date, email = ti.logical_date and ti.logical_date.isoformat(), ti.task.email
    facts = {
        "AIRFLOW_CTX_DAG_ID": ti.dag_id,
        "AIRFLOW_CTX_TASK_ID": ti.task_id,
        "AIRFLOW_CTX_DAG_RUN_ID": ti.run_id,
        "AIRFLOW_CTX_TRY_NUMBER": ti.try_number,
        "AIRFLOW_CTX_EXECUTION_DATE": date,
        "AIRFLOW_CTX_LOGICAL_DATE": date,
        "AIRFLOW_CTX_DAG_OWNER": ti.task.owner,
        "AIRFLOW_CTX_DAG_EMAIL": ",".join(map(str, email)) if isinstance(email, list | tuple) else email,
    }
    return {name: str(value) for name, value in facts.items() if value}


def _set_environment(variables: dict[str, str | None]) -> dict[str, str | None]:
    """Set the variables, and return what they were. None stands for a variable that is not set."""
    before = {}
    for name, value in variables.items():
        before[name] = os.environ.get(name)
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    return before
