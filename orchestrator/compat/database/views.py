"""Each of Airflow's tables, as a query on orch's own."""

from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from orchestrator.compat.database import columns
from orchestrator.compat.database.columns import String, Time
from orchestrator.config import settings
from orchestrator.model.code import BUNDLE
from orchestrator.model.spec import DEFAULT_POOL, DEFAULT_QUEUE
from orchestrator.model.states import TRIGGERED_RUNS
from orchestrator.model.teams import NO_TEAM
from orchestrator.store import schema
from orchestrator.store.vendors import SecondsBetween

View = sa.Select[Any]

FROM_THE_SPEC = ("operator", "pool", "pool_slots", "queue", "max_tries")
"""These columns of `task_instance` cost a reading of the DAG's spec, so only a query that names them gets them."""
ABSENT = {
    "serialized_dag": "Load the DAGs with DagBag, or use `orch dags details` and `orch tasks list`.",
    "sla_miss": "Give the DAG an `sla_miss_callback`.",
    "task_reschedule": "Each poke is in the task's log.",
}
"""orch has no data for these tables. Each comes with advice on what to do without it."""

_run, _ti, _try = schema.dag_run.alias("r"), schema.task_instance.alias("ti"), schema.task_try.alias("tt")
_dag, _file, _version = schema.dag.alias("d"), schema.dag_file.alias("f"), schema.dag_version.alias("v")
_INSTANCES = _ti.join(_run, _run.c.id == _ti.c.run_pk)
_TRIES = _INSTANCES.join(_try, _try.c.instance_pk == _ti.c.id)


def _view(source: Any, *same: Any, **named: Any) -> View:
    """A named column is an expression, or one with its type."""
    chosen = []
    for name, given in ({column.name: column for column in same} | named).items():
        expression, kind = given if isinstance(given, tuple) else (given, _airflows_type(given.type))
        chosen.append(sa.type_coerce(expression, kind).label(name))
    return sa.select(*chosen).select_from(source)


def _airflows_type(kind: Any) -> Any:
    stored = getattr(kind, "impl_instance", kind)
    return Time() if isinstance(stored, sa.DateTime) else String() if isinstance(stored, sa.String) else kind


def _of(table: Any, names: str) -> list[Any]:
    return [table.c[name] for name in names.split()]


def _text(text: str) -> sa.ColumnElement[str]:
    return sa.literal(text, sa.String())


def _path(file: Any) -> Any:
    """A clean-up DAG deletes each DAG whose file is not at this path, so a team's must be its real one."""
    teams_folder = sa.case((_file.c.team != NO_TEAM, _file.c.folder))
    return (
        sa.func.coalesce(teams_folder, _text(str(settings().dags_folder)), type_=sa.String()).concat("/").concat(file)
    )


_DATES = {"execution_date": _run.c.logical_date, "logical_date": _run.c.logical_date}
_KEY = (*_of(_run, "dag_id run_id"), *_of(_ti, "task_id map_index"))


def dag_run(dialect: str) -> View:
    same = "id dag_id run_id run_type state data_interval_start data_interval_end run_after queued_at start_date"
    is_manual = sa.case(
        (sa.type_coerce(_run.c.run_type, sa.String).in_(sorted(map(str, TRIGGERED_RUNS))), sa.true()), else_=sa.false()
    )
    conf = (_run.c.conf, columns.VALUE)
    return _view(_run, *_of(_run, f"{same} end_date note"), **_DATES, conf=conf, external_trigger=is_manual)


def task_instance(dialect: str) -> View:
    def of_task(field: str, default: Any) -> Any:
        found = columns.task_field(dialect, field)
        if isinstance(default, int):
            return sa.func.coalesce(sa.cast(found, sa.Integer), default), sa.Integer()
        return sa.func.coalesce(found, _text(default)), String()

    latest_try = sa.and_(_try.c.instance_pk == _ti.c.id, _try.c.try_number == _ti.c.try_number)
    return _view(
        _INSTANCES.join(_version, _version.c.id == _run.c.version_id).outerjoin(_try, latest_try),
        *(*_KEY, *_of(_ti, "try_number start_date end_date note"), _try.c.hostname),
        **_DATES,
        state=(sa.func.nullif(_ti.c.state, _text("none")), String()),
        queued_dttm=_ti.c.queued_at,
        duration=SecondsBetween(_ti.c.start_date, _ti.c.end_date),
        operator=(columns.task_field(dialect, "operator"), String()),
        pool=of_task("pool", DEFAULT_POOL),
        pool_slots=of_task("pool_slots", 1),
        queue=of_task("queue", DEFAULT_QUEUE),
        max_tries=_ti.c.tries_before_clear + of_task("retries", 0)[0],
    )


