"""The API over plain HTTP: paging, filters, bad requests, and the OpenAPI document."""

import json
import re
from urllib.parse import quote

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.files import logs
from orchestrator.web.api import OPERATIONS, outputs
from tests.support.web import add_user, bearer

pytestmark = pytest.mark.smoke

FIRST = "/dags/shop/dagRuns/first"
EXTRACT = f"{FIRST}/taskInstances/extract"


def test_pages_cover_a_list_once_in_any_order(shop):
    for day in (3, 1, 4, 2, 5):
        shop.api(
            "POST", "/dags/empty_runs/dagRuns", {"dag_run_id": f"d{day}", "logical_date": f"2024-03-0{day}T00:00:00Z"}
        )
    shop.home.finished_runs("empty_runs", 5)

    def ids(**query):
        pages = [shop.api("GET", "/dags/empty_runs/dagRuns", limit=2, offset=at, **query) for at in (0, 2, 4, 6)]
        found = [run["dag_run_id"] for page in pages for run in page["dag_runs"]]
        assert {page["total_entries"] for page in pages} == {len(found)}
        return " ".join(found)

    assert ids() == ids(order_by="state") == "d3 d1 d4 d2 d5"
    assert ids(order_by="-execution_date") == "d5 d4 d3 d2 d1"
    assert ids(execution_date_gte="2024-03-02T00:00:00Z", execution_date_lte="2024-03-04T07:59:59+08:00") == "d3 d2"
    unescaped_plus = shop.api("GET", "/dags/empty_runs/dagRuns?execution_date_gte=2024-03-05T00:00:00+00:00")
    assert unescaped_plus["dag_runs"][0]["logical_date"] == "2024-03-05T00:00:00+00:00"
    only = shop.api("GET", "/dags/empty_runs/dagRuns", fields=["dag_run_id", "state"], limit=1)
    assert only == {"dag_runs": [{"dag_run_id": "d3", "state": "success"}], "total_entries": 5}


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ({"state": ["success", "failed"]}, 5),
        ({"state": "none"}, 0),
        ({"pool": "default_pool"}, 5),
        ({"queue": "heavy"}, 3),
        ({"queue": "default", "pool": "default_pool"}, 2),
        ({"executor": "CeleryExecutor"}, 0),
        ({"duration_gte": 0, "duration_lte": 600}, 5),
        ({"duration_gte": 600}, 0),
        ({"start_date_lte": "2024-01-01T00:00:00Z"}, 0),
        ({"execution_date_lte": "2024-02-01T00:00:00Z", "updated_at_gte": "2024-01-01T00:00:00Z"}, 5),
    ],
)
def test_filters_on_task_instances(shop, query, count):
    found = shop.api("GET", "/dags/shop/dagRuns/~/taskInstances", **query)
    assert len(found["task_instances"]) == found["total_entries"] == count


def test_nan_is_still_json(shop):
    entry = f"{EXTRACT}/xcomEntries/stats/daily"
    assert shop.api("GET", entry, stringify="false")["value"] == {"mean": "NaN", "rows": 3}
    assert shop.api("GET", entry)["value"] == "{'mean': nan, 'rows': 3}"


def test_a_viewer_cannot_read_what_the_pages_mask(shop):
    secret = {"next": {"token": "73019254"}}
    shop.api("POST", "/dags/by_month/dagRuns", {"dag_run_id": "secretive", "conf": secret})
    shop.api("POST", "/datasets/events", {"dataset_uri": "s3://shop/keys", "extra": secret})
    viewer = bearer(shop.home, add_user(shop.home, "viewer", "onlooker").username)
    xcoms = [
        f"{EXTRACT}/xcomEntries/{key}?stringify={way}" for key in ("login", "api_key") for way in ("true", "false")
    ]
    runs = ["/dags/by_month/dagRuns", "/dags/by_month/dagRuns/secretive"]
    for path in (*xcoms, *runs, "/datasets/events", "/dags/by_month/details"):
        is_stored_masked = path.endswith("/details")
        assert ("73019254" in json.dumps(shop.api("GET", path))) != is_stored_masked, path
        seen = shop.request("GET", f"/api/v1{path}", headers=viewer).data.decode()
        assert "***" in seen and "73019254" not in seen, path
    harmless = shop.request("GET", f"/api/v1{EXTRACT}/xcomEntries/stats/daily", headers=viewer)
    assert harmless.json()["value"] == "{'mean': nan, 'rows': 3}"
    shop.api("DELETE", "/users/onlooker", status=204)


