from datetime import UTC, datetime, timedelta
from itertools import pairwise

import msgspec
import pytest
from dateutil.relativedelta import FR, relativedelta

from orchestrator.model.deltas import Relative
from orchestrator.model.ticks import Tick, Window
from orchestrator.model.timetables import (
    AnyTimetable,
    Continuous,
    CronIntervals,
    CronTriggers,
    Custom,
    DeltaIntervals,
    DeltaTriggers,
    Events,
    Never,
    Once,
)

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
MONTH = Relative.of(relativedelta(months=1))


def at(text):
    return text and datetime.fromisoformat(f"2024-{text}").replace(tzinfo=UTC)


def interval(start, end):
    return Tick(at(end), at(start), at(end))


def exact(text):
    return interval(text, text)


def due(timetable, now, start=None, end=None, last=None, catchup=True):
    """The ticks that a scheduler which wakes at `now` makes runs for."""
    ticks = []
    while (last := timetable.next_tick(last, Window(at(start), at(end), catchup), at(now))) and last.run_after <= at(
        now
    ):
        ticks.append(last)
    return ticks


def dates(ticks):
    return [f"{tick.logical_date:%m-%d %H:%M}".removesuffix(" 00:00") for tick in ticks]


PERIODIC = [
    CronIntervals("30 2 * * *", "America/New_York"),
    DeltaIntervals(7 * HOUR),
    DeltaIntervals(MONTH),
    CronTriggers(("0 6 * * *", "0 */6 * * sun"), "Europe/Paris"),
    DeltaTriggers(DAY),
    Events((at("03-02"), at("03-20"), at("04-02"))),
]


@pytest.mark.parametrize(
    ("timetable", "expected"),
    [
        (CronIntervals("@daily"), ["01-31", "02-01", "02-02"]),
        (CronIntervals("@daily", "Asia/Shanghai"), ["01-31 16:00", "02-01 16:00"]),
        (DeltaIntervals(18 * HOUR), ["01-31", "01-31 18:00", "02-01 12:00"]),
        (CronTriggers(("0 6 * * *",), interval=2 * HOUR), ["01-31 04:00", "02-01 04:00"]),
        (CronTriggers(("@daily", "0 0,9 1 * *")), ["01-31", "02-01", "02-01 09:00", "02-02"]),
        (DeltaTriggers(DAY), ["01-31", "02-01", "02-02"]),
        (Events((at("01-01"), at("02-01"), at("03-01"))), ["02-01"]),
        (Once(), ["01-31"]),
        (Never(), []),
    ],
)
def test_catchup_covers_both_dates(timetable, expected):
    assert dates(due(timetable, "12-01", "01-31", "02-02")) == expected


def test_a_run_starts_when_its_interval_ends():
    assert due(CronIntervals("@daily"), "01-02T23:59", "01-01") == [interval("01-01", "01-02")]


def test_months_count_from_the_previous_run():
    assert dates(due(DeltaIntervals(MONTH), "12-01", "01-31", "04-01")) == ["01-31", "02-29", "03-29"]


def test_a_relativedelta_keeps_its_weekday():
    last_friday = Relative.of(relativedelta(months=1, day=31, weekday=FR(-1)))
    assert dates(due(DeltaTriggers(last_friday), "04-01", "01-26")) == ["01-26", "02-23", "03-29"]


def test_a_manual_run_just_after_the_clocks_jump_has_a_whole_interval():
    timetable = CronIntervals("0 2 * * *", "America/New_York")
    assert timetable.manual_interval(at("03-10T07:30")) == (at("03-09T07:00"), at("03-10T07:00"))


@pytest.mark.parametrize("timetable", PERIODIC[:3])
def test_intervals_touch(timetable):
    ticks = due(timetable, "12-01", "01-01")
    assert len(ticks) > 10
    assert all(one.start < one.end == other.start for one, other in pairwise(ticks))


@pytest.mark.parametrize("timetable", [CronIntervals("* * * * *"), DeltaIntervals(MINUTE)])
def test_without_catchup_a_pause_leads_to_one_run(timetable):
    last = interval("01-01T09:59", "01-01T10:00")
    ticks = due(timetable, "01-01T10:04:30", "01-01", last=last, catchup=False)
    assert ticks == [interval("01-01T10:03", "01-01T10:04")]


