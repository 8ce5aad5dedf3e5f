"""The DAGs, runs, task instances and XComs that a test makes up. They are stored as any others are."""

import os
from collections.abc import Mapping, ValuesView
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.errors import AlreadyExists
from orchestrator.files.discovery import source_of
from orchestrator.inprocess.home import real_database
from orchestrator.model.graph import Instance, RunGraph
from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import RunRecord
from orchestrator.model.runs import DagStatus
from orchestrator.model.states import UNFINISHED_RUN, RunState, TaskState
from orchestrator.runtime.dagbag import DagBag
from orchestrator.sdk import rpc
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import DagRunNotFound, InvalidArguments
from orchestrator.sdk.instances import DagRun, TaskInstance
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.to_spec import parse_dag
from orchestrator.store import dags, files, instances, runs, sealing, transitions
from orchestrator.testing.by_hand import push_in_a_try
from orchestrator.worker.backend.calls import RunCalls


def sync_to_db(dag: DAG, *ignored: Any, **options: Any) -> None:
    db = real_database()
    parsed = sealing.seal(db.cipher, parse_dag(dag))
    with db.write() as tx:
        version_id = files.save_version(tx, parsed.spec, *files.describe_source(source_of(Path(dag.fileloc))), utcnow())
        path = os.path.relpath(dag.fileloc, db.settings.dags_folder)
        files.put_dag(tx, path, parsed, version_id, pause_new=db.settings.core.dags_are_paused_at_creation)


def sync_bag(bag: DagBag, *ignored: Any, **options: Any) -> None:
    for dag in bag.dags.values():
        sync_to_db(dag)


def bulk_write_to_db(*args: Any, **named: Any) -> None:
    """The list of DAGs comes first in Airflow 2, and after a bundle's name and version in Airflow 3."""
    for dag in named.get("dags") or next(
        (each for each in args if isinstance(each, list | tuple | set | ValuesView)), ()
    ):
        sync_to_db(dag)


def create_dagrun(
    dag: DAG,
    state: str = RunState.RUNNING,
    execution_date: datetime | None = None,
    run_id: str | None = None,
    *,
    session: object = None,
    **fields: Any,
) -> DagRun:
    if not (run_id or execution_date or fields.get("logical_date") or fields.get("run_after")):
        raise InvalidArguments("create_dagrun() needs a run_id, or a run_type and a date.")
    if run_id and not execution_date and "logical_date" not in fields:
        execution_date = utcnow()
    sync_to_db(dag)
    run = DagRun(dag=dag, state=state, execution_date=execution_date, run_id=run_id, **fields)  # type: ignore[call-arg]
    try:
        return DagRun(_store_run(run), dag)
    except AlreadyExists as error:
        raise sa.exc.IntegrityError(None, None, error) from None


def store(thing: Any) -> None:
    """Store what a test has added to a session."""
    if isinstance(thing, DagRun):
        thing.record = _store_run(thing)
        thing.id = thing.record.id
    elif isinstance(thing, TaskInstance):
        state = TaskState(thing.state or TaskState.NONE)
        run_of(thing)
        set_instance_state(thing.dag_id, thing.run_id, thing.task_id, thing.map_index, state)
        thing.refresh_from_db()
    elif hasattr(thing, "is_paused"):
        _stored_dag(thing.dag_id)
        with real_database().write() as tx:
            dags.set_paused(tx, thing.dag_id, bool(thing.is_paused))
    elif hasattr(thing, "key"):
        raise InvalidArguments("Store an XCom with XCom.set() or ti.xcom_push(), not through a session.")


def xcom_push(ti: TaskInstance, key: str, value: Any, *ignored: Any, **options: Any) -> None:
    """Outside its try, the instance gets the line to the server that a callback of it would have."""
    if ti.is_current:
        return push_in_a_try(ti, key, value)
    db, run, outer = real_database(), run_of(ti), rpc.server()
    with db.write() as tx:
        pk = instance_in(tx, run.id, ti.task_id, ti.map_index).pk
    rpc.connect(RunCalls(db, run, pk))  # type: ignore[arg-type]
    ti.is_current = True
    try:
        return push_in_a_try(ti, key, value)
    finally:
        ti.is_current = False
        rpc.connect(outer)


def set_xcom(
    key: str,
    value: Any,
    task_id: str,
    dag_id: str,
    execution_date: datetime | None = None,
    session: object = None,
    *,
    run_id: str | None = None,
    map_index: int = -1,
) -> None:
    if not (found := DagRun.find(dag_id, run_id, execution_date) if run_id or execution_date else []):
        raise DagRunNotFound(f"The DAG {dag_id!r} has no run {run_id or execution_date}. Use dag.create_dagrun().")
    xcom_push(TaskInstance.of(found[0].record.blank_instance(task_id, map_index), found[0]), key, value)


