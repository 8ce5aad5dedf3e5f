"""Datasets, which Airflow 3 calls assets: who updates each, who waits for it, and its events."""

from itertools import groupby
from operator import itemgetter

from flask import Blueprint, render_template

from orchestrator.store import listings
from orchestrator.store.browse import history
from orchestrator.web import hidden
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import forms
from orchestrator.web.views.live import live

pages = Blueprint("assets", __name__)


@pages.get("/datasets")
@requires("viewer")
@live
def index() -> str:
    words = forms.text("q")
    with current_db().read() as tx:
        by_asset = [list(uses) for _, uses in groupby(listings.asset_uses(tx), itemgetter("name", "uri"))]
    found = [uses for uses in by_asset if forms.matches(words, uses[0]["name"], uses[0]["uri"])]
    return render_template("datasets.html", page=forms.paged(found))


@pages.get("/datasets/events")
@requires("viewer")
@live
def events() -> str:
    place = forms.wanted_slice()
    with current_db().read() as tx:
        page = forms.fetched(history.asset_events_page(tx, forms.text("dataset"), place), place)
    extras = {event.id: hidden.for_page(event.extra) for event in page.rows}
    return render_template("dataset_events.html", page=page, extras=extras)
