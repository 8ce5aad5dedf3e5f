"""DAG files: their import errors and warnings, and parsing one again."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import ClassVar, Literal

from orchestrator.actions import parse
from orchestrator.errors import NotFound
from orchestrator.queries import dags, files
from orchestrator.web.access import principal
from orchestrator.web.api import files as v1
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Shown
from orchestrator.web.api.v2.shapes import Search, Sorted, filters

api = Api("File")
WarningType = Literal["asset conflict", "non-existent pool", "runtime varying value"]


class DagImportError(v1.DagImportError, kw_only=True):
    bundle_name: str


class ImportErrorCollection(Listing, kw_only=True):
    import_errors: Sequence[DagImportError]


class DagWarning(Shown, kw_only=True):
    dag_id: str
    dag_display_name: str
    warning_type: WarningType
    message: str
    timestamp: datetime


class DagWarningCollection(Listing, kw_only=True):
    dag_warnings: Sequence[DagWarning]


@filters(patterns="filename", exact="filename bundle_name")
class ImportErrorQuery(Sorted, kw_only=True):
    called: ClassVar = {"id": "import_error_id", "stacktrace": "stack_trace", "bundle_name": "bundle_name"}
    filename: Search | None = None
    bundle_name: Id | None = None


@filters(exact="warning_type")
class WarningQuery(Sorted, kw_only=True):
    default_order: ClassVar = ("dag_id",)
    dag_id: Id | None = None
    warning_type: WarningType | None = None


@api.route("GET", "/importErrors", "viewer")
def get_import_errors(query: ImportErrorQuery) -> ImportErrorCollection:
    return ImportErrorCollection.of_page(query.cut(_import_errors(), DagImportError.__struct_fields__))


@api.route("GET", "/importErrors/{import_error_id}", "viewer")
def get_import_error(import_error_id: int) -> DagImportError:
    for error in _import_errors():
        if error.import_error_id == import_error_id:
            return error
    raise NotFound("import error", str(import_error_id))


@api.route("GET", "/dagWarnings", "viewer")
def list_dag_warnings(query: WarningQuery) -> DagWarningCollection:
    """Clients accept only Airflow's three types, so each warning of a parse has the type `runtime varying value`."""
    rows = files.warnings(principal(), query.dag_id)
    names = dags.display_names(principal(), [row.dag_id for row in rows])
    found = (
        DagWarning(
            dag_id=row.dag_id,
            dag_display_name=names[row.dag_id],
            warning_type="runtime varying value",
            message=message,
            timestamp=row.parsed_at,
        )
        for row in rows
        for message in row.warnings
    )
    return DagWarningCollection.of_page(query.cut(found, DagWarning.__struct_fields__))


@api.route("PUT", "/parseDagFile/{file_token}", "operator", status=201)
def reparse_dag_file(file_token: str) -> None:
    """Asks the scheduler to parse the file again, although nothing that it has read has changed."""
    parse.request_parse(principal(), v1.file_of_token(file_token))


def _import_errors() -> Iterator[DagImportError]:
    for fault in files.import_faults(principal()):
        filename = fault.code.path or fault.location
        yield DagImportError.of(v1.shown_error(fault), filename=filename, bundle_name=fault.code.bundle)
