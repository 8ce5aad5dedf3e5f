"""Assets, their events, and the events that no run has consumed yet."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.spec import AssetRef
from orchestrator.store.api.paging import Condition, Found, Page, Row, equal, fetch
from orchestrator.store.schema import asset_delivery, asset_event, dag, dag_asset, dag_run, dag_version

event, delivery, run = asset_event.c, asset_delivery.c, dag_run.c


class Asset(NamedTuple):
    ref: AssetRef
    uses: list[Row]
    """Each has `dag_id`, `created_at`, and `task_id` unless the DAG is scheduled on the asset."""

    @property
    def uri(self) -> str:
        return self.ref.uri or self.ref.name


class EventFilter(NamedTuple):
    id: int | None = None
    asset: AssetRef | None = None
    dag_id: str | None = None
    run_id: str | None = None
    task_id: str | None = None
    map_index: int | None = None
    consumed_by: int | None = None


def known(tx: Connection) -> dict[str, Asset]:
    """By URI, those that an active DAG produces or waits for."""
    use = dag_asset.c
    query = sa.select(use.name, use.uri, use.dag_id, use.task_id, dag_version.c.created_at)
    query = query.select_from(dag_asset.join(dag).join(dag_version)).where(dag.c.is_active, ~use.is_alias)
    rows = tx.execute(query.order_by(use.dag_id, use.task_id)).all()
    uri_of = {row.name: row.uri for row in rows if row.name and row.uri}
    name_of = {uri: name for name, uri in uri_of.items()}
    found: dict[str, Asset] = {}
    for row in rows:
        asset = Asset(AssetRef(row.name or name_of.get(row.uri, ""), row.uri or uri_of.get(row.name, "")), [])
        found.setdefault(asset.uri, asset).uses.append(row)
    return found


def events(tx: Connection, chosen: EventFilter, page: Page) -> Found:
    query = sa.select(asset_event, run.dag_id, run.run_id).select_from(asset_event.outerjoin(dag_run))
    query = query.where(
        *equal(event.id, chosen.id),
        *_about(chosen.asset),
        *equal(run.dag_id, chosen.dag_id),
        *equal(run.run_id, chosen.run_id),
        *equal(event.source_task_id, chosen.task_id),
        *equal(event.source_map_index, chosen.map_index),
    )
    if chosen.consumed_by:
        query = query.where(event.id.in_(sa.select(delivery.event_id).where(delivery.run_pk == chosen.consumed_by)))
    sources = {"source_dag_id": run.dag_id, "source_run_id": run.run_id, "source_task_id": event.source_task_id}
    return fetch(tx, query, page, {"timestamp": event.id, "id": event.id, **sources})


def runs_started_by(tx: Connection, event_ids: Collection[int]) -> dict[int, list[Row]]:
    query = sa.select(delivery.event_id, dag_run).join(dag_run, run.id == delivery.run_pk)
    started = defaultdict(list)
    for row in tx.execute(query.where(delivery.event_id.in_(event_ids)).order_by(run.id)):
        started[row.event_id].append(row)
    return started


def queued(tx: Connection, dag_id: str | None, asset: AssetRef | None, before: datetime | None) -> Sequence[Row]:
    """One row for each DAG and asset, with the time of the oldest event."""
    pair = (delivery.dag_id, event.uri, event.name)
    query = sa.select(*pair, sa.func.min(event.created_at).label("created_at")).join_from(asset_delivery, asset_event)
    return tx.execute(query.where(*_is_queued(dag_id, asset, before)).group_by(*pair).order_by(*pair)).all()


def drop_queued(tx: Connection, dag_id: str | None, asset: AssetRef | None, before: datetime | None) -> set[str]:
    """Returns the DAGs that were waiting with them."""
    is_queued = _is_queued(dag_id, asset, before)
    waiting = set(tx.scalars(sa.select(delivery.dag_id).where(*is_queued).with_for_update()))
    tx.execute(sa.delete(asset_delivery).where(*is_queued, delivery.dag_id.in_(waiting)))
    return waiting


def _about(asset: AssetRef | None) -> list[Condition]:
    return [event.uri == asset.uri if asset.uri else event.name == asset.name] if asset else []


def _is_queued(dag_id: str | None, asset: AssetRef | None, before: datetime | None) -> list[Condition]:
    conditions = [delivery.run_pk.is_(None), *equal(delivery.dag_id, dag_id)]
    if of_event := [*_about(asset), *([event.created_at < before] if before else ())]:
        conditions.append(delivery.event_id.in_(sa.select(event.id).where(*of_event).correlate(None)))
    return conditions
