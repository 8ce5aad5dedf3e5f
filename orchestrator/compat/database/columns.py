"""The types of Airflow's columns, and the SQL that reads values out of orch's JSON."""

import importlib
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.types import TypeDecorator

from orchestrator.sdk import masking
from orchestrator.sdk.arguments import as_instant
from orchestrator.sdk.connection import Connection
from orchestrator.sdk.exceptions import Unsupported
from orchestrator.sdk.xcom_backend import decode_xcom
from orchestrator.store.types import UtcTime

_TASK_FIELD = {
    "sqlite": "select json_extract(t.value, '$.{field}') from json_each(v.spec, '$.tasks') as t "
    "where json_extract(t.value, '$.task_id') = ti.task_id",
    "postgresql": "select t ->> '{field}' from json_array_elements(cast(v.spec as json) -> 'tasks') as t "
    "where t ->> 'task_id' = ti.task_id",
    "mysql": "select t.field from json_table(v.spec, '$.tasks[*]' columns (task_id text path '$.task_id', "
    "field text path '$.{field}')) as t where cast(t.task_id as binary) = cast(ti.task_id as binary)",
}
_TAGS = {
    "sqlite": "json_each(d.tags) as tag",
    "postgresql": "json_array_elements_text(cast(d.tags as json)) as tag(value)",
    "mysql": "json_table(d.tags, '$[*]' columns (value text path '$')) as tag",
}


def task_field(dialect: str, field: str) -> sa.ColumnElement[Any]:
    """Select a field of the task of the instance `ti` from the spec `v`. It is null if it has its default."""
    return sa.literal_column(f"({_TASK_FIELD[dialect].format(field=field)})")


def tags(dialect: str) -> sa.TextClause:
    """Return a table `tag`, with a `value` for each tag of the DAG `d`."""
    return sa.text(_TAGS[dialect])


class Time(UtcTime):
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        return super().process_bind_param(as_instant(value, "A time in a query"), dialect)


class String(TypeDecorator[str]):
    """This type also takes the members of Airflow's enums, and of ours."""

    impl = sa.String
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        return None if value is None else str(getattr(value, "value", value))


class Encoded(TypeDecorator[Any]):
    """Such a column is decoded in Python. The database holds another form, and could only compare it wrongly."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, read: Callable[[str], Any]) -> None:
        super().__init__()
        self.read = read

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> None:
        raise Unsupported("This column is stored encoded or encrypted. Fetch the rows, and filter them in Python.")

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else self.read(value)


def _decrypt(token: str) -> str:
    return str(importlib.import_module(f"{__package__}.connection").database().cipher.decrypt(token))


def _password(token: str) -> str:
    masking.hide(password := _decrypt(token))
    return password


def _extra(token: str) -> str:
    Connection(extra=(extra := _decrypt(token)))  # It hides the secrets among the fields.
    return extra


def _stacktrace(text: str) -> str:
    error = json.loads(text)
    return str(error.get("traceback") or error["message"])


VALUE, JSON, STACKTRACE = Encoded(decode_xcom), Encoded(json.loads), Encoded(_stacktrace)
ENCRYPTED, PASSWORD, EXTRA = Encoded(_decrypt), Encoded(_password), Encoded(_extra)
