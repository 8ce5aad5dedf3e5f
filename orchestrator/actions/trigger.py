"""Starting a run by hand."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from sqlalchemy import Connection

from orchestrator.actions.clear import clear_within
from orchestrator.actions.notes import checked_note
from orchestrator.actions.partitions import date_for_key
from orchestrator.actions.races import retries_lost_races
from orchestrator.actions.selection import Selection
from orchestrator.clock import YEARS, utcnow
from orchestrator.errors import AlreadyExists, UserError, blaming
from orchestrator.model import values
from orchestrator.model.params import check_params
from orchestrator.model.protocol import NewRun
from orchestrator.model.records import RunRecord
from orchestrator.model.roles import Role
from orchestrator.model.runs import DagStatus, check_run_id, check_run_type, run_id_for
from orchestrator.model.spec import DagSpec
from orchestrator.model.states import RunType
from orchestrator.model.timetables import Custom
from orchestrator.parsing.timetables import name_run
from orchestrator.queries.principal import Principal
from orchestrator.store import audit, dags, inbox, runs

MAX_CONF_BYTES = 2**20


@retries_lost_races
def trigger(
    who: Principal,
    new: NewRun,
    *,
    interval: tuple[datetime, datetime] | None = None,
    run_type: RunType = RunType.MANUAL,
) -> RunRecord:
    """`interval` replaces the data interval that the DAG's timetable would infer."""
    create = prepare_trigger(who, new, interval=interval, run_type=run_type)
    with who.write(Role.USER, dag_id=new.dag_id) as tx:
        return create(tx)


def prepare_trigger(
    who: Principal,
    new: NewRun,
    *,
    interval: tuple[datetime, datetime] | None = None,
    run_type: RunType = RunType.MANUAL,
    parent: RunRecord | None = None,
) -> Callable[[Connection], RunRecord]:
    """Checks the request, which may be slow, and returns the write that carries it out.

    As in Airflow, a timetable's `generate_run_id` names the runs that people trigger, and not those of tasks.
    `parent` is the run of the task that asks.
    """
    with who.read(Role.USER, dag_id=new.dag_id) as tx:
        dag, spec = runnable_dag(tx, new.dag_id)
    by_person = run_type is not RunType.OPERATOR_TRIGGERED
    check_run_type(spec, run_type)
    with blaming("conf"):
        check_conf(spec, new.conf)
    if new.logical_date:
        with blaming("logical_date"):
            check_logical_date(new.logical_date)
    if new.run_after:
        check_logical_date(new.run_after, "run_after")
    if not by_person and spec.dialect == 2 and spec.allows(RunType.MANUAL):
        run_type = RunType.MANUAL  # Airflow 2 has no type for the runs that tasks start.
    note, now = checked_note(new.note), utcnow()
    if interval and interval[0] > interval[1]:
        raise UserError("The data interval starts after its end.")
    with blaming("run_id"):
        own_id = _checked_id(new.run_id) if new.run_id else None
    asked_date = new.logical_date and new.logical_date.astimezone(UTC)
    earliest = new.run_after.astimezone(UTC) if new.run_after else now
    is_dated_now = asked_date is None and (spec.dialect == 2 or new.needs_date)
    key = new.partition_key
    ask_child = cache(
        partial(name_run, who.db, dag, now if is_dated_now else asked_date, max(earliest, asked_date or earliest), key)
    )
    with blaming("partition_key"):
        partition_date = None if key is None else date_for_key(spec, key, ask_child)
    if not own_id and by_person and isinstance(spec.timetable, Custom) and spec.timetable.names_runs:
        own_id = ask_child().run_id

    def create(tx: Connection) -> RunRecord:
        logical_date = _free_date(tx, dag.dag_id, now) if is_dated_now else asked_date
        run_after = max(earliest, logical_date or earliest)
        # As in Airflow 3, a task's run is named for the time that it gave, with the prefix of a manual run.
        named_for = run_after if by_person or new.run_after else logical_date or run_after
        run_id = own_id or run_id_for(run_type if by_person else RunType.MANUAL, spec.dialect, logical_date, named_for)
        if new.run_after and not own_id and not logical_date:
            run_id += f"_{secrets.token_hex(4)}"  # Several runs may wait for the same time.
        covered = interval
        if not covered and logical_date and not isinstance(spec.timetable, Custom):
            covered = spec.timetable.manual_interval(earliest if new.run_after and not by_person else logical_date)
        if run_pk := runs.existing(tx, dag.dag_id, run_id, logical_date):
            return _reuse(who, tx, runs.record(tx, run_pk), new)
        run_pk = runs.create(
            tx,
            dag,
            run_type,
            now,
            run_after=run_after,
            logical_date=logical_date,
            interval=covered,
            run_id=run_id,
            conf=new.conf,
            note=note,
            partition_key=key,
            partition_date=partition_date,
            triggering_user=who.name if by_person else parent and parent.triggering_user,
        )
        inbox.post(tx, "dag", [dag.dag_id])
        audit.record(tx, who.name, "trigger", dag.dag_id, run_id)
        return runs.record(tx, run_pk)

    return create


def runnable_dag(tx: Connection, dag_id: str) -> tuple[DagStatus, DagSpec]:
    dag = dags.get(tx, dag_id)
    if not dag.is_active:
        raise UserError(f"{dag_id} cannot run, because no file defines it any more. It was in {dag.file}.")
    return dag, dags.plan(tx, dag.version_id).spec


def check_conf(spec: DagSpec, conf: str) -> None:
    """`conf` is encoded by `model.values`, so its length is its size."""
    if len(conf) > MAX_CONF_BYTES:
        raise UserError(f"The conf has {len(conf):,} bytes, and the limit is {MAX_CONF_BYTES >> 20} MB.")
    decoded = values.loads(conf)
    if not isinstance(decoded, dict):
        raise UserError(f'The conf must be an object, such as {{"key": "value"}}, not {type(decoded).__name__}.')
    check_params(spec.params, decoded)


def check_logical_date(date: datetime, what: str = "logical date") -> None:
    if date.year not in YEARS:
        raise UserError(f"{date.isoformat()} cannot be a {what}: use a year from {YEARS[0]} to {YEARS[-1]}.")


def _free_date(tx: Connection, dag_id: str, date: datetime) -> datetime:
    """Two tasks that trigger side by side can read the same microsecond."""
    while runs.existing(tx, dag_id, "", date):
        date += timedelta(microseconds=1)
    return date


def _checked_id(run_id: str) -> str:
    check_run_id(run_id)
    for run_type in RunType:
        if run_type is not RunType.MANUAL and run_id.startswith(f"{run_type}__"):
            raise UserError(f"{run_id!r} cannot be a run id: ids that start with {run_type}__ are for {run_type} runs.")
    return run_id


def _reuse(who: Principal, tx: Connection, run: RunRecord, new: NewRun) -> RunRecord:
    """As in Airflow, a run that is reset keeps its conf."""
    if not new.reset_existing:
        clash = f" for {run.logical_date.isoformat()}" if run.logical_date and run.run_id != new.run_id else ""
        error = AlreadyExists(f"{run.dag_id} already has the run {run.run_id}{clash}. Clear it to run it again.")
        raise error.at("logical_date" if clash else "run_id")
    clear_within(who, tx, Selection(dag_id=run.dag_id, run_ids=(run.run_id,)))
    return runs.record(tx, run.id)
