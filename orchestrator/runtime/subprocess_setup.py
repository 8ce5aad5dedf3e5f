"""Connects a Python that a task has started to that task's try, so that its calls and secrets count as the try's."""

import contextlib
import functools
import itertools
import os
import socket
from collections.abc import Iterator
from typing import Any, cast

import msgspec

from orchestrator.errors import UserError
from orchestrator.forkserver import processes
from orchestrator.forkserver.client import encode_call, make_call
from orchestrator.forkserver.subprocesses import ADDRESS_VARIABLE, keeper_at
from orchestrator.forkserver.wire import SIGNATURES, Channel, Frame, Op, Reply, wait
from orchestrator.model import ports
from orchestrator.model.protocol import Server
from orchestrator.sdk import rpc


def join_task() -> None:
    """Outside a task, this does nothing."""
    if address := os.environ.get(ADDRESS_VARIABLE):
        calls = _Calls(address)
        rpc.connect(cast(Server, calls), calls.announce_secret)


class _Calls:
    """Each call has a connection of its own, so threads and forks need not take turns."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._numbers = itertools.count(1)

    def __getattr__(self, method: str) -> Any:
        if method not in SIGNATURES:
            raise AttributeError(method)
        return functools.partial(self._call, method)

    def announce_secret(self, secret: str) -> None:
        """Return only once the keeper masks it, since it may be printed next."""
        with self._connection() as channel, contextlib.suppress(UserError):
            if channel:
                channel.queue(Frame(Op.SECRET, 0, secret.encode(errors="surrogatepass")))
                self._ask(channel, "hide", (secret.encode(errors="backslashreplace").decode(),))

    def _call(self, method: str, /, *arguments: Any, **named: Any) -> Any:
        with self._connection() as channel:
            if channel:
                return make_call(functools.partial(self._ask, channel), method, *arguments, **named)
        # A process that has outlived its try is a script like any other.
        return getattr(ports.local_server(), method)(*arguments, **named)

    def _ask(self, channel: Channel, method: str, arguments: tuple[Any, ...]) -> Reply:
        number = os.getpid() << 32 | next(self._numbers)
        channel.send(Frame(Op.CALL, 0, encode_call(number, method, arguments)))
        if not (reply := _next_frame(channel)):
            raise UserError(f"The task that started this process has ended while it called {method}.")
        return msgspec.json.decode(reply.payload, type=Reply)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Channel | None]:
        """Yield None if the try has ended. Another process may have its keeper's address by then."""
        with socket.socket(socket.AF_UNIX) as connection:
            is_there = not connection.connect_ex(processes.socket_name(self._address))
            is_keeper = is_there and processes.credentials_of(connection)[0] == keeper_at(self._address)
            channel = Channel(connection.detach())
        with contextlib.closing(channel):
            yield channel if is_keeper and _next_frame(channel) else None


def _next_frame(channel: Channel) -> Frame | None:
    while not (frames := channel.receive()) and not channel.is_closed:
        wait([channel], [], None)
        channel.flush()
    return frames[0] if frames else None
