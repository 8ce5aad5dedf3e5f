"""Waiting for another DAG."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from itertools import combinations
from typing import Any

from orchestrator.errors import NotFound, did_you_mean
from orchestrator.model.spec import ExternalTask
from orchestrator.model.states import RunState, TaskState
from orchestrator.operators.calendar import date_of_run
from orchestrator.operators.callables import determine_kwargs
from orchestrator.operators.empty import EmptyOperator
from orchestrator.operators.trigger_dagrun import dag_page
from orchestrator.sdk import rpc
from orchestrator.sdk.arguments import as_count, as_list
from orchestrator.sdk.context import Context
from orchestrator.sdk.exceptions import AirflowException, AirflowSkipException, InvalidDefinition
from orchestrator.sdk.plugins import BaseOperatorLink
from orchestrator.sensors.base import DeferrableSensor
from orchestrator.triggers.external_task import Verdict, WorkflowTrigger, state_names


class AirflowExternalTaskSensorException(AirflowException):
    pass


class ExternalTaskFailedError(AirflowExternalTaskSensorException):
    """What the sensor waited for has reached one of its `failed_states`."""


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException):
    """`check_existence` found no such DAG, task or group."""


class ExternalDagLink(BaseOperatorLink):
    name = "External DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return dag_page(operator.external_dag_id)


class ExternalTaskSensor(DeferrableSensor):
    """This waits for tasks, a group, or else the whole run of another DAG with the same logical date.

    `execution_delta` is subtracted from that date; `execution_date_fn` turns it into one or several others.
    """

    template_fields = ("external_dag_id", "external_task_id", "external_task_ids", "external_task_group_id")
    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)
    _links_dags_as = "sensor"

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float = 2.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if sum(map(bool, (external_task_id, external_task_ids, external_task_group_id))) > 1:
            raise InvalidDefinition("Give only one of external_task_id, external_task_ids and external_task_group_id.")
        if execution_delta is not None and execution_date_fn is not None:
            raise InvalidDefinition("Give only one of execution_delta and execution_date_fn.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids
        self.external_task_group_id = external_task_group_id
        self.allowed_states = state_names(allowed_states or ["success"])
        self.skipped_states = state_names(skipped_states)
        self.failed_states = state_names(failed_states)
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.poll_interval = poll_interval
        self._check_states()

    def poke(self, context: Context) -> bool:
        return self._settle(self._trigger(context).verdict())

    def execute_complete(self, context: Context, event: Any = None) -> None:
        self._settle(event["status"])

    @property
    def _subject(self) -> str:
        names = ", ".join(as_list(self.external_task_ids or self.external_task_group_id))
        return f"{names} in DAG {self.external_dag_id}" if names else f"DAG {self.external_dag_id}"

    def _settle(self, verdict: Verdict | None) -> bool:
        if verdict == "failed":
            self._give_up(ExternalTaskFailedError(f"{self._subject} ended as {' or '.join(self.failed_states)}."))
        if verdict == "skipped":
            raise AirflowSkipException(f"{self._subject} ended as {' or '.join(self.skipped_states)}.")
        return verdict == "success"

    def _trigger(self, context: Context) -> WorkflowTrigger:
        if self.check_existence:
            self._check_existence()
        elif self.external_task_group_id and self.dag.dialect == 3:  # Airflow 3 does not wait for a group to appear.
            dag = rpc.server().get_dag(self.external_dag_id)
            self._refuse_missing("group", [self.external_task_group_id] if dag else [], dag.groups if dag else ())
        dates = self._get_dttm_filter(context)
        self.log.info("Waiting for %s at %s", self._subject, ", ".join(date.isoformat() for date in dates))
        return WorkflowTrigger(
            self.external_dag_id,
            logical_dates=dates,
            external_task_ids=as_list(self.external_task_ids),
            external_task_group_id=self.external_task_group_id,
            allowed_states=self.allowed_states,
            skipped_states=self.skipped_states,
            failed_states=self.failed_states,
            poke_interval=self.poll_interval,
        )

    def _get_dttm_filter(self, context: Context) -> list[datetime]:
        date = date_of_run(context)
        if not self.execution_date_fn:
            return [date - (self.execution_delta or timedelta())]
        # Airflow 1.10 passes the context as a second argument, which is mostly called that.
        offered = determine_kwargs(self.execution_date_fn, [date], Context(context, context=context))
        answer = self.execution_date_fn(date, **offered)
        dates = as_list(answer)
        if answer is None or not all(isinstance(each, datetime) for each in dates):
            raise AirflowException(f"execution_date_fn must return a datetime or a list of them, not {answer!r}.")
        return dates

    def _check_states(self) -> None:
        is_about_tasks = self.external_task_ids or self.external_task_group_id
        kind, known = ("task", list(TaskState)) if is_about_tasks else ("run", list(RunState))
        lists = self.allowed_states, self.skipped_states, self.failed_states
        for state in (state for states in lists for state in states if state not in known):
            raise InvalidDefinition(f"A {kind} has no state {state!r}.{did_you_mean(state, map(str, known))}")
        for state in (state for one, other in combinations(lists, 2) for state in one if state in other):
            raise InvalidDefinition(f"{state!r} is in more than one of allowed_states, skipped_states, failed_states.")

    def _check_existence(self) -> None:
        dag = rpc.server().get_dag(self.external_dag_id)
        if dag is None or not dag.is_active:
            self._refuse_missing("DAG", [self.external_dag_id], ())
        else:
            self._refuse_missing("task", as_list(self.external_task_ids), dag.task_ids)
            self._refuse_missing("group", as_list(self.external_task_group_id), dag.groups)

    def _refuse_missing(self, kind: str, names: Iterable[str], known: Collection[str]) -> None:
        for name in names:
            if name not in known:
                self._give_up(ExternalTaskNotFoundError(str(NotFound(f"external {kind}", name, known))))


class ExternalTaskMarker(EmptyOperator):
    """When this task is cleared along with what lies downstream, so is a task of another DAG."""

    template_fields = ("external_dag_id", "external_task_id", "logical_date")
    ui_color = "#4db7db"
    _links_dags_as = "marker"
    _SAME_DATE = ("{{logical_date.isoformat()}}", "{{execution_date.isoformat()}}", "{{logical_date}}", "{{ts}}")

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: str | datetime | None = None,
        execution_date: str | datetime | None = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.logical_date = self.execution_date = logical_date or execution_date
        self.recursion_depth = as_count("recursion_depth", recursion_depth, 1)
        is_same_date = not self.logical_date or str(self.logical_date).replace(" ", "") in self._SAME_DATE
        # Only a try renders templates, and a clear follows what it has rendered.
        self.inherits_from_empty_operator = is_same_date and "{" not in external_dag_id + external_task_id

    @property
    def marks(self) -> ExternalTask:
        return ExternalTask(self.external_dag_id, self.external_task_id, self.recursion_depth)
