"""The process of a try: it finds the DAG, runs the try, reports the outcome and exits."""

import contextlib
import logging
import os
from typing import NoReturn

import msgspec

from orchestrator.errors import UserError
from orchestrator.files import modules
from orchestrator.forkserver import processes
from orchestrator.forkserver.client import Client
from orchestrator.forkserver.wire import Op
from orchestrator.model.orders import RunTry
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.states import TaskState
from orchestrator.operators.bash import BashOperator
from orchestrator.runtime import ending, imports, loader
from orchestrator.runtime.attempt import run_try
from orchestrator.runtime.shared import SharedImport
from orchestrator.runtime.shell.plan import Planner
from orchestrator.sdk import scope
from orchestrator.sdk.dag import DAG
from orchestrator.sdk.operator import BaseOperator

log = logging.getLogger("airflow.task")

CALLBACK_SECONDS = 600


class TryProcess:
    _planner: Planner | None = None

    def __init__(self, client: Client, shared: SharedImport) -> None:
        self._client = client
        self._shared = shared
        self._has_failed = False

    def serve(self, order: RunTry) -> NoReturn:
        # An interrupt has been reported as the try's failure. Dying of it would have the callbacks run again.
        with contextlib.suppress(KeyboardInterrupt):
            self._run(order)
        self._exit()

    def _run(self, order: RunTry) -> None:
        self._order = order
        if not self._shared.secrets_are_fresh(self._client.host):
            self._client.send(Op.STALE)
            self._exit()
        try:
            loaded = self._load(order)
            dag = loaded.dag(order.run.dag_id)
            _check_user(dag, order.instance.task_id)
        except loader.Unavailable as reason:
            log.warning("%s", reason)
            self._finish(Outcome(kind="handed_back", error=str(reason)))
            self._exit()
        if order.traceparent:
            from orchestrator.runtime import tracing  # Only a traced try needs it.

            tracing.join(order.traceparent)
        run_try(dag, order, self._finish, loaded.source_hash, self._show_rendered, self._on_execute)

    def _load(self, order: RunTry) -> loader.LoadedFile:
        if loaded := self._shared.loaded_for(order.run.dag_id):
            return loaded
        wanted = order.run.dag_id, order.instance.task_id
        return imports.load(modules.enter(order.code), self._client, self._shared.import_log(), wanted)[0]

    def _show_rendered(self, fields: str | None, map_label: str | None) -> None:
        self._client.tell("set_rendered", fields, map_label, op=Op.ASIDE)

    def _on_execute(self, task: BaseOperator) -> None:
        if isinstance(task, BashOperator) and not scope.is_reused:
            self._planner = Planner(self._order)
            self._planner.attach(task)

    def _finish(self, outcome: Outcome) -> TaskState | None:
        if self._planner and (plan := self._planner.plan(outcome)):
            ending.flush_output()
            self._client.send(Op.HAND_OVER, msgspec.json.encode(plan))
            os._exit(0)
        self._has_failed = outcome.error is not None
        ending.settle(has_failed=self._has_failed)
        if not self._order.callbacks and not processes.has_children():
            self._finish_unanswered(outcome)
            return None
        state = self._client.host.finish_try(outcome, self._usage())
        self._client.send(Op.LIMIT, b"%d" % CALLBACK_SECONDS)
        self._has_failed |= ending.is_failure(state)
        return state

    def _finish_unanswered(self, outcome: Outcome) -> None:
        """Nothing that is left to do depends on what the server makes of the outcome."""
        self._client.tell("finish_try", outcome, self._usage())
        self._exit()

    def _usage(self) -> ResourceUsage:
        return processes.own_usage()

    def _exit(self) -> NoReturn:
        ending.wind_up(self._client, has_failed=self._has_failed)
        ending.flush_output()
        os._exit(0)


def _check_user(dag: DAG, task_id: str) -> None:
    """The worker chose this process's user by the last parse, and the file may have changed since."""
    if user := getattr(dag.task_dict.get(task_id), "run_as_user", None):
        from orchestrator.files.accounts import account_of

        with contextlib.suppress(UserError):
            if account_of(str(user)).uid == os.geteuid():
                return
        raise loader.Unavailable(f"The task now has run_as_user={user!r}, which the last parse did not show.")
