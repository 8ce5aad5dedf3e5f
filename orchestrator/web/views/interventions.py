"""Clearing, marking, notes and deleting. A GET shows what would happen, and a POST to the same address does it."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, render_template, url_for
from flask.typing import ResponseReturnValue

from orchestrator.actions import clear, delete, mark, notes
from orchestrator.actions.selection import Impact, Selection
from orchestrator.errors import NotFound, UserError
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.states import LIVE, RunState, TaskState
from orchestrator.store import runs
from orchestrator.web.access import actor, current_db, requires
from orchestrator.web.views import forms, urls
from orchestrator.web.views.tasks import find_instance
from orchestrator.wording import counted

MOST_LISTED = 200

pages = Blueprint("interventions", __name__)


@pages.route("/dags/<dag_id>/runs/<run_id>/clear", methods=["GET", "POST"])
@requires("operator")
def clear_tasks(dag_id: str, run_id: str) -> ResponseReturnValue:
    db, selection = current_db(), _selection(dag_id, run_id)
    if not forms.is_submitted():
        return _preview(selection, lambda: clear.preview_clear(db, selection), verb="Clear")
    impact = clear.clear(db, selection, actor())
    return forms.done(f"Cleared {counted(len(impact.chosen) + len(impact.freed), 'task')}.", _back(dag_id, run_id))


@pages.route("/dags/<dag_id>/runs/<run_id>/mark", methods=["GET", "POST"])
@requires("operator")
def mark_tasks(dag_id: str, run_id: str) -> ResponseReturnValue:
    if not (forms.text("task") or forms.text("group")):
        return _mark_run(dag_id, run_id)
    db, selection = current_db(), _selection(dag_id, run_id)
    state = forms.choice("state", TaskState) or TaskState.SUCCESS
    if not forms.is_submitted():
        return _preview(selection, lambda: mark.preview_mark(db, selection, state), verb="Mark", state=state)
    impact = mark.mark(db, selection, state, actor())
    return forms.done(f"Marked {counted(len(impact.chosen), 'task')} {state}.", _back(dag_id, run_id))


@pages.route("/dags/<dag_id>/runs/<run_id>/note", methods=["GET", "POST"])
@requires("operator")
def note(dag_id: str, run_id: str) -> ResponseReturnValue:
    db, task_id, back = current_db(), forms.text("task"), _back(dag_id, run_id)
    if not forms.is_submitted():
        with db.read() as tx:
            noted = find_instance(tx, dag_id, run_id, task_id).note if task_id else runs.get(tx, dag_id, run_id).note
        return render_template("actions/note.html", name=task_id or run_id, note=noted, back=back)
    if task_id:
        notes.set_instance_note(db, dag_id, run_id, task_id, forms.map_index(), forms.text("note"), actor())
    else:
        notes.set_run_note(db, dag_id, run_id, forms.text("note"), actor())
    return forms.done("The note is saved.", back)


@pages.route("/dags/<dag_id>/runs/<run_id>/delete", methods=["GET", "POST"])
@requires("operator")
def delete_run(dag_id: str, run_id: str) -> ResponseReturnValue:
    if forms.is_submitted():
        delete.delete_run(current_db(), dag_id, run_id, actor())
        return forms.done(f"Deleted {run_id}.", urls.dag(dag_id), must_leave=True)
    lost = counted(delete.preview_delete(current_db(), dag_id, run_id).instances, "task instance")
    return forms.confirm(
        f"Delete {run_id}?", f"Its {lost} and their logs go for good.", "Delete", _back(dag_id, run_id)
    )


@pages.route("/dags/<dag_id>/delete", methods=["GET", "POST"])
@requires("operator")
def delete_dag(dag_id: str) -> ResponseReturnValue:
    if forms.is_submitted():
        delete.delete_dag(current_db(), dag_id, actor())
        return forms.done(f"Deleted {dag_id}.", url_for("dags.index"), must_leave=True)
    lost = delete.preview_delete(current_db(), dag_id)
    consequence = (
        f"Its {counted(lost.runs, 'run')}, {counted(lost.instances, 'task instance')} and their logs go for good. "
        "If a file still defines the DAG, it comes back as a new one."
    )
    return forms.confirm(f"Delete {dag_id}?", consequence, "Delete", urls.dag(dag_id))


def _mark_run(dag_id: str, run_id: str) -> ResponseReturnValue:
    db, state = current_db(), forms.choice("state", RunState) or RunState.SUCCESS
    if forms.is_submitted():
        mark.mark_run(db, dag_id, run_id, state, actor())
        return forms.done(f"Marked the run {state}.", _back(dag_id, run_id))
    whole = Selection(dag_id=dag_id, run_ids=(run_id,))
    return _preview(whole, lambda: mark.preview_mark_run(db, dag_id, run_id, state), verb="Mark", state=state)


def _selection(dag_id: str, run_id: str) -> Selection:
    task_id, group = forms.text("task"), forms.text("group")
    return Selection(
        dag_id=dag_id,
        run_ids=(run_id,),
        instances=((task_id, forms.map_index()),) if task_id else (),
        groups=(group,) if group else (),
        upstream=forms.flag("upstream"),
        downstream=forms.flag("downstream"),
        past=forms.flag("past"),
        future=forms.flag("future"),
        only_failed=forms.flag("only_failed"),
    )


def _preview(selection: Selection, look: Callable[[], Impact], **context: Any) -> str:
    impact, fault = Impact([], []), None
    try:
        impact = look()
    except NotFound:
        raise
    except UserError as error:  # Other options may do.
        fault = str(error)
    index = forms.map_index()
    return render_template(
        "actions/tasks.html",
        selection=selection,
        name=(forms.text("task") or forms.text("group")) + ("" if index == UNMAPPED else f"[{index}]"),
        impact=impact,
        fault=fault,
        most=MOST_LISTED,
        running=sum(target.state in LIVE for target in impact.chosen),
        back=_back(selection.dag_id, selection.run_ids[0]),
        **context,
    )


def _back(dag_id: str, run_id: str) -> str:
    task_id = forms.text("task")
    return urls.task(dag_id, run_id, task_id, forms.map_index()) if task_id else urls.run(dag_id, run_id)
