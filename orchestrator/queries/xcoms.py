"""XComs. Their values stay encoded, and `masking` shows them."""

import sqlalchemy as sa

from orchestrator.queries import instances, matching, runs
from orchestrator.queries.instances import Instance, InstanceFilter, run, ti
from orchestrator.queries.paging import Page, Slice, fetch, ordering
from orchestrator.queries.principal import Principal, Row
from orchestrator.store import dags
from orchestrator.store.schema import dag_run, task_instance, xcom

_FIELDS = {
    "instance": xcom.c.instance_pk,
    "key": xcom.c.key,
    "timestamp": xcom.c.created_at,
    **{name: run[name] for name in ("dag_id", "run_id", "run_after")},
    **{name: ti[name] for name in ("task_id", "map_index")},
}


def find(who: Principal, instance: Instance, key: str) -> Row | None:
    return who.first(sa.select(xcom).where(xcom.c.instance_pk == instance.id, xcom.c.key == key))


def map_length(tx: sa.Connection, instance: Instance) -> int | None:
    """How many items its return value has given to the tasks that map over it, if any do."""
    length: int | None = tx.scalar(sa.select(ti.output_length).where(ti.id == instance.id))
    maps = (task.expansion for task in dags.plan(tx, instance.version_id).spec.tasks if task.expansion)
    return length if any(instance.task_id in each.sources() for each in maps) else None


def of_instance(who: Principal, instance: Instance, longest: int, place: Slice) -> Page[Row]:
    """A value of more than `longest` characters is left out."""
    length = sa.func.length(xcom.c.value)
    shown = (sa.case((length <= longest, xcom.c.value)).label("value"), length.label("length"))
    select = sa.select(xcom.c.key, xcom.c.created_at, *shown).where(xcom.c.instance_pk == instance.id)
    return fetch(who, select, place, [xcom.c.key])


def keys(who: Principal, chosen: InstanceFilter, place: Slice) -> Page[Row]:
    of_keys, others = matching.split(chosen.matches, {"key": xcom.c.key})
    of_run = (run.dag_id, run.run_id, run.logical_date, run.run_after, run.sort_date, run.version_id)
    reader, theirs = runs.as_one_filter(who, chosen.runs.dag_ids)
    of_instances = [*instances.conditions(reader, chosen._replace(matches=others)), *theirs]
    own = matching.conditions(_FIELDS, of_keys)
    # SQLite would start from the XComs, and look up the run of each.
    is_by_run = theirs or (not own and place.order_among(_FIELDS)[0][0] in ("dag_id", "run_after"))
    joined = (instances.FROM_RUNS if is_by_run else task_instance.join(dag_run)).join(xcom, xcom.c.instance_pk == ti.id)
    select = sa.select(xcom.c.key, xcom.c.created_at, ti.task_id, ti.map_index, *of_run).select_from(joined)
    order, counted = (
        [*ordering(place, _FIELDS), xcom.c.key],
        None if of_instances else sa.select(xcom.c.key).where(*own),
    )
    return fetch(reader, select.where(*own, *of_instances), place, order, counted=counted)
