"""Setting, deleting, importing and exporting Variables."""

from typing import Any

from orchestrator.actions import documents
from orchestrator.actions.documents import Format, Imported, OnExisting
from orchestrator.errors import NotFound
from orchestrator.store import audit
from orchestrator.store.database import Database
from orchestrator.store.named import variables
from orchestrator.store.named.variables import Variable


def get_variable(db: Database, key: str) -> str:
    with db.read() as tx:
        value = variables.get(tx, db.cipher, key)
        if value is None:
            raise NotFound("variable", key, variables.descriptions(tx))
    return value


def set_variable(db: Database, key: str, value: str, description: str | None, actor: str) -> None:
    """A description of None keeps the stored one."""
    with db.write() as tx:
        variables.put(tx, db.cipher, key, value, description)
        audit.record(tx, actor, "variable.set", detail=key)


def delete_variable(db: Database, key: str, actor: str) -> None:
    with db.write() as tx:
        if not variables.delete(tx, key):
            raise NotFound("variable", key, variables.descriptions(tx))
        audit.record(tx, actor, "variable.delete", detail=key)


def export_variables(db: Database) -> dict[str, Any]:
    """Values stay text: parsed and written again, JSON would come back spelt another way."""
    with db.read() as tx:
        return {
            key: value if description is None else {"value": value, "description": description}
            for key, value, description in variables.load(tx, db.cipher)
        }


def import_variables(db: Database, data: bytes, form: Format, on_existing: OnExisting, actor: str) -> Imported:
    """All of the file, or nothing."""
    found = {key: _variable(key, written) for key, written in documents.read(data, form).items()}
    with db.write() as tx:
        result = documents.choose("variable", found, variables.descriptions(tx), on_existing)
        variables.put_all(tx, db.cipher, [found[key] for key in result.written])
        audit.record(tx, actor, "variable.import", detail=", ".join(result.written))
    return result


def _variable(key: str, written: Any) -> Variable:
    """Only an object with exactly the two keys that Airflow 3 exports is a wrapper; any other is the value."""
    is_wrapper = isinstance(written, dict) and written.keys() == {"value", "description"}
    if is_wrapper and isinstance(written["description"], str | None):
        return Variable(key, documents.as_text(written["value"], indent=2), written["description"])
    return Variable(key, documents.as_text(written, indent=2))
