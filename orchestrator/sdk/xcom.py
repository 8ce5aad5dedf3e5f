"""XCom: the values that tasks hand to each other."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from orchestrator.model.orders import MapItem
from orchestrator.model.protocol import RunQuery, XComQuery
from orchestrator.model.records import XComRecord
from orchestrator.model.row_changes import RowChange
from orchestrator.sdk import rows
from orchestrator.sdk.arguments import plain_utc
from orchestrator.sdk.exceptions import InvalidArguments, Unsupported
from orchestrator.sdk.rpc import in_thread, server
from orchestrator.sdk.scope import running_contexts
from orchestrator.sdk.xcom_backend import decode_xcom

XCOM_RETURN_KEY = "return_value"


class LazySequence(Sequence[Any]):
    """A lazy sequence reads like a list, but fetches only what is asked for."""

    def _item(self, index: int) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        if index < 0 and (index := index + len(self)) < 0:
            raise IndexError("list index out of range")
        return self._item(index)

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple | LazySequence) and list(self) == list(other)

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class MappedOutput(LazySequence):
    """This holds the items that a task of this run returned, or for a mapped task, its instances' values."""

    def __init__(self, task_id: str, sent: MapItem | None = None) -> None:
        self._task_id = task_id
        self._sent = sent if sent and sent.task_id == task_id else None

    @functools.cached_property
    def _length(self) -> int:
        return server().count_map_items(self._task_id)

    def __len__(self) -> int:
        return self._length

    def _item(self, index: int) -> Any:
        text = self._text(index)
        if text is None:
            raise IndexError(f"The output of {self._task_id!r} has no item {index}.")
        return decode_xcom(text)

    def _text(self, index: int) -> str | None:
        if self._sent and self._sent.position == index:
            return self._sent.text
        return server().pull_map_item(self._task_id, index, None)


class InstanceValues(MappedOutput):
    """This holds what a mapped task's instances had returned when first counted. A loop makes one request."""

    _values: list[Any] | None = None

    def _item(self, index: int) -> Any:
        return super()._item(index) if self._values is None else self._values[index]

    def _text(self, index: int) -> str | None:
        return server().pull_map_item(self._task_id, index, len(self))

    def __iter__(self) -> Iterator[Any]:
        if self._values is None:
            self._values = list(map(decode_xcom, server().pull_map_items(self._task_id, len(self))))
        yield from self._values

    def __reversed__(self) -> Iterator[Any]:
        yield from list(self)[::-1]


def pull_one(query: XComQuery, default: Any) -> Any:
    """Return the newest value. For a mapped task with no map index asked for, return a list of all in its run."""
    for newest in server().pull_xcoms(replace(query, latest_only=True)):
        if query.map_indexes is not None or newest.map_index < 0:
            return decode_xcom(newest.value)
        return pull_many(replace(query, run_id=newest.run_id, include_prior_dates=False), gaps=[])
    return default


def pull_many(query: XComQuery, gaps: Sequence[Any]) -> list[Any]:
    """Return values in the order of the query's tasks and map indexes. A task with no value adds `gaps`."""
    by_task: dict[str, list[XComRecord]] = {task_id: [] for task_id in query.task_ids or ()}
    for record in server().pull_xcoms(query):
        by_task.setdefault(record.task_id, []).append(record)
    rank = {index: position for position, index in enumerate(query.map_indexes or ())}
    values: list[Any] = []
    for task_id in query.task_ids or by_task:
        records = sorted(by_task[task_id], key=lambda record: rank.get(record.map_index, 0))
        values.extend([decode_xcom(record.value) for record in records] or gaps)
    return values


class XCom:
    """`XCom` reads a value of any run. A task's own run is easier to read with `ti.xcom_pull`."""

    XCOM_RETURN_KEY = XCOM_RETURN_KEY

    @staticmethod
    def delete(key: str | None, task_id: str, dag_id: str, run_id: str, map_index: int | None = None) -> None:
        """Without a key, delete all of the task's values in that run."""
        indexes = None if map_index is None else (map_index,)
        query = XComQuery(dag_id=dag_id, run_id=run_id, key=key, task_ids=(task_id,), map_indexes=indexes)
        keys = [(dag_id, run_id, task_id, each.map_index, each.key) for each in server().pull_xcoms(query)]
        rows.change([RowChange("xcom", "delete", key) for key in keys])

    @staticmethod
    def clear(*, dag_id: str, task_id: str, run_id: str, map_index: int | None = None, session: object = None) -> None:
        XCom.delete(None, task_id, dag_id, run_id, map_index)

    @staticmethod
    def set(key: str, value: Any, *, dag_id: str, task_id: str, run_id: str, map_index: int = -1) -> None:
        ti = running_contexts[-1]["ti"] if running_contexts else None
        if ti is None or (ti.dag_id, ti.task_id, ti.run_id, ti.map_index) != (dag_id, task_id, run_id, map_index):
            raise Unsupported("In orch, XCom.set() stores only the running task's own values, like ti.xcom_push().")
        ti.xcom_push(key, value)

    @staticmethod
    def get_all(
        *, key: str, dag_id: str, task_id: str, run_id: str, include_prior_dates: bool = False
    ) -> list[Any] | None:
        """Return the values of all of a task's instances, or None if there are none."""
        query = XComQuery(
            dag_id=dag_id, run_id=run_id, key=key, task_ids=(task_id,), include_prior_dates=include_prior_dates
        )
        return pull_many(query, gaps=[]) or None

    @staticmethod
    def get_one(
        execution_date: datetime | None = None,
        key: str | None = None,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        if (run_id is None) == (execution_date is None):
            raise InvalidArguments("XCom.get_one() takes either run_id or execution_date.")
        runs = RunQuery(
            dag_ids=(dag_id,) if dag_id else None,
            run_ids=(run_id,) if run_id else None,
            logical_dates=(plain_utc(execution_date),) if execution_date and not include_prior_dates else None,
            until=plain_utc(execution_date) if execution_date else None,
            newest_first=True,
            limit=1 if dag_id else None,
        )
        for run in server().find_runs(runs):
            query = XComQuery(
                dag_id=run.dag_id,
                run_id=run.run_id,
                key=key,
                task_ids=(task_id,) if task_id else None,
                map_indexes=None if map_index is None else (map_index,),
                include_prior_dates=include_prior_dates,
                latest_only=True,
            )
            for record in server().pull_xcoms(query):
                return decode_xcom(record.value)
        return None

    @staticmethod
    def get_value(*, ti_key: Any, key: str | None = None, session: object = None) -> Any:
        """Return the value of the instance that `ti.key` names. Extra links are built with this."""
        return XCom.get_one(
            key=key, task_id=ti_key.task_id, dag_id=ti_key.dag_id, run_id=ti_key.run_id, map_index=ti_key.map_index
        )

    aset = staticmethod(functools.partial(in_thread, set))
    aget_all = staticmethod(functools.partial(in_thread, get_all))
    aget_one = staticmethod(functools.partial(in_thread, get_one))
    aget_value = staticmethod(functools.partial(in_thread, get_value))
