"""The scheduler's step under a clock that the test moves."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import DAG
from orchestrator.actions.backfill import BackfillRequest, preview_backfill, start_backfill
from orchestrator.model.code import CodeRef
from orchestrator.model.parsed import Parsed
from orchestrator.operators import EmptyOperator
from orchestrator.scheduler.core import Scheduler
from orchestrator.sdk.to_spec import parse_dag
from orchestrator.store import files
from tests.support.principals import admin

pytestmark = pytest.mark.smoke


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class Bench:
    def __init__(self, home):
        self.home = home
        self.restart()

    def restart(self):
        self.scheduler = Scheduler(self.home.settings, 4)

    def define(self, schedule, start, **options):
        with DAG("dag", schedule=schedule, start_date=at(start), **options) as dag:
            EmptyOperator(task_id="task")
        with self.home.db.write() as tx:
            files.save(tx, CodeRef(path="dag.py"), Parsed(dags=(parse_dag(dag),)), at(start), pause_new=False)

    def new_dates_by(self, moment):
        before, now = len(self.home.runs("dag")), at(moment)
        while True:
            with self.home.db.write() as tx:
                self.scheduler.step(tx, now)
            if (self.scheduler.next_step(now) or now + timedelta(1)) > now:
                return [run.logical_date.strftime("%m-%d %H:%M") for run in self.home.runs("dag")[before:]]


@pytest.fixture
def bench(home):
    return Bench(home)


@pytest.mark.parametrize("schedule", ["* * * * *", timedelta(minutes=1)])
def test_without_catchup_a_gap_gives_one_run_for_the_latest_whole_interval(bench, schedule):
    bench.define(schedule, "2024-01-01", catchup=False)
    assert bench.new_dates_by("2024-03-01 10:00") == ["03-01 09:59"]
    assert bench.new_dates_by("2024-03-01 10:00:59") == []
    bench.restart()
    assert bench.new_dates_by("2024-03-01 10:05") == ["03-01 10:04"]


def test_hourly_changed_to_daily_runs_the_rest_of_that_day(bench):
    bench.define("@hourly", "2024-01-01 23:00")
    assert bench.new_dates_by("2024-01-02 01:00") == ["01-01 23:00", "01-02 00:00"]
    bench.define("@daily", "2024-01-01 23:00")
    assert bench.new_dates_by("2024-01-05") == ["01-02 01:00", "01-03 00:00", "01-04 00:00"]


@pytest.mark.parametrize("catchup", [True, False])
@pytest.mark.parametrize(
    ("dialect", "dates"), [(2, ["01-02 01:15", "01-03 02:15"]), (3, ["01-03 02:15", "01-04 02:15"])]
)
def test_a_daily_run_that_is_moved_does_not_run_that_day_again(bench, dialect, dates, catchup):
    options = {"dialect": dialect, "catchup": catchup}
    bench.define("15 1 * * *", "2024-01-01", **options)
    assert bench.new_dates_by("2024-01-02 03:00")
    bench.define("15 2 * * *", "2024-01-01", **options)
    assert bench.new_dates_by("2024-01-03 02:14") == []
    bench.restart()
    assert bench.new_dates_by("2024-01-03 02:15") + bench.new_dates_by("2024-01-04 02:15") == dates


@pytest.mark.parametrize(("dialect", "date"), [(2, "01-02 05:00"), (3, "01-02 09:00")])
def test_hourly_runs_do_not_stand_for_that_days_run_of_a_daily_schedule(bench, dialect, date):
    bench.define("@hourly", "2024-01-02", dialect=dialect)
    assert bench.new_dates_by("2024-01-02 05:30")
    bench.restart()
    bench.define("0 9 * * *", "2024-01-02", dialect=dialect)
    assert bench.new_dates_by("2024-01-02 09:00") == [date]


def test_a_backfill_just_after_an_edit_takes_the_joining_interval_from_the_schedule(bench):
    bench.define("15 1 * * *", "2024-01-01")
    assert bench.new_dates_by("2024-01-02 03:00") == ["01-01 01:15"]
    bench.define("15 2 * * *", "2024-01-01")
    request = BackfillRequest(dag_id="dag", first=at("2024-01-02"), last=at("2024-01-03 23:59"), mark_success=True)
    start_backfill(admin(bench.home.db), preview_backfill(admin(bench.home.db), request))
    assert bench.new_dates_by("2024-01-05 03:00") == ["01-04 02:15"]
    assert [f"{run.logical_date:%d %H}" for run in bench.home.runs("dag")] == ["01 01", "02 01", "03 02", "04 02"]


def test_a_later_start_date_moves_the_next_run(bench):
    bench.define("@daily", "2024-05-01")
    assert bench.new_dates_by("2024-05-02") == ["05-01 00:00"]
    bench.define("@daily", "2024-10-01")
    assert bench.new_dates_by("2024-10-02") == ["10-01 00:00"]


def test_a_long_backfill_does_not_keep_today_waiting(bench):
    bench.define("@daily", "2024-01-01", max_active_runs=1, catchup=False)
    request = BackfillRequest(dag_id="dag", first=at("2023-01-01"), last=at("2023-12-31"))
    start_backfill(admin(bench.home.db, "test"), preview_backfill(admin(bench.home.db), request))
    with bench.home.db.write() as tx:
        bench.scheduler.step(tx, at("2024-03-02"))
    assert [run.logical_date for run in bench.home.runs("dag") if run.end_date] == [at("2024-03-01")]


def test_a_restart_repeats_no_tick(bench):
    bench.define("@daily", "2024-01-01", max_active_runs=2)
    assert len(bench.new_dates_by("2024-02-01")) == 31
    bench.restart()
    assert bench.new_dates_by("2024-02-02") == ["02-01 00:00"]
