"""Variables. Operators may read those of their teams, and the keys of the shared ones."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.errors import NotFound
from orchestrator.model.roles import Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import owners
from orchestrator.queries.masking import unless_secret
from orchestrator.queries.matching import Match, conditions
from orchestrator.queries.paging import Page, Slice, fetch, ordering
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.named import variables
from orchestrator.store.schema import variable

_ONE = sa.select(variable).where(variable.c.key == sa.bindparam("key"), variable.c.team == sa.bindparam("team"))
_FIELDS = {"key": variable.c.key, "id": variable.c.key, "description": variable.c.description, "team": variable.c.team}


class Variable(NamedTuple):
    key: str
    value: str | None
    """It is None if it is secret, or not theirs to read."""
    description: str | None
    team: str


def described(who: Principal) -> Sequence[Row]:
    """Return the key, the description and the team of each. Nothing is decrypted."""
    who.require_somewhere(Role.OPERATOR)
    return who.rows(sa.select(*variable.c["key", "description", "team"]).order_by(*variable.primary_key))


def page(who: Principal, place: Slice, matches: Sequence[Match] = ()) -> Page[Variable]:
    who.require_somewhere(Role.OPERATOR)
    select = sa.select(variable).where(*conditions(_FIELDS, matches))
    return fetch(who, select, place, [*ordering(place, _FIELDS), variable.c.team]).map(lambda row: _masked(who, row))


def find(who: Principal, key: str, team: str = NO_TEAM) -> Variable | None:
    who.require_somewhere(Role.OPERATOR)
    row = who.first(_ONE, {"key": key, "team": team})
    return _masked(who, row) if row else None


def true_value(who: Principal, key: str, team: str = NO_TEAM) -> str:
    """It is not masked, so it is for a terminal, or to be stored again."""
    with who.read(Role.OPERATOR, team=team) as tx:
        if (value := variables.get(tx, who.db.cipher, key, team)) is None:
            raise NotFound(owners.noun("variable", team), key, variables.descriptions(tx, team))
    return value


def _masked(who: Principal, row: Row) -> Variable:
    is_theirs = who.may(Role.OPERATOR, team=row.team)
    value = unless_secret(who, row.key, who.db.cipher.decrypt(row.value)) if is_theirs else None
    return Variable(row.key, value, row.description, row.team)
