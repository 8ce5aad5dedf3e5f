"""Who did what."""

from flask import Blueprint, render_template

from orchestrator.store.browse import history
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import forms
from orchestrator.web.views.dag import Shown, render
from orchestrator.web.views.live import live

pages = Blueprint("audit", __name__)


@pages.get("/audit")
@requires("admin")
@live
def index() -> str:
    """It names users, their addresses, variables and connections."""
    place = forms.wanted_slice()
    with current_db().read() as tx:
        return render_template(
            "audit.html", page=forms.fetched(history.audit_page(tx, None, forms.text("q"), place), place)
        )


@pages.get("/dags/<dag_id>/audit")
@requires("viewer")
@live
def of_dag(dag_id: str) -> str:
    place = forms.wanted_slice()
    with current_db().read() as tx:
        page = forms.fetched(history.audit_page(tx, dag_id, forms.text("q"), place), place)
        return render(tx, "audit.html", Shown.load(tx, dag_id), page=page)
