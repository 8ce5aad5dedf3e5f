"""Brief tries reach a reused process in batches. Whatever one of them does, its neighbours run once and apart."""

import os
import re
from collections import Counter

import pytest

ITEMS = 700
SOURCE = """
import os, subprocess, sys, threading, time
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.utils.log.secrets_masker import mask_secret
from orchestrator.runtime import reuse
from probe import HOME, note, wait_at

reuse.BRIEF_SECONDS, reuse.STREAK = 60, 1  # A busy machine must not keep batches from forming.
PUSHES = "from orchestrator.sdk.rpc import server; import airflow; server().push_xcom('pushed', '{}')"

ACTS = {
    "crashes": lambda n: (sys.stdout.flush(), os._exit(3)),
    "raises": lambda n: 1 / 0,
    "waits": lambda n: wait_at("others"),
    "is_cleared": lambda n: wait_at("never"),
    "asks": lambda n: print("read", Variable.get("api_password")),
    "hides": lambda n: (mask_secret("late-secret"), print("printed late-secret")),
    "floods": lambda n: print("x" * 300_000),
    "leaves": lambda n: threading.Thread(target=time.sleep, args=[600], daemon=True).start(),
    "starts": lambda n: subprocess.run([sys.executable, "-c", PUSHES.format(n)], check=True),
}

def is_inside_a_batch():
    frame = sys._getframe()
    while not isinstance(process := frame.f_locals.get("self"), reuse.ReusedProcess):
        frame = frame.f_back
    batch = process._batch
    is_later = batch and batch is getattr(process, "last_batch", None)
    process.last_batch = batch
    return is_later and batch.followers

def is_first_to(name):
    try:
        os.close(os.open(f"{HOME}/{name}.taken", os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True

with DAG("batched", schedule="@once", start_date=datetime(2024, 1, 1)):
    @task(executor_config={"reuse_process": True}, retries=1, retry_delay=timedelta(0))
    def item(n, ti=None):
        note("ran", n)
        print(f"<{n}>", end="")
        if is_inside_a_batch() and ti.try_number == 1 and (name := next(filter(is_first_to, ACTS), None)):
            note(name, n)
            ACTS[name](n)
        return n

    task(lambda values: list(values), task_id="gathers")(item.expand(n=list(range(%d))))
"""
ACTS = ("crashes", "raises", "waits", "is_cleared", "asks", "hides", "floods", "leaves", "starts")


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    site = home.write("site/sitecustomize.py", "import os\nos.cpu_count = lambda: 2")
    home.env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(site.parent), home.env.get("PYTHONPATH"))))
    home.write_dag("batched", SOURCE % ITEMS)
    home.cli("variables", "set", "api_password", "open-sesame")
    home.start_scheduler()
    home.wait_for(lambda: len(set(home.notes("ran"))) == ITEMS, timeout=180)  # None is stuck behind those that wait.
    home.item_that = {name: n for name in ACTS for n in home.notes(name)}
    assert set(home.item_that) == set(ACTS)
    home.cli("tasks", "clear", "batched", "-t", "item", "--map-index", home.item_that["is_cleared"], "-y")
    home.open_gate("others")
    assert home.finished_runs("batched")[0].state == "success"
    return home


def log_of(home, act, try_number=1):
    return home.log("batched", f"item[{home.item_that[act]}]", try_number)


def test_only_the_try_that_fails_or_is_cleared_runs_again(home):
    again = {home.item_that[name]: 2 for name in ("crashes", "raises", "is_cleared")}
    assert {n: count for n, count in Counter(home.notes("ran")).items() if count != 1} == again
    tries = {each.map_index: each.try_number for each in home.instances("batched").values() if each.try_number != 1}
    assert tries == again
    assert home.xcom("batched", "gathers") == list(range(ITEMS))
    assert "exited with code 3" in log_of(home, "crashes") and "ZeroDivisionError" in log_of(home, "raises")


def test_each_log_has_its_own_output_and_nothing_else(home):
    logs = list((home.path / "logs").glob("batched/*/item*"))
    assert len(logs) == ITEMS + 3
    for log in logs:
        assert re.findall(r"<(\d+)>", log.read_text()) == re.findall(r"\[(\d+)\]", log.name)
    assert "x" * 300_000 in log_of(home, "floods")


def test_secrets_are_masked_and_calls_count_for_their_own_try(home):
    assert "read ***" in log_of(home, "asks") and "printed ***" in log_of(home, "hides")
    with home.db.read() as tx:
        rows = "xcom JOIN task_instance i ON i.id = instance_pk WHERE key = 'pushed'"
        pushed = tx.exec_driver_sql(f"SELECT map_index, value FROM {rows}").all()
    assert pushed == [(home.item_that["starts"], str(home.item_that["starts"]))]
