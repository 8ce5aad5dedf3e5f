"""A task's future output, as it is passed to other tasks while the DAG is being defined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeGuard

from orchestrator.model.spec import Length
from orchestrator.sdk import untrusted, xcom_backend
from orchestrator.sdk.arguments import NOTSET
from orchestrator.sdk.dependencies import Nodes
from orchestrator.sdk.exceptions import InvalidArguments, InvalidDefinition, XComNotFound
from orchestrator.sdk.setup_teardown import OpensSetupTeardown
from orchestrator.sdk.templating import AnyContext, Resolvable, references_in
from orchestrator.sdk.xcom import XCOM_RETURN_KEY, LazySequence, MappedOutput

if TYPE_CHECKING:
    from orchestrator.sdk.operator import BaseOperator


class XComArg(Resolvable, OpensSetupTeardown):
    """`XComArg(task)` is `task.output`. Passing one to a task makes that task wait for it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(PlainXComArg if cls is XComArg else cls)

    @staticmethod
    def iter_xcom_references(arg: Any) -> Iterator[tuple[BaseOperator, str]]:
        return references_in(arg)

    @property
    def roots(self) -> Sequence[BaseOperator]:
        return [task for task, _ in self.iter_references()]

    def map(self, f: Callable[[Any], Any]) -> XComArg:
        """Apply a plain function to each item, inside the task that receives it."""
        if hasattr(f, "expand"):
            raise InvalidDefinition("map() takes a plain function. To run a task for each item, use its expand().")
        return MapXComArg(self, f)

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        return ZipXComArg([self, *others], fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        return ConcatXComArg([self, *others])

    def length(self) -> Length:
        """Tell how many items a task that maps over this gets."""
        raise NotImplementedError

    def items_in(self, context: AnyContext) -> Sequence[Any]:
        """Return the items to map over, each fetched only when it is asked for."""
        raise NotImplementedError

    def __iter__(self) -> NoReturn:
        raise InvalidArguments(
            "A task's output cannot be looped over or unpacked while the DAG is being defined, because it does not "
            "exist yet. Use expand() to run a task for each item."
        )


class PlainXComArg(XComArg):
    def __init__(self, operator: BaseOperator, key: str = XCOM_RETURN_KEY) -> None:
        self.operator = operator
        self.key = key

    def __getitem__(self, key: str) -> PlainXComArg:
        if not isinstance(key, str):
            raise InvalidDefinition(f"A task's output can be subscripted only with an XCom key, not {key!r}.")
        return PlainXComArg(self.operator, key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlainXComArg) and (self.operator, self.key) == (other.operator, other.key)

    def __hash__(self) -> int:
        return hash((self.operator, self.key))

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r})" + ("" if self.key == XCOM_RETURN_KEY else f"[{self.key!r}]")

    def __str__(self) -> str:
        """Return a template, so that an output works inside an f-string."""
        task = self.operator
        dag = f"dag_id={task.dag_id!r}, " if task.has_dag() else ""
        return f"{{{{ task_instance.xcom_pull(task_ids={task.task_id!r}, {dag}key={self.key!r}) }}}}"

    def as_setup(self) -> Self:
        self.operator.as_setup()
        return self

    def as_teardown(self, *, setups: Nodes | None = None, on_failure_fail_dagrun: bool | None = None) -> Self:
        self.operator.as_teardown(setups=setups, on_failure_fail_dagrun=on_failure_fail_dagrun)
        return self

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        yield self.operator, self.key

    def resolve(self, context: AnyContext) -> Any:
        ti, source = context["ti"], self.operator
        group = source.get_closest_mapped_task_group()
        in_same_group = group is not None and group is ti.task.get_closest_mapped_task_group()
        index = ti.map_index if in_same_group else None
        value = ti.xcom_pull(source.task_id, key=self.key, map_indexes=index, default=NOTSET)
        if value is not NOTSET:
            return value
        if source.dag.dialect == 3 and source.get_needs_expansion() and not in_same_group:
            return []
        if self.key == XCOM_RETURN_KEY or source.multiple_outputs:
            return None
        raise XComNotFound(f"The task {source.task_id!r} has pushed no XCom with the key {self.key!r}.")

    def length(self) -> Length:
        if self.key != XCOM_RETURN_KEY:
            raise InvalidDefinition(
                f"Only a task's whole return value can be mapped over, not the key {self.key!r} of "
                f"{self.operator.task_id!r}. Add a task that returns that value."
            )
        return Length("output", task_id=self.operator.task_id)

    def items_in(self, context: AnyContext) -> Sequence[Any]:
        if xcom_backend.backend() and not self.operator.get_needs_expansion():
            # The server has only a reference, so it cannot hand out single items.
            whole = functools.cache(lambda: _as_items(self.resolve(context)))
            return _Computed(lambda: len(whole()), lambda index: untrusted.current().keep(whole()[index]))
        items = MappedOutput(self.operator.task_id, getattr(context.get("ti"), "sent_item", None))
        return _Computed(items.__len__, lambda index: untrusted.current().keep(items[index]))


