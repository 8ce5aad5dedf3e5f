"""A keeper's children before they have an order. They are forked ahead of need, and in batches under load."""

import contextlib
import itertools
import math
import os
import resource
import signal
import socket
import time
import traceback
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from orchestrator.config import IS_LINUX
from orchestrator.forkserver import fork_hooks, processes
from orchestrator.forkserver.huge_pages import pack_heap
from orchestrator.forkserver.signals import bare_signal
from orchestrator.forkserver.wire import Channel, logs_in_transit

MOST = 16 if IS_LINUX else 1
"""Elsewhere a spare is a new interpreter, which costs too much to be made in vain."""
LONGEST_FORKING = 0.02
"""A batch may keep the keeper from its children for this many seconds of its own CPU time."""
BUSY_SECONDS, IDLE_SECONDS = 0.25, 1.0 if IS_LINUX else 60.0
KEEPERS_SIGNALS = (bare_signal.SIGCHLD, bare_signal.SIGTERM)


class Spare(NamedTuple):
    pid: int
    channel: Channel
    output: int
    """The spare prints to this pipe."""

    def close(self, private: set[int]) -> None:
        private -= {self.channel.descriptor, self.output}
        self.channel.close()
        os.close(self.output)


class _Descriptors(NamedTuple):
    keepers_socket: int
    childs_socket: int
    keepers_pipe: int
    childs_pipe: int

    @classmethod
    def open(cls) -> "_Descriptors":
        ours, theirs = socket.socketpair()
        pipe = os.pipe()
        return cls(ours.detach(), theirs.detach(), *pipe)


class Spares:
    def __init__(self, run: Callable[[Channel], None], private: set[int]) -> None:
        """Each child closes the descriptors that are in `private` at its birth, and runs `run`."""
        self._run = run
        self._usual_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        """A keeper raises its limit, since it needs three descriptors for each child. Children get this one back."""
        processes.raise_file_limit()
        self._private = private
        self._waiting: dict[int, Spare] = {}
        self._dismissed: dict[int, Spare] = {}
        self._batch = self._largest_batch = 1
        self._last_needed = self._last_forked = 0.0
        self._is_packed = False
        self.are_owed = True

    @property
    def pids(self) -> set[int]:
        return {*self._waiting, *self._dismissed}

    @property
    def next_chore(self) -> float:
        return self._last_needed + IDLE_SECONDS if self._waiting else math.inf

    def take(self) -> Spare:
        if not self._waiting:
            self._fork(1)
        self.are_owed, self._last_needed = len(self._waiting) == 1, time.monotonic()
        return self._waiting.pop(next(iter(self._waiting)))

    def refill(self) -> None:
        now = time.monotonic()
        self._batch = min(self._batch * 2, MOST) if now - self._last_forked < BUSY_SECONDS else 1
        self.are_owed = False
        if self._batch == MOST > 1 and not self._is_packed:
            self._is_packed = True
            pack_heap()
        with contextlib.suppress(OSError):  # `take` tries again, and has someone to tell.
            self._fork(min(self._batch, self._largest_batch))

    def tend(self) -> None:
        while time.monotonic() > self.next_chore:
            pid, spare = self._waiting.popitem()
            self._dismissed[pid] = spare
            os.kill(pid, signal.SIGKILL)

    def forget(self, pid: int) -> None:
        """Close the descriptors of a process that has been reaped, if it was a spare."""
        if spare := self._waiting.pop(pid, None) or self._dismissed.pop(pid, None):
            spare.close(self._private)

    def _fork(self, count: int) -> None:
        """After a fork this process copies each page that it writes, so a batch has nothing between its forks."""
        ends: list[_Descriptors] = []
        pids: list[int] = []
        parent, started = os.getpid(), time.process_time()
        try:
            ends += (_Descriptors.open() for _ in range(count))
            unwanted = (*self._private, *logs_in_transit, *itertools.chain(*ends))
            fork_hooks.is_alone = True
            for each in ends:
                if not (pid := os.fork()):
                    self._run_as_child(parent, each, unwanted)
                pids.append(pid)
        finally:
            fork_hooks.is_alone = False
            for each, pid in zip(ends, pids, strict=False):
                self._waiting[pid] = Spare(pid, Channel(each.keepers_socket), each.keepers_pipe)
                self._private |= {each.keepers_socket, each.keepers_pipe}
            for descriptor in set(itertools.chain(*ends)) - self._private:
                os.close(descriptor)
        self._last_needed = self._last_forked = time.monotonic()
        self._largest_batch = math.ceil(LONGEST_FORKING * count / max(time.process_time() - started, 1e-6))

    def _run_as_child(self, parent: int, ends: _Descriptors, unwanted: tuple[int, ...]) -> NoReturn:
        try:
            fork_hooks.is_alone = False
            bare_signal.set_wakeup_fd(-1)
            for number in KEEPERS_SIGNALS:
                bare_signal.signal(number, bare_signal.SIG_DFL)
            processes.lead_tree(parent)
            _, own_socket, _, own_pipe = ends
            os.dup2(own_pipe, 1)
            os.dup2(own_pipe, 2)
            for descriptor in unwanted:
                if descriptor != own_socket:
                    os.close(descriptor)
            resource.setrlimit(resource.RLIMIT_NOFILE, self._usual_limit)
            self._run(Channel(own_socket))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)  # A child that got back into the keeper's loop would kill its siblings.
