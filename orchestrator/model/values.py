"""Users' values (XCom, run conf, trigger arguments) as text that comes back the same from every database.

The text is strict, ASCII-only JSON. What JSON lacks is written as `{"__orch__": kind, "value": ...}`.
A value that holds secrets is wrapped in the kind "secret", which lists them, so that each reader can mask them.
Nothing here imports a class that the text names: only `revive`, which the author side passes in, may.
"""

import base64
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

from orchestrator.errors import UserError

TAG = "__orch__"
MAX_BYTES = 48 * 2**20
MAX_DEPTH = 100
OF_BACKEND = "backend"
"""This kind is written and read by `model.backend_values`."""
_WITH_SECRETS = f'{{"{TAG}":"secret","secrets":'
BACKEND_PREFIX = f'{{"{TAG}":"{OF_BACKEND}",'


class Unstorable(UserError, TypeError):
    pass


class Foreign(NamedTuple):
    """An object of an author's class: the path of the class, and its state as a storable value."""

    classpath: str
    state: Any


Reduce = Callable[[Any], Any]
"""It makes an object of an unknown type storable, often as a `Foreign`, or raises `Unstorable`."""


def refuse(value: Any) -> Any:
    raise Unstorable(f"a value of type {type(value).__qualname__} cannot be stored")


def dumps(value: Any, reduce: Reduce = refuse) -> str:
    return within_limit(json.dumps(tagged(value, reduce), separators=(",", ":")))


def tagged(value: Any, reduce: Reduce = refuse) -> Any:
    return _tag(value, reduce, MAX_DEPTH)


def within_limit(text: str) -> str:
    if len(text) > MAX_BYTES:
        raise Unstorable(f"a value of {len(text) >> 20} MB cannot be stored: the limit is {MAX_BYTES >> 20} MB")
    return text


def loads(text: str, revive: Callable[[Foreign], Any] = lambda foreign: foreign) -> Any:
    def untag(node: dict[str, Any]) -> Any:
        if TAG not in node:
            return node
        return revive(Foreign(*node["value"])) if node[TAG] == "object" else _READERS[node[TAG]](node["value"])

    return json.loads(text, object_hook=untag if TAG in text else None)


def plain(text: str) -> Any:
    """Return the nearest value that is valid JSON, for display and for the API."""

    def simplify(node: dict[str, Any]) -> Any:
        if node.get(TAG) == "dict":
            return {key if isinstance(key, str) else json.dumps(key): item for key, item in node["value"]}
        if node.get(TAG) == "datetime":
            return node["value"][0]
        if node.get(TAG) == "timedelta":
            return timedelta(*node["value"]).total_seconds()
        return node.get("shown", node["value"]) if TAG in node else node

    return json.loads(text, object_hook=simplify if TAG in text else None)


def with_secrets(text: str, secrets: Sequence[str]) -> str:
    """Return the same value, which now carries those of `secrets` that it holds."""
    held = [secret for secret in secrets if json.dumps(secret)[1:-1] in text]
    if held and text.startswith(BACKEND_PREFIX):  # The store finds these by how they start.
        return f'{BACKEND_PREFIX}"secrets":{json.dumps(held)},{text.removeprefix(BACKEND_PREFIX)}'
    return f'{_WITH_SECRETS}{json.dumps(held)},"value":{text}}}' if held else text


def missing(reason: str) -> str:
    """Stand in for a value that once existed, so that code which reads it fails rather than goes on with None."""
    return json.dumps({TAG: "missing", "value": reason})


def secrets_of(text: str) -> list[str]:
    for start in (_WITH_SECRETS, f'{BACKEND_PREFIX}"secrets":'):
        if text.startswith(start):
            return list(json.JSONDecoder().raw_decode(text, len(start))[0])
    return []


def with_text_keys(text: str) -> str:
    """Return the same value, with the keys that JSON would turn into text so turned: `{1: x}` becomes `{"1": x}`."""

    def respell(node: dict[str, Any]) -> dict[str, Any]:
        for pair in node["value"] if node.get(TAG) == "dict" else ():
            if isinstance(pair[0], int | float | None):
                pair[0] = json.dumps(pair[0])
        return node

    if f'"{TAG}":"dict"' not in text:
        return text
    return json.dumps(json.loads(text, object_hook=respell), separators=(",", ":"))


def items_of(text: str) -> list[str]:
    """Return what a task that maps over this value receives, each item still encoded. A dict gives its pairs."""
    value, secrets = loads(text), secrets_of(text)
    return [with_secrets(dumps(item), secrets) for item in (value.items() if isinstance(value, dict) else value)]


def _tag(value: Any, reduce: Reduce, depth: int) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if depth == 0:
        raise Unstorable(f"a value that holds itself, or is nested over {MAX_DEPTH} deep, cannot be stored")

    def each(items: Iterable[Any]) -> list[Any]:
        return [_tag(item, reduce, depth - 1) for item in items]

    stored: tuple[str, Any]
    match value:
        case float() if math.isfinite(value):
            return value
        case list():
            return each(value)
        case Mapping() if TAG not in value and all(isinstance(key, str) for key in value):
            return dict(zip(value, each(value.values()), strict=True))
        case Mapping():
            stored = "dict", [each(pair) for pair in value.items()]
        case float():
            stored = "float", json.dumps(value)
        case Foreign():
            stored = "object", each(value)
        case tuple():
            stored = "tuple", each(value)
        case set() | frozenset():
            stored = "set" if isinstance(value, set) else "frozenset", each(value)
        case datetime():
            is_pendulum = type(value).__module__.startswith("pendulum")
            stored = "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None), is_pendulum]
        case date() | time():
            stored = "date" if isinstance(value, date) else "time", value.isoformat()
        case timedelta():
            stored = "timedelta", [getattr(timedelta, part).__get__(value) for part in _TIMEDELTA_PARTS]
        case Decimal() | UUID():
            stored = "decimal" if isinstance(value, Decimal) else "uuid", str(value)
        case bytes():
            stored = "bytes", base64.b64encode(value).decode()
        case _:
            return _tag(reduce(value), reduce, depth - 1)
    return {TAG: stored[0], "value": stored[1]}


def _read_missing(reason: str) -> Any:
    raise Unstorable(reason)


def _read_without_backend(stored: object) -> Any:
    raise Unstorable("This XCom was stored by an XCom backend. Set [core] xcom_backend to that backend again.")


def _read_datetime(stored: list[Any]) -> datetime:
    text, zone, is_pendulum = stored
    moment = datetime.fromisoformat(text)
    if zone:
        moment = moment.astimezone(ZoneInfo(zone))
    if is_pendulum:
        import pendulum

        return pendulum.instance(moment, tz=None)
    return moment


# Read from the base class, because pendulum's Duration gives these names another meaning.
_TIMEDELTA_PARTS = ("days", "seconds", "microseconds")
_READERS: dict[str, Callable[[Any], Any]] = {
    "secret": lambda value: value,
    "missing": _read_missing,
    OF_BACKEND: _read_without_backend,
    "dict": dict,
    "float": float,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "datetime": _read_datetime,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": base64.b64decode,
}
