"""The session that DAG code gets. It reads the views, and its commit sends its writes to the server."""

import functools
import logging
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import sqlalchemy as sa
from msgspec.structs import replace
from sqlalchemy import orm

from orchestrator.compat.database import sessions, writes
from orchestrator.compat.database.connection import database, why_no_connection
from orchestrator.compat.database.models import RenderedTaskInstanceFields as Rendered
from orchestrator.compat.database.queryable import COLUMNS, model_of
from orchestrator.errors import AlreadyExists
from orchestrator.model.row_changes import RowChange, Verb, why_kept
from orchestrator.model.states import TaskState
from orchestrator.sdk import rows, scope

log = logging.getLogger("airflow.task")


class _Added(NamedTuple):
    """An object's fields are read at the commit, since they may be set after it was added."""

    thing: Any
    verb: Verb


class _Written(NamedTuple):
    rowcount: int

    def close(self) -> None:
        """SQLAlchemy closes the result of each bulk write."""


class Query(orm.Query[Any]):
    def from_self(self) -> Self:
        """SQLAlchemy 1 has this. Clean-up DAGs call it because MySQL cannot query the table that it deletes from."""
        return self


class Session(orm.Session):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._pending: dict[int, list[RowChange] | _Added] = {}
        """These stand in the order of the calls, each under the id of its list or its object."""
        self._watched: dict[int, Any] = {}

    def get_bind(self, *args: Any, **kwargs: Any) -> Any:
        """A session without a connection can still write, so it is refused only when it reads."""
        return super().get_bind(*args, **kwargs) if self.bind else database().engine

    def execute(self, statement: Any, params: Any = None, **options: Any) -> Any:
        statement = sa.text(statement) if isinstance(statement, str) else statement  # As in SQLAlchemy 1.
        if (write := writes.write_in(statement, params)) is None:
            if not self.dirty and not self._pending:  # A row that is loaded again shows what is stored by now.
                options["execution_options"] = {"populate_existing": True, **options.get("execution_options", {})}
            return super().execute(statement, params, **options)
        if write.verb == "delete" and _is_kept(write.table):
            return _Written(0)
        self._queue(changes := write.changes(self, params))
        return _Written(len(changes))

    def get(self, entity: Any, *args: Any, **kwargs: Any) -> Any:
        return super().get(model_of(entity) if entity in COLUMNS else entity, *args, **kwargs)

    def add(self, instance: object, _warn: bool = True) -> None:
        self._keep(instance, "insert")

    def add_all(self, instances: Iterable[object], *ignored: Any, **options: Any) -> None:
        for instance in instances:
            self.add(instance)

    bulk_save_objects = add_all  # type: ignore[assignment]

    def merge(self, instance: Any, **options: Any) -> Any:
        self._keep(instance, "merge")
        return instance

    def delete(self, instance: object) -> None:
        change = writes.deletion_of(instance)
        self._pending.pop(id(instance), None)
        self._watched.pop(id(instance), None)
        if not _is_kept(change.table):
            self._queue([change])

    def watch(self, found: Iterable[object]) -> None:
        """The commit stores what has been set on these objects of the SDK, as it does for the rows of a query."""
        self._watched |= {id(each): each for each in found}

    def refresh(self, instance: Any, *args: Any, **kwargs: Any) -> None:
        if hasattr(instance, "__table__"):
            super().refresh(instance, *args, **kwargs)
        elif hasattr(instance, "refresh_from_db"):
            instance.refresh_from_db()

    def flush(self, objects: Any = None) -> None:
        """A changed row is noted, and then passes for unchanged, so that SQLAlchemy has nothing to write."""
        for row in self.dirty:
            self._queue(_settled(row, "update"))
        super().flush()

    def commit(self) -> None:
        self.flush()
        watched = {key: _Added(each, "merge") for key, each in self._watched.items()}
        pending, self._pending = (self._pending | watched).values(), {}
        changes: list[RowChange] = []
        try:
            for each in pending:
                if isinstance(each, list):
                    changes += each
                elif sessions.store_for_test and writes.is_new_history(each.thing):
                    rows.change(changes)
                    changes = []
                    sessions.store_for_test(each.thing)
                else:
                    changes += _settled(*each)
            rows.change(changes)
        except AlreadyExists as error:
            raise sa.exc.IntegrityError(None, None, error) from None
        for each in pending:
            if isinstance(each, _Added):
                each.thing.is_stored = True
        super().commit()

    def rollback(self) -> None:
        self._pending, self._watched = {}, {}
        super().rollback()

    def close(self) -> None:
        self._pending, self._watched = {}, {}
        super().close()

    def _queue(self, changes: list[RowChange]) -> None:
        self._pending[id(changes)] = changes

    def _keep(self, thing: object, verb: Verb) -> None:
        if isinstance(thing, Rendered) and Rendered.are_being_replaced():
            return
        if not sessions.store_for_test:
            list(writes.changes_to(thing, verb))  # A refusal should point at the line that adds the row.
        self._pending.setdefault(id(thing), _Added(thing, verb))


def _is_kept(table: str) -> bool:
    is_replaced = table == Rendered.__table__.name and Rendered.are_being_replaced()
    if (reason := why_kept(table)) and not is_replaced:
        log.warning("%s", reason)
    return bool(reason)


def _settled(thing: Any, verb: Verb) -> list[RowChange]:
    """Return the changes to an object, which from now on counts as unchanged."""
    changes = list(writes.changes_to(thing, verb))
    if hasattr(thing, "__table__"):
        for each in sa.inspect(thing).attrs:
            if each.history.has_changes():
                orm.attributes.set_committed_value(thing, each.key, each.value)
    elif writes.is_stored_instance_or_run(thing):
        thing.record = replace(thing.record, state=thing.state or TaskState.NONE, note=thing.note)
    return changes


def _commit_leftovers() -> None:
    """Airflow 2 shares `settings.Session()` with the task, and commits it with the task's result."""
    if registry().registry.has():
        registry().commit()


@functools.cache
def registry() -> orm.scoped_session[Session]:
    scope.before_success[__name__] = _commit_leftovers
    scope.after_try[__name__] = lambda: registry().remove()  # What a failed try has left must not be committed later.
    options: dict[str, Any] = {"expire_on_commit": False, "autoflush": False}
    engine = None if why_no_connection() else database().engine
    return orm.scoped_session(orm.sessionmaker(engine, class_=Session, query_cls=Query, **options))


os.register_at_fork(after_in_child=registry.cache_clear)
