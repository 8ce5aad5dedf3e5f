"""Pools."""

from collections import Counter

from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, replace

from orchestrator.actions import pools as actions
from orchestrator.errors import AlreadyExists
from orchestrator.model import limits
from orchestrator.model.states import LIVE, TaskState
from orchestrator.store.api import vitals
from orchestrator.store.api.paging import sort_and_cut
from orchestrator.store.named import pools
from orchestrator.web.access import actor, current_db
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Id, Listing, Masked, Ordered, Shown, Text, keep_name

api = Api("Pool")


class Pool(Shown, kw_only=True):
    """With no limit, `slots` and `open_slots` are -1."""

    name: str
    slots: int
    description: str | None
    include_deferred: bool
    occupied_slots: int
    open_slots: int
    running_slots: int
    queued_slots: int
    scheduled_slots: int
    deferred_slots: int


class PoolCollection(Listing, kw_only=True):
    pools: list[Pool]


class PoolPatch(Given, kw_only=True):
    name: Id | UnsetType = UNSET
    slots: int | UnsetType = UNSET
    description: Text | UnsetType | None = UNSET
    include_deferred: bool | UnsetType = UNSET


class NewPool(PoolPatch, kw_only=True):
    name: Id
    slots: int


@api.route("GET", "/pools", "viewer")
def get_pools(query: Ordered) -> PoolCollection:
    found = every_pool()
    page = query.page._replace(order_by=query.order_by and query.order_by.replace("id", "name"))
    return PoolCollection(pools=list(sort_and_cut(found, page, Pool.__struct_fields__)), total_entries=len(found))


@api.route("POST", "/pools", "operator")
def post_pool(body: NewPool) -> Pool:
    with current_db().read() as tx:
        if body.name in pools.load(tx):
            raise AlreadyExists(f"There is already a pool {body.name!r}.")
    actions.set_pool(current_db(), limits.Pool(**Masked().changes(body)), actor())
    return get_pool(body.name)


@api.route("GET", "/pools/{pool_name}", "viewer")
def get_pool(pool_name: str) -> Pool:
    pool = actions.get_pool(current_db(), pool_name)
    with current_db().read() as tx:
        return _shown(pool, vitals.pool_slots(tx)[pool_name])


@api.route("PATCH", "/pools/{pool_name}", "operator")
def patch_pool(pool_name: str, query: Masked, body: PoolPatch) -> Pool:
    changes = query.changes(body)
    keep_name("name", pool_name, changes)
    actions.set_pool(current_db(), replace(actions.get_pool(current_db(), pool_name), **changes), actor())
    return get_pool(pool_name)


@api.route("DELETE", "/pools/{pool_name}", "operator")
def delete_pool(pool_name: str) -> None:
    actions.delete_pool(current_db(), pool_name, actor())


def every_pool() -> list[Pool]:
    with current_db().read() as tx:
        slots = vitals.pool_slots(tx)
        return [_shown(pool, slots[name]) for name, pool in pools.load(tx).items()]


def _shown(pool: limits.Pool, slots: Counter[TaskState]) -> Pool:
    running, queued, deferred = sum(slots[state] for state in LIVE), slots[TaskState.QUEUED], slots[TaskState.DEFERRED]
    occupied = running + queued + (deferred if pool.include_deferred else 0)
    return Pool(
        **asdict(pool),
        occupied_slots=occupied,
        open_slots=pool.slots if pool.slots == limits.UNLIMITED else max(0, pool.slots - occupied),
        running_slots=running,
        queued_slots=queued,
        scheduled_slots=slots[TaskState.SCHEDULED],
        deferred_slots=deferred,
    )
