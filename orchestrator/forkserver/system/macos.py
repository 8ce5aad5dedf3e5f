"""Keeps hold of a process tree on macOS, which gives orphans to launchd and has no /proc.

A keeper's child leads a session, which its orphans stay in. So its tree is that session, all that descend from a
member, and the sessions that those lead. Only a process that leaves the session and then loses its parent gets away.
Each function does what its namesake in `linux` does.
"""

import _thread
import contextlib
import os
import resource
import signal
import socket
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from orchestrator.config import MARK_VARIABLE, settings

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2
_OPEN_MAX = 10_240
"""The hard limit on open files is infinite, but the system may refuse a soft one above this."""
_released: set[int] = set()


class _Record(NamedTuple):
    """A file stands for each child of a worker's keepers, so that its tree is found after all of them have died."""

    path: Path
    keeper: int
    pid: int


def adopt_orphans() -> None:
    """No process can."""


def may_change_user() -> bool:
    return False


def die_with_parent(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        _kill(sessions={os.getpid()})
        os._exit(1)

    # The thread inherits the mask, so it takes no signal. `threading` would list it among the author's own.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    _thread.start_new_thread(watch, ())
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def lead_tree(keeper: int) -> None:
    os.setsid()
    if mark := os.environ.get(MARK_VARIABLE):
        with contextlib.suppress(OSError):  # A full disk must not cost the try.
            Path(mark).parent.mkdir(0o700, exist_ok=True)
            Path(f"{mark}@{keeper}@{os.getpid()}").touch()


def kill_tree(pid: int) -> None:
    _kill(sessions={pid})


def kill_strays(spare: Collection[int] = (), patience: float = 5.0) -> int:
    """The trees of keepers that have died count as strays too."""
    own = os.getpid()
    for record in _records(os.environ.get(MARK_VARIABLE)):
        if record.pid not in spare if record.keeper == own else not psutil.pid_exists(record.keeper):
            _kill_recorded(record, patience)
    killed = _kill({own}, {own}, {*spare, *_released}, patience)[0]
    for pid in killed:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)
    return len(killed)


def set_mark(name: str) -> None:
    os.environ[MARK_VARIABLE] = _mark_of(name)


def kill_marked(name: str, patience: float = 0.5) -> bool:
    left = [record for record in _records(_mark_of(name)) if not _kill_recorded(record, patience)]
    return not left


def release(pid: int) -> None:
    _released.add(pid)


def release_descendants() -> list[str]:
    own, found = os.getpid(), []
    for record in _records(os.environ.get(MARK_VARIABLE)):
        if record.pid == own:
            record.path.unlink(missing_ok=True)
    for pid in sorted(tree_of(own) - {own}):
        with contextlib.suppress(psutil.Error):
            found.append(f"{pid} ({psutil.Process(pid).name()})")
    return found


def tree_of(pid: int) -> set[int]:
    return _members({pid}, {pid}) | {pid}


def has_live_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return has_children()


def has_children() -> bool:
    return len(tree_of(os.getpid())) > 1


def rough_size(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def forget_peak_size() -> None:
    """No process can."""


def exact_size(pid: int, rough: int) -> int:
    """Only root may learn which of another process's pages are shared."""
    return rough


def ancestor_of(pid: int) -> int:
    if (leader := os.getsid(pid)) != pid:
        return leader
    try:
        return psutil.Process(pid).ppid()
    except psutil.Error as error:
        raise ProcessLookupError(pid) from error


def socket_name(name: str) -> str:
    """The path of a socket has at most 104 bytes, which TMPDIR might use up."""
    return f"/tmp/{name}"


def credentials_of(connection: socket.socket) -> tuple[int, int]:
    """The mode of the socket's file admits no other user."""
    return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), os.geteuid()


def notice_silence(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    idle = socket.TCP_KEEPALIVE  # type: ignore[attr-defined, unused-ignore]
    for option, value in ((idle, 15), (socket.TCP_KEEPINTVL, 5), (socket.TCP_KEEPCNT, 3)):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_MAX)), hard))


def _mark_of(name: str) -> str:
    return str(settings().run_folder / "sessions" / name)


def _records(mark: str | None) -> Iterator[_Record]:
    for path in Path(mark).parent.glob("*@*@*") if mark else ():
        owner, keeper, pid = str(path).rsplit("@", 2)
        if owner == mark:
            yield _Record(path, int(keeper), int(pid))


def _kill_recorded(record: _Record, patience: float) -> bool:
    """Return whether the tree is gone."""
    if _is_current(record) and _kill({record.pid}, patience=patience)[1]:
        return False
    record.path.unlink(missing_ok=True)
    return True


def _is_current(record: _Record) -> bool:
    """The id may be another process's by now. It is not given out again while its session has a member."""
    try:
        made = record.path.stat().st_mtime
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(record.pid).create_time() < made + 1
        return psutil.boot_time() < made
    except (OSError, psutil.Error):
        return False


def _kill(
    sessions: set[int], parents: Collection[int] = (), spare: Collection[int] = (), patience: float = 5.0
) -> tuple[set[int], set[int]]:
    """Return the processes that were killed, and those that are left. This process and other users' are spared."""
    killed, spared = set[int](), {os.getpid()}
    give_up = time.monotonic() + patience
    while (found := _members(sessions, parents, spare) - spared) and time.monotonic() < give_up:
        for pid in found:
            try:
                os.kill(pid, signal.SIGKILL)
                killed.add(pid)
            except OSError:
                spared.add(pid)
        time.sleep(0.005)
    return killed, found


def _members(sessions: set[int], parents: Collection[int], spare: Collection[int] = ()) -> set[int]:
    """Return the live members of these sessions and children of these parents, and all below them but `spare`.

    The sessions that they lead are added to `sessions`, so a later call finds them without their leaders.
    """
    others: dict[int, tuple[int, int]] = {}
    for pid in {*psutil.pids()} - {0, *spare}:
        with contextlib.suppress(OSError, psutil.Error), (process := psutil.Process(pid)).oneshot():
            if process.status() != psutil.STATUS_ZOMBIE:
                others[pid] = process.ppid(), os.getsid(pid)
    found: set[int] = set()
    while level := [
        pid for pid, (up, session) in others.items() if up in found or up in parents or session in sessions
    ]:
        found.update(level)
        sessions.update([pid for pid in level if others.pop(pid)[1] == pid])
    return found
