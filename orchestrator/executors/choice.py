"""Which executors `[core] executor` names, and which of them a task goes to."""

import pkgutil
from typing import NamedTuple

from orchestrator.config import Settings, bare
from orchestrator.errors import UserError, did_you_mean, require_extra
from orchestrator.executors.base import Executor
from orchestrator.model.spec import TaskSpec
from orchestrator.store.setup import require_server

BUILT_IN = {
    "LocalExecutor": "orchestrator.executors.local.LocalExecutor",
    "SequentialExecutor": "orchestrator.executors.local.SequentialExecutor",
    "DebugExecutor": "orchestrator.executors.local.SequentialExecutor",
    "CeleryExecutor": "orchestrator.executors.celery.executor.CeleryExecutor",
    "DaskExecutor": "orchestrator.executors.dask.DaskExecutor",
    "KubernetesExecutor": "orchestrator.executors.kubernetes.executor.KubernetesExecutor",
}
EXTRAS = {
    "CeleryExecutor": ("celery", "celery"),
    "DaskExecutor": ("distributed", "dask"),
    "KubernetesExecutor": ("kubernetes", "kubernetes"),
}
"""Each of these executors needs a module, which the extra beside it installs."""
BY_QUEUE = {
    "LocalKubernetesExecutor": ("LocalExecutor", "local_kubernetes_executor"),
    "CeleryKubernetesExecutor": ("CeleryExecutor", "celery_kubernetes_executor"),
}
"""Each of these has an executor for all queues but one, and a section whose `kubernetes_queue` names that one."""
_SPELLINGS = {name.lower(): name for name in (*BUILT_IN, *BY_QUEUE)}


class Choice(NamedTuple):
    default: type[Executor]
    by_name: dict[str, type[Executor]]
    by_queue: dict[str, type[Executor]]

    @property
    def kinds(self) -> list[type[Executor]]:
        return list(dict.fromkeys(self.by_name.values()))

    def route(self, task: TaskSpec) -> type[Executor]:
        if not task.executor:
            return self.by_queue.get(task.queue, self.default)
        if kind := self.by_name.get(task.executor) or self.by_name.get(_usual(task.executor)):
            return kind
        raise UserError(
            f"The task asks for the executor {task.executor!r}, and [core] executor has only "
            f"{', '.join(each.__name__ for each in self.kinds)}.{did_you_mean(task.executor, self.by_name)}"
        )


def choose(settings: Settings) -> Choice:
    """Each entry is a name or an import path, with `alias:` before it if tasks are to call it something else."""
    by_name: dict[str, type[Executor]] = {}
    by_queue = {}
    for entry in settings.core.executor.split(","):
        alias, _, written = entry.strip().rpartition(":")
        name = _usual(written.strip())
        if name in BY_QUEUE:
            other, section = BY_QUEUE[name]
            by_name |= {each: _load(each) for each in (other, "KubernetesExecutor")}
            queue = bare(settings.written.get(section, {}).get("kubernetes_queue", "")) or "kubernetes"
            by_queue[queue] = by_name["KubernetesExecutor"]
        else:
            kind = _load(name)
            by_name |= dict.fromkeys(filter(None, (name, kind.__name__, alias.strip())), kind)
    return Choice(next(iter(by_name.values())), by_name, by_queue)


def check(settings: Settings) -> None:
    for kind in choose(settings).kinds:
        if kind.is_remote and settings.workers.server_url:
            from orchestrator.worker.backend.transport import server_address  # Few schedulers need it.

            server_address(settings)
        elif kind.is_remote:
            require_server(settings, kind.__name__)
        kind.check(settings)


def parallelism(settings: Settings) -> int:
    """Return the most tries that may run at once, or 0 for no limit."""
    slots = (kind.slots for kind in choose(settings).kinds)
    return min(filter(None, (settings.core.parallelism, *slots)), default=0)


def _usual(name: str) -> str:
    """Letter case does not count in a built-in name, nor does Airflow's module before it."""
    last = name.rpartition(".")[2] if name.startswith("airflow.") else name
    return _SPELLINGS.get(last.lower(), name)


def _load(name: str) -> type[Executor]:
    if name in EXTRAS:
        require_extra(*EXTRAS[name], name)
    path = BUILT_IN.get(name, name)
    if "." not in path:
        raise UserError(f"[core] executor: there is no executor {name!r}.{did_you_mean(name, _SPELLINGS.values())}")
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"[core] executor: {name} cannot be imported: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Executor)):
        raise UserError(f"[core] executor: {name} is not a subclass of orchestrator.executors.base.Executor.")
    return found
