"""A DAG as plain data: all that the scheduler and the web server know of an author's file."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from math import prod
from typing import Literal

from msgspec import Struct

from orchestrator.model.asset_access import AssetAccess
from orchestrator.model.roles import Role
from orchestrator.model.rules import TriggerRule
from orchestrator.model.states import RunType
from orchestrator.model.ticks import Tick
from orchestrator.model.timetables import AnyTimetable

DEFAULT_POOL = "default_pool"
DEFAULT_QUEUE = "default"
REUSE_PROCESS = "reuse_process"
"""This key of `executor_config` lets a task's tries run in processes that have run others."""
MAX_ID_LENGTH = 250
LINEAGE = "lineage"
"""Among the callbacks of a DAG, this says that OpenLineage wants to hear of marks."""
MAX_ASSET_LENGTH = 700
MAX_TASKS_PER_DAG = 100_000
MAX_KEYS_PER_OUTLET = 200_000

Dialect = Literal[2, 3]


class Value(Struct, frozen=True, omit_defaults=True):
    """Base of the immutable values that are stored or sent as JSON."""


class Length(Value, frozen=True):
    """How many instances a mapped task has, as a formula over its inputs."""

    kind: Literal["literal", "output", "product", "sum", "min", "max"]
    count: int = 0
    task_id: str = ""
    parts: tuple["Length", ...] = ()

    def sources(self) -> Iterator[str]:
        if self.kind == "output":
            yield self.task_id
        for part in self.parts:
            yield from part.sources()

    def resolve(self, length_of_output: Callable[[str], int]) -> int:
        if self.kind == "literal":
            return self.count
        if self.kind == "output":
            return length_of_output(self.task_id)
        combine: dict[str, Callable[[list[int]], int]] = {"product": prod, "sum": sum, "min": min, "max": max}
        return combine[self.kind]([part.resolve(length_of_output) for part in self.parts])


class AssetRef(Value, frozen=True):
    """An asset (a dataset, in Airflow 2) or an alias. A reference by name or by URI leaves the other empty."""

    name: str = ""
    uri: str = ""
    is_alias: bool = False

    def __str__(self) -> str:
        return self.name or self.uri


class AssetNote(Value, frozen=True):
    """What a DAG says of an asset that it uses."""

    asset: AssetRef
    group: str = "asset"
    extra: str = "{}"
    """This is encoded by `model.values`."""


class AssetCondition(Value, frozen=True):
    kind: Literal["all", "any"]
    assets: tuple[AssetRef, ...] = ()
    parts: tuple["AssetCondition", ...] = ()

    def every_asset(self) -> Iterator[AssetRef]:
        yield from self.assets
        for part in self.parts:
            yield from part.every_asset()

    def is_met(self, updated: Collection[AssetRef]) -> bool:
        answers = [asset in updated for asset in self.assets] + [part.is_met(updated) for part in self.parts]
        return bool(answers) and (all(answers) if self.kind == "all" else any(answers))

    def __str__(self) -> str:
        terms = [*map(str, self.assets), *(f"({part})" for part in self.parts)]
        return (" and " if self.kind == "all" else " or ").join(terms)


class Partitioning(Value, frozen=True, kw_only=True):
    """The runs of a DAG that has one may have partition keys. With `assets`, it runs on their partitions."""

    assets: tuple[AssetRef, ...] = ()
    mappers: tuple[str, ...] = ()
    """Each asset has one, as `model.partitions.recipes` writes it."""
    is_custom: bool = False
    """An author has written a mapper or a window. Only a child may map keys then, and `mappers` holds digests."""
    most_keys: int = 1
    """One event may lead to this many, unless its mapper has a limit of its own."""
    at_runtime: bool = False
    """Its timetable gives its runs no keys, and reads no date from a key."""
    timezone: str = "UTC"
    """A range of partition dates is read on this zone's clocks."""


class TriggerSpec(Value, frozen=True):
    classpath: str
    kwargs: str
    """This is encoded by `model.values`."""


class WatcherSpec(Value, frozen=True):
    """A trigger each of whose events updates an asset."""

    asset: AssetRef
    trigger: TriggerSpec
    access: AssetAccess | None = None


class ExternalTask(Value, frozen=True):
    """A task of another DAG that is cleared along with this one (ExternalTaskMarker)."""

    dag_id: str
    task_id: str
    recursion_depth: int = 10


class DagLink(Value, frozen=True):
    """Another DAG that a task triggers, waits for or marks. Its id may be a template."""

    kind: Literal["trigger", "sensor", "marker"]
    dag_id: str
    task_ids: tuple[str, ...] = ()
    """These are the tasks that it means. If it names none, it means the whole run."""


