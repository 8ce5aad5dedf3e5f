"""The callbacks of deadline alerts: something to call, kept as its import path, and its arguments."""

from __future__ import annotations

import contextlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, Self

from orchestrator.model.signatures import signature_of, taken_by
from orchestrator.sdk import scope
from orchestrator.sdk.exceptions import InvalidArguments, InvalidDefinition
from orchestrator.sdk.notifiers import BaseNotifier


class Callback:
    """`callback_callable` is a function, a notifier's class, or the dotted path of either."""

    def __init__(self, callback_callable: Callable[..., Any] | str, kwargs: Mapping[str, Any] | None = None) -> None:
        self.path = self.get_callback_path(callback_callable)
        self.target = callback_callable if callable(callback_callable) else None
        """A lambda or a nested function has a path that cannot be imported, so it is found through its DAG."""
        if not isinstance(kwargs or {}, Mapping) or not all(isinstance(name, str) for name in kwargs or ()):
            raise InvalidArguments(f"The kwargs of a callback must be a dict of names, not {kwargs!r}.")
        self.kwargs = dict(kwargs or {})
        if "context" in self.kwargs:
            raise InvalidDefinition("A callback's kwargs cannot have the name context, which is reserved.")

    @classmethod
    def get_callback_path(cls, _callback: Callable[..., Any] | str) -> str:
        if callable(_callback):
            cls.verify_callable(_callback)
            if not hasattr(_callback, "__qualname__"):
                raise AttributeError(
                    f"A callback cannot be an instance of {type(_callback).__name__}. "
                    "Give the class or the function itself, and its arguments as kwargs."
                )
            return path_of(_callback)
        path = _callback.strip() if isinstance(_callback, str) else ""
        if not all(part.isidentifier() for part in path.split(".")):
            raise ImportError(f"A callback must be a function, a class or a dotted path, not {_callback!r}.")
        with contextlib.suppress(ImportError):  # It may be installed only where it runs. The parse warns of it.
            if not callable(found := find(path)):
                raise AttributeError(f"The callback {path} is not callable.")
            cls.verify_callable(found)
        return path

    @classmethod
    def verify_callable(cls, callback: Callable[..., Any]) -> None:
        """A kind of callback raises here for what it cannot call."""

    @classmethod
    def serialized_fields(cls) -> tuple[str, ...]:
        return "path", "kwargs"

    def serialize(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.serialized_fields()}

    @classmethod
    def deserialize(cls, data: Mapping[str, Any], version: int) -> Self:
        return cls(data["path"], **{name: value for name, value in data.items() if name != "path"})

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and isinstance(other, Callback) and other.serialize() == self.serialize()

    def __hash__(self) -> int:
        return hash((self.path, *sorted(self.kwargs)))


class AsyncCallback(Callback):
    """This awaits an `async def` function, or a notifier."""

    @classmethod
    def verify_callable(cls, callback: Callable[..., Any]) -> None:
        if not (inspect.iscoroutinefunction(callback) or hasattr(callback, "__await__")):
            name = getattr(callback, "__name__", callback)
            raise AttributeError(f"The callback {name} is not awaitable. Make it `async def`, or use SyncCallback.")


class SyncCallback(Callback):
    """This calls a function, or a notifier."""

    def __init__(
        self,
        callback_callable: Callable[..., Any] | str,
        kwargs: Mapping[str, Any] | None = None,
        executor: str | None = None,
    ) -> None:
        super().__init__(callback_callable, kwargs)
        self.executor = executor

    @classmethod
    def serialized_fields(cls) -> tuple[str, ...]:
        return *super().serialized_fields(), "executor"


def path_of(target: Any) -> str:
    return f"{target.__module__}.{target.__qualname__}"


def find(path: str) -> Any:
    """The path may lead into a DAG file, whose DAGs are not those of the file that names it."""
    try:
        with scope.fresh():
            return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ImportError(f"{path} cannot be imported: {error}") from None


def call(target: Callable[..., Any], kwargs: Mapping[str, Any], context: Any, *, is_async: bool) -> Any:
    """Only what takes a context gets one. If the result is awaitable, the caller must await it."""
    offered = {} if context is None else {"context": context}
    result = target(**kwargs, **taken_by(target, offered))
    if isinstance(result, BaseNotifier):
        result.context = result.context or context
        if is_async and type(result).async_notify is not BaseNotifier.async_notify:
            return result
    elif is_async or not callable(result):
        return result
    kinds = {each.kind for each in signature_of(result).parameters.values()}
    takes_no_names = kinds and kinds <= {inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.VAR_POSITIONAL}
    return result(context) if takes_no_names else result(**taken_by(result, offered))
