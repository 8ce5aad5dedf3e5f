"""The runs that are late or were missed, by the rules of `model/lateness.py`."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.model import lateness
from orchestrator.model.states import RunState
from orchestrator.model.wording import counted
from orchestrator.queries import dags, deadlines, explain
from orchestrator.queries.explain import Subject
from orchestrator.queries.explain.answers import roughly
from orchestrator.queries.overview import running
from orchestrator.queries.overview.period import Period
from orchestrator.queries.overview.running import Judged, Running
from orchestrator.queries.paging import Page, Select, Slice, fetch
from orchestrator.queries.principal import Principal, Row
from orchestrator.queries.timing import run_duration
from orchestrator.store.schema import dag, dag_run, deadline

_MOST_TICKS = 200

run = dag_run.c
_OF_RUN = sa.select(*run["id", "dag_id", "run_id", "state", "run_after", "queued_at", "overdue_since", "version_id"])


class Kind(StrEnum):
    OVERDUE = "not started"
    SLOW = "running late"
    MISSED = "missed"
    DEADLINE = "past its deadline"
    STARTED_LATE = "started late"


class Late(NamedTuple):
    kind: Kind
    subject: Subject
    since: datetime
    text: str
    gap: tuple[datetime, datetime] | None = None
    """A backfill from the first of these dates to the last would make up for it."""


def page(who: Principal, period: Period, place: Slice, now_running: Running | None = None) -> Page[Late]:
    """What is late now comes before what has been. Only the rows of the page are put into words."""
    wanted = Slice(place.offset + place.limit, is_counted=True)

    def read(select: Select, *order: sa.ColumnElement[datetime] | sa.ColumnElement[str]) -> Page[Row]:
        return fetch(who, select, wanted, order)

    is_overdue = dag.c.awaited_since < min(period.until, period.now - lateness.GRACE)
    overdue = sa.select(dag.c.dag_id, dag.c.awaited_since).where(is_overdue, dag.c.is_active, ~dag.c.is_paused)
    delayed = _OF_RUN.where(run.overdue_since <= period.until, run.run_after >= period.since)
    missed = sa.select(*_OF_RUN.selected_columns, deadline.c.position, deadline.c.due_at).join_from(deadline, dag_run)
    missed = missed.where(deadline.c.state == sa.literal_column("'missed'"))
    follows_schedules = who.settings.scheduler.use_job_schedule
    sources: Sequence[tuple[Callable[[Principal, Period, Row], Late], Page[Row]]] = (
        (_overdue, read(overdue, dag.c.awaited_since) if follows_schedules else wanted.of([])),
        (_slow, wanted.of((now_running or running.read(who, period.until)).slow)),
        (_missed, read(delayed.where(run.overdue_since < run.run_after), run.run_after.desc())),
        (_past_deadline, read(missed.where(deadline.c.due_at.between(*period[:2])), deadline.c.due_at.desc())),
        (_started_late, read(delayed.where(run.overdue_since == run.run_after), run.run_after.desc())),
    )
    rows = [(describe, row) for describe, found in sources for row in found.rows][place.offset : wanted.limit]
    total = sum(found.total for _, found in sources)
    return Page([describe(who, period, row) for describe, row in rows], place, total > wanted.limit, total)


def _overdue(who: Principal, period: Period, row: Row) -> Late:
    why = " ".join(each.text for each in explain.explain_next_run(who, row.dag_id, zone=period.zone)[:1])
    text = f"A run was due at {period.clock(row.awaited_since)}. {why}"
    return Late(Kind.OVERDUE, Subject(row.dag_id), row.awaited_since, text)


def _slow(who: Principal, period: Period, slow: Judged) -> Late:
    row, expected = slow
    assert expected.end
    sla = dags.plan(who, row.version_id).shortest_sla
    text = f"It has run for {roughly(timedelta(seconds=run_duration(row) or 0))}"
    if expected.usual is None or (sla is not None and expected.end == row.run_after + sla):
        text += f", and an SLA passed at {period.clock(expected.end)}."
    else:
        text += f", and usually takes {roughly(expected.usual)}."
    return Late(Kind.SLOW, Subject(row.dag_id, row.run_id, state=RunState.RUNNING), expected.end, text)


def _missed(who: Principal, period: Period, row: Row) -> Late:
    spec, subject = dags.plan(who, row.version_id).spec, Subject(row.dag_id)
    ticks = list(islice(lateness.missed_ticks(spec, row.overdue_since, row.run_after), _MOST_TICKS))
    span = f"from {period.clock(row.overdue_since)} until {period.clock(row.run_after)}"
    if not ticks:
        return Late(Kind.MISSED, subject, row.overdue_since, f"Its schedule made no run {span}.")
    is_cut_short = len(ticks) == _MOST_TICKS
    last = spec.timetable.manual_interval(row.run_after)[0] - timedelta(seconds=1) if is_cut_short else ticks[-1].start
    in_gap = sa.select(run.sort_date).where(run.dag_id == row.dag_id, run.sort_date.between(ticks[0].start, last))
    made_up = len({tick.start for tick in ticks}.intersection(who.column(in_gap)))
    text = f"{'At least ' * is_cut_short}{counted(len(ticks), 'tick')} got no run {span}, since catchup is off."
    text += f" Made up for since: {made_up:,}." if made_up else ""
    gap = (ticks[0].partition_date or ticks[0].start, ticks[-1].partition_date or last)
    return Late(Kind.MISSED, subject, row.overdue_since, text, gap if made_up < len(ticks) else None)


def _past_deadline(who: Principal, period: Period, row: Row) -> Late:
    name = next((each.name for each in deadlines.of_run(who, row.id) if each.position == row.position), "a deadline")
    text = f"It missed {name}, at {period.clock(row.due_at)}."
    return Late(Kind.DEADLINE, Subject(row.dag_id, row.run_id, state=row.state), row.due_at, text)


def _started_late(_: Principal, period: Period, row: Row) -> Late:
    text = (
        f"It was due at {period.clock(row.run_after)}, and was queued {roughly(row.queued_at - row.run_after)} later."
    )
    return Late(Kind.STARTED_LATE, Subject(row.dag_id, row.run_id, state=row.state), row.run_after, text)