class TaskSpec(Value, frozen=True, kw_only=True):
    task_id: str
    operator: str
    downstream: tuple[str, ...] = ()
    group: str | None = None
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    is_noop: bool = False
    """There is nothing to run, not even a callback or an outlet, so the scheduler marks it successful."""
    is_result: bool = False
    """What it returns is a result of the run."""
    is_setup: bool = False
    is_teardown: bool = False
    on_failure_fail_dagrun: bool = False

    expansion: Length | None = None
    """This is set on a mapped task, and on every task inside a mapped group."""
    mapped_group: str | None = None

    retries: int = 0
    retry_delay: timedelta = timedelta(minutes=5)
    retry_backoff: float = 0
    """This is the factor by which each retry's delay grows; 0 for none."""
    max_retry_delay: timedelta | None = None
    execution_timeout: timedelta | None = None
    sla: timedelta | None = None

    depends_on_past: bool = False
    wait_for_downstream: bool = False
    ignore_first_depends_on_past: bool = True
    wait_for_past_depends_before_skipping: bool = False

    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    priority_weight: int = 1
    weight_rule: Literal["downstream", "upstream", "absolute"] = "downstream"
    max_active_tis_per_dag: int | None = None
    max_active_tis_per_dagrun: int | None = None
    queue: str = DEFAULT_QUEUE
    executor: str | None = None
    executor_config: str | None = None
    """This is plain JSON. If it holds secrets, it is stored sealed (`store.sealing`)."""
    shown_executor_config: str | None = None
    """If the config holds secrets, this is a copy in which they are masked."""
    reuses_process: bool = False
    run_as_user: str | None = None
    memory_limit: int | None = None
    """This is in bytes."""

    callbacks: tuple[str, ...] = ()
    """These are the states (success, failed, up_for_retry, skipped) that a callback or a listener wants to hear of."""
    email: tuple[str, ...] = ()
    email_on_failure: bool = True
    email_on_retry: bool = True

    inlets: tuple[AssetRef, ...] = ()
    outlets: tuple[AssetRef, ...] = ()
    marks: ExternalTask | None = None
    link: DagLink | None = None

    owner: str = "airflow"
    display_name: str | None = None
    color: str | None = None
    docs: dict[str, str] = {}
    """The keys are the attributes doc, doc_md, doc_rst, doc_json and doc_yaml."""


class GroupSpec(Value, frozen=True, kw_only=True):
    group_id: str
    label: str
    parent: str | None = None
    tooltip: str = ""
    is_mapped: bool = False


class ParamSpec(Value, frozen=True, kw_only=True):
    default: str | None = None
    """This is encoded by `model.values`; None if the param has no default."""
    description: str | None = None
    schema: str = "{}"
    """This is a JSON Schema."""
    is_masked: bool = False
    """The default has masks in place of its secrets. A conf may repeat them, and its tasks get the real values."""


class DeadlineSpec(Value, frozen=True, kw_only=True):
    """A deadline alert. Its `reference_data` and `kwargs` are encoded by `model.values`, and sealed if secret."""

    name: str | None = None
    reference: Literal["logical_date", "queued_at", "fixed", "average_runtime", "custom"]
    min_runs: int = 0
    max_runs: int = 0
    reference_class: str = ""
    reference_data: str = "{}"
    interval: timedelta = timedelta()
    interval_variable: str | None = None
    """This Variable holds the interval instead."""
    callback: str
    """This is an import path."""
    is_async: bool = False
    kwargs: str = "{}"

    def name_at(self, position: int) -> str:
        return f"the deadline {self.name!r}" if self.name else f"deadline {position + 1}"


class DagSpec(Value, frozen=True, kw_only=True):
    """One immutable version of a DAG. Tasks stand in topological order."""

    dag_id: str
    tasks: tuple[TaskSpec, ...]
    timetable: AnyTimetable
    dialect: Dialect = 2
    timezone: str = "UTC"
    """This is an IANA name, or a fixed offset such as `+05:30`."""
    catchup: bool = True
    assets: AssetCondition | None = None
    asset_notes: tuple[AssetNote, ...] = ()
    asset_access: tuple[tuple[AssetRef, AssetAccess], ...] = ()
    """These assets of its schedule say whose events it takes."""
    partitioning: Partitioning | None = None
    watchers: tuple[WatcherSpec, ...] = ()
    params: dict[str, ParamSpec] = {}
    allowed_run_types: tuple[RunType, ...] = ()
    """If this is empty, all are allowed."""
    grants: dict[str, Role] = {}
    """This is what its `access_control` gives to the people of other teams."""

    max_active_runs: int = 16
    max_active_tasks: int = 16
    max_consecutive_failed_dag_runs: int = 0
    dagrun_timeout: timedelta | None = None
    deadlines: tuple[DeadlineSpec, ...] = ()
    fail_fast: bool = False
    is_paused_upon_creation: bool | None = None
    callbacks: tuple[str, ...] = ()
    """These are the events (running, success, failed, sla_miss) that a callback or a listener wants to hear of."""

    groups: tuple[GroupSpec, ...] = ()
    edge_labels: tuple[tuple[str, str, str], ...] = ()
    """Each holds the upstream task, the downstream task and the label."""
    display_name: str | None = None
    description: str | None = None
    doc_md: str | None = None
    tags: tuple[str, ...] = ()
    owner_links: dict[str, str] = {}
    render_template_as_native_obj: bool = False
    disable_bundle_versioning: bool = False
    """Its runs follow the live revision, as those of a plain folder follow their file."""
    rerun_with_latest_version: bool = True
    """If this is false, a clear keeps the run's revision unless it is told otherwise."""

    def allows(self, run_type: RunType) -> bool:
        return not self.allowed_run_types or run_type in self.allowed_run_types


class DagDates(Value, frozen=True, kw_only=True):
    """What may move from one parse to the next (`days_ago(2)`), kept out of the spec so it makes no new version."""

    start: datetime | None = None
    end: datetime | None = None
    task_windows: dict[str, tuple[datetime | None, datetime | None]] = {}
    """Only a task that starts later or ends earlier than its DAG has one, with None on the other side."""
    fixed_deadlines: dict[int, datetime] = {}
    """The moment of each alert with a fixed reference stands under the alert's position."""
    upcoming: tuple[Tick, ...] = ()
    """These are the next ticks of an author's own timetable, which only a child may evaluate."""
