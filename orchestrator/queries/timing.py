"""How long runs and tasks have waited and taken. `model/timing.py` says what counts."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.clock import utcnow
from orchestrator.model import timing
from orchestrator.model.states import FINISHED, TaskState
from orchestrator.model.timing import PHASE_OF, STATES_IN, Phase, Spent
from orchestrator.queries import instances
from orchestrator.queries.instances import STARTED, STATE, TIMING_COLUMNS, Instance, attempt, ti
from orchestrator.queries.paging import Condition
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.schema import task_instance, task_try
from orchestrator.store.vendors import SecondsBetween

_SECONDS = SecondsBetween(STARTED, ti.end_date)


class Span(NamedTuple):
    """From when an instance was first ready, even before a clear, to the end of its last try or the present."""

    id: int
    task_id: str
    began: datetime
    ended: datetime


class Segment(NamedTuple):
    phase: Phase
    start: datetime
    end: datetime
    attempt: Row | None = None


class Line(NamedTuple):
    instance: Instance
    segments: list[Segment]


class Sample(NamedTuple):
    seconds: float
    state: str
    spent: Spent | None = None


def elapsed(start: datetime | None, end: datetime | None) -> float | None:
    """Return the seconds between two moments, such as those of a try. Without an end they count until now."""
    return timing.elapsed(start, end, utcnow())


def run_duration(run: Any) -> float | None:
    """After a clear, it counts what the tasks that were left alone took, and the time since the run started again."""
    seconds = elapsed(run.start_date, run.end_date)
    return None if seconds is None else seconds + run.earlier_seconds


def spans(who: Principal, run_pk: int) -> list[Span]:
    """Return the instances of a run that have had a try or wait for a slot, as they became ready."""
    now, ready = utcnow(), sa.func.coalesce(attempt.ready_at, attempt.queued_at, attempt.start_date)
    own = (ti.id, ti.task_id, ti.state, ti.phase_since)
    select = sa.select(*own, sa.func.min(ready), sa.func.max(attempt.end_date)).outerjoin_from(task_instance, task_try)
    select = select.where(ti.run_pk == run_pk, (ti.try_number > 0) | STATE.in_(STATES_IN[Phase.SLOT])).group_by(*own)
    found = []
    for pk, task_id, state, since, began, ended in who.rows(select):
        is_over = state in FINISHED or state is TaskState.NONE
        if began := began or (None if is_over else _moment(since, now)):
            found.append(Span(pk, task_id, began, max(began, (ended or began) if is_over else now)))
    return sorted(found, key=lambda span: (span.began, span.id))


def lines(who: Principal, instance_pks: Sequence[int]) -> list[Line]:
    """Return when each instance was in which phase, in the order given."""
    times = attempt["ready_at", "queued_at", "start_date", "paused_at", "resumed_at", "end_date"]
    select = sa.select(attempt.instance_pk, attempt.try_number, attempt.state, *times)
    tries = defaultdict(list)
    for row in who.rows(select.where(attempt.instance_pk.in_(instance_pks)).order_by(attempt.try_number)):
        tries[row.instance_pk].append(row)
    now, found = utcnow(), instances.several(who, instance_pks, in_full=False)
    return [Line(each, [*filter(_is_drawn, _segments(each, tries[each.id], now))]) for each in found]


def task_durations(who: Principal, run_pk: int) -> dict[str, float | None]:
    """Return the duration of each task of a run. For a mapped task it is that of the first instance."""
    select = sa.select(ti.task_id, ti.state, ti.first_start_date, ti.start_date, ti.end_date)
    now, rows = utcnow(), who.rows(select.where(ti.run_pk == run_pk, ti.try_number > 0, ti.map_index <= 0))
    return {row.task_id: timing.duration_of(row, now) for row in rows}


def slowest_tasks(who: Principal, run_pks: Collection[int]) -> list[str]:
    """Return every task that has run to an end, by its mean duration."""
    each = sa.select(ti.task_id, sa.func.max(_SECONDS).label("seconds")).where(*_has_run(run_pks))
    of_runs = each.group_by(ti.run_pk, ti.task_id).subquery().c
    select = sa.select(of_runs.task_id).group_by(of_runs.task_id)
    return who.column(select.order_by(sa.func.avg(of_runs.seconds).desc(), of_runs.task_id))


def samples(who: Principal, run_pks: Collection[int], task_ids: Collection[str]) -> dict[str, dict[int, Sample]]:
    """Return them by task and run. A mapped task counts as its slowest instance, and as failed if any is."""
    of_task = (ti.run_pk, ti.task_id)
    worst = sa.func.min(ti.state).over(partition_by=of_task).label("worst")  # `failed` sorts before `success`.
    place = sa.func.row_number().over(partition_by=of_task, order_by=(_SECONDS.desc(), ti.id)).label("place")
    ranked = sa.select(*of_task, *TIMING_COLUMNS, worst, place).where(*_has_run(run_pks), ti.task_id.in_(task_ids))
    now, rows = utcnow(), ranked.subquery()
    found: dict[str, dict[int, Sample]] = defaultdict(dict)
    for row in who.rows(sa.select(rows).where(rows.c.place == 1)):
        found[row.task_id][row.run_pk] = Sample(timing.duration_of(row, now) or 0, row.worst, timing.spent_by(row, now))
    return found


def _has_run(run_pks: Collection[int]) -> tuple[Condition, ...]:
    """An instance that was marked before it could start has ended at the moment of its start."""
    return ti.run_pk.in_(run_pks), STATE.in_((TaskState.SUCCESS, TaskState.FAILED)), ti.end_date > STARTED


def _segments(instance: Instance, tries: Sequence[Row], now: datetime) -> Iterator[Segment]:
    """A try that has slept several times is shown asleep from its first pause until it last went on."""
    last_end: datetime | None = None

    def waits_until(ready: datetime, number: int) -> Iterator[Segment]:
        if number == instance.tries_before_clear + 1:
            yield Segment(Phase.UPSTREAM, ready - timedelta(seconds=instance.upstream_seconds), ready)
        elif number > instance.tries_before_clear and last_end:
            yield Segment(Phase.RETRYING, last_end, ready)

    for each in tries:
        ready, end = each.ready_at or each.queued_at or each.start_date, each.end_date or now
        yield from waits_until(ready, each.try_number)
        yield Segment(Phase.SLOT, ready, each.start_date, each)
        yield Segment(Phase.RUNNING, each.start_date, each.paused_at or end, each)
        if each.paused_at:
            yield Segment(Phase.SLEEPING, each.paused_at, each.resumed_at or end, each)
        if each.resumed_at:
            yield Segment(Phase.RUNNING, each.resumed_at, end, each)
        last_end = end
    phase = PHASE_OF.get(instance.state)
    if phase in (Phase.SLOT, Phase.RETRYING) and not instance.try_is_open:
        ready = _moment(instance.phase_since, now) if phase is Phase.SLOT else now
        yield from waits_until(ready, instance.try_number + 1)
        yield Segment(Phase.SLOT, ready, now)


def _is_drawn(segment: Segment) -> bool:
    return segment.end > segment.start or segment.phase is Phase.RUNNING


def _moment(since: float | None, otherwise: datetime) -> datetime:
    return datetime.fromtimestamp(since, UTC) if since else otherwise
