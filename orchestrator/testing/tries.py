"""`ti.run()` and its kin: the test says what runs, and the try is claimed, run and recorded as any other."""

import logging
import secrets
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.inprocess.home import real_database, serving
from orchestrator.inprocess.run import as_worker, record_quietly, run_as_test
from orchestrator.model.graph import Instance
from orchestrator.model.orders import DagCallback
from orchestrator.model.outcomes import Outcome
from orchestrator.model.records import RunRecord
from orchestrator.model.rules import RUN
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.runtime.attempt import run_try
from orchestrator.runtime.callbacks import run_dag_callback
from orchestrator.sdk.arguments import as_utc, plain_utc
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import AirflowException
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.scope import running_contexts
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.timetables import DagRunInfo
from orchestrator.store import jobs, tries
from orchestrator.store.tries import LiveTry, Ticket
from orchestrator.testing import history
from orchestrator.testing.stand_ins import BackfillUnfinished
from orchestrator.worker.backend import orders
from orchestrator.worker.backend.calls import TryCalls
from orchestrator.worker.backend.map_items import MapItems

log = logging.getLogger("airflow.task")

_BETWEEN_TRIES = (TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE)
_RUNNABLE = (TaskState.NONE, TaskState.SCHEDULED, TaskState.QUEUED, *_BETWEEN_TRIES)


def run_instance(
    ti: TaskInstance,
    verbose: bool = True,
    ignore_all_deps: bool = False,
    ignore_depends_on_past: bool = False,
    wait_for_past_depends_before_skipping: bool = False,
    ignore_task_deps: bool = False,
    ignore_ti_state: bool = False,
    mark_success: bool = False,
    test_mode: bool = False,
    job_id: object = None,
    pool: str | None = None,
    session: object = None,
    raise_on_defer: bool = False,
) -> None:
    """Make one try, and raise the error that fails it. If the instance is not ready, only log why."""
    if ti.task is None:
        raise AirflowException(f"The instance of {ti.task_id!r} has no task to run. Set `ti.task` first.")
    db, dag, run = real_database(), ti.task.dag, history.run_of(ti)
    with as_worker(db) as me:
        with db.write() as tx:
            history.follow_up(tx, run.id)
            instance = history.instance_in(tx, run.id, ti.task_id, ti.map_index)
            in_the_way = not ignore_all_deps and (
                _own_obstacle(instance, ignore_ti_state or test_mode)
                or (not ignore_task_deps and _upstream_obstacle(tx, run, instance))
            )
            claimed = [] if in_the_way else tries.claim(tx, [_queue(tx, instance)], me.id, me.hostname, utcnow())
        try:
            for live in claimed:
                _try(ti, dag, live, mark_success, test_mode)
        finally:
            ti.refresh_from_db()
    if in_the_way:
        log.info("Dependencies not met for %r: %s", ti, in_the_way)


def run_regardless(ti: TaskInstance, mark_success: bool = False, test_mode: bool = False, **ignored: Any) -> None:
    run_instance(ti, ignore_all_deps=True, mark_success=mark_success, test_mode=test_mode)


def run_task(
    task: BaseOperator,
    start_date: datetime | None = None,
    end_date: datetime | None = None,
    ignore_first_depends_on_past: bool = True,
    wait_for_past_depends_before_skipping: bool = False,
    ignore_ti_state: bool = False,
    mark_success: bool = False,
    test_mode: bool = False,
    session: object = None,
) -> None:
    """Run the task for each date of its schedule in the range, in the run that has that date, or in a new one."""
    for info in _between(task.dag, start_date or task.start_date, end_date or task.end_date):
        run = task.dag.get_dagrun(info.logical_date) or history.create_dagrun(
            task.dag, execution_date=info.logical_date, data_interval=info.data_interval
        )
        ti = TaskInstance(task, run_id=run.run_id)
        run_instance(ti, ignore_ti_state=ignore_ti_state, mark_success=mark_success, test_mode=test_mode)


