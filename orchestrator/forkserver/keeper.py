"""A keeper is a warm process that forks children, carries their frames, writes their logs and ends their trees.

It has one thread and no connection but to its host, which is what makes it safe to fork.
"""

import contextlib
import gc
import math
import os
import signal
import time
import traceback
from collections.abc import Iterable
from functools import partial
from typing import NoReturn, Protocol

import msgspec

from orchestrator.config import IS_LINUX, settings
from orchestrator.forkserver import processes
from orchestrator.forkserver.batches import Batches
from orchestrator.forkserver.children import ChildProcess
from orchestrator.forkserver.commands import ASIDE_SECONDS, IGNORED_STOP, OUT_OF_LEASE, OUT_OF_TIME, Command, Commands
from orchestrator.forkserver.memory import MemoryWatch
from orchestrator.forkserver.output import Output
from orchestrator.forkserver.reuse import Idle, IdleProcesses
from orchestrator.forkserver.spares import KEEPERS_SIGNALS, Spare, Spares
from orchestrator.forkserver.subprocesses import Listener
from orchestrator.forkserver.wire import (
    BRIEF,
    UNLOGGED,
    Channel,
    Exit,
    Frame,
    Op,
    Start,
    close_log,
    logs_in_transit,
    wait,
)
from orchestrator.model.masking import Masker
from orchestrator.model.outcomes import ResourceUsage

STARTING_SECONDS = 0 if IS_LINUX else 60
"""A child that is a new interpreter may take this long to start. It then sets its time limit anew."""
WORKER_GONE = "Its worker has gone, so this try is ended."
_START = msgspec.json.Decoder(Start)


class Work(Protocol):
    def is_fresh(self) -> bool:
        """Return whether what this keeper has loaded may still be handed to a child."""

    def anticipate(self, start: Start) -> None:
        """The keeper calls this after it has started a child, since it may start more like it."""

    def run(self, channel: Channel) -> None:
        """A new child calls this, and waits on `channel` for its order."""

    def command_without_fork(self, start: Start, masker: Masker) -> Command | None:
        """Return the command that is all there is to an order, if the keeper can tell. Its secrets go to `masker`."""

    def command_of(self, plan: bytes) -> Command:
        """Return the command that a child has handed over."""


