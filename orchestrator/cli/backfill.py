"""`orch backfill`: backfills that are left to the scheduler, as Airflow 3's are."""

from datetime import datetime

import click

from orchestrator.actions import backfill as action
from orchestrator.actions.backfill import BackfillRequest
from orchestrator.cli.dag_backfill import confirm_resets, show_plan
from orchestrator.cli.dates import WRITTEN_DATE
from orchestrator.cli.home import open_home, open_parsed_home
from orchestrator.cli.lookup import open_with_dag
from orchestrator.cli.options import confirm, yes_option
from orchestrator.cli.output import Row, notice, output_option, print_rows, printable
from orchestrator.cli.trigger import encoded_conf
from orchestrator.model.states import Reprocess, RunState
from orchestrator.model.wording import counted
from orchestrator.queries import backfills, dags, explain
from orchestrator.queries.backfills import Progress
from orchestrator.queries.principal import Principal

_BRIEF = ("id", "dag_id", "from_date", "to_date", "state", "finished", "failed", "not_run", "runs")
_NUMBER = click.IntRange(1, 2**31 - 1)
_id_argument = click.argument("backfill_id", metavar="ID", type=_NUMBER)


@click.command()
@click.option("--dag-id", required=True)
@click.option("--from-date", type=WRITTEN_DATE, required=True, help="The first logical date, or partition date.")
@click.option("--to-date", type=WRITTEN_DATE, required=True, help="The last date. A bare date means its midnight.")
@click.option("--dag-run-conf", callback=encoded_conf, help="The runs' conf and params, as a JSON object.")
@click.option("--run-backwards", is_flag=True, help="Start with the latest date.")
@click.option("--max-active-runs", type=_NUMBER, help="How many of its runs may run at once, within the DAG's limit.")
@click.option(
    "--reprocess-behavior",
    type=click.Choice(Reprocess, case_sensitive=False),
    default=Reprocess.NONE,
    help="Which runs that have ended run again; none by default.",
)
@click.option(
    "--run-on-latest-version/--no-run-on-latest-version",
    default=None,
    help="Whether runs from git that exist take the newest code, as they do by default.",
)
@click.option("--dry-run", is_flag=True, help="List all that it would do, and do nothing.")
@output_option
def create(
    dag_id: str,
    from_date: datetime,
    to_date: datetime,
    dag_run_conf: str | None,
    run_backwards: bool,
    max_active_runs: int | None,
    reprocess_behavior: Reprocess,
    run_on_latest_version: bool | None,
    dry_run: bool,
    output: str,
) -> None:
    """Queue a run for each date in a range, and leave them to the scheduler. `orch dags backfill` waits for them."""
    request = BackfillRequest(
        dag_id=dag_id,
        first=from_date,
        last=to_date,
        newest_first=run_backwards,
        conf=dag_run_conf,
        reprocess=reprocess_behavior,
        max_active_runs=max_active_runs,
        keep_revision=None if run_on_latest_version is None else not run_on_latest_version,
    )
    who = open_parsed_home()
    plan = action.preview_backfill(who, request)
    show_plan(plan, output, in_full=dry_run)
    if (max_active_runs or 0) > (limit := dags.get(who, dag_id).spec.max_active_runs):
        notice(f"No more than {limit:,} run at once, since that is the DAG's own max_active_runs.")
    if plan.work and not dry_run:
        backfill_id = action.start_backfill(who, plan)
        notice(f"Started backfill {backfill_id}. `orch backfill list {dag_id}` says how far it has come.")
        _warn_if_held_up(who, backfill_id)


@click.command()
@click.argument("dag", metavar="[DAG_ID]", required=False)
@click.option("--dag-id", help="The same as the argument.")
@click.option("--limit", type=_NUMBER, default=100, help="At most this many; 100 by default.")
@output_option
def list_backfills(dag: str | None, dag_id: str | None, limit: int, output: str) -> None:
    who = open_with_dag(dag_id) if (dag_id := dag_id or dag) else open_home()
    print_rows(map(_row, backfills.of_dag(who, dag_id, limit)), output, empty="No backfills found.", brief=_BRIEF)


@click.command()
@_id_argument
@output_option
def pause(backfill_id: int, output: str) -> None:
    """Start no more runs of a backfill. Those that have started finish."""
    print_rows([_row(action.pause_backfill(open_home(), backfill_id, paused=True))], output, brief=_BRIEF)


@click.command()
@_id_argument
@output_option
def unpause(backfill_id: int, output: str) -> None:
    who = open_home()
    print_rows([_row(action.pause_backfill(who, backfill_id, paused=False))], output, brief=_BRIEF)
    _warn_if_held_up(who, backfill_id)


@click.command()
@_id_argument
@click.option("--dry-run", is_flag=True, help="List the runs that a cancelled backfill would get, and do nothing.")
@yes_option
@output_option
def resume(backfill_id: int, dry_run: bool, yes: bool, output: str) -> None:
    """Let a paused backfill go on, or queue the dates that a cancelled one has not run, with its own options."""
    who, plan = open_parsed_home(), None
    if dry_run or backfills.progress(who, backfill_id).cancelled_at:
        plan = action.preview_resume(who, backfill_id)
        show_plan(plan, output, in_full=dry_run)
        if dry_run:
            return
        confirm_resets(plan, yes=yes)
    found = action.resume_backfill(who, backfill_id, plan)
    if plan is None:
        print_rows([_row(found)], output, brief=_BRIEF)
    notice(f"Resumed backfill {backfill_id}.")
    _warn_if_held_up(who, backfill_id)


@click.command()
@_id_argument
@yes_option
def cancel(backfill_id: int, yes: bool) -> None:
    """Make the runs that have not started as they were before the backfill. Those that have started finish."""
    who = open_home()
    found = backfills.progress(who, backfill_id)
    confirm(f"Take back {counted(found.runs[RunState.QUEUED], 'queued run')} of {found.dag_id}?", yes=yes)
    notice(f"Cancelled. {counted(action.cancel_backfill(who, backfill_id), 'run')} had not started.")


def _warn_if_held_up(who: Principal, backfill_id: int) -> None:
    for answer in explain.explain_backfill(who, backfills.progress(who, backfill_id))[0]:
        if answer.subject.run_id is None:
            notice(printable(answer.text))


def _row(found: Progress) -> Row:
    return {
        "id": found.id,
        "dag_id": found.dag_id,
        "from_date": found.first_date,
        "to_date": found.last_date,
        "state": found.state,
        "finished": found.finished,
        "failed": found.failed,
        "not_run": found.dropped,
        "runs": found.total,
        "is_paused": found.is_paused,
        "run_backwards": found.newest_first,
        "reprocess_behavior": found.reprocess,
        "max_active_runs": found.max_active_runs,
        "created_at": found.created_at,
        "created_by": found.created_by,
        "cancelled_at": found.cancelled_at,
        "cancelled_by": found.cancelled_by,
        "completed_at": found.ended_at,
    }
