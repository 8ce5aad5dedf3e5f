"""Signing in and out: the endpoints `login`, `login_by_link` and `logout`.

`login.html` posts `username` and `password` to its own address. It gets `error`, `username`, `next`, `has_users`,
`options`, and `is_first`, which is true when the link printed at start is open and the form makes the first admin.
"""

import re
from datetime import timedelta

from flask import Flask, redirect, render_template, request, url_for
from werkzeug.exceptions import TooManyRequests, Unauthorized
from werkzeug.wrappers import Response

from orchestrator.actions import sessions, sign_on
from orchestrator.actions.sessions import Refusal
from orchestrator.actions.users import NewUser, create_user
from orchestrator.errors import UserError
from orchestrator.model.roles import Role
from orchestrator.queries import users
from orchestrator.queries.principal import Principal
from orchestrator.queries.users import User
from orchestrator.web.access import current_db, new_password, refusals, requires
from orchestrator.web.access.guard import check_password, cookie_name

WRONG_PASSWORD = "The user name or the password is wrong."
_SPENT = "This link has been used or has expired."


def register(app: Flask) -> None:
    app.add_url_rule("/login", view_func=login, methods=["GET", "POST"])
    app.add_url_rule("/login/link", view_func=login_by_link, methods=["GET", "POST"])
    app.add_url_rule("/logout", view_func=logout, methods=["POST"])


def local_target(wanted: str | None) -> str:
    """Return `wanted` if it is within this site, or else the front page. Use it when a request picks a redirect."""
    root = request.script_root + "/"
    is_local = wanted and wanted.startswith(root) and not re.search(r"^//|[\\\x00-\x1f\x7f]", wanted)
    return wanted if wanted and is_local else root


@requires("public")
def login() -> Response:
    if request.method != "POST":
        options = current_db().settings.sign_in
        # With one way in there is nothing to choose. After a sign-out there is no target, and the page stays.
        if options.issuer and not options.passwords and "next" in request.args:
            return redirect(url_for("sign_on", next=request.args["next"]), 303)
        return form()
    try:
        return sign_in(*_prove(request.form.get("username", ""), request.form.get("password", "")))
    except UserError as error:
        return form(str(error), 400)
    except (TooManyRequests, Unauthorized) as error:
        response = form(error.description, error.code)
        response.headers.update(error.get_headers())
        return response


@requires("public")
def login_by_link() -> Response:
    """To open the link only shows a button, since chat programs open links for their previews."""
    db, secret = current_db(), request.args.get("token", "")
    if request.method == "POST":
        lifetime = sign_on.lifetime(db.settings)
        if session := sessions.start_by_link(db, secret, lifetime, request.remote_addr):
            return enter(session, lifetime, None)
        refusals.record(Refusal.FAILED, None, _SPENT)
    elif user := users.holder_of_link(db, secret):
        return Response(render_template("login_link.html", username=user.username), mimetype="text/html")
    return form(_SPENT, 401)


@requires("public")
def logout() -> Response:
    response = redirect(f"{request.script_root}/login", 303)
    if secret := request.cookies.get(cookie_name()):
        sessions.end(current_db(), secret)
    response.delete_cookie(cookie_name(), path=request.script_root or "/")
    return response


def sign_in(user: User, password_hash: str) -> Response:
    db = current_db()
    lifetime = timedelta(minutes=db.settings.webserver.session_lifetime_minutes)
    if not (secret := sessions.start(db, user, password_hash, lifetime, request.remote_addr)):
        raise Unauthorized(WRONG_PASSWORD)
    return enter(secret, lifetime, request.values.get("next"))


def enter(session: str, lifetime: timedelta, target: str | None) -> Response:
    response = redirect(local_target(target), 303)
    set_cookie(response, cookie_name(), session, lifetime)
    return response


def set_cookie(response: Response, name: str, value: str, lifetime: timedelta | int, below: str = "") -> None:
    is_secure = request.is_secure or current_db().settings.webserver.base_url.startswith("https:")
    path = request.script_root + below or "/"
    response.set_cookie(name, value, lifetime, path=path, secure=is_secure, httponly=True, samesite="Lax")


def _prove(username: str, password: str) -> tuple[User, str]:
    if link := _first_link():
        holder = Principal(current_db(), "first sign-in", Role.ADMIN)  # The action checks the link again.
        create_user(holder, NewUser(username, new_password.read(), Role.ADMIN), first_link=link)
    if found := check_password(username, password):
        return found
    raise Unauthorized(WRONG_PASSWORD)


def _first_link() -> str | None:
    secret = request.values.get("token") if current_db().settings.sign_in.passwords else None
    return secret if secret and users.is_first_link(current_db(), secret) else None


def form(error: str | None = None, status: int | None = 200, target: str | None = None) -> Response:
    is_first = _first_link() is not None
    if "token" in request.args and not is_first:
        error = error or _SPENT
    has_users = users.any_exist(current_db())
    shown = {"username": request.form.get("username", ""), "next": local_target(target or request.values.get("next"))}
    options = current_db().settings.sign_in
    page = render_template("login.html", error=error, is_first=is_first, has_users=has_users, options=options, **shown)
    return Response(page, status, mimetype="text/html")
