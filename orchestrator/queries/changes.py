"""A cheap fingerprint of everything that moves, so that an open page is rendered again only when it would differ."""

from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.model.history import Changes
from orchestrator.model.states import STOPPING, UNFINISHED_RUN, RunState
from orchestrator.queries.instances import STATE
from orchestrator.queries.principal import Principal
from orchestrator.store import change_log, deadlines
from orchestrator.store.schema import asset_event, audit_log, dag_file, dag_run, task_instance

run, ti = dag_run.c, task_instance.c


def newest_id(table: sa.Table) -> sa.ScalarSelect[int]:
    return sa.select(sa.func.max(table.c.id)).scalar_subquery()


OF_FILES = (
    sa.select(sa.func.max(dag_file.c.parsed_at)).scalar_subquery(),
    sa.select(sa.func.count()).select_from(dag_file).scalar_subquery(),
)
_SHARED = sa.select(
    *OF_FILES,
    deadlines.NEXT_CHECK.scalar_subquery(),
    sa.select(sa.func.count()).where(ti.state.in_(STOPPING)).scalar_subquery(),
)
_NEWEST = sa.select(*map(newest_id, (dag_run, audit_log, asset_event)))
_NEWEST_OF_DAG = sa.select(
    sa.select(sa.func.max(run.sort_date)).where(run.dag_id == sa.bindparam("dag_id")).scalar_subquery(),
    sa.select(sa.func.max(audit_log.c.id)).where(audit_log.c.dag_id == sa.bindparam("dag_id")).scalar_subquery(),
)
_UNFINISHED_RUNS = (
    sa.select(run.dag_id, run.state, sa.func.sum(run.id))
    .where(run.state.in_(UNFINISHED_RUN))
    .group_by(run.state, run.dag_id)
    .order_by(run.state, run.dag_id)
)

_TASKS_OF_RUNNING_RUNS = (
    sa.select(run.dag_id, STATE, sa.func.sum(ti.id), sa.func.sum(ti.try_number + ti.reschedules))
    .join_from(dag_run, task_instance)
    .where(run.state == RunState.RUNNING)
    .group_by(run.dag_id, STATE)
    .order_by(run.dag_id, STATE)
)
_OF_ALL_DAGS = (_UNFINISHED_RUNS, _TASKS_OF_RUNNING_RUNS)
_OF_ONE_DAG = tuple(select.where(run.dag_id == sa.bindparam("dag_id")) for select in _OF_ALL_DAGS)


class Fingerprint(NamedTuple):
    shared: str
    """Changes with the files, when a deadline passes, and when a task is being stopped."""
    newest: str
    """Changes with each new run, action and asset event."""
    by_dag: dict[str, list[str]]
    """It holds only the DAGs with unfinished runs."""


def take(who: Principal, only: str | None = None) -> Fingerprint:
    """Its cost grows with the work that is under way. With `only`, it is good for `of_dag` of that DAG alone."""
    by_dag = defaultdict(list)
    for select in _OF_ONE_DAG if only else _OF_ALL_DAGS:
        for dag_id, *signs in who.rows(select, {"dag_id": only} if only else None):
            by_dag[dag_id].append(repr(signs))
    return Fingerprint(repr(who.rows(_SHARED)[0]), "" if only else repr(who.rows(_NEWEST)[0]), dict(by_dag))


def of_dag(who: Principal, whole: Fingerprint, dag_id: str) -> str:
    """Return one DAG's fingerprint. Its newest run and action reveal what came and went between two looks."""
    return repr((whole.shared, whole.by_dag.get(dag_id), who.rows(_NEWEST_OF_DAG, {"dag_id": dag_id})[0]))


def in_history(who: Principal, position: change_log.Position | None) -> tuple[change_log.Position, Changes]:
    """Return the change log's newest position, and what has changed since this one. It needs a role in all teams."""
    with who.read() as tx:
        return change_log.since(tx, position)
