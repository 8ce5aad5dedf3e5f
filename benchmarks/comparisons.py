"""The work that orch and its peers all do."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median
from typing import Any

from benchmarks import peers
from benchmarks.engines import SLOTS, Airflow, Engine, Orch, Server
from benchmarks.home import Mark
from benchmarks.scenario import RATE, Beats, Figures, Row, Scenario, Target, Under, airflow, spacing

REUSED_SLOTS = 16
_SETTLING = 0.5
"""The part of a window that a server gets to come to rest."""


def chain(engine: Engine) -> Figures:
    marks = engine.work_through("chain")
    if len(marks) < 2 or [int(mark.key) for mark in marks] != list(range(len(marks))):
        raise engine.home.invalid("the chain did not run in order")
    return (1000 * median(later.time - earlier.time for earlier, later in pairwise(marks)), 1000 * spacing(marks))


def rate_of(dag_file: str) -> Callable[[Engine], Figures]:
    return lambda engine: (_per_second(engine.work_through(dag_file)),)


def mapped(server: Server) -> Figures:
    """Without the task that makes the list: the one pause after it would weigh too much in a short window."""
    return (_per_second(server.work_through("mapped")[1:]),)


def reused(engine: Engine) -> Figures:
    """orch shares each commit among its slots, so it gets more of them. The peers keep four."""
    engine.home.shares_processes = True
    if isinstance(engine, Airflow):  # It refuses a longer map.
        engine.size = min(engine.size, 1000)
        engine.home.env["BENCHMARK_SIZE"] = str(engine.size)
    elif isinstance(engine, Server):
        engine.configure("core", parallelism=REUSED_SLOTS)
    return (_per_second(engine.work_through("reused")[1:]),)


def provider(server: Server) -> Figures:
    lab = server.lab
    server.home.use_programs(peers.with_provider(lab.programs[server.environment], server.program, lab.peers))
    return (_per_second(server.work_through("with_provider")),)


def run_copies(server: Server, dag_file: str, tasks_in_each: int) -> list[Mark]:
    """The files are parsed first, so that all their DAGs are due when the scheduler starts."""
    server.home.add_copies(dag_file, server.size // tasks_in_each)
    server.prepare()
    server.parse()
    server.start()
    return server.finish(server.size)


def due_at_once(server: Server) -> Figures:
    return (_per_second(run_copies(server, "ten_due", 10)),)


def celery(server: Server, dag_file: str = "fan") -> Figures:
    server.home.add(dag_file)
    server.prepare()
    server.start_with_celery()
    return (_per_second(server.finish(server.size)),)


def latency(server: Server) -> Figures:
    def median_delay(marks: list[Mark]) -> float:
        return 1000 * median(mark.time - float(mark.key) for mark in marks[1:])  # The first is cold, or was overdue.

    home, samples = server.home, server.size + 1
    home.add("prompt")
    server.prepare()
    server.start()
    home.wait_for("the DAGs", lambda: home.count("dag") == 2)
    for number in range(samples):
        server.command("dags", "trigger", "triggered")
        server.wait_for_marks(number + 1)
    server.command("dags", "unpause", "ticking")
    server.wait_for_marks(2 * samples)
    marks = home.checked_marks()
    return median_delay(marks[:samples]), median_delay(marks[samples:])


def empty_home(server: Server) -> Figures:
    server.home.add("fan")
    return (_seconds_to_first_task(server, server.start_from_nothing),)


def idle(server: Server) -> Figures:
    server.home.add("resting")
    server.prepare()
    return _idle_cost(server, server.start_with_web_server)


def idle_standalone(server: Orch) -> Figures:
    server.home.add("resting")
    return _idle_cost(server, server.start_standalone)[:1]


def many_files(server: Server) -> Figures:
    home = server.home
    home.add_copies("resting", server.size - 1)
    home.add("prompt")
    server.prepare()
    began = time.time()
    server.start()
    home.wait_for("the first parse", lambda: home.count("dag") == server.size + 1, pause=0.05)
    first_parse = time.time() - began
    edit = None if server.is_slow else median(_seconds_until_live(server, number) for number in range(5))
    home.stop()
    listing = server.command("dags", "list")
    server.command("dags", "trigger", "triggered")
    stopped = datetime.now(UTC)
    restart = _seconds_to_first_task(server, server.start)
    parsed = None if server.is_slow else home.count("dag_file", f"parsed_at > '{stopped}'")
    home.wait_for("the run to end", lambda: home.count("dag_run", "state = 'success'"))
    home.stop()
    return first_parse, edit, restart, parsed, listing, *_idle_cost(server, server.start_with_web_server)


def commands(server: Server) -> Figures:
    server.home.add_copies("resting", server.size)
    server.prepare()
    server.parse()
    asked = ("--help", "dags list", "variables list")
    return tuple(1000 * server.usual_seconds(*line.split()) for line in asked)


def _per_second(marks: list[Mark]) -> float:
    """Slow tasks start in waves, so the count ends at the same point of a wave as it began."""
    return 1 / spacing(marks[: (len(marks) - 1) // SLOTS * SLOTS + 1])


def _seconds_to_first_task(server: Server, start: Callable[[], None]) -> float:
    began = time.time()
    start()
    server.wait_for_marks(1)
    return server.home.checked_marks()[0].time - began


def _seconds_until_live(server: Server, number: int) -> float:
    home = server.home
    path = home.dags / f"resting_{number}.py"
    path.write_text(path.read_text().replace("unedited", "edited"))
    began = time.time()
    home.wait_for("the edit", lambda: home.count("dag", "description = 'edited'") > number, pause=0.02)
    return time.time() - began


def _idle_cost(server: Server, start: Callable[[], None]) -> Figures:
    start()
    time.sleep(server.lab.window * _SETTLING)
    before = server.home.cpu_seconds()
    time.sleep(server.lab.window)
    used = server.home.cpu_seconds() - before
    server.wait_for_web_server()  # A server that has died is cheap to keep.
    return server.home.megabytes(), 100 * used / server.lab.window


def _luigi(times: float) -> Beats:
    return Beats(times, "Luigi", ("luigi",))


def _rate(title: str, *targets: Target, on_postgres: float = 2 / 3) -> Row:
    return Row(title, RATE, (*targets, Beats(on_postgres, "SQLite, on PostgreSQL", ("orch",), "orch-postgres")))


def _rate_of_runs(title: str) -> Row:
    return _rate(title, airflow(60), on_postgres=0.8)


def _idle_rows(where: str) -> tuple[Row, Row]:
    return Row(f"Idle {where}: memory", "MB", (airflow(4),)), Row(f"Idle {where}: CPU", "% of a core", (Under(0.5),))


def _scenario(
    name: str, measure: Callable[[Any], Figures], engines: tuple[str, ...], size: int, quick_size: int, *rows: Row
) -> Scenario:
    return Scenario(name, measure, rows, engines, (size,), (quick_size,))


CARRIERS = ("orch-postgres", "orch-https")
_TWO_THIRDS = Beats(2 / 3, "the database", CARRIERS[:1], CARRIERS[1])
_PAIR = ("orch", "airflow2")
_USUAL = ("orch", "orch-postgres", "airflow2")
_SERVERS = (*_USUAL, "airflow3")
_ALL = (*_SERVERS, "luigi")
_FIFTY = airflow(50)

COMPARISONS = (
    _scenario(
        "chain",
        chain,
        _ALL,
        200,
        8,
        Row("Gap in a chain of {size} tasks", "ms", (airflow(15), _luigi(1))),
        Row("The mean gap in that chain", "ms"),
    ),
    _scenario("fan", rate_of("fan"), _ALL, 1000, 20, _rate("Fan of {size} Python tasks", airflow(100), _luigi(2))),
    _scenario("catchup", rate_of("catchup"), _SERVERS, 1000, 20, _rate_of_runs("Catchup of {size} short runs")),
    _scenario("bash", rate_of("bash"), _USUAL, 1000, 20, _rate("{size} Bash tasks", airflow(100))),
    _scenario("taskflow", rate_of("taskflow"), _USUAL, 1000, 20, _rate("{size} TaskFlow tasks with XCom", _FIFTY)),
    _scenario("mapped", mapped, _USUAL, 1000, 20, _rate("{size} mapped tasks", _FIFTY)),
    _scenario(
        "reused",
        reused,
        (*_USUAL, "dbos"),
        10_000,
        40,
        Row("{size} mapped tasks in reused processes", RATE, (Beats(2, "DBOS", ("dbos",)), airflow(400))),
    ),
    _scenario("due", due_at_once, _USUAL, 200, 20, _rate_of_runs("{size} DAGs due at once")),
    _scenario("pandas", rate_of("with_pandas"), _USUAL, 500, 20, _rate("{size} tasks of a file with pandas", _FIFTY)),
    _scenario(
        "provider", provider, _PAIR, 500, 20, Row("{size} tasks of a file with the Amazon provider", RATE, (_FIFTY,))
    ),
    _scenario(
        "celery",
        celery,
        ("orch-postgres", "airflow2"),
        1000,
        20,
        Row("Fan of {size} on Celery and Redis", RATE, (Beats(20, "Airflow", ("airflow2",), "orch-postgres"),)),
    ),
    _scenario("https", celery, CARRIERS, 1000, 20, Row("Fan of {size}", RATE, (_TWO_THIRDS,))),
    _scenario(
        "https-xcom",
        lambda server: celery(server, "taskflow"),
        CARRIERS,
        1000,
        20,
        Row("{size} TaskFlow tasks with XCom", RATE, (_TWO_THIRDS,)),
    ),
    _scenario(
        "latency",
        latency,
        _USUAL,
        5,
        1,
        Row("Trigger to task start", "ms", (Under(50),)),
        Row("Cron tick to task start", "ms", (Under(50),)),
    ),
    _scenario("empty-home", empty_home, _USUAL, 1, 1, Row("Empty home to first task", "s", (airflow(4),))),
    _scenario("idle", idle, _PAIR, 1, 1, *_idle_rows("as `scheduler` and `webserver`")),
    _scenario("standalone", idle_standalone, ("orch",), 1, 1, Row("Idle as `standalone`: memory", "MB")),
    _scenario(
        "files",
        many_files,
        _PAIR,
        1000,
        10,
        Row("First parse of {size} files", "s", (airflow(10),)),
        Row("Edit to live, among {size} files", "s", (Under(1),)),
        Row("Restart to first task, with {size} files", "s"),
        Row("Unchanged files parsed by then", "files", (Under(1),)),
        Row("`dags list` of {size} files", "s", (airflow(4),)),
        *_idle_rows("with {size} files"),
    ),
    _scenario(
        "cli",
        commands,
        _PAIR,
        10,
        2,
        Row("`--help`", "ms", (Under(100),)),
        Row("`dags list` of {size} files", "ms", (airflow(4),)),
        Row("`variables list`", "ms", (airflow(4),)),
    ),
)
