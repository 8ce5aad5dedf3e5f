"""Schedules as authors write them, and authors' own timetables."""

from datetime import UTC, datetime, timedelta

import msgspec
import pendulum
import pytest
from dateutil.relativedelta import FR, relativedelta

from orchestrator.model import timetables as model
from orchestrator.model.deltas import Relative
from orchestrator.sdk.assets import Asset
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.exceptions import AirflowException
from orchestrator.sdk.partitions import CronPartitionTimetable
from orchestrator.sdk.schedule import asset_condition_of, create_timetable, timetable_spec
from orchestrator.sdk.ticks import TICKS_AHEAD, ticks_between, upcoming_ticks
from orchestrator.sdk.timetables import (
    AssetOrTimeSchedule,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DagRunInfo,
    DeltaDataIntervalTimetable,
    DeltaTriggerTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
    Timetable,
)

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


class Workdays(CronDataIntervalTimetable):
    def __init__(self):
        super().__init__("@daily", "UTC")
        self.description = "After each workday"

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        info = super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        if info and info.logical_date.weekday() >= 5:
            return self.next_dagrun_info(last_automated_data_interval=info.data_interval, restriction=restriction)
        return info


class Nightly(CronTriggerTimetable):
    def __init__(self):
        super().__init__("0 2 * * *", timezone=pendulum.timezone("Asia/Tokyo"))


@pytest.mark.parametrize(
    ("schedule", "dialect", "expected"),
    [
        (None, 2, model.Never()),
        ([], 2, model.Never()),
        ("@Once", 3, model.Once()),
        ("@continuous", 2, model.Continuous()),
        ("@daily", 2, model.CronIntervals("@daily", "Europe/Paris")),
        ("@daily", 3, model.CronTriggers(("@daily",), "Europe/Paris")),
        (pendulum.duration(weeks=1), 2, model.DeltaIntervals(7 * DAY)),
        (relativedelta(months=1), 3, model.DeltaTriggers(Relative((("months", 1),)))),
        (
            EventsTimetable([pendulum.datetime(2024, 1, 2), datetime(2024, 1, 1), MONDAY]),
            2,
            model.Events((MONDAY, MONDAY + DAY)),
        ),
        (Nightly(), 2, model.CronTriggers(("0 2 * * *",), "Asia/Tokyo")),
        (Workdays(), 2, model.Custom("0 0 * * *", "After each workday")),
    ],
)
def test_what_a_schedule_means(schedule, dialect, expected):
    spec = timetable_spec(create_timetable(schedule, pendulum.timezone("Europe/Paris"), dialect))
    assert msgspec.json.decode(msgspec.json.encode(spec), type=model.AnyTimetable) == expected


class Shifted(CronDataIntervalTimetable):
    def _get_next(self, current):
        return super()._get_next(current) + DAY


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        (timedelta(), "positive length of time"),
        (relativedelta(months=-1), "positive length of time"),
        (5, "A schedule is a cron expression"),
        (["0 0 * * *"], "A schedule is a cron expression"),
        ("0 25 * * *", "hour field"),
        (Shifted("@daily", "UTC"), r"Override next_dagrun_info\(\) instead"),
    ],
)
def test_a_bad_schedule_is_explained(schedule, message):
    with pytest.raises(AirflowException, match=message):
        timetable_spec(create_timetable(schedule, "UTC", 2))


def test_assets_and_a_time():
    timetable = AssetOrTimeSchedule(timetable=Nightly(), assets=[Asset("a"), Asset("b") | Asset("c")])
    assert timetable_spec(timetable) == timetable_spec(Nightly())
    assert str(asset_condition_of(timetable)) == "a and (b or c)"


def test_an_own_timetable_is_read_a_batch_at_a_time():
    dag = DAG("own", schedule=Workdays(), start_date=MONDAY)
    batch = upcoming_ticks(dag, None)
    assert len(batch) == TICKS_AHEAD
    assert [tick.logical_date.day for tick in batch[:6]] == [1, 2, 3, 4, 5, 8]
    assert upcoming_ticks(dag, batch[4])[0] == batch[5]
    assert ticks_between(dag, MONDAY + 4 * DAY, MONDAY + 7 * DAY) == list(batch[4:6])


@pytest.mark.parametrize(("schedule", "days"), [(Workdays(), [5, 8]), ("@daily", [5, 6, 7, 8]), (DAY, [5, 6, 7, 8])])
def test_a_dag_tells_its_runs_between_two_dates(schedule, days):
    dag, friday = DAG("d", schedule=schedule, start_date=MONDAY + 4 * DAY), MONDAY + 4 * DAY
    infos = list(dag.iter_dagrun_infos_between(None, MONDAY + 7 * DAY))
    assert [info.logical_date.day for info in infos] == days
    assert dag.next_dagrun_info(infos[0].data_interval) == infos[1]
    assert dag.following_schedule(friday).day == days[1]
    assert [date.day for date in dag.get_run_dates(friday, MONDAY + 7 * DAY)] == days


def test_a_batch_ends_with_the_first_tick_to_come():
    now = datetime.now(UTC)
    batch = upcoming_ticks(DAG("own", schedule=Workdays(), start_date=now - 10 * DAY), None)
    assert batch[-2].run_after <= datetime.now(UTC) and now < batch[-1].run_after
    assert len(upcoming_ticks(DAG("own", schedule=Workdays(), start_date=MONDAY, catchup=False), None)) == 1


def test_a_timetable_that_repeats_itself_gives_its_tick_once():
    class Stuck(Timetable):
        def next_dagrun_info(self, **_):
            return DagRunInfo.exact(MONDAY)

    assert len(ticks_between(DAG("stuck", schedule=Stuck(), start_date=MONDAY), MONDAY, MONDAY + DAY)) == 1


CRON = {"expression": "0 6 * * *", "timezone": "UTC"}


@pytest.mark.parametrize(
    ("timetable", "data"),
    [
        (CronDataIntervalTimetable("0 6 * * *", "Europe/Paris"), CRON | {"timezone": "Europe/Paris"}),
        (CronDataIntervalTimetable("0 6 * * *", "+05:30"), CRON | {"timezone": 19800}),
        (
            CronTriggerTimetable("0 6 * * *", timezone="UTC", interval=DAY, run_immediately=DAY),
            CRON | {"interval": 86400.0, "run_immediately": 86400.0},
        ),
        (
            MultipleCronTriggerTimetable("0 6 * * *", "0 9 * * 1", timezone="UTC"),
            {"expressions": ["0 6 * * *", "0 9 * * 1"], "timezone": "UTC", "interval": 0.0, "run_immediately": False},
        ),
        (
            CronPartitionTimetable("0 6 * * *", timezone="UTC", run_offset=-1, key_format="%Y"),
            CRON | {"run_immediately": False, "run_offset": -1, "key_format": "%Y"},
        ),
        (DeltaDataIntervalTimetable(DAY), {"delta": 86400.0}),
        (
            DeltaTriggerTimetable(relativedelta(months=1, weekday=FR(2))),
            {"delta": {"months": 1, "weekday": [4, 2]}, "interval": 0.0},
        ),
        (
            EventsTimetable([MONDAY], description="Launch"),
            {"event_dates": ["2024-01-01T00:00:00+00:00"], "restrict_to_events": False, "description": "Launch"},
        ),
        (create_timetable("@once", "UTC", 2), {}),
    ],
)
def test_a_built_in_timetable_is_serialized_with_airflows_keys(timetable, data):
    assert timetable.serialize() == data
    assert type(timetable).deserialize(data) == timetable
