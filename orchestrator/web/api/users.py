"""Users, and their roles."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from orchestrator.actions import users as actions
from orchestrator.model.roles import Role
from orchestrator.queries import users
from orchestrator.web.access import principal
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Id, Listing, Masked, Ordered, Shown, keep_name

api = Api("User")
ORDERS = tuple(name for name in users.User._fields if name != "teams")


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
    teams: dict[str, str] | UnsetType = UNSET


class UserCollection(Listing, kw_only=True):
    users: Sequence[User]


class UserPatch(Given, kw_only=True):
    username: Id | UnsetType = UNSET
    password: str | UnsetType = UNSET
    first_name: Id | UnsetType = UNSET
    last_name: Id | UnsetType = UNSET
    email: Id | UnsetType = UNSET
    roles: Annotated[list[RoleName], Meta(min_length=1, description="The greatest counts.")] | UnsetType = UNSET
    teams: Annotated[dict[str, Id], Meta(description="All the user's roles in teams.")] | UnsetType = UNSET


class NewUser(UserPatch, kw_only=True):
    username: Id
    password: str


@api.route("GET", "/users", "admin")
def get_users(query: Ordered) -> UserCollection:
    return UserCollection.of_page(query.page.of(users.every(principal()), ORDERS).map(_shown))


@api.route("POST", "/users", "admin")
def post_user(body: NewUser) -> User:
    """With neither roles nor teams given, a viewer."""
    fields: dict[str, Any] = {"role": Role.NONE if body.teams else Role.VIEWER} | _with_one_role(Masked().changes(body))
    return _shown(actions.create_user(principal(), actions.NewUser(**fields)))


@api.route("GET", "/users/{username}", "admin")
def get_user(username: str) -> User:
    return _shown(users.get(principal(), username))


@api.route("PATCH", "/users/{username}", "admin")
def patch_user(username: str, query: Masked, body: UserPatch) -> User:
    """The admin of a team may send only `teams`, which then stands for the teams whose admin they are."""
    who, changes = principal(), _with_one_role(query.changes(body))
    keep_name("username", username, changes)
    if changes.keys() != {"teams"}:
        who.require(Role.ADMIN)
    if "teams" in changes:
        before = (user.teams for user in users.every(who) if user.username == users.normal_name(username))
        changes["teams"] = dict.fromkeys(next(before, ()), Role.NONE) | changes["teams"]
    return _shown(actions.change_user(who, username, **changes))


@api.route("DELETE", "/users/{username}", "admin")
def delete_user(username: str) -> None:
    actions.delete_user(principal(), username)


def _with_one_role(fields: dict[str, Any]) -> dict[str, Any]:
    if given := fields.pop("roles", None):
        fields["role"] = actions.greatest_role(role.name for role in given)
    return fields


def _shown(user: users.User) -> User:
    roles = [RoleName(user.role.airflow_name)]
    teams = {team: role.airflow_name for team, role in user.teams.items()}
    return User.of(user, email=user.email or UNSET, roles=roles, teams=teams or UNSET, created_on=user.created_at)
