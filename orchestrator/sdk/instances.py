"""Runs and task instances, as authors' code sees them: `dag_run` and `ti`."""

from __future__ import annotations

import functools
import getpass
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec

from orchestrator.config import settings
from orchestrator.files import modules
from orchestrator.files.logs import log_url
from orchestrator.model.code import commit_of
from orchestrator.model.masking import MASK
from orchestrator.model.orders import MapItem
from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import DagRecord, InstanceRecord, RunRecord, TryKey
from orchestrator.model.row_changes import RowChange
from orchestrator.model.states import TRIGGERED_RUNS, RunState, RunType, TaskState
from orchestrator.sdk import rows
from orchestrator.sdk.arguments import as_instant, as_list, as_utc, plain_utc, unsupported
from orchestrator.sdk.asset_events import AssetEvent, events_that_started, noted_key
from orchestrator.sdk.context import Context
from orchestrator.sdk.exceptions import AirflowException, DagNotFound, DagRunNotFound
from orchestrator.sdk.instance_xcoms import InstanceXComs
from orchestrator.sdk.log import LoggingMixin
from orchestrator.sdk.params import unmask_defaults
from orchestrator.sdk.rpc import server
from orchestrator.sdk.serialization import decode
from orchestrator.sdk.timezone import convert_to_utc, utcnow

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG
    from orchestrator.sdk.operator import BaseOperator

_RUNS_AT_ONCE = 50
_TASK_ATTRIBUTES = {
    **{name: name for name in ("pool", "pool_slots", "queue", "executor", "executor_config")},
    **{name: name for name in ("task_display_name", "operator_name")},
    "operator": "task_type",
    "priority_weight": "priority_weight_total",
}


