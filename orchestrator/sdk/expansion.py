"""What `expand()` and `expand_kwargs()` were given, and which part of it each instance receives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from orchestrator.config import settings
from orchestrator.model.spec import Length
from orchestrator.sdk import untrusted
from orchestrator.sdk.exceptions import (
    InvalidArguments,
    InvalidDefinition,
)
from orchestrator.sdk.own_copies import own_copy
from orchestrator.sdk.templating import AnyContext, Resolvable, references_in
from orchestrator.sdk.xcom_arg import XComArg, is_mappable

if TYPE_CHECKING:
    from orchestrator.sdk.operator import BaseOperator


class ExpandInput:
    def __init__(self, value: Any) -> None:
        self.value = value
        self.references = list(dict.fromkeys(references_in(value)))
        length = self.length()
        sources = set(length.sources())
        if not sources and (count := length.resolve(len)) > (limit := settings().core.max_map_length):
            raise InvalidDefinition(f"This map has {count:,} items, and [core] max_map_length is {limit:,}.")
        for task, _ in self.references:
            task.is_mapped_over |= task.task_id in sources

    def length(self) -> Length:
        raise NotImplementedError

    def arguments(self, context: AnyContext) -> Mapping[str, Any]:
        """Return the arguments of the running instance. What came from other tasks is kept from being rendered."""
        raise NotImplementedError


class KeywordProduct(ExpandInput):
    """`expand(a=..., b=...)` makes an instance for each combination, in which the last keyword varies fastest."""

    def __init__(self, value: Mapping[str, Any]) -> None:
        if not value:
            raise InvalidArguments("expand() needs at least one keyword argument to map over.")
        for name, items in value.items():
            if isinstance(items, MappedArgument):
                raise InvalidDefinition(f"{name!r} cannot be mapped over, because a mapped group cannot hold a map.")
            if not isinstance(items, XComArg) and not is_mappable(items):
                raise InvalidDefinition(
                    f"expand() maps over a list, a dict or a task's output, but {name!r} is {type(items).__name__}. "
                    "An argument that is the same for all instances belongs in partial()."
                )
        super().__init__(
            {name: [*items.items()] if isinstance(items, Mapping) else items for name, items in value.items()}
        )

    def length(self) -> Length:
        parts = tuple(map(_length_of, self.value.values()))
        return parts[0] if len(parts) == 1 else Length("product", parts=parts)

    def arguments(self, context: AnyContext) -> Mapping[str, Any]:
        rest, chosen = context["ti"].map_index, {}
        first = next(iter(self.value))
        for name, source in reversed(self.value.items()):
            items = source.items_in(context) if isinstance(source, XComArg) else source
            rest, index = (0, rest) if name == first else divmod(rest, len(items) or 1)
            chosen[name] = _resolved(items[index], context)
            if isinstance(source, XComArg):
                untrusted.current().keep(chosen[name], deep=False)  # A `.map()` may have put the author's constants in.
        return dict(reversed(chosen.items()))


class KeywordList(ExpandInput):
    """`expand_kwargs([{...}, {...}])` makes an instance for each dict."""

    def __init__(self, value: XComArg | Sequence[XComArg | Mapping[str, Any]]) -> None:
        if not isinstance(value, XComArg) and not (
            isinstance(value, Sequence) and all(isinstance(item, XComArg | Mapping) for item in value)
        ):
            raise InvalidArguments("expand_kwargs() takes a list of dicts, or the output of a task that returns one.")
        super().__init__(value)

    def length(self) -> Length:
        return _length_of(self.value)

    def arguments(self, context: AnyContext) -> Mapping[str, Any]:
        """The templates that a `.map()` function writes into a dict are rendered, and the data beside them is not."""
        index = context["ti"].map_index
        items = self.value.items_in(context) if isinstance(self.value, XComArg) else self.value
        chosen = _resolved(items[index], context)
        if not isinstance(chosen, Mapping) or not all(isinstance(name, str) for name in chosen):
            raise InvalidArguments(
                f"expand_kwargs() needs dicts with string keys, but item {index} is {chosen!r:.200}."
            )
        return {name: _resolved(value, context) for name, value in chosen.items()}


class MappedArgument(Resolvable):
    """This stands for an argument of a mapped group's function, which has another value in each instance."""

    def __init__(self, expand_input: ExpandInput, key: str) -> None:
        self.expand_input = expand_input
        self.key = key

    def __getitem__(self, item: object) -> NoReturn:
        raise InvalidArguments(
            f"The argument {self.key!r} of a mapped group has no value while the DAG is being defined. "
            "Pass it whole to a task, and take it apart there."
        )

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        return iter(self.expand_input.references)

    def resolve(self, context: AnyContext) -> Any:
        arguments = self.expand_input.arguments(context)
        if self.key not in arguments:
            raise InvalidArguments(f"Item {context['ti'].map_index} of the group's map has no key {self.key!r}.")
        return arguments[self.key]


def _length_of(source: Any) -> Length:
    return source.length() if isinstance(source, XComArg) else Length("literal", len(source))


def _resolved(value: Any, context: AnyContext) -> Any:
    return untrusted.current().keep(value.resolve(context)) if isinstance(value, Resolvable) else own_copy(value)


def refuse_repeats(shared: Mapping[str, Any], mapped: Mapping[str, Any]) -> None:
    if repeated := sorted(shared.keys() & mapped.keys()):
        raise InvalidArguments(f"The argument {repeated[0]!r} is given to partial(), and is mapped over as well.")
