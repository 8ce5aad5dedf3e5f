"""Variables. A secret value never reaches a page; only an admin's export holds it."""

from flask import Blueprint, Response, render_template, request, url_for
from flask.typing import ResponseReturnValue

from orchestrator.actions import documents
from orchestrator.actions import variables as actions
from orchestrator.errors import AlreadyExists
from orchestrator.store.named import variables
from orchestrator.web.access import actor, current_db, requires
from orchestrator.web.hidden import unless_secret
from orchestrator.web.views import forms
from orchestrator.web.views.live import live
from orchestrator.wording import counted

pages = Blueprint("variables", __name__, url_prefix="/variables")


@pages.get("")
@requires("operator")
@live
def index() -> str:
    db, words = current_db(), forms.text("q")
    with db.read() as tx:
        page = forms.paged([each for each in variables.descriptions(tx).items() if forms.matches(words, *each)])
        shown = {key: unless_secret(key, variables.get(tx, db.cipher, key) or "") for key, _ in page.rows}
    return render_template("admin/variables.html", page=page, values=shown)


@pages.route("/new", methods=["GET", "POST"])
@requires("operator")
def create() -> ResponseReturnValue:
    if not forms.is_submitted():
        return render_template("admin/variable.html", key=None, value="", description=None)
    with current_db().read() as tx:
        if forms.text("key") in variables.descriptions(tx):
            raise AlreadyExists(f"There is already a variable {forms.text('key')!r}.")
    return _save(forms.text("key"), forms.raw("value"))


@pages.route("/edit", methods=["GET", "POST"])
@requires("operator")
def edit() -> ResponseReturnValue:
    key = forms.raw("key")
    stored = actions.get_variable(current_db(), key)
    shown = unless_secret(key, stored)
    if forms.is_submitted():
        is_untouched = forms.raw("value") == (shown or "").replace("\r\n", "\n")
        return _save(key, stored if is_untouched else forms.raw("value"))
    with current_db().read() as tx:
        return render_template(
            "admin/variable.html", key=key, value=shown, description=variables.descriptions(tx).get(key)
        )


@pages.route("/delete", methods=["GET", "POST"])
@requires("operator")
def delete() -> ResponseReturnValue:
    key = forms.raw("key")
    if not forms.is_submitted():
        return forms.confirm(f"Delete the variable {key}?", "Its value goes for good.", "Delete", url_for(".index"))
    actions.delete_variable(current_db(), key, actor())
    return forms.done(f"Deleted {key}.", url_for(".index"))


@pages.route("/import", methods=["GET", "POST"])
@requires("operator")
def import_file() -> ResponseReturnValue:
    if not forms.is_submitted():
        return render_template("admin/import.html")
    file = request.files["file"]
    on_existing: documents.OnExisting = "overwrite" if forms.flag("overwrite") else "skip"
    result = actions.import_variables(
        current_db(), file.read(), documents.format_of(file.filename or ""), on_existing, actor()
    )
    kept = f" Kept {len(result.skipped):,} that existed." if result.skipped else ""
    return forms.done(f"Imported {counted(len(result.written), 'variable')}.{kept}", url_for(".index"))


@pages.get("/export")
@requires("admin")
def export() -> Response:
    return forms.download("variables.json", [documents.to_json(actions.export_variables(current_db())).encode()])


def _save(key: str, value: str) -> ResponseReturnValue:
    actions.set_variable(current_db(), key, value, forms.text("description"), actor())
    return forms.done(f"Saved {key}.", url_for(".index"))
