"""Lets a process that `multiprocessing` starts as a new interpreter find the functions and classes of a DAG file.

That is its default on macOS, and everywhere from Python 3.14. Such a process is sent a function as the name of its
module, which it cannot import, and a pool would replace its workers for ever.
"""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from orchestrator.files import modules
from orchestrator.files.discovery import DAG_MODULE_PREFIX
from orchestrator.model.code import CodeRef
from orchestrator.runtime.on_import import on_import

Load = Callable[[Path], object]


@functools.cache
def prepare_children(prepare: Callable[[], None], load: Load) -> None:
    """Each such process will call `prepare` as it starts, and `load` when it first needs a DAG file."""

    def extend(spawn: Any) -> None:
        usual = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: usual(name) | {"orch": _Preparation(prepare, load)}

    on_import("multiprocessing.spawn", extend)


class _Preparation:
    """The process unpickles this before anything that it is to run."""

    def __init__(self, prepare: Callable[[], None], load: Load) -> None:
        self._steps = prepare, load

    def __reduce__(self) -> tuple[Any, ...]:
        loaded = list(sys.modules.items())
        files = {name: module.__file__ for name, module in loaded if name.startswith(DAG_MODULE_PREFIX)}
        return _start, (*self._steps, modules.own_team(), modules.own_revision(), files)


def _start(prepare: Callable[[], None], load: Load, team: str, revision: str, files: dict[str, str]) -> None:
    from orchestrator.runtime.log import log_to_stdout
    from orchestrator.runtime.subprocess_setup import join_task

    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # A pool ends its workers by a signal.
    join_task()
    log_to_stdout()
    modules.enter(CodeRef(team=team, revision=revision))
    prepare()
    sys.meta_path.append(_DagFiles(load, files))


class _DagFiles:
    def __init__(self, load: Load, files: dict[str, str]) -> None:
        self._load, self._files = load, files

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._files else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        file = Path(self._files[spec.name])
        self._load(file.parent if file.parent.is_file() else file)  # It may lie in an archive.
        return sys.modules[spec.name]

    def exec_module(self, module: ModuleType) -> None:
        """Loading the file has run it."""
