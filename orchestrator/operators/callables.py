"""Giving an author's function the parts of the context that it asks for by name."""

import inspect
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from typing import Any

from orchestrator.sdk.exceptions import InvalidArguments

_UNNAMED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def check_callable(name: str, given: object) -> None:
    if not callable(given):
        hint = " Pass the function itself, without calling it." if not isinstance(given, str) else ""
        raise InvalidArguments(f"{name} must be callable, not {given!r}.{hint}")


def layered(*sources: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first source that has a name wins. Nothing is copied, since a context works out some values on demand."""
    return ChainMap(*sources)  # type: ignore[arg-type]


def determine_kwargs(func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `kwargs` that `func` names beyond its `args`; all the others too if it takes `**kwargs`."""
    try:
        parameters = list(inspect.signature(func).parameters.values())
    except ValueError:  # Some built-in functions have no signature.
        return {}
    filled = {each.name for each in parameters[: len(args)] if each.kind is each.POSITIONAL_OR_KEYWORD}
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return {name: kwargs[name] for name in kwargs if name not in filled}
    wanted = [each.name for each in parameters if each.kind not in (*_UNNAMED, each.POSITIONAL_ONLY)]
    return {name: kwargs[name] for name in wanted if name in kwargs and name not in filled}


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `func` so that it ignores the keyword arguments that it does not name."""
    return lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs))


def awaited(result: Any) -> Any:
    """The result of a function that may be `async`."""
    if not inspect.iscoroutine(result):
        return result
    import asyncio

    return asyncio.run(result)
