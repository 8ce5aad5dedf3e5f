"""Giving an author's function the parts of the context that it asks for by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from types import CoroutineType, FunctionType
from typing import Any

from orchestrator.model.signatures import signature_of
from orchestrator.sdk.exceptions import InvalidArguments


def check_callable(name: str, given: object) -> None:
    if not callable(given):
        hint = " Pass the function itself, without calling it." if not isinstance(given, str) else ""
        raise InvalidArguments(f"{name} must be callable, not {given!r}.{hint}")


def determine_kwargs(func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `kwargs` that `func` names beyond its `args`, and the others too if it takes `**kwargs`."""
    names, positional_only, positional, takes_any = _parameters_of(func)
    filled = names[positional_only : min(len(args), positional)]
    wanted = kwargs if takes_any else names[positional_only:]
    return {name: kwargs[name] for name in wanted if name not in filled and name in kwargs}


def _parameters_of(func: Callable[..., Any]) -> tuple[tuple[str, ...], int, int, bool]:
    """Return the parameters' names, how many are positional-only, how many positional, and if there is a `**`."""
    if type(func) is FunctionType and not vars(func):  # Nothing wraps it, and `signature` is a tenth of a short try.
        code = func.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return names, code.co_posonlyargcount, code.co_argcount, bool(code.co_flags & inspect.CO_VARKEYWORDS)
    try:
        parameters = signature_of(func).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return (), 0, 0, False
    kinds, kind = [each.kind for each in parameters], inspect.Parameter
    names = tuple(each.name for each in parameters if each.kind not in (kind.VAR_POSITIONAL, kind.VAR_KEYWORD))
    positional_only = kinds.count(kind.POSITIONAL_ONLY)
    return names, positional_only, positional_only + kinds.count(kind.POSITIONAL_OR_KEYWORD), kind.VAR_KEYWORD in kinds


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `func` so that it ignores the keyword arguments that it does not name."""
    return lambda *args, **kwargs: func(*args, **determine_kwargs(func, args, kwargs))


def awaited(result: Any) -> Any:
    """Return the result of a function that may be `async`."""
    if not isinstance(result, CoroutineType):
        return result
    import asyncio

    return asyncio.run(result)
