"""What must be the same on every database, whatever its own defaults are."""

import contextlib
import json
import select
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from orchestrator.errors import UserError
from orchestrator.store import audit, inbox, leadership, schema, setup, vendors
from orchestrator.store.database import Database, DatabaseUnavailable
from orchestrator.store.leadership import Deposed
from orchestrator.store.named import variables
from tests.support import mariadb
from tests.support.databases import CHOSEN, layout, on_servers
from tests.support.home import Home
from tests.support.in_flight import WAITS_AT_GATE

LARGE_XCOMS = """
from airflow.sdk import DAG, task

with DAG("large"):
    task(lambda: "x" * 5_000_000, task_id="fits")()
    task(lambda: "x" * 20_000_000, task_id="returned")()
    task(lambda ti=None: ti.xcom_push("k", '"' * 5_000_000), task_id="pushed")()
"""


def test_ids_text_and_times_come_back_exactly(home):
    keys = ["key", "KEY", "kéy", "key ", "🙂", "🙃", "𠀋" * 250]
    text, moment = "🗼%s\\'" * 100_000, datetime(2040, 2, 29, 23, 59, 59, 999_999, UTC)
    with home.db.write() as tx:
        variables.put_all(tx, home.db.cipher, [variables.Variable(key, key, text) for key in keys])
        tx.execute(sa.insert(schema.audit_log), {"at": moment, "actor": "me", "event": "e"})
    with home.db.read() as tx:
        assert [variables.get(tx, home.db.cipher, key) for key in keys] == keys
        assert set(variables.descriptions(tx).values()) == {text}
        assert tx.scalar(sa.select(schema.audit_log.c.at)) == moment


def test_a_dag_with_the_longest_id_can_act(home):
    with home.db.write() as tx:
        audit.record(tx, f"DAG {'d' * 250}", "trigger")
        assert tx.scalar(sa.select(schema.audit_log.c.actor)) == f"DAG {'d' * 246}"


def test_updates_count_matches_and_a_broken_rule_is_no_outage(home):
    with home.db.write() as tx:
        assert tx.execute(sa.update(schema.pool).values(slots=128)).rowcount == 1
    with pytest.raises(sa.exc.IntegrityError), home.db.write() as tx:
        tx.execute(sa.insert(schema.leader), {"id": 2})


def test_a_reader_sees_what_is_committed_meanwhile_and_the_leader_is_woken(home):
    lead = leadership.candidate(home.db, 1, backfills_only=False)
    assert lead.acquire()
    with home.db.read() as reader:
        assert inbox.is_empty(reader)
        with home.db.write() as tx:
            inbox.post(tx, "pools")
        assert not inbox.is_empty(reader)
    assert select.select([lead.bell()], [], [], 60)[0]
    assert lead.tend()
    lead.release()


def test_many_may_create_the_database_at_once_and_take_turns_in_it(home):
    def add_slot(_):
        db = setup.open_database(home.settings)
        with db.write() as tx:
            vendors.of(tx).take_turn(tx, "test")
            tx.execute(sa.update(schema.pool).values(slots=tx.scalar(sa.select(schema.pool.c.slots)) + 1))
        return db  # Still open, so that a lock which outlived its transaction would be met.

    with ThreadPoolExecutor(4) as threads:
        for db in list(threads.map(add_slot, range(8))):
            db.close()
    assert home.cli.json("pools", "list")[0]["slots"] == 136


def test_a_creation_that_is_cut_short_is_finished_later(home):
    whole = layout(home.db)
    home.cli("db", "reset", "--yes", "--skip-init")
    db = Database(home.settings)

    @sa.event.listens_for(db.engine, "before_cursor_execute")
    def die(connection, cursor, statement, *_):
        if statement.startswith("CREATE INDEX ix_dag_run"):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        setup.create(db, None)
    db.close()
    home.cli("db", "check")
    assert layout(home.db) == whole


@on_servers
def test_a_leader_that_freezes_in_a_step_is_replaced_and_can_write_nothing(home, monkeypatch):
    monkeypatch.setattr(leadership, "LEASE_SECONDS", 3600)
    monkeypatch.setattr(leadership, "IDLE_TRANSACTION_SECONDS", 1)
    first, second = (leadership.candidate(home.db, number, backfills_only=False) for number in (1, 2))
    assert first.acquire()
    assert not second.acquire()
    with pytest.raises(DatabaseUnavailable), home.db.write() as tx:
        first.guard(tx)
        inbox.post(tx, "pools")
        monkeypatch.setattr(leadership, "LEASE_SECONDS", 0)
        home.wait_for(second.acquire)
    with pytest.raises(Deposed), home.db.write() as tx:
        assert inbox.is_empty(tx)
        first.guard(tx)

    monkeypatch.setattr(leadership, "LEASE_SECONDS", 3600)
    assert leadership.current(home.db).parallelism == 2
    second.release()
    home.wait_for(first.acquire)
    first.release()


def as_administrator(home, statement):
    db = Database(home.settings)
    with db.read().execution_options(isolation_level="AUTOCOMMIT") as session:
        session.exec_driver_sql(statement)
    db.close()


def add_note(db):
    with db.write() as tx:
        inbox.post(tx, "pools")


@on_servers
def test_a_session_that_is_read_only_is_given_up(home):
    with home.db.read() as tx:
        is_mysql = tx.dialect.name == "mysql"
        tx.exec_driver_sql(f"set session {'' if is_mysql else 'characteristics as '}transaction read only")
        tx.commit()
    with pytest.raises(DatabaseUnavailable):
        add_note(home.db)
    add_note(home.db)


