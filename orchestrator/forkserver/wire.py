"""Frames between a host (a worker or the parser), its keepers and their children.

The processes form a tree with the host at its root. A frame names the child that it is about, and each keeper
passes on what is not its own. Payloads are JSON: nothing that authors' code sends is ever unpickled.
"""

import array
import contextlib
import errno
import math
import os
import select
import socket
import struct
from collections import deque
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple, get_type_hints

import msgspec

from orchestrator.errors import AlreadyExists, NotFound, UserError
from orchestrator.model.code import CodeRef
from orchestrator.model.outcomes import ResourceUsage
from orchestrator.model.protocol import Host

ROOT = 0
"""The first keeper has this id."""
REFUSED = 3
"""A child exits with this code if it is unfit to be a keeper. Its last line says why."""
BRIEF = b"brief"
UNLOGGED = b"unlogged"
"""A keeper sends this with STALE, since it has not begun the log of that child."""
_HEADER = struct.Struct("!IB?QQ")
_LOGS_AT_ONCE = 200
"""Linux takes at most 253 descriptors in one message."""
_LOGS_SPACE = socket.CMSG_SPACE(4 * _LOGS_AT_ONCE)
_CLOSE_ON_EXEC, _CUT_SHORT = int(getattr(socket, "MSG_CMSG_CLOEXEC", 0)), int(socket.MSG_CTRUNC)

logs_in_transit: set[int] = set()
"""A keeper has received these open logs, and has neither begun them nor passed them on. Its forks must close them."""


class Op(IntEnum):
    START = 1  # Down: a `Start`, for the keeper that the frame names.
    STOP = 2  # Down: the reason, for the log.
    REPLY = 3  # Down: a `Reply`.
    CALL = 4  # Up: a `Call`.
    EXIT = 5  # Up: an `Exit`, once the child's whole tree is gone or released.
    READY = 6  # Up: the child has become a keeper, or the first keeper has started.
    STALE = 7  # Up: the shared import is out of date, and the child has done nothing.
    SECRET = 8  # To the child's own keeper: text to mask.
    LIMIT = 9  # To the child's own keeper: seconds from now until it is killed.
    LEASE = 10  # To the first keeper: the time on the monotonic clock from which it kills every child.
    ASIDE = 11  # Up: a `Call` in no hurry, which the keeper passes on with the child's next frame, or soon.
    RELEASE = 12  # To the child's own keeper: the processes that the child leaves running are to go on.
    LEAVE = 13  # To a worker: finish the running tries, and exit. To an idle reused process: exit.
    MISPLACED = 14  # Up: the keeper's libraries do not suit the file. The child has only imported it.
    IDLE = 15  # To the child's own keeper: the try is over, has left nothing running, and its process takes another.
    # Its payload is BRIEF if the process may be given a batch.
    DECLINED = 16  # Up: what a reused process has imported is out of date, and it has done nothing.
    HAND_OVER = 17  # To the child's own keeper: the plan of a command, which the keeper runs once the child has exited.
    BATCH = 18  # To an idle reused process: `Orders`.
    NEXT = 19  # To the child's own keeper: like IDLE, but the process goes on with the next order of its batch.


class Frame(NamedTuple):
    op: int
    child: int
    payload: bytes = b""
    keeper: int = ROOT
    log: int | None = None
    """A START brings this open file to a keeper that may not open logs itself. The channel closes it once sent."""


class Start(msgspec.Struct, omit_defaults=True):
    order: msgspec.Raw
    code: CodeRef | None = None
    """The keeper compiles this file ahead of the child."""
    log: str | None = None
    banner: str = ""
    time_limit: float | None = None
    memory_limit: int | None = None
    afresh: bool = False
    """The child becomes a new interpreter, and so needs nothing that its keeper has loaded."""
    reuse_key: str = ""
    """The child may be a process that has carried out earlier orders with this key."""


class Orders(msgspec.Struct):
    start: msgspec.Raw
    """This is the `Start` of the child that the frame names."""
    followers: list[tuple[int, msgspec.Raw]]
    """Each is the id of a child and its order. None may be begun after `until`, on the monotonic clock."""
    until: float
    boundary: bytes


class Exit(msgspec.Struct, omit_defaults=True):
    code: int
    """The code is negative if a signal ended the process."""
    cause: str = ""
    output: str = ""
    """For a child without a log, this holds the end of what it has printed."""
    usage: ResourceUsage = ResourceUsage()
    has_started: bool = True


class Call(msgspec.Struct, array_like=True):
    number: int
    """The number is 0 if the caller does not wait for a reply."""
    method: str
    arguments: msgspec.Raw


class Reply(msgspec.Struct, array_like=True):
    number: int
    value: msgspec.Raw
    refusal: tuple[str, str] | None = None
    """A call that has failed gives the class and the message of its error."""


class Signature(NamedTuple):
    names: tuple[str, ...]
    arguments: msgspec.json.Decoder[Any]
    result: msgspec.json.Decoder[Any]


def _signature(method: Any) -> Signature:
    hints = get_type_hints(method)
    result = msgspec.json.Decoder(hints.pop("return"))
    return Signature(tuple(hints), msgspec.json.Decoder(tuple.__class_getitem__(tuple(hints.values()))), result)


