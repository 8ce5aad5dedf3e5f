"""DAG files: their source, import errors and warnings. All come from the database, and none from a path."""

from collections.abc import Sequence
from datetime import datetime

from flask import Response, request

from orchestrator.errors import NotFound
from orchestrator.model.code import CodeRef
from orchestrator.queries import files
from orchestrator.web.access import principal
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Ordered, Shown, number_for

api = Api("File")
_WARNING_TYPE = "import"


class DagSource(Shown, kw_only=True):
    content: str


class DagImportError(Shown, kw_only=True):
    import_error_id: int
    timestamp: datetime
    filename: str
    stack_trace: str


class ImportErrorCollection(Listing, kw_only=True):
    import_errors: Sequence[DagImportError]


class DagWarning(Shown, kw_only=True):
    dag_id: str
    warning_type: str
    message: str
    timestamp: datetime


class DagWarningCollection(Listing, kw_only=True):
    dag_warnings: Sequence[DagWarning]


class WarningQuery(Ordered, kw_only=True):
    dag_id: Id | None = None
    warning_type: Id | None = None


def file_token(code: CodeRef) -> str:
    return code.name.encode().hex()


def file_of_token(token: str) -> CodeRef:
    try:
        return CodeRef.named(bytes.fromhex(token).decode())
    except ValueError:
        raise NotFound("DAG file with the token", token) from None


def wants_json() -> bool:
    return request.accept_mimetypes.best_match(["text/plain", "application/json"]) == "application/json"


@api.route("GET", "/dagSources/{file_token}", "viewer")
def get_dag_source(file_token: str) -> DagSource | Response:
    """As it was when it last imported."""
    text = files.latest_source(principal(), file_of_token(file_token))
    if text is None:
        raise NotFound("DAG file with the token", file_token)
    return DagSource(content=text) if wants_json() else Response(text, mimetype="text/plain")


@api.route("GET", "/importErrors", "viewer")
def get_import_errors(query: Ordered) -> ImportErrorCollection:
    return ImportErrorCollection.of_page(query.page.of(import_errors(), ("filename", "import_error_id", "timestamp")))


@api.route("GET", "/importErrors/{import_error_id}", "viewer")
def get_import_error(import_error_id: int) -> DagImportError:
    for error in import_errors():
        if error.import_error_id == import_error_id:
            return error
    raise NotFound("import error", str(import_error_id))


@api.route("GET", "/dagWarnings", "viewer")
def get_dag_warnings(query: WarningQuery) -> DagWarningCollection:
    rows = files.warnings(principal(), query.dag_id) if query.warning_type in (None, _WARNING_TYPE) else ()
    found = [
        DagWarning(dag_id=row.dag_id, warning_type=_WARNING_TYPE, message=message, timestamp=row.parsed_at)
        for row in rows
        for message in row.warnings
    ]
    return DagWarningCollection.of_page(query.page.of(found, DagWarning.__struct_fields__))


def import_errors() -> list[DagImportError]:
    return list(map(shown_error, files.import_faults(principal())))


def shown_error(fault: files.ImportFault) -> DagImportError:
    return DagImportError(
        import_error_id=number_for(fault.code.name),
        timestamp=fault.found_at,
        filename=fault.location,
        stack_trace=fault.error.traceback or fault.error.message,
    )
