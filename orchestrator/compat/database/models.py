"""The ORM classes of Airflow's tables. A row has its columns, and the methods of the class that authors know."""

import functools
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm

from orchestrator.compat.database import actions
from orchestrator.compat.database.columns import String, Time
from orchestrator.compat.database.sessions import Session, create_session
from orchestrator.compat.database.views import FROM_THE_SPEC, VIEWS
from orchestrator.compat.rare_exceptions import PoolNotFound
from orchestrator.model.records import ConnectionRecord
from orchestrator.model.row_changes import RowChange
from orchestrator.model.spec import DEFAULT_POOL
from orchestrator.sdk import connection, instances, masking, rows, variable
from orchestrator.sdk.arguments import as_list
from orchestrator.sdk.exceptions import Unsupported
from orchestrator.sdk.scope import running_contexts

_INSTANCE_KEY = "dag_id run_id task_id map_index"


class Base(orm.DeclarativeBase):
    def __repr__(self) -> str:
        key = sa.inspect(self).identity or ()
        return f"<{type(self).__name__}: {' '.join(map(str, key))}>"


def _table(name: str, key: str, *constraints: Any) -> sa.Table:
    made = [sa.Column(column.name, column.type) for column in VIEWS[name]("sqlite").selected_columns]
    return sa.Table(name, Base.metadata, *made, sa.PrimaryKeyConstraint(*key.split()), *constraints)


def _of_a_run() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["dag_id", "run_id"], ["dag_run.dag_id", "dag_run.run_id"])


def _absent(name: str, words: str, times: str) -> sa.Table:
    """A DAG file may name the columns. A query is refused."""
    kinds: dict[str, Any] = dict.fromkeys(words.split(), String) | dict.fromkeys(times.split(), Time)
    made: list[sa.Column[Any]] = [sa.Column(column, kind) for column, kind in kinds.items()]
    return sa.Table(name, Base.metadata, *made, sa.PrimaryKeyConstraint("dag_id"))


class _Proxy:
    """What is not a column comes from the object that a task would get for the same thing."""

    def _find_target(self) -> Any:
        raise NotImplementedError

    @functools.cached_property
    def _target(self) -> Any:
        return self._find_target()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._target, name)


class DagRun(_Proxy, Base):
    __table__ = _table("dag_run", "id")
    task_instances = orm.relationship("TaskInstance", viewonly=True)

    def _find_target(self) -> Any:
        return next(iter(instances.DagRun.find(self.dag_id, self.run_id)), None)


class TaskInstance(_Proxy, Base):
    __table__ = _table("task_instance", _INSTANCE_KEY, _of_a_run())
    __mapper_args__ = {"properties": {}}
    for _name in FROM_THE_SPEC:
        __mapper_args__["properties"][_name] = orm.deferred(__table__.c[_name], group="spec")
    _try_number = orm.synonym("try_number")
    dag_run = orm.relationship(DagRun, viewonly=True)

    def _find_target(self) -> Any:
        for run in instances.DagRun.find(self.dag_id, self.run_id):
            return run.get_task_instance(self.task_id, map_index=self.map_index)
        return None


class XCom(Base):
    __table__ = _table("xcom", f"{_INSTANCE_KEY} key", _of_a_run())
    dag_run = orm.relationship(DagRun, viewonly=True)

    @classmethod
    def get_many(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: str | Iterable[str] | None = None,
        dag_ids: str | Iterable[str] | None = None,
        map_indexes: int | Iterable[int] | None = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: Any = None,
        *,
        run_id: str | None = None,
    ) -> Any:
        """Return a query for the XComs that match, newest first."""
        own, runs = cls.__table__.c, DagRun.__table__.c
        wanted = {own.key: key, own.task_id: task_ids, own.dag_id: dag_ids, own.map_index: map_indexes}
        query = (session or Session()).query(cls)
        query = query.filter(*(column.in_(as_list(given)) for column, given in wanted.items() if given is not None))
        if not include_prior_dates:
            query = query.filter(own.run_id == run_id if run_id else own.execution_date == execution_date)
        else:
            of_run = sa.select(runs.execution_date).where(runs.run_id == run_id, runs.dag_id == own.dag_id)
            query = query.filter(own.execution_date <= (of_run.scalar_subquery() if run_id else execution_date))
        return query.order_by(own.execution_date.desc(), own.timestamp.desc()).limit(limit)

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        return result.value


class Connection(_Proxy, Base):
    __table__ = _table("connection", "conn_id")

    @property
    def _target(self) -> Any:
        """It is built each time, since the row's fields may have been set."""
        return connection.Connection(**{name: getattr(self, name) for name in ConnectionRecord.__struct_fields__})

    def set_password(self, value: str | None) -> None:
        masking.hide(value or "")
        self.password = value

    def set_extra(self, value: str | None) -> None:
        self.extra = value


