"""Users, and the audit log of what they have done."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from orchestrator.actions import users as actions
from orchestrator.errors import NotFound
from orchestrator.model.roles import Role
from orchestrator.store import users
from orchestrator.store.api import catalog
from orchestrator.store.api.catalog import AuditFilter
from orchestrator.store.api.paging import Page, sort_and_cut
from orchestrator.web.access import actor, current_db
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Id, Ids, Listing, Masked, Moment, Ordered, Shown, keep_name

api = Api("User")
_AIRFLOW_ROLES = {Role.VIEWER: "Viewer", Role.OPERATOR: "Op", Role.ADMIN: "Admin"}


class RoleName(Struct):
    name: Id


class User(Shown, kw_only=True):
    """One who has no address has no `email`."""

    username: str
    first_name: str
    last_name: str
    email: str | UnsetType = UNSET
    roles: list[RoleName]
    created_on: datetime
    last_login: datetime | None
    active: bool = True


class UserCollection(Listing, kw_only=True):
    users: list[User]


class UserPatch(Given, kw_only=True):
    username: Id | UnsetType = UNSET
    password: str | UnsetType = UNSET
    first_name: Id | UnsetType = UNSET
    last_name: Id | UnsetType = UNSET
    email: Id | UnsetType = UNSET
    roles: Annotated[list[RoleName], Meta(min_length=1, description="The greatest counts.")] | UnsetType = UNSET


class NewUser(UserPatch, kw_only=True):
    username: Id
    password: str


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
    event_logs: list[EventLog]


class EventLogQuery(Ordered, kw_only=True):
    dag_id: Id | None = None
    owner: Id | None = None
    event: Id | None = None
    included_events: Ids = ()
    excluded_events: Ids = ()
    before: Moment | None = None
    after: Moment | None = None


@api.route("GET", "/users", "admin")
def get_users(query: Ordered) -> UserCollection:
    found = actions.list_users(current_db())
    page = sort_and_cut(found, query.page, users.User._fields)
    return UserCollection(users=list(map(_shown, page)), total_entries=len(found))


@api.route("POST", "/users", "admin")
def post_user(body: NewUser) -> User:
    """With no roles given, a viewer."""
    fields = {"role": Role.VIEWER} | _with_one_role(Masked().changes(body))
    return _shown(actions.create_user(current_db(), actions.NewUser(**fields), actor()))


@api.route("GET", "/users/{username}", "admin")
def get_user(username: str) -> User:
    return _shown(actions.get_user(current_db(), username))


@api.route("PATCH", "/users/{username}", "admin")
def patch_user(username: str, query: Masked, body: UserPatch) -> User:
    changes = _with_one_role(query.changes(body))
    keep_name("username", username, changes)
    return _shown(actions.change_user(current_db(), username, actor(), **changes))


@api.route("DELETE", "/users/{username}", "admin")
def delete_user(username: str) -> None:
    actions.delete_user(current_db(), username, actor())


@api.route("GET", "/eventLogs", "admin")
def get_event_logs(query: EventLogQuery) -> EventLogCollection:
    events = query.included_events if query.event is None else (query.event,)
    chosen = AuditFilter(None, query.dag_id, query.owner, events, query.excluded_events, query.before, query.after)
    return _event_logs(chosen, query.page)


@api.route("GET", "/eventLogs/{event_log_id}", "admin")
def get_event_log(event_log_id: int) -> EventLog:
    for entry in _event_logs(AuditFilter(id=event_log_id), Page(2)).event_logs:
        return entry
    raise NotFound("event log", str(event_log_id))


def _with_one_role(fields: dict[str, Any]) -> dict[str, Any]:
    if given := fields.pop("roles", None):
        fields["role"] = max((actions.role_named(role.name) for role in given), key=list(Role).index)
    return fields


def _shown(user: users.User) -> User:
    return User(
        username=user.username,
        first_name=user.first_name,
        last_name=user.last_name,
        email=user.email or UNSET,
        roles=[RoleName(_AIRFLOW_ROLES[user.role])],
        created_on=user.created_at,
        last_login=user.last_login,
    )


def _event_logs(chosen: AuditFilter, page: Page) -> EventLogCollection:
    with current_db().read() as tx:
        rows, total = catalog.audit_entries(tx, chosen, page)
    entries = [
        EventLog(
            event_log_id=row.id, when=row.at, event=row.event, owner=row.actor, dag_id=row.dag_id, extra=row.detail
        )
        for row in rows
    ]
    return EventLogCollection(event_logs=entries, total_entries=total)
