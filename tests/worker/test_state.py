"""Task and asset state, as tasks, triggers and commands meet it."""

import json
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa

from orchestrator.errors import UserError
from orchestrator.model.spec import AssetRef
from orchestrator.model.stored_state import StateScope
from orchestrator.store import schema
from orchestrator.worker.backend import state
from orchestrator.worker.backend.state import TriggerCalls

pytestmark = pytest.mark.smoke

RUN = "scheduled__2024-01-01T00:00:00+00:00"
SOURCE = (Path(__file__).parent / "dags" / "stateful.py").read_text()


def of_task(dag_id, task_id, run_id=RUN):
    return "--task", dag_id, run_id, task_id


def listed(home, *store):
    return {row["key"]: row["value"] for row in home.cli.json("state-store", "list", *store)}


def count(home, table):
    with home.db.read() as tx:
        return tx.scalar(sa.select(sa.func.count()).select_from(table))


@pytest.fixture(scope="module")
def busy(module_home):
    module_home.env["AIRFLOW_VAR_API_SECRET"] = "hunter22"
    module_home.write_dag("stateful", SOURCE)
    module_home.start_scheduler()
    for dag_id in ("lasting", "assets", "jobs"):
        assert module_home.finished_runs(dag_id)[0].state == "success", module_home.states(dag_id)
    return module_home


def test_each_instance_keeps_its_own_through_a_kill_a_retry_a_mark_and_a_clear(busy):
    first, second = ((*of_task("lasting", "counts"), "--map-index", index) for index in (0, 1))
    assert [listed(busy, *first)["sum"], listed(busy, *second)["sum"]] == [2, 20]
    busy.wait_for(lambda: "callbacks" in listed(busy, *second) or "is dropped" in busy.log("lasting", "counts[1]", 1))
    busy.cli("tasks", "mark", "lasting", "failed", "--run-id", RUN, "-t", "counts", "--yes")
    busy.cli("state-store", "set", "sum", "100", "--json", *second)
    busy.cli("tasks", "clear", "lasting", "-t", "counts", "--yes")
    busy.finished_runs("lasting")
    assert [listed(busy, *first)["sum"], listed(busy, *second)["sum"]] == [3, 110]


def test_it_lasts_through_a_deferral_whose_trigger_can_write_an_asset(busy):
    assert busy.xcom("lasting", "defers") == ("before", True)


def test_a_key_expires_only_in_a_clean_up_and_its_secrets_are_masked(busy):
    assert busy.xcom("lasting", "awaits") == ["none", [0], False, "none"]
    assert busy.cli("state-store", "clean", "--dry-run").stdout == "Would delete 1 expired key.\n"
    assert busy.cli("state-store", "clean").stdout == "Deleted 1 expired key.\n"
    kept, login = busy.cli.json("state-store", "list", *of_task("lasting", "awaits"))
    assert (kept["key"], kept["expires_at"], login["value"]) == ("kept", None, {"as": "***", "password": "***"})
    assert timedelta(29) < datetime.fromisoformat(login["expires_at"]) - datetime.now(UTC) < timedelta(30)


def test_what_cannot_be_stored_is_refused_with_its_cause(busy):
    causes = ("None cannot", "A tuple", "keys are texts", "nan", "A datetime", "the limit is 8 MB")
    for cause, error in zip(causes, busy.notes("bad values")[0], strict=True):
        assert error.startswith("ValueError") and cause in error
    assert all("1 to 512 characters" in error for error in busy.notes("bad keys")[0])
    assert "Only a task and its own callbacks" in busy.notes("other's")[0]
    assert busy.xcom("lasting", "refused") == (100_001, False)
    assert "more than [state_store] max_value_storage_bytes" in busy.log("lasting", "refused")
    assert "is 65,535" in busy.cli.error("state-store", "set", "key", "x" * 70_000, "--asset", "orders")
    assert "no asset 'nowhere'" in busy.cli.error("state-store", "list", "--asset", "nowhere")
    assert "no task instance" in busy.cli.error("state-store", "set", "key", "x", *of_task("lasting", "counts"))


def test_every_way_to_name_an_asset_leads_to_one_state(busy):
    assert [busy.xcom("assets", task) for task in ("by_name", "by_uri", "by_alias")] == ["monday"] * 3
    assert listed(busy, "--asset", "orders") == listed(busy, "--asset", "s3://lake/orders") == {"watermark": "monday"}
    ambiguous, foreign = busy.notes("unclear")[0]
    assert "has 2 assets" in ambiguous and foreign.startswith("KeyError")


def test_a_try_that_was_cleared_can_write_no_more(busy):
    busy.wait_for(lambda: busy.notes("to be cleared"))
    busy.cli("tasks", "clear", "stopped", "--yes")
    busy.finished_runs("stopped")
    assert ["has been cleared" in error for error in busy.notes("late")[0]] == [True, True]
    assert busy.xcom("stopped", "cleared") == ("early", None)


@pytest.mark.parametrize(
    ("task", "submissions", "result"),
    [("running", 1, "polled"), ("done", 1, "result"), ("lost", 2, "result"), ("volatile", 2, "result")],
)
def test_a_retry_after_a_kill_picks_up_the_job(busy, task, submissions, result):
    assert (len(busy.notes(f"submitted {task}")), busy.xcom("jobs", task)) == (submissions, result)


