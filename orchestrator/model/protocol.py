"""All that authors' code can ask of the server. Children call it over a socket; `dag.test()` calls it directly.

A refusal is raised as `UserError`, or its subclasses `NotFound` and `AlreadyExists`.
"""

from datetime import datetime, timedelta
from typing import Protocol

from orchestrator.model.asset_access import AssetAccess
from orchestrator.model.orders import Plugins, Routes, TriggerOrder
from orchestrator.model.outcomes import Outcome, ResourceUsage, TriggerReport
from orchestrator.model.parsed import Parsed
from orchestrator.model.records import (
    AssetEventRecord,
    ConnectionRecord,
    DagRecord,
    DiscardedXCom,
    InstanceRecord,
    RunRecord,
    TryKey,
    XComRecord,
)
from orchestrator.model.row_changes import RowChange
from orchestrator.model.spec import AssetRef, Value
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.model.stored_state import StateScope
from orchestrator.model.ticks import Tick


class RunQuery(Value, frozen=True, kw_only=True):
    """Fields that are None match everything. Answers are ordered by logical date, or `run_after` without one."""

    dag_ids: tuple[str, ...] | None = None
    run_ids: tuple[str, ...] | None = None
    states: tuple[RunState, ...] | None = None
    run_types: tuple[RunType, ...] | None = None
    logical_dates: tuple[datetime, ...] | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: datetime | None = None
    """`since` and `until` are inclusive; `before` is not."""
    partition_key: str | None = None
    partition_since: datetime | None = None
    partition_until: datetime | None = None
    """These two bound the partition date, and are inclusive."""
    with_tests: bool = True
    """Whatever decides something for production leaves out the runs of `dag.test()`, unless it names them by id."""
    newest_first: bool = False
    limit: int | None = None


class XComQuery(Value, frozen=True, kw_only=True):
    """Fields that are None match everything. Answers stand newest run first, then by task and map index."""

    dag_id: str
    run_id: str
    key: str | None = None
    task_ids: tuple[str, ...] | None = None
    map_indexes: tuple[int, ...] | None = None
    include_prior_dates: bool = False
    latest_only: bool = False
    """Give only the value that was pushed last, in the newest run that has one."""


class EventQuery(Value, frozen=True, kw_only=True):
    """The events of an asset or an alias, oldest first. `since` and `until` are inclusive."""

    asset: AssetRef
    since: datetime | None = None
    until: datetime | None = None
    newest_first: bool = False
    limit: int | None = None
    access: AssetAccess | None = None
    """This is the inlet's, which names the other teams whose events it takes."""


class NewRun(Value, frozen=True, kw_only=True):
    dag_id: str
    run_id: str | None = None
    logical_date: datetime | None = None
    """None means the present in dialect 2, and no date at all in dialect 3."""
    needs_date: bool = False
    """With this, None means the present in dialect 3 too."""
    run_after: datetime | None = None
    """The run waits until then, or until its logical date if that is later. If None: the present."""
    conf: str = "{}"
    note: str | None = None
    partition_key: str | None = None
    reset_existing: bool = False
    """Clear a run with this id or date, instead of raising `AlreadyExists`."""


class CleanRequest(Value, frozen=True):
    """This holds the arguments of `orch db clean`."""

    before: datetime
    tables: tuple[str, ...]
    dag_ids: tuple[str, ...]
    spared_dag_ids: tuple[str, ...]
    batch_size: int | None
    dry_run: bool


