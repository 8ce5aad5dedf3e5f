"""Which executor `[core] executor` names."""

import pkgutil

from orchestrator.config import Settings
from orchestrator.errors import UserError, did_you_mean
from orchestrator.executors.base import Executor

BUILT_IN = {
    "LocalExecutor": "orchestrator.executors.local.LocalExecutor",
    "SequentialExecutor": "orchestrator.executors.local.SequentialExecutor",
    "DebugExecutor": "orchestrator.executors.local.SequentialExecutor",
}


def executor_class(settings: Settings) -> type[Executor]:
    name = settings.core.executor
    path = {known.lower(): path for known, path in BUILT_IN.items()}.get(name.lower(), name)
    if "." not in path and ":" not in path:
        raise UserError(f"[core] executor: there is no executor {name!r}.{did_you_mean(name, BUILT_IN)}")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"[core] executor: {name} cannot be imported: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Executor)):
        raise UserError(f"[core] executor: {name} is not a subclass of orchestrator.executors.base.Executor.")
    return found


def parallelism(settings: Settings) -> int:
    """0 for no limit."""
    return min(filter(None, (settings.core.parallelism, executor_class(settings).slots)), default=0)
