"""What the server tells authors' code, and people, about stored things."""

from datetime import datetime
from typing import Any, NamedTuple

from orchestrator.model.asset_access import AssetAccess
from orchestrator.model.code import CodeRef
from orchestrator.model.spec import AssetRef, Dialect, Value
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.model.ticks import Tick


def instance_name(task_id: str, map_index: int) -> str:
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"


class TryKey(NamedTuple):
    """Names a try, and so its log."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int


class DagRecord(Value, frozen=True, kw_only=True):
    dag_id: str
    file: str
    dialect: Dialect
    is_paused: bool
    is_active: bool
    last_tick: Tick | None
    task_ids: tuple[str, ...]
    groups: dict[str, tuple[str, ...]]
    """This holds the tasks of each group, at any depth."""
    tags: tuple[str, ...] = ()
    owners: str = ""
    next_dagrun: datetime | None = None
    team: str = ""

    @property
    def relative_fileloc(self) -> str:
        return self.file


class RunRecord(Value, frozen=True, kw_only=True):
    id: int
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    run_after: datetime
    logical_date: datetime | None = None
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None
    """With a logical date but no interval, the run waits for an author's own timetable to infer one."""
    conf: str = "{}"
    """This is encoded by `model.values`."""
    queued_at: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    note: str | None = None
    is_test: bool = False
    version_id: int = 0
    triggering_user: str | None = None
    """Who has triggered it, or has triggered the run whose task started it."""
    clear_number: int = 0
    partition_key: str | None = None
    partition_date: datetime | None = None
    earlier_seconds: float = 0
    """This is what the tasks that a clear has left alone took, before `start_date`."""
    code_revision: str | None = None
    code_file: str | None = None
    """A run of a DAG from git keeps these two from its start."""

    def own_code(self, newest: CodeRef) -> CodeRef:
        """Return the code that the run uses, given that of its DAG."""
        return CodeRef(newest.team, self.code_revision, self.code_file or "") if self.code_revision else newest

    def blank_instance(self, task_id: str, map_index: int = -1) -> "InstanceRecord":
        return InstanceRecord(
            dag_id=self.dag_id, run_id=self.run_id, task_id=task_id, map_index=map_index, state=TaskState.NONE
        )

    @property
    def sort_date(self) -> datetime:
        return self.logical_date or self.run_after

    @property
    def log_key(self) -> TryKey:
        """The run's own jobs share one log, under a name that no task can have."""
        return TryKey(self.dag_id, self.run_id, "(callbacks)", -1, 1)


class InstanceRecord(Value, frozen=True, kw_only=True):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    state: TaskState
    try_number: int = 0
    max_tries: int = 0
    """As in Airflow: a failure is retried while `try_number <= max_tries`."""
    queued_at: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    first_start_date: datetime | None = None
    """This is the first start since the last clear, over all tries, from which a sensor's time-out counts."""
    hostname: str | None = None
    note: str | None = None

    @property
    def key(self) -> TryKey:
        return TryKey(self.dag_id, self.run_id, self.task_id, self.map_index, self.try_number)

    @property
    def id(self) -> Any:
        """Each try has a UUID of its own, as in Airflow 3. Providers name outside jobs for it."""
        import uuid  # Few tries need it.

        return uuid.uuid5(uuid.NAMESPACE_URL, f"{'/'.join(map(str, self.key))}/{self.first_start_date}")

    @property
    def try_name(self) -> str:
        name, most = instance_name(self.task_id, self.map_index), max(self.max_tries + 1, self.try_number)
        return f"{self.dag_id}.{name} ({self.run_id}, try {self.try_number} of {most})"


class DiscardedXCom(Value, frozen=True):
    """The XCom is gone, and its backend has yet to purge the value."""

    id: int
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    key: str
    value: str


class XComRecord(Value, frozen=True):
    run_id: str
    task_id: str
    map_index: int
    key: str
    value: str
    """This is encoded by `model.values`."""


class ConnectionRecord(Value, frozen=True, kw_only=True):
    conn_id: str
    conn_type: str | None = None
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    extra: str | None = None
    description: str | None = None


class AssetUpdate(Value, frozen=True, kw_only=True):
    """What a task says when it has updated an asset."""

    asset: AssetRef
    extra: str = "{}"
    """This is encoded by `model.values`."""
    aliases: tuple[str, ...] = ()
    partition_key: str | None = None
    partition_date: datetime | None = None
    access: AssetAccess | None = None

    def concerns(self, asset: AssetRef) -> bool:
        if asset.is_alias:
            return asset.name in self.aliases
        return (asset.name or None) == self.asset.name or (asset.uri or None) == self.asset.uri


class AssetEventRecord(Value, frozen=True, kw_only=True):
    id: int
    update: AssetUpdate
    timestamp: datetime
    source_run: RunRecord | None = None
    source_task_id: str | None = None
    source_map_index: int = -1
    source_team: str | None = None
    created_runs: tuple[RunRecord, ...] = ()
    """These are the runs that consumed it. Only a search for an asset's events fills this in."""