class _Derived(XComArg):
    """The items of a derived output are worked out from those of other outputs."""

    def __init__(self, args: Sequence[XComArg]) -> None:
        for arg in args:
            if not isinstance(arg, XComArg):
                raise InvalidArguments(f"zip() and concat() take the outputs of tasks, not {arg!r}.")
        self.args = args

    def _combine(self, parts: list[Sequence[Any]]) -> Sequence[Any]:
        raise NotImplementedError

    def iter_references(self) -> Iterator[tuple[BaseOperator, str]]:
        return references_in(list(self.args))

    def items_in(self, context: AnyContext) -> Sequence[Any]:
        return self._combine([arg.items_in(context) for arg in self.args])

    def resolve(self, context: AnyContext) -> Any:
        parts = [arg.resolve(context) for arg in self.args]
        for arg, part in zip(self.args, parts, strict=True):
            if not is_mappable(part):
                raise InvalidArguments(f"{arg!r} gave {type(part).__name__}, where a list or a dict is needed.")
        return list(self._combine([_as_items(part) for part in parts]))


class MapXComArg(_Derived):
    def __init__(self, arg: XComArg, function: Callable[[Any], Any]) -> None:
        super().__init__([arg])
        self.function = function

    def length(self) -> Length:
        return self.args[0].length()

    def _combine(self, parts: list[Sequence[Any]]) -> Sequence[Any]:
        return _Computed(parts[0].__len__, lambda index: self.function(parts[0][index]))


class ZipXComArg(_Derived):
    def __init__(self, args: Sequence[XComArg], fillvalue: Any = NOTSET) -> None:
        super().__init__(args)
        self.fillvalue = fillvalue

    def length(self) -> Length:
        return Length("min" if self.fillvalue is NOTSET else "max", parts=tuple(arg.length() for arg in self.args))

    def _combine(self, parts: list[Sequence[Any]]) -> Sequence[Any]:
        fill = self.fillvalue
        return _Computed(
            lambda: (min if fill is NOTSET else max)(map(len, parts)),
            lambda index: tuple(part[index] if fill is NOTSET or index < len(part) else fill for part in parts),
        )


class ConcatXComArg(_Derived):
    def length(self) -> Length:
        return Length("sum", parts=tuple(arg.length() for arg in self.args))

    def _combine(self, parts: list[Sequence[Any]]) -> Sequence[Any]:
        def item(index: int) -> Any:
            for part in parts[:-1]:
                if index < len(part):
                    return part[index]
                index -= len(part)
            return parts[-1][index]

        return _Computed(lambda: sum(map(len, parts)), item)


class _Computed(LazySequence):
    def __init__(self, count: Callable[[], int], item: Callable[[int], Any]) -> None:
        self._count, self._compute = count, item

    def __len__(self) -> int:
        return self._count()

    def _item(self, index: int) -> Any:
        return self._compute(index)


def _as_items(value: Any) -> list[Any]:
    return list(value.items() if isinstance(value, Mapping) else value)


def is_mappable(value: Any) -> bool:
    return isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes | bytearray)


def is_return_value(given: object) -> TypeGuard[PlainXComArg]:
    return isinstance(given, PlainXComArg) and given.key == XCOM_RETURN_KEY
