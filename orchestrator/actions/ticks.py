"""The ticks of any timetable: those in a range of dates, and those that are yet to get a run."""

from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection

from orchestrator.model.runs import DagStatus, next_tick, ticks_after
from orchestrator.model.spec import DagSpec
from orchestrator.model.ticks import Tick
from orchestrator.model.timetables import Custom
from orchestrator.parsing.ask import list_ticks
from orchestrator.store import targets
from orchestrator.store.database import Database


def ticks_between(
    db: Database, dag: DagStatus, spec: DagSpec, first: datetime, last: datetime, anchor: datetime | None
) -> Iterator[Tick]:
    """By logical date, both ends included, whatever the DAG's own start and end."""
    if isinstance(spec.timetable, Custom):
        return iter(list_ticks(db, dag, first, last))
    return spec.timetable.between(first, last, anchor)


def ticks_to_run(tx: Connection, dag: DagStatus, spec: DagSpec, now: datetime) -> Iterator[Tick]:
    """Without those that the scheduler will step past, because a backfill or a manual run has their date."""
    ticks, first = ticks_after(spec, dag.dates, dag.last_tick, now), next_tick(spec, dag.dates, dag.last_tick, now)
    if first is None or isinstance(spec.timetable, Custom):  # Of an author's own, only the next few are known.
        return ticks
    taken = targets.runs_by_date(tx, dag.dag_id, first.logical_date)
    return (tick for tick in ticks if tick.logical_date not in taken)
