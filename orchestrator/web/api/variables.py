"""Variables. A secret value can be written, but is never shown."""

from collections.abc import Sequence

from msgspec import UNSET, UnsetType

from orchestrator.actions import variables as actions
from orchestrator.errors import NotFound
from orchestrator.model.masking import MASK
from orchestrator.queries import masking, owners, variables
from orchestrator.web.access import principal
from orchestrator.web.api.owners import MaskedOfTeam, OfTeam, if_any
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Ordered, Shown, Text, keep_name

api = Api("Variable")


class Variable(Shown, kw_only=True):
    key: str
    value: str
    description: str | None
    team_name: str | UnsetType = UNSET


class VariableCollection(Listing, kw_only=True):
    variables: Sequence[Variable]


class NewVariable(OfTeam, kw_only=True):
    key: Id
    value: str
    description: Text | None = None


class VariablePatch(OfTeam, kw_only=True):
    key: Id | UnsetType = UNSET
    value: str | UnsetType = UNSET
    description: Text | UnsetType | None = UNSET


@api.route("GET", "/variables", "operator")
def get_variables(query: Ordered) -> VariableCollection:
    return VariableCollection.of_page(variables.page(principal(), query.page).map(shown))


@api.route("POST", "/variables", "operator")
def post_variables(body: NewVariable) -> Variable:
    """Adds or replaces it."""
    return save(body.key, body.value, body.description, body.new_owner)


@api.route("GET", "/variables/{variable_key}", "operator")
def get_variable(variable_key: str, query: OfTeam) -> Variable:
    return get(variable_key, query.owner("variable", variable_key))


@api.route("PATCH", "/variables/{variable_key}", "operator")
def patch_variable(variable_key: str, query: MaskedOfTeam, body: VariablePatch) -> Variable:
    changes, team = query.changes(body), query.owner("variable", variable_key, body)
    keep_name("key", variable_key, changes)

    def edited(stored: actions.Variable) -> actions.Variable:
        value = changes.get("value", stored.value)
        is_sent_back = value == MASK and masking.unless_secret(principal(), variable_key, stored.value) is None
        description = changes["description"] or "" if "description" in changes else stored.description
        return actions.Variable(variable_key, stored.value if is_sent_back else value, description)

    actions.change_variable(principal(), variable_key, team, edited)
    return get(variable_key, team)


@api.route("DELETE", "/variables/{variable_key}", "operator")
def delete_variable(variable_key: str, query: OfTeam) -> None:
    actions.delete_variable(principal(), variable_key, query.owner("variable", variable_key))


def get(key: str, team: str) -> Variable:
    if found := variables.find(principal(), key, team):
        return shown(found)
    raise NotFound(owners.noun("variable", team), key)


def save(key: str, value: str, description: str | None, team: str) -> Variable:
    if value == MASK and _is_hidden(key, team):  # It was read from here, and is being sent back.
        value = variables.true_value(principal(), key, team)
    actions.set_variable(principal(), key, value, description, team)
    return get(key, team)


def shown(found: variables.Variable) -> Variable:
    return Variable.of(found, value=MASK if found.value is None else found.value, team_name=if_any(found.team))


def _is_hidden(key: str, team: str) -> bool:
    found = variables.find(principal(), key, team)
    return found.value is None if found else masking.is_secret(principal(), key)