class Keeper:
    def __init__(self, own_id: int, host: Channel, work: Work, masker: Masker, held: Iterable[int] = ()) -> None:
        """Each child's output is masked by a copy of `masker`, to which the child adds its own secrets."""
        self._id = own_id
        self._host = host
        logs_in_transit.clear()  # Those of its own keeper were closed at its birth.
        host.takes_logs = settings().is_confined
        self._work = work
        self._masker = masker
        self._children: dict[int, ChildProcess] = {}
        self._routes: dict[int, ChildProcess] = {}
        """Each id leads to the child itself, or to the keeper below which it lives."""
        self._signals, signals_in = os.pipe()
        self._private = {self._signals, signals_in, host.descriptor, *held}
        self._listener = Listener(self._owner_of, self._private)
        self._commands = Commands(host, self._private, self._forks)
        self._spares = Spares(work.run, self._private)
        self._idle = IdleProcesses(self._private)
        self._batches = Batches()
        self._is_told_to_leave = False
        self._lease_end = math.inf
        for descriptor in (self._signals, signals_in):
            os.set_blocking(descriptor, False)
        signal.set_wakeup_fd(signals_in, warn_on_full_buffer=False)
        for number in KEEPERS_SIGNALS:
            signal.signal(number, self._on_signal)
        processes.adopt_orphans()
        gc.freeze()  # Otherwise each child's first collection would copy every page that holds an object.

    def serve(self) -> NoReturn:
        try:
            while not self._host.is_closed and not self._is_told_to_leave:
                self._serve_once()
        except BaseException:
            traceback.print_exc()
        for child in self._children.values():
            child.kill()
            child.output.note(WORKER_GONE)
        for command in self._commands.running.values():
            command.output.note(WORKER_GONE)
        processes.kill_strays(spare=self._idle.pids)
        self._idle.close()
        processes.kill_strays()
        self._listener.remove()
        if self._is_told_to_leave:  # Dying of the signal lets the host name the cause in the children's logs.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)
        os._exit(0)

    def _forks(self) -> set[int]:
        return self._spares.pids.union(self._children, self._idle.pids)

    def _owner_of(self, pid: int) -> ChildProcess | Command | None:
        return self._children.get(pid) or self._commands.owner_of(pid)

    def _on_signal(self, number: int, _: object) -> None:
        self._is_told_to_leave |= number == signal.SIGTERM

    def _serve_once(self) -> None:
        ready = self._wait()
        if self._signals in ready:
            os.read(self._signals, 4096)
        if self._host.descriptor in ready:
            for frame in self._host.receive():
                self._handle_host_frame(frame, may_batch=True)
            self._batches.send()
        now = time.monotonic()
        # A subprocess calls for the try that its process has reached, so the keeper must know which that is.
        is_rung = self._signals in ready or self._listener.descriptor in ready
        for child in tuple(self._children.values()):
            if child.channel.has_unsent:
                child.channel.flush()
            is_ready = child.early or child.channel.descriptor in ready or child.output.pipe in ready
            if is_ready or (child.batch and (is_rung or child.batch.until <= now)):
                self._catch_up(child)
        if self._listener.descriptor in ready:
            self._listener.accept()
        if self._listener.channels:
            self._read_from_subprocesses()
        if self._signals in ready:
            self._reap()
        for frame in self._batches.take_returned(now):
            self._handle_host_frame(frame)
        if self._commands.running:
            for command in self._commands.serve(ready, self._lease_end):
                self._listener.forget(command)
        self._do_chores()
        self._host.flush()
        if self._spares.are_owed:
            self._spares.refill()

    def _wait(self) -> set[int]:
        children = [child for child in self._children.values() if not (child.batch and child.batch.is_unattended)]
        own_chores = self._spares.next_chore, self._idle.next_chore, self._batches.next_chore
        due = min(*own_chores, *(child.next_chore for child in children))
        if any(not child.was_killed for child in children):
            due = min(due, self._lease_end)
        pipes = [child.output.pipe for child in children if child.output.is_open]
        if self._commands.running:
            due = min(due, self._commands.next_chore(self._lease_end))
            pipes += self._commands.pipes
        has_work = self._spares.are_owed or any(child.early for child in self._children.values())
        seconds = 0 if has_work else min(due - time.monotonic(), 3600)
        channels = (self._host, *self._listener.channels, *(child.channel for child in children))
        return wait(channels, (self._signals, self._listener.descriptor, *pipes), seconds)

    def _handle_host_frame(self, frame: Frame, *, may_batch: bool = False) -> None:
        if frame.op == Op.START and frame.keeper == self._id:
            self._start(frame, may_batch)
        elif frame.op == Op.STOP and self._batches.holds_back(frame):
            return
        elif frame.op == Op.LEASE:
            self._lease_end = float(frame.payload)
        elif command := self._commands.running.get(frame.child):
            if not self._listener.takes(command, frame):
                self._commands.handle(command, frame)
        elif child := self._routes.get(frame.keeper if frame.op == Op.START else frame.child):
            self._routes[frame.child] = child
            if frame.op == Op.STOP and frame.child == child.id:
                self._stop(child, frame.payload.decode())
            elif not self._listener.takes(child, frame):
                child.channel.queue(frame)
        else:
            _drop(frame)

    def _start(self, frame: Frame, may_batch: bool) -> None:
        start = _START.decode(frame.payload)
        if start.reuse_key and self._batches.join(frame, start):
            return
        if not start.afresh and not self._work.is_fresh():
            self._host.queue(Frame(Op.STALE, frame.child, UNLOGGED))
            self._report_end(frame.child, Exit(1, "was stopped before it had started"))
            _drop(frame)
            return
        if self._start_without_fork(frame, start):
            return
        idle = self._idle.take(start.reuse_key) if start.reuse_key else None
        try:
            spare = idle.process if idle else self._spares.take()
        except OSError as error:
            self._report_end(frame.child, Exit(1, f"could not be started ({error})", has_started=False))
            _drop(frame)
            return
        batch = self._batches.begin(spare.channel, frame, start) if idle and idle.is_brief and may_batch else None
        if not batch:
            spare.channel.send(frame if frame.log is None else Frame(*frame[:-1]))
        child = self._begin(frame, start, spare, idle.masker if idle else self._masker.copy())
        child.batch = batch
        if not idle:
            child.kill_at += STARTING_SECONDS
            self._work.anticipate(start)

    def _begin(self, frame: Frame, start: Start, process: Spare, masker: Masker) -> ChildProcess:
        output = Output(process.output, masker)
        child = ChildProcess(frame.child, process.pid, process.channel, output, reuse_key=start.reuse_key)
        child.memory_limit = start.memory_limit
        self._children[child.pid] = self._routes[child.id] = child
        child.output.begin(start.log, frame.log, start.banner)
        self._private |= child.descriptors
        if frame.log is not None:
            logs_in_transit.remove(frame.log)
        if start.time_limit is not None:
            child.limit(start.time_limit)
        if start.memory_limit:
            child.memory = MemoryWatch(partial(processes.tree_of, child.pid), start.memory_limit)
        return child

    def _start_without_fork(self, frame: Frame, start: Start) -> bool:
        if not (command := self._work.command_without_fork(start, masker := self._masker.copy())):
            return False
        try:
            output = Output(os.open(os.devnull, os.O_RDONLY), masker)
        except OSError:
            return False
        output.begin(start.log, frame.log, start.banner)
        logs_in_transit.discard(frame.log)
        if start.time_limit is not None:
            command.limit(start.time_limit, OUT_OF_TIME)
        self._commands.begin(command, frame.child, output, start.memory_limit)
        return True

    def _take_over(self, child: ChildProcess, usage: ResourceUsage) -> None:
        """The child's try goes on as a command, with its log, its limits and its rendered fields."""
        command = self._work.command_of(child.plan)
        command.usage, command.is_stopping = usage, child.is_stopping
        command.aside = child.aside.payload if child.aside else None
        command.kill_at, command.kill_cause = child.kill_at, child.kill_cause
        self._commands.begin(command, child.id, child.output, child.memory_limit)

    def _stop(self, child: ChildProcess, reason: str) -> None:
        child.output.note(reason)
        child.reuse_key, child.is_stopping = "", True
        os.kill(child.pid, signal.SIGTERM)
        child.limit(settings().core.killed_task_cleanup_time, IGNORED_STOP)

    def _read_from(self, child: ChildProcess) -> None:
        # What was printed before a call is in the log before the host hears of the call. A secret is announced
        # before it is printed, so the frames are read once more between reading the output and masking it.
        frames = child.early + child.channel.receive()
        printed = child.read_output()
        child.early = child.channel.receive() if printed else []
        for frame in frames + child.early:
            if frame.op == Op.SECRET:
                child.output.masker.add(frame.payload.decode(errors="surrogatepass"))
        child.write_output(printed)
        for place, frame in enumerate(frames, 1):
            if frame.op == Op.EXIT:
                self._routes.pop(frame.child, None)
            elif frame.op == Op.DECLINED and frame.child == child.id:
                self._idle.dismiss_all_of(child.reuse_key)  # They are likely to be as old, and would each decline.
                child.reuse_key = ""
            if frame.op == Op.LIMIT:
                child.limit(float(frame.payload))
            elif frame.op == Op.RELEASE:
                child.is_released = True
            elif frame.op == Op.HAND_OVER:
                child.plan = frame.payload
            elif frame.op in (Op.IDLE, Op.NEXT):
                child.farewell, child.early = frame, frames[place:] + child.early
                return
            elif frame.op == Op.ASIDE:
                child.aside, child.aside_until = frame._replace(op=Op.CALL), time.monotonic() + ASIDE_SECONDS
            elif frame.op != Op.SECRET:
                self._pass_on_aside(child)
                self._host.queue(frame)

    def _read_from_subprocesses(self) -> None:
        for child, frame in self._listener.receive():
            if frame.op == Op.SECRET:
                child.output.masker.add(frame.payload.decode(errors="surrogatepass"))
            else:
                self._host.queue(Frame(Op.CALL, child.id, frame.payload))

    def _pass_on_aside(self, child: ChildProcess) -> None:
        if child.aside:
            self._host.queue(child.aside)
            child.aside, child.aside_until = None, math.inf

    def _catch_up(self, child: ChildProcess) -> None:
        """Read from a child, and from each later one of its batch that the process has reached."""
        self._read_from(child)
        while farewell := child.farewell:
            process, batch = self._end_without_exit(child), child.batch
            if farewell.op == Op.NEXT and batch and batch.followers:
                ended, child = child, self._begin(*batch.advance(), process, child.output.masker)
                child.batch, child.early = batch, ended.early
                self._read_from(child)
                continue
            if batch:
                self._batches.close(batch)
            key = child.reuse_key if farewell.op == Op.IDLE and not child.was_killed else ""
            self._idle.keep(Idle(process, key, child.output.masker, farewell.payload == BRIEF))
            return

    def _end_without_exit(self, child: ChildProcess) -> Spare:
        """End a child as if it had exited, and return its process."""
        del self._children[child.pid]
        self._routes.pop(child.id, None)
        self._listener.forget(child)
        self._private -= set(child.output.descriptors) - {child.output.pipe}
        child.output.close_log()
        self._report_end(child.id, Exit(0))
        return Spare(child.pid, child.channel, child.output.pipe)

    def _reap(self) -> None:
        ended, has_lost_idle = [], False
        with contextlib.suppress(ChildProcessError):
            while (result := os.wait4(-1, os.WNOHANG))[0]:
                if child := self._children.get(result[0]):
                    self._catch_up(child)
                self._spares.forget(result[0])
                has_lost_idle |= self._idle.forget(result[0])
                self._commands.note_exit(*result)
                if child := self._children.pop(result[0], None):
                    if child.batch:
                        self._batches.close(child.batch)
                    if not child.is_released:
                        child.kill()
                    ended.append((child, os.waitstatus_to_exitcode(result[1]), processes.usage_of(result[2])))
        if ended or has_lost_idle:
            self._commands.kill_strays()
        for child, code, usage in ended:
            self._read_from(child)
            self._private -= child.descriptors
            child.channel.close()
            self._listener.forget(child)
            self._routes = {key: route for key, route in self._routes.items() if route is not child}
            if child.plan and code == 0 and not child.was_killed:
                self._take_over(child, usage)
                continue
            self._pass_on_aside(child)
            cause = child.kill_cause if child.was_killed else processes.describe_exit(code)
            if code:
                child.output.note(f"The process {cause}.")
            if child.is_released and child.output.is_open:
                child.output.relay(closing=self._private | logs_in_transit)
            self._report_end(child.id, Exit(code, cause, child.output.close(), usage))

    def _report_end(self, child_id: int, ending: Exit) -> None:
        self._host.queue(Frame(Op.EXIT, child_id, msgspec.json.encode(ending)))

    def _do_chores(self) -> None:
        self._spares.tend()
        now = time.monotonic()
        self._idle.tend(now)
        for child in self._children.values():
            if child.memory and child.memory.due <= now and (cause := child.memory.verdict()):
                child.kill_at, child.kill_cause, child.memory = now, cause, None
            if now >= self._lease_end:
                child.kill_at, child.kill_cause = now, OUT_OF_LEASE
            if child.kill_at <= now:
                child.kill_at, child.was_killed = math.inf, True
                child.kill()
            if child.aside_until <= now:
                self._pass_on_aside(child)


def _drop(frame: Frame) -> None:
    if frame.log is not None:
        close_log(frame.log)
