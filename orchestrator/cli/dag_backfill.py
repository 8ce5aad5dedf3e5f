"""`orch dags backfill`: show the runs, start them, and watch until they have ended."""

import contextlib
import sys
import time
from datetime import datetime
from typing import Any

import click

from orchestrator.actions import backfill as action
from orchestrator.actions.backfill import BackfillPlan, BackfillRequest, Treatment
from orchestrator.cli.app import EXIT_INTERRUPTED
from orchestrator.cli.dates import default_zone, parse_date
from orchestrator.cli.home import open_parsed_home
from orchestrator.cli.options import confirm, dry_run_option, subdir_option, yes_option
from orchestrator.cli.output import notice, output_option, print_some
from orchestrator.cli.trigger import conf_option
from orchestrator.cli.why import in_words
from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.model.states import RunState
from orchestrator.model.ticks import Tick
from orchestrator.model.wording import counted
from orchestrator.queries import backfills, explain, health
from orchestrator.queries.principal import DatabaseUnavailable, Principal
from orchestrator.scheduler.scope import Backfills
from orchestrator.scheduler.service import serve

QUIET_SECONDS = 2.0
"""After this long in which no run has ended, it looks at why."""
_BAR_WIDTH = 30
_ALL_SUCCEEDED = "Those that it keeps have succeeded. To run them again, pass --reset-dagruns."
_ALL_EXIST = "Those that it keeps exist already. --reprocess-behavior says which of those that have ended run again."


@click.command()
@click.argument("dag_id")
@click.option("-s", "--start-date", "--from-date", metavar="DATE", help="The first logical date.")
@click.option("-e", "--end-date", "--to-date", metavar="DATE", help="The last logical date.")
@conf_option
@click.option("--reset-dagruns", "reset", is_flag=True, help="Run everything again, even what has succeeded.")
@click.option("-B", "--run-backwards", "newest_first", is_flag=True, help="Start with the latest date.")
@click.option("-m", "--mark-success", is_flag=True, help="Record the runs as successful, and run nothing.")
@click.option("--include-unfinished", is_flag=True, help="Run an interval that is not over, in the schedule's place.")
@dry_run_option
@yes_option
@output_option
@subdir_option
def backfill(
    dag_id: str, start_date: str | None, end_date: str | None, dry_run: bool, yes: bool, output: str, **wanted: Any
) -> None:
    """Run a DAG for a range of dates, with or without a scheduler, even if it is paused.

    Both ends count, and a bare date means that whole day; with one end only, the range is that date. Runs that have
    succeeded are kept, and the others carry on from where they stopped. An interval that is not over is left to the
    schedule. Ctrl-C leaves the runs that have not started as they were, and the same command resumes.
    """
    if not (first := start_date or end_date):
        raise click.UsageError("Give the range: -s START -e END.")
    last = end_date or first
    request = BackfillRequest(
        dag_id=dag_id,
        first=parse_date(first, as_written=True),
        last=parse_date(last, end_of_day=True, as_written=True),
        **wanted,
    )
    who = open_parsed_home()
    plan = action.preview_backfill(who, request)
    show_plan(plan, output, in_full=dry_run)
    if dry_run or not plan.work:
        return
    confirm_resets(plan, yes=yes)
    _Follower(who, action.start_backfill(who, plan), len(plan.work)).to_the_end()


def confirm_resets(plan: BackfillPlan, *, yes: bool) -> None:
    if resets := plan.counts[Treatment.RESET]:
        confirm(f"Reset {counted(resets, 'existing run')}?", yes=yes)


def show_plan(plan: BackfillPlan, output: str, *, in_full: bool) -> None:
    rows = (
        {
            **_dates_of(tick),
            "action": treatment,
            "run_id": existing and existing.run_id,
            "state": existing and existing.state,
        }
        for tick, treatment, existing in plan.runs
    )
    print_some(rows, len(plan.runs), output, in_full=in_full)
    counts, now = plan.counts, utcnow()
    notice(
        f"{counted(len(plan.runs), 'run')}: {', '.join(f'{number:,} to {verb}' for verb, number in counts.items())}."
    )
    if counts[Treatment.KEEP] and not plan.work:
        notice(_ALL_EXIST if plan.request.reprocess else _ALL_SUCCEEDED)
    if left := [run.tick.run_after for run in plan.runs if run.treatment is Treatment.LEAVE]:
        notice(
            f"The last interval is not over until {_local(max(left))}, so it is left to the schedule. "
            "To run it now instead, on the data so far, pass --include-unfinished to `orch dags backfill`."
        )
    elif open_ended := [run.tick.end for run in plan.work if run.tick.end > now]:
        end = _local(max(open_ended))
        notice(f"The last interval lasts until {end}, so its data may be incomplete. The schedule will not repeat it.")


