"""Runs: reading, triggering, marking and deleting them."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from orchestrator.actions import mark, notes
from orchestrator.actions.trigger import trigger
from orchestrator.errors import UserError
from orchestrator.model.code import commit_of
from orchestrator.model.protocol import NewRun
from orchestrator.model.protocol import RunQuery as RunIds
from orchestrator.model.records import RunRecord
from orchestrator.model.runs import partition_bound
from orchestrator.model.states import RunState, RunType
from orchestrator.queries import dags, masking, runs, timing
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Page
from orchestrator.queries.runs import RunFilter
from orchestrator.web.access import EVERY, principal
from orchestrator.web.api.routing import Api
from orchestrator.web.api.runs import RUN, RunStates, Triggering, delete_dag_run
from orchestrator.web.api.shapes import Given, Id, Ids, Masked, Moment, Names, Shown, Text, unless_every
from orchestrator.web.api.v2 import versions
from orchestrator.web.api.v2.bulk import Bulk, BulkAnswer, Resource
from orchestrator.web.api.v2.shapes import (
    Batch,
    Cursored,
    CursorListing,
    Filtered,
    Numbers,
    Search,
    filters,
)
from orchestrator.web.api.v2.versions import DagVersion

api = Api("DagRun")
TypeName = Literal["backfill", "scheduled", "manual", "operator_triggered", "asset_triggered", "asset_materialization"]
_TRIGGERED_BY = {
    RunType.SCHEDULED: "timetable",
    RunType.BACKFILL: "backfill",
    RunType.ASSET_TRIGGERED: "asset",
    RunType.OPERATOR_TRIGGERED: "operator",
}
Day = Annotated[date, Meta(description="A whole day, in the time zone of the DAG's timetable.")]
_RANGES = "run_after logical_date start_date end_date duration"


class DagRun(Shown, kw_only=True):
    dag_id: str
    dag_display_name: str
    dag_run_id: str
    state: RunState
    run_type: TypeName
    triggered_by: str | None
    logical_date: datetime | None
    run_after: datetime
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    conf: dict[str, Any]
    note: str | None
    dag_versions: list[DagVersion]
    partition_key: str | None
    partition_date: datetime | None
    triggering_user_name: str | None
    last_scheduling_decision: None = None
    bundle_version: str | None = None


class DagRunCollection(CursorListing, kw_only=True):
    dag_runs: Sequence[DagRun]


@filters(
    ranges=f"{_RANGES} updated_at",
    patterns="run_id dag_id triggering_user_name partition_key",
    exact="dag_version bundle_version",
)
class RunQuery(Cursored, kw_only=True):
    called: ClassVar = {
        "dag_version": "version_number",
        "triggering_user_name": "triggering_user",
        "bundle_version": "commit",
    }
    state: RunStates = ()
    run_type: Annotated[tuple[TypeName, ...], Meta(max_length=100)] = ()
    dag_version: Numbers = ()
    bundle_version: Id | None = None
    conf_contains: Annotated[Search, Meta(description="It needs the role operator.")] | None = None
    consuming_asset_pattern: Search | None = None
    partition_date_gte: Day | None = None
    partition_date_lte: Day | None = None


@filters(ranges=_RANGES)
class RunBatch(Batch, kw_only=True):
    dag_ids: Ids | None = None
    states: Annotated[tuple[RunState | None, ...], Meta(max_length=100)] | None = None
    conf_contains: Search | None = None


class RunRequest(Triggering, kw_only=True):
    run_after: Moment | None = None
    partition_key: Id | None = None

    def for_dag(self, dag_id: str) -> NewRun:
        return msgspec.structs.replace(
            super().for_dag(dag_id), run_after=self.run_after, partition_key=self.partition_key
        )


class RunPatch(Given, kw_only=True):
    state: Literal["queued", "success", "failed"] | UnsetType | None = UNSET
    note: Text | UnsetType | None = UNSET


class NamedRun(RunPatch, kw_only=True):
    dag_run_id: Id
    dag_id: Id | None = None


class RunBulk(Bulk[NamedRun], kw_only=True):
    pass


@api.route("GET", "/dags/{dag_id}/dagRuns", "viewer")
def get_dag_runs(dag_id: str, query: RunQuery) -> DagRunCollection:
    """The DAG `~` means all."""
    for named in unless_every(dag_id) or ():
        dags.status(principal(), named)
    found = [Match("run_type", "in", _stored_types(query.run_type))] if query.run_type else []
    if query.consuming_asset_pattern:
        found.append(Match("consumed_asset", "contains", [query.consuming_asset_pattern]))
    if query.partition_date_gte or query.partition_date_lte:
        found += _in_partition_days(dag_id, query.partition_date_gte, query.partition_date_lte)
    return _list(query, unless_every(dag_id), query.state, found)


@api.route("POST", "/dags/~/dagRuns/list", "viewer")
def get_list_dag_runs_batch(body: RunBatch) -> DagRunCollection:
    return _list(body, body.dag_ids or None, [state for state in body.states or () if state], [])


@api.route("POST", "/dags/{dag_id}/dagRuns", "user")
def trigger_dag_run(dag_id: str, body: RunRequest) -> DagRun:
    """Starts a run. The conf is checked against the DAG's params."""
    return shown([trigger(principal(), body.for_dag(dag_id), interval=body.interval)])[0]


