import os
import pickle
import re
import sqlite3
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from orchestrator import config
from orchestrator.queries.overview.columns import KeptColumns
from orchestrator.queries.overview.period import Period
from orchestrator.store import dags, leadership, schema
from orchestrator.store.named import connections, pools, variables
from orchestrator.switching.airflow_import import runs
from orchestrator.switching.airflow_import.home import AirflowHome
from orchestrator.switching.airflow_import.source import open_source
from orchestrator.switching.airflow_import.takeover import Takeover
from tests.support.principals import admin
from tests.switching.airflow import Airflow, day, run_id, typed

DAILY = f"""
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from probe import note

COLOUR = Variable.get("colour")

START, END = map(datetime.fromisoformat, ["{day(-7).isoformat()}", "{day(-3).isoformat()}"])

with DAG("daily", start_date=START, end_date=END, schedule="@daily", catchup=True):

    @task(depends_on_past=True, retries=1, retry_delay=timedelta(0))
    def load(ds=None):
        note("ran", f"load {{ds}}")
        return ("new", COLOUR)

    @task
    def use(loaded, ds=None, ti=None):
        note("ran", f"use {{ds}} {{loaded!r}} try {{ti.try_number}} of {{ti.max_tries + 1}}")

    use(load())
"""

SHAPES = """
from dataclasses import dataclass
from datetime import datetime
from airflow import DAG, Dataset
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator
from probe import note

@dataclass
class Point:
    x: int

def noting(name, **options):
    return task(task_id=name, **options)(lambda: note("shapes", name))()

with DAG("shapes", schedule=None):
    @task
    def items(): note("shapes", "items")
    @task
    def each(item):
        note("shapes", f"each {item}")
        return item
    @task
    def again(item): note("shapes", f"again {item}")
    @task.branch
    def pick(): note("shapes", "pick")

    again.expand(item=each.expand(item=items()))
    pick() >> [noting("chosen"), noting("other")]
    noting("retried", retries=1)

a, b = Dataset("s3://x/a"), Dataset("s3://x/b")
with DAG("makes_b", schedule=None):
    EmptyOperator(task_id="t", outlets=[b])
with DAG("needs_both", schedule=[a, b]):
    @task
    def t(triggering_dataset_events=None):
        note("events", {uri: [e.extra for e in events] for uri, events in triggering_dataset_events.items()})
    t()
with DAG("stuck", schedule=None):
    noting("submit")
"""


def date(offset):
    return day(offset).date().isoformat()


def ran_daily(airflow):
    """Two days are done, and the third was half done when Airflow was stopped."""
    airflow.write("dags/daily.py", DAILY)
    airflow.dag("daily", next_dagrun=day(-4))
    airflow.add("variable", key="colour", val=airflow.encrypt("blue"), is_encrypted=True)
    for offset in (-7, -6, -5):
        airflow.run("daily", offset, "running" if offset == -5 else "success", conf={"day": offset})
        old = {"return_value": typed("builtins.tuple", ["old", offset])}
        airflow.instance("daily", offset, "load", try_number=2 if offset == -7 else 1, max_tries=1, xcoms=old)
        airflow.instance("daily", offset, "use", "running" if offset == -5 else "success", max_tries=0)
    return airflow


def status(home, dag_id):
    with home.db.read() as tx:
        return dags.get(tx, dag_id)


@pytest.fixture
def airflow(tmp_path):
    return Airflow(tmp_path / "airflow", "2.11")


@pytest.fixture
def source_url(request):
    return None if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_server").new_database()


