"""Each fact is taken once, whoever is killed or comes between."""

import contextlib
import itertools
import os
import signal
import time
from datetime import timedelta

import pytest
import sqlalchemy as sa

from orchestrator.actions import clean
from orchestrator.clock import utcnow
from orchestrator.model.events import SlaMissed
from orchestrator.queries import totals
from orchestrator.store import exports
from orchestrator.store.database import Database
from orchestrator.store.schema import export_start
from orchestrator.telemetry.exporter import Exporter
from orchestrator.telemetry.spool import Spool
from orchestrator.telemetry.statsd import StatsD
from tests.support import collectors
from tests.support.principals import admin

DAG = """
from datetime import datetime
from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG("daily", schedule="@daily", start_date=datetime(2020, 1, 1)):
    BashOperator(task_id="works", bash_command="true")
"""


def test_a_backlog_outlasts_a_cleaning_and_is_counted_once(home):
    home.write_dag("daily", DAG)
    who = admin(home.db)
    exports.switch(home.db, True)
    home.orch("dags", "backfill", "daily", "-s", "2020-01-01", "-e", "2020-01-04")  # It has no exporter.
    home.orch("dags", "test", "daily", "2020-02-01")
    cleaning = clean.Cleaning(utcnow() + timedelta(seconds=1))
    list(clean.clean(who, cleaning))
    assert len(home.runs("daily")) == 5
    assert totals.backlog(who).seconds > 0

    with home.db.read() as tx:
        stale = exports.read(tx)
    assert [Exporter(home.db).export_batch() for _ in range(2)] == [5 + 2 * 4, 0]
    with pytest.raises(exports.Overtaken), home.db.write() as tx:
        exports.take(tx, stale, 0)

    list(clean.clean(who, cleaning))
    assert len(home.runs("daily")) < 5
    counts = {each.name: each.value for each in totals.by_dag(who)["daily"] if each.kind == "count"}
    assert counts == {"task_tries_total": 4, "run_results_total": 4}
    assert totals.backlog(who) == (0, 0, 0)
    with home.db.read() as tx:
        assert not tx.execute(sa.select(export_start)).all()
    exports.switch(home.db, False)
    assert totals.backlog(who) is None


MISSES = 300
"""They fill several packets."""


@pytest.fixture
def statsd(sqlite_home):
    with contextlib.closing(collectors.StatsdListener()) as listener:
        collectors.configure(sqlite_home, listener)
        exports.switch(sqlite_home.db, True)
        miss(sqlite_home, MISSES)
        yield listener


def miss(home, count):
    with home.db.write() as tx:
        exports.add(tx, [SlaMissed("late", "run", tuple(map(str, range(count))))])


def export_in_a_fork(home, owner, name, replacement):
    """Return its pid once it has stopped or ended."""
    if not (pid := os.fork()):
        try:
            setattr(owner, name, replacement)
            Exporter(Database(home.settings)).export_batch()
        finally:
            os._exit(0)
    os.waitpid(pid, os.WUNTRACED)
    return pid


def send_then(how, packets_before):
    def replacement(self, packets, send=StatsD.send):
        send(self, itertools.islice(packets, packets_before))
        signal.raise_signal(how)
        return send(self, packets)

    return StatsD, "send", replacement


def stage_then(how):
    return Spool, "stage", lambda *given, stage=Spool.stage: stage(*given) or signal.raise_signal(how)


def take_then(how):
    return Database, "write", contextlib.contextmanager(lambda db, write=Database.write: _commit_then(how, write(db)))


def _commit_then(how, transaction):
    with transaction as tx:
        yield tx
    signal.raise_signal(how)


def received(home, statsd):
    """Packets on loopback keep their order, so nothing is on its way once a last one has come."""
    marks = statsd.lines.count("last:1|c")
    StatsD(home.settings.metrics).send([b"last:1|c"])
    home.wait_for(lambda: statsd.lines.count("last:1|c") > marks)
    return sum(statsd.values()["airflow.sla_missed"])


MOMENTS = {
    "before its commit": stage_then,
    "after its commit": take_then,
    "between two packets": lambda how: send_then(how, 2),
    "after its last packet": lambda how: send_then(how, MISSES),
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_statsd_hears_everything_once_though_the_exporter_is_killed(sqlite_home, statsd, moment):
    export_in_a_fork(sqlite_home, *MOMENTS[moment](signal.SIGKILL))
    miss(sqlite_home, 1)
    Exporter(sqlite_home.db).export_batch()
    assert received(sqlite_home, statsd) == MISSES + 1
    assert totals.backlog(admin(sqlite_home.db)).unconfirmed == 0


@pytest.mark.parametrize("fate", [signal.SIGCONT, signal.SIGKILL], ids=["woken", "killed"])
@pytest.mark.parametrize("moment", MOMENTS)
def test_statsd_hears_everything_once_though_a_frozen_exporter_is_overtaken(sqlite_home, statsd, moment, fate):
    frozen = export_in_a_fork(sqlite_home, *MOMENTS[moment](signal.SIGSTOP))
    try:
        miss(sqlite_home, 1)
        Exporter(sqlite_home.db).export_batch()
    finally:
        os.kill(frozen, fate)
        os.waitpid(frozen, 0)
    Exporter(sqlite_home.db).export_batch()
    assert received(sqlite_home, statsd) == MISSES + 1
    assert totals.backlog(admin(sqlite_home.db)).unconfirmed == 0


def test_a_batch_from_before_the_machine_started_is_owned_up_to_and_not_sent(sqlite_home, statsd):
    export_in_a_fork(sqlite_home, *take_then(signal.SIGKILL))
    [spooled] = (sqlite_home.settings.run_folder / "statsd").iterdir()
    os.utime(spooled, (0, time.time() - time.monotonic() - 60))
    miss(sqlite_home, 1)
    Exporter(sqlite_home.db).export_batch()
    assert received(sqlite_home, statsd) == 1
    assert totals.backlog(admin(sqlite_home.db)).unconfirmed == MISSES
