"""`/auth/token`: a user name and a password are exchanged for a token that expires."""

from datetime import timedelta

from flask import request
from werkzeug.exceptions import Unauthorized

from orchestrator.actions import sessions
from orchestrator.errors import UserError
from orchestrator.web.access import current_db
from orchestrator.web.access.guard import check_password
from orchestrator.web.access.login import WRONG_PASSWORD
from orchestrator.web.api.parsing import read_body
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Shown

api = Api("Login")


class Login(Given, kw_only=True):
    username: str
    password: str


class AccessToken(Shown, kw_only=True):
    access_token: str


@api.route("POST", "/token", "public", status=201)
@api.route("POST", "/token/cli", "public", "create_token_cli", status=201)
def create_token() -> AccessToken:
    """Takes `username` and `password`, as JSON or as a form. A new password ends the token early."""
    # The body is kept for `read_body`, since `curl -d` calls JSON a form.
    is_json = request.get_data().lstrip().startswith(b"{")
    login = (
        read_body(Login) if is_json else Login(**{name: request.form.get(name, "") for name in Login.__struct_fields__})
    )
    if not (login.username and login.password):
        raise UserError("Give a username and a password.")
    db, found = current_db(), check_password(login.username, login.password)
    lifetime = timedelta(seconds=db.settings.webserver.token_lifetime_seconds)
    if found and (token := sessions.start(db, *found, lifetime, request.remote_addr, as_token=True)):
        return AccessToken(access_token=token)
    raise Unauthorized(WRONG_PASSWORD)
