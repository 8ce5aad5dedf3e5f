"""The audit log, which Airflow calls event logs."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from orchestrator.errors import NotFound
from orchestrator.queries import audit, dags
from orchestrator.queries.audit import AuditFilter
from orchestrator.queries.paging import Slice
from orchestrator.web.access import principal
from orchestrator.web.api import audit as v1
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Ids, Listing, Moment, Shown
from orchestrator.web.api.v2.shapes import Sorted, filters, lacking

api = Api("Event Log")


class EventLog(Shown, kw_only=True):
    event_log_id: int
    when: datetime
    event: str
    owner: str
    dag_id: str | None
    dag_display_name: str | None
    extra: str | None
    run_id: None = None
    logical_date: None = None
    task_id: None = None
    task_display_name: None = None
    map_index: None = None
    try_number: None = None


class EventLogCollection(Listing, kw_only=True):
    event_logs: Sequence[EventLog]


@filters(patterns="dag_id owner event", exact="event")
class EventLogQuery(Sorted, kw_only=True):
    called: ClassVar = {"id": "event_log_id", "dttm": "when"}
    lacking: ClassVar = lacking(
        "an entry names its run and task only in `extra`",
        patterns="task_id run_id",
        exact="map_index try_number logical_date",
    )
    dag_id: Id | None = None
    owner: Id | None = None
    event: Id | None = None
    included_events: Ids = ()
    excluded_events: Ids = ()
    before: Moment | None = None
    after: Moment | None = None


@api.route("GET", "/eventLogs", "admin")
def get_event_logs(query: EventLogQuery) -> EventLogCollection:
    events = (query.included_events, query.excluded_events)
    chosen = AuditFilter(None, query.dag_id, query.owner, *events, query.before, query.after, matches=query.matches)
    return _event_logs(chosen, query.page)


@api.route("GET", "/eventLogs/{event_log_id}", "admin")
def get_event_log(event_log_id: int) -> EventLog:
    for entry in _event_logs(AuditFilter(id=event_log_id), Slice(1)).event_logs:
        return entry
    raise NotFound("event log", str(event_log_id))


def _event_logs(chosen: AuditFilter, place: Slice) -> EventLogCollection:
    page = audit.page(principal(), chosen, place)
    names = dags.display_names(principal(), [row.dag_id for row in page.rows if row.dag_id])
    shown = page.map(lambda row: EventLog.of(v1.shown(row), dag_display_name=names.get(row.dag_id)))
    return EventLogCollection.of_page(shown)
