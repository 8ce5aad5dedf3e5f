"""What a view needs to know of its request: who is asking, and whether they may.

    @pages.form("/pools/new", "operator")
    def set_pool() -> ...:
        pools.set_pool(principal(), pool)

Each query and action checks the role for itself. The role of a route, which is needed in some team, refuses
earlier: before a form is shown or a body is read. A route without one is refused to everybody.
Templates get `current_user`, `can` and `can_somewhere`.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from flask import current_app, g, request

from orchestrator.model.roles import Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries.principal import Database, Principal
from orchestrator.queries.users import User

EVERY = "~"
"""In a path of the API, it stands for any id."""

Level = Literal["public", "viewer", "user", "operator", "admin"]
View = TypeVar("View", bound=Callable[..., Any])


def requires(level: Level) -> Callable[[View], View]:
    """Names the least role that may use a route."""

    def mark(view: View) -> View:
        vars(view)["least_role"] = level
        return view

    return mark


def level_of(view: Callable[..., Any]) -> Level | None:
    return getattr(view, "least_role", None)


def current_db() -> Database:
    db: Database = current_app.extensions["db"]
    return db


def current_user() -> User | None:
    """There is no user only on a public route."""
    user: User | None = g.get("user")
    return user


def principal() -> Principal:
    """A public route has none."""
    who: Principal = g.principal
    return who


def can(level: Level, dag_id: str | None = None, *, team: str = NO_TEAM) -> bool:
    """Whether they have the role on this DAG or in this team. With neither, it is needed in all teams."""
    return level == "public" or (current_user() is not None and principal().may(Role(level), dag_id=dag_id, team=team))


def can_somewhere(level: Level) -> bool:
    return level == "public" or (current_user() is not None and principal().rights.highest.covers(level))


def is_api_request() -> bool:
    return request.path.startswith(("/api/", "/auth/", "/hooks/")) or request.path in ("/health", "/metrics")
