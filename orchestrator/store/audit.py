"""Who did what."""

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.model.spec import MAX_ID_LENGTH
from orchestrator.store.schema import audit_log


def record(tx: Connection, actor: str, event: str, dag_id: str | None = None, detail: str | None = None) -> None:
    """`detail` names what was touched, and never holds a value that may be secret."""
    row = {"at": utcnow(), "actor": actor[:MAX_ID_LENGTH], "event": event, "dag_id": dag_id, "detail": detail}
    tx.execute(sa.insert(audit_log), row)
