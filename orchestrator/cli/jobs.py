"""`orch jobs check`."""

import click

from orchestrator.cli.home import open_home
from orchestrator.errors import UserError
from orchestrator.store import leadership


@click.command()
@click.option("--job-type", hidden=True, expose_value=False)  # The scheduler also parses and runs triggers.
def check() -> None:
    leader = leadership.current(open_home())
    if leader is None or leader.backfills_only:
        raise UserError("No scheduler is leading.")
    click.echo(f"Process {leader.pid} on {leader.hostname} is leading.")
