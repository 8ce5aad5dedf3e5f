"""`orch status`: the overview, in a terminal."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import click

from orchestrator.cli.dates import default_zone, parse_date
from orchestrator.cli.home import open_home
from orchestrator.cli.output import Row, output_option, print_rows, printable
from orchestrator.model.code import CodeRef
from orchestrator.model.wording import counted
from orchestrator.queries import alerts, files, health, teams
from orchestrator.queries.explain import Subject
from orchestrator.queries.explain.answers import listed
from orchestrator.queries.overview import columns, failures, late, running, waiting
from orchestrator.queries.overview.period import DEFAULT_LENGTH, Period
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal

_HEADINGS = {
    "scheduler": "Scheduler",
    "alerts": "Alerts",
    "runs": "Runs",
    "failures": "Failures",
    "late": "Late and missed",
    "waiting": "Waiting now",
    "files": "Broken files",
}


@click.command()
@click.option(
    "--period", "length", default=DEFAULT_LENGTH, metavar="LENGTH", help="Like 90m, 12h or 7d; 24h by default."
)
@click.option("--until", metavar="DATE", help="When the period ends; now by default.")
@click.option("--limit", default=10, type=click.IntRange(1), help="The most entries of each kind; 10 by default.")
@output_option
def status(length: str, until: str | None, limit: int, output: str) -> None:
    """Say what has failed, grouped by cause, what is late or was missed, what waits, and which files are broken."""
    who = open_home()
    period = Period.of(length, parse_date(until, end_of_day=True) if until else None, default_zone())
    with who.one_connection():
        rows = list(_rows(who, period, Slice(limit)))
    if output != "table":
        print_rows(rows, output)
        return
    for section, entries in groupby(rows, itemgetter("section")):
        click.secho(_HEADINGS[section], bold=True)
        for entry in entries:
            click.echo(f"  {printable(entry['summary'])}")
            if entry["detail"]:
                click.echo(f"    {printable(entry['detail'])}")


def _rows(who: Principal, period: Period, place: Slice) -> Iterator[Row]:
    if health.leader(who) is None:
        yield _row("scheduler", "stopped", "No scheduler is running, so no task starts and no file is read.")
    elif stall := health.stall(who):
        yield _row("scheduler", "stalled", stall)
    for each in alerts.blockages(who):
        text = f"{each.rule} cannot send {counted(each.alerts, 'alert')} to {each.service}"
        yield _row("alerts", "failing", text, each.error, each.alerts, each.since)
    ended, now_running = columns.read(who, period), running.read(who, period.until)
    succeeded, failed = sum(each.succeeded for each in ended), sum(each.failed for each in ended)
    text = f"{succeeded:,} succeeded and {failed:,} failed from {period.clock(period.since)} to "
    text += f"{'now' if period.is_current else period.clock(period.until)}. Running now: {now_running.runs:,}."
    yield _row("runs", "ended", text, count=succeeded + failed, since=period.since)

    found = failures.read(who, period)
    for group in found.groups[: place.limit]:
        tally = ", ".join(f"{count:,} {standing}" for standing, count in group.tally)
        text = f"{group.extent}: {group.cause.removesuffix('.')}, since {period.clock(group.since)}"
        detail = f"{tally}, in {listed(group.dag_ids)}"
        yield _row("failures", group.tally[0][0], text, detail, len(group.failures), group.since, group.dag_ids)
    yield from _rest("failures", len(found.groups), place)
    if found.is_cut_short:
        yield _row("failures", "more", f"Only the latest {failures.MOST_READ:,} are counted. Choose a shorter period.")

    delays = late.page(who, period, place, now_running)
    for delay in delays.rows:
        text = f"{_name(delay.subject)}: {delay.kind}"
        yield _row("late", delay.kind, text, delay.text, 1, delay.since, [delay.subject.dag_id])
    yield from _rest("late", delays.total, place)

    waits = waiting.read(who, period, place).page
    for wait in waits.rows:
        kind = "waits for a person" if wait.is_question else "stuck"
        others = f", with {counted(wait.runs - 1, 'more run')}" if wait.runs > 1 else ""
        text = f"{_name(wait.subject)}: {kind} since {period.clock(wait.since)}{others}"
        yield _row("waiting", kind, text, wait.text, wait.runs, wait.since, [wait.subject.dag_id])
    yield from _rest("waiting", waits.total, place)

    for file in files.broken(who, place.limit):
        name = CodeRef(file.team, path=file.path).name
        text = f"{name}, line {file.error.line}" if file.error.line else name
        yield _row("files", "broken", text, file.error.message, 1, None, file.dag_ids)
    yield from _rest("files", files.count_broken(who), place)
    for remote in teams.in_trouble(who):
        yield _row("files", "not live", f"The code of {remote.team}", " ".join(remote.troubles))


def _row(
    section: str, kind: str, summary: str, detail: str = "", count: int = 1, since: object = None, dag_ids: object = ()
) -> Row:
    return {
        "section": section,
        "kind": str(kind),
        "summary": summary,
        "detail": detail,
        "count": count,
        "since": since,
        "dag_ids": dag_ids,
    }


def _rest(section: str, total: int, place: Slice) -> Iterator[Row]:
    if (others := total - place.limit) > 0:
        yield _row(section, "more", f"... and {others:,} more, which a higher --limit shows.", count=others)


def _name(subject: Subject) -> str:
    return " ".join(filter(None, (subject.dag_id, subject.run_id, subject.task_id and subject.name)))