def _dates_of(tick: Tick) -> dict[str, object]:
    if tick.partition_key:
        return {"partition_key": tick.partition_key, "partition_date": tick.partition_date}
    return {"logical_date": tick.logical_date, "data_interval_end": tick.end}


def _local(moment: datetime) -> str:
    return moment.astimezone(default_zone()).isoformat()


class _Follower:
    def __init__(self, who: Principal, backfill_id: int, expected: int) -> None:
        self._who = who
        self._progress = backfills.progress(who, backfill_id)
        self._expected = expected
        self._next_why = time.monotonic() + QUIET_SECONDS
        self._next_poll = 0.0
        self._has_bar = sys.stderr.isatty()
        self._shown: object = None
        self._told: set[explain.Cause] = set()
        self._dead_end: list[explain.Answer] = []

    def to_the_end(self) -> None:
        with contextlib.suppress(KeyboardInterrupt):
            if not self._progress.is_over:
                scope = Backfills(frozenset([self._progress.dag_id]))
                serve(self._who.db, scope, until=self._is_over, stop_tries_on_interrupt=True)
        self._progress = backfills.progress(self._who, self._progress.id)
        self._draw()
        self._end_bar()
        if not self._progress.is_over:
            self._cancel()
        self._report()

    def _is_over(self) -> bool:
        if (started := time.monotonic()) >= self._next_poll:
            # The scheduler rides out a database that is away, and so does this.
            with contextlib.suppress(*DatabaseUnavailable):
                self._poll()
            self._next_poll = started + 20 * (time.monotonic() - started)
        return self._progress.is_over or bool(self._dead_end)

    def _poll(self) -> None:
        before, self._progress = self._progress, backfills.progress(self._who, self._progress.id)
        if before.runs != self._progress.runs:
            self._next_why = time.monotonic() + QUIET_SECONDS
        elif time.monotonic() >= self._next_why:
            self._look_at_why()
            self._next_why = time.monotonic() + QUIET_SECONDS
        self._draw()

    def _look_at_why(self) -> None:
        answers, is_dead_end = explain.explain_backfill(self._who, self._progress, zone=default_zone())
        if is_dead_end:
            self._dead_end = answers
        elif news := [answer for answer in answers if answer.cause not in self._told]:
            self._told.update(answer.cause for answer in news)
            self._end_bar()
            notice(in_words(news))

    def _draw(self) -> None:
        """Without a terminal, print a line for each tenth of the runs."""
        progress = self._progress
        share = progress.finished / (progress.total or 1)
        text = f"{progress.finished:,} of {counted(progress.total, 'run')} done"
        text += "".join(
            f", {n:,} {state}" for state in (RunState.RUNNING, RunState.FAILED) if (n := progress.runs[state])
        )
        shown = text if self._has_bar else int(share * 10)
        if shown != self._shown:
            bar = f"\r[{'#' * int(share * _BAR_WIDTH):-<{_BAR_WIDTH}}] {text}\x1b[K"
            click.echo(bar if self._has_bar else text, err=True, nl=not self._has_bar)
        self._shown = shown

    def _end_bar(self) -> None:
        if self._has_bar:
            notice("")
            self._shown = None

    def _cancel(self) -> None:
        can_finish = health.leader(self._who, or_backfill=True) is not None and not self._dead_end
        undone = action.cancel_backfill(self._who, self._progress.id, finish_started=can_finish)
        resume = f"Took back {counted(undone, 'run')} that had not started. The same command carries on from here."
        if self._dead_end:
            notice(in_words(self._dead_end))
            raise UserError(f"The backfill cannot go on. {resume}")
        running = self._progress.runs[RunState.RUNNING] if can_finish else 0
        notice(f"Stopped. {resume}" + f" The scheduler finishes {counted(running, 'started run')}." * bool(running))
        sys.exit(EXIT_INTERRUPTED)

    def _report(self) -> None:
        progress = self._progress
        if failed := progress.failed:
            first = backfills.oldest_run(self._who, progress.id, [RunState.FAILED])
            if first:
                notice(in_words(explain.explain_run(self._who, progress.dag_id, first, zone=default_zone())))
            raise UserError(
                f"{failed:,} of {counted(progress.total, 'run')} failed. The same command tries those again."
            )
        if progress.finished < self._expected:
            gone = counted(self._expected - progress.finished, "run")
            raise UserError(f"Meanwhile, someone else has cancelled, deleted or taken over {gone} of this backfill.")
