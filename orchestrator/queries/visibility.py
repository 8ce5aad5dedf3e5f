"""Which rows a person with roles in some teams may see.

Each select of theirs gets a WITH clause in which every table that it reads is shadowed, under its own name, by the rows
that they may see. So no query has to remember to narrow itself, and a table for which there is no rule is refused.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from orchestrator.errors import NotAllowed
from orchestrator.model.roles import Rights, Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.store.schema import metadata

Condition = sa.ColumnElement[bool]
Columns = Any

_OPEN = {"leader", "worker", "holdup", "key_check"}
"""These tables say how the installation is doing, and hold nothing of a team's."""
_SECRETS = {"variable", "connection"}
_SHAREABLE = {*_SECRETS, "pool"}
_OWNERS = {"dag_id": ("dag", "dag_id"), "run_pk": ("dag_run", "id"), "instance_pk": ("task_instance", "id")}
"""A row with one of these columns is seen by those who see the row that it names."""


def narrow(tx: sa.Connection, rights: Rights) -> None:
    """From now on the connection shows only what these rights cover, and refuses whatever is no select."""
    rules = _rules(rights, tx.dialect.default_schema_name)

    @sa.event.listens_for(tx, "before_execute", retval=True)
    def shadow(_: sa.Connection, statement: Any, several: Any, parameters: Any, __: Any) -> tuple[Any, Any, Any]:
        if not isinstance(statement, sa.Select | sa.CompoundSelect):
            raise NotAllowed("This needs a role in all teams.")
        shadows = (rules.shadow(name) for name in _tables_in(statement))
        return statement.add_cte(*(each for each in shadows if each is not None)), several, parameters


def seen_dags(rights: Rights, among: Sequence[str] | None = None) -> sa.Select[tuple[str]]:
    """The ids of the DAGs that these rights cover, for a connection that is not narrowed."""
    select = _rules(rights, None).dag_ids.correlate(None)
    return select if among is None else select.where(select.selected_columns.dag_id.in_(among))


def _tables_in(statement: sa.ClauseElement) -> list[str]:
    parts = (getattr(part, "table", part) for part in visitors.iterate(statement))
    sources = (part.element if isinstance(part, sa.Alias) else part for part in parts)
    return sorted({source.name for source in sources if isinstance(source, sa.TableClause)})


class _Rules:
    def __init__(self, rights: Rights, schema: str | None) -> None:
        self._rights, self._schema = rights, schema
        self._teams = rights.teams_with(Role.VIEWER)
        self.shadow = functools.cache(self._shadow)

    @functools.cached_property
    def dag_ids(self) -> sa.Select[tuple[str]]:
        """They are those for which `_of_dag` holds, found by the teams and not by a look at every DAG."""
        tables = (self._stored(name).c for name in ("dag", "dag_grant"))
        return (
            sa.union_all(*(sa.select(each.dag_id).where(each.team.in_(self._teams)) for each in tables))
            .subquery()
            .select()
        )

    def _shadow(self, name: str) -> sa.CTE | None:
        rows = self._stored(name)
        if (is_seen := self._rule(name, rows.c)) is None:
            return None
        # A database that builds the shadow first, and does not merge it into the query, uses none of its indexes.
        shadow = sa.select(sa.literal_column("*")).select_from(rows).where(is_seen).cte(name)
        for dialect in ("sqlite", "postgresql"):
            shadow = shadow.prefix_with("NOT MATERIALIZED", dialect=dialect)
        return shadow

    def _rule(self, name: str, row: Columns) -> Condition | None:
        """None stands for every row."""
        least = Role.OPERATOR if name in _SECRETS else Role.ADMIN if name == "audit_log" else Role.VIEWER
        if name in _OPEN or self._rights.role.covers(least):
            return None
        if name in _SHAREABLE and "team" in row:
            teams = self._rights.teams_with(least)
            return sa.and_(row.team.in_([*teams, NO_TEAM] if teams else []))
        if own_rule := getattr(self, f"_of_{name}", None):
            return sa.and_(own_rule(row))
        for column, (owner, key) in _OWNERS.items():
            if column in row:
                return self._seen(owner, lambda other: other[key] == row[column])  # noqa: B023
        if "team" in row:
            return sa.and_(row.team.in_(self._teams))
        raise NotAllowed(f"Reading {name} needs a role in all teams.")

    def _of_dag(self, row: Columns) -> Condition:
        grant = self._stored("dag_grant").c
        is_granted = sa.exists().where(grant.dag_id == row.dag_id, grant.team.in_(self._teams))
        return sa.or_(row.team.in_(self._teams), is_granted.correlate_except(grant.dag_id.table))

    def _of_dag_file(self, row: Columns) -> Condition:
        has_seen_dag = self._seen("dag", lambda dag: (dag.team == row.team) & (dag.file == row.path))
        return sa.or_(row.team.in_(self._teams), has_seen_dag)

    def _of_backfill_departure(self, row: Columns) -> Condition:
        return self._seen("backfill", lambda backfill: backfill.id == row.backfill_id)

    def _of_source(self, row: Columns) -> Condition:
        return self._seen("dag_version", lambda version: version.source_hash == row.hash)

    def _of_audit_log(self, row: Columns) -> Condition:
        """An entry with both a DAG and a team is of a deleted DAG, whose id another team may have taken since."""
        of_dag = self._seen("dag", lambda dag: (dag.dag_id == row.dag_id) & row.team.in_([NO_TEAM, dag.team]))
        return sa.or_(of_dag, row.team.in_(self._rights.teams_with(Role.ADMIN)))

    def _of_alert(self, row: Columns) -> Condition:
        of_no_dag = row.dag_id.is_(None) & row.team.in_(self._teams)
        return sa.or_(of_no_dag, self._seen("dag", lambda dag: dag.dag_id == row.dag_id))

    def _of_asset_event(self, row: Columns) -> Condition:
        """Any DAG can name any asset, so naming one shows none of the events that other teams' tasks have sent."""
        return sa.or_(
            self._seen("dag_run", lambda run: run.id == row.source_run_pk),
            self._seen("asset_delivery", lambda delivery: delivery.event_id == row.id),
            row.source_task_id.is_(None) & self._is_used(row),
        )

    def _of_asset_state(self, row: Columns) -> Condition:
        is_from_outside = row.dag_id.is_(None) & self._is_used(row)
        return sa.or_(is_from_outside, self._seen("dag", lambda dag: dag.dag_id == row.dag_id))

    def _is_used(self, asset: Columns) -> Condition:
        return self._seen(
            "dag_asset", lambda use: sa.or_(use.name == asset.name, (use.uri != "") & (use.uri == asset.uri))
        )

    def _seen(self, name: str, is_meant: Callable[[Columns], Condition]) -> Condition:
        """Whether the table has a row that is meant, and may be seen."""
        rows = self._stored(name)
        is_seen = self._rule(name, rows.c)
        return sa.exists().where(is_meant(rows.c), sa.true() if is_seen is None else is_seen).correlate_except(rows)

    def _stored(self, name: str) -> sa.FromClause:
        """With its schema, the name means the table and not its shadow."""
        columns = (sa.column(column.name, column.type) for column in metadata.tables[name].c)
        return sa.table(name, *columns, schema=self._schema).alias()


_rules = functools.lru_cache(maxsize=256)(_Rules)
