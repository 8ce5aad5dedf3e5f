"""Commands that load authors' code into this process, to say something about it."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from orchestrator import inprocess
from orchestrator.cli.home import open_parsed_home
from orchestrator.cli.options import only_under_option
from orchestrator.cli.output import output_option, print_rows, printable
from orchestrator.cli.owners import code_of_team_option, place_meant
from orchestrator.config import settings
from orchestrator.errors import UserError
from orchestrator.model.code import CodeRef
from orchestrator.model.orders import TryConnection
from orchestrator.model.teams import NO_TEAM
from orchestrator.parsing.asking import ask
from orchestrator.queries import teams
from orchestrator.runtime.dagbag import DagBag
from orchestrator.runtime.loader import prepare_process
from orchestrator.runtime.plugins import PARTS, describe_plugins, try_connection


@click.command()
@code_of_team_option
@only_under_option
@output_option
def report(team: str | None, subdir: CodeRef | None, output: str) -> None:
    """Import each DAG file in this process, and list the slowest first. A library counts for its first user.

    The files are those of the home's dags folder, or of one team.
    """
    under = place_meant(team, subdir) or CodeRef()
    folder = _enter(under.team) if under.team else settings().dags_folder
    with _authors_code():
        bag = DagBag(folder / under.path)
    rows = (
        {
            "file": str(Path(stat.file).relative_to(folder)),
            "duration": round(stat.duration.total_seconds(), 4),
            "dag_num": stat.dag_num,
            "task_num": stat.task_num,
            "dags": [dag.dag_id for dag in bag.dags.values() if dag.fileloc == stat.file],
            "has_import_errors": stat.file in bag.import_errors,
        }
        for stat in sorted(bag.dagbag_stats, key=lambda stat: -stat.duration)
    )
    print_rows(rows, output, empty=f"No DAG files found in {folder}.")


@click.command()
@output_option
def plugins(output: str) -> None:
    with _authors_code():
        found = describe_plugins()
    rows: list[dict[str, Any]] = [
        {"name": each.name, "source": each.source, **each.parts, "not_loaded": each.not_loaded}
        for each in (*found.loaded, *found.passed_over)
    ]
    used = [part for part in (*PARTS, "not_loaded") if any(row[part] for row in rows)]
    print_rows(rows, output, empty="No plugins are loaded.", brief=["name", "source", *used])


@click.command()
@click.argument("conn_id")
@click.option("--team", default=NO_TEAM, help="Try the one that this team's DAGs get.")
def test_connection(conn_id: str, team: str) -> None:
    """Have a connection's hook try it, from this machine. Exits with 1 if that fails."""
    if team:
        # A Connection can make its hook read a file or start a program, so a team's counts as that team's code.
        who = open_parsed_home(from_any_folder=True)
        failures = ask(who.db, TryConnection(code=teams.live_code(who, team), conn_id=conn_id), "Its hook")
    else:
        with _authors_code():
            failures = try_connection(conn_id)
    if failures:
        raise UserError(printable(f"The test of {conn_id} failed: {failures[0]}"))
    click.echo(f"Connection {conn_id} works.")


def _enter(team: str) -> Path:
    """Make this a process for the team's live code, and return its dags folder."""
    who = open_parsed_home(from_any_folder=True)
    return inprocess.enter(who.db, teams.live_code(who, team))


@contextlib.contextmanager
def _authors_code() -> Iterator[None]:
    """What it prints is masked, and kept out of the command's own output."""
    prepare_process()
    with contextlib.redirect_stdout(sys.stderr), inprocess.serving(inprocess.local_server()):
        yield
