"""The page of one task instance, or of all instances of a mapped task."""

import json
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any

from flask import Blueprint, Response
from sqlalchemy import Connection

from orchestrator.actions.explain import explain_task
from orchestrator.errors import NotFound
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.spec import TaskSpec
from orchestrator.model.states import TaskState
from orchestrator.store import dags, runs
from orchestrator.store.browse import details, history, matrix
from orchestrator.store.browse.common import Row
from orchestrator.web import hidden
from orchestrator.web.access import current_db, requires
from orchestrator.web.views import forms, prose, times
from orchestrator.web.views.dag import Shown, render
from orchestrator.web.views.live import live

LONGEST_XCOM = 20_000

pages = Blueprint("tasks", __name__)


class Tab(StrEnum):
    LOG = auto()
    RENDERED = auto()
    XCOM = auto()
    DOCS = auto()


@pages.get("/dags/<dag_id>/runs/<run_id>/tasks/<task_id>")
@requires("viewer")
@live
def show(dag_id: str, run_id: str, task_id: str) -> str:
    map_index, tab = forms.map_index(), forms.choice("tab", Tab) or Tab.LOG
    answers = explain_task(current_db(), dag_id, run_id, task_id, map_index, zone=times.zone())
    with current_db().read() as tx:
        dag, run = Shown.load(tx, dag_id), history.find_run(tx, dag_id, run_id)
        about = {"run": run, "answers": answers, "neighbours": history.neighbours(tx, dag_id, run.sort_date)}
        instance = details.instance(tx, run.id, task_id, map_index)
        if instance is None:
            return render(tx, "dag/several.html", dag, **about, **_all_instances(tx, run, task_id, map_index))
        plan = dags.plan(tx, run.version_id)
        task, tries = plan.tasks.get(task_id), details.tries(tx, instance.id)
        attempt = _picked_try(tries)
        return render(
            tx,
            "dag/task.html",
            dag,
            instance=instance,
            task=task,
            upstream=plan.upstream.get(task_id, ()),
            tries=tries,
            attempt=attempt,
            links=hidden.web_links(attempt.links if attempt else None),
            part=tab,
            **about,
            **_content(tx, tab, instance, attempt, task),
        )


def _all_instances(tx: Connection, run: Row, task_id: str, map_index: int) -> dict[str, Any]:
    if map_index != UNMAPPED:
        raise NotFound(f"instance of {task_id} with the map index", str(map_index))
    state, place = forms.choice("state", TaskState), forms.wanted_slice()
    return {
        "name": task_id,
        "target": {"task": task_id},
        "counts": matrix.state_counts(tx, run.id, [task_id]),
        "page": forms.fetched(history.instances_of_run(tx, run.id, [task_id], state, place), place),
    }


def _picked_try(tries: Sequence[Row]) -> Row | None:
    number = forms.optional_number("try")
    attempt = next((each for each in tries if number in (None, each.try_number)), None)
    if attempt is None and number is not None:
        raise NotFound("try with the number", str(number))
    return attempt


def _content(tx: Connection, tab: Tab, instance: Row, attempt: Row | None, task: TaskSpec | None) -> dict[str, Any]:
    if tab is Tab.RENDERED:
        return {"fields": json.loads((attempt and attempt.rendered) or "{}")}
    if tab is Tab.DOCS:
        return {"documents": [prose.document(*each) for each in (task.docs.items() if task else ())]}
    if tab is Tab.XCOM:
        place = forms.wanted_slice()
        page = forms.fetched(details.xcoms(tx, instance.id, LONGEST_XCOM, place), place)
        return {
            "page": page,
            "values": {row.key: hidden.for_page(row.value, row.key) for row in page.rows if row.value},
        }
    return {}


@pages.get("/dags/<dag_id>/runs/<run_id>/tasks/<task_id>/xcom")
@requires("viewer")
def download_xcom(dag_id: str, run_id: str, task_id: str) -> Response:
    key = forms.raw("key")
    with current_db().read() as tx:
        entry = details.xcom_entry(tx, find_instance(tx, dag_id, run_id, task_id).id, key)
    if entry is None:
        raise NotFound("XCom", key)
    return forms.download("xcom.json", [json.dumps(hidden.for_page(entry.value, key)).encode()])


def find_instance(tx: Connection, dag_id: str, run_id: str, task_id: str) -> Row:
    if instance := details.instance(tx, runs.get(tx, dag_id, run_id).id, task_id, forms.map_index()):
        return instance
    raise NotFound(f"task instance in {run_id} called", task_id)