def task_fail(dialect: str) -> View:
    duration = SecondsBetween(_try.c.start_date, _try.c.end_date)
    view = _view(_TRIES, *_KEY, *_of(_try, "try_number start_date end_date"), **_DATES, duration=duration)
    return view.where(sa.type_coerce(_try.c.state, sa.String).in_(("failed", "up_for_retry")))


def rendered_task_instance_fields(dialect: str) -> View:
    view = _view(_TRIES, *_KEY, **_DATES, rendered_fields=(_try.c.rendered, columns.JSON))
    return view.where(_try.c.try_number == _ti.c.try_number, _try.c.rendered.is_not(None))


def xcom(dialect: str) -> View:
    own = schema.xcom.alias("x")
    source = _INSTANCES.join(own, own.c.instance_pk == _ti.c.id)
    value = (own.c.value, columns.VALUE)
    return _view(source, *_KEY, own.c.key, **_DATES, value=value, timestamp=own.c.created_at, dag_run_id=_run.c.id)


def dag(dialect: str) -> View:
    owners: Any = _dag.c.owners
    for written, shown in (('","', ", "), ('["', ""), ('"]', ""), ("[]", "")):
        owners = sa.func.replace(owners, _text(written), _text(shown))
    return _view(
        _dag.outerjoin(_file, (_file.c.team == _dag.c.team) & (_file.c.path == _dag.c.file)),
        *_of(_dag, "dag_id is_paused is_active description"),
        is_stale=(sa.case((_dag.c.is_active, sa.false()), else_=sa.true()), sa.Boolean()),
        is_subdag=sa.false(),
        has_import_errors=_dag.c.is_broken,
        fileloc=_path(_dag.c.file),
        relative_fileloc=_dag.c.file,
        bundle_name=(sa.case((_dag.c.team == NO_TEAM, _text(BUNDLE)), else_=_dag.c.team), sa.String()),
        owners=(owners, String()),
        schedule_interval=_dag.c.schedule,
        timetable_summary=_dag.c.schedule,
        last_parsed_time=_file.c.parsed_at,
        last_scheduler_run=_file.c.parsed_at,
    )


def dag_tag(dialect: str) -> View:
    return _view(_dag, _dag.c.dag_id, name=(sa.literal_column("tag.value"), String())).select_from(
        columns.tags(dialect)
    )


def import_error(dialect: str) -> View:
    stacktrace = (_file.c.error, columns.STACKTRACE)
    view = _view(_file, filename=_path(_file.c.path), timestamp=_file.c.parsed_at, stacktrace=stacktrace)
    return view.where(_file.c.error.is_not(None))


def _shared(name: Any, *same: Any, **named: Any) -> View:
    """Leave out the teams' own rows. They may have the names of shared ones, which a write would then reach."""
    number = sa.func.row_number().over(order_by=name), sa.Integer()
    return _view(name.table, *same, **named, id=number).where(name.table.c.team == NO_TEAM)


def connection(dialect: str) -> View:
    own = schema.connection.alias("c")
    secrets = {"password": (own.c.password, columns.PASSWORD), "extra": (own.c.extra, columns.EXTRA)}
    same = _of(own, "conn_id conn_type host port schema login description")
    return _shared(own.c.conn_id, *same, **secrets)


def variable(dialect: str) -> View:
    own = schema.variable.alias("va")
    return _shared(own.c.key, own.c.key, own.c.description, val=(own.c.value, columns.ENCRYPTED))


def slot_pool(dialect: str) -> View:
    own = schema.pool.alias("p")
    return _shared(own.c.name, *_of(own, "slots description include_deferred"), pool=own.c.name)


def log(dialect: str) -> View:
    own = schema.audit_log.alias("a")
    return _view(own, *_of(own, "id dag_id event"), dttm=own.c.at, owner=own.c.actor, extra=own.c.detail)


def job(dialect: str) -> View:
    """The only job is the scheduler that leads."""
    own = schema.leader.alias("l")
    constants = {"job_type": _text("SchedulerJob"), "state": _text("running")}
    view = _view(own, own.c.id, own.c.hostname, **constants, latest_heartbeat=own.c.heartbeat_at)
    return view.where(own.c.holder.is_not(None))


def without_tests(table: str, view: View) -> View:
    of_runs = (dag_run, task_instance, task_fail, rendered_task_instance_fields, xcom)
    return view.where(~_run.c.is_test) if VIEWS[table] in of_runs else view


VIEWS: dict[str, Callable[[str], View]] = {
    view.__name__: view
    for view in (
        *(dag_run, task_instance, task_fail, rendered_task_instance_fields, xcom, dag, dag_tag, import_error),
        *(connection, variable, slot_pool, log, job),
    )
}
