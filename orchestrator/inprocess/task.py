"""Runs or renders one task on its own. That reads the database, and leaves no trace there."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from orchestrator.airflow_options.review import refuse_lacking
from orchestrator.clock import utcnow
from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.files import modules
from orchestrator.inprocess.home import debug, real_database, serving
from orchestrator.model import retries
from orchestrator.model.code import CodeRef
from orchestrator.model.orders import RunTry, TriggerOrder
from orchestrator.model.outcomes import Deferral, Outcome, Resume, TriggerReport
from orchestrator.model.protocol import RunQuery, XComQuery
from orchestrator.model.records import RunRecord, XComRecord
from orchestrator.model.spec import TaskSpec
from orchestrator.model.states import RunState, TaskState
from orchestrator.model.stored_state import StateScope
from orchestrator.runtime.attempt import render_only, run_try
from orchestrator.runtime.triggers import watch
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import unsaved_run
from orchestrator.sdk.serialization import decode, encode
from orchestrator.sdk.to_spec import parse_dag
from orchestrator.store import runs
from orchestrator.worker.backend.calls import RunCalls


class _TracelessCalls(RunCalls):
    def __init__(self, order: RunTry) -> None:
        super().__init__(real_database(), order.run, team=modules.own_team())
        self._me = order.instance
        self._pushed: dict[str, str] = {}
        self._state: dict[Hashable, dict[str | None, str | None]] = defaultdict(dict)
        """These changes hide what is stored. The key None says that all of that has been cleared."""

    def get_state(self, scope: StateScope, key: str) -> str | None:
        changes = self._changes_of(scope)
        return changes.get(key) if key in changes or None in changes else super().get_state(scope, key)

    def set_state(self, scope: StateScope, key: str, value: str, expires_at: datetime | None) -> None:
        self._changes_of(scope)[key] = value

    def delete_state(self, scope: StateScope, key: str | None) -> None:
        if key is None:
            self._changes_of(scope).clear()
        self._changes_of(scope)[key] = None

    def _changes_of(self, scope: StateScope) -> dict[str | None, str | None]:
        return self._state[scope.instance or str(scope.asset)]

    def push_xcom(self, key: str, value: str) -> None:
        self._pushed[key] = value

    def pull_xcoms(self, query: XComQuery) -> list[XComRecord]:
        me = self._me
        if query.key in self._pushed and query.dag_id == me.dag_id and query.task_ids in (None, (me.task_id,)):
            return [XComRecord(me.run_id, me.task_id, me.map_index, query.key, self._pushed[query.key])]
        return super().pull_xcoms(query)


def test_task(
    dag: DAG,
    task_id: str,
    run: RunRecord | datetime | None = None,
    map_index: int = -1,
    params: Mapping[str, Any] | None = None,
    post_mortem: bool = False,
) -> TaskState:
    refuse_lacking(settings())
    order = _order(dag, task_id, run, map_index, params)
    outcomes: list[Outcome] = []

    def finish(outcome: Outcome) -> TaskState:
        outcomes.append(outcome)
        return retries.state_after(outcome, order.instance)

    with serving(_TracelessCalls(order)):
        while True:
            run_try(dag, order, finish, post_mortem=debug if post_mortem else None)
            outcome = outcomes.pop()
            if outcome.deferral:
                order = replace(order, resume=_wait_for(outcome.deferral, order))
            elif outcome.reschedule_at:
                time.sleep(_seconds_until(outcome.reschedule_at))
                order = replace(order, resume=None, reschedules=order.reschedules + 1)
            else:
                return retries.state_after(outcome, order.instance)


def render_task(dag: DAG, task_id: str, run: RunRecord | datetime | None = None, map_index: int = -1) -> dict[str, Any]:
    order = _order(dag, task_id, run, map_index, None)
    with serving(_TracelessCalls(order)):
        return render_only(dag, order)


def _wait_for(deferral: Deferral, order: RunTry) -> Resume:
    """With nothing else to run, this process runs the trigger itself, or sleeps."""
    until = min(filter(None, (deferral.until, order.deadline)), default=None)
    if deferral.trigger is None:
        time.sleep(_seconds_until(until or utcnow()))
        return deferral.resume
    trigger = TriggerOrder(job_id=0, code=order.code, trigger=deferral.trigger, instance=order.instance)
    reports: list[TriggerReport] = []
    with contextlib.suppress(TimeoutError):
        asyncio.run(asyncio.wait_for(watch(trigger, reports.append), _seconds_until(until) if until else None))
    return deferral.resume.after(reports[0]) if reports else replace(deferral.resume, timed_out=True)


def _seconds_until(moment: datetime) -> float:
    return max(0, (moment - utcnow()).total_seconds())


def _order(
    dag: DAG, task_id: str, named: RunRecord | datetime | None, map_index: int, params: Mapping[str, Any] | None
) -> RunTry:
    dag.get_task(task_id)
    task = next(task for task in parse_dag(dag).spec.tasks if task.task_id == task_id)
    _check_index(task, map_index)
    run, now = named if isinstance(named, RunRecord) else _run_at(dag, named), utcnow()
    blank = run.blank_instance(task_id, map_index)
    return RunTry(
        code=CodeRef(path=dag.fileloc),
        run=replace(run, conf=encode({**decode(run.conf), **params})) if params else run,
        instance=replace(blank, state=TaskState.RUNNING, try_number=1, start_date=now, first_start_date=now),
        deadline=now + task.execution_timeout if task.execution_timeout else None,
        callbacks=task.callbacks,
        test_mode=True,
    )


def _check_index(task: TaskSpec, map_index: int) -> None:
    if task.expansion and map_index < 0:
        raise UserError(f"{task.task_id} is mapped: choose one of its instances with --map-index.")
    if not task.expansion and map_index >= 0:
        raise UserError(f"{task.task_id} is not mapped, so it has no index {map_index}.")


def _run_at(dag: DAG, logical_date: datetime | None) -> RunRecord:
    """Return the real run for that date, with its conf and XComs, or make one up."""
    unsaved = unsaved_run(dag, logical_date)
    with real_database().read() as tx:
        found = runs.find(tx, RunQuery(dag_ids=(dag.dag_id,), logical_dates=(unsaved.sort_date,)))
    return found[0] if found else replace(unsaved, state=RunState.RUNNING, start_date=utcnow())
