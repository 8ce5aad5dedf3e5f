"""Deleting a DAG or a run. The foreign keys take everything that belongs to it."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.runs import DagStatus
from orchestrator.model.states import LIVE, OCCUPYING
from orchestrator.store import backfills, change_log, discarded_xcoms, jobs
from orchestrator.store.schema import (
    dag,
    dag_file,
    dag_run,
    dag_version,
    deleted_paused_dag,
    metric_total,
    source,
    task_instance,
)

ti = task_instance


class Footprint(NamedTuple):
    runs: int
    instances: int
    live: list[tuple[str, str]]
    """The run and the task of each try that may have a process."""


def footprint(tx: Connection, dag_id: str, run_id: str | None, *, lock: bool) -> Footprint:
    """With `lock`, no try can start before the transaction ends."""
    chosen = [dag_run.c.dag_id == dag_id, *([dag_run.c.run_id == run_id] if run_id else [])]
    run_pks = sa.select(dag_run.c.id).where(*chosen).order_by(dag_run.c.id)
    handed_out = sa.select(dag_run.c.run_id, ti.c.task_id, ti.c.state).join_from(ti, dag_run)
    # Nothing could stop a trigger's outside job once the run was gone, so its task counts as running.
    killable = [each.instance_pk for each in jobs.of_dag(tx, dag_id, even_cancelled=True) if each.has_on_kill]
    with_outside_job = tx.execute(handed_out.where(*chosen, ti.c.id.in_(killable))).all()
    handed_out = handed_out.where(*chosen, ti.c.state.in_(OCCUPYING)).order_by(ti.c.id)
    if lock:
        run_pks, handed_out = run_pks.with_for_update(), handed_out.with_for_update(of=ti)
    return Footprint(
        runs=len(tx.execute(run_pks).all()),
        instances=tx.execute(sa.select(sa.func.count()).select_from(ti.join(dag_run)).where(*chosen)).scalar_one(),
        live=[(run_id, task_id) for run_id, task_id, state in tx.execute(handed_out) if state in LIVE]
        + [(run_id, task_id) for run_id, task_id, _ in with_outside_job],
    )


def delete_runs(tx: Connection, run_pks: Collection[int]) -> None:
    backfills.record_departures(tx, run_pks)
    change_log.note_runs(tx, run_pks)
    discarded_xcoms.add(tx, dag_run.c.id.in_(run_pks))
    tx.execute(sa.delete(dag_run).where(dag_run.c.id.in_(run_pks)))


def delete_dag(tx: Connection, status: DagStatus) -> None:
    """Its file is forgotten too, so that the next look at the folder parses it again."""
    discarded_xcoms.add(tx, dag_run.c.dag_id == status.dag_id)
    if not tx.execute(sa.delete(dag).where(dag.c.dag_id == status.dag_id)).rowcount:
        return  # Someone else has just deleted it.
    change_log.note_everything(tx)
    tx.execute(sa.delete(metric_total).where(metric_total.c.dag_id == status.dag_id))
    if status.is_paused:
        tx.execute(sa.insert(deleted_paused_dag), {"dag_id": status.dag_id})
    is_its_version = dag_version.c.dag_id == status.dag_id
    hashes = set(tx.scalars(sa.select(dag_version.c.source_hash).where(is_its_version)))
    tx.execute(sa.delete(dag_version).where(is_its_version))
    tx.execute(sa.delete(dag_file).where(dag_file.c.team == status.team, dag_file.c.path == status.file))
    for kept in (dag_version.c.source_hash, dag_file.c.source_hash):
        hashes -= set(tx.scalars(sa.select(kept).where(kept.in_(hashes))))
    tx.execute(sa.delete(source).where(source.c.hash.in_(hashes)))
