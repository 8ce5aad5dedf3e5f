"""Airflow's own client, unchanged, with its checks of each answer's types left on."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow_client import client as airflow
from airflow_client.client import apis, models
from airflow_client.client.exceptions import ApiException, NotFoundException, UnauthorizedException

from tests.support.web import PASSWORD

FEBRUARY = datetime(2024, 2, 1, tzinfo=UTC)


def connect(site, password=PASSWORD):
    settings = airflow.Configuration(host=f"{site.url}/api/v1", username="admin", password=password)
    return airflow.ApiClient(settings)


@pytest.fixture
def api(shop):
    with connect(shop) as client:
        kinds = {name.removesuffix("Api"): kind for name, kind in vars(apis).items() if name.endswith("Api")}
        yield SimpleNamespace(**{name: kind(client) for name, kind in kinds.items()})


def status_of(call, *arguments):
    with pytest.raises(ApiException) as refusal:
        call(*arguments)
    return refusal.value.status


def test_a_wrong_password_is_refused(shop):
    with connect(shop, "guess") as client, pytest.raises(UnauthorizedException):
        apis.DAGApi(client).get_dags()


def test_dags_and_tasks(api):
    dags = {dag.dag_id: dag for dag in api.DAG.get_dags().dags}
    assert dags["by_cron"].schedule_interval.value == "0 6 * * *"
    assert dags["by_cron"].next_dagrun == datetime(2024, 1, 1, 6, tzinfo=UTC)
    assert (dags["by_delta"].schedule_interval.days, dags["by_delta"].schedule_interval.seconds) == (1, 43200)
    assert dags["by_month"].schedule_interval.value == "relativedelta(months=+1)"
    assert [dag.dag_id for dag in api.DAG.get_dags(tags=["a,b", "other"]).dags] == ["shop"]
    assert 'DAG("flaky"' in api.DAG.get_dag_source(dags["shop"].file_token).content

    details = api.DAG.get_dag_details("shop")
    assert (details.params["day"]["value"], details.catchup) == (1, True)
    assert api.DAG.get_dag_details("on_both").dataset_expression == {"all": ["/srv/stock", "prices"]}
    tasks = api.DAG.get_tasks("shop", order_by="-task_id").tasks
    assert [(task.task_id, task.is_mapped) for task in tasks] == [
        ("extract", False),
        ("double", True),
        ("announce", False),
    ]
    assert api.DAG.get_task("flaky", "load").retries == 1
    with pytest.raises(NotFoundException, match="Did you mean 'shop'"):
        api.DAG.get_dag("shpo")


def test_pausing_and_deleting(api, shop):
    assert api.DAG.patch_dag("doomed", models.DAG(is_paused=True), update_mask=["is_paused"]).is_paused
    (dag,) = api.DAG.patch_dags("doom", models.DAG(is_paused=False)).dags
    assert not dag.is_paused
    api.DAGRun.post_dag_run("doomed", models.DAGRun())
    shop.home.finished_runs("doomed")
    api.DAG.delete_dag("doomed")
    assert shop.home.runs("doomed") == []
    events = api.EventLog.get_event_logs(dag_id="doomed", order_by="-when").event_logs
    assert [(entry.event, entry.owner) for entry in events] == [
        (event, "admin") for event in ("delete", "trigger", "unpause", "pause")
    ]
    assert api.EventLog.get_event_log(events[0].event_log_id).event == "delete"


def test_a_finished_run(api):
    run = api.DAGRun.get_dag_run("shop", "first")
    assert (run.state.value, run.logical_date, run.conf) == ("success", FEBRUARY, {"day": 7, "ratio": "NaN"})
    assert status_of(api.DAGRun.post_dag_run, "shop", models.DAGRun(dag_run_id="first")) == 409
    form = models.ListDagRunsForm(dag_ids=["shop", "by_cron"], states=["success"], execution_date_lte=FEBRUARY)
    assert [run.dag_run_id for run in api.DAGRun.get_dag_runs_batch(form).dag_runs] == ["first"]
    assert api.DAGRun.get_dag_runs("shop", execution_date_gte=FEBRUARY, state=["success"]).total_entries == 1
    assert {each.state: each.count for each in api.DagStats.get_dag_stats("shop").dags[0].stats}["success"] == 1

    place = ("shop", "first")
    assert api.TaskInstance.get_task_instances(*place).total_entries == 5
    announce = api.TaskInstance.get_task_instance(*place, "announce")
    assert (announce.try_number, announce.rendered_fields["bash_command"]) == (1, "echo day 7")
    mapped = api.TaskInstance.get_mapped_task_instances(*place, "double", order_by="-map_index").task_instances
    assert [each.map_index for each in mapped] == [2, 1, 0]
    assert api.TaskInstance.get_mapped_task_instance(*place, "double", 1).queue == "heavy"
    batch = api.TaskInstance.get_task_instances_batch(models.ListTaskInstanceForm(queue=["heavy"]))
    assert {each.task_id for each in batch.task_instances} == {"double"}
    assert "读取 orders" in api.TaskInstance.get_log(*place, "extract", 1).content
    (link,) = api.TaskInstance.get_extra_links(*place, "announce").extra_links
    assert (link.name, link.href) == ("Console", "https://example.com/announce")

    assert [entry.key for entry in api.XCom.get_xcom_entries(*place, "extract").xcom_entries] == [
        "api_key",
        "login",
        "return_value",
        "stats/daily",
    ]
    assert api.XCom.get_xcom_entry(*place, "extract", "return_value").value == "[1, 2, 3]"
    assert api.XCom.get_xcom_entry(*place, "double", "return_value", map_index=2).value == "6"


def test_a_failure_is_read_cleared_and_marked(api, shop):
    place = ("flaky", "by-client")
    api.DAGRun.post_dag_run("flaky", models.DAGRun(dag_run_id="by-client", logical_date=FEBRUARY, note="Hello"))

    def wait_until(state):
        shop.home.wait_for(lambda: api.DAGRun.get_dag_run(*place).state.value == state)

    wait_until("failed")
    assert "the warehouse is closed" in api.TaskInstance.get_log(*place, "load", 2).content
    assert api.TaskInstance.get_task_instance_try_details(*place, "load", 1).try_number == 1

    rehearsed = api.DAG.post_clear_task_instances("flaky", models.ClearTaskInstances(dag_run_id="by-client"))
    assert [each.task_id for each in rehearsed.task_instances] == ["load", "report"]
    assert shop.home.states(*place) == {"load": "failed", "report": "upstream_failed"}
    shop.home.open_gate("by-client")
    api.DAG.post_clear_task_instances("flaky", models.ClearTaskInstances(dry_run=False, end_date=FEBRUARY.isoformat()))
    wait_until("success")

    skipped = models.UpdateTaskState("skipped")
    api.TaskInstance.patch_task_instance(*place, "report", models.UpdateTaskInstance(dry_run=False, new_state=skipped))
    assert shop.home.states(*place)["report"] == "skipped"
    both = models.UpdateTaskInstancesState(
        dry_run=False,
        task_id="load",
        execution_date=FEBRUARY.isoformat(),
        include_downstream=True,
        new_state=models.UpdateTaskState("failed"),
    )
    assert len(api.DAG.post_set_task_instances_state("flaky", both).task_instances) == 2
    assert api.TaskInstance.set_task_instance_note(*place, "load", models.SetTaskInstanceNote("看")).note == "看"
    assert api.DAGRun.set_dag_run_note(*place, models.SetDagRunNote(note="Bye")).note == "Bye"
    assert api.DAGRun.update_dag_run_state(*place, models.UpdateDagRunState(state="failed")).state.value == "failed"

    api.DAGRun.clear_dag_run(*place, models.ClearDagRun(dry_run=False))
    wait_until("success")
    assert api.TaskInstance.get_task_instance(*place, "load").try_number == 4
    api.DAGRun.delete_dag_run(*place)
    assert status_of(api.DAGRun.get_dag_run, *place) == 404


def test_a_pool_holds_a_task_back_and_then_counts_it(api, shop):
    api.Pool.post_pool(models.Pool(name="narrow", slots=1, description="Few"))
    assert status_of(api.Pool.post_pool, models.Pool(name="narrow", slots=1)) == 409
    api.DAGRun.post_dag_run("slow", models.DAGRun(dag_run_id="held"))
    shop.home.wait_for_state("slow", "hold", "scheduled")
    (waiting,) = api.TaskInstance.get_task_instance_dependencies("slow", "held", "hold").dependencies
    assert "narrow" in waiting.reason
    assert shop.api("GET", "/dags/slow/dagRuns/held/taskInstances/after")["state"] is None

    assert api.Pool.patch_pool("narrow", models.Pool(slots=5), update_mask=["slots"]).description == "Few"
    shop.home.wait_for_state("slow", "hold", "running")
    pool = {pool.name: pool for pool in api.Pool.get_pools().pools}["narrow"]
    assert (pool.running_slots, pool.occupied_slots, pool.open_slots) == (2, 2, 3)
    metrics = shop.request("GET", "/metrics", headers=shop.as_admin).data.decode()
    assert 'orch_pool_occupied_slots{pool="narrow"} 2.0' in metrics

    api.DAGRun.update_dag_run_state("slow", "held", models.UpdateDagRunState(state="failed"))
    shop.home.wait_for_state("slow", "hold", "failed")
    api.Pool.delete_pool("narrow")
    assert status_of(api.Pool.get_pool, "narrow") == 404


def test_variables_and_connections(api, shop):
    api.Variable.post_variables(models.Variable(key="team/地区", value="north", description="Where"))
    changed = api.Variable.patch_variable("team/地区", models.Variable(key="team/地区", value="south"))
    assert (changed.value, changed.description) == ("south", "Where")
    assert "team/地区" in [each.key for each in api.Variable.get_variables().variables]
    api.Variable.delete_variable("team/地区")
    assert status_of(api.Variable.get_variable, "team/地区") == 404

    new = models.Connection(connection_id="crm", conn_type="http", host="crm.test", password="hunter22", port=81)
    api.Connection.post_connection(new)
    assert status_of(api.Connection.post_connection, new) == 409
    api.Connection.patch_connection("crm", models.Connection(host="new.test", port=1), update_mask=["host"])
    assert [(each.host, each.port) for each in api.Connection.get_connections().connections] == [("new.test", 81)]
    assert shop.home.json("connections", "get", "crm")[0]["password"] == "hunter22"
    api.Connection.delete_connection("crm")
    assert status_of(api.Connection.get_connection, "crm") == 404


def test_datasets(api, shop):
    orders = api.Dataset.get_dataset("s3://shop/orders.csv")
    assert (orders.producing_tasks[0].task_id, orders.consuming_dags[0].dag_id) == ("extract", "on_orders")
    assert [each.uri for each in api.Dataset.get_datasets(dag_ids="on_both").datasets] == ["/srv/stock", "prices"]
    (event,) = api.Dataset.get_dataset_events(dataset_id=orders.id).dataset_events
    assert (event.source_run_id, event.created_dagruns[0].dag_id) == ("first", "on_orders")

    def update(uri):
        api.Dataset.create_dataset_event(models.CreateDatasetEvent(uri, extra={"by": "hand"}))

    update("/srv/stock")
    assert api.Dataset.get_dag_dataset_queued_event("on_both", "/srv/stock").uri == "/srv/stock"
    api.Dataset.delete_dataset_queued_events("/srv/stock")
    update("prices")
    assert [each.uri for each in api.Dataset.get_dag_dataset_queued_events("on_both").datasets] == ["prices"]
    update("/srv/stock")
    (run,) = shop.home.finished_runs("on_both")
    consumed = api.DAGRun.get_upstream_dataset_events("on_both", run.run_id).dataset_events
    assert [(each.dataset_uri, each.extra) for each in consumed] == [
        (uri, {"by": "hand"}) for uri in ("prices", "/srv/stock")
    ]


def test_users(api):
    roles = [models.UserCollectionItemRoles(name="Op"), models.UserCollectionItemRoles(name="Viewer")]
    api.User.post_user(models.User(username="Temp", password="p", email="t@example.com", roles=roles))
    assert api.User.patch_user("temp", models.User(first_name="T")).roles[0].name == "Op"
    assert [user.username for user in api.User.get_users().users] == ["admin", "temp"]
    api.User.delete_user("temp")
    assert status_of(api.User.get_user, "temp") == 404
    assert status_of(api.User.delete_user, "admin") == 400


def test_import_errors_and_health(api):
    (error,) = api.ImportError.get_import_errors().import_errors
    assert error.filename.endswith("/dags/broken.py")
    assert "NameError" in api.ImportError.get_import_error(error.import_error_id).stack_trace
    assert api.Monitoring.get_health().scheduler.status.value == "healthy"
    assert api.Monitoring.get_version().version.startswith("2.")
