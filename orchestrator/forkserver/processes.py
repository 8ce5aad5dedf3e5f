"""Finds, measures and ends trees of processes. Each system has its own means, in `system`."""

import resource
import signal
import sys

from orchestrator.config import IS_LINUX
from orchestrator.model.outcomes import ResourceUsage

if IS_LINUX:
    from orchestrator.forkserver.system.linux import *  # noqa: F403
else:
    from orchestrator.forkserver.system.macos import *  # noqa: F403

_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


def usage_of(*accounts: resource.struct_rusage) -> ResourceUsage:
    cpu, memory = 0.0, 0
    for account in accounts:
        cpu, memory = cpu + account.ru_utime + account.ru_stime, max(memory, account.ru_maxrss)
    return ResourceUsage(cpu, memory * _MAXRSS_UNIT)


def own_usage() -> ResourceUsage:
    return usage_of(resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN))


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = signal.Signals(-code).name if -code in signal.Signals.__members__.values() else f"signal {-code}"
    hint = ", which is how the system ends a process when it is out of memory" if -code == signal.SIGKILL else ""
    return f"was killed by {name}{hint}"
