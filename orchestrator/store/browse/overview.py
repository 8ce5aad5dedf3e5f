"""The latest runs of the DAGs on the front page."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.states import RunState, TaskState
from orchestrator.store.browse.common import Row
from orchestrator.store.schema import dag_file, dag_run, task_instance

RECENT_RUNS = 12

run, ti = dag_run.c, task_instance.c


def recent_runs(tx: Connection, dag_ids: Sequence[str]) -> dict[str, list[Row]]:
    """Oldest first."""
    found: dict[str, list[Row]] = {dag_id: [] for dag_id in dag_ids}
    if dag_ids:
        for row in tx.execute(_recent(len(dag_ids)), {f"dag_{at}": dag_id for at, dag_id in enumerate(dag_ids)}).all():
            found[row.dag_id].append(row)
    return found


def task_counts(tx: Connection, dag_ids: Collection[str], latest_pks: Collection[int]) -> dict[str, Counter[TaskState]]:
    """By DAG, over its latest run and every run of it that is running."""
    running = tx.scalars(sa.select(run.id).where(run.state == RunState.RUNNING, run.dag_id.in_(dag_ids)))
    select = sa.select(run.dag_id, ti.state, sa.func.count()).join_from(dag_run, task_instance)
    counts: dict[str, Counter[TaskState]] = defaultdict(Counter)
    chosen = select.where(ti.run_pk.in_({*running, *latest_pks}))
    for dag_id, state, count in tx.execute(chosen.group_by(run.dag_id, ti.state)):
        counts[dag_id][state] = count
    return counts


def file_of(tx: Connection, path: str) -> Row | None:
    columns = (dag_file.c.error, dag_file.c.warnings, dag_file.c.parsed_at)
    return tx.execute(sa.select(*columns).where(dag_file.c.path == path)).first()


@functools.cache
def _recent(dag_count: int) -> sa.Executable:
    """One short walk of the index for each DAG. A window function would read every run that they have ever had."""
    newest = sa.select(run.id).order_by(run.sort_date.desc()).limit(sa.literal_column(str(RECENT_RUNS)))
    each = (newest.where(run.dag_id == sa.bindparam(f"dag_{at}")).subquery().select() for at in range(dag_count))
    columns = (run.id, run.dag_id, run.run_id, run.state, run.sort_date)
    return sa.select(*columns).where(run.id.in_(sa.union_all(*each).subquery().select())).order_by(run.sort_date)
