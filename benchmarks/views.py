"""Each page, API call and command on a long history: beside Airflow on the same one, and on ten times as much."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

from benchmarks.dags.seasoned_shapes import TREE, WIDEST, YEAR, shape_of
from benchmarks.engines import Airflow, Server
from benchmarks.history import FIRST_DAY, LAST_DAY, give_history, give_log, give_xcom, latest_instance
from benchmarks.scenario import Figures, Grows, Row, Scenario, airflow, timed
from benchmarks.visitor import Call, Visitor

SIZES = (1000, 10_000)
PAGE = 50
MEGABYTES = 10
_USUAL_DAG = 3
_SAMPLES_WITHIN = {20: 0.5, 3: 3}
"""Up to 20 in half a second, or up to three in three seconds."""
_PER_THOUSAND = "ms a 1,000"
_TEN_THOUSAND_DAYS = "first=1992-08-15T00:00&last=2019-12-31T23:00"
_WHOLE_YEAR = {"start_date": FIRST_DAY.isoformat(), "end_date": f"{LAST_DAY:%F}T23:00:00Z", "only_failed": False}

Requests = Sequence[str | Call]


class View(NamedTuple):
    """Airflow's pages are empty until their scripts have fetched the data, so those requests count too."""

    title: str
    ours: Requests
    airflows: Requests = ()
    unit: str = "ms"
    is_repeatable: bool = True


class Command(NamedTuple):
    title: str
    line: str
    is_airflows_too: bool = True


def pages(size: int) -> Iterator[View]:
    usual, tree, widest = (latest_instance(number, size) for number in (_USUAL_DAG, 0, 1))
    dag, task = f"/dags/{usual.dag_id}", usual.page
    on_page = {"dag_ids": sorted(shape_of(number, size).dag_id for number in range(size))[:PAGE]}
    of_dags = [Call("POST", path, form=on_page) for path in ("/last_dagruns", "/dag_stats", "/task_stats")]

    def grid(dag_id: str, runs: int = 25) -> list[str]:
        return [f"/dags/{dag_id}/grid", f"/object/grid_data?dag_id={dag_id}&num_runs={runs}"]

    yield View("DAGs", ["/dags"], ["/home", *of_dags])
    yield View("DAGs, searched", ["/dags?q=billing"], ["/home?search=billing", *of_dags])
    yield View("DAGs, failed", ["/dags?status=failed"], ["/home?lastrun=failed", *of_dags])
    pauses = [Call("PATCH", f"/api/v1{dag}", {"is_paused": way}) for way in (True, False)]
    yield View("DAGs, twice, each after a change", [pauses[0], "/dags", pauses[1], "/dags"])
    yield View("Tree, 10 tasks by 50 runs", [dag], grid(usual.dag_id, 50))
    yield View("Tree, 500 tasks by 50 runs", [f"/dags/{TREE}"], grid(TREE, 50))
    graph = [*grid(WIDEST), f"/object/graph_data?dag_id={WIDEST}"]
    yield View("Graph of the widest DAG", [f"/dags/{WIDEST}/graph"], graph, f"{_PER_THOUSAND} tasks")
    yield View("Gantt of the widest DAG", [f"/dags/{WIDEST}/gantt"], grid(WIDEST), f"{_PER_THOUSAND} tasks")
    yield View("Durations, 500 tasks", [f"/dags/{TREE}/durations"], grid(TREE))
    yield View("Code", [f"{dag}/code"], [*grid(usual.dag_id), f"/api/v1{dag}"])
    yield View("DAG details", [f"{dag}/details"], [*grid(usual.dag_id), f"/api/v1{dag}/details"])
    yield View("Run, 500 tasks", [tree.run_page], [*grid(TREE), tree.run_in_api])
    yield View("Task", [task], [*grid(usual.dag_id), usual.run_in_api, usual.in_api])
    yield View(f"Log of {MEGABYTES} MB", [f"{task}/log?at=error"], [f"{usual.in_api}/logs/1"])
    clear = {
        "dag_run_id": widest.run_id,
        "task_ids": [widest.task_id],
        "include_downstream": True,
        "only_failed": False,
    }
    yield View(
        "Preview of a clear",
        [f"{widest.run_page}/clear?downstream=1&task={widest.task_id}"],
        [Call("POST", f"/api/v1/dags/{WIDEST}/clearTaskInstances", clear)],
        f"{_PER_THOUSAND} tasks",
    )
    yield View("Preview of a backfill of 10,000 runs", [f"{dag}/backfill?{_TEN_THOUSAND_DAYS}"])
    yield View("All runs", ["/runs"], ["/dagrun/list/"])
    yield View("All runs, succeeded", ["/runs?state=success"], ["/dagrun/list/?_flt_3_state=success"])
    yield View("All task instances", ["/tasks"], ["/taskinstance/list/"])
    failed = "/taskinstance/list/?_flt_3_state=failed"
    yield View("All task instances, failed", ["/tasks?state=failed"], [failed])
    yield View(
        "A DAG's task instances, failed", [f"/dags/{TREE}/tasks?state=failed"], [f"{failed}&_flt_3_dag_id={TREE}"]
    )
    yield View("Assets", ["/assets"], ["/datasets", "/object/datasets_summary"])
    for ours, theirs in ("pools", "pool"), ("variables", "variable"), ("connections", "connection"), ("audit", "log"):
        yield View(ours.capitalize(), [f"/{ours}"], [f"/{theirs}/list/"])


