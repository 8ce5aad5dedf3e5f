"""Connections. The password and the extra can be written here, and never read."""

from typing import Any

from flask import render_template, url_for
from flask.typing import ResponseReturnValue
from msgspec.structs import replace

from orchestrator.actions import connections as actions
from orchestrator.actions.documents import parse_json
from orchestrator.errors import UserError, blaming
from orchestrator.model.records import ConnectionRecord
from orchestrator.queries import connections
from orchestrator.web.access import principal
from orchestrator.web.views import edits, forms, owners
from orchestrator.web.views.routing import Pages

pages = Pages("connections", __name__, url_prefix="/connections")

_SECRETS = ("password", "extra")


@pages.live("", "operator")
def index() -> str:
    words = forms.text("q")
    shown = [(connections.masked(each), team) for each, team in connections.every(principal())]
    found = [
        (each, team)
        for each, team in shown
        if forms.matches(words, each.conn_id, each.conn_type, each.host, each.description, team)
    ]
    return render_template("admin/connections.html", page=forms.paged(found), has_teams=owners.has_teams())


@pages.form("/new", "operator")
def create() -> ResponseReturnValue:
    blank = ConnectionRecord(conn_id="")
    if not forms.is_submitted():
        return render_template("admin/connection.html", connection=blank, teams=owners.choices())
    record = ConnectionRecord(conn_id=forms.text("conn_id"), **{name: _typed(name) for name in _fields(blank)})
    actions.set_connection(principal(), record, owners.team_for_new())
    return forms.done(f"Saved {record.conn_id}.", url_for(".index"))


@pages.form("/edit", "operator")
def edit() -> ResponseReturnValue:
    conn_id, team = forms.raw("conn_id"), owners.team()
    if forms.is_submitted():
        actions.change_connection(principal(), conn_id, team, _edited)
        return forms.done(edits.notice(f"Saved {conn_id}."), url_for(".index"))
    stored = connections.get(principal(), conn_id, team)
    edits.offer(_fields(stored))
    return render_template("admin/connection.html", connection=connections.masked(stored))


@pages.form("/delete", "operator")
def delete() -> ResponseReturnValue:
    consequence = "Tasks that use it will fail."
    return owners.deletion("connection", forms.raw("conn_id"), consequence, actions.delete_connection)


def _fields(stored: ConnectionRecord) -> dict[str, edits.Field]:
    return {
        **{name: edits.line(getattr(stored, name)) for name in ("conn_type", "port", "schema", "login")},
        "host": edits.line(connections.masked(stored).host)._replace(stored=stored.host),
        **{name: edits.hidden(getattr(stored, name)) for name in _SECRETS},
        "description": edits.area(stored.description),
    }


def _edited(stored: ConnectionRecord) -> ConnectionRecord:
    return replace(stored, **{name: _typed(name) for name in edits.changed(_fields(stored))})


def _typed(name: str) -> Any:
    if name == "port":
        return forms.optional_number("port", 0, 65535)
    text = edits.secret(name) if name in _SECRETS else forms.text(name) or None
    if name == "extra" and text:
        with blaming("extra"):
            if not isinstance(parse_json(text, "The extra"), dict):
                raise UserError('The extra must be an object, such as {"key": "value"}.')
    return text