@pytest.mark.parametrize("timetable", [CronTriggers(("@hourly",)), DeltaTriggers(HOUR)])
@pytest.mark.parametrize(("now", "expected"), [("01-01T11:00:00.004", "01-01T11:00"), ("01-01T15:30", "01-01T15:00")])
def test_without_catchup_a_trigger_fires_once_and_keeps_its_phase(timetable, now, expected):
    assert due(timetable, now, "01-01", last=exact("01-01T10:00"), catchup=False) == [exact(expected)]


def test_without_catchup_an_ended_dag_does_not_run():
    assert due(CronTriggers(("@daily",)), "06-01", "01-01", "01-03", catchup=False) == []


def test_without_catchup_an_event_runs_only_on_time():
    events = Events((at("01-01"), at("02-01")))
    assert due(events, "02-01T00:00:01", catchup=False) == [exact("02-01")]
    assert due(events, "02-02", catchup=False) == []


@pytest.mark.parametrize(
    ("run_immediately", "now", "expected"),
    [
        (False, "01-01T02:00", "01-01"),
        (False, "01-01T03:00", "01-02"),
        (True, "01-01T23:00", "01-01"),
        (HOUR, "01-01T02:00", "01-02"),
    ],
)
def test_the_first_trigger_with_no_start_date(run_immediately, now, expected):
    timetable = CronTriggers(("@daily",), run_immediately=run_immediately)
    assert timetable.next_tick(None, Window(None, None, False), at(now)) == exact(expected)


def test_hourly_changed_to_daily_steps_past_the_date_that_has_a_run():
    last = interval("01-05T00:00", "01-05T01:00")
    assert dates(due(CronIntervals("@daily"), "01-08", "01-01", last=last)) == ["01-06", "01-07"]


def test_a_change_of_dialect_repeats_no_firing():
    assert due(CronTriggers(("@daily",)), "01-06", "01-01", last=interval("01-04", "01-05")) == [exact("01-06")]
    assert dates(due(CronIntervals("@daily"), "01-07", "01-01", last=exact("01-05"))) == ["01-06"]


@pytest.mark.parametrize("timetable", PERIODIC[:5])
def test_a_later_start_date_moves_the_next_run(timetable):
    ticks = due(timetable, "12-01", "10-01", last=interval("05-01", "05-02"))
    assert at("10-01") <= ticks[0].logical_date < at("10-02")


@pytest.mark.parametrize("timetable", PERIODIC)
def test_a_backfill_has_the_ticks_of_the_schedule(timetable):
    first, last = at("03-05T01:00"), at("04-20")
    scheduled = [tick for tick in due(timetable, "12-01", "01-01") if first <= tick.start <= last]
    assert scheduled
    assert list(timetable.between(first, last, at("01-01"))) == scheduled


def test_a_backfill_before_the_start_date_keeps_the_phase():
    assert dates(DeltaIntervals(DAY).between(at("01-01"), at("01-03"), at("06-01T09:00"))) == [
        "01-01 09:00",
        "01-02 09:00",
    ]
    assert dates(DeltaIntervals(MONTH).between(at("01-01"), at("03-01"), at("06-15"))) == ["01-15", "02-15"]


def test_continuous_is_due_at_once_and_never_repeats_a_date():
    window = Window(at("01-01"), at("02-01"), False)
    first = Continuous().next_tick(None, window, at("01-01"))
    second = Continuous().next_tick(first, window, at("01-02"))
    assert first.logical_date < second.logical_date < second.run_after == at("01-02")
    assert Continuous().next_tick(second, window, at("02-02")) is None


def test_a_manual_run_may_be_restricted_to_events():
    events = Events((at("02-01"), at("03-01")), restrict_to_events=True)
    assert [events.manual_interval(at(day))[0] for day in ("01-01", "02-20", "03-01")] == [
        at("02-01"),
        at("02-01"),
        at("03-01"),
    ]


@pytest.mark.parametrize("timetable", [*PERIODIC, Never(), Once(), Continuous(), Custom("Workdays")])
def test_timetables_survive_storage(timetable):
    assert msgspec.json.decode(msgspec.json.encode(timetable), type=AnyTimetable) == timetable


def test_in_words():
    assert [timetable.in_words for timetable in PERIODIC[:3]] == [
        "At 02:30 (America/New_York)",
        "Every 7 hours",
        "Every month",
    ]
    assert DeltaTriggers(90 * MINUTE).in_words == "Every 1 hour 30 minutes"