def api_calls(size: int) -> Iterator[View]:
    usual = latest_instance(_USUAL_DAG, size)
    dag, instance = f"/api/v1/dags/{usual.dag_id}", usual.in_api
    all_runs, all_instances = "/api/v1/dags/~/dagRuns", "/api/v1/dags/~/dagRuns/~/taskInstances"
    since = urlencode({"start_date_gte": LAST_DAY.isoformat()})
    calls: dict[str, str | Call] = {
        "DAGs": "/api/v1/dags",
        "a DAG's details": f"{dag}/details",
        "a DAG's 500 tasks": f"/api/v1/dags/{TREE}/tasks",
        "a DAG's runs": f"{dag}/dagRuns",
        "a DAG's counts of runs": f"/api/v1/dagStats?dag_ids={usual.dag_id}",
        "a run": usual.run_in_api,
        "a run's task instances": f"{latest_instance(0, size).run_in_api}/taskInstances",
        "a task instance": instance,
        "all runs": all_runs,
        "all runs, latest first": f"{all_runs}?order_by=-start_date",
        "all runs, failed": f"{all_runs}?state=failed",
        "all task instances": all_instances,
        "all task instances, failed": f"{all_instances}?state=failed",
        "all task instances, since a date": f"{all_instances}?{since}",
        "all task instances, by duration": f"{all_instances}?duration_gte=50",
        f"a log of {MEGABYTES} MB": f"{instance}/logs/1?full_content=true",
        f"an XCom of {MEGABYTES} MB": f"{instance}/xcomEntries/return_value",
        "pools": "/api/v1/pools",
        "health": "/api/v1/health",
        "set a variable": Call("POST", "/api/v1/variables", {"key": "region", "value": "north"}),
        "pause a DAG": Call("PATCH", dag, {"is_paused": True}),
        "trigger a run": Call("POST", f"{dag}/dagRuns", {}),
        "preview a clear across a year": Call("POST", f"/api/v1/dags/{YEAR}/clearTaskInstances", _WHOLE_YEAR),
    }
    return (View(f"API: {title}", [call], [call]) for title, call in calls.items())


