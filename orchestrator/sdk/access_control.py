"""A DAG's `access_control`. Each role that it names stands for the team of that name."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from orchestrator.config import settings
from orchestrator.errors import did_you_mean
from orchestrator.model.roles import BY_AIRFLOW_NAME, Role, greatest, team_for

if TYPE_CHECKING:
    from orchestrator.sdk.dag import DAG

_ON_DAG = {
    "can_read": Role.VIEWER,
    "can_dag_read": Role.VIEWER,
    "can_edit": Role.USER,
    "can_dag_edit": Role.USER,
    "can_delete": Role.OPERATOR,
}
_ON_RUNS = {"can_read": Role.VIEWER, "menu_access": Role.VIEWER, "can_create": Role.USER, "can_delete": Role.OPERATOR}
_NEEDS = {"DAGs": _ON_DAG, "DAG Runs": _ON_RUNS}
"""This is the role that each permission on each resource takes."""
_WITH = {Role.VIEWER: "can_read", Role.USER: "can_edit", Role.OPERATOR: "can_edit and can_delete"}


def grants(dag: DAG) -> dict[str, Role]:
    given = {name: _role_for(permissions) for name, permissions in _entries(dag) if name not in BY_AIRFLOW_NAME}
    return {team_for(name): role for name, role in sorted(given.items()) if role is not Role.NONE}


def access_warnings(dag: DAG) -> Iterator[str]:
    start, teams = f"The access_control of the DAG {dag.dag_id!r}", settings().teams
    for name, permissions in _entries(dag):
        role = _role_for(permissions)
        if name in BY_AIRFLOW_NAME:
            if not BY_AIRFLOW_NAME[name].covers(role):
                yield f"{start} cannot widen the role {name}, whose rights are fixed."
            continue
        if (team := team_for(name)) not in teams:
            hint = did_you_mean(team, teams)
            yield f"{start} names {name!r}, which gives nobody anything without a section [team.{team}].{hint}"
        for resource, permission in permissions:
            if (needed := _NEEDS.get(resource, {}).get(permission)) is None:
                yield f"{start} gives {name!r} {permission!r} on {resource!r}, which is no permission."
            elif not role.covers(needed):
                yield f"{start} gives {name!r} {permission} on {resource}, which needs {_WITH[needed]} on DAGs."


def _entries(dag: DAG) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each name with its resources and permissions. A plain set of permissions is on the DAG itself."""
    for name, given in (dag.access_control or {}).items():
        by_resource: Mapping[Any, Any] = given if isinstance(given, Mapping) else {"DAGs": given}
        pairs = ((str(on), str(one)) for on, some in by_resource.items() for one in _as_set(some))
        yield str(name), sorted(pairs)


def _as_set(permissions: Any) -> Collection[Any]:
    return {permissions} if isinstance(permissions, str) else set(permissions or ())


def _role_for(permissions: Collection[tuple[str, str]]) -> Role:
    """Each role holds those below it, so nothing beyond reading is given without `can_edit`."""
    asked = {_ON_DAG.get(permission, Role.NONE) for resource, permission in permissions if resource == "DAGs"}
    return greatest(asked if Role.USER in asked else asked - {Role.OPERATOR})
