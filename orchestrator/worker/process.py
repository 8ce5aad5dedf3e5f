"""A worker as its parent sees it."""

import contextlib
import logging
import socket
import subprocess
from collections.abc import Sequence

import msgspec

from orchestrator.children.tree import child_environment, python_module
from orchestrator.config import Settings
from orchestrator.processes import describe_exit
from orchestrator.store.tries import Ticket
from orchestrator.wire import Channel, Frame, Op

log = logging.getLogger(__name__)


class WorkerProcess:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._spawn()

    def submit(self, tickets: Sequence[Ticket]) -> None:
        self.channel.send(Frame(Op.START, 0, msgspec.json.encode(tickets)))

    def look_for_jobs(self) -> None:
        self.submit([])

    def revive(self) -> bool:
        """Returns whether it had died, and its unclaimed tickets with it."""
        if self._process.poll() is None:
            return False
        log.error("The worker %s. Starting another.", describe_exit(self._process.returncode))
        self.channel.socket.close()
        self._spawn()
        return True

    def stop_tries(self, reason: str) -> None:
        self.channel.send(Frame(Op.STOP, 0, reason.encode()))

    def close(self, patience: float) -> bool:
        """It finishes its tries and then exits. Returns whether it has done so within `patience` seconds."""
        self.channel.socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        return self._process.returncode is not None

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                python_module("orchestrator.worker", theirs.fileno()),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env=child_environment(self._settings),
                start_new_session=True,  # Ctrl-C is for the scheduler to interpret.
            )
        self.channel = Channel(ours)
