import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from zoneinfo import ZoneInfo

import dateutil.tz
import pendulum
import pytest
from cronsim import CronSim

from orchestrator.errors import UserError
from orchestrator.model.cron import Cron, describe, validate
from orchestrator.model.zones import zone, zone_name

CLOCK_CHANGES = [
    ("America/New_York", "2024-03-10T07:00Z"),
    ("America/New_York", "2024-11-03T06:00Z"),
    ("America/Santiago", "2024-09-08T04:00Z"),
    ("America/Santiago", "2024-04-07T03:00Z"),
    ("Australia/Lord_Howe", "2024-10-05T15:30Z"),
    ("Australia/Lord_Howe", "2024-04-06T15:00Z"),
    ("Antarctica/Troll", "2024-03-31T01:00Z"),
    ("Antarctica/Troll", "2024-10-27T01:00Z"),
    ("Europe/Dublin", "2024-10-27T01:00Z"),
]
at = datetime.fromisoformat


def firings(times, moment):
    while moment := times.after(moment):
        yield moment


def any_expression(rng, days=("*",), weekdays=("*",)):
    minute = rng.choice(["0", "30", "*/20", "15,35"])
    hour = rng.choice(["*", "0", "1", "2", "3", "*/2", "1-3", "0,12", "23"])
    return f"{minute} {hour} {rng.choice(days)} * {rng.choice(weekdays)}"


def test_agrees_with_cronsim_where_the_clocks_stay_put():
    rng = random.Random(1)
    for _ in range(300):
        expression = any_expression(rng, ["*", "1,15", "31", "L"], ["*", "*", "0", "1-5"])
        name = rng.choice(["UTC", "Asia/Kolkata", "Asia/Tokyo"])
        start = at("2023-12-01T00:00Z") + timedelta(seconds=rng.randrange(400 * 86400))
        local, times = start.astimezone(ZoneInfo(name)), Cron(expression, name)
        assert list(islice(firings(times, start), 5)) == list(islice(CronSim(expression, local), 5)), expression
        assert times.before(start) == next(CronSim(expression, local, reverse=True)), expression


@pytest.mark.parametrize(("name", "change"), CLOCK_CHANGES)
def test_around_a_clock_change_every_instant_sees_the_same_firings(name, change):
    rng = random.Random(change)
    for _ in range(25):
        expression = any_expression(rng)
        times, chain = Cron(expression, name), []
        for moment in firings(times, at(change) - timedelta(hours=30)):
            chain.append(moment)
            if moment > at(change) + timedelta(hours=4):
                break
        for _ in range(12):
            moment = at(change) + timedelta(minutes=5 * rng.randint(-36, 36))
            assert times.after(moment) == min(each for each in chain if each > moment), (expression, moment)
            assert times.before(moment) == max(each for each in chain if each < moment), (expression, moment)


@pytest.mark.parametrize(
    ("expression", "start", "expected"),
    [
        ("30 2 * * *", "2024-03-09T08:00Z", ["03-10 07:30", "03-11 06:30"]),
        ("*/15 2 * * *", "2024-03-09T08:00Z", ["03-10 07:00", "03-11 06:00"]),
        ("0 2,3 * * *", "2024-03-09T09:00Z", ["03-10 07:00", "03-11 06:00"]),
        ("30 1 * * *", "2024-11-02T08:00Z", ["11-03 06:30", "11-04 06:30"]),
        ("30 * * * *", "2024-11-03T05:00Z", ["11-03 05:30", "11-03 06:30", "11-03 07:30"]),
        ("30 * * * *", "2024-03-10T06:00Z", ["03-10 06:30", "03-10 07:30", "03-10 08:30"]),
        ("0 * * * mon", "2024-03-05T12:00Z", ["03-11 04:00", "03-11 05:00"]),
    ],
)
def test_clock_changes_in_new_york(expression, start, expected):
    found = islice(firings(Cron(expression, "America/New_York"), at(start)), len(expected))
    assert [f"{moment:%m-%d %H:%M}" for moment in found] == expected


def test_a_fraction_of_a_second_counts():
    times, noon, instant = Cron("0 12 * * *", "UTC"), at("2024-01-02T12:00Z"), timedelta(microseconds=1)
    assert times.after(noon - instant) == times.before(noon + instant) == noon
    assert times.after(noon) - noon == noon - times.before(noon) == timedelta(days=1)


def test_an_expression_with_a_year_comes_to_an_end():
    assert list(firings(Cron("0 0 1 1 * 0 2030", "UTC"), at("2024-01-01T00:00Z"))) == [at("2030-01-01T00:00Z")]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("0 0 31 2 *", "never fires.*day-of-month field '31'.*month field '2'"),
        ("61 * * * *", "minute field cannot be '61'"),
        ("0 0 * 13 *", "its month field cannot be '13'"),
        ("0 0 * * funday", "day-of-week field cannot be 'funday'"),
        ("0 0 * *", "has 4 fields"),
        ("", "has 0 fields"),
        ("@dayly", "Did you mean '@daily'"),
        ("R 0 * * *", "random or hashed"),
        ("* 00 12 * * *", r"seconds.*Every second.*on day 12.*five fields, such as '00 12 \* \* \*'"),
    ],
)
def test_a_bad_expression_is_explained(expression, message):
    with pytest.raises(UserError, match=message):
        validate(expression)


@pytest.mark.parametrize("expression", [" @Daily ", "0 0 29 2 *", "0  9 * * MON#1", "0 0 * * thu", "* * * * * */10"])
def test_unusual_expressions_are_valid(expression):
    validate(expression)
    assert Cron(expression, "UTC").after(at("2024-01-01T00:00Z")) > at("2024-01-01T00:00Z")


def test_words_say_that_either_day_fires():
    assert describe("0 9 1 * mon") == "At 09:00, on day 1 of the month; also at 09:00, only on Monday"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (ZoneInfo("Europe/Paris"), "Europe/Paris"),
        (pendulum.timezone("Europe/Paris"), "Europe/Paris"),
        (dateutil.tz.gettz("Europe/Paris"), "Europe/Paris"),
        ("europe/paris", "Europe/Paris"),
        (pendulum.fixed_timezone(19800), "+05:30"),
        (timezone(-timedelta(minutes=30)), "-00:30"),
        (dateutil.tz.UTC, "UTC"),
        (UTC, "UTC"),
        ("Utc", "UTC"),
    ],
)
def test_zones_keep_their_names(given, name):
    assert zone_name(given) == zone_name(zone(name)) == name


@pytest.mark.parametrize("name", ["Europe/Pariss", "../etc/passwd", "Europe", ""])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(UserError, match="There is no time zone"):
        zone(name)


def test_presets_load_no_parser():
    code = (
        "import sys; from orchestrator.model import cron, params, spec; cron.validate('@daily');"
        "print({'croniter', 'cron_descriptor', 'jsonschema'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
