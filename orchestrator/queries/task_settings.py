"""Choosing and sorting task instances by what stands in each version's spec and in no column, such as the pool."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.model.plan import Plan
from orchestrator.model.spec import TaskSpec
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Condition, Slice
from orchestrator.queries.principal import Principal
from orchestrator.store import dags
from orchestrator.store.schema import dag_run, dag_version, task_instance
from orchestrator.store.vendors import Unindexed

run, ti = dag_run.c, task_instance.c
FIELDS: dict[str, Callable[[Plan, TaskSpec], Any]] = {
    "pool": lambda plan, task: task.pool,
    "queue": lambda plan, task: task.queue,
    "executor": lambda plan, task: task.executor,
    "operator": lambda plan, task: task.operator,
    "task_display_name": lambda plan, task: task.display_name or task.task_id,
    "dag_display_name": lambda plan, task: plan.spec.display_name or plan.spec.dag_id,
    "task_group_id": lambda plan, task: task.group,
}
_PLACE = sa.cast(run.version_id, sa.String) + "/" + ti.task_id


def conditions(
    who: Principal, of_runs: Sequence[Condition], matches: Sequence[Match]
) -> tuple[list[Condition], list[Condition]]:
    """Return those on runs alone, and those on instances that are joined to their runs."""
    if not matches:
        return [], []
    whole, partial, plans = [], {}, _plans(who, of_runs)
    verdicts = [functools.cache(match.holds) for match in matches]  # Most tasks share a few values.
    for version_id, plan in plans.items():
        fitting = plan.spec.tasks
        for match, holds in zip(matches, verdicts, strict=True):
            test, read = _in_group(plan, match.value) if match.field == "task_group_id" else holds, FIELDS[match.field]
            fitting = tuple(task for task in fitting if test(read(plan, task)))
        if len(fitting) == len(plan.tasks):
            whole.append(version_id)
        elif fitting:
            partial[version_id] = [task.task_id for task in fitting]
    has_any: list[Condition] = []
    if len(whole) + len(partial) < len(plans):
        has_any.append(run.version_id.in_(_inline([*whole, *partial])))
    if not partial:
        return has_any, []
    # The names rule out most instances, at much less cost than their places.
    names = sorted({name for some in partial.values() for name in some})
    places = [f"{version_id}/{name}" for version_id, some in partial.items() for name in some]
    is_named, is_listed = Unindexed(ti.task_id.in_(_inline(names))), _PLACE.in_(_inline(places))
    is_whole = Unindexed(run.version_id.in_(_inline(whole)))
    return has_any, [sa.or_(is_whole, sa.and_(is_named, is_listed))] if whole else [is_named, is_listed]


def orders(who: Principal, of_runs: Sequence[Condition], place: Slice) -> dict[str, Any]:
    """These are for a query that joins instances and their runs. The specs are read only for one that `place` uses."""
    used = {each.removeprefix("-") for each in place.orders}
    return {name: _column(who, of_runs, name) if name in used else None for name in ("operator", "task_display_name")}


def _column(who: Principal, of_runs: Sequence[Condition], field: str) -> sa.ColumnElement[str]:
    places = defaultdict(list)
    for version_id, plan in _plans(who, of_runs).items():
        for task in plan.spec.tasks:
            if (value := FIELDS[field](plan, task)) != task.task_id:
                places[value].append(f"{version_id}/{task.task_id}")
    cases = [(_PLACE.in_(_inline(some)), value) for value, some in places.items()]
    return sa.case(*cases, else_=ti.task_id) if cases else ti.task_id


def _plans(who: Principal, of_runs: Sequence[Condition]) -> dict[int, Plan]:
    in_use = sa.select(dag_version.c.id).where(sa.exists().where(run.version_id == dag_version.c.id))
    select = sa.select(Unindexed(run.version_id)).where(*of_runs).distinct() if of_runs else in_use
    with who.read() as tx:
        return {version_id: dags.plan(tx, version_id) for version_id in tx.scalars(select).all()}


def _in_group(plan: Plan, group_id: str) -> Callable[[Any], bool]:
    """The groups within it count too."""
    return {plan.tasks[task_id].group for task_id in plan.group_tasks.get(group_id, ())}.__contains__


def _inline(values: Sequence[object]) -> sa.BindParameter[Any]:
    """There may be more of them than a statement can have parameters."""
    return sa.bindparam(None, values, expanding=True, literal_execute=True)
