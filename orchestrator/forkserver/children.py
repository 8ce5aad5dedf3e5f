"""What a keeper knows of one of its children."""

import math
import time
from dataclasses import dataclass, field

from orchestrator.forkserver import processes
from orchestrator.forkserver.batches import Batch
from orchestrator.forkserver.commands import OUT_OF_TIME
from orchestrator.forkserver.memory import MemoryWatch
from orchestrator.forkserver.output import Output
from orchestrator.forkserver.wire import Channel, Frame


@dataclass(eq=False)
class ChildProcess:
    id: int
    pid: int
    channel: Channel
    output: Output
    kill_at: float = math.inf
    kill_cause: str = ""
    was_killed: bool = False
    is_released: bool = False
    early: list[Frame] = field(default_factory=list)
    """These frames wait until the output has been read once more."""
    aside: Frame | None = None
    aside_until: float = math.inf
    memory: MemoryWatch | None = None
    reuse_key: str = ""
    """This is emptied once the process must take no further order."""
    batch: Batch | None = None
    farewell: Frame | None = None
    """With this IDLE or NEXT, a reused process has ended the child."""
    is_stopping: bool = False
    plan: bytes = b""
    memory_limit: int | None = None

    @property
    def descriptors(self) -> set[int]:
        return {self.channel.descriptor, *self.output.descriptors}

    @property
    def next_chore(self) -> float:
        return min(self.kill_at, self.aside_until, self.memory.due if self.memory else math.inf)

    def read_output(self) -> bytes:
        return self.output.drain() if self.reuse_key or self.batch else self.output.read()

    def write_output(self, printed: bytes) -> None:
        self.output.write(self.batch.part_of_this_try(printed) if self.batch else printed)

    def limit(self, seconds: float, cause: str = OUT_OF_TIME) -> None:
        self.kill_at, self.kill_cause = time.monotonic() + seconds, cause

    def kill(self) -> None:
        processes.kill_tree(self.pid)
