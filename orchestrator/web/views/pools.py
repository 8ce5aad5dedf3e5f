"""Pools, and how full they are."""

from collections import Counter

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from orchestrator.actions import pools as actions
from orchestrator.errors import AlreadyExists
from orchestrator.model.limits import UNLIMITED, Pool
from orchestrator.model.states import OCCUPYING, TaskState
from orchestrator.store.api import vitals
from orchestrator.store.named import pools
from orchestrator.web.access import actor, current_db, requires
from orchestrator.web.views import forms
from orchestrator.web.views.live import live

pages = Blueprint("pools", __name__, url_prefix="/pools")


@pages.get("")
@requires("viewer")
@live
def index() -> str:
    with current_db().read() as tx:
        page, slots = forms.paged(list(pools.load(tx).values())), vitals.pool_slots(tx)
    taken = {pool.name: _taken(pool, slots[pool.name]) for pool in page.rows}
    return render_template("admin/pools.html", page=page, slots=slots, taken=taken)


@pages.route("/new", methods=["GET", "POST"])
@requires("operator")
def create() -> ResponseReturnValue:
    if not forms.is_submitted():
        return render_template("admin/pool.html", pool=Pool("", 1))
    with current_db().read() as tx:
        if forms.text("name") in pools.load(tx):
            raise AlreadyExists(f"There is already a pool {forms.text('name')!r}.")
    return _save(forms.text("name"))


@pages.route("/edit", methods=["GET", "POST"])
@requires("operator")
def edit() -> ResponseReturnValue:
    pool = actions.get_pool(current_db(), forms.raw("name"))
    return _save(pool.name) if forms.is_submitted() else render_template("admin/pool.html", pool=pool)


@pages.route("/delete", methods=["GET", "POST"])
@requires("operator")
def delete() -> ResponseReturnValue:
    name = forms.raw("name")
    if not forms.is_submitted():
        consequence = "Tasks that name it will wait until it exists again."
        return forms.confirm(f"Delete the pool {name}?", consequence, "Delete", url_for(".index"))
    actions.delete_pool(current_db(), name, actor())
    return forms.done(f"Deleted {name}.", url_for(".index"))


def _taken(pool: Pool, slots: Counter[TaskState]) -> int:
    return sum(slots[state] for state in OCCUPYING) + pool.include_deferred * slots[TaskState.DEFERRED]


def _save(name: str) -> ResponseReturnValue:
    pool = Pool(
        name, forms.number("slots", 1, UNLIMITED), forms.flag("include_deferred"), forms.text("description") or None
    )
    actions.set_pool(current_db(), pool, actor())
    return forms.done(f"Saved {name}.", url_for(".index"))
