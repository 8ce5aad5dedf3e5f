"""The keys and values that a task instance keeps from try to try, and an asset from run to run."""

import math
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from orchestrator.model.spec import AssetRef, Value
from orchestrator.model.values import MAX_DEPTH

LONGEST_KEY = 512
MAX_VALUE_BYTES = 8 * 2**20
"""This fits in one packet of a MariaDB or MySQL server with default settings."""

InstanceName = tuple[str, str, str, int]
"""These are the ids of the DAG, the run and the task, and the map index."""


class StateScope(Value, frozen=True, kw_only=True):
    """A call from authors' code is about the state of one task instance, or of one asset."""

    instance: InstanceName | None = None
    asset: AssetRef | None = None
    trigger_id: int | None = None
    """If a trigger makes the call, this is its job."""


class Writer(NamedTuple):
    """An asset's state remembers who wrote it last."""

    writer: Literal["task", "watcher", "api"]
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None


def check_key(key: object) -> None:
    if not (isinstance(key, str) and 0 < len(key) <= LONGEST_KEY and "\0" not in key and _is_whole(key)):
        raise ValueError(f"A key of state is a text of 1 to {LONGEST_KEY} characters with no NUL, not {key!r:.60}.")


def checked_value(value: object) -> object:
    """Only JSON's types are taken. As in Airflow, NaN or infinity within a list or a dict becomes None."""
    if (plain := _as_json(value, MAX_DEPTH)) is None:
        raise ValueError(f"{value} cannot be stored as state. Delete the key instead.")
    return plain


def check_size(key: str, encoded: str) -> None:
    if len(encoded) > MAX_VALUE_BYTES:
        raise ValueError(f"The state {key!r} has {len(encoded):,} bytes, and the limit is {MAX_VALUE_BYTES >> 20} MB.")


def default_expiry(retention_days: int, now: datetime) -> datetime | None:
    return now + timedelta(retention_days) if retention_days else None


def _as_json(value: object, depth: int) -> object:
    if depth == 0:
        raise ValueError(f"A value that holds itself, or is nested over {MAX_DEPTH} deep, cannot be stored as state.")
    match value:
        case float() if not math.isfinite(value):
            return None
        case str() | int() | float() | None:
            return value
        case list():
            return [_as_json(item, depth - 1) for item in value]
        case dict() if all(isinstance(key, str) for key in value):
            return {key: _as_json(item, depth - 1) for key, item in value.items()}
        case dict():
            raise ValueError("A dict can be stored as state only if its keys are texts.")
    raise ValueError(f"A {type(value).__name__} cannot be stored as state. Use texts, numbers, lists and dicts.")


def _is_whole(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
