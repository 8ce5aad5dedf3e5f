"""The two ends of a visit to the OpenID provider: the endpoints `sign_on` and `signed_on`."""

from urllib.parse import parse_qsl, urlencode

from flask import Flask, redirect, request, url_for
from werkzeug.exceptions import BadRequest, HTTPException, NotFound, Unauthorized
from werkzeug.wrappers import Response

from orchestrator.actions import sign_on as actions
from orchestrator.errors import UserError
from orchestrator.model.options import Webserver
from orchestrator.model.sign_on import Person
from orchestrator.web import problems
from orchestrator.web.access import current_db, refusals, requires
from orchestrator.web.access.login import enter, form, local_target, set_cookie

CALLBACK = "/login/callback"
ATTEMPT_SECONDS = 900
_MAX_TARGET_LENGTH = 2000


def register(app: Flask) -> None:
    app.add_url_rule("/login/sso", view_func=sign_on)
    app.add_url_rule(CALLBACK, view_func=signed_on)


@requires("public")
def sign_on() -> Response:
    _require_provider()
    from orchestrator.web.access import oidc

    target = local_target(request.args.get("next"))
    try:
        url, attempt = oidc.begin(current_db().settings, _redirect_uri())
    except HTTPException as error:
        return form(error.description, error.code)
    response = redirect(url, 303)
    # Each tab has its own attempt. A browser drops a cookie of over 4 kB, so a very long target is given up.
    kept = urlencode({**attempt._asdict(), "next": target if len(target) <= _MAX_TARGET_LENGTH else ""})
    set_cookie(response, _cookie_name(attempt.state), kept, ATTEMPT_SECONDS, CALLBACK)
    return response


@requires("public")
def signed_on() -> Response:
    _require_provider()
    name = _cookie_name(request.args.get("state", ""))
    kept = dict(parse_qsl(request.cookies.get(name, "")))
    try:
        response = enter(_start_session(kept), actions.lifetime(current_db().settings), kept.get("next"))
    except UserError as error:
        response = form(str(error), problems.status_of(error), kept.get("next"))
    except HTTPException as error:
        response = form(error.description, error.code, kept.get("next"))
    if kept:
        response.delete_cookie(name, path=request.script_root + CALLBACK)
    return response


def _start_session(kept: dict[str, str]) -> str:
    with refusals.of_sign_on():
        person = _vouched_for(kept)
    with refusals.of_sign_on(person.username):
        return actions.start_session(current_db(), person, request.remote_addr)


def _vouched_for(kept: dict[str, str]) -> Person:
    from orchestrator.web.access import oidc

    attempt = oidc.Attempt(*(kept.get(name, "") for name in oidc.Attempt._fields))
    if not all(attempt) or attempt.state != request.args.get("state"):
        raise BadRequest("This sign-on was not started in this browser, or took too long. Start again.")
    if refusal := request.args.get("error"):
        raise Unauthorized(f"The sign-on provider refused: {request.args.get('error_description') or refusal}")
    return oidc.finish(current_db().settings, _redirect_uri(), attempt, request.args.get("code", ""))


def _require_provider() -> None:
    if not current_db().settings.sign_in.issuer:
        raise NotFound("There is no single sign-on here.")


def _redirect_uri() -> str:
    base_url = current_db().settings.webserver.base_url
    return url_for("signed_on", _external=True) if base_url == Webserver().base_url else base_url.rstrip("/") + CALLBACK


def _cookie_name(state: str) -> str:
    return f"orch_sign_on_{state[:12]}"
