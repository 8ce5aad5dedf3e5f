"""The audit log, which Airflow calls event logs."""

from collections.abc import Sequence
from datetime import datetime

from orchestrator.errors import NotFound
from orchestrator.queries import audit
from orchestrator.queries.audit import AuditFilter
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Row
from orchestrator.web.access import principal
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Ids, Listing, Moment, Ordered, Shown

api = Api("EventLog")


class EventLog(Shown, kw_only=True):
    event_log_id: int
    when: datetime
    event: str
    owner: str
    dag_id: str | None
    extra: str | None
    task_id: None = None
    run_id: None = None
    execution_date: None = None


class EventLogCollection(Listing, kw_only=True):
    event_logs: Sequence[EventLog]


class EventLogQuery(Ordered, kw_only=True):
    dag_id: Id | None = None
    owner: Id | None = None
    event: Id | None = None
    included_events: Ids = ()
    excluded_events: Ids = ()
    before: Moment | None = None
    after: Moment | None = None


@api.route("GET", "/eventLogs", "admin")
def get_event_logs(query: EventLogQuery) -> EventLogCollection:
    events = query.included_events if query.event is None else (query.event,)
    chosen = AuditFilter(None, query.dag_id, query.owner, events, query.excluded_events, query.before, query.after)
    return _event_logs(chosen, query.page)


@api.route("GET", "/eventLogs/{event_log_id}", "admin")
def get_event_log(event_log_id: int) -> EventLog:
    for entry in _event_logs(AuditFilter(id=event_log_id), Slice(1)).event_logs:
        return entry
    raise NotFound("event log", str(event_log_id))


def _event_logs(chosen: AuditFilter, place: Slice) -> EventLogCollection:
    return EventLogCollection.of_page(audit.page(principal(), chosen, place).map(shown))


def shown(row: Row) -> EventLog:
    return EventLog.of(row, event_log_id=row.id, when=row.at, owner=row.actor, extra=row.detail)
