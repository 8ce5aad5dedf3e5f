"""Keeps hold of a process tree on Linux, even of children that call `setsid`."""

import contextlib
import ctypes
import hashlib
import mmap
import os
import resource
import signal
import socket
import struct
import time
from collections.abc import Callable, Collection

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_CAP_AMBIENT, _IS_SET, _CAP_SETUID = 47, 1, 7
_RLIMIT_LOCKS = 10
_SIGKILL = int(signal.SIGKILL)
_OWN_MEMORY = (b"Pss_Anon:", b"Pss_Shmem:")
"""The pages of files do not count, since the system can drop them. A shared page is split among its sharers."""
_prctl = ctypes.CDLL(None).prctl


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def may_change_user() -> bool:
    """Return whether this process has that capability without being root, and would pass it on."""
    return bool(_prctl(_PR_CAP_AMBIENT, _IS_SET, _CAP_SETUID, 0, 0) == 1 and os.geteuid())


def die_with_parent(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, _SIGKILL, 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def lead_tree(keeper: int) -> None:
    """A keeper's new fork calls this, so that all that it starts can be found."""
    os.setsid()
    die_with_parent(keeper)
    adopt_orphans()


def kill_tree(pid: int) -> None:
    """Kill a keeper's child and its group. The rest of its tree falls to the keeper, as strays."""
    with contextlib.suppress(OSError):
        os.killpg(pid, _SIGKILL)


def kill_strays(spare: Collection[int] = (), patience: float = 5.0) -> int:
    """Kill and reap this process's children, and theirs as they are orphaned to it. Returns how many still ran.

    It spares those that have been released, and those of another user, which it may not kill.
    """
    return kill_children(spare, lambda _: False, patience)


def kill_children(spare: Collection[int], spares: Callable[[int], bool], patience: float = 5.0) -> int:
    killed: set[int] = set()
    spared = set(spare)
    give_up = time.monotonic() + patience
    while (strays := children_of("self") - spared) and time.monotonic() < give_up:
        for pid in strays:
            try:
                is_spared = spares(pid)
                if not is_spared and os.waitpid(pid, os.WNOHANG) != (0, 0):
                    continue
                if is_spared or _is_released(pid):
                    spared.add(pid)
                else:
                    os.kill(pid, signal.SIGKILL)
                    killed.add(pid)
            except OSError:
                spared.add(pid)
        if killed & strays:
            time.sleep(0.001)
    return len(killed)


def set_mark(name: str) -> None:
    """Mark this process and all that descend from it, so that they are found even when every ancestor has died.

    The mark is the value of a resource limit that Linux no longer enforces. Unlike a variable or a descriptor,
    that survives `env -i`, `setsid` and `close_fds`.
    """
    with contextlib.suppress(ValueError):
        resource.setrlimit(_RLIMIT_LOCKS, (_mark_of(name), resource.RLIM_INFINITY))


def kill_marked(name: str, patience: float = 0.5) -> bool:
    """Kill the processes that bear this mark, and return whether none is left."""
    give_up = time.monotonic() + patience
    while (found := _marked(_mark_of(name))) and time.monotonic() < give_up:
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)
    return not found


def release(pid: int) -> None:
    """Change a process's mark, so that neither it nor what it starts from now on is killed as a stray."""
    with contextlib.suppress(OSError, ValueError):
        resource.prlimit(pid, _RLIMIT_LOCKS, (_released_mark(), resource.RLIM_INFINITY))


def has_lost_mark(pid: int) -> bool:
    """`su` and its like give a process the system's default limits, so nothing tells any more who started it."""
    with contextlib.suppress(OSError):
        return _mark_on(pid) == resource.RLIM_INFINITY != resource.getrlimit(_RLIMIT_LOCKS)[0]
    return False


def release_descendants() -> list[str]:
    """Release all that descend from this process, and return their ids and names for the log."""
    return release_all(lambda: tree_of(os.getpid()) - {os.getpid()})


def release_all(tree: Callable[[], set[int]]) -> list[str]:
    found: dict[int, str] = {}
    has_new = True
    while has_new:  # One may have forked just before its release.
        has_new = False
        for pid in sorted(tree() - found.keys()):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/comm", errors="replace") as name:
                if not _is_released(pid):
                    release(pid)
                    found[pid], has_new = f"{pid} ({name.read().strip()})", True
    return list(found.values())


def tree_of(pid: int) -> set[int]:
    """Return a subreaper and all that descend from it."""
    found, level = {pid}, {pid}
    while level := {child for parent in level for child in children_of(parent)} - found:
        found |= level
    return found


def has_live_children() -> bool:
    """Reap the children that have ended, and return whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def rough_size(pid: int) -> int:
    """This is cheap, and too high for a fork or a process that maps files."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE
    return 0


def forget_peak_size() -> None:
    """Have the system count this process's peak afresh."""
    with contextlib.suppress(OSError), open("/proc/self/clear_refs", "wb", buffering=0) as file:
        file.write(b"5")


def exact_size(pid: int, rough: int) -> int:
    try:
        with open(f"/proc/{pid}/smaps_rollup", "rb") as file:
            return sum(int(line.split()[1]) << 10 for line in file if line.startswith(_OWN_MEMORY))
    except PermissionError:  # The process has changed its user, or made itself unreadable.
        return rough
    except OSError:
        return 0


def ancestor_of(pid: int) -> int:
    """A keeper's child adopts the orphans below it, so all that it has started descend from it while it lives."""
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return int(stat.read().rpartition(b")")[2].split()[1])


def socket_name(name: str) -> str:
    """Return the address of a local socket. It is an abstract one, which needs no file."""
    return f"\0{name}"


def credentials_of(connection: socket.socket) -> tuple[int, int]:
    """Return the process and the user at the other end."""
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid


def notice_silence(connection: socket.socket) -> None:
    """Have a TCP connection fail within about 30 s of its peer's vanishing."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((socket.TCP_KEEPIDLE, 15), (socket.TCP_KEEPINTVL, 5), (socket.TCP_USER_TIMEOUT, 30_000)):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def raise_file_limit() -> None:
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def _mark_of(name: str) -> int:
    return 1 << 61 | int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


def _released_mark() -> int:
    """The result differs from this process's own mark, even if orch was started by a try that has released it."""
    return _mark_of(f"released by {resource.getrlimit(_RLIMIT_LOCKS)[0]}")


def _is_released(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return _mark_on(pid) == _released_mark()
    return False


def _marked(mark: int) -> list[int]:
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if _mark_on(pid) == mark and not _is_zombie(pid):
                os.kill(pid, 0)  # This fails for a process that may not be killed.
                found.append(pid)
    return found


def _mark_on(pid: int) -> int:
    return soft_limit_of(pid, _RLIMIT_LOCKS, b"Max file locks")


def soft_limit_of(pid: int, limit: int, title: bytes) -> int:
    try:
        return resource.prlimit(pid, limit)[0]
    except PermissionError:  # The call needs a further privilege for another user's process, and the file does not.
        with open(f"/proc/{pid}/limits", "rb") as limits:
            soft = limits.read().partition(title)[2].split()[:1]
        return int(soft[0]) if soft and soft[0].isdigit() else resource.RLIM_INFINITY


def _is_zombie(pid: int) -> bool:
    with open(f"/proc/{pid}/stat", "rb") as stat:
        return stat.read().rpartition(b")")[2].split()[:1] in ([], [b"Z"])


def children_of(pid: int | str) -> set[int]:
    found: set[int] = set()
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", 0) as listing:
                found.update(map(int, listing.read().split()))
    return found
