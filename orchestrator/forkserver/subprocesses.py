"""How the programs that a try starts call the server: through a socket of its keeper, as if they were the try.

They inherit none of its descriptors, so they connect for each call, and the keeper knows them by their ancestors.
"""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

import msgspec

from orchestrator.config import IS_LINUX, settings
from orchestrator.forkserver import processes
from orchestrator.forkserver.wire import Call, Channel, Frame, Op, Reply

ADDRESS_VARIABLE = "ORCH_KEEPER"
Child = TypeVar("Child")

address = ""
"""This names the socket of the keeper that has forked this process, if one has."""


class Listener(Generic[Child]):
    def __init__(self, owner_of: Callable[[int], Child | None], private: set[int]) -> None:
        """`owner_of` knows the keeper's children by process id. They close those in `private` at their birth."""
        global address
        self._owner_of, self._private = owner_of, private
        self.channels: dict[Channel, Child] = {}
        self._awaited: dict[tuple[Child, int], Channel] = {}
        listener = socket.socket(socket.AF_UNIX)
        address = f"{os.getpid()}.orch.{os.urandom(8).hex()}"
        listener.bind(processes.socket_name(address))
        if not IS_LINUX:
            os.chmod(processes.socket_name(address), 0o600)
        listener.listen(socket.SOMAXCONN)
        # A fork closes the descriptor, so no object may be left to close its number again.
        self.descriptor = listener.detach()
        private.add(self.descriptor)

    def remove(self) -> None:
        if not IS_LINUX:
            with contextlib.suppress(OSError):
                os.unlink(processes.socket_name(address))

    def accept(self) -> None:
        listener = socket.socket(fileno=self.descriptor)
        try:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                pid, uid = processes.credentials_of(connection)
                # A caller's id may have passed to another process by now, so another team's must not get this far.
                is_foreign = bool(settings().teams) and uid not in (0, os.geteuid())
                if not is_foreign and (child := self._ancestor_of(pid)) is not None:
                    channel = Channel(connection.detach())
                    channel.send(Frame(Op.READY, 0))
                    self.channels[channel] = child
                    self._private.add(channel.descriptor)
        finally:
            listener.detach()

    def receive(self) -> Iterator[tuple[Child, Frame]]:
        """Yield the secrets and the calls that have arrived."""
        for channel, child in list(self.channels.items()):
            channel.flush()
            for frame in channel.receive():
                if frame.op == Op.CALL:
                    self._awaited[child, msgspec.json.decode(frame.payload, type=Call).number] = channel
                yield child, frame
            if channel.is_closed:
                self._close(channel)

    def takes(self, child: Child, frame: Frame) -> bool:
        """Return whether the frame answers a subprocess, in which case the child must not get it."""
        if not self._awaited or frame.op != Op.REPLY:
            return False
        channel = self._awaited.pop((child, msgspec.json.decode(frame.payload, type=Reply).number), None)
        if channel and not channel.is_closed:
            channel.send(frame)
        return channel is not None

    def forget(self, ended: Child) -> None:
        if self.channels or self._awaited:
            self._awaited = {key: channel for key, channel in self._awaited.items() if key[0] is not ended}
            for channel in [channel for channel, child in self.channels.items() if child is ended]:
                self._close(channel)

    def _close(self, channel: Channel) -> None:
        del self.channels[channel]
        self._private.discard(channel.descriptor)
        channel.close()

    def _ancestor_of(self, pid: int) -> Child | None:
        while pid > 1 and (child := self._owner_of(pid)) is None:
            pid = processes.ancestor_of(pid)
        return child if pid > 1 else None


def keeper_at(address: str) -> int:
    """Return the id of the process that has made an address."""
    return int(address.partition(".")[0])
