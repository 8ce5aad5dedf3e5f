"""`orch providers`."""

import click

from orchestrator.cli.output import notice, output_option, print_rows
from orchestrator.compat.providers import installer
from orchestrator.model.providers import PACKAGE_PREFIX, provider_of


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--package", "packages", multiple=True, help="Any other package that depends on Airflow; may be repeated."
)
@click.option("--latest", is_flag=True, help="Take the newest versions, not those that orch tests.")
def install(names: tuple[str, ...], packages: tuple[str, ...], latest: bool) -> None:
    """Install providers and their libraries, without Airflow, into the Python that orch runs on.

    A name is like postgres or cncf.kubernetes, and may have extras or a version: 'amazon[aiobotocore]', http==6.0.0.
    """
    wanted = [installer.requirement_for(name) for name in names]
    wanted += [installer.requirement_for(name, is_package=True) for name in packages]
    if not wanted:
        raise click.UsageError("Name a provider, such as postgres. `orch providers list --all` shows the tested ones.")
    notice(f"Installing {', '.join(each.name for each in wanted)}. A large provider takes some minutes.")
    before = installer.installed_versions()
    installation = installer.Installation(wanted, latest=latest)
    installation.run()
    for package, version in sorted(installation.packages.items()):
        click.echo(f"Installed {package} {version}.")
    after = installer.installed_versions()
    for library in sorted(installation.left_out - after.keys()):
        notice(f"{library} was left out, since it needs a compiler. {installer.LEFT_OUT[library]}")
    if changed := [f"{name} {after[name]}" for name in sorted(before) if after.get(name, before[name]) != before[name]]:
        notice(f"Changed to {', '.join(changed)}. Restart orch's services, if they are running.")


@click.command()
@click.option("--all", "show_all", is_flag=True, help="Also the tested providers that are not installed.")
@output_option
def list_providers(show_all: bool, output: str) -> None:
    installed, tested = installer.installed_versions(), installer.tested_versions()
    rows = (
        {
            "provider": provider_of(name),
            "version": installed.get(name),
            "tested": tested.get(name),
            "package_name": name,
        }
        for name in sorted({*installed, *(tested if show_all else ())})
        if name.startswith(PACKAGE_PREFIX)
    )
    print_rows(rows, output, empty="No provider is installed. Add one like this: orch providers install postgres")