class DagRun:
    def __init__(self, record: RunRecord, dag: DAG | None = None) -> None:
        self.record = record
        self.dag = dag
        self.id = record.id
        self.dag_id = record.dag_id
        self.run_id: str = record.run_id
        self.run_type = record.run_type
        self.state = record.state
        self.run_after = record.run_after
        self.logical_date = self.execution_date = record.logical_date
        self.data_interval_start: datetime | None = record.data_interval_start
        self.data_interval_end: datetime | None = record.data_interval_end
        self.queued_at = record.queued_at
        self.start_date = record.start_date
        self.end_date = record.end_date
        self.note = record.note
        self.partition_date: datetime | None = record.partition_date
        self.clear_number = record.clear_number
        self.bundle_version = commit_of(record.code_revision) if record.code_revision else None
        self.triggering_user_name = record.triggering_user
        self.external_trigger = record.run_type in TRIGGERED_RUNS and not record.is_test
        self.is_backfill = record.run_type is RunType.BACKFILL

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"

    @functools.cached_property
    def team_name(self) -> str | None:
        if self.dag or not settings().teams:
            return modules.own_team() or None
        found = server().get_dag(self.dag_id)
        return found.team if found and found.team else None

    @functools.cached_property
    def partition_key(self) -> str | None:
        return noted_key(self.record.partition_key)

    @functools.cached_property
    def conf(self) -> dict[str, Any]:
        conf: dict[str, Any] = decode(self.record.conf) or {}
        if self.dag and MASK in self.record.conf:
            unmask_defaults(conf, self.dag.params)
        return conf

    @functools.cached_property
    def consumed_asset_events(self) -> list[AssetEvent]:
        return events_that_started(self)

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: object = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        logical_date: datetime | Iterable[datetime] | None = None,
    ) -> list[Self]:
        """Return the runs that match, oldest first."""
        query = RunQuery(
            dag_ids=tuple(as_list(dag_id)) or None,
            run_ids=tuple(as_list(run_id)) or None,
            states=(RunState(state),) if state else None,
            run_types=_run_types(run_type, external_trigger, no_backfills),
            logical_dates=tuple(filter(None, map(as_instant, as_list(execution_date or logical_date)))) or None,
            since=as_instant(execution_start_date),
            until=as_instant(execution_end_date),
        )
        return rows.watched([cls(record) for record in server().find_runs(query)], session)

    @classmethod
    def latest(
        cls, dag_id: str, state: str | None = None, before: datetime | None = None, external_trigger: bool | None = None
    ) -> Self | None:
        query = RunQuery(
            dag_ids=(dag_id,),
            states=(RunState(state),) if state else None,
            run_types=_run_types(None, external_trigger),
            before=as_instant(before),
            newest_first=True,
            limit=1,
        )
        return next(map(cls, server().find_runs(query)), None)

    def get_state(self) -> RunState:
        return self.state

    def set_state(self, state: str) -> None:
        """Mark the run, and with it its unfinished tasks."""
        self.state = RunState(state)
        if self.id:
            rows.change([RowChange("dag_run", "update", (self.dag_id, self.run_id), {"state": self.state})])
        self.record = msgspec.structs.replace(self.record, state=self.state)

    def get_dag(self) -> DAG:
        if self.dag is None:
            raise AirflowException(f"The DAG {self.dag_id!r} is not loaded in this process.")
        return self.dag

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        run = self.latest(self.dag_id, state, before=self.logical_date or self.run_after)
        return DagRun(run.record, self.dag) if run else None

    def get_previous_scheduled_dagrun(self, dag_run_id: object = None, session: object = None) -> DagRun | None:
        run = self.latest(self.dag_id, before=self.logical_date or self.run_after, external_trigger=False)
        return DagRun(run.record, self.dag) if run else None

    def get_task_instances(
        self, state: str | Iterable[str | None] | None = None, session: object = None
    ) -> list[TaskInstance]:
        states = as_list(state)
        return rows.watched([ti for ti in self.instances_of(None) if not states or ti.state in states], session)

    task_instances = property(get_task_instances)

    def get_task_instance(self, task_id: str, session: object = None, *, map_index: int = -1) -> TaskInstance | None:
        found = [ti for ti in self.instances_of((task_id,)) if ti.map_index == map_index]
        return next(iter(rows.watched(found, session)), None)

    def instances_of(self, task_ids: tuple[str, ...] | None) -> list[TaskInstance]:
        records = server().find_instances(RunQuery(dag_ids=(self.dag_id,), run_ids=(self.run_id,)), task_ids)
        return [TaskInstance.of(record, self) for record in records]


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = -1


