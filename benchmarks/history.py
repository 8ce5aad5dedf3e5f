"""Fills a home with history: by default 1,000 DAGs and a million task instances.

    python -m benchmarks.history /tmp/big-home [--dags 1000] [--runs 100]

The rows are written straight into the database, and no files stand behind the DAGs. A scheduler would therefore
retire them all: serve this home with `orch webserver` alone.
"""

import argparse
import os
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from orchestrator import config, logs
from orchestrator.clock import utcnow
from orchestrator.model.orders import Parsed, ParsedDag
from orchestrator.model.plan import Plan
from orchestrator.model.records import TryKey
from orchestrator.model.runs import run_id_for
from orchestrator.model.spec import DagDates, DagSpec, GroupSpec, TaskSpec
from orchestrator.model.states import FAILURES, RunState, RunType, TaskState
from orchestrator.model.ticks import Tick
from orchestrator.model.timetables import CronIntervals
from orchestrator.store import dags, files, schema
from orchestrator.store.database import Database
from orchestrator.store.setup import open_database

TREE_DAG = "warehouse_500_tasks"
GRAPH_DAG = "lakehouse_1000_tasks"
DAY = timedelta(days=1)
_TEAMS = ("billing", "growth", "logistics", "ml", "search", "security", "数据平台", "support")
_SUBJECTS = ("orders", "events", "invoices", "sessions", "inventory", "refunds", "features")
_VERBS = ("extract", "validate", "clean", "join", "score", "aggregate", "load", "publish", "audit", "notify")

Row = dict[str, Any]


def ordinary_dag_id(number: int) -> str:
    return f"{_TEAMS[number % len(_TEAMS)]}_{_SUBJECTS[number % len(_SUBJECTS)]}_{number:04}"


def seed(db: Database, dag_count: int = 1000, run_count: int = 100) -> None:
    """Ordinary DAGs have ten tasks. `TREE_DAG` and `GRAPH_DAG` count towards `dag_count`."""
    chance = random.Random(0)
    shapes = [(TREE_DAG, 500, 20, min(run_count, 50)), (GRAPH_DAG, 1000, 25, min(run_count, 3))]
    shapes += [(ordinary_dag_id(number), 10, 2, run_count) for number in range(dag_count - len(shapes))]
    for dag_id, task_count, width, runs in shapes:
        with db.write() as tx:
            _add_dag(tx, _spec(dag_id, task_count, width, chance), runs, chance)
    with db.write() as tx:
        tx.execute(sa.delete(schema.inbox))
        if not db.is_sqlite:
            tx.exec_driver_sql("analyze")


def write_log(settings: config.Settings, key: TryKey, megabytes: int) -> None:
    """A log that ends in a traceback."""
    line = b"[2026-01-01T00:00:00+0000] {load.py:41} INFO - Copied batch %06d of the orders table to the warehouse\n"
    block = b"".join(line % number for number in range(11_000))
    with open(logs.open_for_append(str(logs.path_of(settings, key))), "wb") as log:
        while log.tell() < megabytes << 20:
            log.write(block)
        log.write(b"[2026-01-01T00:10:00+0000] {attempt.py:1} ERROR - Task failed with exception\n")
        log.write(b'Traceback (most recent call last):\n  File "load.py", line 43, in load\nOSError: disk full\n')


def _spec(dag_id: str, task_count: int, width: int, chance: random.Random) -> DagSpec:
    """Layers of `width` tasks, each of which feeds two of the next layer."""
    names = [f"{_VERBS[at // width % len(_VERBS)]}_{at:03}" for at in range(task_count)]
    layers = [names[at : at + width] for at in range(0, task_count, width)]
    team, is_grouped = chance.choice(_TEAMS), dag_id == TREE_DAG
    tasks = [
        TaskSpec(
            task_id=name,
            operator="PythonOperator",
            owner=team,
            group=f"stage_{depth:02}" if is_grouped else None,
            downstream=tuple(dict.fromkeys((below[at], below[(at + 1) % width]))) if below else (),
        )
        for depth, (layer, below) in enumerate(zip(layers, [*layers[1:], []], strict=True))
        for at, name in enumerate(layer)
    ]
    return DagSpec(
        dag_id=dag_id,
        tasks=tuple(tasks),
        timetable=CronIntervals(f"{chance.randrange(60)} 0 * * *"),
        catchup=False,
        groups=tuple(GroupSpec(group_id=name, label=name) for name in dict.fromkeys(t.group for t in tasks) if name),
        description=f"Keeps the {chance.choice(_SUBJECTS)} tables fresh for the {team} team",
        tags=(team, chance.choice(("daily", "critical", "experimental"))),
    )


