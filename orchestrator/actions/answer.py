"""Answering a task that waits for a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.model.orders import TriggerReport
from orchestrator.model.questions import Question
from orchestrator.model.records import InstanceRecord
from orchestrator.store import audit, runs, tries
from orchestrator.store.database import Database
from orchestrator.store.tries import Ticket


def question_of(db: Database, instance: InstanceRecord) -> Question:
    with db.read() as tx:
        return _open_question(db, tx, instance)[1]


def answer(db: Database, instance: InstanceRecord, chosen: Sequence[str], inputs: Mapping[str, Any], who: str) -> None:
    now = utcnow()
    with db.write() as tx:
        ticket, question = _open_question(db, tx, instance)
        tries.wake(tx, db.cipher, ticket, TriggerReport(job_id=0, event=question.answer(chosen, inputs, who, now)), now)
        audit.record(tx, who, "answer", instance.dag_id, f"{instance.run_id} {instance.task_id}: {', '.join(chosen)}")


def _open_question(db: Database, tx: Connection, instance: InstanceRecord) -> tuple[Ticket, Question]:
    run = runs.get(tx, instance.dag_id, instance.run_id)
    found = tries.deferred(tx, db.cipher, run.id, instance.task_id, instance.map_index)
    if found is None or found[1].question is None:
        raise UserError(f"{instance.task_id} does not wait for an answer in {instance.run_id}.")
    return found[0], found[1].question
