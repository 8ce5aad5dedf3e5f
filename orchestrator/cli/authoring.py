"""Commands for people who write DAG files."""

import os
import sys
from pathlib import Path

import click

from orchestrator.cli.output import notice
from orchestrator.config import settings
from orchestrator.errors import UserError

_STARTUP = Path(__file__).with_name("startup")


@click.command(
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}, add_help_option=False
)
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def python(args: tuple[str, ...]) -> None:
    # The interpreter itself reads the arguments, so scripts, -m, -c, stdin and the prompt are all Python's own.
    search = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": search, "ORCH_HOME": str(settings().home)}
    os.execve(sys.executable, [sys.executable, *args], environment)


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="typings")
def stubs(folder: Path) -> None:
    """Write `airflow` type stubs into FOLDER, so that an editor resolves and completes Airflow's names.

    Pyright and VS Code look in ./typings, the default. For mypy, add the folder to MYPYPATH.
    """
    from orchestrator.compat.stubs import write_stubs  # It imports all that authors use; `orch python` need not wait.

    try:
        notice(f"Wrote {write_stubs(folder)}.")
    except OSError as error:
        raise UserError(f"The stubs cannot be written: {error}") from None