@pytest.mark.parametrize(
    ("era", "source_url"), [("2.1", "sqlite"), ("2.11", "mariadb"), ("3", "postgres")], indirect=["source_url"]
)
def test_orch_runs_exactly_what_airflow_had_not(sqlite_home, tmp_path, era, source_url):
    home, airflow = sqlite_home, ran_daily(Airflow(tmp_path / "airflow", era, source_url))
    airflow.log("daily", -7, "load", 1, "the first try")
    airflow.instance("daily", -7, "dropped_since")
    secrets = {"password": airflow.encrypt("p@ss"), "is_encrypted": True, "extra": '{"a": 1}'}
    airflow.add("connection", conn_id="wh", conn_type="postgres", port=5, **secrets)
    airflow.add("slot_pool", pool="default_pool", slots=7)
    airflow.add("ab_user", username="ada", active=False)
    airflow.dag("gone", is_paused=True)
    airflow.run("gone", -9, "failed")
    airflow.instance("gone", -9, "t", "failed")
    before = airflow.files()

    said = home.orch("import-airflow", airflow.path).stdout
    assert "2 DAGs, 1 variable, 1 connection, 1 pool, 4 runs, 8 task instances, 3 XComs, 1 log." in said
    assert f"will run again:\n    daily.use in {run_id(-5)}" in said
    assert ("Users of an auth manager that is not in use" if era == "3" else "not active:\n    ada") in said
    assert airflow.files() == before
    assert (home.settings.core.dag_dialect, home.settings.dags_folder) == (era[0], airflow.path / "dags")
    with home.db.read() as tx:
        connection = connections.get(tx, home.db.cipher, "wh")
        assert (connection.password, connection.extra, connection.port) == ("p@ss", '{"a": 1}', 5)
        assert pools.load(tx)["default_pool"].slots == 7
    assert "the first try\n" in home.log("daily", "load", 1, run_id(-7))
    assert "timestamp" not in home.log("daily", "load", 1, run_id(-7))
    assert home.states("daily", run_id(-7)) == {"load": "success", "use": "success", "dropped_since": "success"}
    assert (home.states("gone"), status(home, "gone").is_paused) == ({"t": "failed"}, True)
    first = home.runs("daily")[0]
    assert (first.logical_date, first.data_interval_end, first.conf) == (day(-7), day(-7 + (era != "3")), '{"day":-7}')

    scheduler = home.start_scheduler()
    assert [run.state for run in home.finished_runs("daily", 5)] == ["success"] * 5
    assert sorted(home.notes("ran")) == [
        f"load {date(-4)}",
        f"load {date(-3)}",
        f"use {date(-5)} ('old', -5) try 2 of 2",
        f"use {date(-4)} ('new', 'blue') try 1 of 1",
        f"use {date(-3)} ('new', 'blue') try 1 of 1",
    ]

    assert "scheduler is running" in home.cli.error("import-airflow", airflow.path)
    scheduler.terminate()
    home.wait_for(lambda: leadership.current(home.db) is None)
    assert "Imported nothing new." in home.cli("import-airflow", airflow.path).stdout
    assert [run.state for run in home.runs("daily")] == ["success"] * 5
    assert status(home, "daily").last_tick.start == day(-3)


