"""Users, for admins, and everybody's own password and API tokens."""

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from orchestrator.actions import users
from orchestrator.errors import UserError
from orchestrator.model.roles import Role
from orchestrator.web.access import actor, current_db, requires
from orchestrator.web.access.guard import check_password
from orchestrator.web.views import forms
from orchestrator.web.views.live import live

pages = Blueprint("users", __name__)


@pages.get("/users")
@requires("admin")
@live
def index() -> str:
    return render_template("admin/users.html", page=forms.paged(users.list_users(current_db())))


@pages.route("/users/new", methods=["GET", "POST"])
@requires("admin")
def create() -> ResponseReturnValue:
    if not forms.is_submitted():
        return render_template("admin/user.html", user=None, roles=list(Role))
    new = users.NewUser(forms.text("username"), forms.raw("password"), forms.text("role"), **_about())
    return forms.done(f"Added {users.create_user(current_db(), new, actor()).username}.", url_for(".index"))


@pages.route("/users/edit", methods=["GET", "POST"])
@requires("admin")
def edit() -> ResponseReturnValue:
    user = users.get_user(current_db(), forms.text("username"))
    if not forms.is_submitted():
        return render_template("admin/user.html", user=user, roles=list(Role))
    password = forms.raw("password") or None
    users.change_user(current_db(), user.username, actor(), role=forms.text("role"), password=password, **_about())
    return forms.done(f"Saved {user.username}.", url_for(".index"))


@pages.route("/users/delete", methods=["GET", "POST"])
@requires("admin")
def delete() -> ResponseReturnValue:
    name = forms.text("username")
    if not forms.is_submitted():
        consequence = "Their sessions and tokens stop working at once."
        return forms.confirm(f"Delete the user {name}?", consequence, "Delete", url_for(".index"))
    users.delete_user(current_db(), name, actor())
    return forms.done(f"Deleted {name}.", url_for(".index"))


@pages.get("/account")
@requires("viewer")
@live
def account() -> str:
    return render_template("admin/account.html", page=forms.paged(users.list_tokens(current_db(), actor())))


@pages.route("/account/password", methods=["GET", "POST"])
@requires("viewer")
def change_password() -> ResponseReturnValue:
    if not forms.is_submitted():
        return render_template("admin/password.html")
    if not check_password(actor(), forms.raw("current")):
        raise UserError("The current password is wrong.")
    users.set_password(current_db(), actor(), forms.raw("password"), actor())
    return forms.done("The password is changed. Sign in with the new one.", url_for("login"), must_leave=True)


@pages.route("/account/tokens/new", methods=["GET", "POST"])
@requires("viewer")
def create_token() -> ResponseReturnValue:
    if not forms.is_submitted():
        return render_template("admin/token.html")
    secret = users.create_token(current_db(), actor(), forms.text("name"), actor(), forms.optional_number("days"))
    return forms.show_once("admin/token_secret.html", secret=secret)


@pages.route("/account/tokens/delete", methods=["GET", "POST"])
@requires("viewer")
def delete_token() -> ResponseReturnValue:
    name = forms.raw("name")
    if not forms.is_submitted():
        return forms.confirm(f"Revoke the token {name}?", "It stops working at once.", "Revoke", url_for(".account"))
    users.delete_token(current_db(), actor(), name, actor())
    return forms.done(f"Revoked {name}.", url_for(".account"))


def _about() -> dict[str, str]:
    return {name: forms.text(name) for name in ("first_name", "last_name", "email")}
