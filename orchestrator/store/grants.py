"""The roles that teams have on DAGs: on their own, and on those whose `access_control` names them."""

from collections.abc import Mapping

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.roles import Role, greatest, least
from orchestrator.store.schema import dag, dag_grant


def roles_on_dags(tx: Connection, teams: Mapping[str, Role], dag_id: str | None = None) -> dict[str, Role]:
    """Return the role that these roles in teams give on each DAG. A grant gives nobody more than they have at home."""
    own = sa.select(dag.c.dag_id, dag.c.team).where(dag.c.team.in_(teams))
    granted = sa.select(dag_grant.c.dag_id, dag_grant.c.team, dag_grant.c.role).where(dag_grant.c.team.in_(teams))
    if dag_id is not None:
        own, granted = own.where(dag.c.dag_id == dag_id), granted.where(dag_grant.c.dag_id == dag_id)
    found = {each: teams[team] for each, team in tx.execute(own)}
    for each, team, role in tx.execute(granted):
        found[each] = greatest((found.get(each, Role.NONE), least((role, teams[team]))))
    return found


def replace(tx: Connection, dag_id: str, grants: Mapping[str, Role]) -> bool:
    """Return whether the DAG had any grant, or has one now."""
    had_any = tx.execute(sa.delete(dag_grant).where(dag_grant.c.dag_id == dag_id)).rowcount
    if grants:
        tx.execute(sa.insert(dag_grant), [{"dag_id": dag_id, "team": team, "role": grants[team]} for team in grants])
    return bool(had_any or grants)
