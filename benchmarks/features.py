"""orch alone: each feature small and large, to show whether its cost grows faster than the job."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta

from benchmarks.comparisons import run_copies
from benchmarks.engines import Airflow2, Server
from benchmarks.factories import FACTORIES
from benchmarks.history import LAST_DAY, give_history
from benchmarks.home import Mark
from benchmarks.scenario import Figures, Grows, Row, Scenario, Under, spacing
from benchmarks.shells import SHELLS
from benchmarks.teams import cost_of_a_teams_task, idle_teams
from benchmarks.telemetry import cost_of_exports

_FIRST_DATE = datetime(2020, 1, 1)
_CLEANED_UNTIL = (LAST_DAY - timedelta(50)).isoformat()
_PER_TASK = "ms a task"
SETTLING_SECONDS = 12
"""By then the spare and warm processes of a burst of tries have left."""


def cost_of(dag_file: str, *modules: str) -> Callable[[Server], Figures]:
    def measure(orch: Server) -> Figures:
        orch.home.add(*modules)
        return (_milliseconds(orch.work_through(dag_file)),)

    return measure


def many_dags(orch: Server) -> Figures:
    return (_milliseconds(run_copies(orch, "ten_due", 10)),)


def assets(orch: Server) -> Figures:
    return (_milliseconds(run_copies(orch, "assets", 2)),)


def partitions(orch: Server) -> Figures:
    """One task gives many keys, which all wait for a second asset. That then comes for a hundred, one at a time."""
    home, ready = orch.home, min(orch.size, 100)
    home.add("partitions")
    orch.prepare()
    orch.start()
    home.wait_for("all keys to wait", lambda: home.count("pending_partition", "lacking > 0") == orch.size)
    gathering = time.time() - home.checked_marks(1)[0].time
    asking = orch.usual_seconds("why", "each_key")
    orch.command("dags", "trigger", "some_keys")
    return 1000 * gathering / orch.size, _milliseconds(orch.finish(1 + 2 * ready)[1:]), asking


def deferred_for_a_time(orch: Server) -> Figures:
    return _defer_all(orch, "deferred_time"), orch.home.megabytes()


def deferred_to_own_trigger(orch: Server) -> Figures:
    home, waiting = orch.home, orch.home.path / "waiting"
    waiting.touch()
    deferring = _defer_all(orch, "deferred_own")
    home.wait_for("every trigger to run", lambda: waiting.stat().st_size >= orch.size)
    at_first = home.megabytes()
    time.sleep(SETTLING_SECONDS)
    settled = home.megabytes()
    (home.path / "gate").touch()
    return deferring, at_first, settled, _milliseconds(orch.finish(2 * orch.size)[orch.size :])


def large_xcom(orch: Server) -> Figures:
    orch.home.add("large_xcom")
    orch.prepare()
    orch.start()
    return (_milliseconds(orch.finish(2)) / orch.size,)


def state_keys(orch: Server) -> Figures:
    orch.home.add("state_keys")
    orch.prepare()
    orch.start()
    return (_milliseconds(orch.finish(2)) / orch.size,)


def large_log(orch: Server) -> Figures:
    orch.home.add("chatty")
    orch.prepare()
    orch.start()
    written = _milliseconds(orch.finish(2))
    return written / orch.size, 1000 * orch.command("tasks", "logs", "chatty", "talk") / orch.size


def plugins(orch: Server) -> Figures:
    orch.home.add_copies("plugin", orch.size // 10, "plugins")
    return (_milliseconds(orch.work_through("plugged")),)


def stubs(orch: Server) -> Figures:
    orch.home.add_copies("resting", orch.size)
    return (orch.command("stubs"),)


def upkeep(orch: Server) -> Figures:
    home = orch.home
    give_history(orch)
    before = home.count("task_instance")
    backup = orch.command("db", "backup", "backup")
    cleaning = orch.command("db", "clean", "--clean-before-timestamp", _CLEANED_UNTIL, "--skip-archive", "--yes")
    return _per_thousand(backup, before), _per_thousand(cleaning, before - home.count("task_instance"))


def import_airflow(orch: Server) -> Figures:
    (folder := orch.home.path / "airflow").mkdir()
    airflow = Airflow2(orch.lab, folder, orch.size)
    give_history(airflow)
    orch.home.env |= {name: value for name, value in airflow.home.env.items() if name.startswith("AIRFLOW")}
    seconds = orch.command("import-airflow", str(folder))
    theirs, ours = airflow.home.count("task_instance"), orch.home.count("task_instance")
    airflow.home.stop()
    if ours != theirs:
        raise orch.home.invalid(f"{ours} task instances were imported, not {theirs}")
    return (_per_thousand(seconds, ours),)


def backfill(orch: Server) -> Figures:
    orch.home.add("past")
    seconds = orch.command("dags", "backfill", "hourly", *_range(orch.size, timedelta(hours=1)))
    return _milliseconds(orch.finish(orch.size)), seconds


def clear(orch: Server) -> Figures:
    days = _range(orch.size, timedelta(days=1))
    orch.home.add("past")
    orch.command("dags", "backfill", "daily", "--mark-success", *days)
    seconds = orch.command("tasks", "clear", "daily", *days)
    if (cleared := orch.home.count("task_instance", "state = 'none'")) != 10 * orch.size:
        raise orch.home.invalid(f"{cleared} task instances were cleared, not {10 * orch.size}")
    return (seconds,)


def _defer_all(orch: Server, dag_file: str) -> float:
    """That all of them get to wait, with only four slots, shows that they hold none."""
    home = orch.home
    home.add("deferring", dag_file)
    orch.prepare()
    orch.start()
    orch.wait_for_marks(orch.size)
    home.wait_for("all to be deferred", lambda: home.count("task_instance", "state = 'deferred'") == orch.size)
    return _milliseconds(home.checked_marks(orch.size))


def _range(runs: int, step: timedelta) -> tuple[str, ...]:
    return "--yes", "-s", _FIRST_DATE.isoformat(), "-e", (_FIRST_DATE + (runs - 1) * step).isoformat()


def _milliseconds(marks: list[Mark]) -> float:
    return 1000 * spacing(marks)


def _per_thousand(seconds: float, task_instances: int) -> float:
    return 1000 * seconds / (task_instances / 1000)


def _bulk(title: str) -> Row:
    return Row(title, "ms a 1,000 task instances", (Grows(1.5),))


def _per_megabyte(title: str) -> Row:
    return Row(title, "ms a MB", (Grows(1.5),))


def _cost(title: str, growth: float = 1.5) -> Row:
    return Row(title, _PER_TASK, (Grows(growth),))


def _memory(title: str) -> Row:
    return Row(f"{title}: memory of all processes", "MB", (Under(200),))


def _feature(
    name: str,
    measure: Callable[[Server], Figures],
    sizes: tuple[int, int],
    *rows: Row,
    quick_sizes: tuple[int, int] = (10, 40),
) -> Scenario:
    return Scenario(name, measure, rows, ("orch",), sizes, quick_sizes)


_TEN_TIMES = (1000, 10_000)
_USUAL = (100, 1000)
_HISTORIES = (20, 200)
_WIDE = (100, 10_000)

FEATURES = (
    _feature("big-dag", cost_of("fan"), _TEN_TIMES, _cost("Tasks in one DAG")),
    _feature("many-dags", many_dags, _TEN_TIMES, _cost("DAGs due at once")),
    *FACTORIES,
    SHELLS,
    _feature("mapping", cost_of("mapped"), _WIDE, _cost("Mapped tasks", growth=1)),
    _feature("groups", cost_of("groups"), _USUAL, _cost("Tasks in a mapped group")),
    _feature("branching", cost_of("branching"), _USUAL, _cost("Branches and the tasks that they choose")),
    _feature("reschedule", cost_of("reschedule"), _USUAL, _cost("Pokes of sensors in reschedule mode")),
    _feature(
        "deferred-time", deferred_for_a_time, _WIDE, _cost("Deferring until a time"), _memory("Waiting for a time")
    ),
    _feature("waking", cost_of("waking", "deferring"), _USUAL, _cost("Deferring until a time, and resuming")),
    _feature(
        "deferred-own",
        deferred_to_own_trigger,
        _WIDE,
        _cost("Deferring to an async trigger"),
        _memory("Just deferred to an async trigger"),
        _memory("Waiting in an async trigger"),
        _cost("Resuming when all of those fire"),
    ),
    _feature("assets", assets, _USUAL, _cost("DAGs that write an asset or run on one")),
    _feature(
        "partitions",
        partitions,
        (1000, 100_000),
        Row("Partition keys that one task gives", "ms a key", (Grows(1.5),)),
        _cost("Runs of single keys, while the others wait"),
        Row("`why`, while those keys wait", "s", (Grows(1.5),)),
    ),
    _feature("timetable", cost_of("timetable"), _USUAL, _cost("Catchup runs of a custom timetable")),
    _feature("trigger-dagrun", cost_of("trigger_dagrun"), _USUAL, _cost("TriggerDagRun tasks and their runs")),
    _feature("xcom", large_xcom, (1, 50), _per_megabyte("Megabytes in one XCom"), quick_sizes=(1, 2)),
    _feature(
        "log",
        large_log,
        (10, 100),
        _per_megabyte("Megabytes that a task prints"),
        _per_megabyte("`tasks logs` of those"),
        quick_sizes=(1, 2),
    ),
    _feature("state", state_keys, _TEN_TIMES, Row("Keys of state, each written and read", "ms a key", (Grows(1.5),))),
    _feature("resumable", cost_of("resumable"), _USUAL, _cost("Tries that a policy retries, and that pick up a job")),
    _feature("sla", cost_of("late"), _USUAL, _cost("Late tasks and their SLA alerts")),
    _feature("deadlines", cost_of("overdue"), _USUAL, _cost("Late runs and their deadline alerts")),
    _feature("plugins", plugins, _USUAL, _cost("Tasks, with a plugin file for every ten")),
    _feature(
        "virtualenv", cost_of("isolated"), (8, 40), _cost("Tasks that each make a virtualenv"), quick_sizes=(2, 8)
    ),
    _feature(
        "team-tasks",
        cost_of_a_teams_task,
        _USUAL,
        Row("Tasks of a team, beside plain ones", "times the time", (Under(1.1),)),
        Row("The same, by CPU time", "times the CPU"),
    ),
    *(
        _feature(
            f"exports-{shape}",
            cost_of_exports(f"{shape}_on_demand"),
            _USUAL,
            Row(f"A {shape} with metrics and traces, beside one without", "times the time", (Under(1.1),)),
            Row(f"That {shape}, by CPU time", "times the CPU"),
        )
        for shape in ("fan", "chain")
    ),
    _feature(
        "idle-teams",
        idle_teams,
        (5, 50),
        Row("Teams that have just run a task: added memory", "MB"),
        Row("Idle teams: added memory", "MB", (Under(50),)),
        quick_sizes=(1, 3),
    ),
    _feature("stubs", stubs, (10, 1000), Row("`stubs`, among DAG files", "s", (Grows(1.5),))),
    _feature("backfill", backfill, _WIDE, _cost("Runs in a backfill"), Row("The whole backfill command", "s")),
    _feature("clear", clear, (7, 365), Row("Days cleared, of ten tasks each", "s"), quick_sizes=(2, 7)),
    _feature(
        "upkeep",
        upkeep,
        _HISTORIES,
        _bulk("`db backup` of DAGs"),
        _bulk("`db clean` of their older half"),
        quick_sizes=(20, 40),
    ),
    Scenario(
        "import", import_airflow, (_bulk("`import-airflow` of DAGs"),), ("orch",), _HISTORIES, (20, 40), ("airflow2",)
    ),
)
