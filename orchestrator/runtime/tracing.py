"""Makes a try's span the parent of the spans that its task starts.

OpenTelemetry takes longer to import than most tries take to run, so nothing is done until the task imports it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_API = "opentelemetry.trace"


def join(traceparent: str) -> None:
    if _API in sys.modules:
        _activate(traceparent)
    else:
        # A reused process may still have the hook of an earlier try.
        sys.meta_path[:] = _OnImport(traceparent), *(each for each in sys.meta_path if type(each) is not _OnImport)


class _OnImport:
    def __init__(self, traceparent: str) -> None:
        self._traceparent = traceparent

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != _API or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            _activate(self._traceparent)

        loader.exec_module = exec_module
        return spec


def _activate(traceparent: str) -> None:
    from orchestrator.runtime.task_spans import activate

    activate(traceparent)
