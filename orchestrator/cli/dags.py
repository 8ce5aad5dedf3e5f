"""DAGs: what the dags folder defines and when it runs, moving them to another folder, and deleting them."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import click

from orchestrator.actions import delete as deleting
from orchestrator.cli.home import open_dags_folder, open_home
from orchestrator.cli.lookup import find_run
from orchestrator.cli.options import columns_option, confirm, only_under_option, subdir_option, yes_option
from orchestrator.cli.output import Row, notice, output_option, print_record, print_rows
from orchestrator.cli.owners import code_of_team_option, place_meant
from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.files.code import location_of
from orchestrator.model import values
from orchestrator.model.code import CodeRef
from orchestrator.model.spec import DagSpec
from orchestrator.model.ticks import Tick
from orchestrator.model.timetables import Continuous
from orchestrator.model.wording import counted
from orchestrator.parsing import ownership
from orchestrator.parsing.refresh import refresh
from orchestrator.queries import dags, files
from orchestrator.queries.principal import Principal

_BRIEF = ("dag_id", "file", "owners", "is_paused", "dialect", "schedule")
_COLUMNS = (*_BRIEF, "fileloc", "has_import_errors", "tags", "description", "bundle_name", "bundle_version")
_TICK_FIELDS = (
    "logical_date",
    "data_interval.start",
    "data_interval.end",
    "run_after",
    "partition_key",
    "partition_date",
)


@click.command()
@columns_option((*_COLUMNS, "team"))
@code_of_team_option
@only_under_option
@output_option
def list_dags(columns: tuple[str, ...], team: str | None, subdir: CodeRef | None, output: str) -> None:
    who, under = open_dags_folder(), place_meant(team, subdir)
    own = ("team",) if who.settings.teams else ()
    rows = _located(who, dags.summaries(who), under)
    rows = ({name: row[name] for name in columns or (*_COLUMNS, *own)} for row in rows)
    where = "" if own else f" in {who.settings.dags_folder}"
    print_rows(rows, output, empty=f"No DAGs found{where}.", brief=columns or (*_BRIEF, *own))
    _mention_import_errors(who, under)


@click.command()
@click.argument("dag_id")
@output_option
def details(dag_id: str, output: str) -> None:
    who = open_dags_folder()
    current = dags.get(who, dag_id)
    dag, spec, tick = current.status, current.spec, current.next_tick
    (listed,) = _located(who, dags.summaries(who, dag_id), None)
    more = {
        "is_active": dag.is_active,
        "timetable_description": _in_words(spec),
        "timezone": spec.timezone,
        "start_date": dag.dates.start,
        "end_date": dag.dates.end,
        "catchup": spec.catchup,
        "max_active_runs": spec.max_active_runs,
        "max_active_tasks": spec.max_active_tasks,
        "dagrun_timeout": spec.dagrun_timeout and spec.dagrun_timeout / timedelta(seconds=1),
        "params": {name: param.default and values.plain(param.default) for name, param in spec.params.items()},
        "tasks": len(spec.tasks),
        "next_dagrun": tick and tick.logical_date,
        "next_dagrun_create_after": tick and tick.run_after,
    }
    print_record({name: value for name, value in listed.items() if name != "team" or value} | more, output)


@click.command()
@code_of_team_option
@only_under_option
@output_option
def list_import_errors(team: str | None, subdir: CodeRef | None, output: str) -> None:
    """List the files that fail to import, and why. Exits with 1 if there are any."""
    rows = _import_errors(open_dags_folder(), place_meant(team, subdir))
    if rows and output == "table":
        click.echo("\n\n".join(map(_error_in_full, rows)))
    else:
        print_rows(rows, output, empty="Every file imports.")
    click.get_current_context().exit(1 if rows else 0)


@click.command()
@click.argument("dag_id")
@click.option("-n", "--num-executions", type=click.IntRange(1, 100_000), default=1, help="How many runs to show.")
@click.option("--field", type=click.Choice(_TICK_FIELDS), help="Print only this of each run.")
@click.option("--table", is_flag=True, hidden=True)
@subdir_option
@output_option
def next_execution(dag_id: str, num_executions: int, field: str | None, table: bool, output: str) -> None:
    who = open_dags_folder()
    current = dags.get(who, dag_id)
    dag, spec, ticks = current.status, current.spec, current.ticks_to_run(utcnow())
    most = 1 if isinstance(spec.timetable, Continuous) else num_executions
    if field and not table and output == "table":
        found = (_next_run(tick).get(field.replace(".", "_")) for tick in islice(ticks, most))
        click.echo("\n".join(each.isoformat() if isinstance(each, datetime) else str(each) for each in found) or "None")
        return
    if output == "table":
        click.echo(f"Schedule: {_in_words(spec)}")
    rows = [_next_run(tick) for tick in islice(ticks, most)]
    brief = [name for row in rows[:1] for name in row if name != "logical_date"]
    print_rows(rows, output, empty="No run is scheduled.", brief=brief)
    if not (dag.gets_new_runs and current.follows_schedule):
        notice(f"{dag_id} is paused." if dag.is_paused else f"{dag_id} gets no runs now. `orch why {dag_id}` says why.")


@click.command()
@code_of_team_option
@only_under_option
def reserialize(team: str | None, subdir: CodeRef | None) -> None:
    """Parse every file again, changed or not. If a scheduler is running, it does so in its own environment."""
    who = open_home()
    if not ownership.is_own(who.db):
        refresh(who.db)  # The folder is compared with the scheduler's as that is now.
        ownership.check_may_write(who.db)
    under = place_meant(team, subdir)
    paths = [code.name for code in files.every(who) if _is_under(code, under)]
    if obstacle := refresh(who.db, also=paths):
        raise UserError(obstacle)
    click.echo(f"Found {counted(sum(1 for _ in _located(who, dags.summaries(who), under)), 'DAG')}.")
    _mention_import_errors(who, under)


def _next_run(tick: Tick) -> dict[str, object]:
    dates = {
        "data_interval_start": tick.start,
        "data_interval_end": tick.end,
        "logical_date": tick.logical_date,
        "ds": tick.logical_date.date().isoformat(),
    }
    partition = {"partition_key": tick.partition_key, "partition_date": tick.partition_date}
    return {
        "run_after": tick.run_after,
        **(dates if tick.is_dated else {}),
        **(partition if tick.partition_key else {}),
    }


def _in_words(spec: DagSpec) -> str:
    if spec.assets is None:
        return spec.timetable.in_words
    on_assets = f"updates of {spec.assets}"
    return f"On {on_assets}" if spec.timetable.summary == "None" else f"{spec.timetable.in_words}, and on {on_assets}"


def _is_under(code: CodeRef, under: CodeRef | None) -> bool:
    return under is None or (code.team == under.team and Path(code.path).is_relative_to(under.path))


def _located(who: Principal, rows: Iterable[Row], under: CodeRef | None) -> Iterator[Row]:
    for row in rows:
        if _is_under(code := CodeRef(row["team"], row["code_revision"], row["file"]), under):
            own = {name: value for name, value in row.items() if name != "code_revision"} | {"team": code.team or None}
            bundle = {"bundle_name": code.bundle, "bundle_version": code.commit or None}
            yield own | bundle | {"fileloc": location_of(who.settings, code)}


def _import_errors(who: Principal, under: CodeRef | None) -> list[Row]:
    return [
        {"filepath": location, "line": error.line, "error": error.message, "traceback": error.traceback}
        for code, location, error, _ in files.import_faults(who)
        if _is_under(code, under)
    ]


def _error_in_full(row: Row) -> str:
    place = f"{row['filepath']}:{row['line']}" if row["line"] else row["filepath"]
    cause = row["traceback"] if row["error"] in row["traceback"] else f"{row['traceback'].rstrip()}\n{row['error']}"
    return "\n    ".join([click.style(place, bold=True), *cause.strip("\n").splitlines()])


def _mention_import_errors(who: Principal, under: CodeRef | None) -> None:
    if errors := _import_errors(who, under):
        notice(f"{counted(len(errors), 'file')} failed to import. `orch dags list-import-errors` says why.")


@click.command()
@yes_option
def adopt(yes: bool) -> None:
    """Make this home's dags folder the one whose DAGs the database holds. No scheduler may be running.

    A DAG keeps its history if this folder defines its id. The others stop running.
    """
    who = open_home()
    folder, owner = who.settings.dags_folder, ownership.owner_of(who.db)
    if owner and not ownership.is_own(who.db):
        confirm(f"Replace the DAGs of {owner.dags_folder} on {owner.hostname} with those of {folder}?", yes=yes)
    ownership.adopt(who.db, who.name)
    notice(f"This database now holds the DAGs of {folder}.")


@click.command()
@click.argument("dag_id")
@click.option("--run-id", "--run", metavar="RUN", help="Only this run, by id or logical date.")
@yes_option
def delete(dag_id: str, run_id: str | None, yes: bool) -> None:
    """Delete a DAG's runs, versions and logs, or one run's. It refuses while a task is running."""
    who = open_home()
    dag = dags.status(who, dag_id)
    run_id = None if run_id is None else find_run(who, dag_id, run_id).run_id
    footprint = deleting.preview_delete(who, dag_id, run_id)
    what = f"{run_id} of {dag_id}, with" if run_id else f"{dag_id}, with {counted(footprint.runs, 'run')},"
    confirm(f"Delete {what} {counted(footprint.instances, 'task instance')} and their logs?", yes=yes)
    deleting.delete(who, dag_id, run_id)
    notice(f"Deleted {run_id or dag_id}.")
    if not run_id and dag.is_active and (dag.code_revision or Path(location_of(who.settings, dag.code)).exists()):
        notice(f"It comes back as a new DAG for as long as {dag.file} defines it.")
