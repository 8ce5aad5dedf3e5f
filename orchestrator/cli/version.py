import click

from orchestrator import __version__


@click.command()
def version() -> None:
    click.echo(__version__)
