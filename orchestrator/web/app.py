"""The Flask application: what holds for every request, whether for a page or for the API."""

import functools
import threading
from collections.abc import Iterable
from urllib.parse import unquote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, request
from werkzeug.middleware.proxy_fix import ProxyFix

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.queries.principal import Database
from orchestrator.web import api, problems, views
from orchestrator.web.access import guard, login, sign_on
from orchestrator.web.server import path_prefix

MAX_REQUEST_BYTES = 16 << 20
CONTENT_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; object-src 'none'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def create_app(db: Database) -> Flask:
    app = Flask("orchestrator.web")
    app.extensions["db"] = db
    app.config.update(MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES, MAX_FORM_MEMORY_SIZE=MAX_REQUEST_BYTES)
    app.wsgi_app = _mounted(_with_workers(app.wsgi_app, db.settings), db.settings)  # type: ignore[assignment]
    app.before_request(_refuse_nul)
    app.after_request(_add_headers)
    for part in (guard, problems, login, sign_on, api, views):
        part.register(app)
    return app


def _with_workers(app: WSGIApplication, settings: Settings) -> WSGIApplication:
    """What answers workers is loaded when the first one asks, since most installations have none."""
    loading = threading.Lock()

    @functools.cache
    def for_workers() -> WSGIApplication:
        from orchestrator.web.workers import WorkersApp

        return WorkersApp(settings)

    def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not environ["PATH_INFO"].startswith("/worker/"):
            return app(environ, start_response)
        with loading:
            chosen = for_workers()
        return chosen(environ, start_response)

    return dispatch


def _mounted(app: WSGIApplication, settings: Settings) -> WSGIApplication:
    """Serve the app under the path of `base_url`, whether or not a proxy has stripped it from the request."""
    prefix = unquote(path_prefix(settings)).encode().decode("latin-1")  # As WSGI spells a path.

    def under_prefix(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        mount = environ["SCRIPT_NAME"] = prefix or environ.get("SCRIPT_NAME", "").rstrip("/")
        if f"{environ['PATH_INFO']}/".startswith(f"{mount}/"):
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(mount) or "/"
        return app(environ, start_response)

    if settings.webserver.enable_proxy_fix:
        return ProxyFix(under_prefix, x_for=1, x_proto=1, x_host=1, x_port=1, x_prefix=1)
    return under_prefix


def _refuse_nul() -> None:
    if "\0" in request.path or b"%00" in request.query_string:
        raise UserError("The address holds a NUL character.")


def _add_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", CONTENT_POLICY)
    response.headers.setdefault("Cache-Control", "no-store")
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    return response
