"""The list of failed tries by time. Its rows lie together, so that the overview need not seek each in the history."""

from datetime import datetime

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store import change_log, prepared
from orchestrator.store.schema import failed_try

_LONGEST_ERROR = 1000
_INSERT = sa.insert(failed_try).inline()


def add(tx: Connection, dag_id: str, instance_pk: int, try_number: int, end_date: datetime, error: str) -> None:
    row = {"dag_id": dag_id, "instance_pk": instance_pk, "try_number": try_number, "end_date": end_date}
    prepared.write(tx, _INSERT, [row | {"error": error[:_LONGEST_ERROR]}])
    change_log.note_instances(tx, [instance_pk])
