"""The import hook that makes `airflow` modules out of the names table, as they are asked for."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from orchestrator.compat.aliases import ALIASES, ROOT, Alias
from orchestrator.compat.names import ADVICE
from orchestrator.errors import did_you_mean

_PROVIDERS = f"{ROOT}.providers"
_ON_DISK = (_PROVIDERS, f"{ROOT}.example_dags")
"""Packages whose modules come from real distributions, wherever on `sys.path` these are installed."""
_PLUGIN_PARTS = {f"{ROOT}.{part}": part for part in ("operators", "sensors", "hooks", "macros")}
"""Airflow 1.10 puts what a plugin lists into `airflow.operators.<plugin>`, and into `airflow.operators` itself."""


def install() -> None:
    """From now on `import airflow` gives orch's classes, even where Airflow is installed."""
    if _FINDER in sys.meta_path:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == ROOT]:
        del sys.modules[name]
    sys.meta_path.insert(0, _FINDER)


class _AliasModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        alias = ALIASES.get(self.__name__) or Alias()
        if name == "__all__":
            return alias.names() or [name for name in vars(self) if not name.startswith("_")]
        try:
            value = alias.find(name)
        except KeyError:
            if name in alias.children:
                return importlib.import_module(f"{self.__name__}.{name}")
            if name.startswith("__"):
                raise AttributeError(name) from None
            return self._from_plugins(name)
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return [*vars(self), *self.__all__]

    def _from_plugins(self, name: str) -> Any:
        plugins = _plugin_modules(self.__name__)
        if name in plugins:
            return importlib.import_module(f"{self.__name__}.{name}")
        for members in plugins.values():
            if name in members:
                return members[name]
        raise _Lacking(self.__name__, name)


class _Lacking(AttributeError):
    """`hasattr` and `from package import module` provoke many of these, so the message is made only to be shown."""

    def __str__(self) -> str:
        return _explain(*self.args)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != ROOT:
            return None
        parent, _, last = name.rpartition(".")
        is_real = parent.startswith(_ON_DISK) and not f"{name}.".startswith(f"{_PROVIDERS}.standard.")
        if is_real and (spec := PathFinder.find_spec(name, path)):
            return spec
        if name in ALIASES or last in _plugin_modules(parent) or (name in _ON_DISK and _folders(name)):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        is_probe = sys._getframe(2).f_globals.get("__name__") == "importlib.util"
        if is_probe or not isinstance(sys.modules.get(parent), _AliasModule):
            return None
        # Every alias is a package, so an unknown name in a `from` import ends here too. Python would put its own
        # words in place of ours if this error had a `name`.
        raise ModuleNotFoundError(_explain(parent, last))

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _AliasModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in _ON_DISK:
            module.__path__ = _folders(name)
        elif name not in ALIASES:
            parent, _, plugin = name.rpartition(".")
            vars(module).update(_plugin_modules(parent)[plugin])


_FINDER = _Finder()


def _folders(package: str) -> list[str]:
    folders = (os.path.join(entry, *package.split(".")) for entry in sys.path)
    return list(filter(os.path.isdir, folders))


def _plugins() -> ModuleType:
    from orchestrator.sdk import plugins  # Installing the hook must load nothing.

    return plugins


def _plugin_modules(package: str) -> dict[str | None, dict[str, Any]]:
    if (part := _PLUGIN_PARTS.get(package)) is None:
        return {}
    parts = ("operators", "sensors") if part in ("operators", "sensors") else (part,)
    return {
        plugin.name: {member.__name__: member for each in parts for member in getattr(plugin, each)}
        for plugin in _plugins().load_plugins()
    }


def _explain(package: str, name: str) -> str:
    alias = ALIASES.get(package) or Alias()
    path = f"{package}.{name}"
    if f"{package}.".startswith(f"{_PROVIDERS}.") and not package.startswith(f"{_PROVIDERS}.standard"):
        return (
            f"No module named {path!r}: its provider is not installed. "
            "Install the provider's package with `pip install --no-deps`, which leaves Airflow out, and what it needs."
        )
    homes = [module for module, other in ALIASES.items() if any(name == entry[0] for entry in other.entries)]
    advice = f" Import it from {min(homes, key=len)}." if homes else ""
    advice = advice or did_you_mean(name, [*alias.names(), *alias.children])
    if name in ADVICE:
        advice = f" {ADVICE[name]}"
    elif package in _PLUGIN_PARTS or package.startswith(f"{ROOT}.contrib"):
        advice += " If it is a provider's, import it from airflow.providers; if a plugin's, check the plugins folder."
        advice += "".join(f" {problem}" for problem in _plugins().plugin_problems())
    return f"orch has no {path}.{advice or ' It is not among the parts of Airflow that orch offers to DAG files.'}"