class Variable(Base):
    __table__ = _table("variable", "key")

    @orm.reconstructor
    def _hide(self: Any) -> None:
        variable.hide_secrets(self.key, self.val)

    def get_val(self: Any) -> str:
        return str(self.val)

    def set_val(self: Any, value: str) -> None:
        self.val = value
        self._hide()


class DagTag(Base):
    __table__ = _table("dag_tag", "dag_id name", sa.ForeignKeyConstraint(["dag_id"], ["dag.dag_id"]))


class DagModel(Base):
    __table__ = _table("dag", "dag_id")
    tags = orm.relationship(DagTag, viewonly=True)

    @classmethod
    def get_dagmodel(cls, dag_id: str, session: Any = None) -> Any:
        with create_session() as own:
            return (session or own).get(cls, dag_id, options=[orm.selectinload(cls.tags)])

    get_current = get_dagmodel

    def set_is_paused(self: Any, is_paused: bool, including_subdags: bool = True, session: object = None) -> None:
        rows.change([RowChange("dag", "update", (self.dag_id,), {"is_paused": bool(is_paused)})])
        orm.attributes.set_committed_value(self, "is_paused", bool(is_paused))

    def get_is_paused(self: Any, session: object = None) -> bool:
        return bool(self.is_paused)

    def get_last_dagrun(self: Any, session: object = None, include_externally_triggered: bool = False) -> Any:
        return actions.get_last_dagrun(self.dag_id, session, include_externally_triggered)


class Pool(Base):
    __table__ = _table("slot_pool", "pool")
    DEFAULT_POOL_NAME = DEFAULT_POOL

    @classmethod
    def create_or_update_pool(
        cls,
        name: str,
        slots: int,
        description: str | None = None,
        include_deferred: bool = False,
        session: object = None,
    ) -> Any:
        values = {"slots": slots, "description": description, "include_deferred": include_deferred}
        rows.change([RowChange("slot_pool", "merge", (name,), values)])
        return cls.get_pool(name)

    @classmethod
    def delete_pool(cls, name: str, session: object = None) -> Any:
        if (pool := cls.get_pool(name)) is None:
            raise PoolNotFound(f"There is no pool {name!r}.")
        rows.change([RowChange("slot_pool", "delete", (name,))])
        return pool

    @classmethod
    def get_pools(cls, session: object = None) -> Any:
        with create_session() as own:
            return own.query(cls).all()

    @classmethod
    def get_pool(cls, pool_name: str, session: object = None) -> Any:
        with create_session() as own:
            return own.get(cls, pool_name)


class TaskFail(Base):
    __table__ = _table("task_fail", f"{_INSTANCE_KEY} try_number", _of_a_run())


class RenderedTaskInstanceFields(Base):
    __table__ = _table("rendered_task_instance_fields", _INSTANCE_KEY, _of_a_run())

    def __init__(self, ti: Any, render_templates: bool = True, rendered_fields: object = None) -> None:
        """A task makes such a row to show what it has put into its fields. Its try then stores them as it ends."""
        if rendered_fields is not None:
            raise Unsupported("orch stores rendered fields only as a running task has them.")
        super().__init__(**{name: getattr(ti, name) for name in _INSTANCE_KEY.split()})
        if getattr(ti, "is_current", False):
            ti.task.overwrite_rtif_after_execution = True
        else:  # A test makes one to read the fields.
            task = ti.render_templates() if render_templates else ti.task
            self.rendered_fields = {name: getattr(task, name) for name in task.template_fields}

    def write(self, session: object = None) -> None:
        if self.rendered_fields is not None:
            raise Unsupported("orch stores rendered fields only for the task that is running.")

    @staticmethod
    def are_being_replaced() -> bool:
        return bool(running_contexts and running_contexts[-1]["task"].overwrite_rtif_after_execution)


class ParseImportError(Base):
    __table__ = _table("import_error", "filename")


class Log(Base):
    __table__ = _table("log", "id")


class Job(Base):
    __table__ = _table("job", "id")


class SlaMiss(Base):
    __table__ = _absent("sla_miss", "dag_id task_id description", "execution_date timestamp")


class TaskReschedule(Base):
    __table__ = _absent("task_reschedule", _INSTANCE_KEY, "execution_date start_date end_date reschedule_date")


class SerializedDagModel(Base):
    __table__ = _absent("serialized_dag", "dag_id fileloc dag_hash data _data", "last_updated")
