"""A keeper is a warm process that forks children, carries their frames, writes their logs and ends their trees.

It has one thread and no connection but to its host, which is what makes it safe to fork.
"""

import contextlib
import gc
import math
import os
import signal
import socket
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn, Protocol

import msgspec

from orchestrator import processes
from orchestrator.config import settings
from orchestrator.runtime.output import Output
from orchestrator.wire import Channel, Exit, Frame, Op, Start, wait

SPARES_UNDER_LOAD = 8
SPARE_SECONDS = 2.0
UNASSIGNED = -1
_START = msgspec.json.Decoder(Start)


class Work(Protocol):
    def anticipate(self, start: Start) -> None:
        """Runs in the keeper, which has just started a child and may start more like it."""

    def run(self, channel: Channel, *, has_idle_time: bool) -> None:
        """Runs in a new child, which waits on `channel` for its order."""


@dataclass(eq=False)
class Child:
    pid: int
    channel: Channel
    output: Output
    id: int = UNASSIGNED
    kill_at: float | None = None
    kill_cause: str = ""
    was_killed: bool = False

    @property
    def descriptors(self) -> set[int]:
        return {self.channel.fileno(), *self.output.descriptors}


class Keeper:
    def __init__(self, own_id: int, host: Channel, work: Work, held: Iterable[int] = ()) -> None:
        self._id = own_id
        self._host = host
        self._work = work
        self._children: dict[int, Child] = {}
        self._routes: dict[int, Child] = {}
        """By id: the child itself, or the keeper below which it lives."""
        self._spares: list[Child] = []
        """Forked ahead of need."""
        self._spares_owed = 1
        self._last_start = 0.0
        self._signals, signals_in = os.pipe()
        self._private = {self._signals, signals_in, host.fileno(), *held}
        """Every descriptor that a new child must not keep."""
        self._is_told_to_leave = False
        self._lease_end = math.inf
        for descriptor in (self._signals, signals_in):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(signals_in, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._leave_soon)
        processes.adopt_orphans()
        gc.freeze()  # Or each child's first collection would copy every page that holds an object.

    def serve(self) -> NoReturn:
        try:
            while not self._host.is_closed and not self._is_told_to_leave:
                self._turn()
        except BaseException:
            traceback.print_exc()
        for child in self._children.values():
            self._kill(child)
            child.output.note("Its worker has gone, so this try is ended.")
        processes.kill_strays()
        os._exit(0)

    def _leave_soon(self, *_: object) -> None:
        self._is_told_to_leave = True

    def _turn(self) -> None:
        ready = self._wait(0 if self._spares_owed else self._until_next_chore())
        if not ready:
            self._tend_spares()
        if self._host.fileno() in ready:
            self._host.flush()
            for frame in self._host.receive():
                self._obey(frame)
        for child in self._children.values():
            if child.channel.fileno() in ready or child.output.pipe in ready:
                child.channel.flush()
                self._listen(child)
        if self._signals in ready:
            os.read(self._signals, 4096)
            self._reap()
        self._kill_overdue()

    def _tend_spares(self) -> None:
        if self._spares_owed:
            # With several children at work nothing waits on this process alone, and the batch is forked in one go.
            count = self._spares_owed if self._is_crowded else 1
            self._spares_owed -= count
            with contextlib.suppress(OSError):
                for _ in range(count):
                    self._spares.append(self._fork())
        elif len(self._spares) > 1 and time.monotonic() - self._last_start > SPARE_SECONDS:
            os.kill(self._spares.pop().pid, signal.SIGKILL)

    @property
    def _is_crowded(self) -> bool:
        return len(self._children) - len(self._spares) > 2

    def _take_spare(self) -> Child:
        """Under load, spares are forked several at a time: each fork makes this process copy the pages that it
        writes next, and a batch pays for that once."""
        child = self._spares.pop(0) if self._spares else self._fork()
        now = time.monotonic()
        if not self._spares:
            self._spares_owed = SPARES_UNDER_LOAD if now - self._last_start < 0.1 else 1
        self._last_start = now
        return child

    def _wait(self, seconds: float | None) -> set[int]:
        children = [child for child in self._children.values() if child.id != UNASSIGNED]
        pipes = (child.output.pipe for child in children if child.output.is_open)
        return wait((self._host, *(child.channel for child in children)), (self._signals, *pipes), seconds)

    def _obey(self, frame: Frame) -> None:
        if frame.op == Op.START and frame.keeper == self._id:
            self._start(frame)
        elif frame.op == Op.LEASE:
            self._lease_end = float(frame.payload)
        elif child := self._routes.get(frame.keeper if frame.op == Op.START else frame.child):
            self._routes[frame.child] = child
            if frame.op == Op.STOP and frame.child == child.id:
                self._stop(child, frame.payload.decode())
            else:
                child.channel.send(frame)

    def _start(self, frame: Frame) -> None:
        try:
            child = self._take_spare()
        except OSError as error:
            failure = Exit(1, f"could not be started ({error})")
            self._host.send(Frame(Op.EXIT, frame.child, msgspec.json.encode(failure)))
            return
        child.channel.send(frame)
        start = _START.decode(frame.payload)
        child.id = frame.child
        self._routes[child.id] = child
        child.output.begin(start.log, start.banner)
        self._private |= child.descriptors
        if start.time_limit is not None:
            self._limit(child, start.time_limit)
        self._work.anticipate(start)

    def _stop(self, child: Child, reason: str) -> None:
        child.output.note(reason)
        os.kill(child.pid, signal.SIGTERM)
        self._limit(child, settings().core.killed_task_cleanup_time, "was killed, as it did not stop when asked")

    def _limit(self, child: Child, seconds: float, cause: str = "was killed, as it ran past its time limit") -> None:
        child.kill_at, child.kill_cause = time.monotonic() + seconds, cause

    def _listen(self, child: Child) -> None:
        # What was printed before a call is in the log before the host hears of the call. A secret is announced
        # before it is printed, so the frames are read once more between reading the output and masking it.
        frames = list(child.channel.receive())
        if printed := child.output.read():
            frames += child.channel.receive()
        for frame in frames:
            if frame.op == Op.SECRET:
                child.output.masker.add(frame.payload.decode(errors="surrogatepass"))
        child.output.write(printed)
        for frame in frames:
            if frame.op == Op.EXIT:
                self._routes.pop(frame.child, None)
            if frame.op == Op.LIMIT:
                self._limit(child, float(frame.payload))
            elif frame.op != Op.SECRET:
                self._host.send(frame)

    def _reap(self) -> None:
        ended = []
        with contextlib.suppress(ChildProcessError):
            while (result := os.wait4(-1, os.WNOHANG))[0]:
                if child := self._children.pop(result[0], None):
                    self._kill(child)
                    ended.append((child, os.waitstatus_to_exitcode(result[1]), processes.usage_of(result[2])))
        if ended:
            processes.kill_strays(spare=self._children)
        for child, code, usage in ended:
            self._listen(child)
            cause = child.kill_cause if child.was_killed else processes.describe_exit(code)
            if code:
                child.output.note(f"The process {cause}.")
            self._private -= child.descriptors
            ending = Exit(code, cause, child.output.close(), usage)
            child.channel.socket.close()
            if child.id == UNASSIGNED:
                self._spares = [spare for spare in self._spares if spare is not child]
                continue
            self._routes = {key: route for key, route in self._routes.items() if route is not child}
            self._host.send(Frame(Op.EXIT, child.id, msgspec.json.encode(ending)))

    def _until_next_chore(self) -> float | None:
        times = [child.kill_at for child in self._children.values() if child.kill_at is not None]
        if self._lease_end < math.inf and any(not child.was_killed for child in self._routes.values()):
            times.append(self._lease_end)
        if len(self._spares) > 1:
            times.append(self._last_start + SPARE_SECONDS)
        return min(max(0.0, min(times) - time.monotonic()), 3600) if times else None

    def _kill_overdue(self) -> None:
        now = time.monotonic()
        if now >= self._lease_end:
            for child in self._routes.values():
                child.kill_at, child.kill_cause = (
                    now,
                    "was killed, as its worker could not reach the database for too long",
                )
        for child in self._children.values():
            if child.kill_at is not None and child.kill_at <= now:
                child.kill_at, child.was_killed = None, True
                self._kill(child)

    def _kill(self, child: Child) -> None:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)

    def _fork(self) -> Child:
        ours, theirs = socket.socketpair()
        output, output_in = os.pipe()
        parent = os.getpid()
        try:
            pid = os.fork()
        except OSError:
            os.close(output)
            os.close(output_in)
            raise
        if pid == 0:
            ours.close()
            os.close(output)
            self._live_as_child(parent, theirs, output_in)
        theirs.close()
        os.close(output_in)
        child = self._children[pid] = Child(pid, Channel(ours), Output(output))
        self._private |= child.descriptors
        return child

    def _live_as_child(self, parent: int, connection: socket.socket, output: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.setsid()
            processes.die_with_parent(parent)
            processes.adopt_orphans()
            os.dup2(output, 1)
            os.dup2(output, 2)
            # By number, since touching each sibling's objects would copy their pages. Those are never used again.
            for descriptor in (output, *self._private):
                os.close(descriptor)
            self._work.run(Channel(connection), has_idle_time=not self._is_crowded)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
