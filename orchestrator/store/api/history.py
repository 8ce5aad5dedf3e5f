"""Runs, task instances, tries and XComs, filtered and paged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.spec import TaskSpec
from orchestrator.store import dags
from orchestrator.store.api.paging import Condition, Found, Page, Row, among, between, count, equal, fetch, fetch_by_key
from orchestrator.store.browse.common import unindexed
from orchestrator.store.schema import dag_run, is_latest_try, task_instance, task_try, xcom
from orchestrator.store.vendors import SecondsBetween

run, ti = dag_run.c, task_instance.c
Bounds = Mapping[str, tuple[Any, Any]]
"""The least and the most of each field that is named; None where there is no bound."""

_RUN_FIELDS = {
    "id": run.id,
    "dag_id": run.dag_id,
    "dag_run_id": run.run_id,
    "run_id": run.run_id,
    "state": run.state,
    "run_type": run.run_type,
    "execution_date": run.sort_date,
    "logical_date": run.sort_date,
    "data_interval_start": run.data_interval_start,
    "data_interval_end": run.data_interval_end,
    "start_date": run.start_date,
    "end_date": run.end_date,
    "updated_at": sa.func.coalesce(run.end_date, run.start_date, run.queued_at),
}
_OF_RUN = (run.dag_id, run.run_id, run.sort_date, run.version_id)
_INSTANCES = sa.select(task_instance, *_OF_RUN, task_try.c.hostname, task_try.c.rendered, task_try.c.links).select_from(
    task_instance.join(dag_run).outerjoin(task_try, is_latest_try)
)


class Filter(NamedTuple):
    """What is empty narrows nothing."""

    dag_ids: Sequence[str] = ()
    run_ids: Sequence[str] = ()
    task_ids: Sequence[str] = ()
    states: Sequence[str] = ()
    bounds: Bounds = {}
    settings: Mapping[str, Sequence[str]] = {}
    """Allowed values of fields of `TaskSpec`, such as the pool."""
    mapped_only: bool = False


def runs(tx: Connection, chosen: Filter, page: Page) -> Found:
    conditions = [*_of_runs(chosen), *among(run.state, chosen.states), *_within(_RUN_FIELDS, chosen.bounds)]
    orders = _sorting_afterwards(_RUN_FIELDS) if _is_since(chosen, "start_date", "execution_date") else _RUN_FIELDS
    return fetch_by_key(tx, sa.select(run.id).where(*conditions), sa.select(dag_run), page, orders)


def run_counts(tx: Connection, dag_ids: Sequence[str]) -> dict[tuple[str, str], int]:
    query = sa.select(run.dag_id, run.state, sa.func.count()).where(run.dag_id.in_(dag_ids))
    return {(dag_id, state): number for dag_id, state, number in tx.execute(query.group_by(run.dag_id, run.state))}


def instances(tx: Connection, chosen: Filter, page: Page) -> Found:
    fields = _instance_fields()
    own_bounds = {name: bounds for name, bounds in chosen.bounds.items() if name != "execution_date"}
    of_runs = [*_of_runs(chosen), *between(run.sort_date, *chosen.bounds.get("execution_date", (None, None)))]
    # With no statistics, SQLite would rather read every successful instance than the few of the chosen runs.
    is_recent = _is_since(chosen, "start_date")
    state = unindexed(ti.state) if of_runs or is_recent else ti.state
    conditions = [*among(ti.task_id, chosen.task_ids), *among(state, chosen.states), *_within(fields, own_bounds)]
    if chosen.mapped_only:
        conditions.append(ti.map_index >= 0)
    if of_runs:
        conditions.append(ti.run_pk.in_(sa.select(run.id).where(*of_runs)))
    if any(chosen.settings.values()):
        conditions += _with_settings(tx, of_runs, chosen.settings)
    orders = _sorting_afterwards(fields) if is_recent else fields
    return fetch_by_key(tx, sa.select(ti.id).where(*conditions), _INSTANCES, page, orders)


def instance(tx: Connection, run_pk: int, task_id: str, map_index: int) -> Row | None:
    return tx.execute(_INSTANCES.where(ti.run_pk == run_pk, ti.task_id == task_id, ti.map_index == map_index)).first()


def tries(tx: Connection, instance_pk: int, page: Page, try_number: int | None = None) -> Found:
    query = sa.select(task_try).where(task_try.c.instance_pk == instance_pk, *equal(task_try.c.try_number, try_number))
    orders = {name: task_try.c[name] for name in ("try_number", "state", "start_date", "end_date")}
    return fetch(tx, query, page, orders)


def xcom_keys(tx: Connection, chosen: Filter, map_index: int | None, key: str | None, page: Page) -> Found:
    query = sa.select(xcom.c.key, xcom.c.created_at, ti.task_id, ti.map_index, *_OF_RUN)
    query = query.select_from(xcom.join(task_instance).join(dag_run)).where(
        *_of_runs(chosen), *among(ti.task_id, chosen.task_ids), *equal(ti.map_index, map_index), *equal(xcom.c.key, key)
    )
    in_order = query.order_by(xcom.c.instance_pk, xcom.c.key)
    return tx.execute(in_order.limit(page.limit).offset(page.offset)).all(), count(tx, query)


def _of_runs(chosen: Filter) -> list[Condition]:
    return [*among(run.dag_id, chosen.dag_ids), *among(run.run_id, chosen.run_ids)]


def _is_since(chosen: Filter, *indexed: str) -> bool:
    return any(least is not None for name, (least, _) in chosen.bounds.items() if name in indexed)


def _sorting_afterwards(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Or the database walks all of history in the order of ids, to reach the recent rows at its end."""
    return {**fields, "id": fields["id"] + 0}


