"""Going through the motions of a try, ahead of need. Nothing here reaches the server, a plugin or a policy.

In a keeper this fills the caches that its forks inherit: signatures, Jinja's lexer, the cron parser, specialised
bytecode. In a spare child it takes the page faults that follow a fork, which cost ten times what a short try does.
"""

import contextlib
import functools
import importlib.util
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.model.orders import RunTry
from orchestrator.model.records import InstanceRecord, RunRecord
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.operators.bash import BashOperator
from orchestrator.operators.empty import EmptyOperator
from orchestrator.operators.python import PythonOperator
from orchestrator.runtime import loader
from orchestrator.runtime.attempt import render_only, run_try
from orchestrator.sdk import policies, scope
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.instances import TaskInstance
from orchestrator.sdk.operator import BaseOperator

TIMES = 10
"""Python specialises code once it has run a few times, and in a child that would copy the pages that hold it."""

_DAY = datetime(2024, 1, 1, tzinfo=UTC)
_RUN = RunRecord(
    id=0,
    dag_id="rehearsal",
    run_id="rehearsal",
    run_type=RunType.SCHEDULED,
    state=RunState.RUNNING,
    run_after=_DAY,
    logical_date=_DAY,
    data_interval_start=_DAY,
    data_interval_end=_DAY,
)
_CAST = (DAG, BaseOperator, PythonOperator, TaskInstance)
_as_written: list[dict[str, object]] = []


def note_as_written() -> None:
    _as_written[:] = [dict(vars(actor)) for actor in _CAST]


def is_safe_to_rehearse() -> bool:
    """Not once a file or a library has patched our classes, since its code would take the rehearsal for a task."""
    return all(
        written.get(name) is member
        for actor, written in zip(_CAST, _as_written, strict=True)
        for name, member in vars(actor).items()
        if callable(member)
    )


def rehearse_as_keeper() -> None:
    with _unseen():
        for _ in range(TIMES):
            loader.load(Path(os.devnull))
            importlib.util.find_spec(policies.MODULE_NAME)  # Runs nothing, but lists each folder of `sys.path`.
            _define.cache_clear()
            _define().following_schedule(_DAY)
            render_only(_define(), _order("bash"))
            rehearse_as_spare()


def rehearse_as_spare() -> None:
    with _unseen():
        run_try(_define(), _order("call"), lambda outcome: None, on_rendered=lambda fields: None)


@functools.cache
def _define() -> DAG:
    with scope.fresh(), DAG("rehearsal", schedule="@daily", start_date=_DAY, default_args={"retries": 1}) as dag:
        call = PythonOperator(task_id="call", python_callable=lambda number: None, op_args=[1])
        call >> BashOperator(task_id="bash", bash_command="echo {{ ds }}") >> EmptyOperator(task_id="end")
    dag.validate()
    return dag


@functools.cache
def _order(task_id: str) -> RunTry:
    instance = InstanceRecord(dag_id=_RUN.dag_id, run_id=_RUN.run_id, task_id=task_id, state=TaskState.RUNNING)
    return RunTry(file="", run=_RUN, instance=instance)


@contextlib.contextmanager
def _unseen() -> Iterator[None]:
    before, scope.is_rehearsal = scope.is_rehearsal, True
    try:
        yield
    finally:
        scope.is_rehearsal = before