class Server(Protocol):
    def get_variable(self, key: str) -> str | None: ...

    def set_variable(self, key: str, value: str, description: str | None) -> None: ...

    def delete_variable(self, key: str) -> bool: ...

    def list_variables(self, prefix: str) -> list[str]: ...

    def get_connection(self, conn_id: str) -> ConnectionRecord | None: ...

    def get_dag(self, dag_id: str) -> DagRecord | None: ...

    def find_runs(self, query: RunQuery) -> list[RunRecord]: ...

    def find_instances(self, runs: RunQuery, task_ids: tuple[str, ...] | None) -> list[InstanceRecord]: ...

    def pull_xcoms(self, query: XComQuery) -> list[XComRecord]: ...

    def pull_map_item(self, task_id: str, position: int, count: int | None) -> str | None:
        """Return one item of what a task of this run returned, at a cost that does not grow with the number of items.

        The items of a mapped task are its instances' values, in order and without gaps. None is past the end.
        With a `count` that `count_map_items` gave, the items are those that it counted, whatever has changed since.
        """

    def pull_map_items(self, task_id: str, count: int) -> list[str]:
        """Return all the items that `count_map_items` counted."""

    def count_map_items(self, task_id: str) -> int: ...

    def push_xcom(self, key: str, value: str) -> None:
        """Store a value for the calling task instance."""

    def get_state(self, scope: StateScope, key: str) -> str | None: ...

    def set_state(self, scope: StateScope, key: str, value: str, expires_at: datetime | None) -> None: ...

    def delete_state(self, scope: StateScope, key: str | None) -> None:
        """With no key, all of the scope's state goes."""

    def find_aliased_assets(self, alias: str) -> list[AssetRef]:
        """Return the assets that have been updated through the alias."""

    def take_discarded_xcoms(self) -> list[DiscardedXCom] | None:
        """Hand over what the XCom backend holds for the caller's earlier tries. None means to ask again shortly."""

    def set_rendered(self, rendered: str | None, map_label: str | None) -> None:
        """Show the template fields and the label of a try that is still running."""

    def set_run_interval(self, start: datetime, end: datetime) -> None:
        """Record the interval that an author's own timetable has inferred for this run."""

    def find_asset_events(self, query: EventQuery) -> list[AssetEventRecord]: ...

    def explain_withheld_events(self, query: EventQuery) -> list[str]:
        """Say why some of an asset's recent events do not pass to the caller's team, and so are not found."""

    def triggering_asset_events(self, run_pk: int) -> list[AssetEventRecord]:
        """Return the events that started a run, oldest first."""

    def trigger_run(self, run: NewRun) -> RunRecord: ...

    def change_rows(self, changes: tuple[RowChange, ...]) -> list[str]:
        """Make all of these changes to Airflow's tables, or none. The answer says which rows were kept, and why."""

    def clean_history(self, request: CleanRequest) -> str:
        """The answer says how many rows have gone from each table."""

    def read_log(self, key: TryKey, offset: int) -> tuple[bytes, int]:
        """Return the next piece of a try's log, and the size of the whole."""

    def queue_telemetry(self, sent: str) -> None:
        """Store a `model.telemetry.FromCode`, as JSON, for the exporter."""

    def mark_task(self, dag_id: str, run_id: str, task_id: str, map_index: int, state: TaskState) -> None:
        """Set another task instance to success, failed or skipped, or clear it with `none`."""


class Host(Server, Protocol):
    """What the runtime itself asks of the process that gave it an order."""

    def finish_try(self, outcome: Outcome, usage: ResourceUsage) -> TaskState | None:
        """Answer once the result is committed: with the instance's state, or None if the result was refused."""

    def hide(self, secret: str) -> None:
        """A fork of the try has read a secret, which the try's own process cannot mask in its outcome."""

    def finish_job(self, error: str | None) -> None:
        """With an error, the job is tried again later."""

    def fail_job(self, error: str) -> None:
        """The job has failed after it may have had its effect, so it is not tried again."""

    def defer_mail(self, error: str, addresses: tuple[str, ...]) -> None:
        """The job's mail is tried again later, for these addresses alone."""

    def resolve_deadline(self, start: datetime | None, interval: timedelta) -> None:
        """`start` is what an author's own reference gave."""

    def queue_lineage(self, event: str) -> None:
        """Store an OpenLineage event, as JSON, until it has been sent."""

    def waiting_lineage(self) -> dict[int, str]:
        """Return the oldest of the stored events, by their numbers."""

    def finish_lineage(self, number: int, refusal: str | None) -> None:
        """The event has been sent, or the collector will never take it."""

    def deliver_parsed(self, parsed: Parsed) -> None: ...

    def deliver_failures(self, failures: list[str]) -> None: ...

    def deliver_plugins(self, plugins: Plugins) -> None: ...

    def deliver_ticks(self, ticks: list[Tick]) -> None: ...

    def deliver_routes(self, routes: Routes) -> None: ...

    def report_event(self, report: TriggerReport) -> None:
        """A watcher's event is sent at once, so that it comes before any state that the watcher then stores."""

    def exchange_triggers(self, reports: list[TriggerReport]) -> tuple[list[TriggerOrder], list[int], list[int]]:
        """Answer with the triggers to start, the job ids of those to cancel, and the receipts now committed."""
