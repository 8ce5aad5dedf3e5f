"""Runs and task instances that a test builds with Airflow's constructors. They need no database until they are used."""

from datetime import datetime
from typing import Any

from orchestrator.model.records import InstanceRecord, RunRecord
from orchestrator.model.runs import run_id_for
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.sdk.arguments import as_instant, plain_utc
from orchestrator.sdk.context import Context
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.schedule import DagRunType
from orchestrator.sdk.timezone import convert_to_utc, utcnow

_run_from_record, _instance_of_task = DagRun.__init__, TaskInstance.__init__
_context_of = TaskInstance.get_template_context
push_in_a_try = TaskInstance.xcom_push
_COMPARED = (
    *("task_id", "dag_id", "owner", "email", "retries", "retry_delay", "start_date", "end_date", "depends_on_past"),
    *("trigger_rule", "pool", "queue", "priority_weight", "execution_timeout", "do_xcom_push"),
)


def init_run(run: DagRun, *args: Any, **fields: Any) -> None:
    if args and isinstance(args[0], RunRecord):
        _run_from_record(run, *args, **fields)
    else:
        _make_up(run, *args, **fields)


def init_instance(
    ti: TaskInstance,
    task: BaseOperator,
    execution_date: datetime | None = None,
    run_id: str | None = None,
    state: str | None = None,
    map_index: int = -1,
    dag_version_id: object = None,
) -> None:
    """The task may be in no DAG, or be a mock."""
    if isinstance(task.get_dag(), DAG):
        _instance_of_task(ti, task, execution_date, run_id, map_index=map_index)
    else:
        dag = DAG("adhoc_airflow", schedule=None)
        run = DagRun(dag=dag, run_id=run_id, execution_date=execution_date or utcnow())  # type: ignore[call-arg]
        key: dict[str, Any] = {"dag_id": task.dag_id, "run_id": run.run_id, "task_id": task.task_id}
        ti._adopt(InstanceRecord(**key, map_index=map_index, state=TaskState.NONE), run)
    ti.task = task
    vars(ti).update(dag_version_id=dag_version_id, **({"state": TaskState(state)} if state else {}))


def get_template_context(ti: TaskInstance, *ignored: Any, **options: Any) -> Context:
    """Outside its try, an instance gives a new context each time, from the run and task that the test has set."""
    if not ti.is_current:
        ti.context = None
        if isinstance(ti.dag_run, DagRun) and ti.dag_run.dag is None and ti.task is not None:
            ti.dag_run.dag = ti.task.get_dag()
    return _context_of(ti)


def instance_from_fields(
    task: BaseOperator, run_id: str = "", map_index: int = -1, _ti_context_from_server: Any = None, **fields: Any
) -> TaskInstance:
    """Airflow 3's `RuntimeTaskInstance.model_construct`, which is how its users get a context without a server."""
    ti = TaskInstance(task, run_id=run_id, map_index=map_index)
    if (run := getattr(_ti_context_from_server, "dag_run", None)) is not None:
        own = run if isinstance(run, DagRun) else DagRun(**vars(run))
        ti._adopt(ti.record, own)
        ti.task = task
    vars(ti).update({name: fields[name] for name in fields.keys() & vars(ti).keys()})
    return ti


def same_task(task: BaseOperator, other: object) -> bool:
    """Airflow compares two operators by their class, their ids and the arguments that all operators have."""
    return task is other or (
        type(task) is type(other) and all(getattr(task, name, None) == getattr(other, name, None) for name in _COMPARED)
    )


def refresh_from_task(ti: TaskInstance, task: BaseOperator, pool_override: str | None = None) -> None:
    ti.task = task


def refresh_run(run: DagRun, session: object = None) -> None:
    for stored in DagRun.find(run.dag_id, run.run_id):
        _run_from_record(run, stored.record, run.dag)


def generate_run_id(
    run_type: str, execution_date: datetime | None = None, *, logical_date: Any = None, run_after: Any = None
) -> str:
    return run_id_for(RunType(run_type), 2, execution_date or logical_date, run_after)


def _make_up(
    run: DagRun,
    dag_id: str = "",
    run_id: str | None = None,
    *,
    dag: DAG | None = None,
    execution_date: datetime | None = None,
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
    data_interval: tuple[datetime, datetime] | None = None,
    run_type: str | None = None,
    state: str | None = None,
    start_date: datetime | None = None,
    conf: dict[str, Any] | None = None,
    **others: Any,
) -> None:
    """Airflow's other fields, such as `triggered_by`, become plain attributes."""
    date = as_instant(logical_date or execution_date)
    due = as_instant(run_after) or date or plain_utc(utcnow())
    kind = RunType(run_type or DagRunType.from_run_id(run_id or ""))
    if dag and date and not data_interval:
        data_interval = dag.timetable.infer_manual_data_interval(run_after=convert_to_utc(date))
    start, end = map(as_instant, data_interval or (date, date))
    record = RunRecord(
        id=0,
        dag_id=dag.dag_id if dag else dag_id,
        run_id=run_id or run_id_for(kind, 2, date, due),
        run_type=kind,
        state=RunState(state or RunState.QUEUED),
        run_after=due,
        logical_date=date,
        data_interval_start=start,
        data_interval_end=end,
        start_date=as_instant(start_date),
        conf="{ }",  # Params skip a conf that is exactly `{}`, and the test may yet fill this one.
    )
    _run_from_record(run, record, dag)
    vars(run).update(others, conf=conf or {})
