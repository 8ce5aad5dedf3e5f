"""Storing objects of authors' own classes, and of well-known libraries, as values."""

import dataclasses
import enum
import importlib
import sys
from collections.abc import Sequence
from operator import attrgetter
from pathlib import PurePath
from typing import Any

from orchestrator.model import values
from orchestrator.model.masking import is_sensitive, may_name_secrets
from orchestrator.model.values import Foreign, Unstorable
from orchestrator.sdk import masking, untrusted

_DATAFRAME = "pandas:DataFrame"


def encode(value: Any) -> str:
    """Encode a value as text that carries its secrets with it, so that they stay masked wherever it goes."""
    return _with_secrets(values.dumps(value, reduce))


def encode_named(value: Any, key: str) -> str:
    """Airflow keeps XComs as JSON, so the tasks written for it look a number up by its text."""
    if is_sensitive(key, masking.secret_words()):
        masking.hide_within({key: value})
    return _with_secrets(values.with_text_keys(values.dumps(value, reduce)))


def decode(text: str) -> Any:
    """All that reaches authors' code from other tasks, people and triggers comes through here."""
    for secret in values.secrets_of(text):
        masking.hide(secret)
    _hide_named_secrets(text)
    untrusted.current().note(text)
    return values.loads(text, _revive)


def _with_secrets(text: str) -> str:
    _hide_named_secrets(text)
    return values.with_secrets(text, masking.author_secrets.found_in_json(text)) if masking.author_secrets else text


def _hide_named_secrets(text: str) -> None:
    """The plain form shows the fields of authors' own objects too."""
    if may_name_secrets(text, masking.secret_words()):
        masking.hide_within(values.plain(text))


def reduce(value: Any) -> Any:
    cls = type(value)
    library = cls.__module__.partition(".")[0]
    if library == "numpy" and hasattr(value, "tolist"):
        # In nanoseconds, a time would come out as a bare number.
        is_time = value.dtype.kind in "Mm"
        return (value.astype(f"{value.dtype.kind}8[us]") if is_time else value).tolist()
    if library == "pandas" and cls.__name__ == "DataFrame":
        return Foreign(_DATAFRAME, _frame_state(value))
    if isinstance(value, Sequence):
        return list(value)
    return Foreign(f"{cls.__module__}:{cls.__qualname__}", _state_of(value))


def _state_of(value: Any) -> Any:
    cls = type(value)
    if hasattr(cls, "serialize") and hasattr(cls, "deserialize"):
        state = [value.serialize(), getattr(cls, "__version__", 0)]
    elif isinstance(value, enum.Enum | PurePath):
        state = [value.value if isinstance(value, enum.Enum) else str(value)]
    elif hasattr(cls, "model_validate"):
        state = [value.model_dump(mode="json", by_alias=True)]
    elif dataclasses.is_dataclass(cls):
        state = [{field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}]
    elif hasattr(cls, "__attrs_attrs__"):
        state = [{field.name: getattr(value, field.name) for field in cls.__attrs_attrs__}]
    else:
        raise Unstorable(
            f"a value of type {cls.__qualname__} cannot be stored. Use plain data, a dataclass, an attrs or pydantic "
            "class, or a class with serialize() and deserialize()"
        )
    if "<locals>" in cls.__qualname__:
        raise Unstorable(f"a {cls.__name__} cannot be stored: define its class at the top of a module")
    return state


def _revive(foreign: Foreign) -> Any:
    if foreign.classpath == _DATAFRAME:
        return _frame_from(foreign.state)
    cls, state = _find_class(foreign.classpath), foreign.state[0]
    # Only the kinds of class that `_state_of` stores are built, so a forged value cannot call what it likes.
    if hasattr(cls, "serialize") and hasattr(cls, "deserialize"):
        return cls.deserialize(*foreign.state)
    if issubclass(cls, enum.Enum | PurePath):
        return cls(state)
    if hasattr(cls, "model_validate"):
        return cls.model_validate(state)
    if not dataclasses.is_dataclass(cls) and not hasattr(cls, "__attrs_attrs__"):
        raise Unstorable(f"a stored {foreign.classpath} cannot be read: it is no longer a class that can be stored")
    value = object.__new__(cls)
    for name, item in state.items():
        object.__setattr__(value, name, item)
    return value


def _find_class(classpath: str) -> Any:
    module, _, name = classpath.partition(":")
    try:
        found = attrgetter(name)(sys.modules.get(module) or importlib.import_module(module))
    except (ImportError, AttributeError):
        found = None
    if not isinstance(found, type):
        raise Unstorable(f"a stored {name} cannot be read here, where its class {classpath} cannot be imported")
    return found


def _frame_state(frame: Any) -> dict[str, Any]:
    """Store a DataFrame column by column, with the types, so that no Parquet library is needed."""

    def column(series: Any) -> list[Any]:
        dtype = str(series.dtype)
        cells = series.tolist()
        if not dtype.startswith("float"):
            cells = [None if missing else cell for cell, missing in zip(cells, series.isna().tolist(), strict=True)]
        return [dtype, cells]

    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    return {
        "index": [column(level) for level in levels],
        "index_names": list(frame.index.names),
        "columns": [column(series) for _, series in frame.items()],
        "column_names": frame.columns.tolist(),
    }


def _frame_from(state: dict[str, Any]) -> Any:
    pandas = importlib.import_module("pandas")
    levels = [pandas.Index(cells, dtype=dtype) for dtype, cells in state["index"]]
    index = levels[0] if len(levels) == 1 else pandas.MultiIndex.from_arrays(levels)
    columns = [pandas.Series(cells, dtype=dtype) for dtype, cells in state["columns"]]
    frame = pandas.DataFrame(dict(enumerate(columns)), index=pandas.RangeIndex(len(index)))
    frame.index, frame.columns = index.set_names(state["index_names"]), pandas.Index(state["column_names"])
    return frame