def run_dag(
    dag: DAG,
    start_date: datetime | None = None,
    end_date: datetime | None = None,
    mark_success: bool = False,
    *,
    conf: dict[str, Any] | None = None,
    **about_executors: Any,
) -> None:
    """Backfill the range, one `dag.test()` after another."""
    for info in _between(dag, start_date, end_date or dag.end_date):
        start, end = map(plain_utc, info.data_interval or (info.run_after, info.run_after))
        run = run_as_test(dag, start, (start, end), conf, RunType.BACKFILL, ".*" if mark_success else None)
        if run.state is RunState.FAILED:
            failed = ", ".join(ti.task_id for ti in run.get_task_instances(TaskState.FAILED))
            raise BackfillUnfinished(f"Some task instances failed in {run.run_id}: {failed}.")


def update_state(run: DagRun, session: object = None, execute_callbacks: bool = True) -> tuple[list[Any], None]:
    """End the run if its tasks have ended, and return the instances that could run next."""
    with real_database().write() as tx:
        history.follow_up(tx, run.id, also=(TaskState.SKIPPED, TaskState.UPSTREAM_FAILED))
        graph = history.graph_of(tx, run.id)
    ready = {
        (each.task_id, each.map_index) for each in graph if each.state is TaskState.NONE and graph.assess(each) is RUN
    }
    run.set_state(graph.verdict or RunState.RUNNING)
    if graph.verdict and execute_callbacks and run.dag:
        reason = "success" if graph.verdict is RunState.SUCCESS else "task_failure"
        run_dag_callback(run.dag, DagCallback(run=run.record, reason=reason))
    return [ti for ti in run.get_task_instances() if (ti.task_id, ti.map_index) in ready], None


def _between(dag: DAG, start: datetime | None, end: datetime | None) -> list[DagRunInfo]:
    """A start that is not on the schedule gets an interval of its own, up to the first date that is."""
    first = as_utc("start_date", start) or dag.time_restriction.earliest
    last = as_utc("end_date", end or utcnow())
    if first is None or last is None:
        raise AirflowException(f"The DAG {dag.dag_id!r} has no start_date, so one must be given.")
    if dag.timetable.partitioned:
        raise AirflowException(f"The DAG {dag.dag_id!r} is partitioned, so it has no logical dates. Use dag.test().")
    infos = list(dag.iter_dagrun_infos_between(first, last))
    if infos and infos[0].logical_date == first:
        return infos
    return [DagRunInfo.interval(first, (infos[0].logical_date or last) if infos else max(first, last)), *infos]


def _own_obstacle(instance: Instance, ignore_state: bool) -> str | None:
    if instance.state not in _RUNNABLE and not ignore_state:
        return f"Its state is {instance.state}. Clear it, or pass ignore_ti_state=True."
    if instance.state in _BETWEEN_TRIES and instance.due_at and instance.due_at > utcnow():
        return f"It is {instance.state} until {instance.due_at.isoformat()}."
    return None


def _upstream_obstacle(tx: Connection, run: RunRecord, instance: Instance) -> str | None:
    is_ready = history.graph_of(tx, run.id).assess(instance) is RUN
    return None if is_ready else "The tasks upstream do not let it run. Run them, or pass ignore_task_deps=True."


def _queue(tx: Connection, instance: Instance) -> Ticket:
    if instance.state not in _RUNNABLE:
        history.put_state(tx, instance, TaskState.NONE)
    history.put_state(tx, instance, TaskState.SCHEDULED)
    instance.token = secrets.token_hex(8)
    history.put_state(tx, instance, TaskState.QUEUED)
    return Ticket(instance.pk, instance.token)


def _try(ti: TaskInstance, dag: DAG, live: LiveTry, only_mark: bool, test_mode: bool) -> None:
    db, errors = real_database(), list[BaseException]()
    # What the test has set on its own `dag_run` counts, as it does where that object is the stored row.
    live = replace(live, run=replace(live.run, conf=encode(ti.dag_run.conf or {})))

    def finish(outcome: Outcome) -> TaskState | None:
        if not only_mark:
            ti.task = running_contexts[-1]["task"]  # It is the copy that has been rendered.
        with db.write() as tx:
            state = record_quietly(db, tx, live, outcome)
            jobs.take_for_run(tx, live.run.dag_id, live.run.run_id)  # Nothing would run a trigger.
            history.follow_up(tx, live.run.id)
        return state

    with serving(TryCalls(db, live, MapItems())):
        if only_mark:
            finish(Outcome(kind="success"))
        else:
            run_try(dag, replace(orders.for_try(db, live), test_mode=test_mode), finish, post_mortem=errors.append)
    for error in errors:
        raise error
