"""The worker's loop. A worker is a process of its own, so that running tries outlive a scheduler."""

import contextlib
import signal
import time
from collections.abc import Iterator

from orchestrator.files.checkouts import Checkouts
from orchestrator.forkserver import processes, wire
from orchestrator.forkserver.service import Every, Outage, Signals
from orchestrator.forkserver.tree import ProcessTree
from orchestrator.forkserver.warm.keepers import WarmKeepers
from orchestrator.forkserver.wire import Channel, Frame, Op
from orchestrator.model.code import CodeRef
from orchestrator.model.masking import describe_error
from orchestrator.worker.backend.base import Backend
from orchestrator.worker.backend.values import Ticket
from orchestrator.worker.logs import LogFiles, LogSpool
from orchestrator.worker.process import TICKETS, WorkerOptions
from orchestrator.worker.tries import Tries

BUSY_TICK, IDLE_TICK = 0.25, 1.0
SAFE_PART_OF_LEASE = 0.8
"""Tries are killed this far into a lease that could not be renewed, so they are gone before a retry can start."""


class Worker:
    """On its channel, START brings tickets, or with none asks it to look for jobs. STOP ends all tries.

    On LEAVE, on SIGTERM, or when the channel closes, it finishes what it has started and exits.
    """

    def __init__(self, backend: Backend, channel: Channel, options: WorkerOptions) -> None:
        self._channel = channel
        self._backend, settings = backend, backend.settings
        self._presence = backend.presence
        self._logs = LogSpool(backend) if options.sends_logs else LogFiles(backend)
        self._tree = ProcessTree(settings, backend.unavailable, hold=[self._presence.lock], owns_process=True)
        self._keepers = WarmKeepers(self._tree, backend.calls_of_team, settings.core.dagbag_import_timeout)
        self._job_poll = Every(IDLE_TICK)
        self._checkouts = Checkouts(settings, backend.read_code)
        self._tries = Tries(backend, self._tree, self._keepers, self._logs, self._checkouts, self._job_poll.hurry)
        self._chores, self._heartbeat = Every(BUSY_TICK), Every(self._presence.beat_interval)
        self._outage = Outage("worker", backend.other_end)
        self._is_announced = False
        self._is_leaving = False

    def serve(self) -> None:
        processes.set_mark(self._presence.id)
        self._tree.boot()
        with Signals() as signals:
            while not self._is_leaving or self._is_busy or self._has_last_work():
                tick = BUSY_TICK if self._is_busy or self._outage or self._tree.has_unanswered else IDLE_TICK
                tick = 0 if self._tries.awaits_checkout and not self._outage else tick
                bells = () if signals.received else [signals.bell]
                wire.wait(
                    [self._channel, *self._tree.channels], bells, tick if self._is_announced or self._outage else 0
                )
                self._listen(signals.received)
                self._turn()
        self._tree.close()
        self._checkouts.close()
        with contextlib.suppress(*self._backend.unavailable):  # Its free lock says that it has left.
            self._backend.sign_off()

    @property
    def _is_busy(self) -> bool:
        return bool(self._tries or self._logs.has_unsent)

    def _listen(self, received: signal.Signals | None) -> None:
        self._channel.flush()
        for frame in self._channel.receive():
            self._handle(frame)
        if self._channel.is_closed:
            self._handle(Frame(Op.LEAVE, 0))
        if received or self._is_leaving:
            self._is_leaving = True
            self._tries.drop_unclaimed()

    def _handle(self, frame: Frame) -> None:
        if frame.op == Op.STOP:
            self._tries.stop_all(frame.payload.decode())
        elif frame.op == Op.LEAVE:
            self._is_leaving = True
        elif tickets := TICKETS.decode(frame.payload):
            self._accept(tickets)
        else:
            self._job_poll.hurry()

    def _accept(self, tickets: list[Ticket]) -> None:
        self._tries.accept(tickets)

    def _turn(self) -> None:
        self._tree.pump()
        try:
            if self._heartbeat.is_due() or self._outage:
                self._renew_lease()
            if self._outage:  # A claim may have been committed although its answer never came.
                self._backend.release_jobs(self._held_jobs())
            self._commit()
            if self._chores.is_due():
                self._tend()
            if self._job_poll.is_due():
                self._poll()
            self._outage.end()
        except self._backend.unavailable as error:
            self._outage.note(describe_error(error))

    def _renew_lease(self) -> None:
        asked = time.monotonic()
        if not self._backend.heartbeat() and self._is_announced:
            self._tries.stop_started("The scheduler has given this try up as lost.")
        self._is_announced = True
        if self._backend.lease_can_expire:
            self._tree.kill_all_at(asked + self._presence.lease * SAFE_PART_OF_LEASE)
            self._tree.pump()  # No try must be given to a keeper that was killed when the last lease ended.

    def _commit(self) -> None:
        self._tries.commit()

    def _tend(self) -> None:
        for part in (self._keepers, self._tries, self._logs):
            part.tend()
        self._checkouts.keep_only(self._code_in_use())

    def _code_in_use(self) -> Iterator[CodeRef]:
        return self._tries.codes

    def _held_jobs(self) -> set[int]:
        return set(self._tries.job_ids)

    def _poll(self) -> None:
        """This is called about once a second, and sooner when there may be a new job."""

    def _has_last_work(self) -> bool:
        """This is asked when a worker that is leaving has nothing else left to do."""
        return False
