"""`@task_group`: a function whose tasks form a group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, overload

from orchestrator.decorators.base import Expandable
from orchestrator.model.signatures import signature_of
from orchestrator.sdk.arguments import accepted_by, refuse_unknown
from orchestrator.sdk.expansion import ExpandInput, KeywordList, MappedArgument
from orchestrator.sdk.groups import MappedTaskGroup, TaskGroup
from orchestrator.sdk.xcom_arg import XComArg

P = ParamSpec("P")
R = TypeVar("R")


class GroupFactory(Expandable[P, R]):
    """Calling a function under `@task_group` adds the group, and returns its own result, or else the group."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._fill(TaskGroup(**self._options()), args, kwargs)

    def expand(self, **mapped: Any) -> Any:
        """Add a group whose tasks all run once for each item, or with several keywords, for each combination."""
        return self._expand(self._product(mapped), mapped)

    def expand_kwargs(self, kwargs: XComArg | Sequence[XComArg | Mapping[str, Any]]) -> Any:
        """Add a group whose tasks all run once for each dict of arguments."""
        parameters = signature_of(self.function).parameters.values()
        names = [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        return self._expand(KeywordList(kwargs), [name for name in names if name not in self.partial_kwargs])

    def _expand(self, expand_input: ExpandInput, names: Iterable[str]) -> Any:
        group = MappedTaskGroup(expand_input=expand_input, **self._options())
        return self._fill(group, (), {name: MappedArgument(expand_input, name) for name in names})

    def _options(self) -> dict[str, Any]:
        refuse_unknown("@task_group", self.kwargs, accepted_by(TaskGroup))
        defaults = {"group_id": self._name, "tooltip": self.function.__doc__ or "", "add_suffix_on_collision": True}
        return {**defaults, **self.kwargs}

    def _fill(self, group: TaskGroup, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with group:
            result = self.function(*args, **{**self.partial_kwargs, **kwargs})
        return group if result is None else result


@overload
def task_group(python_callable: Callable[P, R], **kwargs: Any) -> GroupFactory[P, R]: ...
@overload
def task_group(
    *,
    group_id: str = ...,
    prefix_group_id: bool = ...,
    default_args: Mapping[str, Any] | None = ...,
    tooltip: str = ...,
    **kwargs: Any,
) -> Callable[[Callable[P, R]], GroupFactory[P, R]]: ...
def task_group(python_callable: Any = None, **kwargs: Any) -> Any:
    """The decorator takes the arguments of `TaskGroup`. The group's id is by default the function's name."""
    if callable(python_callable):
        return GroupFactory(python_callable, kwargs)
    # As in Airflow, `@task_group("name")` does not set the id: files rely on the task ids that result.
    return lambda function: GroupFactory(function, kwargs)
