"""Runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from orchestrator.actions import delete, mark, notes
from orchestrator.actions.trigger import trigger
from orchestrator.errors import UserError
from orchestrator.model import values
from orchestrator.model.code import commit_of
from orchestrator.model.protocol import NewRun
from orchestrator.model.records import RunRecord
from orchestrator.model.states import TRIGGERED_RUNS, RunState, RunType
from orchestrator.queries import dags, masking, runs
from orchestrator.queries.paging import Slice
from orchestrator.queries.runs import RunFilter
from orchestrator.web.access import principal
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import (
    DEFAULT_PAGE,
    Count,
    Fields,
    Given,
    Id,
    Ids,
    Listing,
    Moment,
    Names,
    Ordered,
    Shown,
    Text,
    bounds_in,
    page_of,
    unless_every,
)
from orchestrator.web.problems import Malformed

api = Api("DAGRun")
RUN = "/dags/{dag_id}/dagRuns/{dag_run_id}"
RunStates = Annotated[tuple[Literal["queued", "running", "success", "failed"], ...], Meta(max_length=100)]

_IN_AIRFLOW_2 = {RunType.ASSET_TRIGGERED: RunType.DATASET_TRIGGERED} | dict.fromkeys(TRIGGERED_RUNS, RunType.MANUAL)


class DagRun(Shown, kw_only=True):
    dag_id: str
    dag_run_id: str
    state: RunState
    run_type: RunType
    external_trigger: bool
    logical_date: datetime | None
    execution_date: datetime
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    conf: dict[str, Any]
    note: str | None
    last_scheduling_decision: None = None
    bundle_version: str | UnsetType = UNSET


class DagRunCollection(Listing, kw_only=True):
    dag_runs: Sequence[DagRun]


class DatedQuery(Ordered, kw_only=True):
    execution_date_gte: Moment | None = None
    execution_date_lte: Moment | None = None
    start_date_gte: Moment | None = None
    start_date_lte: Moment | None = None
    end_date_gte: Moment | None = None
    end_date_lte: Moment | None = None
    updated_at_gte: Moment | None = None
    updated_at_lte: Moment | None = None


class DatedForm(DatedQuery, kw_only=True):
    """A body takes the same filters as a query, but Airflow has other names for the page there."""

    page_offset: Count = 0
    page_limit: Count = DEFAULT_PAGE
    dag_ids: Ids | None = None

    @property
    def page(self) -> Slice:
        limit = self.limit if self.page_limit == DEFAULT_PAGE else self.page_limit
        return page_of(limit, self.page_offset or self.offset, self.order_by)


class RunQuery(DatedQuery, kw_only=True):
    state: RunStates = ()
    fields: Ids = ()


class RunForm(DatedForm, kw_only=True):
    states: RunStates | None = None


class Triggering(Given, kw_only=True):
    escaped: ClassVar = ("conf",)
    dag_run_id: Id | None = None
    logical_date: Moment | None = None
    data_interval_start: Moment | None = None
    data_interval_end: Moment | None = None
    conf: dict[str, Any] | None = None
    note: Text | None = None

    @property
    def interval(self) -> tuple[datetime, datetime] | None:
        start, end = self.data_interval_start, self.data_interval_end
        if bool(start) != bool(end):
            raise Malformed("Give both data_interval_start and data_interval_end, or neither.", "body")
        return (start, end) if start and end else None

    def for_dag(self, dag_id: str) -> NewRun:
        conf = encoded("conf", self.conf or {})
        return NewRun(dag_id=dag_id, run_id=self.dag_run_id, logical_date=self.logical_date, conf=conf, note=self.note)


class NewDagRun(Triggering, kw_only=True):
    execution_date: Moment | None = None


class RunStateChange(Given, kw_only=True):
    state: Literal["success", "failed", "queued"]


class Note(Given, kw_only=True):
    note: Text | None


@api.route("GET", "/dags/{dag_id}/dagRuns", "viewer")
def get_dag_runs(dag_id: str, query: RunQuery) -> DagRunCollection:
    """The DAG `~` means all."""
    for named in unless_every(dag_id) or ():
        dags.status(principal(), named)
    return _list(query, unless_every(dag_id), query.state)


@api.route("POST", "/dags/~/dagRuns/list", "viewer")
def get_dag_runs_batch(body: RunForm) -> DagRunCollection:
    return _list(body, body.dag_ids or None, body.states or ())


@api.route("POST", "/dags/{dag_id}/dagRuns", "user")
def post_dag_run(dag_id: str, body: NewDagRun) -> DagRun:
    """Starts a run. The conf is checked against the DAG's params."""
    if body.logical_date and body.execution_date and body.logical_date != body.execution_date:
        raise UserError("logical_date and execution_date are two names for one thing, and they differ.")
    new = replace(body.for_dag(dag_id), logical_date=body.logical_date or body.execution_date)
    return shown(trigger(principal(), new, interval=body.interval))


@api.route("GET", RUN, "viewer")
def get_dag_run(dag_id: str, dag_run_id: str, query: Fields) -> DagRun:
    return current(dag_id, dag_run_id)


@api.route("PATCH", RUN, "user")
def update_dag_run_state(dag_id: str, dag_run_id: str, body: RunStateChange) -> DagRun:
    return shown(mark.mark_run(principal(), dag_id, dag_run_id, RunState(body.state)))


@api.route("DELETE", RUN, "operator")
def delete_dag_run(dag_id: str, dag_run_id: str) -> None:
    delete.delete(principal(), dag_id, dag_run_id)


@api.route("PATCH", f"{RUN}/setNote", "user")
def set_dag_run_note(dag_id: str, dag_run_id: str, body: Note) -> DagRun:
    notes.set_run_note(principal(), dag_id, dag_run_id, body.note)
    return current(dag_id, dag_run_id)


def encoded(field: str, given: Any) -> str:
    try:
        return values.dumps(given)
    except values.Unstorable as error:
        raise UserError(f"The field `{field}` is wrong: {error}.") from None


def current(dag_id: str, run_id: str) -> DagRun:
    return shown(runs.get(principal(), dag_id, run_id))


def shown(run: RunRecord) -> DagRun:
    return DagRun.of(
        run,
        dag_run_id=run.run_id,
        run_type=_IN_AIRFLOW_2.get(run.run_type, run.run_type),
        external_trigger=run.run_type in TRIGGERED_RUNS,
        execution_date=run.sort_date,
        bundle_version=commit_of(run.code_revision or "") or UNSET,
        conf=masking.for_api(principal(), run.conf, dag_id=run.dag_id),
    )


def _list(given: DatedQuery, dag_ids: Names, states: Sequence[str]) -> DagRunCollection:
    chosen = RunFilter(
        dag_ids=dag_ids,
        states=tuple(map(RunState, states)) or None,
        since=given.execution_date_gte,
        until=given.execution_date_lte,
        matches=bounds_in(given),
    )
    return DagRunCollection.of_page(runs.page(principal(), chosen, given.page, with_conf=True).map(shown))
