"""Starts a worker's process, and gives it orders."""

import contextlib
import logging
import socket
import subprocess
import time
from collections import deque
from collections.abc import Sequence

import msgspec

from orchestrator.config import Settings
from orchestrator.forkserver import launcher
from orchestrator.forkserver.processes import describe_exit
from orchestrator.forkserver.wire import Channel, Frame, Op
from orchestrator.model.spec import Value
from orchestrator.worker.backend.values import Ticket

log = logging.getLogger(__name__)

TICKETS = msgspec.json.Decoder(list[Ticket])


class WorkerOptions(Value, frozen=True, kw_only=True):
    is_remote: bool = False
    sends_logs: bool = False
    """The worker sends logs to the database, instead of keeping them in files."""
    queues: tuple[str, ...] = ()
    """The worker announces the queues that feed it, so that `orch why` can name a queue that nobody serves."""
    worker_id: str | None = None
    has_one_try: bool = False
    relays: bool = False
    """A scheduler is at the other end of the channel, and answers the offers of `relay.py`."""


class WorkerProcess:
    def __init__(self, settings: Settings, options: WorkerOptions) -> None:
        self._options = options
        self._settings = settings
        self.deaths = deque[float](maxlen=10)
        """It was last found dead at these monotonic times."""
        self._spawn()

    @property
    def pid(self) -> int:
        return self._process.pid

    def submit(self, tickets: Sequence[Ticket]) -> None:
        self.channel.send(Frame(Op.START, 0, msgspec.json.encode(tickets)))

    def look_for_jobs(self) -> None:
        self.submit([])

    def take_offers(self) -> list[bytes]:
        return [frame.payload for frame in self.channel.receive()]

    def answer_offers(self, answer: bytes) -> None:
        self.channel.send(Frame(Op.REPLY, 0, answer))

    def revive(self) -> bool:
        """Returns whether the worker had died, in which case its unclaimed tickets must be sent again."""
        if (code := self._process.poll()) is None:
            return False
        log.error("The worker %s. Starting another.", describe_exit(code))
        self.deaths.append(time.monotonic())
        self.channel.close()
        self._spawn()
        return True

    def stop_tries(self, reason: str) -> None:
        self.channel.send(Frame(Op.STOP, 0, reason.encode()))

    def drain(self) -> None:
        """This is `leave` for a signal handler, which must not write to the channel."""
        self._process.terminate()

    def leave(self) -> None:
        """The worker finishes its tries and then exits. Meanwhile it can still be told to stop them."""
        self.channel.send(Frame(Op.LEAVE, 0))

    def has_left(self, patience: float = 0) -> bool:
        self.channel.flush()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
            self.channel.close()
        return self._process.poll() is not None

    def _spawn(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            end, options = theirs.fileno(), msgspec.json.encode(self._options).decode()
            self._process = launcher.start(self._settings, "orchestrator.worker", end, options, keep=[end])
        self.channel = Channel(ours.detach())
