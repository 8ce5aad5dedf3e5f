"""Pools."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from orchestrator.actions import pools as actions
from orchestrator.model import limits
from orchestrator.model.states import TaskState
from orchestrator.queries import pools
from orchestrator.web.access import principal
from orchestrator.web.api.owners import MaskedOfTeam, OfTeam, if_any
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Ordered, Shown, Text, keep_name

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
    team_name: str | UnsetType = UNSET


ORDERS = tuple(name for name in Pool.__struct_fields__ if name != "team_name")


class PoolCollection(Listing, kw_only=True):
    pools: Sequence[Pool]


class PoolPatch(OfTeam, kw_only=True):
    name: Id | UnsetType = UNSET
    slots: int | UnsetType = UNSET
    description: Text | UnsetType | None = UNSET
    include_deferred: bool | UnsetType = UNSET


class NewPool(PoolPatch, kw_only=True):
    name: Id
    slots: int


@api.route("GET", "/pools", "viewer")
def get_pools(query: Ordered) -> PoolCollection:
    place = query.page._replace(order_by=query.order_by and query.order_by.replace("id", "name"))
    return PoolCollection.of_page(place.of(every_pool(), ORDERS))


@api.route("POST", "/pools", "operator")
def post_pool(body: NewPool) -> Pool:
    pool = limits.Pool(**MaskedOfTeam().changes(body), team=body.new_owner)
    actions.set_pool(principal(), pool, overwrite=False)
    return get(pool.name, pool.team)


@api.route("GET", "/pools/{pool_name}", "viewer")
def get_pool(pool_name: str, query: OfTeam) -> Pool:
    return get(pool_name, query.owner("pool", pool_name))


@api.route("PATCH", "/pools/{pool_name}", "operator")
def patch_pool(pool_name: str, query: MaskedOfTeam, body: PoolPatch) -> Pool:
    change(pool_name, team := query.owner("pool", pool_name, body), query.changes(body))
    return get(pool_name, team)


@api.route("DELETE", "/pools/{pool_name}", "operator")
def delete_pool(pool_name: str, query: OfTeam) -> None:
    actions.delete_pool(principal(), pool_name, query.owner("pool", pool_name))


def get(name: str, team: str) -> Pool:
    return _shown(*pools.use(principal(), name, team))


def change(name: str, team: str, changes: dict[str, Any]) -> None:
    keep_name("name", name, changes)
    actions.change_pool(principal(), name, team, lambda stored: replace(stored, **changes))


def every_pool() -> list[Pool]:
    return [_shown(use) for use in pools.use(principal())]


def _shown(use: pools.PoolUse) -> Pool:
    by_state = {
        f"{state}_slots": use.slots[TaskState(state)] for state in ("running", "queued", "scheduled", "deferred")
    }
    return Pool.of(
        use.pool, occupied_slots=use.occupied, open_slots=use.free, team_name=if_any(use.pool.team), **by_state
    )
