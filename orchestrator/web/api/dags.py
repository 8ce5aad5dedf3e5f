"""DAGs."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection

from orchestrator.actions import delete, pause
from orchestrator.clock import utcnow
from orchestrator.model.runs import next_tick
from orchestrator.model.spec import AssetCondition, DagSpec
from orchestrator.model.states import RunState
from orchestrator.model.timetables import DeltaIntervals, DeltaTriggers, Never
from orchestrator.store import dags
from orchestrator.store.api import catalog, history
from orchestrator.store.api.paging import Row
from orchestrator.web import hidden
from orchestrator.web.access import actor, current_db
from orchestrator.web.api.files import file_token, location
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import EVERY, Fields, Given, Id, Ids, Listing, Masked, Ordered, Shown, TimeDelta

api = Api("DAG")


class Tag(Struct):
    name: str


class Dag(Shown, kw_only=True):
    dag_id: str
    dag_display_name: str
    description: str | None
    is_paused: bool
    is_active: bool
    has_import_errors: bool
    fileloc: str
    file_token: str
    last_parsed_time: datetime | None
    owners: tuple[str, ...]
    tags: list[Tag]
    schedule_interval: Any
    timetable_description: str
    max_active_tasks: int
    max_active_runs: int
    max_consecutive_failed_dag_runs: int
    has_task_concurrency_limits: bool
    next_dagrun: datetime | None
    next_dagrun_data_interval_start: datetime | None
    next_dagrun_data_interval_end: datetime | None
    next_dagrun_create_after: datetime | None
    is_subdag: bool = False
    root_dag_id: None = None
    default_view: str = "grid"


class DagDetail(Dag, kw_only=True):
    timezone: str
    catchup: bool
    concurrency: float
    start_date: datetime | None
    end_date: datetime | None
    dag_run_timeout: TimeDelta | None
    dataset_expression: dict[str, Any] | None
    doc_md: str | None
    params: dict[str, Any]
    is_paused_upon_creation: bool | None
    last_parsed: datetime | None


class DagCollection(Listing, kw_only=True):
    dags: list[Dag]


class DagChoice(Ordered, kw_only=True):
    tags: Ids = ()
    only_active: bool = True
    paused: bool | None = None
    dag_id_pattern: Id | None = None


class DagQuery(DagChoice, kw_only=True):
    fields: Ids = ()


class DagsPatchQuery(DagChoice, kw_only=True):
    dag_id_pattern: Id
    update_mask: Ids = ()


class DagPatch(Given, kw_only=True):
    is_paused: bool


class StatsQuery(Given, kw_only=True):
    dag_ids: Ids = ()


class StateCount(Struct):
    state: RunState
    count: int


class DagStats(Struct):
    dag_id: str
    stats: list[StateCount]


class DagStatsCollection(Listing, kw_only=True):
    dags: list[DagStats]


@api.route("GET", "/dags", "viewer")
def get_dags(query: DagQuery) -> DagCollection:
    with current_db().read() as tx:
        found, total = _chosen(tx, query)
        return DagCollection(dags=_dags(tx, found), total_entries=total)


@api.route("PATCH", "/dags", "operator")
def patch_dags(query: DagsPatchQuery, body: DagPatch) -> DagCollection:
    """Pauses or unpauses one page of DAGs. The pattern `~` matches all."""
    Masked(update_mask=query.update_mask).changes(body)
    with current_db().read() as tx:
        found, total = _chosen(tx, query)
    for dag_id in found:
        _switch(dag_id, body)
    with current_db().read() as tx:
        return DagCollection(dags=_dags(tx, found), total_entries=total)


@api.route("GET", "/dags/{dag_id}", "viewer")
def get_dag(dag_id: str, query: Fields) -> Dag:
    with current_db().read() as tx:
        return Dag(**_summary(*_row_and_spec(tx, dag_id)))


@api.route("PATCH", "/dags/{dag_id}", "operator")
def patch_dag(dag_id: str, query: Masked, body: DagPatch) -> Dag:
    query.changes(body)
    _switch(dag_id, body)
    return get_dag(dag_id, Fields())


@api.route("DELETE", "/dags/{dag_id}", "operator")
def delete_dag(dag_id: str) -> None:
    """Deletes its history and logs. If a file still defines the DAG, it comes back as a new one."""
    delete.delete_dag(current_db(), dag_id, actor())


@api.route("GET", "/dags/{dag_id}/details", "viewer")
def get_dag_details(dag_id: str, query: Fields) -> DagDetail:
    with current_db().read() as tx:
        row, spec = _row_and_spec(tx, dag_id)
    params = {
        name: {
            "value": param.default and hidden.for_api(param.default, name),
            "description": param.description,
            "schema": json.loads(param.schema, parse_constant=str),
        }
        for name, param in spec.params.items()
    }
    return DagDetail(
        **_summary(row, spec),
        timezone=spec.timezone,
        catchup=spec.catchup,
        concurrency=spec.max_active_tasks,
        start_date=row.dates.start,
        end_date=row.dates.end,
        dag_run_timeout=TimeDelta.of(spec.dagrun_timeout),
        dataset_expression=_expression(spec.assets) if spec.assets else None,
        doc_md=spec.doc_md,
        params=params,
        is_paused_upon_creation=spec.is_paused_upon_creation,
        last_parsed=row.parsed_at,
    )


@api.route("GET", "/dagStats", "viewer")
def get_dag_stats(query: StatsQuery) -> DagStatsCollection:
    """How many runs each DAG has in each state."""
    with current_db().read() as tx:
        dag_ids = sorted(status.dag_id for status in dags.statuses(tx, query.dag_ids or None))
        counts = history.run_counts(tx, dag_ids)
    stats = [
        DagStats(dag_id, [StateCount(state, counts.get((dag_id, state), 0)) for state in RunState])
        for dag_id in dag_ids
    ]
    return DagStatsCollection(dags=stats, total_entries=len(stats))


def _chosen(tx: Connection, query: DagChoice) -> tuple[Sequence[str], int]:
    pattern = None if query.dag_id_pattern == EVERY else query.dag_id_pattern
    return catalog.dag_ids(
        tx, query.page, pattern=pattern, tags=query.tags, only_active=query.only_active, paused=query.paused
    )


def _switch(dag_id: str, body: DagPatch) -> None:
    if body.is_paused:
        pause.pause(current_db(), dag_id, actor())
    else:
        pause.unpause(current_db(), dag_id, actor())


def _dags(tx: Connection, dag_ids: Sequence[str]) -> list[Dag]:
    return [Dag(**_summary(row, dags.plan(tx, row.version_id).spec)) for row in catalog.dag_rows(tx, dag_ids)]


def _row_and_spec(tx: Connection, dag_id: str) -> tuple[Row, DagSpec]:
    dags.get(tx, dag_id)
    (row,) = catalog.dag_rows(tx, [dag_id])
    return row, dags.plan(tx, row.version_id).spec


def _summary(row: Row, spec: DagSpec) -> dict[str, Any]:
    tick = next_tick(spec, row.dates, row.last_tick, utcnow()) if row.is_active else None
    limits = (task.max_active_tis_per_dag or task.max_active_tis_per_dagrun for task in spec.tasks)
    return {
        "dag_id": row.dag_id,
        "dag_display_name": spec.display_name or row.dag_id,
        "description": row.description,
        "is_paused": row.is_paused,
        "is_active": row.is_active,
        "has_import_errors": row.is_broken,
        "fileloc": location(row.file),
        "file_token": file_token(row.file),
        "last_parsed_time": row.parsed_at,
        "owners": row.owners,
        "tags": [Tag(name) for name in row.tags],
        "schedule_interval": _schedule_interval(spec),
        "timetable_description": f"When {spec.assets} is updated" if spec.assets else spec.timetable.in_words,
        "max_active_tasks": spec.max_active_tasks,
        "max_active_runs": spec.max_active_runs,
        "max_consecutive_failed_dag_runs": spec.max_consecutive_failed_dag_runs,
        "has_task_concurrency_limits": any(limits),
        "next_dagrun": tick and tick.logical_date,
        "next_dagrun_data_interval_start": tick and tick.start,
        "next_dagrun_data_interval_end": tick and tick.end,
        "next_dagrun_create_after": tick and tick.run_after,
    }


def _schedule_interval(spec: DagSpec) -> object:
    timetable = spec.timetable
    if isinstance(timetable, Never):
        return {"__type": "CronExpression", "value": "Dataset"} if spec.assets else None
    if isinstance(timetable, DeltaIntervals | DeltaTriggers) and isinstance(timetable.delta, timedelta):
        return TimeDelta.of(timetable.delta)
    # A relativedelta too: Airflow's client refuses the nulls in Airflow's own form of one.
    return {"__type": "CronExpression", "value": timetable.summary}


def _expression(condition: AssetCondition) -> dict[str, Any]:
    assets = ({"alias": asset.name} if asset.is_alias else asset.uri or asset.name for asset in condition.assets)
    return {condition.kind: [*assets, *map(_expression, condition.parts)]}
