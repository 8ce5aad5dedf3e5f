"""The worker beside a scheduler, which also runs callbacks, mails and triggers, and sends lineage."""

import contextlib
from collections.abc import Iterator
from itertools import chain

from orchestrator.config import Settings
from orchestrator.forkserver.wire import Channel, Frame, Op
from orchestrator.model.code import CodeRef
from orchestrator.worker.backend.database import open_backend
from orchestrator.worker.jobs import Jobs
from orchestrator.worker.lineage import LineageSender
from orchestrator.worker.loop import Worker
from orchestrator.worker.process import WorkerOptions
from orchestrator.worker.relay import Relay
from orchestrator.worker.triggers import Triggers


class LocalWorker(Worker):
    def __init__(self, settings: Settings, channel: Channel, options: WorkerOptions) -> None:
        self._database = backend = open_backend(settings, options)
        super().__init__(backend, channel, options)
        self._jobs = Jobs(backend, self._tree, self._keepers, self._logs, self._checkouts)
        self._triggers = Triggers(backend, self._tree, self._checkouts)
        self._lineage = LineageSender(backend, self._tree, options)
        self._relay = Relay(
            backend.presence.identity, lambda offer: channel.send(Frame(Op.CALL, 0, offer)), backend.held_tickets
        )
        self._tries.relay = self._relay if options.relays else None

    @property
    def _is_busy(self) -> bool:
        return super()._is_busy or bool(self._jobs)

    def _handle(self, frame: Frame) -> None:
        if frame.op == Op.REPLY:
            self._relay.hear(frame.payload)
            return
        if frame.op == Op.LEAVE:
            self._relay.end()
        super()._handle(frame)

    def _commit(self) -> None:
        super()._commit()
        if self._jobs.commit():
            self._job_poll.hurry()
        self._triggers.commit()

    def _tend(self) -> None:
        super()._tend()
        self._triggers.tend()
        self._lineage.tend()

    def _code_in_use(self) -> Iterator[CodeRef]:
        return chain(super()._code_in_use(), self._jobs.codes, self._triggers.codes)

    def _held_jobs(self) -> set[int]:
        return {*super()._held_jobs(), *self._jobs.job_ids, *self._triggers.job_ids}

    def _poll(self) -> None:
        if not self._database.has_due_jobs():
            return
        has_more = self._jobs.claim()
        if not self._is_leaving:
            has_more |= self._triggers.claim()
        if has_more:
            self._job_poll.hurry()

    def _has_last_work(self) -> bool:
        """The alerts of the last tries should not wait for the next scheduler."""
        with contextlib.suppress(*self._database.unavailable):
            self._poll()
            return self._is_busy or self._lineage.holds_worker()
        return self._is_busy
