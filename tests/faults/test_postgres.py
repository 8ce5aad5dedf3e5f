"""Freezes and outages, on a PostgreSQL server of their own."""

import contextlib
import os
import time

import pytest
import sqlalchemy as sa

from orchestrator.actions.pause import pause, unpause
from orchestrator.parsing.folders import Folders
from orchestrator.store import leadership
from orchestrator.store.leadership import Deposed
from tests.faults import cast, gates
from tests.support import postgres
from tests.support.home import Home
from tests.support.principals import admin

OUTAGE_SECONDS = float(os.environ.get("ORCH_TEST_OUTAGE_SECONDS", 0))


@pytest.fixture(scope="module")
def server():
    with postgres.Server(durable=True) as server:
        yield server


@pytest.fixture
def home(server, tmp_path, write_dags):
    with contextlib.closing(Home(tmp_path, server.new_database())) as home:
        write_dags(home, gates.SOURCE)
        yield home


@contextlib.contextmanager
def frozen_in_transaction(home, process, table, set_off):
    """Freeze it while it waits for a table that we have locked, which leaves it holding its own locks."""
    with contextlib.ExitStack() as thaw:
        with home.db.write() as tx:
            tx.exec_driver_sql(f"lock table {table} in share mode")
            set_off()
            waiting = sa.text(f"select count(*) from pg_locks where not granted and relation = '{table}'::regclass")
            home.wait_for(lambda: tx.scalar(waiting))
            thaw.enter_context(cast.frozen(process))
        yield


def test_a_frozen_leader_is_replaced_and_writes_nothing_when_it_wakes(home):
    home.configure("scheduler.task_instance_heartbeat_timeout", 1e9)  # The leader's lease is not the workers'.
    first = home.start_scheduler()
    gates.begin(home, "under_way")
    leader, standby = cast.leader(home), home.start_scheduler()
    home.wait_for(lambda: "Standing by" in home.service_log)
    pause(admin(home.db, "test"), "pair")
    gates.start(home, "pair", "half_started")
    home.open_gate("half_started")
    with frozen_in_transaction(home, leader, "task_instance", lambda: unpause(admin(home.db, "test"), "pair")):
        home.wait_for(lambda: (now := cast.leader(home)) and now.pid == standby.pid, timeout=10)
        gates.release(home, "under_way")
        gates.assert_ran_once(home, "half_started")
    home.wait_for(lambda: "Another scheduler leads now" in home.service_log)
    gates.run_through(home, "afterwards")
    for run_id in ("under_way", "half_started"):
        gates.assert_ran_once(home, run_id)
    assert cast.leader(home).pid == standby.pid
    assert first.poll() is None


def test_a_deposed_leader_can_store_neither_a_step_nor_a_parse(home):
    old, new = (leadership.candidate(home.db, 1, backfills_only=False) for _ in range(2))
    assert old.acquire() and not new.acquire()
    with home.db.write() as tx:
        tx.exec_driver_sql("update leader set heartbeat_at = heartbeat_at - interval '8 s'")
    assert new.acquire() and not old.acquire()
    with pytest.raises(Deposed), home.db.write() as tx:
        old.guard(tx)
    folder = Folders(home.db, "scheduler", old.guard)
    with contextlib.closing(folder.importer), pytest.raises(Deposed):
        folder.scan()
        home.wait_for(lambda: folder.advance() or folder.is_settled)
    old.release()
    new.release()


def test_a_worker_frozen_in_a_transaction_loses_its_locks_and_no_result(home):
    home.configure("scheduler.task_instance_heartbeat_timeout", 6)
    home.configure("logging.remote_logging", True)  # Such a worker commits every result itself.
    home.start_scheduler()
    gates.begin(home, "stalled")
    with frozen_in_transaction(home, cast.workers(home)[0], "xcom", lambda: home.open_gate("stalled")):
        with home.db.write() as tx:
            tx.exec_driver_sql("set local lock_timeout = '30s'")
            tx.exec_driver_sql("select * from task_instance for update")
        assert home.states("pair", "stalled")["gated"] == "running"
    gates.assert_ran_once(home, "stalled")


def test_a_result_that_a_frozen_scheduler_holds_is_stored_by_its_worker(home):
    home.start_scheduler()
    gates.begin(home, "offered")
    with frozen_in_transaction(home, cast.leader(home), "xcom", lambda: home.open_gate("offered")):
        home.wait_for(lambda: home.states("pair", "offered")["gated"] == "success")
    gates.assert_ran_once(home, "offered")


@contextlib.contextmanager
def outage(home, server, mode):
    server.stop(mode)
    try:
        yield
    finally:
        server.start()
        home.db.engine.dispose()


def test_an_outage_pauses_the_work_says_why_and_loses_nothing(home, server):
    scheduler = home.start_scheduler()
    gates.begin(home, "still_runs")
    for mode in ("fast", "immediate"):
        gates.begin(home, mode)
        earlier = len(home.service_log)
        with outage(home, server, mode):
            gates.release(home, mode)
            for who in ("scheduler", "worker"):
                said = f"The {who} waits for the database, and loses nothing"
                home.wait_for(lambda said=said, earlier=earlier: said in home.service_log[earlier:])
            time.sleep(OUTAGE_SECONDS)
        gates.assert_ran_once(home, mode)
        assert "The scheduler has the database back." in home.service_log[earlier:]
    gates.release(home, "still_runs")
    gates.assert_ran_once(home, "still_runs")
    assert scheduler.poll() is None
    assert "Traceback" not in home.service_log


def test_an_outage_that_outlasts_the_lease_ends_running_tries_and_keeps_results(home, server):
    home.configure("scheduler.task_instance_heartbeat_timeout", 6)
    home.start_scheduler()
    gates.begin(home, "ends_meanwhile")
    gates.begin(home, "still_runs")
    with outage(home, server, "immediate"):
        gates.release(home, "ends_meanwhile")
        home.wait_for(lambda: not cast.is_alive(*home.notes("still_runs")))
    gates.assert_ran_once(home, "ends_meanwhile")
    home.wait_for_state("pair", "gated", "failed", "still_runs")
    assert "could not reach the database" in home.log("pair", "gated", run_id="still_runs")