def lists_of_api_v2() -> Iterator[View]:
    """Airflow 2 has none of these."""
    all_runs, all_instances = "/api/v2/dags/~/dagRuns", "/api/v2/dags/~/dagRuns/~/taskInstances"
    calls = {
        "DAGs": "/api/v2/dags",
        "DAGs, by their next run": "/api/v2/dags?order_by=next_dagrun",
        "all runs, latest first": f"{all_runs}?order_by=-run_after",
        "all task instances": all_instances,
        "all task instances, by cursor": f"{all_instances}?cursor=",
        "all task instances, longest first": f"{all_instances}?order_by=-duration",
        "all task instances, failed, latest first": f"{all_instances}?state=failed&order_by=-end_date",
        "all task instances of a queue": f"{all_instances}?queue=default",
        "a DAG's task instances, latest first": f"/api/v2/dags/{YEAR}/dagRuns/~/taskInstances?order_by=-start_date",
    }
    return (View(f"API v2: {title}", [call]) for title, call in calls.items())


def all_views(size: int) -> Iterator[View]:
    """The large changes come last, so that the others see the history as it was given."""
    yield from pages(size)
    yield from api_calls(size)
    # The rows above show a list that has been counted before, as it is for each page after the first.
    first_count = "/api/v1/dags/~/dagRuns/~/taskInstances?state=success"
    yield View("API: all task instances, succeeded, first count", [first_count], [first_count], is_repeatable=False)
    yield from lists_of_api_v2()
    clear = Call("POST", f"/api/v1/dags/{YEAR}/clearTaskInstances", _WHOLE_YEAR | {"dry_run": False})
    yield View("API: clear across a year", [clear], [clear], is_repeatable=False)
    backfill = Call("POST", f"/dags/{shape_of(_USUAL_DAG + 1, size).dag_id}/backfill?{_TEN_THOUSAND_DAYS}", form={})
    yield View("Start a backfill of 10,000 runs of ten tasks", [backfill], is_repeatable=False)


def commands(size: int) -> Iterator[Command]:
    dag_id, run_id, _ = latest_instance(_USUAL_DAG, size)
    yield Command("`dags list`", "dags list")
    yield Command("`dags list-runs` of one DAG", f"dags list-runs -d {dag_id}")
    yield Command("`tasks list`", f"tasks list {dag_id}")
    yield Command("`tasks states-for-dag-run`", f"tasks states-for-dag-run {dag_id} {run_id}")
    yield Command("`dags trigger`", f"dags trigger {dag_id}")
    yield Command("`why`", f"why {dag_id}", is_airflows_too=False)


def measure(server: Server) -> Figures:
    is_airflow, usual = isinstance(server, Airflow), latest_instance(_USUAL_DAG, server.size)
    give_history(server)
    give_log(server, usual, MEGABYTES)
    give_xcom(server, usual, MEGABYTES)
    if is_airflow:
        server.configure("webserver", page_size=PAGE)
    visitor = Visitor(server)
    figures: list[float | None] = []
    for view in all_views(server.size):
        scale = 1000 / server.size if view.unit.startswith(_PER_THOUSAND) else 1
        requests = view.airflows if is_airflow else view.ours
        clock = usual_seconds if view.is_repeatable else timed
        figures.append(1000 * scale * clock(partial(_ask_all, visitor, requests)) if requests else None)
    server.home.stop()
    for command in commands(server.size):
        is_known = command.is_airflows_too or not is_airflow
        figures.append(1000 * server.usual_seconds(*command.line.split()) if is_known else None)
    return tuple(figures)


def _ask_all(visitor: Visitor, requests: Requests) -> None:
    for request in requests:
        visitor.ask(request)


def usual_seconds(act: Callable[[], object]) -> float:
    """The median, without the first time, which fills the caches."""
    act()
    samples: list[float] = []
    while any(len(samples) < most and sum(samples) < seconds for most, seconds in _SAMPLES_WITHIN.items()):
        samples.append(timed(act))
    return median(samples)


def _rows() -> Iterator[Row]:
    for view in all_views(SIZES[0]):
        yield Row(view.title, view.unit, (*[airflow(5)] * bool(view.airflows), Grows(1.5)))
    for command in commands(SIZES[0]):
        yield Row(command.title, "ms", (*[airflow(4)] * command.is_airflows_too, Grows(1.5)))


VIEWS = Scenario("views", measure, tuple(_rows()), ("orch", "airflow2"), SIZES, (20, 40))
