"""Variables. A secret value can be written, but is never shown."""

import contextlib

from msgspec import UNSET, UnsetType

from orchestrator.actions import variables as actions
from orchestrator.errors import NotFound
from orchestrator.model.masking import MASK
from orchestrator.store.api import catalog
from orchestrator.store.api.paging import Page, Row
from orchestrator.web.access import actor, current_db
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Id, Listing, Masked, Ordered, Shown, Text, keep_name
from orchestrator.web.hidden import unless_secret

api = Api("Variable")


class Variable(Shown, kw_only=True):
    key: str
    value: str
    description: str | None


class VariableCollection(Listing, kw_only=True):
    variables: list[Variable]


class NewVariable(Given, kw_only=True):
    key: Id
    value: str
    description: Text | None = None


class VariablePatch(Given, kw_only=True):
    key: Id | UnsetType = UNSET
    value: str | UnsetType = UNSET
    description: Text | UnsetType | None = UNSET


@api.route("GET", "/variables", "operator")
def get_variables(query: Ordered) -> VariableCollection:
    with current_db().read() as tx:
        rows, total = catalog.variables(tx, query.page)
    return VariableCollection(variables=list(map(_shown, rows)), total_entries=total)


@api.route("POST", "/variables", "operator")
def post_variables(body: NewVariable) -> Variable:
    """Adds or replaces it."""
    return _save(body.key, body.value, body.description)


@api.route("GET", "/variables/{variable_key}", "operator")
def get_variable(variable_key: str) -> Variable:
    with current_db().read() as tx:
        for row in catalog.variables(tx, Page(2), variable_key)[0]:
            return _shown(row)
    raise NotFound("variable", variable_key)


@api.route("PATCH", "/variables/{variable_key}", "operator")
def patch_variable(variable_key: str, query: Masked, body: VariablePatch) -> Variable:
    changes = query.changes(body)
    keep_name("key", variable_key, changes)
    stored = actions.get_variable(current_db(), variable_key)
    description = changes["description"] or "" if "description" in changes else None
    return _save(variable_key, changes.get("value", stored), description)


@api.route("DELETE", "/variables/{variable_key}", "operator")
def delete_variable(variable_key: str) -> None:
    actions.delete_variable(current_db(), variable_key, actor())


def _save(key: str, value: str, description: str | None) -> Variable:
    if value == MASK and _is_hidden(key):  # It was read from here, and is being sent back.
        value = actions.get_variable(current_db(), key)
    actions.set_variable(current_db(), key, value, description, actor())
    return get_variable(key)


def _is_hidden(key: str) -> bool:
    stored = ""
    with contextlib.suppress(NotFound):
        stored = actions.get_variable(current_db(), key)
    return unless_secret(key, stored) is None


def _shown(row: Row) -> Variable:
    value = unless_secret(row.key, current_db().cipher.decrypt(row.value))
    return Variable(key=row.key, value=MASK if value is None else value, description=row.description)
