"""Runs and task instances by when something last happened to them, so that a fresh failure of an old run comes first.

A run's time is its end, or else its start, or else when it was queued. No index holds that, so the runs that have ended
and the others are read apart, and merged.
"""

from collections import Counter
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.model.records import RunRecord
from orchestrator.model.states import UNFINISHED_RUN, RunState, TaskState
from orchestrator.queries import instances, runs
from orchestrator.queries.instances import Instance, InstanceFilter
from orchestrator.queries.paging import Condition, Page, Select, Slice, among, unindexed
from orchestrator.queries.principal import Principal
from orchestrator.queries.runs import RunFilter
from orchestrator.store.schema import dag, dag_run, task_instance

run, ti = dag_run.c, task_instance.c
_FEW_RUNS = 500
_STATE = unindexed(run.state)
_HAS_ENDED = _STATE.not_in(UNFINISHED_RUN)
_IS_UNDER_WAY = run.state.in_(UNFINISHED_RUN)
_BEGAN = sa.func.coalesce(run.start_date, run.queued_at)


class Period(NamedTuple):
    """Both ends count, and either may be open."""

    since: datetime | None = None
    until: datetime | None = None

    def holds(self, time: Any) -> list[Condition]:
        bounds = [time >= self.since] if self.since else []
        return [time.is_not(None), *bounds, *([time <= self.until] if self.until else [])]


def of_runs(who: Principal, chosen: RunFilter, period: Period, place: Slice) -> Page[RunRecord]:
    keys = sa.select(run.id).where(*runs.conditions(replace(chosen, states=None)), *among(_STATE, chosen.states))
    timed, undated = [_timed(keys.where(_IS_UNDER_WAY), _BEGAN, period)], None
    if not (chosen.states and set(chosen.states) <= set(UNFINISHED_RUN)):
        timed.append(_timed(keys.where(_HAS_ENDED), run.end_date, period))
        undated = None if any(period) else _of_undated_runs(keys)
    page = _newest_first(who, place, timed, undated)
    return Page(runs.several(who, page.rows), *page[1:])


def time_of_instances(chosen: InstanceFilter) -> str:
    """Return the field that a period refers to. A failure counts when it happens, however long the task has run."""
    return "end_date" if list(chosen.states) == [TaskState.FAILED] else "start_date"


def of_instances(who: Principal, chosen: InstanceFilter, period: Period, place: Slice) -> Page[Instance]:
    """Those that have no time yet come last. Within some DAGs, instances stay together by run."""
    time = ti[time_of_instances(chosen)]
    if chosen.runs.dag_ids:
        keys = sa.select(ti.id).join(dag_run).where(*instances.conditions(who, chosen))
        keys = keys.where(*period.holds(time)) if any(period) else keys
        ended = _timed(keys.where(_HAS_ENDED), run.end_date, Period(period.since))
        timed, undated = [ended, _timed(keys.where(_IS_UNDER_WAY), _BEGAN, Period())], _of_undated_runs(keys)
    else:
        keys = _across_dags(who, chosen)
        timed, undated = [_timed(keys, time, period)], keys.where(time.is_(None))
    page = _newest_first(who, place, timed, None if any(period) else undated)
    return Page(instances.several(who, page.rows, in_full=False), *page[1:])


def failures_by_dag(who: Principal, period: Period) -> Counter[str]:
    """Count the real runs that failed in the period, and that nobody has cleared or marked since."""
    failed = sa.select(run.dag_id).where(*period.holds(run.end_date), _STATE == RunState.FAILED, ~run.is_test)
    return Counter(who.column(failed))


def active_dags(who: Principal, period: Period) -> set[str]:
    """Return the DAGs that have a run in the period."""
    has_ended = sa.exists().where(run.dag_id == dag.c.dag_id, *period.holds(run.end_date))
    under_way = sa.select(run.dag_id).where(_IS_UNDER_WAY, *period.holds(_BEGAN)).distinct()
    return {*who.column(sa.select(dag.c.dag_id).where(has_ended)), *who.column(under_way)}


def _across_dags(who: Principal, chosen: InstanceFilter) -> Select:
    """The index of times soon leads to what is common. What is rare is found by its state, or by a team's few runs."""
    of_run = instances.conditions(who, chosen._replace(states=()))
    if of_run or who.rights.is_limited:
        run_pks = who.column(sa.select(run.id).where(*of_run).limit(_FEW_RUNS + 1))
        if len(run_pks) <= _FEW_RUNS:
            return sa.select(ti.id).where(ti.run_pk.in_(run_pks), *among(instances.STATE, chosen.states))
    state = instances.STATE if TaskState.SUCCESS in chosen.states else ti.state
    # SQLite takes the index of failures by their end only for `=`, and not for `IN`.
    in_state = [state == chosen.states[0]] if len(chosen.states) == 1 else among(state, chosen.states)
    keys = sa.select(ti.id).where(*in_state)
    return keys.where(sa.exists().where(run.id == ti.run_pk, *of_run)) if of_run else keys


def _of_undated_runs(keys: Select) -> Select:
    """A run that was imported from Airflow may lack its end."""
    return keys.where(_HAS_ENDED, run.end_date.is_(None))


def _timed(keys: Select, time: Any, period: Period) -> Select:
    return keys.add_columns(time.label("happened_at")).where(*period.holds(time))


def _newest_first(who: Principal, place: Slice, timed: list[Select], undated: Select | None) -> Page[int]:
    def in_order(select: Any) -> Any:
        return select.order_by(*(column.desc() for column in reversed(select.selected_columns[:])))

    wanted = place.limit + 1
    heads = (in_order(each).limit(place.offset + wanted).subquery().select() for each in timed)
    merged = sa.union_all(*heads).subquery().select() if timed[1:] else timed[0]
    keys = who.column(in_order(merged).offset(place.offset).limit(wanted))
    if undated is not None and len(keys) < wanted:
        counts = (who.column(sa.select(sa.func.count()).select_from(each.subquery()))[0] for each in timed)
        offset = place.offset - sum(counts) if place.offset and not keys else 0
        keys += who.column(in_order(undated).offset(offset).limit(wanted - len(keys)))
    return Page(keys[: place.limit], place, len(keys) > place.limit, 0)
