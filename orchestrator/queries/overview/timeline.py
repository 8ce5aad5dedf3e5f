"""The runs of all DAGs along a period, and those to come."""

import functools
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
from orchestrator.queries.paging import Condition, Page, Select, Slice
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
_IS_PLANNED = dag.c.awaited_since.between(_SINCE, sa.bindparam("horizon")) & dag.c.is_active
_MANY_HAVE_ENDED = sa.select(run.id).where(_KINDS[0]).offset(FEW_RUNS).limit(1)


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


def lanes(who: Principal, period: Period, place: Slice, first: Iterable[str] = (), words: str = "") -> Page[Lane]:
    """The DAGs in `first` lead. The others that have a run in the period, or one to come, follow by id."""
    bounds = {"since": period.since, "until": period.until, "horizon": horizon(period)}
    terms = words.lower().split()
    wanted = place.offset + place.limit + 1
    leading = list(islice(_distinct(each for each in first if all(term in each.lower() for term in terms)), wanted))
    if len(leading) < wanted:
        select = _with_lanes(tuple(terms), many_have_ended=bool(who.seeing_all().first(_MANY_HAVE_ENDED, bounds)))
        leading += [dag_id for (dag_id,) in who.rows(select, bounds | {"wanted": wanted})]
    page = place.of(list(dict.fromkeys(leading)))
    marks = defaultdict(list)
    for select in _MARKS:
        chosen = {"dag_ids": page.rows, "step": period.length.total_seconds() / _PLACES}
        for dag_id, *mark, _ in who.rows(select, bounds | chosen):
            marks[dag_id].append(Mark(*mark))
    shown = dags.several(who, page.rows)
    rows = [Lane(each, marks[each.id], list(islice(_planned(each, period), MOST_PLANNED))) for each in shown]
    return Page(rows, place, page.has_more, 0)


@functools.lru_cache(maxsize=16)
def _with_lanes(terms: tuple[str, ...], *, many_have_ended: bool) -> Select:
    """A few ended runs are quickly listed. With many, a walk along the DAGs soon fills a page."""

    def first(select: Select, dag_id: sa.Column[str]) -> Select:
        matches = (dag_id.icontains(term, autoescape=True) for term in terms)
        return select.where(*matches).order_by(dag_id).limit(sa.bindparam("wanted"))

    dag_ids, of_runs = sa.select(dag.c.dag_id), sa.select(run.dag_id).where(*_IS_SHOWN)
    # The index of each state has its runs in the order of their DAGs, so only the first of them are read.
    parts = [first(of_runs.where(run.state == state).distinct(), run.dag_id) for state in sorted(UNFINISHED_RUN)]
    unfinished = [part.subquery().select() for part in parts]  # MySQL takes no LIMIT directly under IN.
    ended = of_runs.where(_KINDS[0])
    has_lane: Condition
    if many_have_ended:
        has_ended = ended.where(run.dag_id == dag.c.dag_id).exists()
        has_lane = dag.c.dag_id.in_(sa.union_all(*unfinished)) | has_ended | _IS_PLANNED
    else:
        has_lane = dag.c.dag_id.in_(sa.union_all(ended, *unfinished, dag_ids.where(_IS_PLANNED).correlate(None)))
    return first(dag_ids.where(has_lane), dag.c.dag_id)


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