def _add_dag(tx: sa.Connection, spec: DagSpec, run_count: int, chance: random.Random) -> None:
    now = utcnow()
    latest, _ = spec.timetable.manual_interval(now - timedelta(hours=3))
    ticks = [Tick(start + DAY, start, start + DAY) for start in (latest - DAY * ago for ago in range(run_count)[::-1])]
    source = "".join(f'{task.task_id} = PythonOperator(task_id="{task.task_id}", dag=dag)\n' for task in spec.tasks)
    source_hash, source = files.describe_source(f'dag = DAG("{spec.dag_id}")\n{source}'.encode())
    parsed = ParsedDag(spec=spec, dates=DagDates(start=latest - DAY * run_count))
    file = Parsed(dags=(parsed,), source=source, source_hash=source_hash)
    files.save(tx, f"{spec.dag_id}.py", file, now, pause_new=chance.random() < 0.1)
    version_id, plan = dags.get(tx, spec.dag_id).version_id, Plan(spec)
    usual_seconds = {task_id: chance.lognormvariate(3, 0.8) for task_id in plan.tasks}
    instances = []
    for tick in ticks:
        is_running = tick is ticks[-1] and chance.random() < 0.05
        of_run = list(_instances(plan, tick.run_after, usual_seconds, chance, is_running=is_running))
        run = _run(spec, tick, of_run, is_running=is_running) | {"version_id": version_id}
        run_pk = tx.scalar(sa.insert(schema.dag_run).returning(schema.dag_run.c.id), run)
        instances += [row | {"run_pk": run_pk} for row in of_run]
    if ticks:
        dags.set_last_tick(tx, spec.dag_id, ticks[-1])
        tx.execute(sa.insert(schema.task_instance), instances)
        _add_tries(tx, spec.dag_id, source_hash)


def _instances(
    plan: Plan, began: datetime, usual_seconds: dict[str, float], chance: random.Random, *, is_running: bool
) -> Iterator[Row]:
    task_ids = list(plan.tasks)
    doomed = chance.choice(task_ids) if is_running or chance.random() < 0.06 else None
    held_up = plan.descendants([doomed]) if doomed else set()
    ends: dict[str, datetime] = {}
    for task_id in task_ids:
        row: Row = dict.fromkeys(("queued_at", "start_date", "end_date", "worker_id", "reason"))
        row |= {"task_id": task_id, "try_number": 0}
        if task_id in held_up:
            yield row | {"state": TaskState.NONE if is_running else TaskState.UPSTREAM_FAILED}
            continue
        queued = max((ends[above] for above in plan.upstream[task_id]), default=began)
        start = queued + timedelta(seconds=chance.expovariate(0.5))
        slowness = 4 if chance.random() < 0.02 else chance.uniform(0.85, 1.15)
        ends[task_id] = start + timedelta(seconds=usual_seconds[task_id] * slowness)
        row |= {"try_number": 1, "queued_at": queued, "start_date": start}
        if task_id != doomed:
            yield row | {"state": TaskState.SUCCESS, "end_date": ends[task_id]}
        elif is_running:
            yield row | {"state": TaskState.RUNNING, "worker_id": "seeded"}
        else:
            yield row | {"state": TaskState.FAILED, "end_date": ends[task_id], "reason": "OSError: disk full"}


def _run(spec: DagSpec, tick: Tick, instances: list[Row], *, is_running: bool) -> Row:
    has_failed = any(row["state"] in FAILURES for row in instances)
    return {
        "dag_id": spec.dag_id,
        "run_id": run_id_for(RunType.SCHEDULED, spec.dialect, tick.start, tick.run_after),
        "run_type": RunType.SCHEDULED,
        "state": RunState.RUNNING if is_running else RunState.FAILED if has_failed else RunState.SUCCESS,
        "conf": "{}",
        **dict.fromkeys(("logical_date", "data_interval_start", "sort_date"), tick.start),
        **dict.fromkeys(("data_interval_end", "run_after", "queued_at", "start_date"), tick.end),
        "end_date": None if is_running else max(row["end_date"] or tick.end for row in instances),
    }


def _add_tries(tx: sa.Connection, dag_id: str, source_hash: str) -> None:
    ti = schema.task_instance.c
    copied = {name: ti[name] for name in ("try_number", "state", "queued_at", "start_date", "end_date")}
    given = {"source_hash": source_hash, "hostname": "worker-1", "cpu_seconds": 1.5, "peak_memory": 80 << 20}
    columns = {"instance_pk": ti.id, "error": ti.reason, **copied, **{n: sa.literal(v) for n, v in given.items()}}
    started = sa.select(*columns.values()).join(schema.dag_run).where(schema.dag_run.c.dag_id == dag_id)
    tx.execute(sa.insert(schema.task_try).from_select(list(columns), started.where(ti.try_number > 0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path, help="a new folder")
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=100, help="of each ordinary DAG")
    arguments = parser.parse_args()
    db = open_database(config.load(arguments.home.absolute(), os.environ))
    with db.read() as tx:
        if dags.statuses(tx):
            parser.error(f"the database of {arguments.home} already holds DAGs")
    seed(db, arguments.dags, arguments.runs)
    with db.read() as tx:
        count = tx.scalar(sa.select(sa.func.count()).select_from(schema.task_instance))
    print(f"{arguments.home} holds {arguments.dags:,} DAGs and {count:,} task instances.")


if __name__ == "__main__":
    main()
