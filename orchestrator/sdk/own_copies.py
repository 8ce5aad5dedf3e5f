"""In a reused process each try gets its own copy of the task's arguments, since it may render or change them."""

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Collection
from datetime import datetime, timedelta
from types import FunctionType
from typing import Any

from orchestrator.sdk import scope, untrusted
from orchestrator.sdk.templating import LiteralValue, Resolvable, nested_fields

_PLAIN = frozenset({str, int, float, bool, type(None), datetime, timedelta, FunctionType})
_DICTS = frozenset({dict, Counter, OrderedDict, defaultdict})


def own_copy(value: Any) -> Any:
    """Copy lists, dicts, sets and objects with `template_fields`, at any depth. Other objects are shared."""
    return _copy(value, {}) if scope.is_reused else value


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    kind = type(value)
    # What came from another task is this try's already, and is known by its identity as not to be rendered.
    if kind in _PLAIN or untrusted.current().is_kept(value):
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind in _DICTS:
        twin = copies[id(value)] = value.copy()
        for key in [key for key, item in value.items() if type(item) not in _PLAIN]:
            twin[key] = _copy(value[key], copies)
    elif kind is list or kind is deque:
        twin = copies[id(value)] = [] if kind is list else deque(maxlen=value.maxlen)
        twin.extend([_copy(item, copies) for item in value])
    elif kind is set:
        twin = copies[id(value)] = value.copy()
    elif kind is LiteralValue:
        twin = LiteralValue(_copy(value.value, copies))
    elif kind is tuple:
        twin = tuple(_copy(item, copies) for item in value)
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        twin = kind(*(_copy(item, copies) for item in value))
    elif fields := _template_fields_of(value):
        twin = copies[id(value)] = copy.copy(value)
        for name in filter(lambda name: hasattr(value, name), fields):
            setattr(twin, name, _copy(getattr(value, name), copies))
    else:
        twin = value
    return twin


def _template_fields_of(value: Any) -> Collection[str]:
    """Only an object that really has the attribute is asked for it, since a lazy client may connect at any question."""
    has_fields = hasattr(type(value), "template_fields") or "template_fields" in getattr(value, "__dict__", ())
    return nested_fields(value) if has_fields and not isinstance(value, Resolvable) else ()
