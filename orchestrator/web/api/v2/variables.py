"""Variables. A secret value can be written, but is never shown."""

from collections.abc import Container, Sequence
from typing import Any, ClassVar

from msgspec import UNSET, UnsetType

from orchestrator.actions import variables as actions
from orchestrator.actions.documents import as_text
from orchestrator.queries import variables
from orchestrator.web.access import principal
from orchestrator.web.api import variables as v1
from orchestrator.web.api.owners import MaskedOfTeam, OfTeam, TeamName
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Masked, Shown, Text
from orchestrator.web.api.v2.bulk import Bulk, BulkAnswer
from orchestrator.web.api.v2.owned import Owned
from orchestrator.web.api.v2.shapes import Sorted, filters

api = Api("Variable")


class Variable(Shown, kw_only=True):
    key: str
    value: str
    description: str | None
    is_encrypted: bool = True
    team_name: str | None


class VariableCollection(Listing, kw_only=True):
    variables: Sequence[Variable]


@filters(patterns="variable_key", exact="team_name")
class VariableQuery(Sorted, kw_only=True):
    called: ClassVar = {"variable_key": "key", "is_encrypted": "key", "team_name": "team"}
    lacking: ClassVar = {"_val": "values are stored encrypted"}
    team_name: TeamName | None = None


class VariablePatch(OfTeam, kw_only=True):
    key: Id
    value: Any = UNSET
    description: Text | UnsetType | None = UNSET

    @property
    def text(self) -> str:
        """A value that is not text is stored as JSON."""
        return as_text(self.value)


class NewVariable(VariablePatch, kw_only=True):
    value: Any


class VariableBulk(Bulk[NewVariable], kw_only=True):
    pass


@api.route("GET", "/variables", "operator")
def get_variables(query: VariableQuery) -> VariableCollection:
    page = variables.page(principal(), query.page, query.matches)
    return VariableCollection.of_page(page.map(lambda found: _shown(v1.shown(found))))


@api.route("POST", "/variables", "operator", status=201)
def post_variable(body: NewVariable) -> Variable:
    team = body.new_owner
    actions.set_variable(principal(), body.key, body.text, body.description or None, team, overwrite=False)
    return _shown(v1.get(body.key, team))


@api.route("GET", "/variables/{variable_key}", "operator")
def get_variable(variable_key: str, query: OfTeam) -> Variable:
    return _shown(v1.get_variable(variable_key, query))


@api.route("PATCH", "/variables/{variable_key}", "operator")
def patch_variable(variable_key: str, query: MaskedOfTeam, body: VariablePatch) -> Variable:
    value = UNSET if body.value is UNSET else body.text
    patch = v1.VariablePatch(key=body.key, value=value, description=body.description, team_name=body.team_name)
    return _shown(v1.patch_variable(variable_key, query, patch))


api.route("DELETE", "/variables/{variable_key}", "operator")(v1.delete_variable)


@api.route("PATCH", "/variables", "operator")
def bulk_variables(body: VariableBulk) -> BulkAnswer:
    return _Variables().carry_out(body)


class _Variables(Owned[NewVariable]):
    noun = "variable"

    def name_of(self, entity: NewVariable | str) -> str:
        return entity if isinstance(entity, str) else entity.key

    def names_in(self, team: str) -> Container[str]:
        return {row.key for row in variables.described(principal()) if row.team == team}

    def put(self, entity: NewVariable) -> None:
        v1.save(entity.key, entity.text, entity.description or None, self.teams[entity.key])

    def update(self, entity: NewVariable, mask: Masked) -> None:
        patch_variable(entity.key, MaskedOfTeam(update_mask=mask.update_mask, team_name=self.teams[entity.key]), entity)

    def delete(self, entity: NewVariable | str) -> None:
        actions.delete_variable(principal(), key := self.name_of(entity), self.teams[key])


def _shown(found: v1.Variable) -> Variable:
    return Variable.of(found, team_name=found.team_name or None)
