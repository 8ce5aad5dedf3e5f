"""Lists, their filters, orders and cursors, and logs. The expected answers are those that Airflow 3.3 gives."""

import json
from itertools import pairwise

import jsonschema
import pytest

from orchestrator.files import logs
from orchestrator.queries.logs import CHUNK
from orchestrator.web.api import v2
from tests.support.web import add_user, bearer

pytestmark = pytest.mark.smoke

RUN = "/dags/depot/dagRuns/first"
TASKS = f"{RUN}/taskInstances"


def names(depot, path, field, **query):
    answer = depot.api("GET", path, **query)
    (rows,) = (value for value in answer.values() if isinstance(value, list))
    assert answer["total_entries"] == len(rows)
    return [row[field] for row in rows]


@pytest.fixture(scope="module")
def runs_of_many(depot):
    """Seven runs: two that have ended, and some with no logical date, so that most fields have ties and gaps."""
    for number in range(7):
        date = f"2024-01-0{7 - number}T00:00:00Z" if number % 2 else None
        depot.api("POST", "/dags/many/dagRuns", {"dag_run_id": f"r{number * 3 % 7}", "logical_date": date})
        if number == 1:
            depot.home.finished_runs("many", 2)
            depot.api("PATCH", "/dags/many", {"is_paused": True})


def test_filters_on_dags(depot):
    for query, expected in [
        ({"tags": ["sales", "daily"]}, "depot flaky"),
        ({"tags": ["sales", "daily"], "tags_match_mode": "all"}, "depot"),
        ({"owners": "AN"}, "depot"),
        ({"dag_id_pattern": "N_B|fl%y"}, "flaky on_both"),
        ({"dag_id_prefix_pattern": "on_", "order_by": "-dag_id"}, "on_orders on_both"),
        ({"dag_id_prefix_pattern": "ON"}, ""),
        ({"dag_display_name_pattern": "the d"}, "depot"),
        ({"dag_id_prefix_pattern": "d", "order_by": "dag_display_name"}, "depot doomed"),
        ({"has_asset_schedule": True}, "on_both on_orders"),
        ({"asset_dependency": "s3://depot"}, "on_orders"),
        ({"last_dag_run_state": "success", "dag_id_pattern": "o"}, "depot on_orders"),
        ({"dag_run_state": "success", "dag_run_end_date_lt": "2020-01-01T00:00:00Z"}, ""),
        ({"tags": "sales", "order_by": ["next_dagrun", "-last_run_start_date"]}, "depot flaky"),
        ({"tags": "daily", "bundle_name": "dags-folder", "is_favorite": False}, "depot"),
        ({"bundle_name": "other"}, ""),
    ]:
        assert names(depot, "/dags", "dag_id", **query) == expected.split(), query
    assert depot.api("GET", "/dags/slow")["allowed_run_types"] == ["manual"]
    assert depot.api("GET", "/dagTags", order_by="-name")["tags"] == ["sales", "daily"]
    assert depot.api("GET", "/dags", limit=0) == {"dags": [], "total_entries": 10}


def test_filters_on_runs(depot):
    for query, expected in [
        ({}, "depot on_orders"),
        ({"logical_date_gte": "2024-02-01T00:00:00Z"}, "depot"),
        ({"logical_date_gt": "2024-02-01T00:00:00Z"}, ""),
        ({"run_after_gt": "2024-02-01T00:00:00Z", "duration_lt": 600}, "depot on_orders"),
        ({"run_type": "asset_triggered"}, "on_orders"),
        ({"conf_contains": '"day": 7'}, "depot"),
        ({"conf_contains": "北京"}, "depot"),
        ({"consuming_asset_pattern": "ORDERS"}, "on_orders"),
        ({"consuming_asset_pattern": "%"}, ""),
        ({"run_id_prefix_pattern": "fir", "dag_version": [1, 2]}, "depot"),
        ({"dag_version": 2}, ""),
        ({"triggering_user_name_prefix_pattern": "adm"}, "depot"),
    ]:
        assert names(depot, "/dags/~/dagRuns", "dag_id", dag_id_pattern="o", **query) == expected.split(), query
    batch = {"dag_ids": ["depot"], "states": ["success"], "end_date_gt": "2024-01-01T00:00:00Z"}
    assert depot.api("POST", "/dags/~/dagRuns/list", batch)["total_entries"] == 1


