"""Connections. The password and the extra can be written here, and never read."""

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from orchestrator.actions import connections as actions
from orchestrator.model.records import ConnectionRecord
from orchestrator.store.named import connections
from orchestrator.web.access import actor, current_db, requires
from orchestrator.web.views import forms
from orchestrator.web.views.live import live

pages = Blueprint("connections", __name__, url_prefix="/connections")


@pages.get("")
@requires("operator")
@live
def index() -> str:
    db, words = current_db(), forms.text("q")
    with db.read() as tx:
        stored = connections.load(tx, db.cipher)
    found = [each for each in stored if forms.matches(words, each.conn_id, each.conn_type, each.host, each.description)]
    return render_template("admin/connections.html", page=forms.paged(found))


@pages.route("/new", methods=["GET", "POST"])
@pages.route("/edit", methods=["GET", "POST"], endpoint="edit", defaults={"exists": True})
@requires("operator")
def create(*, exists: bool = False) -> ResponseReturnValue:
    stored = actions.get_connection(current_db(), forms.raw("conn_id")) if exists else ConnectionRecord(conn_id="")
    if not forms.is_submitted():
        return render_template("admin/connection.html", connection=stored)
    record = ConnectionRecord(
        conn_id=stored.conn_id or forms.text("conn_id"),
        port=forms.optional_number("port", 0, 65535),
        password=_secret("password", stored.password),
        extra=_secret("extra", stored.extra),
        **{name: forms.text(name) or None for name in ("conn_type", "host", "schema", "login", "description")},
    )
    actions.set_connection(current_db(), record, actor(), overwrite=exists)
    return forms.done(f"Saved {record.conn_id}.", url_for(".index"))


@pages.route("/delete", methods=["GET", "POST"])
@requires("operator")
def delete() -> ResponseReturnValue:
    conn_id = forms.raw("conn_id")
    if not forms.is_submitted():
        return forms.confirm(
            f"Delete the connection {conn_id}?", "Tasks that use it will fail.", "Delete", url_for(".index")
        )
    actions.delete_connection(current_db(), conn_id, actor())
    return forms.done(f"Deleted {conn_id}.", url_for(".index"))


def _secret(name: str, stored: str | None) -> str | None:
    """An empty field keeps what is stored."""
    return forms.raw(name) or (None if forms.flag(f"remove_{name}") else stored)
