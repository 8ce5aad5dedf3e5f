"""How this installation stands: `orch info` and `orch jobs check`."""

import platform
import socket
import sys

import click

from orchestrator.cli.home import open_home
from orchestrator.cli.output import output_option, print_record
from orchestrator.cli.presence import is_present
from orchestrator.config import __version__, settings
from orchestrator.errors import UserError
from orchestrator.model.providers import PACKAGE_PREFIX, provider_of
from orchestrator.queries import health
from orchestrator.queries.principal import Database


@click.command()
@output_option
def info(output: str) -> None:
    """Describe this installation, for a bug report. It shows no password, and does not open the database."""
    from orchestrator.compat.providers.installer import installed_versions  # A health check need not wait for it.
    from orchestrator.switching.check.real_airflow import about_real_airflow

    ours, installed = settings(), sorted(installed_versions().items())
    about = {
        "version": __version__,
        "python": f"{platform.python_version()} at {sys.executable}",
        "system": platform.platform(),
        "home": ours.home,
        "dags_folder": ours.dags_folder,
        "plugins_folder": ours.plugins_folder,
        "base_log_folder": ours.logs_folder,
        "database": Database(ours).address,
        "executor": ours.core.executor,
        "providers": [
            f"{provider_of(name)}=={number}" for name, number in installed if name.startswith(PACKAGE_PREFIX)
        ],
    }
    print_record(about | ({"airflow": beside} if (beside := about_real_airflow()) else {}), output)


@click.command()
@click.option("--local", is_flag=True, help="One must also run on this host, leading or standing by.")
@click.option("--hostname", help="The leader must run on that host. For this host, it is the same as --local.")
def check_jobs(local: bool, hostname: str | None) -> None:
    if local and hostname:
        raise click.UsageError("Give --local or --hostname, not both.")
    leader = health.leader(who := open_home())
    if leader is None:
        raise UserError("No scheduler is leading.")
    leading = f"Process {leader.pid} on {leader.hostname} is leading."
    if is_about_here := local or hostname == socket.gethostname():
        if not is_present(settings()):
            raise UserError(f"No scheduler of this home runs on this host. {leading}")
    elif hostname and hostname != leader.hostname:
        raise UserError(f"{leading} Whether one stands by on {hostname} can be checked only there.")
    # To restart a standby would mend nothing.
    if (not is_about_here or leader.hostname == socket.gethostname()) and (stall := health.stall(who)):
        raise UserError(f"{leading} {stall}")
    click.echo(leading)
