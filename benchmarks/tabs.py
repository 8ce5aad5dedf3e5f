"""orch's pages in Chromium: how soon they are drawn, and how soon they follow a change while many are open."""

import contextlib
import random
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles
from typing import Any

from benchmarks.dags.seasoned_shapes import TREE, WIDEST, shape_of
from benchmarks.engines import Server
from benchmarks.history import Instance, failed_instance, give_history, give_log, latest_instance
from benchmarks.home import Invalid
from benchmarks.scenario import Figures, Row, Scenario, Under, timed
from benchmarks.visitor import Call, Visitor
from tests.support import chromium

TABS = 50
POLL_SECONDS, REST = 0.4, 5
"""As in static/js/live.js."""
_SAMPLES = 20


def measure(orch: Server) -> Figures:
    if not chromium.PROGRAM:
        raise Invalid("Chromium is not installed")
    watched, changing = latest_instance(3, orch.size), failed_instance(orch.size)
    give_history(orch)
    give_log(orch, changing, orch.size)
    visitor = Visitor(orch)
    with chromium.launched() as browser:
        context = browser.new_context(base_url=visitor.url)
        context.add_cookies([{"name": each.name, "value": each.value, "url": visitor.url} for each in visitor.cookies])
        page = context.new_page()
        seconds = [
            _loads(page, f"/dags/{TREE}", "orch-tree .row:nth-child(20) a.state"),
            _loads(page, f"/dags/{WIDEST}/graph", f".node:nth-child({orch.size})"),
            _loads(page, changing.page, "orch-log .target"),
            _state_changes(visitor, page, watched),
        ]
        with _open_tabs(visitor, orch.size):
            seconds += [_state_changes(visitor, page, watched), _clicks(visitor, changing)]
    return tuple(1000 * quantiles(each, n=20, method="inclusive")[-1] for each in seconds)


def _loads(page: Any, path: str, selector: str) -> list[float]:
    def load() -> None:
        page.goto(path, wait_until="commit")
        _until_drawn(page, selector)

    load()
    return [timed(load) for _ in range(5)]


def _state_changes(visitor: Visitor, page: Any, instance: Instance) -> list[float]:
    page.goto(instance.page)
    delays = []
    for state in ("skipped", "success") * (_SAMPLES // 2):
        page.wait_for_timeout(random.uniform(0, 1000 * POLL_SECONDS))
        visitor.ask(Call("PATCH", instance.in_api, {"new_state": state, "dry_run": False}))
        delays.append(timed(_until_drawn, page, f"#task-state .is-{state}"))
    return delays


def _clicks(visitor: Visitor, instance: Instance) -> list[float]:
    """While something changes twice a second, which each tab of the front page must then be sent."""
    seconds = []
    for _ in range(_SAMPLES):
        visitor.ask(Call("PATCH", f"{instance.in_api}/setNote", {"note": "Looking into it"}))
        time.sleep(random.uniform(0, 1))
        seconds.append(timed(visitor.ask, instance.page))
    return seconds


@contextlib.contextmanager
def _open_tabs(visitor: Visitor, size: int) -> Iterator[None]:
    """Each polls as a visible tab does. One in five shows the front page, and the others a DAG each."""
    closing = threading.Event()

    def poll(path: str) -> None:
        fingerprint, pause = "none", random.random()
        while not closing.wait(pause):
            began = time.perf_counter()
            if page := visitor.ask(path, {"Orch-Fingerprint": fingerprint}):
                if not (found := re.search(rb'data-fingerprint="(\w+)"', page)):
                    raise Invalid(f"{path} has no fingerprint to poll with")
                fingerprint = found[1].decode()
            pause = max(POLL_SECONDS, REST * (time.perf_counter() - began) if page else 0)
            pause *= random.uniform(0.8, 1.2)

    paths = ["/dags" if at % 5 == 0 else f"/dags/{shape_of(2 + at % (size - 2), size).dag_id}" for at in range(TABS)]
    with ThreadPoolExecutor(TABS) as pool:
        tabs = pool.map(poll, paths)
        try:
            yield
        finally:
            closing.set()
        list(tabs)  # Raises what a tab has met.


def _until_drawn(page: Any, selector: str) -> None:
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")


_ROWS = (
    *(
        Row(title, "ms", (Under(1000),))
        for title in (
            "Chromium: tree of 500 tasks by 50 runs drawn",
            "Chromium: graph of {size} tasks drawn",
            "Chromium: log of {size} MB drawn",
            "Chromium: a state change shown",
            f"With {TABS} tabs: a state change shown",
        )
    ),
    Row(f"With {TABS} tabs: a task's page", "ms", (Under(100),)),
)
IN_BROWSER = Scenario("browser", measure, _ROWS, ("orch",), (1000,), (20,))
