"""With this folder on PYTHONPATH, each Python lacks what macOS lacks, and fails where macOS would.

psutil alone may still read /proc, since it has other means on a Mac. `sys.platform` stays as it is.
"""

import _socket
import errno
import fcntl
import os
import posix
import resource
import select
import signal
import socket
import stat
import struct
import sys

_PEER = socket.SOL_SOCKET, socket.SO_PEERCRED, 12
socket.TCP_KEEPALIVE = socket.TCP_KEEPIDLE
for modules, names in {
    (os, posix): "O_PATH O_TMPFILE eventfd fdatasync memfd_create pidfd_open pipe2 sched_getaffinity setresgid "
    "setresuid splice waitid",
    (resource,): "prlimit",
    (select,): "epoll",
    (signal,): "pidfd_send_signal sigtimedwait sigwaitinfo",
    (socket, _socket): "MSG_CMSG_CLOEXEC SO_PEERCRED TCP_KEEPIDLE TCP_USER_TIMEOUT",
}.items():
    for module in modules:
        for name in names.split():
            vars(module).pop(name, None)

is_fork = False
"""Tasks look at this, since a fork that goes on without an exec may crash on a Mac."""
os.register_at_fork(after_in_child=lambda: globals().update(is_fork=True))


def _getsockopt(self, *arguments):
    if arguments == (0, 2) and self.family == socket.AF_UNIX:  # These are SOL_LOCAL and LOCAL_PEERPID.
        return struct.unpack("iII", _socket.socket.getsockopt(self, *_PEER))[0]
    return _socket.socket.getsockopt(self, *arguments)


socket.socket.getsockopt = _getsockopt


def _is_called_by(package):
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith(package):
        frame = frame.f_back
    return frame is not None


def _refuse(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith(("/proc", "/sys/")):
        if not _is_called_by("psutil"):
            raise FileNotFoundError(errno.ENOENT, "macOS has no such file", arguments[0])
    elif event in ("socket.bind", "socket.connect") and arguments[1][:1] in ("\0", b"\0"):
        raise FileNotFoundError(errno.ENOENT, "macOS has no abstract sockets")
    elif event == "fcntl.lockf" and arguments[1] != fcntl.LOCK_UN and stat.S_ISSOCK(os.fstat(arguments[0]).st_mode):
        raise OSError(errno.EBADF, "macOS cannot lock a socket")
    elif event == "resource.setrlimit" and (arguments[0] > 9 or arguments[1][0] > max(10_240, _soft(arguments[0]))):
        raise ValueError("macOS has no such limit")
    elif event == "ctypes.dlsym" and arguments[1] in ("capset", "madvise", "prctl"):
        raise AttributeError(f"{arguments[1]} does something else on macOS, or is not there")
    elif event == "import" and arguments[0] == "setproctitle" and is_fork:
        os.abort()


def _soft(limit):
    return resource.getrlimit(limit)[0]


sys.addaudithook(_refuse)
