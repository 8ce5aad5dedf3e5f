"""What a worker claims, and what it sends back."""

from datetime import datetime
from typing import NamedTuple

from orchestrator.model.code import CodeRef
from orchestrator.model.outcomes import Outcome, ResourceUsage
from orchestrator.model.records import InstanceRecord, RunRecord, TryKey
from orchestrator.model.spec import TaskSpec, Value
from orchestrator.model.states import TaskState


class Identity(Value, frozen=True, kw_only=True):
    """A worker says this of itself."""

    id: str
    hostname: str
    pid: int
    lease: float
    """After this many seconds without a heartbeat, it has killed its own tries."""
    queues: tuple[str, ...]


class Ticket(Value, frozen=True):
    """All that an executor carries. It is worth one claim, and nothing unless the database agrees."""

    instance_pk: int
    token: str


class LiveTry(Value, frozen=True, kw_only=True):
    ticket: Ticket
    run: RunRecord
    run_revision: int
    instance: InstanceRecord
    task: TaskSpec
    task_count: int
    code: CodeRef
    resume: str | None
    """It is encrypted."""
    reschedules: int
    handed_back_at: datetime | None
    permit: str = ""
    """A worker on HTTP gets the server's signed copy of all the above. The server believes nothing else of it."""


class Success(NamedTuple):
    """A try has succeeded, and nothing but its XComs is stored with that: no job and no asset event."""

    live: LiveTry
    outcome: Outcome
    usage: ResourceUsage


class Recorded(NamedTuple):
    state: TaskState
    callback_job: int | None


class Chunk(NamedTuple):
    """A part of a log."""

    run_pk: int
    key: TryKey
    data: bytes
    receipt: str | None = None
    """Of the chunks with one receipt, only the first is stored."""
    permit: str = ""
    """This is the permit of its try."""
