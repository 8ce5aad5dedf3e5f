"""What `partial(...).expand(...)` makes of an operator's class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.model.spec import Length
from orchestrator.sdk import scope
from orchestrator.sdk.arguments import (
    accepted_by,
    parameters_of,
    refuse_unknown,
)
from orchestrator.sdk.default_args import defaults_for
from orchestrator.sdk.dependencies import add_edge
from orchestrator.sdk.exceptions import (
    InvalidArguments,
    InvalidDefinition,
)
from orchestrator.sdk.expansion import ExpandInput, KeywordList, KeywordProduct, refuse_repeats
from orchestrator.sdk.operator import BaseOperator, has_own_memory_limit
from orchestrator.sdk.own_copies import own_copy
from orchestrator.sdk.templating import AnyContext, references_in
from orchestrator.sdk.xcom_arg import XComArg

_COMMON = frozenset(parameters_of(BaseOperator.__init__).names)
_PLACEMENT = frozenset({"task_id", "dag", "task_group", "default_args"})
_MAPPABLE_COMMON = frozenset({"params", "do_xcom_push", "multiple_outputs", "on_execute_callback"})
"""The scheduler reads the other common arguments before any instance exists."""
_CLASS_ATTRIBUTES = ("template_fields", "template_ext", "template_fields_renderers", "ui_color", "ui_fgcolor")


class OperatorPartial:
    """A partial holds the arguments that all instances share. It becomes a task when it is expanded."""

    def __init__(self, operator_class: type[BaseOperator], kwargs: Mapping[str, Any]) -> None:
        if "task_id" not in kwargs:
            raise InvalidArguments(f"{operator_class.__name__}.partial() is missing the keyword argument 'task_id'.")
        refuse_unknown(operator_class.__name__, kwargs, accepted_by(operator_class))
        group = kwargs.get("task_group") or scope.current_group(kwargs.get("dag"))
        self.operator_class = operator_class
        self.kwargs = {**kwargs, "task_group": group}

    def expand(self, **mapped_kwargs: Any) -> MappedOperator:
        name = self.operator_class.__name__
        refuse_unknown(name, mapped_kwargs, accepted_by(self.operator_class))
        own = {"memory_limit"} if has_own_memory_limit(self.operator_class) else set()
        if fixed := sorted(mapped_kwargs.keys() & _COMMON - _MAPPABLE_COMMON - own):
            raise InvalidDefinition(f"{fixed[0]!r} is the same for all instances of a task: pass it to partial().")
        refuse_repeats(self.kwargs, mapped_kwargs)
        return MappedOperator(self.operator_class, self.kwargs, KeywordProduct(mapped_kwargs))

    def expand_kwargs(
        self, kwargs: XComArg | Sequence[XComArg | Mapping[str, Any]], *, strict: bool = True
    ) -> MappedOperator:
        return MappedOperator(self.operator_class, self.kwargs, KeywordList(kwargs), strict=strict)


class MappedOperator(BaseOperator):
    """A mapped operator stands in the DAG for all instances of a task, each of which builds the real one."""

    is_mapped = True

    def __init__(
        self,
        operator_class: type[BaseOperator],
        partial_kwargs: Mapping[str, Any],
        expand_input: ExpandInput,
        *,
        strict: bool = True,
        expand_into: str | None = None,
    ) -> None:
        """With `expand_into`, such as "op_kwargs", the mapped arguments are added to that dict of the operator."""
        self._operator_class = operator_class
        self.expand_input = expand_input
        self.strict = strict
        self.expand_into = expand_into
        for name in _CLASS_ATTRIBUTES:
            setattr(self, name, getattr(operator_class, name))
        self.inherits_from_empty_operator = operator_class.inherits_from_empty_operator is True
        if not isinstance(operator_class.operator_extra_links, property):
            self.operator_extra_links = operator_class.operator_extra_links
        self.default_args = defaults_for(partial_kwargs)
        super().__init__(**{name: value for name, value in partial_kwargs.items() if name in _COMMON})
        if self.get_closest_mapped_task_group():
            raise InvalidDefinition(f"{self.task_id!r} cannot be expanded, because it is inside a mapped group.")
        self.partial_kwargs = {name: value for name, value in partial_kwargs.items() if name not in _PLACEMENT}

    def __setattr__(self, name: str, value: Any) -> None:
        """What is set later, by the author or by a cluster policy, reaches the instances too."""
        super().__setattr__(name, value)
        if name in _COMMON and name not in _PLACEMENT and "partial_kwargs" in vars(self):
            self.partial_kwargs[name] = value

    def __repr__(self) -> str:
        return f"<Mapped({self.task_type}): {self.task_id}>"

    @property
    def operator_class(self) -> type[BaseOperator]:
        return self._operator_class

    def expansion(self) -> Length:
        return self.expand_input.length()

    def set_xcomargs_dependencies(self) -> None:
        shared = [self.partial_kwargs.get(name) for name in self.template_fields]
        for task, _ in [*self.expand_input.references, *references_in(shared)]:
            add_edge(task, self)

    def unmap(self, context: AnyContext) -> BaseOperator:
        mapped = self.expand_input.arguments(context)
        kwargs = dict(own_copy(self.partial_kwargs))
        target = kwargs
        if self.expand_into:
            target = kwargs[self.expand_into] = dict(kwargs.get(self.expand_into) or {})
        if self.strict:
            refuse_repeats(target, mapped)
        target.update(mapped)

        task = self.operator_class.__new__(self.operator_class)
        task.mapped_from = self
        type(task).__init__(task, **{**kwargs, "task_id": self.task_id})
        return task
