"""Saying from outside that an asset has been updated, and taking back updates that no run has consumed."""

from datetime import datetime

from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.errors import NotFound, UserError
from orchestrator.model.records import AssetUpdate
from orchestrator.store import assets, audit, inbox
from orchestrator.store.api.assets import Asset, drop_queued, known
from orchestrator.store.database import Database

MAX_EXTRA_BYTES = 2**20


def find_asset(tx: Connection, uri: str) -> Asset:
    every = known(tx)
    if uri not in every:
        raise NotFound("dataset", uri, every)
    return every[uri]


def publish(db: Database, uri: str, extra: str, actor: str) -> int:
    """`extra` is encoded by `model.values`. Returns the event's id."""
    if len(extra) > MAX_EXTRA_BYTES:
        raise UserError(f"The extra has {len(extra):,} bytes, and the limit is {MAX_EXTRA_BYTES >> 20} MB.")
    with db.write() as tx:
        event_id = assets.publish(tx, AssetUpdate(asset=find_asset(tx, uri).ref, extra=extra), utcnow())
        audit.record(tx, actor, "asset.publish", detail=uri)
    return event_id


def drop_queued_events(db: Database, dag_id: str | None, uri: str | None, before: datetime | None, actor: str) -> None:
    with db.write() as tx:
        dag_ids = drop_queued(tx, dag_id, find_asset(tx, uri).ref if uri else None, before)
        if not dag_ids:
            raise NotFound("queued event for", uri or dag_id or "")
        inbox.post(tx, "dag", dag_ids)
        for each in dag_ids:
            audit.record(tx, actor, "asset.drop_queued", each, uri)
