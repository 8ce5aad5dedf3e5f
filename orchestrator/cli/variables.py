"""`orch variables`."""

import json
from typing import Any

import click

from orchestrator.actions import documents
from orchestrator.actions import variables as actions
from orchestrator.actions.documents import OnExisting
from orchestrator.cli.home import open_home
from orchestrator.cli.options import resolve_option
from orchestrator.cli.output import output_option, print_rows
from orchestrator.cli.owners import check_resolvable, mention_others, of_team, only_team_option, team_option
from orchestrator.cli.task_log import as_in_a_task, mask_in_task_log
from orchestrator.cli.transfer import file_argument, read_file, report_import, write_json_export
from orchestrator.config import settings
from orchestrator.errors import NotFound, UserError
from orchestrator.model.masking import MASK
from orchestrator.queries import variables


@click.command()
@click.option("--show-values", is_flag=True, help="Show the values too, secrets included.")
@click.option("--hide-sensitive", is_flag=True, hidden=True)
@only_team_option
@output_option
def list_variables(show_values: bool, hide_sensitive: bool, team: str | None, output: str) -> None:
    who = open_home()
    rows = [(owner, {"key": key, "description": text}) for key, text, owner in variables.described(who)]
    if show_values:
        teams = () if hide_sensitive else {owner for owner, _ in rows if team in (None, owner)}
        shown = {owner: _values(actions.export_variables(who, owner)) for owner in teams}
        mask_in_task_log(variables=(pair for values in shown.values() for pair in values.items()))
        rows = [(owner, row | {"val": shown.get(owner, {}).get(row["key"], MASK)}) for owner, row in rows]
    print_rows(of_team(rows, team), output, empty="No variables are set.")


@click.command()
@click.argument("key")
@click.option("-d", "--default", help="Print this if there is no such variable.")
@click.option("-j", "--json", "as_json", is_flag=True, help="Read the value as JSON; a string loses its quotes.")
@resolve_option
@team_option
def get(key: str, default: str | None, as_json: bool, resolve: bool, team: str) -> None:
    check_resolvable(resolve, team)
    try:
        is_confined = settings().is_confined and not team  # Only the task's worker can answer.
        found = _resolved(key) if resolve or is_confined else None
        if found is None and is_confined:
            raise NotFound("variable", key)
        value = variables.true_value(open_home(), key, team) if found is None else found
        mask_in_task_log(variables=[(key, value)])
        value = documents.as_text(json.loads(value)) if as_json else value
    except NotFound:
        if default is None:
            raise
        value = default
    except ValueError as error:
        raise UserError(f"Variable {key!r} is not JSON: {error}.") from None
    print(value)  # click.echo would drop escape sequences from a value that is piped on.


@click.command()
@click.argument("key")
@click.argument("value")
@click.option("--description", help="What it is for.")
@click.option("-j", "--json", "as_json", is_flag=True, help="Store the value as a JSON string, in quotes.")
@team_option
def set_(key: str, value: str, description: str | None, as_json: bool, team: str) -> None:
    """Set a variable. Put `--` before a value that starts with a dash and is no number."""
    actions.set_variable(open_home(), key, json.dumps(value) if as_json else value, description, team)
    click.echo(f"Set variable {key}.")


@click.command()
@click.argument("key")
@team_option
def delete(key: str, team: str) -> None:
    actions.delete_variable(open_home(), key, team)
    click.echo(f"Deleted variable {key}.")


@click.command()
@file_argument
@team_option
def export(file: str, team: str) -> None:
    who = open_home()
    mention_others(team, (row.team for row in variables.described(who)))
    exported = actions.export_variables(who, team)
    mask_in_task_log(variables=_values(exported).items())
    write_json_export(file, exported, "variable")


@click.command()
@file_argument
@click.option(
    "-a",
    "--action-on-existing-key",
    "on_existing",
    type=click.Choice(["overwrite", "skip", "fail"], case_sensitive=False),
    default="overwrite",
    help="What to do with a key that is already set; overwrite by default.",
)
@team_option
def import_(file: str, on_existing: OnExisting, team: str) -> None:
    result = actions.import_variables(open_home(), read_file(file), documents.format_of(file), on_existing, team)
    report_import(result, "variable")


def _values(exported: dict[str, Any]) -> dict[str, str]:
    return {key: each if isinstance(each, str) else each["value"] for key, each in exported.items()}


def _resolved(key: str) -> str | None:
    from orchestrator.sdk.variable import Variable  # The other commands do without the SDK.

    with as_in_a_task():
        return Variable.get_variable_from_secrets(key)