def test_a_long_log_comes_in_pieces_that_split_no_character(shop):
    path = logs.path_of(shop.home.settings, shop.home.instances("shop", "first")["double[0]"].key)
    text = "日" * (outputs.LOG_PIECE_BYTES // 2)
    path.write_text(text)
    address, pieces, token = f"{FIRST}/taskInstances/double/logs/1", [], ""
    while (answer := shop.api("GET", address, map_index=0, token=token))["content"]:
        pieces.append(answer["content"])
        token = answer["continuation_token"]
    assert (len(pieces), "".join(pieces) == text) == (2, True)
    as_text = shop.request("GET", f"/api/v1{address}?map_index=0", headers=shop.as_admin)
    assert (as_text.headers["Content-Type"], as_text.data == text.encode()) == ("text/plain; charset=utf-8", True)


TRIGGER = ("POST", "/dags/shop/dagRuns")
CLEAR = ("POST", "/dags/shop/clearTaskInstances")
REFUSALS = {
    "negative limit": ("GET", "/dags?limit=-1", None, 400, "limit"),
    "huge offset": ("GET", f"/dags?offset={10**30}", None, 400, "offset"),
    "unknown order": ("GET", "/dags?order_by=nothing", None, 400, "order_by"),
    "unknown parameter": ("GET", "/dags?pasued=true", None, 400, "pasued"),
    "unknown field asked for": ("GET", "/dags/shop?fields=nothing", None, 400, "nothing"),
    "unknown state": ("GET", f"{FIRST}/taskInstances?state=done", None, 400, "state"),
    "NUL in a path": ("GET", "/dags/a%00b", None, 400, "NUL"),
    "mapped without index": ("GET", f"{FIRST}/taskInstances/double", None, 404, "map_index"),
    "no such try": ("GET", f"{EXTRACT}/logs/2", None, 404, "try"),
    "no such run": ("GET", "/dags/shop/dagRuns/frist/taskInstances", None, 404, "frist"),
    "no such method": ("PUT", "/dags", None, 405, "PUT, only GET, PATCH"),
    "no such path": ("GET", "/dag", None, 404, "'/api/v1/dag'"),
    "not offered": ("GET", "/config", None, 404, "orch config list"),
    "not JSON": (*TRIGGER, "{conf: 1}", 400, "JSON"),
    "not UTF-8": (*TRIGGER, b'{"note": "\xff"}', 400, "JSON"),
    "not an object": (*TRIGGER, [], 400, "object"),
    "deep body": (*TRIGGER, "[" * 100_000, 400, "nested"),
    "deep conf": (*TRIGGER, '{"conf": ' + '{"a": ' * 200 + "1" + "}" * 201, 400, "conf"),
    "large conf": (*TRIGGER, {"conf": {"a": "x" * 2**20}}, 400, "conf"),
    "conf as text": (*TRIGGER, {"conf": "{}"}, 400, "conf"),
    "conf against params": (*TRIGGER, {"conf": {"day": "seven"}}, 400, "day"),
    "misspelt field": (*TRIGGER, {"config": {}}, 400, "config"),
    "date without zone": (*TRIGGER, {"logical_date": "2024-01-01T00:00:00"}, 400, "logical_date"),
    "date without time": (*TRIGGER, {"logical_date": "2024-01-01"}, 400, "such as 2024-01-31T00:00:00Z"),
    "half an interval": (*TRIGGER, {"data_interval_end": "2024-01-01T00:00:00Z"}, 400, "data_interval_start"),
    "long run id": (*TRIGGER, {"dag_run_id": "x" * 251}, 400, "dag_run_id"),
    "lone surrogate": (*TRIGGER, '{"note": "\\ud800"}', 400, "note"),
    "no tasks": (*CLEAR, {"task_ids": []}, 400, "task_ids"),
    "empty run id": (*CLEAR, {"dag_run_id": ""}, 404, "run"),
    "missing field": ("POST", "/pools", {"name": "p"}, 400, "slots"),
    "renaming": ("PATCH", "/pools/default_pool", {"name": "other"}, 400, "name"),
    "mask without value": ("PATCH", "/pools/default_pool?update_mask=slots", {}, 400, "slots"),
}


def test_a_bad_request_is_told_what_is_wrong(shop):
    for case, (method, path, body, status, named) in REFUSALS.items():
        problem = shop.api(method, path, body, status=status)
        assert (problem["status"], named in problem["detail"]) == (status, True), (case, problem)
    assert len(shop.home.runs("shop")) == 1


def test_an_oversized_body_is_refused_before_it_is_sent(shop):
    headers = shop.as_admin | {"Content-Length": str(2**30), "Connection": "close"}
    answer = shop.request("POST", "/api/v1/variables", headers=headers)
    assert (answer.status, "16,777,216 bytes" in answer.json()["detail"]) == (413, True)


@pytest.fixture
def document(shop):
    return shop.api("GET", "/openapi.json")


def address_of(path, **names):
    known = {
        "role_name": "Op",
        "dag_id": "shop",
        "dag_run_id": "first",
        "task_id": "extract",
        "xcom_key": "return_value",
    }
    known |= {"task_try_number": 1, "map_index": 1, "pool_name": "default_pool", "username": "admin"}
    known |= {"uri": "s3://shop/orders.csv", "event_log_id": 1, "file_token": b"shop.py".hex()}
    known |= {"task_id": "double"} if "apped" in path or "map_index" in path else {}
    return re.sub(r"\{(\w+)\}", lambda found: quote(str((known | names).get(found[1], 0)), safe=""), path)


def test_every_answer_fits_the_document(shop, document):
    assert sum(map(len, document["paths"].values())) == len(OPERATIONS)
    missing = set()
    for path, methods in document["paths"].items():
        if "get" in methods:
            headers = shop.as_admin | {"Accept": "application/json"}
            answer = shop.request("GET", f"/api/v1{address_of(path)}", headers=headers)
            described = methods["get"]["responses"]["200" if answer.status == 200 else "default"]
            schema = described["content"][answer.headers["Content-Type"]]["schema"]
            jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(answer.json())
            missing |= {path} if answer.status != 200 else set()
    by_name = {"/variables/{variable_key}", "/connections/{connection_id}", "/importErrors/{import_error_id}"}
    by_name |= {"/teams/{team_name}"}
    assert {path for path in missing if "queuedEvent" not in path} == by_name


def test_no_odd_value_is_a_server_error(shop, document):
    odd_texts = ["", "-", "%", "\\", "'\"<é>", "9" * 30, "nan", "0001-01-01T00:00:00+14:00", "x" * 300, "00"]
    requests = []
    for path, methods in document["paths"].items():
        for parameter in methods.get("get", {}).get("parameters", ()):
            is_in_path, name = parameter["in"] == "path", parameter["name"]
            requests += [
                (name, address_of(path, **{name: text}) if is_in_path else f"{address_of(path)}?{name}={quote(text)}")
                for text in odd_texts
            ]
    # Parameters of one name share their code, so a third of the requests is enough.
    for _, address in sorted(requests)[::3]:
        assert shop.request("GET", f"/api/v1{address}", headers=shop.as_admin).status < 500, address

    for path in ("/dags/~/dagRuns/list", "/dags/~/dagRuns/~/taskInstances/list", "/dags/{dag_id}/clearTaskInstances"):
        shape = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]["$ref"]
        for name in document["components"]["schemas"][shape.rpartition("/")[2]]["properties"].keys() - {"dry_run"}:
            for value in (None, 10**30, float("nan"), "\0", ["\ud800"], [None], [["a", 1]], {}):
                body = json.dumps({name: value})
                answer = shop.request("POST", f"/api/v1{address_of(path)}", headers=shop.as_admin, body=body)
                assert answer.status < 500, (path, body)


def test_metrics(shop):
    text = shop.request("GET", "/metrics", headers=shop.as_admin).data.decode()
    families = text_string_to_metric_families(text)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert samples["orch_scheduler_up",] == samples["orch_import_errors",] == 1
    assert samples["orch_dags", "paused"] == 3
    assert samples["orch_dag_last_success_timestamp_seconds", "shop"] == shop.home.runs("shop")[0].end_date.timestamp()
