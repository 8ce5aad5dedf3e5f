"""A process beside the scheduler, such as the alerter. The scheduler never waits for it, and replaces one that dies."""

import contextlib
import logging
import socket
import subprocess
from collections.abc import Callable

from orchestrator.forkserver import launcher
from orchestrator.forkserver.processes import describe_exit
from orchestrator.forkserver.service import Every

log = logging.getLogger(__name__)
RESTART_PAUSE = 5.0


class Companion:
    def __init__(self, name: str, start: Callable[[int], launcher.Process]) -> None:
        """`start` gets the descriptor of a socket, whose closing tells the process that the scheduler has gone."""
        self._name, self._start = name, start
        self._restarting = Every(RESTART_PAUSE)
        self._spawn()

    def send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # It is busy or dead.
            self._socket.send(data)

    def revive(self) -> None:
        if (code := self._process.poll()) is not None and self._restarting.is_due():
            log.error("The %s %s. Starting another.", self._name, describe_exit(code))
            self._socket.close()
            self._spawn()

    def close(self, patience: float = 0) -> None:
        """It sends what is left, and then exits. It does the same when the scheduler is killed."""
        self._socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)

    def _spawn(self) -> None:
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            self._process = self._start(theirs.fileno())