def test_unfinished_work_goes_on_from_where_it_stood(home, tmp_path):
    era = "3" if home.db.is_sqlite else "2.11"  # Each of both, without running every pair.
    airflow = Airflow(tmp_path / "airflow", era)
    for dag_id in ("shapes", "makes_b", "needs_both", "stuck"):
        airflow.dag(dag_id)
    run = airflow.run("shapes", -2, "running", run_type="manual")
    airflow.add("dag_run_note", dag_run_id=run, content="by hand")
    points = [typed(f"unusual_prefix_{'0' * 40}_shapes.Point", {"x": x}, 0) for x in (1, 2)]
    items = airflow.instance("shapes", -2, "items", xcoms={"return_value": points}, try_number=2)
    airflow.add("task_map", length=2, **items)
    airflow.add("task_instance_history", state="failed", try_number=1, start_date=day(-3), **items)
    airflow.add("task_instance_note", ti_id="shapes.-2.items.-1", content="flaky", **items)
    airflow.add("rendered_task_instance_fields", rendered_fields={"op_args": []}, **items)
    airflow.instance("shapes", -2, "each", map_index=0, xcoms={"return_value": 0.12345678901234568})
    airflow.instance("shapes", -2, "each", "queued", map_index=1, try_number=1)
    airflow.instance("shapes", -2, "pick", xcoms={"skipmixin_key": {"skipped": ["other"]}})
    airflow.instance("shapes", -2, "retried", "up_for_retry", max_tries=1)
    airflow.run("stuck", -2, "running", run_type="manual")
    airflow.instance("stuck", -2, "submit", "deferred", operator="BatchOperator")
    airflow.add("asset", id=1, uri="s3://x/a", name="s3://x/a")
    for number in (1, 2, 3):
        airflow.add("asset_event", id=number, asset_id=1, extra={"n": number}, timestamp=day(number - 9))
    airflow.add("dagrun_asset_event", dag_run_id=airflow.run("needs_both", -8, run_type="asset_triggered"), event_id=1)
    airflow.add("asset_dag_run_queue", asset_id=1, target_dag_id="needs_both", created_at=day(-7))

    # The file comes only after the import, which must not have needed it.
    for _ in range(2):
        said = home.cli("import-airflow", airflow.path).stdout
    assert "DAGs that no file defines" in said
    assert f"mark the task or let it run again, then unpause:\n    stuck.submit in {run_id(-2)}" in said
    airflow.write("dags/shapes.py", SHAPES)
    home.cli("dags", "trigger", "makes_b")
    home.start_scheduler()

    (run,) = home.finished_runs("shapes")
    assert (run.state, run.note) == ("success", "by hand")
    assert sorted(home.notes("shapes")) == [
        "again 0.12345678901234568",
        "again Point(x=2)",
        "chosen",
        "each Point(x=2)",
        "retried",
    ]
    tries = {name: instance.try_number for name, instance in home.instances("shapes").items()}
    assert (tries["each[1]"], tries["retried"], home.states("shapes")["other"]) == (1, 2, "skipped")
    with home.db.read() as tx:
        of_items = sa.select(schema.task_try.c["state", "rendered"], schema.task_instance.c.note).join(
            schema.task_instance
        )
        stored = tx.execute(of_items.where(schema.task_instance.c.task_id == "items").order_by("state")).all()
    assert stored == [("failed", None, "flaky"), ("success", '{"op_args": []}', "flaky")]
    home.finished_runs("needs_both", 2)
    assert home.notes("events") == [{"s3://x/a": [{"n": 2}, {"n": 3}], "s3://x/b": [{}]}]
    assert status(home, "stuck").is_paused


def test_a_dry_run_changes_nothing(sqlite_home, airflow):
    ran_daily(airflow).log("daily", -7, "load", 1, "text")
    with sqlite3.connect(airflow.path / "airflow.db") as database:
        database.execute("pragma journal_mode = wal")
    database.close()
    before, own = airflow.files(), set(sqlite_home.path.rglob("*"))
    said = sqlite_home.cli("import-airflow", airflow.path, "--dry-run").stdout
    assert "1 DAG, 1 variable, 3 runs, 6 task instances, 3 XComs, 1 log." in said
    assert "do not load" not in said
    assert (airflow.files(), set(sqlite_home.path.rglob("*"))) == (before, own)


def test_a_rehearsal_beside_a_live_airflow_starts_nothing_and_is_brought_up_to_date(sqlite_home, airflow):
    home = sqlite_home
    ran_daily(airflow).add("job", job_type="SchedulerJob", state="running", latest_heartbeat=day(2))
    assert "Airflow is still running" in home.cli("import-airflow", airflow.path).stdout
    assert status(home, "daily").is_paused
    kept, who, period = KeptColumns(), admin(home.db), Period.of("30d", None, UTC)
    succeeded_before = sum(each.succeeded for each in kept.read(who, period))

    airflow.change("job", {}, state="success")
    airflow.change("dag_run", {"state": "running"}, state="success", end_date=day(-3))
    airflow.change("task_instance", {"state": "running"}, state="success")
    airflow.change("variable", {}, val="red", is_encrypted=False)
    airflow.run("daily", -4)
    said = home.cli("import-airflow", airflow.path).stdout
    assert "Imported 2 runs, 2 task instances, 1 XCom." in said
    assert "--overwrite takes Airflow's:\n    colour" in said
    assert [run.state for run in home.runs("daily")] == ["success"] * 4
    assert (succeeded_before, sum(each.succeeded for each in kept.read(who, period))) == (2, 4)
    assert (status(home, "daily").is_paused, status(home, "daily").last_tick.start) == (False, day(-4))

    assert "Imported 1 variable." in home.cli("import-airflow", airflow.path, "--overwrite").stdout
    with home.db.read() as tx:
        assert variables.get(tx, home.db.cipher, "colour") == "red"