class TaskInstance(InstanceXComs, LoggingMixin):
    """`TaskInstance(task, execution_date)` looks one up. A running task gets its own as `ti`."""

    dag_run: DagRun
    reschedules = 0
    sent_item: MapItem | None = None
    """This came with the order of the try."""
    next_method: str | None = None
    rendered_map_index: str | None = None
    context: Context | None = None

    def __init__(
        self,
        task: BaseOperator,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        state: str | None = None,
        map_index: int = -1,
    ) -> None:
        stored = task.dag.get_dagrun(execution_date, run_id) if execution_date or run_id else None
        run = DagRun(stored.record if stored else unsaved_run(task.dag, execution_date, run_id), task.dag)
        self._adopt(run.record.blank_instance(task.task_id, map_index), run)
        if stored:
            self.refresh_from_db()

    @classmethod
    def of(cls, record: InstanceRecord, run: DagRun) -> Self:
        ti = cls.__new__(cls)
        ti._adopt(record, run)
        return ti

    def _adopt(self, record: InstanceRecord, run: DagRun) -> None:
        self.dag_run = run
        self.task: Any = run.dag.task_dict.get(record.task_id) if run.dag else None
        self.dag_id = record.dag_id
        self.run_id = record.run_id
        self.task_id = record.task_id
        self.map_index = record.map_index
        self.logical_date = self.execution_date = run.logical_date
        self.skips: list[str] = []
        """These are the ids of the tasks that this try has chosen to skip."""
        self._read(record)

    def _read(self, record: InstanceRecord) -> None:
        self.record = record
        self.state: TaskState | None = None if record.state is TaskState.NONE else record.state
        self.try_number = record.try_number
        self.max_tries = record.max_tries
        self.queued_dttm = record.queued_at
        self.start_date = record.start_date
        self.end_date = record.end_date
        self.first_start_date = record.first_start_date or record.start_date
        self.hostname = record.hostname
        self.note = record.note

    def __repr__(self) -> str:
        index = f" map_index={self.map_index}" if self.map_index >= 0 else ""
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    def __getattr__(self, name: str) -> Any:
        if name in _TASK_ATTRIBUTES:
            return getattr(self.task, _TASK_ATTRIBUTES[name], None)
        raise AttributeError(f"A task instance has no attribute {name!r}.")

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @property
    def id(self) -> Any:
        return self.record.id

    @property
    def job_id(self) -> str:
        return "/".join(map(str, self.record.key))

    @property
    def prev_attempted_tries(self) -> int:
        return self.try_number

    @property
    def next_try_number(self) -> int:
        return self.try_number + 1

    @property
    def duration(self) -> float | None:
        return (self.end_date - self.start_date).total_seconds() if self.start_date and self.end_date else None

    @property
    def is_premature(self) -> bool:
        """Tell whether the instance waits for a retry whose `retry_delay` has yet to pass."""
        is_waiting = self.state is TaskState.UP_FOR_RETRY
        return bool(is_waiting and self.end_date and utcnow() < self.end_date + self.task.retry_delay)

    @property
    def unixname(self) -> str:
        return getpass.getuser()

    @property
    def log_url(self) -> str:
        return log_url(settings(), TryKey(self.dag_id, self.run_id, self.task_id, self.map_index, self.try_number))

    mark_success_url = log_url

    def get_dagrun(self, session: object = None) -> DagRun:
        return self.dag_run

    def get_template_context(self, session: object = None) -> Context:
        if self.context is None:
            self.context = Context.of(self)
        return self.context

    def render_templates(self, context: Context | None = None) -> BaseOperator:
        task: BaseOperator = self.task
        task.render_template_fields(context or self.get_template_context())
        return task

    run = unsupported("ti.run() outside pytest", "dag.test() or `orch tasks test`")

    def refresh_from_db(self, session: object = None) -> None:
        if stored := self.dag_run.get_task_instance(self.task_id, map_index=self.map_index):
            self._read(stored.record)

    def current_state(self, session: object = None) -> TaskState | None:
        stored = self.dag_run.get_task_instance(self.task_id, map_index=self.map_index)
        return stored.state if stored else None

    def set_state(self, state: str | None, session: object = None) -> bool:
        """Mark the instance as success, failed or skipped, or clear it with None."""
        target = TaskState(state or TaskState.NONE)
        server().mark_task(self.dag_id, self.run_id, self.task_id, self.map_index, target)
        self._read(msgspec.structs.replace(self.record, state=target))
        return True

    def is_eligible_to_retry(self) -> bool:
        return self.try_number <= self.max_tries

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(
        self,
        state: str | None = None,
        logical_date: datetime | None = None,
        map_index: int = -1,
        session: object = None,
    ) -> TaskInstance | None:
        """Return this task's instance in the last earlier run. `state` is the run's, or in dialect 3 the instance's."""
        dag = self.dag_run.dag
        if dag is None or dag.dialect == 2:
            run = self.get_previous_dagrun(state)
            return run.get_task_instance(self.task_id) if run else None
        before = as_instant(logical_date) or self.dag_run.record.sort_date
        query = RunQuery(dag_ids=(self.dag_id,), before=before, newest_first=True, limit=_RUNS_AT_ONCE)
        while runs := server().find_runs(query):
            found = server().find_instances(query, (self.task_id,))
            fitting = {ti.run_id: ti for ti in found if ti.map_index == map_index and state in (None, ti.state)}
            for record in runs:
                if record.run_id in fitting:
                    return TaskInstance.of(fitting[record.run_id], DagRun(record, dag))
            query = msgspec.structs.replace(query, before=runs[-1].sort_date)
        return None

    previous_ti = property(get_previous_ti)

    @property
    def previous_ti_success(self) -> TaskInstance | None:
        return self.get_previous_ti(RunState.SUCCESS)

    def get_previous_execution_date(self, state: str | None = None, session: object = None) -> datetime | None:
        previous = self.get_previous_ti(state)
        return as_utc("date", previous.logical_date) if previous else None

    def get_previous_start_date(self, state: str | None = None, session: object = None) -> datetime | None:
        previous = self.get_previous_ti(state)
        return as_utc("date", previous.start_date) if previous else None

    def get_first_reschedule_date(self, context: Context) -> datetime | None:
        return self.first_start_date if self.reschedules else None

    @staticmethod
    def get_dag(dag_id: str) -> DagRecord:
        if record := server().get_dag(dag_id):
            return record
        raise DagNotFound(f"There is no DAG {dag_id!r}.")

    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> RunState:
        for run in DagRun.find(dag_id, run_id):
            return run.state
        raise DagRunNotFound(f"The DAG {dag_id!r} has no run {run_id!r}.")

    @staticmethod
    def get_dr_count(
        dag_id: str,
        logical_dates: list[datetime] | None = None,
        run_ids: list[str] | None = None,
        states: list[str] | None = None,
    ) -> int:
        return sum(not states or run.state in states for run in DagRun.find(dag_id, run_ids, logical_dates))

    @staticmethod
    def get_task_states(
        dag_id: str,
        map_index: int | None = None,
        task_ids: list[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: list[datetime] | None = None,
        run_ids: list[str] | None = None,
    ) -> dict[str, dict[str, TaskState | None]]:
        """Return the states by run id and task id. An instance of a mapped task stands as `task_0`."""
        if task_group_id is not None:
            dag = server().get_dag(dag_id)
            task_ids = [*(task_ids or ()), *(dag.groups.get(task_group_id, ()) if dag else ())]
        return {
            run.run_id: {
                ti.task_id if ti.map_index < 0 else f"{ti.task_id}_{ti.map_index}": ti.state
                for ti in run.instances_of(None if task_ids is None else tuple(task_ids))
                if map_index in (None, ti.map_index)
            }
            for run in DagRun.find(dag_id, run_ids, logical_dates)
        }

    @classmethod
    def get_ti_count(cls, dag_id: str, *, states: list[str] | None = None, **filters: Any) -> int:
        runs = cls.get_task_states(dag_id, **filters).values()
        return sum(not states or state in states for run in runs for state in run.values())


def unsaved_run(dag: DAG, date: datetime | None, run_id: str | None = None) -> RunRecord:
    """Make up the manual run for a date, so that a test has a context to render with."""
    moment = convert_to_utc(date or utcnow())
    start, end = map(plain_utc, dag.timetable.infer_manual_data_interval(run_after=moment))
    return RunRecord(
        id=0,
        dag_id=dag.dag_id,
        run_id=run_id or f"manual__{moment.isoformat()}",
        run_type=RunType.MANUAL,
        state=RunState.QUEUED,
        run_after=plain_utc(moment),
        logical_date=plain_utc(moment),
        data_interval_start=start,
        data_interval_end=end,
    )


def _run_types(only: str | None, external: bool | None, no_backfills: bool = False) -> tuple[RunType, ...] | None:
    types = tuple(
        each
        for each in RunType
        if only in (None, each) and external in (None, each in TRIGGERED_RUNS)
        if not (no_backfills and each is RunType.BACKFILL)
    )
    return None if len(types) == len(RunType) else types
