"""`ti.xcom_push` and `ti.xcom_pull`."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeVar

from orchestrator.model.protocol import XComQuery
from orchestrator.model.records import InstanceRecord
from orchestrator.sdk import xcom
from orchestrator.sdk.arguments import as_list
from orchestrator.sdk.exceptions import AirflowException, InvalidArguments
from orchestrator.sdk.rpc import in_thread, server
from orchestrator.sdk.scope import running_contexts
from orchestrator.sdk.xcom_backend import encode_xcom

T = TypeVar("T")
MAX_KEY_LENGTH = 512


class InstanceXComs:
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    record: InstanceRecord
    dag_run: Any
    task: Any

    is_current = False
    """This is true where the instance's try or callbacks run, so the server knows whom a push comes from."""
    has_pushed_result = False
    test_mode = False

    def xcom_push(self, key: str, value: Any, execution_date: datetime | None = None, session: object = None) -> None:
        if not self.is_current:
            raise AirflowException(f"Only the task {self.task_id!r} itself can push its XComs.")
        server().push_xcom(check_xcom_key(key), self.encoded_xcom(key, value))
        self.has_pushed_result |= key == xcom.XCOM_RETURN_KEY

    def encoded_xcom(self, key: str, value: Any) -> str:
        """`orch tasks test` stores nothing, so it must not overwrite a real try's value in an XCom backend."""
        whole = list(value) if isinstance(value, xcom.LazySequence) else value
        return encode_xcom(whole, key, None if self.test_mode else self.record)

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = xcom.XCOM_RETURN_KEY,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        """Return one task's value, or a list if several tasks or map indexes are named, or the task is mapped."""
        dag = self.dag_run.dag
        asker = dag or (running_contexts[-1]["dag"] if running_contexts else None)
        is_dialect_3 = asker is not None and asker.dialect == 3
        if task_ids is None and is_dialect_3:
            task_ids = self.task_id
            if dag is None and map_indexes is None:  # It is an event's source, which stands for one instance.
                map_indexes = self.map_index
        if dag and dag.subdag_prefixes and (subdag := dag_id or self.task.subdag_id) in dag.subdag_prefixes:
            moved = [dag.moved_id(name, subdag) for name in as_list(task_ids)]
            dag_id, task_ids = None, moved[0] if isinstance(task_ids, str) else moved or None
        query = XComQuery(
            dag_id=dag_id or self.dag_id,
            run_id=run_id or self.run_id,
            key=key,
            task_ids=_one_or_several(task_ids, str),
            map_indexes=_one_or_several(map_indexes, int),
            include_prior_dates=include_prior_dates,
        )
        if not isinstance(task_ids, str | None) or not isinstance(map_indexes, int | None):
            return xcom.pull_many(query, gaps=[default] if is_dialect_3 else [])
        source = dag.task_dict.get(task_ids) if dag and task_ids else None
        whole = XComQuery(dag_id=self.dag_id, run_id=self.run_id, key=xcom.XCOM_RETURN_KEY, task_ids=query.task_ids)
        if self.is_current and source and source.get_needs_expansion() and query == whole:
            return xcom.InstanceValues(source.task_id) or default
        return xcom.pull_one(query, default)

    async def axcom_push(self, key: str, value: Any) -> None:
        await in_thread(self.xcom_push, key, value)

    async def axcom_pull(self, *args: Any, **kwargs: Any) -> Any:
        def pull() -> Any:
            value = self.xcom_pull(*args, **kwargs)
            return list(value) if isinstance(value, xcom.LazySequence) else value

        return await in_thread(pull)


def check_xcom_key(key: object) -> str:
    if not isinstance(key, str) or not 0 < len(key) <= MAX_KEY_LENGTH or "\0" in key:
        raise InvalidArguments(f"An XCom key is a string of 1 to {MAX_KEY_LENGTH} characters, not {key!r:.80}.")
    return key


def _one_or_several(given: Any, kind: type[T]) -> tuple[T, ...] | None:
    return None if given is None else (given,) if isinstance(given, kind) else tuple(given)
