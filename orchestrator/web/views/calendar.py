"""A DAG's runs by day, past and planned. A range of days can be picked, to clear or backfill it."""

import contextlib
import re
from datetime import date
from typing import Any

from flask import render_template

from orchestrator.clock import YEARS, utcnow
from orchestrator.errors import UserError
from orchestrator.queries import calendar, dags, runs
from orchestrator.queries.runs import RunFilter
from orchestrator.web.access import principal
from orchestrator.web.views import forms, times, urls
from orchestrator.web.views.routing import Pages

pages = Pages("calendar", __name__)

MONTHS = 6
_RUNS_LISTED = 20


@pages.live("/dags/<dag_id>/calendar", "viewer")
def show(dag_id: str) -> str:
    dag, zone = dags.get(principal(), dag_id), times.zone()
    try:
        picked, fault = _picked(), None
    except UserError as error:  # The page stays, since a date is asked for as it is being typed.
        picked, fault = None, str(error)
    last = _last_month(dag)
    firsts = [_shifted(last, -before) for before in reversed(range(MONTHS))]
    return render_template(
        "dag/calendar.html",
        dag=dag,
        months=[calendar.month(principal(), dag, first, zone) for first in firsts],
        today=utcnow().astimezone(zone).date(),
        earlier=_address(_shifted(last, -MONTHS)),
        later=_address(_shifted(last, MONTHS)),
        picked=picked,
        fault=fault,
        **(_within(dag_id, *picked) if picked else {}),
    )


def _picked() -> tuple[date, date] | None:
    """One end alone means that day."""
    days = [_day(forms.text(name), f"The {name} day", "2024-01-31") for name in ("first", "last") if forms.text(name)]
    if days and days[0] > days[-1]:
        raise UserError("The range ends before it starts.")
    return (days[0], days[-1]) if days else None


def _within(dag_id: str, first: date, last: date) -> dict[str, Any]:
    since, until = calendar.span_of(first, last, times.zone())
    chosen = RunFilter(dag_ids=(dag_id,), since=since, until=until)
    return {
        "counts": calendar.counts(principal(), dag_id, since, until),
        "page": runs.page(principal(), chosen, forms.wanted_slice("-logical_date", _RUNS_LISTED)),
    }


def _last_month(dag: dags.Dag) -> date:
    """Unless the address names it, it is the month after that of the next run, or else of the latest."""
    if written := forms.text("month"):
        return _day(f"{written}-01", "The month", "2024-01")
    dates = (
        [dag.next_due.start] if dag.next_due else [run.sort_date for run in runs.latest(principal(), dag.id, 1).rows]
    )
    moment = next((each for each in dates if each.year in YEARS), utcnow())
    return _shifted(moment.astimezone(times.zone()).date(), 1 if dag.next_due else 0)


def _day(written: str, what: str, example: str) -> date:
    with contextlib.suppress(ValueError):
        if re.fullmatch(r"\d{4}-\d\d-\d\d", written) and (day := date.fromisoformat(written)).year in YEARS:
            return day
    raise UserError(f"{what} must be like {example}, in the years {YEARS[0]} to {YEARS[-1]}.")


def _shifted(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, 1)


def _address(month: date) -> str | None:
    return urls.here(month=f"{month:%Y-%m}") if month.year in YEARS else None
