"""Measures the web UI against a large history, and prints a table.

    python -m benchmarks.pages [--home /tmp/big-home] [--requests 40]

An empty or missing home is filled by `benchmarks.history` first. Needs the `dev` extra and a Chromium on PATH.
"""

import argparse
import contextlib
import random
import re
import secrets
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import psutil

from benchmarks.history import GRAPH_DAG, TREE_DAG, ordinary_dag_id, seed, write_log
from orchestrator import logs
from orchestrator.actions import mark, users
from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import InstanceRecord
from orchestrator.model.states import TaskState
from orchestrator.store import dags, instances, runs
from tests.support import chromium
from tests.support.home import Home
from tests.support.web import Site, add_user, bearer

TABS = 50
POLL_SECONDS = 0.4
REST = 5
LOG_MEGABYTES = 1024


class Result(NamedTuple):
    name: str
    seconds: list[float]
    target: float
    server_cpu: float | None = None


class Bench:
    def __init__(self, home: Home, username: str, requests: int) -> None:
        self.home, self.requests = home, requests
        self.site = Site(home)
        self.site.http.connection_pool_kw["maxsize"] = TABS + 1
        self.headers = bearer(home, username)
        with home.db.read() as tx:
            failed = instances.records(tx, *_of_dag(TREE_DAG), instances.ti.c.state == TaskState.FAILED)
        self.failed = failed[-1]

    def get(self, path: str, **headers: str) -> Any:
        answer = self.site.request("GET", path, headers=self.headers | headers)
        assert answer.status in (200, 204), f"{path}: {answer.status}"
        return answer

    def server_cpu(self) -> float:
        workers = psutil.Process(self.site.process.pid).children()
        return sum(sum(worker.cpu_times()[:2]) for worker in workers)

    def views(self) -> Iterator[Result]:
        for name, path in self.paths().items():
            self.get(path)
            before = self.server_cpu()
            seconds = [timed(self.get, path) for _ in range(self.requests)]
            yield Result(name, seconds, 0.1, (self.server_cpu() - before) / self.requests)

    def paths(self) -> dict[str, str]:
        small, tree, graph = (f"/dags/{name}" for name in (ordinary_dag_id(1), TREE_DAG, GRAPH_DAG))
        task = task_path(self.failed)
        return {
            "DAGs": "/",
            "DAGs, searched": "/?q=billing+orders",
            "DAGs, last page": "/?page=20",
            "Tree, 10 tasks by 50 runs": small,
            "Tree, 500 tasks by 50 runs": tree,
            "Graph, 1,000 tasks": f"{graph}/graph",
            "Gantt, 1,000 tasks": f"{graph}/gantt",
            "Durations, 500 tasks": f"{tree}/durations",
            "Code": f"{graph}/code",
            "DAG details": f"{graph}/details",
            "Run, 500 tasks": task.partition("/tasks/")[0],
            "Task": task,
            "Log of 1 GB, at its error": f"{task}/log?at=error",
            "Preview of a clear": task.replace("/tasks/", "/clear?downstream=1&task="),
            "All runs": "/runs",
            "All runs, succeeded": "/runs?state=success",
            "All task instances": "/tasks",
            "All task instances, failed": "/tasks?state=failed",
            "A DAG's task instances, failed": f"{tree}/tasks?state=failed",
            **{name.capitalize(): f"/{name}" for name in ("datasets", "pools", "variables", "connections", "audit")},
        }

    def in_browser(self) -> Iterator[Result]:
        with chromium.launched() as browser:
            page = browser.new_context(base_url=self.site.url, extra_http_headers=self.headers).new_page()
            page.set_default_timeout(300_000)

            def load(path: str, selector: str) -> None:
                page.goto(path, wait_until="commit")
                until_drawn(page, selector)

            for name, path, selector in (
                ("tree of 500 by 50", f"/dags/{TREE_DAG}?groups=open", "orch-tree .row:nth-child(20) a.state"),
                ("graph of 1,000", f"/dags/{GRAPH_DAG}/graph", ".node:nth-child(1000)"),
                ("log of 1 GB", task_path(self.failed), "orch-log .fault"),
            ):
                load(path, selector)
                yield Result(f"Chromium: {name} drawn", [timed(load, path, selector) for _ in range(5)], 1)
            yield Result("Chromium: a state change shown", self.state_changes(page), 1)
            with self.open_tabs():
                yield Result(f"With {TABS} tabs: a state change shown", self.state_changes(page), 1)
                yield Result(f"With {TABS} tabs: a task's page", self.clicks(), 0.1)

    def state_changes(self, page: Any) -> list[float]:
        instance = next(iter(self.home.instances(ordinary_dag_id(1)).values()))
        page.goto(task_path(instance))
        delays = []
        for state in (TaskState.SKIPPED, TaskState.SUCCESS) * 10:
            page.wait_for_timeout(random.uniform(0, 1000 * POLL_SECONDS))
            mark.mark_instance(self.home.db, *instance.key[:4], state, "benchmark")
            delays.append(timed(until_drawn, page, f"#task-state .is-{state}"))
        return delays

    def clicks(self) -> list[float]:
        """While something changes twice a second, which each tab of the front page must then be sent."""
        instance = next(iter(self.home.instances(ordinary_dag_id(2)).values()))
        seconds = []
        for _ in range(self.requests):
            mark.set_run_note(self.home.db, instance.dag_id, instance.run_id, None, "benchmark")
            time.sleep(random.uniform(0, 1))
            seconds.append(timed(self.get, task_path(instance)))
        return seconds

    @contextlib.contextmanager
    def open_tabs(self) -> Iterator[None]:
        """Each polls as static/js/live.js does in a visible tab."""
        closing = threading.Event()

        def poll(path: str) -> None:
            pulse, pause = "none", random.random()
            while not closing.wait(pause):
                began = time.perf_counter()
                if found := re.search(rb'data-pulse="(\w+)"', self.get(path, **{"Orch-Pulse": pulse}).data):
                    pulse = found[1].decode()
                pause = max(POLL_SECONDS, REST * (time.perf_counter() - began) if found else 0)
                pause *= random.uniform(0.8, 1.2)

        paths = ["/" if at % 5 == 0 else f"/dags/{quote(ordinary_dag_id(at))}" for at in range(TABS)]
        threads = [threading.Thread(target=poll, args=(path,)) for path in paths]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            closing.set()
            for thread in threads:
                thread.join()


