"""Gives orch or Airflow the same past: as many DAGs as the size, and a thousand task instances for each.

The engine parses the files itself. The runs are then written straight into its tables, by SQL.
"""

import base64
import contextlib
import hashlib
import json
import pickle
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import sqlalchemy as sa

from benchmarks.dags import seasoned_shapes as shapes
from benchmarks.engines import Airflow, Server
from benchmarks.home import SOURCES
from orchestrator import config
from orchestrator.files import logs
from orchestrator.model.records import TryKey
from orchestrator.store.schema import metadata
from orchestrator.store.setup import REVISION

DAYS = 365
FIRST_DAY = datetime(2024, 1, 1, tzinfo=UTC)
LAST_DAY = FIRST_DAY + timedelta(DAYS - 1)
_KEY = base64.urlsafe_b64encode(bytes(32)).decode()
"""The same for every home, so that a kept database opens in a new one."""
_FAILING_LAYER = 2


class Instance(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str

    @property
    def run_page(self) -> str:
        return quote(f"/dags/{self.dag_id}/runs/{self.run_id}")

    @property
    def page(self) -> str:
        return f"{self.run_page}/tasks/{self.task_id}"

    @property
    def run_in_api(self) -> str:
        return quote(f"/api/v1/dags/{self.dag_id}/dagRuns/{self.run_id}")

    @property
    def in_api(self) -> str:
        return f"{self.run_in_api}/taskInstances/{self.task_id}"


def latest_instance(number: int, size: int) -> Instance:
    """The first task of the last run of the DAG with that number."""
    shape = shapes.shape_of(number, size)
    run_id = f"scheduled__{LAST_DAY.replace(minute=shape.minute).isoformat()}"
    return Instance(shape.dag_id, run_id, shape.layers()[0][0])


def failed_instance(size: int) -> Instance:
    """The DAG with this number happens to fail on the last day."""
    return latest_instance(2, size)._replace(task_id=shapes.shape_of(2, size).layers()[_FAILING_LAYER][0])


def give_history(server: Server) -> None:
    server.home.add("seasoned_shapes")
    server.home.add_copies("seasoned", server.size // shapes.IN_A_FILE)
    server.configure("core", fernet_key=_KEY)
    is_airflow, kept = isinstance(server, Airflow), _kept_database(server)
    if not is_airflow and kept.exists():
        shutil.copy(kept, server.home.path / "orchestrator.db")
        server.parse()
        return
    server.prepare()
    server.parse()
    with writing(server) as connection:
        _describe(connection, server.size)
        for statement in _FOR_AIRFLOW if is_airflow else _FOR_ORCH:
            connection.execute(sa.text(statement))
    if not is_airflow:
        for outdated in kept.parent.glob(f"history-{server.size}-*"):
            outdated.unlink()
        shutil.copy(server.home.path / "orchestrator.db", kept.with_suffix(".part")).rename(kept)


def give_log(server: Server, instance: Instance, megabytes: int) -> None:
    """One that ends in a traceback."""
    if isinstance(server, Airflow):
        path = server.home.path.joinpath("logs", *map("{}={}".format, instance._fields, instance), "attempt=1.log")
    else:
        path = logs.path_of(config.load(server.home.path, server.home.env), TryKey(*instance, -1, 1))
    line = b"[2024-01-01T00:00:00.000+0000] {load.py:41} INFO - Copied batch %06d of the orders to the warehouse\n"
    block = b"".join(line % number for number in range(10_000))
    with open(logs.open_for_append(str(path)), "wb") as log:
        log.writelines([block] * megabytes)
        log.write(b"[2024-01-01T00:10:00.000+0000] {load.py:43} ERROR - Task failed with exception\n")
        log.write(b'Traceback (most recent call last):\n  File "load.py", line 43, in load\nOSError: disk full\n')


def give_xcom(server: Server, instance: Instance, megabytes: int) -> None:
    value = json.dumps([{"id": f"{n:08}", "text": "x" * 68} for n in range(megabytes * 10_000)])
    statement = _AIRFLOW_XCOM if isinstance(server, Airflow) else _ORCH_XCOM
    with writing(server) as connection:
        connection.execute(sa.text(statement), {"value": value, **instance._asdict()})


def _kept_database(server: Server) -> Path:
    """Ten million task instances take minutes to write, and seconds to copy."""
    files = [path.read_text() for path in sorted(SOURCES.glob("seasoned*.py"))]
    layout = [(table.c.keys(), sorted(str(each.name) for each in table.indexes)) for table in metadata.sorted_tables]
    digest = hashlib.sha256(repr((REVISION, layout, _PAST_RUNS, _FOR_ORCH, files)).encode()).hexdigest()[:12]
    server.lab.cache.mkdir(parents=True, exist_ok=True)
    return server.lab.cache / f"history-{server.size}-{digest}.db"


@contextlib.contextmanager
def writing(server: Server) -> Iterator[sa.Connection]:
    engine = sa.create_engine(str(server.home.database_url), isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        yield connection


def _describe(connection: sa.Connection, size: int) -> None:
    """Temporary tables that say what happened, in neither engine's terms. Times are in seconds."""
    every = [shapes.shape_of(number, size) for number in range(size)]
    days = [FIRST_DAY + timedelta(day) for day in range(DAYS)]
    kinds = {_kind(shape): shape for shape in every}
    tables = {
        "past_day (day integer, name text, midnight bigint)": [
            (at, f"{day:%Y-%m-%d}", int(day.timestamp())) for at, day in enumerate(days)
        ],
        "past_dag (number integer, dag_id text, kind text, runs integer, minute integer, mm text)": [
            (number, shape.dag_id, _kind(shape), shape.runs, shape.minute, f"{shape.minute:02}")
            for number, shape in enumerate(every)
        ],
        "past_task (kind text, outcome text, task_id text, state text, tries integer, began integer, took integer)": [
            (kind, outcome, *task)
            for kind, shape in kinds.items()
            for outcome in _OUTCOMES
            for task in _tasks(shape, outcome)
        ],
    }
    for table, rows in tables.items():
        name = table.partition(" ")[0]
        connection.execute(sa.text(f"create temporary table {table}"))
        insert = sa.text(f"insert into {name} values ({', '.join(f':v{at}' for at in range(len(rows[0])))})")
        connection.execute(insert, [{f"v{at}": value for at, value in enumerate(row)} for row in rows])
    connection.execute(sa.text("create index past_task_order on past_task (kind, outcome, task_id)"))
    connection.execute(sa.text(_PAST_RUNS))


def _kind(shape: shapes.Shape) -> str:
    return f"{shape.tasks}/{shape.width}"


_OUTCOMES = {"success": "success", "failed": "upstream_failed", "running": None}
"""The state of a run, and of the tasks below the one that decides it."""


def _tasks(shape: shapes.Shape, outcome: str) -> Iterator[tuple[str, str | None, int, int | None, int | None]]:
    for depth, layer in enumerate(shape.layers()):
        for at, task_id in enumerate(layer):
            state = outcome if (depth, at) == (_FAILING_LAYER, 0) else "success"
            if depth > _FAILING_LAYER and outcome != "success":
                yield task_id, _OUTCOMES[outcome], 0, None, None
            else:
                yield task_id, state, 1, 60 * depth + at % 5, None if state == "running" else 5 + (depth + at) * 7 % 40


# One run in 17 has failed, and one DAG in 20 is running. The runs stand in the order of their days, as real ones do.
_PAST_RUNS = f"""
    create temporary table past_run as
    select row_number() over (order by day, number) as id, dag_id, kind, (number * 3 + day * 7) % 10 as delay,
        'scheduled__' || name || 'T00:' || mm || ':00+00:00' as run_id,
        midnight + 60 * minute as logical, midnight + 60 * minute + 86400 as due,
        case when day = {DAYS - 1} and number % 20 = 19 then 'running'
            when (number * 5 + day) % 17 = 0 then 'failed' else 'success' end as outcome
    from past_day join past_dag on day >= {DAYS} - runs
    order by day, number
""".replace(":00", r"\:00")
_RUN_TIMES = ("logical", "logical", "due", "due", "due", "case when outcome <> 'running' then due + 1500 end")
_RUN_COLUMNS = "data_interval_start, data_interval_end, queued_at, start_date, end_date"
_INSTANCE_TIMES = ("due + began", "due + began + 1", "due + began + 1 + took + delay")
_INSTANCES = "past_run r cross join past_task t where (t.kind, t.outcome) = (r.kind, r.outcome)"


def _in_sqlite(*seconds: str) -> str:
    return ", ".join(f"datetime({each}, 'unixepoch') || '.000000'" for each in seconds)


def _in_postgres(*seconds: str) -> str:
    return ", ".join(f"to_timestamp({each})" for each in seconds)


_FOR_ORCH = (
    "pragma journal_mode = off",
    "pragma synchronous = off",
    "pragma cache_size = -1000000",
    "pragma ignore_check_constraints = on",
    f"""insert into dag_run (id, dag_id, run_id, run_type, state, conf, version_id, revision, is_test,
            sort_date, run_after, logical_date, {_RUN_COLUMNS})
        select id, dag_id, run_id, 'scheduled', outcome, '{{}}', version_id, 0, 0,
            {_in_sqlite("logical", "due", *_RUN_TIMES)}
        from past_run cross join dag using (dag_id)""",
    f"""insert into task_instance (run_pk, task_id, map_index, state, try_number, tries_before_clear, try_is_open,
            reschedules, worker_id, reason, queued_at, start_date, end_date)
        select id, task_id, -1, coalesce(state, 'none'), tries, 0, 0, 0, case state when 'running' then 'gone' end,
            case state when 'failed' then 'OSError: disk full' end, {_in_sqlite(*_INSTANCE_TIMES)}
        from {_INSTANCES}""",
    """insert into task_try (instance_pk, try_number, state, hostname, cpu_seconds, peak_memory, error,
            queued_at, start_date, end_date)
        select id, 1, state, 'worker-1', 1.5, 80000000, reason, queued_at, start_date, end_date
        from task_instance where try_number = 1""",
    """insert into failed_try (instance_pk, try_number, dag_id, end_date, error)
        select t.id, 1, dag_id, t.end_date, reason from task_instance t join dag_run r on r.id = run_pk
        where t.state = 'failed' order by t.end_date""",
    "delete from inbox",
    "pragma journal_mode = wal",
)
_FOR_AIRFLOW = (
    "set session_replication_role = replica",  # Leaves out the checks of foreign keys.
    "set work_mem = '256MB'",
    f"""insert into dag_run (id, dag_id, run_id, run_type, state, external_trigger, clear_number, log_template_id,
            updated_at, execution_date, {_RUN_COLUMNS})
        select id, dag_id, run_id, 'scheduled', outcome, false, 0, (select max(id) from log_template),
            {_in_postgres("due", *_RUN_TIMES)}
        from past_run""",
    "select setval('dag_run_id_seq', max(id)) from dag_run",
    f"""insert into task_instance (dag_id, run_id, task_id, map_index, state, try_number, max_tries, hostname, unixname,
            pool, pool_slots, queue, priority_weight, operator, executor_config, duration,
            updated_at, queued_dttm, start_date, end_date)
        select dag_id, run_id, task_id, -1, state, tries, 0, 'worker-1', 'airflow',
            'default_pool', 1, 'default', 1, 'BashOperator', decode('{pickle.dumps({}).hex()}', 'hex'), took + delay,
            {_in_postgres("due", *_INSTANCE_TIMES)}
        from {_INSTANCES} order by id""",
    "vacuum analyze",
    "checkpoint",
)
_IS_INSTANCE = "dag_id = :dag_id and run_id = :run_id"
_ORCH_XCOM = f"""
    insert into xcom (instance_pk, key, value, created_at)
    select task_instance.id, 'return_value', :value, task_instance.end_date
    from dag_run join task_instance on run_pk = dag_run.id where {_IS_INSTANCE} and task_id = :task_id"""
_AIRFLOW_XCOM = f"""
    insert into xcom (dag_run_id, dag_id, run_id, task_id, map_index, key, value, timestamp)
    select id, dag_id, run_id, :task_id, -1, 'return_value', convert_to(:value, 'utf8'), end_date
    from dag_run where {_IS_INSTANCE}"""
