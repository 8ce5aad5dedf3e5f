"""Lays the table of dropped names and arguments over a real provider's module, as it is imported."""

import functools
import inspect
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

from orchestrator.compat.aliases import PROVIDERS, Alias
from orchestrator.compat.providers.conversions import put
from orchestrator.compat.providers.dropped import ARGUMENTS, DROPPED, PATCHES, Rule
from orchestrator.model.signatures import signature_of
from orchestrator.sdk.arguments import accepted_by
from orchestrator.sdk.default_args import defaults_for
from orchestrator.sdk.operator import BaseOperator
from orchestrator.sdk.providers import import_string

_RULES = {f"{PROVIDERS}.{module}": rules for modules, rules in ARGUMENTS.items() for module in modules.split()}
_PATCHES = {f"{PROVIDERS}.{module}": f"{__package__}.{function}" for module, function in PATCHES.items()}


def overlaid(spec: ModuleSpec) -> ModuleSpec:
    if isinstance(spec.loader, SourceFileLoader) and any(spec.name in each for each in (DROPPED, _RULES, _PATCHES)):
        spec.loader = _Loader(spec.loader.name, spec.loader.path)
    return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name = module.__name__
        for wanted, rules in _RULES.get(name, {}).items():
            for cls in _classes_of(module):
                if fitting := rules if wanted == cls.__name__ else _fitting(cls, rules) if wanted == "*" else None:
                    accept_old_arguments(cls, fitting)
        if name in DROPPED and DROPPED[name].lines:
            _add_names(module, DROPPED[name])
        if name in _PATCHES:
            import_string(_PATCHES[name])(module)


def accept_old_arguments(cls: Any, rules: Mapping[str, Rule]) -> None:
    """Change the real class, so that its subclasses, the provider's own among them, take the old arguments too."""
    init = cls.__init__
    is_operator = issubclass(cls, BaseOperator)

    @functools.wraps(init)
    def translate(self: Any, *args: Any, **kwargs: Any) -> None:
        defaults: Mapping[str, Any] = {}
        if is_operator:
            defaults = self.mapped_from.default_args if self.mapped_from else defaults_for(kwargs)
        for old, rule in rules.items():
            if old in kwargs:
                _apply(rule, kwargs.pop(old), kwargs)
        explicit = set(kwargs)
        for old, rule in rules.items():
            if old in defaults and old not in explicit:
                filled: dict[str, Any] = {}
                _apply(rule, defaults[old], filled)
                kwargs = filled | kwargs
        init(self, *args, **kwargs)
        if is_operator and not self.mapped_from and type(self).__init__ is translate:
            self.set_xcomargs_dependencies()

    translate.__signature__ = _with_keywords(init, rules)  # type: ignore[attr-defined]
    cls.__init__ = translate


def _apply(rule: Rule, value: Any, arguments: dict[str, Any]) -> None:
    if not isinstance(rule, str):
        rule(value, arguments)
    elif value is not None:
        put(arguments, rule, value)


def _with_keywords(function: Callable[..., Any], names: Mapping[str, Rule]) -> inspect.Signature:
    signature = signature_of(function)
    known = signature.parameters
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names if name not in known
    ]
    return signature.replace(parameters=sorted([*known.values(), *added], key=lambda each: each.kind))


def _classes_of(module: ModuleType) -> list[type]:
    return [each for each in vars(module).values() if isinstance(each, type) and each.__module__ == module.__name__]


def _fitting(cls: type, rules: Mapping[str, Rule]) -> dict[str, Rule]:
    taken = accepted_by(cls) if hasattr(cls, "log") else frozenset()  # Hooks and operators have one.
    return {old: new for old, new in rules.items() if new in taken and old not in taken}


def _add_names(module: ModuleType, alias: Alias) -> None:
    own = vars(module).get("__getattr__")

    def find(name: str) -> Any:
        if any(name == entry[0] for entry in alias.entries):
            return alias.find(name)
        if own:
            return own(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = find
