"""DAGs, their tags and their counts of runs."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from orchestrator.actions import pause
from orchestrator.model.spec import AssetCondition, AssetRef, DagSpec
from orchestrator.model.states import RunState, RunType
from orchestrator.model.timetables import Never, Once
from orchestrator.queries import dag_search, dags, runs
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Page
from orchestrator.web.access import principal
from orchestrator.web.api import dags as v1
from orchestrator.web.api.dags import DagPatch, StateCount, StatsQuery
from orchestrator.web.api.owners import TeamName
from orchestrator.web.api.routing import Api
from orchestrator.web.api.runs import RunStates
from orchestrator.web.api.shapes import Id, Ids, Listing, Masked, Shown, number_for
from orchestrator.web.api.v2 import versions
from orchestrator.web.api.v2.assets import Notes
from orchestrator.web.api.v2.runs import TypeName, type_name
from orchestrator.web.api.v2.shapes import Orders, Paged, Search, Sorted, filters, in_order
from orchestrator.web.api.v2.versions import DagVersion

api = Api("DAG")


class DagTag(Shown, kw_only=True):
    name: str
    dag_id: str
    dag_display_name: str


class Dag(Shown, kw_only=True):
    dag_id: str
    dag_display_name: str
    description: str | None
    is_paused: bool
    is_stale: bool
    has_import_errors: bool
    fileloc: str
    relative_fileloc: str
    file_token: str
    last_parsed_time: datetime | None
    owners: tuple[str, ...]
    tags: list[DagTag]
    timetable_summary: str | None
    timetable_description: str
    timetable_periodic: bool
    is_backfillable: bool
    max_active_tasks: int
    max_active_runs: int
    max_consecutive_failed_dag_runs: int
    has_task_concurrency_limits: bool
    next_dagrun_logical_date: datetime | None
    next_dagrun_data_interval_start: datetime | None
    next_dagrun_data_interval_end: datetime | None
    next_dagrun_run_after: datetime | None
    allowed_run_types: list[TypeName] | None
    timetable_partitioned: bool
    bundle_name: str
    team_name: str | UnsetType = UNSET
    bundle_version: str | None
    last_parse_duration: None = None
    last_expired: None = None


class DagDetail(Dag, kw_only=True):
    timezone: str
    catchup: bool
    concurrency: int
    start_date: datetime | None
    end_date: datetime | None
    dag_run_timeout: timedelta | None
    asset_expression: dict[str, Any] | None
    doc_md: str | None
    params: dict[str, Any]
    owner_links: dict[str, str]
    is_paused_upon_creation: bool | None
    last_parsed: datetime | None
    active_runs_count: int
    latest_dag_version: DagVersion
    render_template_as_native_obj: bool
    rerun_with_latest_version: bool
    is_favorite: bool = False
    template_search_path: None = None
    default_args: None = None


class DagCollection(Listing, kw_only=True):
    dags: Sequence[Dag]


class DagTagCollection(Listing, kw_only=True):
    tags: Sequence[str]


class DagStats(Shown, kw_only=True):
    dag_id: str
    dag_display_name: str
    stats: list[StateCount]


class DagStatsCollection(Listing, kw_only=True):
    dags: Sequence[DagStats]


@filters(patterns="dag_id", exact="paused team_name")
class DagChoice(Paged, kw_only=True):
    called: ClassVar = {"paused": "is_paused", "team_name": "team"}
    tags: Ids = ()
    tags_match_mode: Literal["any", "all"] | None = None
    owners: Ids = ()
    exclude_stale: bool = True
    paused: bool | None = None
    team_name: TeamName | None = None

    @property
    def matches(self) -> list[Match]:
        found = super().matches
        if self.tags:
            groups = [(tag,) for tag in self.tags] if self.tags_match_mode == "all" else [self.tags]
            found += [Match("tags", "in", group) for group in groups]
        if self.owners:
            found.append(Match("owners", "pattern", self.owners))
        return [*found, Match("is_active", "is", True)] if self.exclude_stale else found


@filters(
    ranges="dag_run_start_date dag_run_end_date",
    patterns="dag_display_name",
    exact="has_import_errors last_dag_run_state dag_run_state has_asset_schedule "
    "bundle_name bundle_version is_favorite",
)
class DagQuery(DagChoice, kw_only=True):
    called: ClassVar = DagChoice.called | {
        **dict.fromkeys(("last_dag_run_state", "state"), "last_run_state"),
        "start_date": "last_run_start_date",
        "bundle_name": "bundle",
        "bundle_version": "commit",
    }
    lacking: ClassVar = {"timetable_type": "orch keeps what a timetable does, and not the name of its class"}
    order_by: Orders = ()
    has_import_errors: bool | None = None
    last_dag_run_state: RunState | None = None
    dag_run_state: RunStates = ()
    has_asset_schedule: bool | None = None
    asset_dependency: Search | None = None
    bundle_name: Id | None = None
    bundle_version: Id | None = None
    is_favorite: bool | None = None


class DagsPatchQuery(DagChoice, kw_only=True):
    update_mask: Ids = ()


@filters(patterns="tag_name")
class TagQuery(Sorted, kw_only=True):
    called: ClassVar = {"tag_name": "name"}
    default_order: ClassVar = ("name",)


class _Tag(NamedTuple):
    name: str


@api.route("GET", "/dags", "viewer")
def get_dags(query: DagQuery) -> DagCollection:
    waits = [Match("asset_dependency", "pattern", [query.asset_dependency])] if query.asset_dependency else []
    place = in_order(query.page, query.order_by, query)
    return _collection(dag_search.page_of_ids(principal(), query.matches + waits, place))


@api.route("PATCH", "/dags", "user")
def patch_dags(query: DagsPatchQuery, body: DagPatch) -> DagCollection:
    """Pauses or unpauses one page of DAGs. The pattern `~` matches all, and without a pattern none is meant."""
    Masked(update_mask=query.update_mask).changes(body)
    if not any(getattr(query, name) for name in ("dag_id_pattern", "dag_id_prefix_pattern")):
        return DagCollection(dags=[], total_entries=0)
    found = dag_search.page_of_ids(principal(), query.matches, query.page)
    pause.switch_all(principal(), found.rows, is_paused=body.is_paused)
    return _collection(found)


@api.route("GET", "/dags/{dag_id}", "viewer")
def get_dag(dag_id: str) -> Dag:
    return _shown(dags.get(principal(), dag_id))


@api.route("PATCH", "/dags/{dag_id}", "user")
def patch_dag(dag_id: str, query: Masked, body: DagPatch) -> Dag:
    query.changes(body)
    pause.switch_all(principal(), [dag_id], is_paused=body.is_paused)
    return get_dag(dag_id)


api.route("DELETE", "/dags/{dag_id}", "operator")(v1.delete_dag)


@api.route("GET", "/dags/{dag_id}/details", "viewer")
def get_dag_details(dag_id: str) -> DagDetail:
    dag = dags.get(principal(), dag_id)
    spec, version_id = dag.spec, dag.status.version_id
    return DagDetail.of(
        spec,
        **asdict(_shown(dag)),
        concurrency=spec.max_active_tasks,
        start_date=dag.status.dates.start,
        end_date=dag.status.dates.end,
        dag_run_timeout=spec.dagrun_timeout,
        asset_expression=_expression(spec.assets, Notes()) if spec.assets else None,
        params=v1.shown_params(spec.params, spec.dag_id),
        last_parsed=dag.parsed_at,
        active_runs_count=runs.state_counts(principal(), [dag_id])[dag_id, RunState.RUNNING],
        latest_dag_version=versions.by_id([version_id])[version_id],
    )


@api.route("GET", "/dagTags", "viewer")
def get_dag_tags(query: TagQuery) -> DagTagCollection:
    return DagTagCollection.of_page(query.cut(map(_Tag, dag_search.tags(principal())), ["name"]).map(lambda t: t.name))


@api.route("GET", "/dagStats", "viewer")
def get_dag_stats(query: StatsQuery) -> DagStatsCollection:
    """How many runs each DAG has in each state. A DAG that has none is left out."""
    found = [each for each in v1.get_dag_stats(query).dags if any(state.count for state in each.stats)]
    names = dags.display_names(principal(), [each.dag_id for each in found])
    stats = [DagStats.of(each, dag_display_name=names[each.dag_id]) for each in found]
    return DagStatsCollection(dags=stats, total_entries=len(stats))


def _collection(found: Page[str]) -> DagCollection:
    return DagCollection(dags=list(map(_shown, dags.several(principal(), found.rows))), total_entries=found.total)


def _shown(dag: dags.Dag) -> Dag:
    older, is_periodic = v1.shown(dag), dag.has_dates and not isinstance(dag.spec.timetable, Once)
    return Dag.of(
        older,
        is_stale=not older.is_active,
        team_name=older.team_name,
        relative_fileloc=dag.status.file,
        bundle_name=dag.status.code.bundle,
        bundle_version=dag.status.code.commit or None,
        tags=[DagTag(name=name, dag_id=dag.id, dag_display_name=dag.display_name) for name in dag.spec.tags],
        timetable_summary=_timetable_summary(dag.spec),
        timetable_periodic=is_periodic,
        timetable_partitioned=bool(dag.spec.partitioning and not dag.spec.partitioning.at_runtime),
        is_backfillable=is_periodic and dag.spec.allows(RunType.BACKFILL),
        allowed_run_types=list(dict.fromkeys(map(type_name, dag.spec.allowed_run_types))) or None,
        next_dagrun_logical_date=older.next_dagrun,
        next_dagrun_run_after=older.next_dagrun_create_after,
    )


def _timetable_summary(spec: DagSpec) -> str | None:
    if isinstance(spec.timetable, Never):
        return "Asset" if spec.assets else None
    return f"Asset or {spec.timetable.summary}" if spec.assets else spec.timetable.summary


def _expression(condition: AssetCondition, notes: Notes) -> dict[str, Any]:
    terms = (_term(asset, notes.on(asset).group) for asset in condition.assets)
    return {condition.kind: [*terms, *(_expression(part, notes) for part in condition.parts)]}


def _term(asset: AssetRef, group: str) -> dict[str, Any]:
    if asset.is_alias:
        return {"alias": {"name": asset.name, "group": group}}
    if not (asset.name and asset.uri):
        return {"asset_ref": {"name": asset.name} if asset.name else {"uri": asset.uri}}
    return {"asset": {"uri": asset.uri, "name": asset.name, "group": group, "id": number_for(asset.uri)}}