def _within(fields: Mapping[str, Any], bounds: Bounds) -> list[Condition]:
    return [condition for name, ends in bounds.items() for condition in between(fields[name], *ends)]


def _instance_fields() -> dict[str, Any]:
    return {
        **{name: ti[name] for name in ("id", "task_id", "map_index", "state", "try_number", "start_date", "end_date")},
        "rendered_map_index": ti.map_label,
        "duration": SecondsBetween(ti.start_date, ti.end_date),
        "updated_at": sa.func.coalesce(ti.end_date, ti.start_date, ti.queued_at),
    }


def _with_settings(tx: Connection, of_runs: list[Condition], settings: Mapping[str, Sequence[str]]) -> list[Condition]:
    """These stand in each version's spec, and in no column."""

    def fits(task: TaskSpec) -> bool:
        return all(getattr(task, name) in allowed for name, allowed in settings.items() if allowed)

    whole, partial, places = [], [], []
    versions = tx.scalars(sa.select(run.version_id).where(*of_runs).distinct()).all()
    for version_id in versions:
        tasks = dags.plan(tx, version_id).spec.tasks
        fitting = [f"{version_id}/{task.task_id}" for task in tasks if fits(task)]
        if len(fitting) == len(tasks):
            whole.append(version_id)
        elif fitting:
            partial.append(version_id)
            places += fitting
    if len(whole) == len(versions):
        return []
    place = sa.cast(run.version_id, sa.String) + "/" + ti.task_id
    is_listed = sa.exists().where(run.id == ti.run_pk, place.in_(_inline(places))).correlate(task_instance)

    def is_of(some: list[int]) -> Condition:
        return ti.run_pk.in_(sa.select(run.id).where(*of_runs, run.version_id.in_(_inline(some))))

    return [is_of(whole + partial), is_of(whole) | is_listed] if partial else [is_of(whole)]


def _inline(values: Sequence[object]) -> sa.BindParameter[Any]:
    """There may be more of them than a statement can have parameters."""
    return sa.bindparam(None, values, expanding=True, literal_execute=True)