def test_an_interrupted_import_leaves_dags_paused_and_can_be_finished(sqlite_home, airflow, monkeypatch):
    home = sqlite_home
    monkeypatch.setattr(runs, "RUNS_AT_ONCE", 2)

    def interrupt(_):
        raise KeyboardInterrupt

    source_home = AirflowHome(ran_daily(airflow).path)
    with open_source(source_home, None) as source, pytest.raises(KeyboardInterrupt):
        Takeover(source_home, source, dry_run=False, overwrite=False).run(home.settings, "test", interrupt)
    daily = status(home, "daily")
    assert (len(home.runs("daily")), daily.is_paused, daily.last_tick.start) == (2, True, day(-5))

    assert "Imported 1 run, 2 task instances, 1 XCom." in home.cli("import-airflow", airflow.path).stdout
    assert not status(home, "daily").is_paused


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_what_is_unsafe_or_doubtful_stays_behind_and_is_named(sqlite_home, airflow, tmp_path):
    home, code = sqlite_home, MakesAFolder(tmp_path / "unpickled")
    airflow.write("dags/daily.py", DAILY)
    airflow.dag("daily", next_dagrun=day(-4))  # Its runs have been cleaned away.
    airflow.add("variable", key="colour", val="blue", is_encrypted=False)
    airflow.dag("odd")
    airflow.run("odd", -3, "running", conf={"code": code})
    airflow.run("odd", -2, "running", run_type="backfill")
    plain = pickle.dumps({"at": datetime(2020, 1, 2, tzinfo=UTC), "for": timedelta(hours=1)})
    airflow.instance("odd", -2, "t", xcoms={"plain": plain, "code": pickle.dumps(code), "cut": b'{"a'})

    said = home.cli("import-airflow", airflow.path).stdout
    assert not (tmp_path / "unpickled").exists()
    assert "XComs whose value is a pickle of posix.mkdir:\n    code of odd.t" in said
    assert "XComs whose value is damaged or too large:\n    cut of odd.t" in said
    assert home.xcom("odd", "t", "plain") == pickle.loads(plain)
    assert [run.state for run in home.runs("odd")] == ["failed", "failed"]
    assert f"daily ({day(-7).isoformat()} here, {day(-4).isoformat()} in Airflow)" in said
    assert status(home, "daily").is_paused


def test_without_the_fernet_key_nothing_starts_until_it_is_given(sqlite_home, airflow):
    ran_daily(airflow).configure(key="")
    assert "Set AIRFLOW__CORE__FERNET_KEY" in sqlite_home.cli("import-airflow", airflow.path).stdout
    assert status(sqlite_home, "daily").is_paused

    sqlite_home.env["AIRFLOW__CORE__FERNET_KEY"] = airflow.key
    sqlite_home.cli("import-airflow", airflow.path)
    daily = status(sqlite_home, "daily")
    assert (daily.is_active, daily.is_paused, len(sqlite_home.runs("daily"))) == (True, False, 3)


