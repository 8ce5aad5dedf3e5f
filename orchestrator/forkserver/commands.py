"""Tries that have no process but a command's, which their keeper starts and watches. This needs Linux.

No subreaper stands between such a command and its keeper, so its orphans become the keeper's children. A tag that
they inherit tells whose they are.
"""

import contextlib
import math
import os
import resource
import signal
import time
import traceback
from collections.abc import Callable, Collection, Iterator

import msgspec

from orchestrator.config import IS_LINUX, settings
from orchestrator.forkserver import processes
from orchestrator.forkserver.memory import MemoryWatch
from orchestrator.forkserver.output import Output
from orchestrator.forkserver.wire import Channel, Exit, Frame, Op, logs_in_transit
from orchestrator.model.outcomes import ResourceUsage

if IS_LINUX:
    from orchestrator.forkserver.system import linux

ASIDE_SECONDS = 0.1
IGNORED_STOP = "was killed, as it did not stop when asked"
OUT_OF_TIME = "was killed, as it ran past its time limit"
OUT_OF_LEASE = "was killed, as its worker could not reach the database or the server for too long"

Steps = Iterator[None]
"""A command's life is a generator, which yields whenever it must wait."""

_TAG = 15
"""This is RLIMIT_RTTIME, which binds only real-time processes. A tag is a limit of thousands of years."""
_DESCRIPTORS_OF_A_START = 4
_ID_BITS = (1 << 38) - 1
_DYING_SECONDS = 5


def are_possible() -> bool:
    """A tag must not take the place of a limit that someone has set."""
    return IS_LINUX and all(limit < 0 or limit >> 61 for limit in resource.getrlimit(_TAG))


class Command:
    """A subclass says what to run and what its output and its end mean. The keeper calls `Commands.begin` with it."""

    id: int
    output: Output
    keeper: "Commands"
    pid = 0
    code: int | None = None
    usage = ResourceUsage()
    is_stopping = is_ending = False
    kill_at = wake_at = aside_until = math.inf
    kill_cause = OUT_OF_TIME
    memory: MemoryWatch | None = None
    aside: bytes | None = None
    """The host gets this call only if the command lasts, or is killed."""
    reply: bytes | None = None
    helper = 0
    """This is the process that does a slow chore, while there is one."""

    def live(self) -> Steps:
        raise NotImplementedError

    def hear(self, printed: bytes) -> None:
        """Nothing printed means that the output has ended."""
        raise NotImplementedError

    def clean_up(self) -> Steps:
        """This is called last, even after a kill."""
        raise NotImplementedError

    def limit(self, seconds: float, cause: str) -> None:
        self.kill_at, self.kill_cause = time.monotonic() + seconds, cause

    def until(self, is_done: Callable[[], object], seconds: float = math.inf, pause: float = math.inf) -> Steps:
        """`is_done` is asked after each event of this command, and at least after each `pause`."""
        give_up = time.monotonic() + seconds
        while not is_done() and (now := time.monotonic()) < give_up:
            self.wake_at = min(give_up, now + pause)
            yield
        self.wake_at = math.inf

    def send(self, call: bytes) -> None:
        self.aside, self.aside_until = None, math.inf
        self.keeper.host.queue(Frame(Op.CALL, self.id, call))

    def spawn(self, start: Callable[[int], int]) -> None:
        """`start` gets the descriptor to print to, and returns the id of a process that leads a new session."""
        ours, theirs = os.pipe()
        try:
            os.set_blocking(ours, False)
            os.dup2(ours, self.output.pipe, inheritable=False)
            with self.keeper.as_parent_of(self):
                self.pid = self.keeper.awaits(start(theirs), self)
            self.output.is_open = True
        finally:
            os.close(ours)
            os.close(theirs)

    def in_a_fork(self, chore: Callable[[], None]) -> Steps:
        """A slow chore must not keep the keeper from its other children."""
        if not (pid := os.fork()):
            try:
                signal.set_wakeup_fd(-1)
                for descriptor in self.keeper.private | logs_in_transit:
                    os.close(descriptor)
                chore()
            finally:
                os._exit(0)
        self.helper = self.keeper.awaits(pid, self)
        yield from self.until(lambda: not self.helper)

    def tree(self) -> set[int]:
        """Return all the processes that belong to this command."""
        tops = self.keeper.orphans_of(self) | ({self.pid} if self.pid and self.code is None else set())
        return {pid for top in tops for pid in processes.tree_of(top)}

    def terminate(self) -> None:
        """Once the whole group has gone, its number may be another's."""
        for pid in self.tree():
            with contextlib.suppress(OSError):
                if os.getpgid(pid) == self.pid:
                    os.killpg(self.pid, signal.SIGTERM)
                    return

    def release(self) -> list[str]:
        """Let the tree go on after the try, and return its ids and names."""
        return linux.release_all(self.tree)

    def kill(self, killed: Callable[[int], None] | None = None) -> Steps:
        """Kill the whole tree, and tell `killed` how many processes still ran."""
        count = 0
        if self.pid and self.code is None:
            with contextlib.suppress(PermissionError):
                os.kill(self.pid, signal.SIGKILL)
                count = 1
                yield from self.until(lambda: self.code is not None, _DYING_SECONDS)
        count += self.keeper.kill_orphans_of(self)
        if killed:
            killed(count)