def _of_dag(dag_id: str) -> list[Any]:
    return runs.matching(RunQuery(dag_ids=(dag_id,)))


def task_path(instance: InstanceRecord) -> str:
    return quote(f"/dags/{instance.dag_id}/runs/{instance.run_id}/tasks/{instance.task_id}")


def until_drawn(page: Any, selector: str) -> None:
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


def timed(act: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    act(*arguments)
    return time.perf_counter() - began


def report(result: Result) -> None:
    slow = statistics.quantiles(result.seconds, n=20, method="inclusive")[-1]
    figures = (statistics.median(result.seconds), slow, result.server_cpu, result.target)
    cells = " | ".join(f"{'' if each is None else round(each * 1000):>6}" for each in figures)
    print(f"| {result.name:<38} | {cells} | {'yes' if slow < result.target else 'NO':<3} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--home", type=Path, help="of `benchmarks.history`, to save filling a new one")
    parser.add_argument("--requests", type=int, default=40, help="for each view")
    parser.add_argument("--no-browser", action="store_true", help="measure only the server's answers")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as cleanup:
        home = Home((arguments.home or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))).absolute())
        with home.db.read() as tx:
            known = {status.dag_id for status in dags.statuses(tx)}
        if known and TREE_DAG not in known:
            parser.error(f"{home.path} holds DAGs that are not the benchmark's")
        cleanup.callback(home.close)
        if not known:
            seed(home.db)
        user = add_user(home, "admin", f"benchmark-{secrets.token_hex(4)}", secrets.token_hex())
        cleanup.callback(users.delete_user, home.db, user.username, "benchmark", even_last_admin=True)
        bench = Bench(home, user.username, arguments.requests)
        cleanup.callback(logs.path_of(home.settings, bench.failed.key).unlink, missing_ok=True)
        write_log(home.settings, bench.failed.key, LOG_MEGABYTES)
        print(f"| {'Milliseconds':<38} | Median |   95th |    CPU | Target | Met |")
        print(f"| {'-' * 38} | -----: | -----: | -----: | -----: | --- |")
        for result in bench.views():
            report(result)
        for result in () if arguments.no_browser else bench.in_browser():
            report(result)


if __name__ == "__main__":
    main()
