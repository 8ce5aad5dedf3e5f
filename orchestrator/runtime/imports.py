"""Imports a file in a child, within the time limit, and with the libraries that its keeper has loaded."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NoReturn, TypeVar

from orchestrator.config import settings
from orchestrator.forkserver.client import Client
from orchestrator.forkserver.signals import bare_signal
from orchestrator.forkserver.warm.import_log import ImportLog
from orchestrator.forkserver.wire import Op
from orchestrator.runtime import loader
from orchestrator.sdk import scope

Log = TypeVar("Log", bound=ImportLog)


def load(
    file: Path, client: Client, log: AbstractContextManager[Log], wanted: tuple[str | None, str | None] = (None, None)
) -> tuple[loader.LoadedFile, Log]:
    bare_signal.signal(bare_signal.SIGALRM, _give_up)
    bare_signal.setitimer(bare_signal.ITIMER_REAL, settings().core.dagbag_import_timeout, 1)
    scope.wanted = wanted
    try:
        with log as imports:
            loaded = loader.load(file)
    finally:
        scope.wanted = None, None
        bare_signal.setitimer(bare_signal.ITIMER_REAL, 0)
        bare_signal.signal(bare_signal.SIGALRM, bare_signal.SIG_DFL)
    move_if_misplaced(imports, client)
    return loaded, imports


def move_if_misplaced(imports: ImportLog, client: Client) -> None:
    """A file that would not have loaded its keeper's libraries as they are starts again without them."""
    if not imports.fits:
        client.send(Op.MISPLACED)
        os._exit(0)


def _give_up(*_: object) -> NoReturn:
    seconds = settings().core.dagbag_import_timeout
    raise TimeoutError(f"The import took longer than {seconds:g} s ([core] dagbag_import_timeout).")
