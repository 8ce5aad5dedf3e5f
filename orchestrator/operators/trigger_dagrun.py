"""Starting a run of another DAG."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from orchestrator.config import settings
from orchestrator.errors import AlreadyExists, NotFound, did_you_mean
from orchestrator.files.logs import page_of
from orchestrator.model.protocol import NewRun, RunQuery
from orchestrator.model.records import RunRecord
from orchestrator.model.states import RunState
from orchestrator.sdk import rpc
from orchestrator.sdk.arguments import NOTSET, as_instant, given_or
from orchestrator.sdk.context import Context
from orchestrator.sdk.exceptions import (
    AirflowException,
    AirflowSkipException,
    DagNotFound,
    DagRunAlreadyExists,
    DagRunNotFound,
    InvalidDefinition,
)
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.plugins import BaseOperatorLink, sends_lineage
from orchestrator.sdk.providers import import_string
from orchestrator.sdk.serialization import encode
from orchestrator.sdk.xcom import XCom
from orchestrator.triggers.external_task import DagStateTrigger, state_names

XCOM_RUN_ID = "trigger_run_id"
XCOM_LOGICAL_DATE_ISO = "trigger_logical_date_iso"
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0
"""These are seconds. To ask for a run's state is cheap, so a wait never lags by a whole `poke_interval`."""


class DagIsPaused(AirflowException):
    pass


@dataclass
class DagRunOrder:
    """Airflow 1.10's `python_callable` fills this in and returns it, or returns None to start nothing."""

    run_id: str | None = None
    payload: Any = None


def dag_page(dag_id: str, run_id: str | None = None) -> str:
    return settings().webserver.base_url.rstrip("/") + page_of(dag_id, run_id)


class TriggerDagRunLink(BaseOperatorLink):
    name = "Triggered DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return dag_page(operator.trigger_dag_id, XCom.get_value(ti_key=ti_key, key=XCOM_RUN_ID))