SIGNATURES = {name: _signature(getattr(Host, name)) for name in dir(Host) if not name.startswith("_")}


def make_call_on(target: object, method: str, arguments: msgspec.Raw) -> Any:
    if method not in SIGNATURES or not hasattr(target, method):
        raise UserError(f"{method} works only inside a task.")
    return getattr(target, method)(*SIGNATURES[method].arguments.decode(arguments))


def refusal_of(kind: str, message: str) -> UserError:
    error: UserError = UserError.__new__({"NotFound": NotFound, "AlreadyExists": AlreadyExists}.get(kind, UserError))
    error.args = (message,)
    return error


def close_log(descriptor: int) -> None:
    logs_in_transit.discard(descriptor)
    os.close(descriptor)


class Channel:
    """A channel is buffered both ways, so that neither end waits for the other while it has something to read."""

    takes_logs = False
    """Unless this is set, the system drops any descriptor that the other end sends."""
    largest_frame = math.inf
    """The other end counts as gone once it announces a larger one."""

    def __init__(self, descriptor: int) -> None:
        """The channel takes over the socket's descriptor, and will close it."""
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.is_closed = False
        """This is true once either end has closed."""
        self._received = bytearray()
        self._unsent = bytearray()
        self._unsent_logs: list[int] = []
        self._received_logs: deque[int] | None = None

    def close(self) -> None:
        descriptor, self.descriptor, self.is_closed = self.descriptor, -1, True
        if descriptor >= 0:
            os.close(descriptor)
        self._close_logs(len(self._unsent_logs))

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def send(self, frame: Frame) -> None:
        self.queue(frame)
        self.flush()

    def queue(self, frame: Frame) -> None:
        """Hold a frame until the next flush, since frames that leave together wake the other end only once."""
        op, child, payload, keeper, log = frame
        self._unsent += _HEADER.pack(len(payload), op, log is not None, child, keeper) + payload
        if log is not None:
            self._unsent_logs.append(log)

    def flush(self) -> None:
        try:
            while self._unsent_logs:
                self._send_logs()
            while self._unsent:
                del self._unsent[: os.write(self.descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent.clear()
            self._close_logs(len(self._unsent_logs))

    def receive(self) -> list[Frame]:
        """Return the frames that have arrived whole."""
        read = self._read_with_logs if self.takes_logs else os.read
        try:
            while chunk := read(self.descriptor, 1 << 16):
                self._received += chunk
                if len(chunk) < 1 << 16 or len(self._received) > self.largest_frame + _HEADER.size:
                    break
            else:
                self.is_closed = True
        except BlockingIOError:
            pass
        except ConnectionError:
            self.is_closed = True
        frames = []
        while len(self._received) >= _HEADER.size:
            length, op, has_log, child, keeper = _HEADER.unpack_from(self._received)
            end = _HEADER.size + length
            if len(self._received) < end:
                self.is_closed |= length > self.largest_frame
                break
            log = self._received_logs.popleft() if has_log and self._received_logs else None
            frames.append(Frame(op, child, bytes(self._received[_HEADER.size : end]), keeper, log))
            del self._received[:end]
        return frames

    def _send_logs(self) -> None:
        """Descriptors travel with the first bytes that wait, so each arrives no later than its frame."""
        batch = self._unsent_logs[:_LOGS_AT_ONCE]
        data = self._unsent[: 1 << 16 if batch == self._unsent_logs else 1]
        try:
            with self._socket() as end:
                del self._unsent[: socket.send_fds(end, [data], batch)]
        except (BlockingIOError, ConnectionError):
            raise
        except OSError as error:
            if error.errno == errno.EMSGSIZE:  # This is how macOS says that the buffer is full.
                raise BlockingIOError from error
            self.is_closed = True  # The other end has left too many unread.
            raise ConnectionError from error
        self._close_logs(len(batch))

    def _close_logs(self, count: int) -> None:
        for _ in range(count):
            close_log(self._unsent_logs.pop(0))

    def _read_with_logs(self, _: int, size: int) -> bytes:
        with self._socket() as end:
            data, parts, flags, _ = end.recvmsg(size, _LOGS_SPACE, _CLOSE_ON_EXEC)
        if flags & _CUT_SHORT:
            raise OSError("The keeper has run out of descriptors.")
        if self._received_logs is None:
            self._received_logs = deque()
        for _, _, numbers in parts:
            self._received_logs += (logs := array.array("i", numbers))
            logs_in_transit.update(logs)
        return data

    @contextlib.contextmanager
    def _socket(self) -> Iterator[socket.socket]:
        end = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, self.descriptor)
        try:
            yield end
        finally:
            end.detach()


def wait(channels: Iterable[Channel], readable: Iterable[int], seconds: float | None) -> set[int]:
    """Sleep until a channel can make progress or a descriptor can be read. Returns the descriptors that can."""
    poll = select.poll()
    for channel in channels:
        if not channel.is_closed:
            poll.register(channel.descriptor, select.POLLIN | select.POLLOUT * channel.has_unsent)
    for descriptor in readable:
        poll.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(None if seconds is None else max(0, seconds) * 1000)}
