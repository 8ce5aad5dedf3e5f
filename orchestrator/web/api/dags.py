"""DAGs."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from orchestrator.actions import delete, pause
from orchestrator.files.code import location_of
from orchestrator.model.spec import AssetCondition, DagSpec, ParamSpec
from orchestrator.model.states import RunState
from orchestrator.model.timetables import DeltaIntervals, DeltaTriggers, Never
from orchestrator.queries import dag_search, dags, masking, runs
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Page
from orchestrator.web.access import EVERY, principal
from orchestrator.web.api.files import file_token
from orchestrator.web.api.owners import if_any
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Fields, Given, Id, Ids, Listing, Masked, Ordered, Shown, TimeDelta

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
    bundle_version: str | UnsetType = UNSET
    team_name: str | UnsetType = UNSET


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
    dags: Sequence[Dag]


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
    dags: Sequence[DagStats]


@api.route("GET", "/dags", "viewer")
def get_dags(query: DagQuery) -> DagCollection:
    return _collection(_chosen(query))


@api.route("PATCH", "/dags", "user")
def patch_dags(query: DagsPatchQuery, body: DagPatch) -> DagCollection:
    """Pauses or unpauses one page of DAGs. The pattern `~` matches all."""
    Masked(update_mask=query.update_mask).changes(body)
    found = _chosen(query)
    pause.switch_all(principal(), found.rows, is_paused=body.is_paused)
    return _collection(found)


@api.route("GET", "/dags/{dag_id}", "viewer")
def get_dag(dag_id: str, query: Fields) -> Dag:
    return shown(dags.get(principal(), dag_id))


@api.route("PATCH", "/dags/{dag_id}", "user")
def patch_dag(dag_id: str, query: Masked, body: DagPatch) -> Dag:
    query.changes(body)
    pause.switch_all(principal(), [dag_id], is_paused=body.is_paused)
    return get_dag(dag_id, Fields())


@api.route("DELETE", "/dags/{dag_id}", "operator")
def delete_dag(dag_id: str) -> None:
    """Deletes its history and logs. If a file still defines the DAG, it comes back as a new one."""
    delete.delete(principal(), dag_id)


@api.route("GET", "/dags/{dag_id}/details", "viewer")
def get_dag_details(dag_id: str, query: Fields) -> DagDetail:
    dag = dags.get(principal(), dag_id)
    spec = dag.spec
    return DagDetail.of(
        spec,
        **asdict(shown(dag)),
        concurrency=spec.max_active_tasks,
        start_date=dag.status.dates.start,
        end_date=dag.status.dates.end,
        dag_run_timeout=TimeDelta.of(spec.dagrun_timeout),
        dataset_expression=_expression(spec.assets) if spec.assets else None,
        params=shown_params(spec.params, spec.dag_id),
        last_parsed=dag.parsed_at,
    )


@api.route("GET", "/dagStats", "viewer")
def get_dag_stats(query: StatsQuery) -> DagStatsCollection:
    """How many runs each DAG has in each state."""
    dag_ids = dags.ids(principal(), query.dag_ids)
    counts = runs.state_counts(principal(), dag_ids)
    stats = [DagStats(dag_id, [StateCount(state, counts[dag_id, state]) for state in RunState]) for dag_id in dag_ids]
    return DagStatsCollection(dags=stats, total_entries=len(stats))


def _chosen(query: DagChoice) -> Page[str]:
    matches = [Match("is_active", "is", True)] if query.only_active else []
    if query.dag_id_pattern and query.dag_id_pattern != EVERY:
        matches.append(Match("dag_id", "pattern", [query.dag_id_pattern]))
    if query.paused is not None:
        matches.append(Match("is_paused", "is", query.paused))
    if query.tags:
        matches.append(Match("tags", "in", query.tags))
    return dag_search.page_of_ids(principal(), matches, query.page)


def _collection(found: Page[str]) -> DagCollection:
    listed = [shown(dag) for dag in dags.several(principal(), found.rows)]
    return DagCollection(dags=listed, total_entries=found.total)


def shown(dag: dags.Dag) -> Dag:
    row, spec, tick = dag.status, dag.spec, dag.next_tick
    dated = tick if tick and tick.is_dated else None
    limits = (task.max_active_tis_per_dag or task.max_active_tis_per_dagrun for task in spec.tasks)
    return Dag.of(
        spec,
        dag_display_name=dag.display_name,
        is_paused=row.is_paused,
        is_active=row.is_active,
        has_import_errors=row.is_broken,
        fileloc=location_of(principal().settings, row.code),
        file_token=file_token(row.code),
        bundle_version=row.code.commit or UNSET,
        last_parsed_time=dag.parsed_at,
        owners=dag.owners,
        tags=[Tag(name) for name in spec.tags],
        schedule_interval=_schedule_interval(spec),
        timetable_description=f"When {spec.assets} is updated" if spec.assets else spec.timetable.in_words,
        has_task_concurrency_limits=any(limits),
        team_name=if_any(row.team),
        next_dagrun=dated and dated.logical_date,
        next_dagrun_data_interval_start=dated and dated.start,
        next_dagrun_data_interval_end=dated and dated.end,
        next_dagrun_create_after=tick and tick.run_after,
    )


def shown_params(params: Mapping[str, ParamSpec], dag_id: str) -> dict[str, Any]:
    return {
        name: {
            "value": param.default and masking.for_api(principal(), param.default, name, dag_id=dag_id),
            "description": param.description,
            "schema": json.loads(param.schema, parse_constant=str),
        }
        for name, param in params.items()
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
