"""`--team`, in the commands for what teams own: DAG files, Variables, Connections and pools."""

from collections.abc import Iterable, Mapping
from typing import Any

import click

from orchestrator.cli.output import notice
from orchestrator.config import settings
from orchestrator.errors import NotFound
from orchestrator.model.code import BUNDLE, CodeRef
from orchestrator.model.teams import NO_TEAM

team_option = click.option(
    "--team", "--team-name", "team", default=NO_TEAM, help="The team that owns it. Without one, it is shared."
)
only_team_option = click.option("--team", help="Only those that this team owns.")


def _team_of_bundle(ctx: click.Context, param: click.Parameter, names: tuple[str, ...]) -> str | None:
    for name in names:
        if name not in (*settings().teams, BUNDLE):
            raise NotFound("team or bundle", name, (*settings().teams, BUNDLE))
    if len(set(names)) > 1:
        raise click.BadParameter("name one team, or none for all.")
    return next((name if name in settings().teams else NO_TEAM for name in names), None)


code_of_team_option = click.option(
    "--team",
    "-B",
    "--bundle-name",
    "team",
    multiple=True,
    callback=_team_of_bundle,
    help="Only the files of this team.",
)


def place_meant(team: str | None, subdir: CodeRef | None) -> CodeRef | None:
    """Join --team and --subdir. None stands for the files of all."""
    if subdir and team not in (None, subdir.team):
        raise click.UsageError("--subdir is not in the dags folder of that team.")
    return subdir or (None if team is None else CodeRef(team))


def of_team(rows: Iterable[tuple[str, Mapping[str, Any]]], wanted: str | None) -> list[Mapping[str, Any]]:
    """Take pairs of a team and a row of a list. Only an installation with teams gets a column for them."""
    pairs = list(rows)
    teams = {*settings().teams, *(team for team, _ in pairs if team)}
    if wanted and wanted not in teams:
        raise NotFound("team", wanted, teams)
    return [{**row, "team": team or None} if teams else row for team, row in pairs if wanted in (None, team)]


def mention_others(exported: str, owners: Iterable[str]) -> None:
    teams = sorted(set(owners) - {NO_TEAM})
    if exported == NO_TEAM and teams:
        notice(f"These are the shared ones. Export each team's own with --team: {', '.join(teams)}.")
    elif exported and exported not in (*teams, *settings().teams):
        raise NotFound("team", exported, settings().teams)


def check_resolvable(resolve: bool, team: str) -> None:
    if resolve and team:
        raise click.UsageError("--resolve cannot take --team, since a team's tasks have an environment of their own.")
