"""XComs as stored text. With `[core] xcom_backend`, an author's class makes that text, often as a reference."""

import functools
import logging
import time
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from orchestrator.config import settings
from orchestrator.model import backend_values, values
from orchestrator.model.options import names_xcom_backend
from orchestrator.model.records import DiscardedXCom, InstanceRecord
from orchestrator.model.signatures import taken_by
from orchestrator.sdk import masking, untrusted
from orchestrator.sdk.exceptions import AirflowConfigException
from orchestrator.sdk.providers import import_string
from orchestrator.sdk.rpc import server
from orchestrator.sdk.serialization import decode, encode_named

log = logging.getLogger(__name__)

_NEVER_CALLED = ("set", "get_one", "get_all", "get_many", "get_value", "delete", "clear")


def backend() -> Any:
    """Return the backend's class, or None if XComs are kept in the database."""
    return _load(settings().core.xcom_backend)


@functools.cache
def _load(path: str) -> Any:
    if not names_xcom_backend(path):
        return None
    try:
        found = import_string(path)
    except ImportError as error:
        raise AirflowConfigException(f"[core] xcom_backend cannot be imported: {error}") from error
    if not isinstance(found, type) or not hasattr(found, "reads_bytes"):
        raise AirflowConfigException(f"[core] xcom_backend must be a subclass of BaseXCom, which {path} is not.")
    if overridden := [name for name in _NEVER_CALLED if _overrides(found, name)]:
        raise AirflowConfigException(
            f"The XCom backend {path} overrides {', '.join(overridden)}, which orch never calls. "
            "Move that work into serialize_value, deserialize_value or purge."
        )
    return found


def encode_xcom(value: Any, key: str, owner: InstanceRecord | None) -> str:
    """A value with no `owner` is one that nothing will keep, so it stays out of the backend."""
    if owner is None or (cls := backend()) is None:
        return encode_named(value, key)
    masking.hide_within({key: value})
    place = {"key": key, **{name: getattr(owner, name) for name in ("dag_id", "run_id", "task_id", "map_index")}}
    stored = cls.serialize_value(value=value, **taken_by(cls.serialize_value, place))  # Airflow 2.2 gave no place.
    text = backend_values.dumps(stored)
    if _overrides(cls, "orm_deserialize_value"):
        text = backend_values.dumps(stored, shown=values.dumps(_row(cls, text).orm_deserialize_value(), repr))
    return values.with_secrets(text, masking.author_secrets.found_in_json(text))


def decode_xcom(text: str) -> Any:
    """A value that was stored before the backend was chosen is read without it."""
    if not backend_values.is_one(text) or (cls := backend()) is None:
        return decode(text)
    for secret in values.secrets_of(text):
        masking.hide(secret)
    value = cls.deserialize_value(_row(cls, text))
    masking.hide_within(value)
    untrusted.current().note_value(value)
    return value


def purge_earlier_tries() -> None:
    """Delete what the backend holds for this task's earlier tries, before this one writes to the same places."""
    if backend() is None:
        return
    while (discarded := server().take_discarded_xcoms()) is None:
        time.sleep(0.2)
    for failure in purge(discarded):
        log.warning("%s", failure)


def purge(discarded: Iterable[DiscardedXCom]) -> list[str]:
    """Return what went wrong. One failure does not keep the other values from going."""
    cls, failures = backend(), []
    for each in discarded:
        place = {name: getattr(each, name) for name in ("dag_id", "run_id", "task_id", "map_index", "key")}
        row = SimpleNamespace(value=backend_values.loads(each.value, as_bytes=False), **place)
        try:
            cls.purge(row, *([None] if cls.reads_bytes() else []))  # Airflow 2 passes a session too.
        except FileNotFoundError:
            continue
        except Exception as error:
            failures.append(f"The XCom backend could not purge {each.key} of {each.task_id}: {error!r}")
    return failures


def _row(cls: Any, text: str) -> Any:
    row = cls.__new__(cls)
    row.value = backend_values.loads(text, as_bytes=cls.reads_bytes())
    return row


def _overrides(cls: type, name: str) -> bool:
    return any(name in vars(each) for each in cls.__mro__ if not each.__module__.startswith("orchestrator."))
