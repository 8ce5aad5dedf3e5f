"""Who did what."""

from collections.abc import Collection

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.model.spec import MAX_ID_LENGTH
from orchestrator.model.teams import NO_TEAM
from orchestrator.store.schema import audit_log

_INSERT = sa.insert(audit_log)


def record(
    tx: Connection, actor: str, event: str, dag_id: str | None = None, detail: str | None = None, *, team: str = NO_TEAM
) -> None:
    """`detail` names what was touched, and never holds a value that may be secret.

    An entry about a DAG is seen with that DAG. Any other is seen by the admins of `team`, and by those of all teams.
    """
    row = {"at": utcnow(), "actor": actor[:MAX_ID_LENGTH], "event": event, "dag_id": dag_id, "detail": detail}
    tx.execute(_INSERT, row | {"team": team})


def leave_with_team(tx: Connection, dag_id: str, team: str) -> None:
    """The entries about a DAG that is deleted stay with its team."""
    if team:
        tx.execute(sa.update(audit_log).filter_by(dag_id=dag_id, team=NO_TEAM).values(team=team))


def delete_oldest(tx: Connection, ids: Collection[int]) -> int:
    """Delete those of these entries that are older than every other one."""
    first_other = tx.scalar(sa.select(sa.func.min(audit_log.c.id)).where(audit_log.c.id.not_in(ids)))
    oldest = [each for each in ids if first_other is None or each < first_other]
    return tx.execute(sa.delete(audit_log).where(audit_log.c.id.in_(oldest))).rowcount
