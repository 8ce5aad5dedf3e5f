"""A child's end of its channel: the `Host` protocol as blocking calls, from any thread or fork of the child."""

import contextlib
import fcntl
import functools
import itertools
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

import msgspec

from orchestrator.model.protocol import Host
from orchestrator.wire import SIGNATURES, Call, Channel, Frame, Op, Reply, refusal_of

_REPLY = msgspec.json.Decoder(Reply)
_INTERRUPTIONS = {signal.SIGALRM, signal.SIGTERM}


def wait_for_frames(channel: Channel) -> list[Frame]:
    while True:
        _wait_until_ready(channel)
        with _uninterrupted():
            channel.flush()
            if frames := list(channel.receive()):
                return frames
        if channel.is_closed:
            os._exit(1)


class Client:
    def __init__(self, channel: Channel, own_id: int) -> None:
        self.channel = channel
        self.id = own_id
        self.host = cast(Host, self)
        self._numbers = itertools.count(1)
        self._turn = threading.RLock()
        self._is_shared = False
        os.register_at_fork(before=self._share, after_in_child=self._renew_lock)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method not in SIGNATURES:
            raise AttributeError(method)
        return functools.partial(self._call, method)

    def tell(self, method: str, *arguments: Any) -> None:
        """A call whose answer nobody waits for."""
        self.send(Op.CALL, _encode_call(0, method, arguments))

    def announce_secret(self, secret: str) -> None:
        self.send(Op.SECRET, secret.encode(errors="surrogatepass"))

    def send(self, op: Op, payload: bytes = b"") -> None:
        with self._exclusive():
            self._send(op, payload)

    def _send(self, op: Op, payload: bytes) -> None:
        with _uninterrupted():
            self.channel.send(Frame(op, self.id, payload))
            while self.channel.has_unsent:
                _wait_until_ready(self.channel)
                self.channel.flush()

    def _call(self, method: str, *arguments: Any, **named: Any) -> Any:
        signature = SIGNATURES[method]
        arguments += tuple(named[name] for name in signature.names[len(arguments) :])
        with self._exclusive():
            # A time-out can abandon a call, whose reply then comes before the next one's.
            number = os.getpid() << 32 | next(self._numbers)
            self._send(Op.CALL, _encode_call(number, method, arguments))
            reply = None
            while reply is None or reply.number != number:
                reply = _REPLY.decode(wait_for_frames(self.channel)[-1].payload)
        if reply.refusal:
            raise refusal_of(*reply.refusal)
        return signature.result.decode(reply.value)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with self._turn:
            if not self._is_shared:
                yield
                return
            fcntl.lockf(self.channel, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self.channel, fcntl.LOCK_UN)

    def _share(self) -> None:
        """A task that forks (multiprocessing) shares the socket with its children, who then take turns."""
        self._is_shared = True

    def _renew_lock(self) -> None:
        self._turn = threading.RLock()


def _encode_call(number: int, method: str, arguments: tuple[Any, ...]) -> bytes:
    return msgspec.json.encode(Call(number, method, msgspec.Raw(msgspec.json.encode(arguments))))


def _wait_until_ready(channel: Channel) -> None:
    poll = select.poll()
    poll.register(channel, select.POLLOUT if channel.has_unsent else select.POLLIN)
    poll.poll()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """An exception from a signal handler in the middle of a frame would leave the stream unreadable."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTIONS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