def run_of(ti: TaskInstance) -> RunRecord:
    """Return the instance's run as it is stored. If the test has only imagined it so far, it is stored now."""
    if ti.task is not None and ti.task.has_dag():
        sync_to_db(ti.task.dag)
    with real_database().read() as tx:
        found = runs.find(tx, RunQuery(dag_ids=(ti.dag_id,), run_ids=(ti.run_id,)))
    ti.dag_run.record = found[0] if found else _store_run(ti.dag_run)
    return ti.dag_run.record


def instance_in(tx: Connection, run_pk: int, task_id: str, map_index: int) -> Instance:
    """The run gets the instance if it lacks it."""
    for each in instances.of_run(tx, run_pk):
        if (each.task_id, each.map_index) == (task_id, map_index):
            return each
    transitions.insert(tx, run_pk, [new := Instance(0, task_id, map_index)])
    return new


def set_instance_state(dag_id: str, run_id: str, task_id: str, map_index: int, state: TaskState) -> None:
    with real_database().write() as tx:
        put_state(tx, instance_in(tx, runs.get(tx, dag_id, run_id).id, task_id, map_index), state)


def put_state(tx: Connection, instance: Instance, state: TaskState) -> None:
    if instance.state is not state:
        transitions.save(tx, [(replace(instance, state=state), instance.state, None)], utcnow())
        instance.state = state


def set_run_state(dag_id: str, run_id: str, state: RunState) -> None:
    with real_database().write() as tx:
        _put_run_state(tx, runs.get(tx, dag_id, run_id), state)


def graph_of(tx: Connection, run_pk: int) -> RunGraph:
    """Load a run as the scheduler would. It takes on the DAG as the test has it by now."""
    (run,) = runs.statuses(tx, [run_pk])
    dag = dags.get(tx, run.dag_id)
    graph = runs.graph(tx, run_pk, dag.version_id, real_database().settings.core.max_map_length)
    if run.version_id != dag.version_id:
        runs.update(tx, [run], {"version_id": dag.version_id})
        graph.adopt(graph.plan.tasks_on(run.run_type, run.logical_date, dag.dates))
        transitions.insert(tx, run_pk, graph.take_created())
    return graph


def follow_up(tx: Connection, run_pk: int, also: tuple[TaskState, ...] = ()) -> None:
    """Of all that the scheduler would do next, store what Airflow does without one: expand maps, and skip branches.

    Moves into the states of `also` are stored too.
    """
    graph = graph_of(tx, run_pk)
    indexes = {each: each.map_index for each in graph}
    graph.settle()
    moves = []
    for each, before in graph.moved.items():
        if each in indexes and (each.state in also or (each.state is TaskState.SKIPPED and graph.ruled_out_by(each))):
            moves.append((each, before, None))
        elif each.map_index != indexes.get(each, each.map_index):
            moves.append((replace(each, state=before), before, None))
    transitions.save(tx, moves, utcnow())
    if new := graph.take_created():
        transitions.insert(tx, run_pk, new)


def _stored_dag(dag_id: str) -> DagStatus:
    """A test may store a run of a DAG that it has not shown us. That DAG has no tasks until it does."""
    with real_database().read() as tx:
        if status := dags.find(tx, dag_id):
            return status
    sync_to_db(DAG(dag_id, schedule=None))
    return _stored_dag(dag_id)


def _store_run(run: DagRun) -> RunRecord:
    record, dag = run.record, _stored_dag(run.dag_id)
    start, end = record.data_interval_start, record.data_interval_end
    conf: Mapping[str, Any] = run.conf or {}
    with real_database().write() as tx:
        if runs.existing(tx, run.dag_id, run.run_id, record.logical_date):
            raise AlreadyExists(f"{run.dag_id} already has a run with the id {run.run_id!r}, or with its date.")
        run_pk = runs.create(
            tx,
            dag,
            record.run_type,
            utcnow(),
            run_after=record.run_after,
            logical_date=record.logical_date,
            interval=(start, end) if start and end else None,
            run_id=run.run_id,
            conf=encode(conf),
            note=run.note,
        )
        _put_run_state(tx, replace(record, id=run_pk), RunState(run.state))
        follow_up(tx, run_pk)
        return runs.record(tx, run_pk)


def _put_run_state(tx: Connection, run: RunRecord, state: RunState) -> None:
    started = run.start_date or (None if state is RunState.QUEUED else utcnow())
    ended = None if state in UNFINISHED_RUN else run.end_date or utcnow()
    runs.update(tx, runs.statuses(tx, [run.id]), {"state": state, "start_date": started, "end_date": ended})
