"""Acts on a module when it is first imported, for modules that most tries would import in vain."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def on_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """This replaces an earlier action for the module, such as that of a reused process's last try."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        others = (each for each in sys.meta_path if not (isinstance(each, _Finder) and each.name == name))
        sys.meta_path[:] = _Finder(name, action), *others


class _Finder:
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self.name, self._action = name, action

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self.name or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self._action(module)

        loader.exec_module = exec_module
        return spec