def test_filters_on_task_instances(depot):
    for query, expected in [
        ({"queue": "heavy", "map_index": [0, 2]}, "double double"),
        ({"queue_name_pattern": "fault", "order_by": "-operator"}, "tell.everyone.announce extract"),
        ({"task_group_id": "tell"}, "tell.everyone.announce"),
        ({"task_group_id": "none"}, ""),
        ({"task_display_name_pattern": "orders"}, "extract"),
        ({"operator": "BashOperator", "try_number": 1, "version_number": 1}, "tell.everyone.announce"),
        ({"rendered_map_index_pattern": "1"}, "double"),
        ({"task_id": "extract", "run_id_pattern": "IRS", "order_by": "-run_after"}, "extract"),
        ({"state": ["none", "failed"]}, ""),
        ({"logical_date_lt": "2024-02-01T00:00:00Z"}, ""),
    ]:
        assert names(depot, TASKS, "task_id", **query) == expected.split(), query
    assert names(depot, f"{TASKS}/double/listMapped", "rendered_map_index", order_by="-map_index") == ["2", "1", "0"]


def test_xcoms_assets_and_the_audit_log(depot):
    assert names(depot, f"{TASKS}/extract/xcomEntries", "key") == ["api_key", "return_value", "stats/daily"]
    assert names(depot, "/dags/~/dagRuns/~/taskInstances/~/xcomEntries", "task_id", map_index=2) == ["double"]
    assert names(depot, f"{TASKS}/~/xcomEntries", "key", dag_display_name_pattern="the", xcom_key_pattern="/") == [
        "stats/daily"
    ]
    orders, stock = depot.api("GET", "/assets", name_pattern="orders|stock", order_by="name")["assets"]
    assert [each["task_id"] for each in orders["consuming_tasks"]] == ["tell.everyone.announce"]
    assert stock["aliases"] == depot.api("GET", "/assets/aliases")["asset_aliases"]
    (event,) = depot.api("GET", "/assets/events", asset_id=orders["id"], source_dag_id="depot")["asset_events"]
    assert (event["group"], orders["group"], orders["extra"]) == ("files", "files", {"format": "csv"})
    assert event["id"] == orders["last_asset_event"]["id"]
    assert [(run["dag_id"], run["triggering"]) for run in event["created_dagruns"]] == [("on_orders", True)]
    assert names(depot, f"/assets/{stock['id']}/queuedEvents", "dag_id") == ["on_both"]
    assert names(depot, "/eventLogs", "extra", event_prefix_pattern="trig", dag_id="depot") == ["first"]


@pytest.mark.parametrize("path", ["/dags/many/dagRuns", "/dags/~/dagRuns/~/taskInstances"])
def test_cursors_walk_a_list_both_ways_in_any_order(depot, runs_of_many, path):
    field = "dag_runs" if path.endswith("Runs") else "task_instances"
    orders = ["id", "-id", "start_date", "-end_date", "duration", ["state", "-logical_date"], "-data_interval_start"]
    for order in orders + (["-run_id", "conf"] if field == "dag_runs" else ["operator", "-rendered_map_index"]):
        pages = [depot.api("GET", path, order_by=order, limit=3, cursor="")]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(depot.api("GET", path, order_by=order, limit=3, cursor=cursor))
        whole = depot.api("GET", path, order_by=order, limit=100, cursor="")
        assert [row for page in pages for row in page[field]] == whole[field], order
        assert (pages[0]["previous_cursor"], pages[0]["total_entries"]) == (None, len(whole[field]))
        for earlier, later in pairwise(pages):
            assert depot.api("GET", path, order_by=order, limit=3, cursor=later["previous_cursor"]) == earlier, order


def test_a_cursor_outlives_its_row_and_fits_only_its_order(depot, runs_of_many):
    first = depot.api("GET", "/dags/many/dagRuns", order_by="run_id", limit=2, cursor="")
    depot.api("DELETE", "/dags/many/dagRuns/r1", status=204)
    second = depot.api("GET", "/dags/many/dagRuns", order_by="run_id", limit=2, cursor=first["next_cursor"])
    assert [run["dag_run_id"] for run in second["dag_runs"]] == ["r2", "r3"]
    assert (
        "another order_by" in depot.api("GET", "/dags/many/dagRuns", cursor=first["next_cursor"], status=400)["detail"]
    )
    for cursor in ("x", "é", first["next_cursor"][:-4]):
        depot.api("GET", "/dags/many/dagRuns", order_by="run_id", cursor=cursor, status=400)


