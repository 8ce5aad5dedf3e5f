"""A keeper is a warm process that forks children, carries their frames, writes their logs and ends their trees.

It has one thread and no connection but to its host, which is what makes it safe to fork.
"""

import contextlib
import gc
import itertools
import math
import os
import signal
import socket
import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, NoReturn, Protocol

import msgspec

from orchestrator import processes
from orchestrator.config import settings
from orchestrator.runtime.output import Output
from orchestrator.runtime.signals import bare_signal
from orchestrator.wire import ROOT, Channel, Exit, Frame, Op, Start, wait

MOST_SPARES = 16
LONGEST_FORKING = 0.02
SPARE_SECONDS = 1.0
ASIDE_SECONDS = 0.1
UNASSIGNED = -1
_SIGNALS = (bare_signal.SIGCHLD, bare_signal.SIGTERM)
_START = msgspec.json.Decoder(Start)


class Work(Protocol):
    def is_fresh(self) -> bool:
        """Whether what this keeper has loaded may still be handed to a child."""

    def anticipate(self, start: Start) -> None:
        """Runs in the keeper, which has just started a child and may start more like it."""

    def run(self, channel: Channel) -> None:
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
    aside: tuple[float, Frame] | None = None
    """With the time at which it is passed on."""

    @property
    def descriptors(self) -> set[int]:
        return {self.channel.descriptor, *self.output.descriptors}


