"""How a try or a trigger has ended, as its process reports it."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from orchestrator.model.questions import Question
from orchestrator.model.records import AssetUpdate
from orchestrator.model.spec import TriggerSpec, Value
from orchestrator.model.states import TaskState


class Resume(Value, frozen=True, kw_only=True):
    """Where a deferred task carries on. Values are encoded by `model.values`."""

    method: str
    kwargs: str = "{}"
    event: str | None = None
    error: str | None = None
    """This is why the trigger gave no event."""
    timed_out: bool = False
    ends_as: TaskState | None = None
    """The trigger's event settles the task, which has nothing more to run."""
    question: Question | None = None
    """It waits for a person, whose answer becomes the event."""
    log: str = ""
    """This is the end of what the trigger has logged."""

    def after(self, report: "TriggerReport") -> "Resume":
        told = replace(self, event=report.event, error=report.error, ends_as=report.ends_as, log=report.log)
        return replace(told, timed_out=False, question=None)


class Deferral(Value, frozen=True, kw_only=True):
    """With no trigger, the task resumes at `until`, which costs no process at all. With one, it times out then."""

    resume: Resume
    trigger: TriggerSpec | None = None
    until: datetime | None = None
    has_on_kill: bool = False
    """The trigger must hear of it if the task is cleared or marked."""


class Outcome(Value, frozen=True, kw_only=True):
    """How a try ended. Whether a failure is retried is for the server to say."""

    kind: Literal["success", "skipped", "failed", "fatal", "reschedule", "deferred", "handed_back"]
    """`fatal` is a failure that no retry follows. `handed_back` means that the task could not be started."""
    error: str | None = None
    """This is one or a few lines, with secrets masked: `KeyError: 'x'`."""
    retry_decision: str | None = None
    """This is what the task's retry policy has said, as a masked sentence."""
    retry_seconds: float | None = None
    """This is the delay that the policy has chosen."""
    xcoms: dict[str, str] = {}
    """This is stored with the result, which saves a return value its own round trip and commit."""
    output_length: int | None = None
    """If others map over the task, this is its value's length, or 1 from a mapped instance with a value."""
    skips: tuple[str, ...] = ()
    """These are the tasks that a branch or a short circuit has ruled out."""
    asset_updates: tuple[AssetUpdate, ...] = ()
    reschedule_at: datetime | None = None
    deferral: Deferral | None = None
    rendered: str | None = None
    """This holds the template fields as a plain JSON object, masked, with long values cut."""
    links: dict[str, str] = {}
    map_label: str | None = None
    source_hash: str | None = None
    """This is the hash of the code that ran."""

    @property
    def reason(self) -> str | None:
        return f"{self.error}\n{self.retry_decision}" if self.retry_decision else self.error


class ResourceUsage(Value, frozen=True):
    cpu_seconds: float = 0
    peak_memory: int | None = None


class TriggerReport(Value, frozen=True, kw_only=True):
    job_id: int
    event: str | None = None
    error: str | None = None
    ends_as: TaskState | None = None
    xcoms: dict[str, str] = {}
    log: str = ""
    receipt: int | None = None
    """The host gets this number back once the event is committed."""