def test_what_cannot_be_honoured_is_refused_by_name(depot):
    for path, name in [("/eventLogs", "task_id"), ("/dags", "timetable_type"), ("/dags", "colour"), ("/jobs", "limit")]:
        (mistake,) = depot.api("GET", path, status=422, **{name: "x"})["detail"]
        assert mistake["loc"] == ["query", name] and name in mistake["msg"]
    assert "encrypted" in depot.api("GET", "/variables", order_by="-_val", status=400)["detail"]
    assert (
        "no team 'a'" in depot.api("POST", "/pools", {"name": "p", "slots": 1, "team_name": "a"}, status=404)["detail"]
    )
    assert "no favorites" in depot.api("POST", "/dags/depot/favorite", status=404)["detail"]


def test_a_growing_log_is_followed_by_its_token(depot):
    depot.api("POST", "/dags/slow/dagRuns", {"dag_run_id": "followed"})
    path = "/dags/slow/dagRuns/followed/taskInstances/hold/logs/1"
    depot.home.wait_for_state("slow", "hold", "running")
    depot.home.wait_for(lambda: "holding" in depot.home.log("slow", "hold"))
    so_far = depot.api("GET", path)
    lines = depot.request("GET", depot.root + path, headers=depot.as_admin | {"Accept": "application/x-ndjson"})
    assert list(map(json.loads, lines.data.splitlines())) == so_far["content"]
    assert lines.headers["Airflow-Continuation-Token"] == so_far["continuation_token"]
    assert so_far["content"][0]["timestamp"].endswith("Z")

    depot.home.open_gate("followed")
    depot.home.finished_runs("slow")
    rest = depot.api("GET", path, token=so_far["continuation_token"])
    events = [line["event"] for line in so_far["content"] + rest["content"]]
    assert (events.count("holding"), events.count("released"), rest["continuation_token"]) == (1, 1, None)


def test_a_long_log_loses_nothing(depot):
    text = "short\n" + "日" * CHUNK + "\n\n[2024-99-99 00:00:00] orch - no date\nthe end"
    logs.path_of(depot.home.settings, depot.home.instances("depot")["double[0]"].key).write_text(text)
    events = [line["event"] for line in depot.api("GET", f"{TASKS}/double/logs/1", map_index=0)["content"]]
    assert "".join(events) == text.replace("\n", "")
    assert events[-3:] == ["", "[2024-99-99 00:00:00] orch - no date", "the end"]


def test_a_viewer_neither_reads_nor_probes_what_is_masked(depot):
    add_user(depot.home, "viewer")
    headers = bearer(depot.home, "viewer")

    def as_viewer(path):
        return depot.request("GET", depot.root + path, headers=headers)

    assert as_viewer(f"{TASKS}/extract/xcomEntries/api_key").json()["value"] == "***"
    assert depot.api("GET", f"{TASKS}/extract/xcomEntries/api_key")["value"] == "73019254"
    for query in ("conf_contains=7", "order_by=id&order_by=-conf"):
        assert as_viewer(f"/dags/depot/dagRuns?{query}").status == 403


def test_the_installation(depot):
    depot.home.write("plugins/faulty.py", "misspelt()")
    assert [(each["name"], each["macros"]) for each in depot.api("GET", "/plugins")["plugins"]] == [("loud", ["shout"])]
    assert "faulty.py cannot be loaded" in names(depot, "/plugins/importErrors", "error")[0]
    assert names(depot, "/jobs", "state", job_type="SchedulerJob", is_alive=True) == ["running"]
    assert depot.api("GET", "/config/section/api/option/port")["sections"][0]["options"][0]["key"] == "web_server_port"
    assert depot.request("GET", "/api/v2/version").json()["version"].startswith("3.3.")


def test_our_own_document_describes_the_answers(depot):
    document = depot.api("GET", "/openapi.json")
    assert sum(map(len, document["paths"].values())) == len(v2.EDITION.operations)
    known = {"dag_id": "depot", "dag_run_id": "first", "task_id": "extract", "xcom_key": "return_value"}
    known |= {"try_number": 1, "task_try_number": 1, "version_number": 1, "map_index": -1}
    fitting = 0
    for path, methods in document["paths"].items():
        if "get" in methods:
            places = {each["name"]: known.get(each["name"], 1) for each in methods["get"]["parameters"]}
            answer = depot.request("GET", depot.root + path.format(**places), headers=depot.as_admin)
            described = methods["get"]["responses"]["200" if answer.status == 200 else "default"]
            schema = described["content"]["application/json"]["schema"] | {"components": document["components"]}
            jsonschema.Draft202012Validator(schema).validate(answer.json())
            fitting += answer.status == 200
    assert fitting > 40