class Commands:
    def __init__(self, host: Channel, private: set[int], forks: Callable[[], Collection[int]]) -> None:
        """`forks` gives the keeper's other children, which close the descriptors in `private` at their birth."""
        self.host, self.private = host, private
        self.running: dict[int, Command] = {}
        self._forks = forks
        self._lives: dict[Command, Steps] = {}
        self._awaited: dict[int, Command] = {}
        self._woken: set[Command] = set()
        self._usual_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._reserved = [os.dup(0) for _ in range(_DESCRIPTORS_OF_A_START)]
        """A command starts under the usual limit of open files, below which these keep some numbers free."""
        private.update(self._reserved)

    @property
    def pipes(self) -> list[int]:
        return [each.output.pipe for each in self.running.values() if each.output.is_open]

    def next_chore(self, lease_end: float) -> float:
        due = 0 if self._woken else math.inf
        for each in self.running.values():
            due = min(due, each.wake_at, each.aside_until, each.memory.due if each.memory else math.inf)
            due = due if each.is_ending else min(due, each.kill_at, lease_end)
        return due

    def begin(self, command: Command, child_id: int, output: Output, memory_limit: int | None) -> None:
        command.id, command.output, command.keeper, output.is_open = child_id, output, self, False
        if command.aside:
            command.aside_until = time.monotonic() + ASIDE_SECONDS
        if memory_limit:
            command.memory = MemoryWatch(command.tree, memory_limit)
        self.running[child_id], self._lives[command] = command, self._life_of(command)
        self.private.update(output.descriptors)
        self._woken.add(command)

    def handle(self, command: Command, frame: Frame) -> None:
        if frame.op == Op.STOP:
            command.output.note(frame.payload.decode())
            command.is_stopping = True
            command.limit(settings().core.killed_task_cleanup_time, IGNORED_STOP)
        elif frame.op == Op.REPLY:
            command.reply = frame.payload
        self._woken.add(command)

    def note_exit(self, pid: int, status: int, usage: resource.struct_rusage) -> None:
        if not (command := self._awaited.pop(pid, None)):
            return
        if pid == command.helper:
            command.helper = 0
        else:
            before, own = command.usage, processes.usage_of(usage)
            peak = max(before.peak_memory or 0, own.peak_memory or 0)
            command.code = os.waitstatus_to_exitcode(status)
            command.usage = ResourceUsage(before.cpu_seconds + own.cpu_seconds, peak)
        self._woken.add(command)

    def serve(self, ready: set[int], lease_end: float) -> list[Command]:
        """Let each command go on as far as it can, and return those that have ended."""
        now, ended = time.monotonic(), []
        for each in list(self.running.values()):
            if each.output.is_open and each.output.pipe in ready:
                self._read(each)
            if not each.is_ending:
                self._enforce_limits(each, now, lease_end)
            if each in self._woken or each.wake_at <= now:
                has_ended = next(self._lives[each], each) is each
                self._woken.discard(each)
                if has_ended:
                    del self.running[each.id], self._lives[each]
                    ended.append(each)
        return ended

    def owner_of(self, pid: int) -> Command | None:
        """Return the command that a process belongs to, if that is a child of the keeper."""
        if not self.running or pid in self._awaited:
            return self._awaited.get(pid)
        with contextlib.suppress(OSError):
            tag = linux.soft_limit_of(pid, _TAG, b"Max realtime timeout")
            command = self.running.get(tag & _ID_BITS)
            # Any process can give itself a tag, so it counts only on a child of the keeper.
            return command if command and tag == _tag_of(command) and linux.ancestor_of(pid) == os.getpid() else None
        return None

    def orphans_of(self, command: Command) -> set[int]:
        return {pid for pid in self._orphans() if self.owner_of(pid) is command}

    def kill_orphans_of(self, command: Command) -> int:
        return linux.kill_children(self._started(), lambda pid: self.owner_of(pid) != command)

    def kill_strays(self) -> None:
        """Kill those of the keeper's children that belong to no try."""
        if self.running:
            linux.kill_children(self._started(), lambda pid: self.owner_of(pid) is not None or linux.has_lost_mark(pid))
        else:
            processes.kill_strays(self._forks())

    def settle_nameless_orphans(self, *, has_failed: bool) -> None:
        """An orphan that has lost its tag may be any running command's, so only the last one's failure kills it."""
        if not (nameless := set(filter(linux.has_lost_mark, self._orphans()))):
            return
        if not has_failed:
            linux.release_all(lambda: {pid for top in nameless for pid in processes.tree_of(top)})
        elif len(self.running) == 1:
            linux.kill_children(self._started(), lambda pid: not linux.has_lost_mark(pid))

    def awaits(self, pid: int, command: Command) -> int:
        self._awaited[pid] = command
        return pid

    @contextlib.contextmanager
    def as_parent_of(self, command: Command) -> Iterator[None]:
        """Take on the limits that the command is to inherit."""
        tag, files = resource.getrlimit(_TAG), resource.getrlimit(resource.RLIMIT_NOFILE)
        for descriptor in self._reserved:
            os.close(descriptor)
        try:
            resource.setrlimit(_TAG, (_tag_of(command), tag[1]))
            resource.setrlimit(resource.RLIMIT_NOFILE, self._usual_limit)
            yield
        finally:
            resource.setrlimit(_TAG, tag)
            resource.setrlimit(resource.RLIMIT_NOFILE, files)
            for descriptor in self._reserved:
                os.dup2(0, descriptor, inheritable=False)

    def _started(self) -> set[int]:
        """Return the children that the keeper has started itself."""
        return {*self._forks(), *self._awaited}

    def _orphans(self) -> set[int]:
        return linux.children_of("self") - self._started()

    def _read(self, command: Command) -> None:
        if (printed := command.output.read()) or not command.output.is_open:
            command.hear(printed)
        if not command.output.is_open:
            self._woken.add(command)

    def _enforce_limits(self, command: Command, now: float, lease_end: float) -> None:
        if command.memory and command.memory.due <= now and (cause := command.memory.verdict()):
            command.limit(-math.inf, cause)
        if now >= lease_end:
            command.limit(-math.inf, OUT_OF_LEASE)
        if command.aside and min(command.aside_until, command.kill_at) <= now:
            command.send(command.aside)
        if command.kill_at <= now:
            self._lives[command] = self._end_of(command, -signal.SIGKILL, command.kill_cause)
            self._woken.add(command)

    def _life_of(self, command: Command) -> Steps:
        try:
            yield from command.live()
        except Exception:  # A fault here must not take the keeper's other children with it.
            command.output.write(traceback.format_exc().encode(errors="backslashreplace"))
            yield from self._end_of(command, 1, processes.describe_exit(1))
        else:
            yield from self._end_of(command, 0, processes.describe_exit(0))

    def _end_of(self, command: Command, code: int, cause: str) -> Steps:
        command.is_ending, command.memory, command.aside_until = True, None, math.inf
        if code:
            yield from command.kill()
            self.settle_nameless_orphans(has_failed=True)
            if command.output.is_open:
                self._read(command)
            command.output.note(f"The process {cause}.")
        yield from command.clean_up()
        for pid in (command.pid, command.helper):
            if self._awaited.get(pid) is command:  # It has not ended yet, and counts as a stray from now on.
                del self._awaited[pid]
        self.private.difference_update(command.output.descriptors)
        ending = Exit(code, cause, command.output.close(), command.usage)
        self.host.queue(Frame(Op.EXIT, command.id, msgspec.json.encode(ending)))


def _tag_of(command: Command) -> int:
    return 1 << 61 | os.getpid() << 38 | command.id