def test_options_come_over_without_replacing_the_homes_own(sqlite_home, tmp_path):
    home, airflow = sqlite_home, Airflow(tmp_path / "airflow", "3")
    ran_daily(airflow).configure(
        core="parallelism = 5\ndefault_timezone = Europe/Paris\nexecutor = CeleryExecutor\ntask_runner = my.Runner",
        more="[scheduler]\ncreate_cron_data_intervals = True\n[smtp]\nsmtp_password = 100%% #1\nsmtp_port = many\n"
        "[celery]\nbroker_url = redis://broker\n[shop]\nregions = north\n  south\n"
        "[operators]\ndefault_queue = etl\n",
    )
    home.write("orchestrator.cfg", "[core]\nparallelism = 9")
    said = home.cli("import-airflow", airflow.path).stdout
    core = home.settings.core
    assert (core.parallelism, core.default_timezone, core.executor, core.fernet_key) == (
        9,
        "Europe/Paris",
        "LocalExecutor",
        "",
    )
    assert (home.settings.smtp.smtp_password, home.settings.written["shop"]) == ("100% #1", {"regions": "north\nsouth"})
    assert not home.settings.celery.broker_url
    assert home.settings.operators.default_queue == "etl"
    assert (home.path / "orchestrator.cfg").stat().st_mode & 0o077 == 0
    for left in ("[core] parallelism", "CeleryExecutor", "[core] task_runner", "[smtp] smtp_port"):
        assert f"    {left}\n" in said
    with home.db.read() as tx:
        spec = dags.plan(tx, status(home, "daily").version_id).spec
    assert (spec.dialect, type(spec.timetable).__name__) == (3, "CronIntervals")


def test_every_option_that_works_comes_over_and_the_refused_are_named(sqlite_home, airflow):
    ran_daily(airflow).configure(
        core="default_task_execution_timeout = 90\ndefault_impersonation = etl\nmax_map_length = 1024",
        more="[email]\nemail_backend = mine.send\n[sensors]\ndefault_timeout = 604800\n[aws]\nsession_factory = my.F\n"
        "[metrics]\nstat_name_handler = a.b\nstatsd_port = 9\n[scheduler]\nmax_tis_per_query = 512\n",
    )
    sqlite_home.env["AIRFLOW__CORE__DEFAULT_TASK_RETRIES"] = "3"
    said = sqlite_home.cli("import-airflow", airflow.path).stdout
    written = config.read_file(sqlite_home.path / "orchestrator.cfg")
    assert {key for keys in written.values() for key in keys} - {"dag_dialect", "dags_folder"} == {
        "default_impersonation",
        "default_task_execution_timeout",
        "default_task_retries",
        "email_backend",
        "session_factory",
        "statsd_port",
    }
    assert re.findall(r"orch refuses.*\n +(.*)", said) == ["[metrics] stat_name_handler"]


@pytest.mark.parametrize("era", ["2.11", "3"])
def test_an_unfinished_run_reads_its_xcoms_through_the_same_backend(sqlite_home, tmp_path, era):
    backend = """
        from airflow.models.xcom import BaseXCom

        class Backend(BaseXCom):
            @staticmethod
            def deserialize_value(result):
                return "fetched", BaseXCom.deserialize_value(result)
    """
    home, airflow = sqlite_home, ran_daily(Airflow(tmp_path / "airflow", era))
    home.write("plugins/my.py", backend)
    airflow.configure(core="xcom_backend = my.Backend")
    assert "3 XComs" in home.orch("import-airflow", airflow.path).stdout
    home.start_scheduler()
    home.wait_for(lambda: any(f"use {date(-5)} ('fetched', ('old', -5))" in each for each in home.notes("ran")))


def test_a_wrong_source_is_refused_before_anything_is_made(sqlite_home, airflow, tmp_path):
    def refusal(*words):
        return sqlite_home.cli.error("import-airflow", *words)

    (tmp_path / "text.db").write_text("not a database, but long enough to have a header")
    (tmp_path / "empty.db").touch()
    assert "is not a folder" in refusal(tmp_path / "nowhere")
    assert "--database" in refusal(tmp_path)
    assert "file is not a database" in refusal(airflow.path, "--database", f"sqlite:///{tmp_path}/text.db")
    assert "is not Airflow's" in refusal(airflow.path, "--database", f"sqlite:///{tmp_path}/empty.db")
    airflow.execute(sa.text("alter table dag_run drop column run_type"))
    assert "Airflow 1.10" in refusal(airflow.path)
    assert not (sqlite_home.path / "orchestrator.db").exists()