class TriggerDagRunOperator(BaseOperator):
    """This starts a run of `trigger_dag_id`, and can wait for it. `reset_dag_run` clears one that exists already.

    The run's logical date is the present, unless one is given. `logical_date=None` gives a dialect 3 run no date,
    and so does `run_after` alone. The run waits in line until `run_after`.
    """

    template_fields = (
        *("trigger_dag_id", "trigger_run_id", "logical_date", "run_after", "conf", "note"),
        *("wait_for_completion", "skip_when_already_exists"),
    )
    template_fields_renderers = {"conf": "py"}
    ui_color = "#ffefeb"
    operator_extra_links = (TriggerDagRunLink(),)
    _links_dags_as = "trigger"

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Mapping[str, Any] | str | None = None,
        logical_date: str | datetime | None = NOTSET,
        run_after: str | datetime | None = NOTSET,
        reset_dag_run: bool = False,
        wait_for_completion: bool = False,
        poke_interval: float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool = False,
        fail_when_dag_is_paused: bool = False,
        note: str | None = None,
        deferrable: bool = NOTSET,
        openlineage_inject_parent_info: bool = True,
        execution_date: str | datetime | None = None,
        python_callable: Callable[[Context, DagRunOrder], DagRunOrder | None] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        self.logical_date = execution_date if logical_date in (None, NOTSET) else logical_date
        self._may_lack_date = logical_date is not NOTSET or run_after is not NOTSET
        self.run_after = given_or(run_after, None)
        self.openlineage_inject_parent_info = openlineage_inject_parent_info
        self.reset_dag_run = reset_dag_run
        self.wait_for_completion = wait_for_completion
        self.poke_interval = poke_interval
        self.allowed_states = _run_states(allowed_states or ["success"])
        self.failed_states = _run_states(["failed"] if failed_states is None else failed_states)
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.note = note
        self.deferrable = given_or(deferrable, settings().operators.default_deferrable)
        self.python_callable = python_callable

    def execute(self, context: Context) -> Any:
        if self.python_callable:
            order = self.python_callable(context, DagRunOrder(self.trigger_run_id, self.conf))
            if not order:
                self.log.info("python_callable returned nothing, so no run is started.")
                return
            self.trigger_run_id, self.conf = order.run_id, order.payload
        if self.openlineage_inject_parent_info and sends_lineage():
            self.conf = import_string("orchestrator.compat.lineage.plugin.with_parent")(self._conf(), context["ti"])
        run = self._start()
        self.trigger_run_id = run.run_id
        self.log.info("Started run %s of %s", run.run_id, run.dag_id)
        context["ti"].xcom_push(XCOM_RUN_ID, run.run_id)
        if run.logical_date:
            context["ti"].xcom_push(XCOM_LOGICAL_DATE_ISO, run.logical_date.isoformat())
        if _is_true(self.wait_for_completion):
            self._wait_for(run.run_id)

    def execute_complete(self, context: Context, event: Any) -> None:
        _classpath, trigger = event
        self._wait_for(trigger["run_ids"][0])

    def _start(self) -> RunRecord:
        dag = rpc.server().get_dag(self.trigger_dag_id)
        if dag and dag.is_paused:
            if self.fail_when_dag_is_paused:
                raise DagIsPaused(f"The DAG {self.trigger_dag_id} is paused.")
            self.log.warning("The DAG %s is paused, so its run will wait until it is unpaused.", self.trigger_dag_id)
        request = NewRun(
            dag_id=self.trigger_dag_id,
            run_id=str(self.trigger_run_id) if self.trigger_run_id else None,
            logical_date=as_instant(self.logical_date or None, "logical_date"),
            run_after=as_instant(self.run_after or None, "run_after"),
            needs_date=not self._may_lack_date,
            conf=encode(self._conf()),
            note=self.note,
            reset_existing=self.reset_dag_run,
        )
        try:
            return rpc.server().trigger_run(request)
        except NotFound as error:
            raise DagNotFound(str(error)) from None
        except AlreadyExists as error:
            if _is_true(self.skip_when_already_exists):
                raise AirflowSkipException(str(error)) from None
            raise DagRunAlreadyExists(f"{error} reset_dag_run=True would run it again.") from None

    def _conf(self) -> Mapping[str, Any]:
        conf = self.conf or {}
        try:
            conf = json.loads(conf) if isinstance(conf, str) else conf
        except ValueError as error:
            raise AirflowException(f"conf is text, but not JSON ({error}). A template can end in `| tojson`.") from None
        if not isinstance(conf, Mapping):
            raise AirflowException(f"conf must be a dict, not {type(conf).__name__}.")
        return conf

    def _wait_for(self, run_id: str) -> None:
        pause = _SHORTEST_PAUSE
        longest = min(self.poke_interval, _LONGEST_PAUSE)
        while not self._has_ended(run_id):
            if self.deferrable:
                states = self.allowed_states + self.failed_states
                trigger = DagStateTrigger(self.trigger_dag_id, states, poll_interval=longest, run_ids=[run_id])
                self.defer(trigger=trigger, method_name="execute_complete")
            time.sleep(pause)
            pause = max(min(pause * 1.5, longest), _SHORTEST_PAUSE)

    def _has_ended(self, run_id: str) -> bool:
        runs = rpc.server().find_runs(RunQuery(dag_ids=(self.trigger_dag_id,), run_ids=(run_id,)))
        if not runs:
            raise DagRunNotFound(f"The run {run_id} of {self.trigger_dag_id} was deleted.")
        if runs[0].state in self.failed_states:
            raise AirflowException(f"The run {run_id} of {self.trigger_dag_id} ended as {runs[0].state}.")
        return runs[0].state in self.allowed_states


def _run_states(given: Iterable[str]) -> list[str]:
    states, known = state_names(given), [state.value for state in RunState]
    for state in states:
        if state not in known:
            raise InvalidDefinition(f"A run has no state {state!r}.{did_you_mean(state, known)}")
    return states


def _is_true(flag: object) -> bool:
    """A template renders False as text."""
    return bool(flag) and str(flag).lower() not in ("false", "0", "none")
