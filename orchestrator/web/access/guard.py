"""Runs before every view: refuses writes from other sites, finds out who is asking, and denies by default."""

from urllib.parse import quote, urlsplit

from flask import Flask, current_app, g, redirect, request, url_for
from werkzeug.exceptions import Forbidden, Unauthorized
from werkzeug.wrappers import Response

from orchestrator.actions import sign_on
from orchestrator.model.roles import Role
from orchestrator.queries import users
from orchestrator.queries.principal import Principal
from orchestrator.queries.users import User
from orchestrator.web import problems
from orchestrator.web.access import (
    EVERY,
    can,
    can_somewhere,
    current_db,
    current_user,
    is_api_request,
    level_of,
    proxy,
    refusals,
)
from orchestrator.web.access.credentials import Credentials

MAX_PUBLIC_REQUEST_BYTES = 32 << 10


def register(app: Flask) -> None:
    app.extensions["credentials"] = Credentials()
    app.before_request(_guard)
    app.context_processor(lambda: {"current_user": current_user()})
    app.add_template_global(can)
    app.add_template_global(can_somewhere)


def cookie_name() -> str:
    """Browsers share cookies among a host's ports, and two orchs on one machine must not sign each other out."""
    port = request.host.rpartition(":")[2]
    return f"orch_session_{port}" if port.isdecimal() else "orch_session"


def check_password(username: str, password: str) -> tuple[User, str] | None:
    if not current_db().settings.sign_in.passwords:
        raise Unauthorized("Passwords are turned off here. A program needs a token, which your account's page makes.")
    credentials: Credentials = current_app.extensions["credentials"]
    return credentials.check(username, password, request.remote_addr or "")


def _guard() -> Response | None:
    if request.endpoint == "static":
        return None
    if request.method not in ("GET", "HEAD", "OPTIONS") and _is_cross_site():
        raise Forbidden("A page on another site may not change anything here.")
    # An address that leads nowhere is a 404 or a 405, but only for one who has signed in.
    level = level_of(current_app.view_functions[request.endpoint]) if request.endpoint else "viewer"
    if level == "public":
        request.max_content_length = MAX_PUBLIC_REQUEST_BYTES
        return None
    g.user = _identify()
    if g.user is None:
        return _ask_to_sign_in()
    g.principal = Principal(current_db(), g.user.username, g.user.role, g.user.teams)
    if level is None:
        raise Forbidden("This route names no role, so nobody may use it.")
    _require(g.principal, Role(level))
    return None


def _require(who: Principal, role: Role) -> None:
    """The DAG in the path is checked here too, or a form would be shown to one who cannot send it."""
    who.require_somewhere(role)
    dag_id = (request.view_args or {}).get("dag_id", EVERY)
    if role is not Role.VIEWER and dag_id != EVERY:
        who.require(role, dag_id=dag_id)


def _is_cross_site() -> bool:
    """A request with neither header comes from a program, which holds nobody's credentials but its own."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    if origin := request.headers.get("Origin"):
        ours = (request.host, urlsplit(current_db().settings.webserver.base_url).netloc)
        return origin.partition("://")[2].lower() not in map(str.lower, ours)
    return False


def _identify() -> User | None:
    """The session comes first, as a proxy in front may pass on an Authorization header of its own."""
    given, session = request.authorization, request.cookies.get(cookie_name())
    # A token may read pages but not send their forms, or one that expires could make another that does not.
    token = given.token if given and given.type == "bearer" and (is_api_request() or request.method == "GET") else None
    if user := users.holder_of(current_db(), session, token):
        return user
    # One of our tokens that has ended must not give way to the wider rights of the person behind the proxy.
    if not (token or "").startswith(users.TOKEN_PREFIX) and (user := _named_by_proxy()):
        return user
    if given and given.type == "basic" and is_api_request():
        found = check_password(given.username or "", given.password or "")
        return found[0] if found else None
    return None


def _named_by_proxy() -> User | None:
    with refusals.of_sign_on():
        person = proxy.person_named(current_db().settings.sign_in)
    if person is None:
        return None
    g.is_by_proxy = True
    with refusals.of_sign_on(person.username):
        return sign_on.recognise(current_db(), person, request.remote_addr)


def _ask_to_sign_in() -> Response:
    is_from_script = request.headers.get("Sec-Fetch-Mode", "navigate") != "navigate"
    if is_api_request():
        has_passwords = current_db().settings.sign_in.passwords
        wanted = "user name and password by basic authentication, or a token" if has_passwords else "token"
        response = problems.answer(401, f"Send a valid {wanted}.")
        may_prompt = has_passwords and not is_from_script
        response.headers["WWW-Authenticate"] = 'Basic realm="orch", charset="UTF-8"' if may_prompt else "Bearer"
        return response
    if is_from_script:  # Reloading its page leads to the form, and afterwards back to that page.
        return Response("Sign in again.", 401, {"WWW-Authenticate": "Bearer"})
    here = quote(request.script_root + request.path)
    if request.query_string:
        here += "?" + request.query_string.decode(errors="replace")
    return redirect(url_for("login", next=here if request.method == "GET" else None), 303)