@api.route("GET", RUN, "viewer")
def get_dag_run(dag_id: str, dag_run_id: str) -> DagRun:
    return shown([runs.get(principal(), dag_id, dag_run_id)])[0]


@api.route("PATCH", RUN, "user")
def patch_dag_run(dag_id: str, dag_run_id: str, query: Masked, body: RunPatch) -> DagRun:
    _change(dag_id, dag_run_id, query.changes(body))
    return get_dag_run(dag_id, dag_run_id)


api.route("DELETE", RUN, "operator")(delete_dag_run)


@api.route("PATCH", "/dags/{dag_id}/dagRuns", "user")
def bulk_dag_runs(dag_id: str, body: RunBulk) -> BulkAnswer:
    """With the DAG `~`, each entity names its own."""
    return _Runs(dag_id).carry_out(body)


class _Runs(Resource[NamedRun]):
    noun = "run"
    refused: ClassVar = {"create": "Runs cannot be created in bulk. Trigger each."}

    def __init__(self, dag_id: str) -> None:
        self._dag_id = dag_id

    def name_of(self, entity: NamedRun | str) -> str:
        return ".".join(place_of(entity, self._dag_id))

    def present(self, entities: Sequence[NamedRun | str]) -> set[str]:
        places = [place_of(entity, self._dag_id) for entity in entities]
        named = RunIds(dag_ids=tuple({each[0] for each in places}), run_ids=tuple({each[1] for each in places}))
        return {f"{row['dag_id']}.{row['run_id']}" for row in runs.stream(principal(), named, ("dag_id", "run_id"))}

    def update(self, entity: NamedRun, mask: Masked) -> None:
        changes = {name: value for name, value in mask.changes(entity).items() if value is not None}
        _change(*place_of(entity, self._dag_id), changes)

    def delete(self, entity: NamedRun | str) -> None:
        delete_dag_run(*place_of(entity, self._dag_id))


def place_of(entity: NamedRun | str, in_path: str) -> tuple[str, str]:
    dag_id, run_id = (in_path, entity) if isinstance(entity, str) else (entity.dag_id or in_path, entity.dag_run_id)
    if dag_id == EVERY:
        raise UserError(f"The run {run_id!r} needs a dag_id, since the path names no DAG.")
    return dag_id, run_id


def run_matches(given: Filtered) -> list[Match]:
    """The query takes `run_after` for the date of a run that has no logical date, and Airflow's filters do not."""
    found = given.matches
    is_by_date = any(match.field == "logical_date" for match in found)
    return [*found, Match("has_logical_date", "is", True)] if is_by_date else found


def shown(found: Sequence[RunRecord]) -> list[DagRun]:
    version_of = versions.by_id(run.version_id for run in found)
    return [_shown(run, version_of[run.version_id]) for run in found]


def _shown(run: RunRecord, version: DagVersion) -> DagRun:
    run_type, commit = type_name(run.run_type), commit_of(run.code_revision or "") or None
    return DagRun.of(
        run,
        bundle_version=commit,
        dag_run_id=run.run_id,
        dag_display_name=version.dag_display_name,
        dag_versions=[msgspec.structs.replace(version, bundle_version=commit)],
        run_type=run_type,
        triggering_user_name=run.triggering_user,
        triggered_by="test" if run.is_test else _TRIGGERED_BY.get(run_type),
        duration=timing.run_duration(run) if run.end_date else None,
        conf=masking.for_api(principal(), run.conf, dag_id=run.dag_id),
    )


def type_name(run_type: RunType) -> RunType:
    return RunType.ASSET_TRIGGERED if run_type is RunType.DATASET_TRIGGERED else run_type


def _in_partition_days(dag_id: str, first: date | None, last: date | None) -> list[Match]:
    if dag_id == EVERY or not (spec := dags.get(principal(), dag_id).spec).partitioning:
        raise UserError("partition_date_gte and partition_date_lte need one DAG, which is partitioned.")
    since = [Match("partition_date", "gte", partition_bound(spec, datetime.combine(first, time.min)))] if first else []
    until = [Match("partition_date", "lte", partition_bound(spec, datetime.combine(last, time.max)))] if last else []
    return since + until


def _stored_types(names: Sequence[str]) -> list[str]:
    return [*names, RunType.DATASET_TRIGGERED] if RunType.ASSET_TRIGGERED in names else list(names)


def _change(dag_id: str, run_id: str, changes: dict[str, Any]) -> None:
    if changes.get("state"):
        mark.mark_run(principal(), dag_id, run_id, RunState(changes["state"]))
    if "note" in changes:
        notes.set_run_note(principal(), dag_id, run_id, changes["note"])


def _list(given: RunQuery | RunBatch, dag_ids: Names, states: Sequence[str], more: list[Match]) -> DagRunCollection:
    if text := given.conf_contains:
        # A conf is stored as compact JSON in ASCII, and people write it with spaces and in their own script.
        escaped = "".join(letter if letter.isascii() else json.dumps(letter)[1:-1] for letter in text)
        more = [*more, Match("conf", "contains", [escaped, escaped.replace('": ', '":').replace(', "', ',"')])]
    chosen = RunFilter(dag_ids=dag_ids, states=tuple(map(RunState, states)) or None, matches=run_matches(given) + more)
    page: Page[Any] = runs.page(principal(), chosen, given.page, with_conf=True)
    return DagRunCollection.of_page(page._replace(rows=shown(page.rows)))
