"""The runs of all DAGs along a period, and those to come."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.model.states import UNFINISHED_RUN, RunState
from orchestrator.model.timetables import Custom
from orchestrator.queries import calendar, dags
from orchestrator.queries.overview.period import Period
from orchestrator.queries.paging import Page, Slice
from orchestrator.queries.principal import Principal
from orchestrator.store.schema import dag, dag_run
from orchestrator.store.vendors import SecondsBetween

MOST_PLANNED = 25
FEW_RUNS = 500
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_PLACES = 100
"""A lane has this many places. The runs that start in one, and have one state, share a mark."""

run = dag_run.c
_SINCE, _UNTIL = (sa.bindparam(name, type_=run.end_date.type) for name in ("since", "until"))
_BEGAN = sa.func.coalesce(run.start_date, run.queued_at)
_KINDS = (run.end_date >= _SINCE, run.state.in_(sorted(UNFINISHED_RUN)))
"""Each has an index of its own, so they are asked apart."""
_IS_SHOWN = (_BEGAN <= _UNTIL, ~run.is_test)
_PLACE = sa.cast(SecondsBetween(_SINCE, _BEGAN) / sa.bindparam("step", type_=sa.Float), sa.Integer).label("place")
_MARKS = [
    sa.select(run.dag_id, run.state, sa.func.count(), sa.func.min(_BEGAN), sa.func.max(run.end_date))
    .add_columns(sa.func.max(run.run_id), sa.func.max(run.sort_date), _PLACE)
    .where(run.dag_id.in_(sa.bindparam("dag_ids", expanding=True)), kind, *_IS_SHOWN)
    .group_by(run.dag_id, run.state, sa.literal_column("place"))
    for kind in _KINDS
]
_WITH_ENDED, _WITH_UNFINISHED = (sa.select(run.dag_id).where(kind, *_IS_SHOWN) for kind in _KINDS)
_IS_PLANNED = dag.c.awaited_since.between(_SINCE, sa.bindparam("horizon")) & dag.c.is_active
_MANY_HAVE_ENDED = sa.select(run.id).where(_KINDS[0]).offset(FEW_RUNS).limit(1)
_AMONG_FEW = dag.c.dag_id.in_(
    sa.union_all(_WITH_ENDED, _WITH_UNFINISHED, sa.select(dag.c.dag_id).where(_IS_PLANNED).correlate(None))
)
_AMONG_MANY = dag.c.dag_id.in_(_WITH_UNFINISHED) | _WITH_ENDED.where(run.dag_id == dag.c.dag_id).exists() | _IS_PLANNED
"""Both say that a DAG has a lane. A few runs are quickly listed. With many, a walk along the DAGs soon fills a page."""
_RUNNING = sa.select(sa.func.count()).where(run.state == RunState.RUNNING)


class Mark(NamedTuple):
    state: RunState
    runs: int
    start: datetime
    end: datetime | None
    run_id: str
    """It names one of its runs."""
    last_date: datetime


class Lane(NamedTuple):
    dag: dags.Dag
    marks: list[Mark]
    planned: list[datetime]
    """When its next runs are due. If there are `MOST_PLANNED`, more may follow."""


def horizon(period: Period) -> datetime:
    """A period that ends now is shown with a quarter as much of the future."""
    return period.until + period.length / 4 if period.is_current else period.until


def running(who: Principal) -> int:
    return int(who.rows(_RUNNING)[0][0])


def lanes(who: Principal, period: Period, place: Slice, first: Iterable[str] = (), words: str = "") -> Page[Lane]:
    """The DAGs in `first` lead. The others that have a run in the period, or one to come, follow by id."""
    bounds = {"since": period.since, "until": period.until, "horizon": horizon(period)}
    terms = words.lower().split()
    wanted = place.offset + place.limit + 1
    leading = list(islice(_distinct(each for each in first if all(term in each.lower() for term in terms)), wanted))
    if len(leading) < wanted:
        select = sa.select(dag.c.dag_id).where(_AMONG_MANY if who.first(_MANY_HAVE_ENDED, bounds) else _AMONG_FEW)
        select = select.where(*(dag.c.dag_id.icontains(term, autoescape=True) for term in terms))
        leading += [dag_id for (dag_id,) in who.rows(select.order_by(dag.c.dag_id).limit(wanted), bounds)]
    page = place.of(list(dict.fromkeys(leading)))
    marks = defaultdict(list)
    for select in _MARKS:
        chosen = {"dag_ids": page.rows, "step": period.length.total_seconds() / _PLACES}
        for dag_id, *mark, _ in who.rows(select, bounds | chosen):
            marks[dag_id].append(Mark(*mark))
    shown = dags.several(who, page.rows)
    rows = [Lane(each, marks[each.id], list(islice(_planned(each, period), MOST_PLANNED))) for each in shown]
    return Page(rows, place, page.has_more, 0)


def _distinct(dag_ids: Iterable[str]) -> Iterator[str]:
    seen = set()
    for dag_id in dag_ids:
        if dag_id not in seen:
            seen.add(dag_id)
            yield dag_id


def _planned(of: dags.Dag, period: Period) -> Iterator[datetime]:
    if period.is_current:
        end, since = horizon(period), of.spec.timetable.manual_interval(period.now)[0]
        # The interval of an author's own timetable may have begun at any time.
        since = _LONG_AGO if isinstance(of.spec.timetable, Custom) else since
        yield from (tick.run_after for tick in calendar.planned(of, since, end) if period.now < tick.run_after <= end)
