"""Setting, deleting, importing and exporting pools."""

import re
from typing import Any

from orchestrator.actions import documents
from orchestrator.actions.documents import Format, Imported
from orchestrator.config import BOOLEANS
from orchestrator.errors import NotFound, UserError, did_you_mean
from orchestrator.model.limits import UNLIMITED, Pool
from orchestrator.model.spec import DEFAULT_POOL
from orchestrator.store import audit
from orchestrator.store.database import Database
from orchestrator.store.named import pools

MAX_SLOTS = 2**31 - 1
_FIELDS = ("slots", "description", "include_deferred")


def get_pool(db: Database, name: str) -> Pool:
    with db.read() as tx:
        known = pools.load(tx)
    if name not in known:
        raise NotFound("pool", name, known)
    return known[name]


def set_pool(db: Database, pool: Pool, actor: str) -> None:
    _check(pool)
    with db.write() as tx:
        pools.put_all(tx, [pool])
        audit.record(tx, actor, "pool.set", detail=f"{pool.name}: {pool.slots} slots")


def delete_pool(db: Database, name: str, actor: str) -> None:
    if name == DEFAULT_POOL:
        raise UserError(f"{DEFAULT_POOL} cannot be deleted, because every task that names no pool runs in it.")
    with db.write() as tx:
        if not pools.delete(tx, name):
            raise NotFound("pool", name, pools.load(tx))
        audit.record(tx, actor, "pool.delete", detail=name)


def export_pools(db: Database) -> dict[str, Any]:
    with db.read() as tx:
        return {name: {field: getattr(pool, field) for field in _FIELDS} for name, pool in pools.load(tx).items()}


def import_pools(db: Database, data: bytes, form: Format, actor: str) -> Imported:
    """All of the file, or nothing."""
    found = {name: _check(_pool(name, written)) for name, written in documents.read(data, form).items()}
    with db.write() as tx:
        pools.put_all(tx, list(found.values()))
        audit.record(tx, actor, "pool.import", detail=", ".join(found))
    return Imported(list(found), [])


def _pool(name: str, written: Any) -> Pool:
    if not isinstance(written, dict):
        raise UserError(f'Pool {name!r} must be an object such as {{"slots": 4, "description": "..."}}.')
    fields = {str(key).strip().lower(): documents.as_text(value) for key, value in written.items() if value is not None}
    for field in fields.keys() - _FIELDS:
        raise UserError(f"Pool {name!r} has an unknown field {field!r}.{did_you_mean(field, _FIELDS)}")
    slots = re.fullmatch(r"\s*([+-]?\d{1,12})(\.0)?\s*", fields.get("slots", ""))
    if not slots:
        raise UserError(f"Pool {name!r} needs a whole number of slots, not {fields.get('slots', '')!r}.")
    include_deferred = BOOLEANS.get(fields.get("include_deferred", "").strip().lower() or "false")
    if include_deferred is None:
        raise UserError(f"include_deferred of pool {name!r} must be true or false.")
    return Pool(name, int(slots[1]), include_deferred, fields.get("description"))


def _check(pool: Pool) -> Pool:
    if not UNLIMITED <= pool.slots <= MAX_SLOTS:
        raise UserError(
            f"Pool {pool.name!r} cannot have {pool.slots} slots: give 0 to {MAX_SLOTS}, or -1 for no limit."
        )
    return pool
