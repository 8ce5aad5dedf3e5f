"""Pools."""

from collections.abc import Container, Sequence
from typing import ClassVar

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from orchestrator.actions import pools as actions
from orchestrator.model import limits
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import pools
from orchestrator.web.access import principal
from orchestrator.web.api import pools as v1
from orchestrator.web.api.owners import MaskedOfTeam, OfTeam, TeamName
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Masked, Text, keep_name
from orchestrator.web.api.v2.bulk import Bulk, BulkAnswer
from orchestrator.web.api.v2.owned import Owned
from orchestrator.web.api.v2.shapes import Sorted, filters

api = Api("Pool")


class Pool(v1.Pool, kw_only=True):
    """With no limit, `slots` and `open_slots` are -1."""

    team_name: str | None = None  # type: ignore[assignment]


class PoolCollection(Listing, kw_only=True):
    pools: Sequence[Pool]


@filters(patterns="pool_name", exact="team_name")
class PoolQuery(Sorted, kw_only=True):
    called: ClassVar = dict.fromkeys(("id", "pool", "pool_name"), "name") | {"team_name": "team_name"}
    team_name: TeamName | None = None


class PoolPatch(OfTeam, kw_only=True):
    pool: Id | UnsetType | None = UNSET
    slots: int | UnsetType | None = UNSET
    description: Text | UnsetType | None = UNSET
    include_deferred: bool | UnsetType | None = UNSET


class NewPool(OfTeam, kw_only=True):
    name: Id
    slots: int
    description: Text | UnsetType | None = UNSET
    include_deferred: bool | UnsetType | None = UNSET

    def as_pool(self, team: str) -> limits.Pool:
        return limits.Pool(self.name, self.slots, self.include_deferred is True, self.description or None, team)


class PoolBulk(Bulk[NewPool], kw_only=True):
    pass


@api.route("GET", "/pools", "viewer")
def get_pools(query: PoolQuery) -> PoolCollection:
    found = [replace(each, team_name=each.team_name or NO_TEAM) for each in v1.every_pool()]
    return PoolCollection.of_page(query.cut(found, Pool.__struct_fields__).map(_shown))


@api.route("POST", "/pools", "operator", status=201)
def post_pool(body: NewPool) -> Pool:
    actions.set_pool(principal(), body.as_pool(team := body.new_owner), overwrite=False)
    return _shown(v1.get(body.name, team))


@api.route("GET", "/pools/{pool_name}", "viewer")
def get_pool(pool_name: str, query: OfTeam) -> Pool:
    return _shown(v1.get_pool(pool_name, query))


@api.route("PATCH", "/pools/{pool_name}", "operator")
def patch_pool(pool_name: str, query: MaskedOfTeam, body: PoolPatch) -> Pool:
    _change(pool_name, team := query.owner("pool", pool_name, body), query, body)
    return _shown(v1.get(pool_name, team))


api.route("DELETE", "/pools/{pool_name}", "operator")(v1.delete_pool)


@api.route("PATCH", "/pools", "operator")
def bulk_pools(body: PoolBulk) -> BulkAnswer:
    return _Pools().carry_out(body)


class _Pools(Owned[NewPool]):
    noun = "pool"

    def name_of(self, entity: NewPool | str) -> str:
        return entity if isinstance(entity, str) else entity.name

    def names_in(self, team: str) -> Container[str]:
        return pools.of_team(principal(), team)

    def put(self, entity: NewPool) -> None:
        actions.set_pool(principal(), entity.as_pool(self.teams[entity.name]))

    def update(self, entity: NewPool, mask: Masked) -> None:
        _change(entity.name, self.teams[entity.name], MaskedOfTeam(update_mask=mask.update_mask), entity)

    def delete(self, entity: NewPool | str) -> None:
        actions.delete_pool(principal(), name := self.name_of(entity), self.teams[name])


def _shown(pool: v1.Pool) -> Pool:
    return Pool.of(pool, team_name=pool.team_name or None)


def _change(name: str, team: str, mask: MaskedOfTeam, body: PoolPatch | NewPool) -> None:
    """Only a description can be emptied, so null in any other field changes nothing."""
    changes = {
        field: value for field, value in mask.changes(body).items() if value is not None or field == "description"
    }
    keep_name("pool", name, changes)
    v1.change(name, team, changes)
