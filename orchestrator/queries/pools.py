"""Pools, and how full they are."""

from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.errors import NotFound
from orchestrator.model.limits import UNLIMITED, Limit, Pool, by_limit, pool_limit
from orchestrator.model.states import LIVE, OCCUPYING, TaskState
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import dags, owners
from orchestrator.queries.principal import Principal
from orchestrator.store.dags import plan as plan_of
from orchestrator.store.named import pools
from orchestrator.store.schema import dag, dag_run, dag_version, task_instance

_KEY = (dag_run.c.version_id, task_instance.c.task_id, task_instance.c.state)
_IN_USE = sa.select(*_KEY, sa.func.count()).join_from(task_instance, dag_run).group_by(*_KEY)
_IN_USE = _IN_USE.where(task_instance.c.state.in_([*OCCUPYING, TaskState.SCHEDULED, TaskState.DEFERRED]))


class PoolUse(NamedTuple):
    pool: Pool
    slots: Counter[TaskState]
    """How many slots the instances in each state hold or want. One that is being stopped counts as running."""
    tasks: Counter[TaskState]

    @property
    def label(self) -> str:
        return f"{self.pool.team}/{self.pool.name}" if self.pool.team else self.pool.name

    @property
    def occupied(self) -> int:
        deferred = self.slots[TaskState.DEFERRED] if self.pool.include_deferred else 0
        return sum(self.slots[state] for state in OCCUPYING) + deferred

    @property
    def free(self) -> int:
        return UNLIMITED if self.pool.slots == UNLIMITED else max(0, self.pool.slots - self.occupied)


def every(who: Principal) -> list[Pool]:
    with who.read() as tx:
        return pools.of_all_teams(tx)


def of_team(who: Principal, team: str = NO_TEAM) -> dict[str, Pool]:
    with who.read() as tx:
        return pools.load(tx, team)


def get(who: Principal, name: str, team: str = NO_TEAM) -> Pool:
    known = of_team(who, team)
    if name not in known:
        raise NotFound(owners.noun("pool", team), name, known)
    return known[name]


def tasks_in(who: Principal, pool: Pool) -> list[tuple[str, str]]:
    """Return the DAG and the id of each task that names the pool, as the files define them now."""
    names_it = dag_version.c.spec.contains(f'"pool":{msgspec.json.encode(pool.name).decode()}', autoescape=True)
    select = sa.select(dag.c.dag_id, dag.c.team, dag.c.version_id).join_from(dag, dag_version)
    known = by_limit(every(who))
    return [
        (dag_id, task.task_id)
        for dag_id, team, version_id in who.rows(select.where(dag.c.is_active, names_it).order_by(dag.c.dag_id))
        for task in dags.plan(who, version_id).spec.tasks
        if pool_limit(known, task.pool, team) == pool.limit
    ]


def use(who: Principal, name: str | None = None, team: str = NO_TEAM) -> list[PoolUse]:
    """Return the use of every pool, or of the one that is named. A shared pool counts the tasks of all teams."""
    chosen = every(who) if name is None else [get(who, name, team)]
    slots: dict[Limit, Counter[TaskState]] = defaultdict(Counter)
    tasks: dict[Limit, Counter[TaskState]] = defaultdict(Counter)
    counter = who.seeing_all()
    with counter.one_connection(), counter.read() as tx:
        counts, known = tx.execute(_IN_USE).all(), by_limit(pools.of_all_teams(tx))
        teams = pools.teams_that_matter(tx, known, (row.version_id for row in counts))
        alike: dict[tuple[str, str, int, TaskState], int] = defaultdict(int)
        for version_id, task_id, state, number in counts:
            task = plan_of(tx, version_id).task_or_blank(task_id)
            alike[task.pool, teams[version_id], task.pool_slots, state] += number
    for (pool_name, its_team, weight, state), number in alike.items():
        limit, counted_as = pool_limit(known, pool_name, its_team), TaskState.RUNNING if state in LIVE else state
        slots[limit][counted_as] += number * weight
        tasks[limit][counted_as] += number
    return [PoolUse(pool, slots[pool.limit], tasks[pool.limit]) for pool in chosen]
