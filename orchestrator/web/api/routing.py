"""An operation is a typed function. Its signature says how to read the request, and writes the OpenAPI document.

Parameters named `query` and `body` are read into their annotated shapes, and the others come from the path.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple, get_args, get_type_hints

import msgspec
from flask import Flask, Response, request
from werkzeug.routing import PathConverter

from orchestrator.errors import UserError
from orchestrator.web import problems
from orchestrator.web.access import Level, View, principal, requires
from orchestrator.web.api.parsing import read_body, read_query
from orchestrator.web.api.shapes import Given, Listing

NDJSON = "application/x-ndjson"
PLACEHOLDER = re.compile(r"\{(\w+)\}")
_MAY_HOLD_SLASHES = {"uri", "variable_key", "xcom_key", "connection_id", "pool_name", "username", "key", "rest"}


class Operation(NamedTuple):
    method: str
    path: str
    level: Level
    name: str
    tag: str
    function: Callable[..., Any]
    status: int
    streams: str
    """The type of a `Response` that it may return in place of JSON."""

    @property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function)


class Edition(NamedTuple):
    """One of Airflow's APIs."""

    root: str
    summary: str
    airflow: Literal[2, 3]
    operations: Sequence[Operation]
    not_offered: Mapping[tuple[str, str], str] = {}
    """The reason for each method and path of Airflow's that is missing here."""

    def endpoint(self, name: str) -> str:
        return f"api.{name}" if self.airflow == 2 else f"api.v2.{name}"


class Api:
    """The operations on one kind of resource."""

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self.operations: list[Operation] = []

    def route(
        self,
        method: str,
        path: str,
        level: Level,
        name: str | None = None,
        *,
        status: int = 0,
        streams: str = "text/plain",
    ) -> Callable[[View], View]:
        """Without a `status`, an answer has 200, and a function that returns nothing 204."""

        def add(function: View) -> View:
            code = status or (204 if function.__annotations__["return"] is None else 200)
            called = name or function.__name__
            self.operations.append(Operation(method, path, level, called, self._tag, function, code, streams))
            return function

        return add


class _Rest(PathConverter):
    """The rest of the path, which may begin with a slash."""

    regex = ".+"
    part_isolating = False


def register(app: Flask, edition: Edition) -> None:
    app.url_map.converters["rest"] = _Rest
    for each in edition.operations:
        view = requires(each.level)(_view(each, edition))
        app.add_url_rule(
            edition.root + _rule(each.path, each.hints), edition.endpoint(each.name), view, methods=[each.method]
        )
    for (method, path), reason in edition.not_offered.items():
        view = requires("viewer" if method == "GET" or edition.airflow == 2 else "operator")(partial(_refuse, reason))
        app.add_url_rule(edition.root + _rule(path, {}), edition.endpoint(f"{method} {path}"), view, methods=[method])


def as_json(answer: object, status: int = 200, *, airflow: int = 2) -> Response:
    """Airflow 2 writes times in UTC with +00:00, and Airflow 3 with Z as msgspec does."""
    if airflow == 3:
        with contextlib.suppress(UnicodeEncodeError):  # A user's value may hold half a character, which json escapes.
            return Response(msgspec.json.encode(answer), status, mimetype="application/json")
    plain = msgspec.to_builtins(answer, builtin_types=(datetime,) if airflow == 2 else ())
    return Response(json.dumps(plain, default=datetime.isoformat, allow_nan=False), status, mimetype="application/json")


def wants(mimetype: str) -> bool:
    """Whether the client would rather have this than JSON."""
    return request.accept_mimetypes.best_match(["application/json", mimetype]) == mimetype


def _refuse(reason: str, **path: str) -> Response:
    return problems.answer(404, reason)


def _rule(path: str, hints: Mapping[str, Any]) -> str:
    def spell(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        is_number = hints.get(name) in (int, int | None)
        return f"<{'int(signed=True)' if is_number else 'rest' if name in _MAY_HOLD_SLASHES else 'string'}:{name}>"

    return PLACEHOLDER.sub(spell, path)


def _view(operation: Operation, edition: Edition) -> Callable[..., Response]:
    hints = operation.hints
    # A write takes a connection of its own, and none should wait for a log that comes from object storage.
    only_reads = operation.level == "viewer" or (operation.method == "GET" and operation.level != "public")
    shares_connection = only_reads and Response not in (hints["return"], *get_args(hints["return"]))

    def view(**arguments: Any) -> Response:
        query = read_query(hints.get("query", Given), splits_at_commas=edition.airflow == 2)
        if "query" in hints:
            arguments["query"] = query
        if "body" in hints:
            arguments["body"] = read_body(hints["body"])
        with principal().one_connection() if shares_connection else contextlib.nullcontext():
            answer = operation.function(**arguments)
        if operation.status == 204:
            return Response(status=204)
        if isinstance(answer, Response):
            return answer
        answer = _only(fields, answer) if (fields := getattr(query, "fields", ())) else answer
        return as_json(answer, operation.status, airflow=edition.airflow)

    return view


def _only(fields: Iterable[str], answer: msgspec.Struct) -> dict[str, Any]:
    whole = msgspec.structs.asdict(answer)
    if isinstance(answer, Listing):
        return {
            name: [_only(fields, item) for item in value] if isinstance(value, list) else value
            for name, value in whole.items()
        }
    for name in fields:
        if name not in whole:
            raise UserError(f"fields cannot name {name!r}. Choose from {', '.join(whole)}.")
    return {name: whole[name] for name in fields}
