"""How an operator gets its arguments: explicit ones first, then `default_args`, then its own defaults."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from orchestrator.errors import closest
from orchestrator.sdk import scope
from orchestrator.sdk.arguments import accepted_by, parameters_of
from orchestrator.sdk.exceptions import (
    InvalidArguments,
)
from orchestrator.sdk.own_copies import own_copy

if TYPE_CHECKING:
    from orchestrator.sdk.operator import BaseOperator


def defaults_for(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the `default_args` of a task that is made with `kwargs`: its DAG's, its groups' and its own."""
    group = kwargs.get("task_group")
    dag = kwargs.get("dag") or (group.dag if group else scope.current_dag())
    group = group or scope.current_group(dag)
    own = kwargs.get("default_args") or {}
    if not isinstance(own, Mapping):
        raise InvalidArguments(f"default_args must be a dict, not {type(own).__name__}")
    return {**(dag.default_args if dag else {}), **(group.default_args if group else {}), **own}


def with_defaults(init: Callable[..., None]) -> Callable[..., None]:
    """Wrap one `__init__` of an operator's class, so that `default_args` fill the arguments that it names."""

    @functools.wraps(init)
    def construct(self: BaseOperator, *args: Any, **kwargs: Any) -> None:
        names, required, takes_any = parameters_of(init)
        mapped = self.mapped_from
        defaults = defaults_for(kwargs) if mapped is None else mapped.default_args
        if defaults:
            for name in names[len(args) :]:
                if name in defaults and name not in kwargs and name != "params":
                    kwargs[name] = defaults[name] if mapped is None else own_copy(defaults[name])
            if takes_any:
                kwargs["default_args"] = defaults
        for name in required[len(args) :]:
            if name not in kwargs:
                raise _missing(type(self), name, kwargs)
        init(self, *args, **kwargs)
        if mapped is None and type(self).__init__ is construct:
            self.set_xcomargs_dependencies()

    construct.fills_defaults = True  # type: ignore[attr-defined]
    return construct


def _missing(cls: type, name: str, given: Iterable[str]) -> InvalidArguments:
    misspelt = closest(name, set(given) - accepted_by(cls))
    if misspelt:
        return InvalidArguments(f"{cls.__name__} has no argument {misspelt!r}. Did you mean {name!r}?")
    return InvalidArguments(f"{cls.__name__} is missing the keyword argument {name!r}.")
