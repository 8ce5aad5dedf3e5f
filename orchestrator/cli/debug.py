"""Running authors' code in this process, where a debugger can reach it."""

import os
import re
from datetime import datetime
from typing import Any

import click

from orchestrator import inprocess
from orchestrator.cli.dates import DATE, parse_date
from orchestrator.cli.home import open_dags_folder, open_home
from orchestrator.cli.options import json_object, map_index_option, subdir_option
from orchestrator.cli.output import notice
from orchestrator.errors import NotFound, UserError
from orchestrator.model.records import RunRecord
from orchestrator.model.states import RunState, TaskState
from orchestrator.parsing import ownership
from orchestrator.queries import runs
from orchestrator.sdk import masking


def _pattern(ctx: click.Context, param: click.Parameter, written: str | None) -> re.Pattern[str] | None:
    try:
        return None if written is None else re.compile(written)
    except re.error as error:
        raise click.BadParameter(f"it is not a regular expression ({error}).") from None


_run_argument = click.argument("run", metavar="[RUN_ID_OR_DATE]", required=False)
_post_mortem_option = click.option("-m", "-pm", "--post-mortem", is_flag=True, help="Open the debugger on a failure.")


@click.command()
@click.argument("dag_id")
@click.argument("logical_date", type=DATE, required=False)
@click.option("-c", "--conf", callback=json_object, help="The run's conf and params, as a JSON object.")
@click.option("--partition-key", help="The run's partition, if the DAG is partitioned.")
@click.option("--mark-success-pattern", callback=_pattern, help="Count the tasks whose id matches as done.")
@_post_mortem_option
@subdir_option
def test_dag(dag_id: str, logical_date: datetime | None, **options: Any) -> None:
    """Run a whole DAG in this process, with no scheduler, by default for now. Exits with 1 if the run fails."""
    db = open_dags_folder().db if ownership.is_own(open_home().db) else inprocess.database()
    run = inprocess.test_dag(inprocess.load_dag(db, dag_id), logical_date, **options)
    click.get_current_context().exit(0 if run.state == RunState.SUCCESS else 1)


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@_run_argument
@click.option("-t", "-tp", "--task-params", callback=json_object, help="Params, as a JSON object.")
@click.option("--env-vars", callback=json_object, help="Environment variables, as a JSON object.")
@click.option("-n", "-dr", "--dry-run", is_flag=True, help="Only render its templated fields.")
@_post_mortem_option
@map_index_option
@subdir_option
def test_task(
    dag_id: str,
    task_id: str,
    run: str | None,
    task_params: dict[str, Any] | None,
    env_vars: dict[str, Any] | None,
    dry_run: bool,
    post_mortem: bool,
    map_index: int,
) -> None:
    """Run one task in this process, whatever it depends on, and record nothing. Exits with 1 if it fails."""
    if dry_run and task_params:
        raise click.UsageError("--dry-run renders with the DAG's own params: leave out --task-params.")
    db = open_dags_folder().db
    os.environ.update({name: str(value) for name, value in (env_vars or {}).items()})
    dag, named = inprocess.load_dag(db, dag_id), _run_or_date(dag_id, run)
    if dry_run:
        _print_fields(inprocess.render_task(dag, task_id, named, map_index))
        return
    state = inprocess.test_task(dag, task_id, named, map_index, task_params, post_mortem)
    notice(f"{task_id} ended as {state}.")
    click.get_current_context().exit(0 if state in (TaskState.SUCCESS, TaskState.SKIPPED) else 1)


@click.command()
@click.argument("dag_id")
@click.argument("task_id")
@_run_argument
@map_index_option
@subdir_option
def render(dag_id: str, task_id: str, run: str | None, map_index: int) -> None:
    dag = inprocess.load_dag(open_dags_folder().db, dag_id)
    _print_fields(inprocess.render_task(dag, task_id, _run_or_date(dag_id, run), map_index))


def _run_or_date(dag_id: str, written: str | None) -> RunRecord | datetime | None:
    """Any date will do, whether or not it has a run."""
    if written is None:
        return None
    try:
        return runs.get(open_home(), dag_id, written)
    except NotFound as no_run:
        try:
            return parse_date(written)
        except UserError as no_date:
            raise (no_date if written[:1].isdigit() else no_run) from None


def _print_fields(fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        click.secho(f"# {name}", bold=True)
        click.echo(masking.masker.mask(f"{value}\n"))