@on_servers
def test_a_connection_that_the_server_has_dropped_fails_no_request(home):
    with home.db.read() as tx:
        is_mysql = tx.dialect.name == "mysql"
        session = tx.scalar(sa.text("select connection_id()" if is_mysql else "select pg_backend_pid()"))
        link = tx.connection.driver_connection
    as_administrator(home, f"kill {session}" if is_mysql else f"select pg_terminate_backend({session})")
    assert select.select([link._sock if is_mysql else link], [], [], 60)[0]
    add_note(home.db)


@on_servers
def test_a_step_that_outlasts_the_lease_renews_it(home, monkeypatch):
    first, second = (leadership.candidate(home.db, number, backfills_only=False) for number in (1, 2))
    assert first.acquire()
    monkeypatch.setattr(leadership, "RENEWAL_SECONDS", 0)
    monkeypatch.setattr(leadership, "IDLE_TRANSACTION_SECONDS", 120)
    as_administrator(home, "update leader set heartbeat_at = heartbeat_at - interval '1' hour")
    with ThreadPoolExecutor(1) as threads:
        with home.db.write() as tx:
            first.guard(tx)
            has_taken_over = threads.submit(second.acquire)
            if tx.dialect.name == "mysql":
                has_taken_over.result()
            else:
                home.wait_for(lambda: tx.scalar(sa.text("select count(*) from pg_locks where not granted")))
            first.prolong(tx)
        assert not has_taken_over.result()
    assert not second.acquire()
    first.release()
    second.release()


@on_servers
def test_a_leader_that_must_poll_hears_at_once_of_a_note_from_its_own_home(home, monkeypatch):
    monkeypatch.setattr(leadership, "SHORTEST_PAUSE", 3600)
    monkeypatch.setattr(leadership, "LONGEST_PAUSE", 3600)
    lookout = leadership._Lookout(home.db)

    def has_rung():
        add_note(home.db)
        return select.select([lookout.bell], [], [], 0)[0]

    home.wait_for(has_rung)
    lookout.close()
    add_note(home.db)  # This ends its pause, and so its thread.


def test_postgres_in_sql_ascii_keeps_any_text(postgres_server, tmp_path):
    url = postgres_server.new_database("template0 encoding 'SQL_ASCII'")
    with contextlib.closing(Home(tmp_path, url)) as home:
        home.write_dag("greeting", "from airflow.sdk import DAG\nwith DAG('greeting', tags=['東京']): pass  # Grüße")
        assert [dag["dag_id"] for dag in home.json("dags", "list")] == ["greeting"]
        home.cli("dags", "trigger", "greeting", "--conf", json.dumps({"a": "東" * 300}, ensure_ascii=False))
        with home.db.read() as tx:
            assert tx.scalar(sa.select(schema.dag_run.c.conf)).isascii()  # Sorting cuts it, here by bytes.
        key = "🗼 Grüße"
        home.cli("variables", "set", key, "1")
        assert [each["key"] for each in home.cli.json("variables", "list")] == [key]


def test_nobody_can_commit_during_a_checkpoint_of_a_sqlite_that_would_corrupt_the_file(sqlite_home, monkeypatch):
    for module in ("database", "vendors.sqlite"):
        monkeypatch.setattr(f"orchestrator.store.{module}.HAS_WAL_RESET_BUG", True)
    db, sizes, refusals = sqlite_home.db, [], []

    @sa.event.listens_for(db.engine, "before_cursor_execute")
    def try_to_write(connection, cursor, statement, *_):
        if "wal_checkpoint" in statement:
            with contextlib.closing(sqlite3.connect(db.engine.url.database, timeout=0)) as other:
                with pytest.raises(sqlite3.OperationalError, match="locked") as refusal:
                    other.execute("begin immediate")
                refusals.append(refusal)

    for number in range(20):
        with db.write() as tx:
            assert tx.exec_driver_sql("pragma wal_autocheckpoint").scalar() == 0
            tx.exec_driver_sql(f"create table large_{number} as select zeroblob(1 << 20)")
        sizes.append(db.beside_file("wal").stat().st_size)
    assert 3 <= len(refusals) <= 6
    assert max(sizes) < 6 << 20


def test_a_sqlite_that_is_too_old_is_refused(sqlite_home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UserError, match=r"orch needs 3\.35 or later"):
        setup.open_database(sqlite_home.settings)


if "mariadb" in CHOSEN:

    @pytest.mark.parametrize("home", ["mariadb"], indirect=True)
    def test_an_xcom_that_the_server_would_hang_up_on_fails_its_task(home):
        home.write_dag("large", LARGE_XCOMS)
        home.start_scheduler()
        home.cli("dags", "trigger", "large")
        home.finished_runs("large")
        assert home.states("large") == {"fits": "success", "returned": "failed", "pushed": "failed"}
        assert "max_allowed_packet" in home.orch("why", "large", "returned").stdout
        assert "max_allowed_packet" in home.log("large", "pushed")

    @pytest.mark.parametrize("server", [mariadb.Server], ids=["mariadb"])
    def test_a_try_outlives_its_scheduler_and_a_crash_of_the_server(server, tmp_path):
        with server() as database, contextlib.closing(Home(tmp_path, database.new_database())) as home:
            home.write_dag("slow", WAITS_AT_GATE)
            first = home.start_scheduler()
            home.cli("dags", "trigger", "slow")
            home.wait_for(lambda: home.notes("started"))
            standby = home.start_scheduler()
            home.wait_for(lambda: "Standing by" in home.service_log)
            first.kill()
            home.wait_for(lambda: getattr(leadership.current(home.db), "pid", None) == standby.pid)

            database.stop("immediate")
            home.open_gate("go")
            home.wait_for(lambda: "The worker waits for the database" in home.service_log)
            database.start()
            home.db.close()
            assert home.finished_runs("slow")[0].state == "success"
            assert (len(home.notes("started")), "Traceback" in home.service_log) == (1, False)
