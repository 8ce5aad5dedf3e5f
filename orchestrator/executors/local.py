"""Tries run on the scheduler's machine, each in a process of its own."""

from collections.abc import Sequence

from orchestrator.executors.base import Dispatch, Executor


class LocalExecutor(Executor):
    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        self.local_worker.submit([dispatch.ticket for dispatch in dispatches])


class SequentialExecutor(LocalExecutor):
    slots = 1
