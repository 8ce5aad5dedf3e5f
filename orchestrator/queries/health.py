"""How the whole installation is doing. None of this reads finished task instances."""

from collections import Counter
from datetime import datetime

import sqlalchemy as sa

from orchestrator.model.roles import Role
from orchestrator.model.states import UNDER_WAY, RunState, TaskState
from orchestrator.queries.instances import run, ti
from orchestrator.queries.principal import Principal
from orchestrator.queries.timing import elapsed
from orchestrator.store import leadership
from orchestrator.store.database import Database
from orchestrator.store.schema import dag


def leader(who: Principal, *, or_backfill: bool = False) -> leadership.Leader | None:
    """Return the scheduler that leads. A lone backfill's own counts only with `or_backfill`."""
    with who.read() as tx:
        found = leadership.current_within(who.db, tx)
    return found if found and (or_backfill or not found.backfills_only) else None


def stall(who: Principal) -> str | None:
    """Return why work cannot move although a scheduler leads, if that is so."""
    with who.read() as tx:
        seconds, fault = leadership.progress(tx)
    if seconds > who.settings.scheduler.scheduler_health_check_threshold:
        return f"The scheduler has not finished a step for {seconds:.0f} s. It is stuck, or cannot write."
    return fault


def is_scheduling(db: Database) -> bool:
    """Anybody may ask whether work moves. This raises if the database cannot be read, or is read-only."""
    anybody = Principal(db, "anybody", Role.VIEWER)
    leadership.check_writable(db)
    with anybody.one_connection():
        return stall(anybody) is None and leader(anybody) is not None


def dag_counts(who: Principal) -> Counter[str]:
    standing = sa.case((dag.c.is_broken, "broken"), (dag.c.is_paused, "paused"), else_="active")
    return Counter(who.column(sa.select(standing).where(dag.c.is_active)))


def run_counts(who: Principal) -> dict[RunState, int]:
    return dict.fromkeys(RunState, 0) | dict(who.rows(sa.select(run.state, sa.func.count()).group_by(run.state)))


def instance_counts(who: Principal) -> dict[TaskState, int]:
    select = sa.select(ti.state, sa.func.count()).where(ti.state.in_(UNDER_WAY)).group_by(ti.state)
    return dict.fromkeys(UNDER_WAY, 0) | dict(who.rows(select))


def longest_wait(who: Principal) -> float:
    """Return the seconds for which the oldest queued instance has waited for a worker."""
    (oldest,) = who.column(sa.select(sa.func.min(ti.queued_at)).where(ti.state == TaskState.QUEUED))
    return elapsed(oldest, None) or 0


def latest_ends(who: Principal, state: RunState) -> dict[str, datetime]:
    """Return when each active DAG's latest run in this state ended."""
    latest = sa.select(run.end_date).where(run.state == state, run.dag_id == dag.c.dag_id, ~run.is_test)
    ended = latest.order_by(run.sort_date.desc()).limit(1).scalar_subquery()
    return {dag_id: end for dag_id, end in who.rows(sa.select(dag.c.dag_id, ended).where(dag.c.is_active)) if end}
