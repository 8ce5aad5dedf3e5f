"""Airflow's addresses, which live on in mails and bookmarks. Each only redirects, so no link changes anything.

A link that acted in Airflow leads to the preview of that action.
"""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound
from werkzeug.wrappers import Response

from orchestrator.model.graph import UNMAPPED
from orchestrator.queries import assets
from orchestrator.web.access import principal, requires
from orchestrator.web.access.login import local_target
from orchestrator.web.api.shapes import number_for
from orchestrator.web.views import forms, urls
from orchestrator.web.views.airflow_links import lists
from orchestrator.web.views.airflow_links.place import ACTIONS, VIEWS, Place
from orchestrator.web.views.routing import Pages

pages = Pages("airflow_links", __name__)

_OF_DAG = "grid, duration, tries, 'landing-times', audit_log, events, versions, required_actions"
_OF_RUN = "details, code, events, asset_events, callbacks, required_actions"
_BY_QUERY = (
    "tree, graph, gantt, duration, tries, landing_times, calendar, code, dag_details, dagrun_details, audit_log, "
    f"log, task, xcom, rendered, 'rendered-templates', 'rendered-k8s', {', '.join(ACTIONS)}"
)
_SHARED_WITH_OURS = {
    "tree.show": "grid",
    "graph.show": "graph",
    "gantt.show": "gantt",
    "code.show": "code",
    "tasks.show": "log",
}
_THEIR_NAMES = {"dag_run_id", "execution_date", "base_date", "num_runs", "task_id", "try_number"}


@pages.get(f"/admin/airflow/<any({_BY_QUERY}):view>")
@pages.get(f"/<any({_BY_QUERY}):view>")
@pages.plain(f"/dags/<dag_id>/<any({_OF_DAG}):view>", "viewer")
def of_dag(view: str, dag_id: str = "") -> Response:
    """1.10 and 2 name the run and the task in the query, and at first the DAG too."""
    if not (dag_id := dag_id or forms.text("dag_id")):
        return redirect(url_for("audit.index" if view == "audit_log" else "dags.index"))
    return redirect(Place.of_query(dag_id).address(view))


@pages.plain(f"/dags/<dag_id>/runs/<run_id>/<any({_OF_RUN}):view>", "viewer")
def of_run(dag_id: str, run_id: str, view: str) -> Response:
    return redirect(Place(dag_id, run_id).address(view))


@pages.plain("/dags/<dag_id>/runs/<run_id>/tasks/<task_id>/<path:rest>", "viewer")
def of_instance(dag_id: str, run_id: str, task_id: str, rest: str) -> Response:
    """In 3, `rest` is a tab, `mapped/N` with or without one, or the id of a group."""
    match rest.rstrip("/").split("/"):
        case [group_id, *_] if task_id == "group" and group_id not in (*VIEWS, "mapped"):
            return redirect(urls.run(dag_id, run_id, f"groups/{urls.quoted(group_id)}"))
        case ["mapped", index, *tabs] if index.removeprefix("-").isdecimal() and len(index) < 11:
            map_index = int(index)
        case ["mapped", *tabs] | [*tabs]:
            map_index = UNMAPPED
    if tabs and tabs[0] not in VIEWS:
        raise NotFound
    return redirect(Place(dag_id, run_id, task_id, map_index).address(tabs[0] if tabs else "log"))


@pages.get("/dags/<dag_id>/tasks/<task_id>")
@pages.plain("/dags/<dag_id>/tasks/<task_id>/<path:rest>", "viewer")
def of_task(dag_id: str, task_id: str, rest: str = "") -> Response:
    group_id = rest.partition("/")[0] if task_id == "group" else ""
    return redirect(Place(dag_id, task_id=group_id or task_id).address("task"))


@pages.plain("/dags/<dag_id>/backfills/<int:backfill_id>", "viewer")
def of_backfill(dag_id: str, backfill_id: int) -> Response:
    return redirect(urls.dag(dag_id, "backfills"))


@pages.get("/assets/<int:asset_id>")
@pages.plain("/assets/<int:asset_id>/<any('asset-state-store'):view>", "viewer")
def of_asset(asset_id: int, view: str = "") -> Response:
    """The number is the API's. One that Airflow gave out means nothing here, and leads to the list."""
    for uri in assets.known(principal()):
        if number_for(uri) == asset_id:
            return redirect(url_for("assets.state" if view else "assets.events", asset=uri))
    return redirect(url_for("assets.index"))


@pages.plain("/login/", "viewer")
def after_sign_in() -> Response:
    """The guard has already sent one who is not signed in to the form."""
    return redirect(local_target(request.args.get("next")))


@requires("viewer")
def of_list() -> Response:
    return redirect(lists.address(lists.PATHS[request.path.rstrip("/")]))


for _path in lists.PATHS:
    pages.add_url_rule(f"{_path}/", view_func=of_list, strict_slashes=False)


@pages.before_app_request
def translate_query() -> ResponseReturnValue | None:
    """Some of Airflow's paths are ours too, and only the names in the query tell whose link it is."""
    names, path = request.args.keys(), request.view_args or {}
    if request.method != "GET" or not names.isdisjoint(("run", "task", "q", "key")):
        return None
    if request.endpoint == "tasks.download_xcom":
        return of_instance(**path, rest="xcom")
    if request.endpoint in ("dags.index", "assets.index") and not names.isdisjoint(lists.THEIR_NAMES):
        return redirect(lists.address(request.endpoint))
    if request.endpoint in _SHARED_WITH_OURS and not names.isdisjoint(_THEIR_NAMES):
        place = Place(**path, map_index=forms.map_index()) if "task_id" in path else Place.of_query(**path)
        return redirect(place.address(_SHARED_WITH_OURS[request.endpoint]))
    return None
