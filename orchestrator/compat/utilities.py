"""The small functions of `airflow.utils` that DAG files and providers call."""

import contextlib
import functools
import hashlib
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from orchestrator.model import redaction
from orchestrator.model.masking import is_sensitive
from orchestrator.operators.callables import determine_kwargs
from orchestrator.operators.processes import environment
from orchestrator.sdk import masking, scope, timezone
from orchestrator.sdk.arguments import ArgNotSet, check_id
from orchestrator.sdk.exceptions import AirflowTaskTimeout

T = TypeVar("T")
DagStateChangeCallback = TaskStateChangeCallback = Callable[[Any], None]
md5 = functools.partial(hashlib.md5, usedforsecurity=False)


def days_ago(n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    """Return midnight in the default zone, `n` days ago."""
    today = datetime.now(timezone.default_timezone())
    return today.replace(hour=hour, minute=minute, second=second, microsecond=microsecond) - timedelta(days=n)


def apply_defaults(init: T) -> T:
    """This decorator does nothing, since every operator gets its `default_args` anyway."""
    return init


class ParsingContext(NamedTuple):
    dag_id: str | None = None
    task_id: str | None = None


def get_parsing_context() -> ParsingContext:
    """Name the DAG and the task for which the file is being imported, unless all are wanted."""
    return ParsingContext(*scope.wanted)


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Keep a value out of the log. With a name, or within a dict, only if that name sounds secret."""
    if isinstance(secret, Mapping):
        for key, item in secret.items():
            mask_secret(item, str(key))
    elif isinstance(secret, str):
        if name is None or is_sensitive(name, masking.secret_words()):
            masking.hide(secret)
    elif isinstance(secret, Iterable):
        for item in secret:
            mask_secret(item, name)


async def amask_secret(secret: Any, name: str | None = None) -> None:
    mask_secret(secret, name)


def is_arg_set(value: object) -> bool:
    return not isinstance(value, ArgNotSet)


def context_get_outlet_events(context: Mapping[str, Any]) -> Any:
    return context["outlet_events"]


def context_merge(context: MutableMapping[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    """Return the variables that name the running task, as `AIRFLOW_CTX_DAG_ID` or else as `airflow.ctx.dag_id`."""
    found = environment(None, inherit=False)
    return found if in_env_var_format else {name.lower().replace("_", ".", 2): text for name, text in found.items()}


def validate_key(k: str, max_length: int = 250) -> None:
    if len(check_id("key", k)) > max_length:
        raise ValueError(f"The key {k!r} is longer than {max_length} characters.")


def is_container(obj: Any) -> bool:
    return isinstance(obj, Iterable) and not isinstance(obj, str)


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def as_flattened_list(iterable: Iterable[Iterable[T]]) -> list[T]:
    return [item for items in iterable for item in items]


def chunks(items: Sequence[T], chunk_size: int) -> Iterator[Sequence[T]]:
    if chunk_size < 1:
        raise ValueError(f"chunk_size must be at least 1, not {chunk_size}")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def convert_camel_to_snake(camel_str: str) -> str:
    return re.sub(r"(?<=.)([A-Z]+)", r"_\1", camel_str).lower()


def merge_dicts(dict1: Mapping[Any, Any], dict2: Mapping[Any, Any]) -> dict[Any, Any]:
    """Return a new dict in which the second wins, at any depth."""
    nested = {
        key: merge_dicts(dict1[key], item)
        for key, item in dict2.items()
        if isinstance(item, dict) and isinstance(dict1.get(key), dict)
    }
    return {**dict1, **dict2, **nested}


def exactly_one(*args: Any) -> bool:
    return sum(map(bool, args)) == 1


def at_most_one(*args: Any) -> bool:
    return sum(map(bool, args)) <= 1


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Drop None from dicts and lists at any depth; in mode "truthy", drop every false value."""
    if mode not in ("strict", "truthy"):
        raise ValueError(f"mode must be 'strict' or 'truthy', not {mode!r}")

    def is_kept(item: Any) -> bool:
        return item is not None if mode == "strict" else bool(item)

    if isinstance(val, dict):
        return {key: pruned for key, item in val.items() if is_kept(pruned := prune_dict(item, mode))}
    if isinstance(val, list):
        return [pruned for item in val if is_kept(pruned := prune_dict(item, mode))]
    return val


def to_boolean(astring: str | None) -> bool:
    return (astring or "").lower() in ("true", "t", "yes", "y", "1")


@contextlib.contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in new_env_variables if name in os.environ}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name in new_env_variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def redact(value: Any, name: str | None = None) -> Any:
    """Return the value with known secrets, and what stands under names that sound secret, masked."""
    return redaction.redact(value, masking.secret_words(), masking.masker.mask_with_urls, name or "")


@contextlib.contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """Interrupt the block with `AirflowTaskTimeout`. The task's own `execution_timeout` stays in force."""
    outer, _ = signal.getitimer(signal.ITIMER_REAL)
    if threading.current_thread() is not threading.main_thread() or 0 < outer <= seconds:
        yield
        return

    def interrupt(*ignored: object) -> None:
        raise AirflowTaskTimeout(error_message)

    started, handler = time.monotonic(), signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if outer:
            signal.setitimer(signal.ITIMER_REAL, max(outer - (time.monotonic() - started), 0.001))


class KeywordParameters:
    """This holds the part of a context that a function asks for."""

    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        self._kwargs = kwargs

    @classmethod
    def determine(cls, func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> "KeywordParameters":
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self._kwargs

    serializing = unpacking


_CONTEXT_VARIABLES = ("dag_id", "task_id", "execution_date", "logical_date", "try_number", "dag_run_id", "dag_owner")
DEFAULT_FORMAT_PREFIX, ENV_VAR_FORMAT_PREFIX = "airflow.ctx.", "AIRFLOW_CTX_"
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name.upper()}": {
        "default": DEFAULT_FORMAT_PREFIX + name,
        "env_var_format": ENV_VAR_FORMAT_PREFIX + name.upper(),
    }
    for name in (*_CONTEXT_VARIABLES, "dag_email")
}
