"""The signatures of authors' functions."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

if sys.version_info >= (3, 14):
    import annotationlib

    # An annotation may name what is defined later, or imported only for type checkers. `inspect` would raise.
    signature_of = functools.partial(inspect.signature, annotation_format=annotationlib.Format.FORWARDREF)
else:
    signature_of = inspect.signature


def named_parameters(signature: inspect.Signature) -> list[inspect.Parameter]:
    """Return all parameters but `*args` and `**kwargs`."""
    return [each for each in signature.parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def takes_any_keyword(signature: inspect.Signature) -> bool:
    return any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())


def taken_by(function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the keyword arguments that the function can be given."""
    signature = signature_of(function)
    return {name: offered[name] for name in offered if name in signature.parameters or takes_any_keyword(signature)}
