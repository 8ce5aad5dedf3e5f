"""What a child process is told to do, and what it answers."""

from datetime import datetime

from orchestrator.model.code import CodeRef
from orchestrator.model.outcomes import Resume
from orchestrator.model.records import DiscardedXCom, InstanceRecord, RunRecord
from orchestrator.model.spec import AssetRef, DeadlineSpec, Partitioning, TriggerSpec, Value


class Order(Value, frozen=True, tag=True):
    pass


class CodeOrder(Order, frozen=True, kw_only=True):
    """The child runs the code of one team, or of none."""

    code: CodeRef = CodeRef()


class FileOrder(CodeOrder, frozen=True, kw_only=True):
    """The child imports the file `code.path`. A job is told which once it is claimed."""


class Parse(FileOrder, frozen=True):
    """Answered with `Parsed`."""


class MapItem(Value, frozen=True):
    """This is what `Server.pull_map_item` would answer."""

    task_id: str
    position: int
    text: str


class RunTry(FileOrder, frozen=True, kw_only=True):
    run: RunRecord
    instance: InstanceRecord
    resume: Resume | None = None
    deadline: datetime | None = None
    """This is when `execution_timeout` runs out, counted over all of the try's deferrals."""
    reschedules: int = 0
    callbacks: tuple[str, ...] = ()
    """These are the states for which the server keeps a callback job until this process has run it."""
    test_mode: bool = False
    traceparent: str | None = None
    """While traces are on, this W3C header names the try's span."""
    map_item: MapItem | None = None
    """If the worker has the instance's item at hand, the try need not ask for it."""


class TaskCallback(FileOrder, frozen=True, kw_only=True):
    """The callbacks for the instance's state, when the try's own process did not live to run them."""

    run: RunRecord
    instance: InstanceRecord
    error: str | None = None


class DagCallback(FileOrder, frozen=True, kw_only=True):
    """The callbacks for the run's state."""

    run: RunRecord
    reason: str
    """This is one of Airflow's words: success, task_failure or timed_out."""
    instance: InstanceRecord | None = None
    """This is the task that the context is built around: the last to fail, else the last to end."""


class ReportMark(FileOrder, frozen=True, kw_only=True):
    """Make lineage events for instances, or a run, that a mark or a clear has ended."""

    run: RunRecord
    instances: tuple[InstanceRecord, ...]
    reason: str
    ends_run: bool


class SendLineage(Order, frozen=True):
    """Send what `Host.waiting_lineage` hands out. Answered with `Host.finish_job`."""


class SlaCallback(FileOrder, frozen=True, kw_only=True):
    run: RunRecord
    missed: tuple[InstanceRecord, ...]
    blocking: tuple[InstanceRecord, ...]


class DeadlineOrder(FileOrder, frozen=True, kw_only=True):
    run: RunRecord
    deadline_pk: int
    position: int
    alert: DeadlineSpec

    @property
    def name(self) -> str:
        return self.alert.name_at(self.position)


class ResolveDeadline(DeadlineOrder, frozen=True):
    """Work out a time that needs a Variable or an author's own reference. Answered with `Host.resolve_deadline`."""


class DeadlineCallback(DeadlineOrder, frozen=True, kw_only=True):
    due_at: datetime
    dag_display_name: str
    version_number: int
    version_created_at: datetime


class SendMail(Order, frozen=True, kw_only=True):
    to: tuple[str, ...]
    subject: str
    html: str


class ListTicks(FileOrder, frozen=True, kw_only=True):
    """Ask an author's own timetable for the ticks with logical dates in a range. Answered with `list[Tick]`."""

    dag_id: str
    first: datetime
    last: datetime
    by_partition: bool = False
    """The range is one of partition dates, as a person has written it."""


class NameRun(FileOrder, frozen=True, kw_only=True):
    """Ask an author's own timetable for the id of a run that is triggered by hand. Answered with one `Tick`."""

    dag_id: str
    logical_date: datetime | None
    run_after: datetime
    partition_key: str | None = None
    """The answer has the date that the timetable or its mappers read from it."""


class Arrival(Value, frozen=True):
    """An asset event that has reached a DAG, and has yet to be mapped."""

    event_id: int
    assets: tuple[int, ...]
    """It concerns these of `Partitioning.assets`, by position. The mapper of the first maps it."""
    key: str | None
    date: datetime | None = None


class Route(Value, frozen=True):
    """The partitions that an event is for, or why it is rejected."""

    event_id: int
    keys: tuple[str, ...] = ()
    date: datetime | None = None
    assets: tuple[int, ...] = ()
    error: str | None = None


class Need(Value, frozen=True):
    """What one partition needs of one asset, and the date that this asset's mapper reads from the partition's key."""

    keys: tuple[str, ...] | None = None
    """This is None if any one event will do."""
    count: int = 1
    error: str | None = None
    """This is why the window cannot be listed."""
    date: datetime | None = None
    date_error: str | None = None


Needs = tuple[Need, ...]
"""There is one for each of `Partitioning.assets`."""


class Routes(Value, frozen=True):
    routes: tuple[Route, ...]
    is_partial: bool = False
    """More events wait to be mapped, which may have been committed together with these."""
    needs: dict[str, Needs] = {}
    """A child adds these, since the scheduler cannot work them out for an author's own mappers."""


class MapKeys(FileOrder, frozen=True, kw_only=True):
    """Ask an author's own mappers about asset events. Answered with `Routes`."""

    dag_id: str
    rules: Partitioning
    arrivals: tuple[Arrival, ...]


class ListPlugins(Order, frozen=True):
    """Load the plugins, and say what each adds. Answered with `Plugins`."""


class PluginSummary(Value, frozen=True):
    name: str
    source: str
    parts: dict[str, list[str]]
    """These are the names of its macros, listeners and so on."""
    not_loaded: str | None
    """These are the parts that are left out, or why all of it is."""


class Plugins(Value, frozen=True):
    loaded: list[PluginSummary]
    passed_over: list[PluginSummary]
    problems: list[str]


class PurgeXComs(CodeOrder, frozen=True, kw_only=True):
    """Have the XCom backend delete these values. Answered with what went wrong."""

    discarded: tuple[DiscardedXCom, ...]


class TryConnection(CodeOrder, frozen=True, kw_only=True):
    """Have a Connection's hook try it. Answered with what went wrong."""

    conn_id: str


class HostTriggers(CodeOrder, frozen=True):
    """Run the triggers that `Host.exchange_triggers` hands out, until told to stop."""


class KeepWarm(CodeOrder, frozen=True, kw_only=True):
    """Import libraries or else the DAG file, then become a keeper whose children need not."""

    libraries: tuple[str, ...] = ()


JobOrder = ReportMark | TaskCallback | DagCallback | SlaCallback | ResolveDeadline | DeadlineCallback | SendMail
AnyOrder = (
    Parse
    | RunTry
    | JobOrder
    | ListTicks
    | NameRun
    | MapKeys
    | ListPlugins
    | PurgeXComs
    | TryConnection
    | HostTriggers
    | SendLineage
    | KeepWarm
)


class TriggerOrder(Value, frozen=True, kw_only=True):
    job_id: int
    code: CodeRef = CodeRef()
    trigger: TriggerSpec
    instance: InstanceRecord | None = None
    """This is None for an asset's watcher, which goes on after its first event."""
    asset: AssetRef | None = None
    """This is the asset that a watcher updates."""
    until: datetime | None = None
    """A trigger that is cancelled after this time has timed out, and is not killed."""
    is_cancelled: bool = False
    """It is not run, and only its `on_kill` is called."""
