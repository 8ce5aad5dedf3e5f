"""A child's end of its channel: the `Host` protocol as blocking calls, from any thread or fork of the child."""

import fcntl
import functools
import itertools
import os
import select
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from orchestrator.config import IS_LINUX
from orchestrator.forkserver.signals import bare_signal
from orchestrator.forkserver.temporary import unnamed_file
from orchestrator.forkserver.wire import SIGNATURES, Call, Channel, Frame, Op, Reply, refusal_of
from orchestrator.model.protocol import Host

Result = TypeVar("Result")
_REPLY = msgspec.json.Decoder(Reply)
_INTERRUPTIONS = (bare_signal.SIGALRM, bare_signal.SIGTERM)


def wait_for_frames(channel: Channel) -> list[Frame]:
    while True:
        _wait_until_ready(channel)
        if frames := _uninterrupted(channel.receive):
            return frames
        if channel.is_closed:
            os._exit(1)


class Client:
    def __init__(self, channel: Channel, own_id: int) -> None:
        self.channel = channel
        self.id = own_id
        self.host: Host = self
        self.has_asked = False
        self._pid = os.getpid()
        self._numbers = itertools.count(1)
        self._turns: dict[int, threading.RLock] = {}
        """Each process has its own lock, since a fork may inherit one that another thread holds."""
        self._lock = channel.descriptor if IS_LINUX else _open_lock_file()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in SIGNATURES:
            raise AttributeError(method)
        return functools.partial(make_call, functools.partial(self._exclusively, self._ask), method)

    def tell(self, method: str, *arguments: Any, op: Op = Op.CALL) -> None:
        """Make a call without waiting for its answer."""
        self.send(op, encode_call(0, method, arguments))

    def announce_secret(self, secret: str) -> None:
        self.send(Op.SECRET, secret.encode(errors="surrogatepass"))
        if os.getpid() != self._pid:
            self.tell("hide", secret.encode(errors="backslashreplace").decode())

    def send(self, op: Op, payload: bytes = b"") -> None:
        self._exclusively(_uninterrupted, self._send, op, payload)

    def tell_soon(self, method: str, *arguments: Any) -> None:
        """Make a call that leaves with the next frame, or the next `flush`."""
        with self._turns.setdefault(os.getpid(), threading.RLock()):
            self.channel.queue(Frame(Op.CALL, self.id, encode_call(0, method, arguments)))

    def flush(self) -> None:
        self._exclusively(_uninterrupted, self._flush)

    def wait_idle(self, payload: bytes = b"", *, rings: bool = False) -> Frame:
        """End this child, and wait for an order or LEAVE. The client then speaks for the child that the frame names.

        A keeper does not watch a process that has a batch, so that one `rings`.
        """
        return self._exclusively(self._wait_idle, payload, rings)

    def _wait_idle(self, payload: bytes, rings: bool) -> Frame:
        _uninterrupted(self._send, Op.IDLE, payload)
        if rings:
            os.kill(os.getppid(), bare_signal.SIGCHLD)
        frame = None
        while frame is None or frame.op == Op.REPLY:
            frame = wait_for_frames(self.channel)[-1]
        self.id = frame.child
        return frame

    def _send(self, op: Op, payload: bytes) -> None:
        self.channel.queue(Frame(op, self.id, payload))
        self._flush()

    def _flush(self) -> None:
        self.channel.flush()
        while self.channel.has_unsent:
            _wait_until_ready(self.channel)
            self.channel.flush()

    def _ask(self, method: str, arguments: tuple[Any, ...]) -> Reply:
        # A time-out can abandon a call, whose reply then comes before the next one's.
        self.has_asked = True
        number = os.getpid() << 32 | next(self._numbers)
        _uninterrupted(self._send, Op.CALL, encode_call(number, method, arguments))
        reply = None
        while reply is None or reply.number != number:
            reply = _REPLY.decode(wait_for_frames(self.channel)[-1].payload)
        return reply

    def _exclusively(self, action: Callable[..., Result], *arguments: Any) -> Result:
        """A task's threads and forks (multiprocessing) share the socket, and take turns."""
        with self._turns.setdefault(os.getpid(), threading.RLock()):
            fcntl.lockf(self._lock, fcntl.LOCK_EX)
            try:
                return action(*arguments)
            finally:
                fcntl.lockf(self._lock, fcntl.LOCK_UN)


def make_call(ask: Callable[[str, tuple[Any, ...]], Reply], method: str, /, *arguments: Any, **named: Any) -> Any:
    signature = SIGNATURES[method]
    if named:
        arguments += tuple(named[name] for name in signature.names[len(arguments) :])
    reply = ask(method, arguments)
    if reply.refusal:
        raise refusal_of(*reply.refusal)
    return signature.result.decode(reply.value)


def encode_call(number: int, method: str, arguments: tuple[Any, ...]) -> bytes:
    return msgspec.json.encode(Call(number, method, msgspec.Raw(msgspec.json.encode(arguments))))


def _open_lock_file() -> int:
    """macOS cannot lock a socket."""
    with unnamed_file() as file:
        return os.dup(file.fileno())


def _wait_until_ready(channel: Channel) -> None:
    poll = select.poll()
    poll.register(channel.descriptor, select.POLLOUT if channel.has_unsent else select.POLLIN)
    poll.poll()


def _uninterrupted(action: Callable[..., Result], *arguments: Any) -> Result:
    """An exception from a signal handler in the middle of a frame would leave the stream unreadable."""
    before = bare_signal.pthread_sigmask(bare_signal.SIG_BLOCK, _INTERRUPTIONS)
    try:
        return action(*arguments)
    finally:
        bare_signal.pthread_sigmask(bare_signal.SIG_SETMASK, before)