def test_a_trigger_writes_only_after_its_events_and_only_while_it_holds_its_job(busy, monkeypatch):
    monkeypatch.setattr(state, "EVENT_PATIENCE", 0)
    stored, scope = threading.Event(), StateScope(asset=AssetRef("refunds"), trigger_id=10**6)
    calls = TriggerCalls(busy.db, "worker", stored)
    with pytest.raises(UserError, match="have yet to be stored"):
        calls.set_state(scope, "position", "1", None)
    stored.set()
    with pytest.raises(UserError, match="has been cancelled"):
        calls.set_state(scope, "position", "1", None)
    assert calls.get_state(scope, "position") is None


WATCHED = """
    import asyncio, os
    from airflow.sdk import DAG, Asset, AssetWatcher, task
    from airflow.triggers.base import BaseEventTrigger, TriggerEvent

    class Counts(BaseEventTrigger):
        def serialize(self):
            return f"{__name__}.Counts", {}

        async def run(self):
            for n in range(await self.asset_state_store.aget("next", 0), 4):
                yield TriggerEvent(n)
                self.asset_state_store.set("next", n + 1)
                if n == 1:
                    os.kill(os.getpid(), 9)
            await asyncio.Event().wait()

    with DAG("watched", schedule=[Asset("queue", watchers=[AssetWatcher("counts", Counts())])]):
        task(lambda: None, task_id="consume")()
"""


def test_a_watcher_that_is_killed_goes_on_from_its_position_and_loses_no_event(busy):
    busy.write_dag("watched", WATCHED)
    busy.finished_runs("watched")
    busy.wait_for(lambda: listed(busy, "--asset", "queue") == {"next": 4})
    with busy.db.read() as tx:
        extras = tx.scalars(sa.select(schema.asset_event.c.extra).filter_by(name="queue")).all()
    assert sorted(json.loads(extra)["payload"] for extra in extras) == [0, 1, 2, 3]


COUNTER = """
    from airflow.sdk import DAG, Asset, task

    with DAG("counter", schedule=None):
        @task(inlets=[Asset("total")], on_failure_callback=lambda context: context["task_state_store"].delete("spare"))
        def add(task_state_store, asset_state_store, params):
            task_state_store.set("added", 1)
            task_state_store.set("gone", 1)
            task_state_store.delete("gone")
            asset_state_store.set("sum", asset_state_store.get("sum", 0) + task_state_store.get("added"))
            print("The sum is", asset_state_store.get("sum"), task_state_store.get("gone"))
            if params.get("fails"):
                task_state_store.set("spare", 1)
                raise ValueError
        add()
"""


def test_a_test_run_stores_state_which_goes_with_its_run_or_is_cleaned_once_nothing_uses_it(home):
    home.write_dag("counter", COUNTER)
    home.orch("dags", "test", "counter", "2024-01-01")
    assert "The sum is 2 None" in home.orch("tasks", "test", "counter", "add", "2024-01-02").stdout
    assert listed(home, *of_task("counter", "add", home.runs("counter")[0].run_id)) == {"added": 1}
    cleaning = ("db", "clean", "--clean-before-timestamp", "2999-01-01", "--yes", "--skip-archive")
    home.cli(*cleaning, "--tables", "task_state_store,asset_state_store")
    assert (count(home, schema.task_state), listed(home, "--asset", "total")) == (1, {"sum": 1})

    (home.dags / "counter.py").unlink()
    home.cli("dags", "delete", "counter", "--yes")
    assert (count(home, schema.task_state), count(home, schema.asset_state)) == (0, 1)
    assert "1 from asset_state" in home.cli(*cleaning).stdout


BACKEND = """
    import json, os, pathlib, shutil
    from airflow.sdk.state import BaseStoreBackend, TaskScope

    class Files(BaseStoreBackend):
        def folder(self, scope):
            name = scope.run_id[:18] if isinstance(scope, TaskScope) else scope.name
            return pathlib.Path(os.environ["ORCH_HOME"], "values", name)

        def get(self, scope, key):
            return (self.folder(scope) / key).read_text()

        def set(self, scope, key, value):
            self.folder(scope).mkdir(parents=True, exist_ok=True)
            (self.folder(scope) / key).write_text(value)

        def delete(self, scope, key):
            (self.folder(scope) / key).unlink()

        def clear(self, scope):
            shutil.rmtree(self.folder(scope))

        def serialize_task_state_store_to_ref(self, *, value, key, scope):
            self.set(scope, key, json.dumps(value))
            return str(self.folder(scope) / key)

        def deserialize_task_state_store_from_ref(self, stored):
            return json.loads(pathlib.Path(stored).read_text())
"""


def test_a_backend_holds_the_values_and_success_can_clear_them(home):
    home.write_dag("counter", COUNTER)
    home.write("plugins/files.py", BACKEND)
    home.configure("workers.state_store_backend", "files.Files")
    home.configure("state_store.clear_on_success", True)
    home.orch("dags", "test", "counter", "2024-01-01")
    assert (
        "The sum is 2" in home.orch("dags", "test", "counter", "2024-01-02", "-c", '{"fails": 1}', check=False).stdout
    )

    [left] = home.path.glob("values/*/*")
    failed = home.runs("counter")[1].run_id
    assert listed(home, *of_task("counter", "add", failed)) == {"added": {"__airflow_state_ref__": str(left)}}
    assert count(home, schema.task_state) == 1
    home.cli("tasks", "mark", "counter", "success", "--run-id", failed, "-t", "add", "--yes")
    assert count(home, schema.task_state) == 0


def test_a_backend_for_the_servers_is_refused_by_name(sqlite_home):
    sqlite_home.configure("state_store.backend", "acme.Backend")
    assert "[state_store] backend, set by" in sqlite_home.orch("scheduler", check=False).stderr
