from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from orchestrator.cli.dates import parse_date
from orchestrator.errors import UserError

PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    "text", ["2024-01-13", " 2024-1-13 ", "2024/01/13", "20240113", "13.01.2024", "1/13/2024", "13 Jan 2024"]
)
def test_a_bare_date_is_that_whole_day_in_the_zone(text):
    assert parse_date(text, PARIS) == datetime.fromisoformat("2024-01-12T23:00Z")
    assert parse_date(text, PARIS, end_of_day=True) == datetime.fromisoformat("2024-01-13T22:59:59.999999Z")


@pytest.mark.parametrize(
    "text",
    [
        "2024-07-02T06:00",
        "2024-07-02 06:00:00",
        "2024-7-2 6:00",
        "2024-07-02T04:00Z",
        "2024-07-02t04:00z",
        "2024-07-02 04:00 UTC",
        "2024-07-02 06:00 UTC+2",
        "2024-07-02T09:30+05:30",
        "July 2, 2024 6am",
    ],
)
def test_a_time_is_one_instant(text):
    assert parse_date(text, PARIS, end_of_day=True) == datetime.fromisoformat("2024-07-02T04:00Z")


@pytest.mark.parametrize(
    "text", ["", "soon", "2024-02-30", "2024-13-01", "2024/13/01", "Jan 5", "1/2/24", "06:00", "2024-01-01 10:00 PST"]
)
def test_what_is_no_date_is_refused(text):
    with pytest.raises(UserError, match="is not a date"):
        parse_date(text, PARIS)


def test_an_ambiguous_date_is_refused():
    with pytest.raises(UserError, match="could mean 2024-01-02 or 2024-02-01"):
        parse_date("01/02/2024", PARIS)


@pytest.mark.parametrize("text", ["2024", "2024-05", "May 2024"])
def test_a_date_needs_its_day(text):
    with pytest.raises(UserError, match="is not a date"):
        parse_date(text, PARIS)