class _Lines(NamedTuple):
    """The ends of a child's socket, and of the pipe for its output."""

    keepers_socket: int
    childs_socket: int
    keepers_pipe: int
    childs_pipe: int

    @classmethod
    def open(cls) -> "_Lines":
        ours, theirs = socket.socketpair()
        pipe = os.pipe()
        return cls(ours.detach(), theirs.detach(), *pipe)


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
        self._batch = self._most_spares = 1
        self._owes_spares = True
        self._last_start = self._last_forking = 0.0
        self._signals, signals_in = os.pipe()
        self._private = {self._signals, signals_in, host.descriptor, *held}
        """Every descriptor that a new child must not keep."""
        self._is_told_to_leave = False
        self._lease_end = math.inf
        for descriptor in (self._signals, signals_in):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(signals_in, warn_on_full_buffer=False)
        self._handler = self._hear_signal  # Kept, or each child would free it.
        for number in _SIGNALS:
            signal.signal(number, self._handler)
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

    def _hear_signal(self, number: int, _: object) -> None:
        self._is_told_to_leave |= number == signal.SIGTERM

    def _turn(self) -> None:
        ready = self._wait(0 if self._owes_spares else self._until_next_chore())
        if self._host.descriptor in ready:
            for frame in self._host.receive():
                self._obey(frame)
        for child in self._working():
            if child.channel.descriptor in ready or child.output.pipe in ready:
                child.channel.flush()
                self._listen(child)
        if self._signals in ready:
            os.read(self._signals, 4096)
            self._reap()
        self._do_chores()
        self._host.flush()
        if self._owes_spares:
            self._fork_spares()

    def _working(self) -> list[Child]:
        return [child for child in self._children.values() if child.id != UNASSIGNED]

    def _fork_spares(self) -> None:
        now = time.monotonic()
        is_busy = now - self._last_forking < SPARE_SECONDS / 4
        self._batch = min(self._batch * 2, MOST_SPARES) if is_busy else 1
        self._owes_spares, self._last_forking = False, now
        with contextlib.suppress(OSError):
            self._fork(min(self._batch, self._most_spares))
        self._cue_next()

    def _take_spare(self) -> Child:
        if not self._spares:
            self._fork(1)
        self._owes_spares, self._last_start = len(self._spares) == 1, time.monotonic()
        return self._spares.pop(0)

    def _cue_next(self) -> None:
        """Getting ready costs more than it saves, so it is only for a core that would otherwise idle."""
        if self._spares and len(self._children) - len(self._spares) <= 2:
            self._spares[0].channel.send(Frame(Op.NEXT, ROOT))

    def _wait(self, seconds: float | None) -> set[int]:
        children = self._working()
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
        if not self._work.is_fresh():
            self._host.queue(Frame(Op.STALE, frame.child))
            self._report_end(frame.child, Exit(1, "was stopped before it had started"))
            return
        try:
            child = self._take_spare()
        except OSError as error:
            self._report_end(frame.child, Exit(1, f"could not be started ({error})"))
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
        self._cue_next()

    def _report_end(self, child_id: int, ending: Exit) -> None:
        self._host.queue(Frame(Op.EXIT, child_id, msgspec.json.encode(ending)))

    def _stop(self, child: Child, reason: str) -> None:
        child.output.note(reason)
        os.kill(child.pid, signal.SIGTERM)
        self._limit(child, settings().core.killed_task_cleanup_time, "was killed, as it did not stop when asked")

    def _limit(self, child: Child, seconds: float, cause: str = "was killed, as it ran past its time limit") -> None:
        child.kill_at, child.kill_cause = time.monotonic() + seconds, cause

    def _listen(self, child: Child) -> None:
        # What was printed before a call is in the log before the host hears of the call. A secret is announced
        # before it is printed, so the frames are read once more between reading the output and masking it.
        frames = child.channel.receive()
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
            elif frame.op == Op.ASIDE:
                child.aside = time.monotonic() + ASIDE_SECONDS, frame._replace(op=Op.CALL)
            elif frame.op != Op.SECRET:
                self._pass_on_aside(child)
                self._host.queue(frame)

    def _pass_on_aside(self, child: Child) -> None:
        if child.aside:
            self._host.queue(child.aside[1])
            child.aside = None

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
            child.channel.close()
            if child.id == UNASSIGNED:
                self._spares = [spare for spare in self._spares if spare is not child]
                continue
            self._routes = {key: route for key, route in self._routes.items() if route is not child}
            self._pass_on_aside(child)
            self._report_end(child.id, ending)

    def _until_next_chore(self) -> float | None:
        times = [child.kill_at for child in self._children.values() if child.kill_at is not None]
        times += (child.aside[0] for child in self._children.values() if child.aside)
        if self._lease_end < math.inf and any(not child.was_killed for child in self._routes.values()):
            times.append(self._lease_end)
        if len(self._spares) > 1:
            times.append(self._last_start + SPARE_SECONDS)
        return min(max(0.0, min(times) - time.monotonic()), 3600) if times else None

    def _do_chores(self) -> None:
        now = time.monotonic()
        while len(self._spares) > 1 and now > self._last_start + SPARE_SECONDS:
            os.kill(self._spares.pop().pid, signal.SIGKILL)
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
            if child.aside and child.aside[0] <= now:
                self._pass_on_aside(child)

    def _kill(self, child: Child) -> None:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)

    def _fork(self, count: int) -> None:
        """After a fork this process copies each page that it writes, so a batch has nothing between its forks."""
        lines: list[_Lines] = []
        pids: list[int] = []
        parent, started = os.getpid(), time.monotonic()
        try:
            lines += (_Lines.open() for _ in range(count))
            unwanted = (*self._private, *itertools.chain(*lines))
            for each in lines:
                if not (pid := os.fork()):
                    self._live_as_child(parent, each, unwanted)
                pids.append(pid)
        finally:
            for each, pid in zip(lines, pids, strict=False):
                child = self._children[pid] = Child(pid, Channel(each.keepers_socket), Output(each.keepers_pipe))
                self._spares.append(child)
                self._private |= child.descriptors
            for descriptor in set(itertools.chain(*lines)) - self._private:
                os.close(descriptor)
        self._most_spares = math.ceil(LONGEST_FORKING * count / (time.monotonic() - started))

    def _live_as_child(self, parent: int, lines: _Lines, unwanted: tuple[int, ...]) -> NoReturn:
        try:
            bare_signal.set_wakeup_fd(-1)
            for number in _SIGNALS:
                bare_signal.signal(number, bare_signal.SIG_DFL)
            os.setsid()
            processes.die_with_parent(parent)
            processes.adopt_orphans()
            _, own_socket, _, own_pipe = lines
            os.dup2(own_pipe, 1)
            os.dup2(own_pipe, 2)
            for descriptor in unwanted:
                if descriptor != own_socket:
                    os.close(descriptor)
            self._work.run(Channel(own_socket))
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)  # Even if it cannot print: back in the keeper's loop it would kill its siblings.
