"""Roles in teams: how they are given, and what reaches from one team into another."""

import json
import re

import pytest

from orchestrator.actions import clear, delete, pools, trigger
from orchestrator.actions.selection import Selection
from orchestrator.errors import NotAllowed
from orchestrator.model.limits import Pool
from orchestrator.model.protocol import NewRun
from orchestrator.model.roles import Role
from orchestrator.queries import audit, files
from orchestrator.queries.explain import explain_run
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.web.app import create_app
from orchestrator.web.views import routing
from tests.support.principals import admin
from tests.support.web import PASSWORD, add_user

HEAD = """
from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
from airflow.sensors.external_task import ExternalTaskMarker
from probe import wait_at
"""
SALES = """
with DAG("orders", schedule=None):
    ExternalTaskMarker(task_id="marker", external_dag_id="payroll", external_task_id="pay")
with DAG("waits", schedule=None):
    PythonOperator(task_id="t", python_callable=print, pool="one")
"""
PEOPLE = """
with DAG("payroll", schedule=None, access_control={}):
    EmptyOperator(task_id="pay")
with DAG("hiring", schedule=None):
    PythonOperator(task_id="interview", python_callable=lambda: wait_at("hired"), pool="one")
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    for team in ("sales", "people"):
        home.configure(f"team.{team}.dags", home.path / team)
    home.write("sales/main.py", HEAD + SALES)
    grant(home, None)
    add_user(home, "admin")
    for name, role in (("ann", "operator"), ("boss", "admin"), ("uma", "user")):
        home.cli("users", "create", "-u", name, "-p", PASSWORD, "-r", role, "--team", "sales")
    return home


@pytest.fixture(scope="module")
def app(home):
    return create_app(home.db)


def grant(home, access_control):
    home.write("people/main.py", HEAD + PEOPLE.format(access_control))
    home.cli("dags", "list")


def token(home, username, name, *more):
    secret = home.cli("users", "create-token", "-u", username, "-n", name, *more).stdout.strip()
    return {"Authorization": f"Bearer {secret}"}


def signed_in(app, username):
    client = app.test_client()
    assert client.post("/login", data={"username": username, "password": PASSWORD}).status_code == 303
    return client


def roles_of(home, username):
    row = next(row for row in home.cli.json("users", "list") if row["username"] == username)
    return row["role"], row["teams"]


def in_sales(home, role=Role.OPERATOR):
    return Principal(home.db, "ann", Role.NONE, {"sales": role})


def test_commands_give_change_and_take_roles_in_teams(home, tmp_path):
    def users(verb, *words):
        return home.cli("users", verb, "-u", "cy", *words).stdout

    assert "Did you mean 'sales'" in home.cli.error("users", "create", "-u", "cy", "-r", "Op", "--team", "sale")
    users("create", "-p", "x", "-r", "Op", "--team", "sales", "--team", "people")
    users("set-role", "-r", "viewer", "--team", "people")
    users("add-role", "-r", "user", "--team", "sales")
    assert "viewer in all teams, viewer in people, operator in sales" in users("set-role", "-r", "viewer")
    home.cli("users", "export", exported := tmp_path / "users.json")
    assert "not been given" in home.cli.error("users", "remove-role", "-u", "cy", "-r", "user", "--team", "sales")
    users("remove-role", "-r", "Op", "--team", "sales")
    users("remove-role", "-r", "viewer")
    assert roles_of(home, "cy") == ("none", {"people": "viewer"})
    assert [row["username"] for row in home.cli.json("users", "list", "--team", "people")] == ["cy"]
    home.cli("users", "import", exported)
    assert roles_of(home, "cy") == ("viewer", {"people": "viewer", "sales": "operator"})
    users("delete")


def test_a_teams_admin_gives_roles_in_that_team_and_nothing_more(home, app):
    root, boss = (token(home, name, "roles") for name in ("admin", "boss"))
    client, new = app.test_client(), {"username": "pia", "password": "x", "teams": {"people": "Op"}}
    assert client.post("/api/v1/users", json=new | {"teams": {"sales": "Op"}}, headers=boss).status_code == 403
    assert client.post("/api/v1/users", json=new, headers=root).json["roles"] == [{"name": "Public"}]

    def patch(username, **body):
        return client.patch(f"/api/v1/users/{username}", json=body, headers=boss)

    assert client.get("/api/v1/users/pia", headers=boss).status_code == patch("pia", teams={}).status_code == 404
    assert patch("pia", teams={"sales": "Viewer"}).json["teams"] == {"sales": "Viewer"}
    for username in ("pia", "boss"):
        for body in ({"teams": {"people": "Admin"}}, {"teams": {"": "Admin"}}, {"roles": [{"name": "Viewer"}]}):
            assert patch(username, **body).status_code == 403
        assert patch(username, password="mine").status_code == patch(username, email="a@b.c").status_code == 403
    assert client.delete("/api/v1/users/pia", headers=boss).status_code == 403
    assert roles_of(home, "pia") == ("none", {"people": "operator", "sales": "viewer"})

    pages = signed_in(app, "boss")
    assert "operator in people" not in pages.get("/users").text and "viewer in sales" in pages.get("/users").text
    assert re.findall(r'name="role\.(\w+)', pages.get("/users/roles?member=pia").text) == ["sales"]
    assert pages.post("/users/roles", data={"member": "pia", "role.sales": "none"}).status_code == 303
    assert roles_of(home, "pia") == ("none", {"people": "operator"})
    assert pages.post("/users/roles", data={"username": "pia", "role.sales": "user"}).status_code == 303
    entries = [each["extra"] for each in client.get("/api/v1/eventLogs", headers=boss).json["event_logs"]]
    assert [entry for entry in entries if "pia" in entry] == [
        f"pia: role {change} in sales" for change in ("none to viewer", "viewer to none", "none to user")
    ]


def test_the_form_of_a_user_sets_roles_in_teams(home, app):
    client = signed_in(app, "admin")
    form = {"username": "fay", "password": PASSWORD, "role": "none", "role.sales": "user", "role.people": "none"}
    assert client.post("/users/new", data=form | {"repeated": PASSWORD}).status_code == 303
    assert roles_of(home, "fay") == ("none", {"sales": "user"})
    assert re.search('value="user" selected', client.get("/users/edit?username=fay").text)
    client.post("/users/edit", data=form | {"password": "", "role.sales": "none", "role.people": "admin"})
    assert roles_of(home, "fay") == ("none", {"people": "admin"})


def test_a_token_of_one_team_has_only_its_users_role_there(home, app):
    limited, client = token(home, "admin", "sales only", "--team", "sales"), app.test_client()
    assert {dag["team_name"] for dag in client.get("/api/v2/dags", headers=limited).json["dags"]} == {"sales"}
    assert client.patch("/api/v1/users/admin", json={"password": "x"}, headers=limited).status_code == 403
    assert client.get("/api/v2/config", headers=limited).status_code == 403
    assert "no team of ann" in home.cli.error("users", "create-token", "-u", "ann", "-n", "x", "--team", "people")
    page = signed_in(app, "ann").post("/account/tokens/new", data={"name": "ci", "team": "sales"})
    assert "orch_" in page.text and home.cli.json("users", "list-tokens", "-u", "ann")[0]["team"] == "sales"


def test_the_role_user_runs_but_touches_no_secret_and_sees_only_buttons_that_work(home, app):
    grant(home, {"sales": {"can_read"}})
    client = signed_in(app, "uma")
    assert {client.get(f"{root}/variables").status_code for root in ("", "/api/v1", "/api/v2")} == {403}
    own, granted, listed = (client.get(path).text for path in ("/dags/orders", "/dags/payroll", "/dags"))
    assert "/orders/trigger" in own and "/orders/delete" not in own and 'href="/variables"' not in own
    assert "/payroll/trigger" not in granted + listed and "/payroll/pause" not in granted + listed
    assert "/orders/trigger" in listed and ">Team</th>" in listed
    assert re.findall(r'id="dag-(\w+)"', client.get("/dags?team=people").text) == ["payroll"]
    every = client.patch("/api/v1/dags?dag_id_pattern=~", json={"is_paused": True})
    assert every.status_code == 403 and not client.get("/api/v1/dags?paused=true").json["dags"]


@pytest.mark.parametrize(
    ("access_control", "role", "warning"),
    [
        ({"Sales": ["can_read"]}, Role.VIEWER, None),
        ({"sales": {"DAGs": {"can_read", "can_edit"}, "DAG Runs": {"can_create"}}}, Role.USER, None),
        ({"sales": {"can_dag_edit", "can_delete"}, "Admin": {"can_edit"}}, Role.OPERATOR, None),
        ({"sales": {"can_read", "can_delete"}}, Role.VIEWER, "needs can_edit and can_delete"),
        ({"sales": {"can_fly"}}, Role.NONE, "which is no permission"),
        ({"sale": {"can_read"}}, Role.NONE, "Did you mean 'sales'"),
        ({"Viewer": {"can_edit"}}, Role.NONE, "cannot widen the role Viewer"),
        ({}, Role.NONE, None),
    ],
)
def test_access_control_gives_another_team_a_role_on_one_dag(home, access_control, role, warning):
    grant(home, access_control)
    who = in_sales(home, Role.ADMIN)
    assert [each for each in Role if who.may(each, dag_id="payroll")][-1] is role
    assert not who.may(Role.VIEWER, dag_id="hiring")
    said = [text for row in files.warnings(admin(home.db), "payroll") for text in row.warnings]
    assert [warning in text for text in said] == [True] * bool(warning)


def test_a_clear_that_follows_a_marker_is_checked_in_the_other_team(home):
    for dag_id in ("orders", "payroll"):
        home.cli("dags", "trigger", dag_id, "-r", "r", "-e", "2024-01-01")
    scheduler = home.start_scheduler()
    assert [home.finished_runs(dag_id)[0].state for dag_id in ("orders", "payroll")] == ["success"] * 2
    scheduler.terminate()
    scheduler.wait()
    chosen = Selection(dag_id="orders", run_ids=("r",), downstream=True)
    for access_control in (None, {"sales": {"can_read"}}):
        grant(home, access_control)
        for act in (clear.preview_clear, clear.clear):
            with pytest.raises(NotAllowed, match="A marker leads on to payroll"):
                act(in_sales(home), chosen)
    assert (home.states("orders"), home.states("payroll")) == ({"marker": "success"}, {"pay": "success"})
    grant(home, {"sales": {"can_edit"}})
    clear.clear(in_sales(home), chosen)
    assert home.states("payroll") == {"pay": "none"}


def test_why_counts_another_teams_tasks_but_names_none(home):
    root = admin(home.db)
    pools.set_pool(root, Pool("one", 1))
    trigger.trigger(root, NewRun(dag_id="hiring", run_id="h"))
    scheduler = home.start_scheduler()
    home.wait_for_state("hiring", "interview", "running")
    trigger.trigger(root, NewRun(dag_id="waits", run_id="w"))
    home.wait_for_state("waits", "t", "scheduled")
    theirs, whole = (repr(explain_run(who, "waits", "w")) for who in (in_sales(home), root))
    home.open_gate("hired")
    home.finished_runs("waits")
    scheduler.terminate()
    scheduler.wait()
    assert "1 task of other teams" in theirs and "hiring" not in theirs and "hiring" in whole


def test_the_audit_log_of_a_deleted_dag_stays_with_its_team(home):
    def events(who):
        return [row.event for row in audit.page(who, audit.AuditFilter(dag_id="brief"), Slice(10)).rows]

    source = "from airflow import DAG\ndag = DAG('brief', schedule=None)\n"
    file = home.write("people/brief.py", source)
    home.cli("dags", "pause", "brief")
    file.unlink()
    delete.delete(admin(home.db), "brief")
    home.write("sales/brief.py", source)
    home.cli("dags", "list")
    assert in_sales(home).may(Role.OPERATOR, dag_id="brief") and events(in_sales(home, Role.ADMIN)) == []
    assert sorted(events(Principal(home.db, "pat", Role.NONE, {"people": Role.ADMIN}))) == ["delete", "pause"]


def test_an_open_page_stirs_only_with_what_its_viewer_may_see(home, monkeypatch):
    monkeypatch.setattr(routing, "IDLE_CLOCK_SECONDS", 1e12)

    def fingerprints():
        app = create_app(home.db)
        pages = (app.test_client().get("/runs", headers=each | {"Orch-Fingerprint": "old"}).text for each in tokens)
        return [re.search(r'data-fingerprint="(\w+)"', page)[1] for page in pages]

    grant(home, None)
    tokens = [token(home, name, "pages") for name in ("admin", "ann")]
    before = fingerprints()
    trigger.trigger(admin(home.db), NewRun(dag_id="payroll", run_id="unseen"))
    assert [old == new for old, new in zip(before, fingerprints(), strict=True)] == [False, True]


def test_without_teams_nobody_meets_the_word(sqlite_home):
    sqlite_home.write_dag("d", "from airflow import DAG\ndag = DAG('d', schedule=None)\n")
    add_user(sqlite_home, "admin")
    sqlite_home.cli("dags", "trigger", "d")
    token(sqlite_home, "admin", "ci")
    client = signed_in(create_app(sqlite_home.db), "admin")
    paths = "/dags /dags/d /runs /tasks /users /users/new /account /account/tokens/new /api/v1/users /api/v2/dags"
    shown = [client.get(path).text.replace(str(sqlite_home.path), "") for path in (*paths.split(), "/shortcuts")]
    sqlite_home.cli("workers", "create-token", "-n", "all")
    shown.append(sqlite_home.cli("workers", "list-tokens").stdout)
    shown += [json.dumps(sqlite_home.cli.json("users", verb)) for verb in ("list", "list-tokens")]
    assert [re.findall("(?i).{0,20}team.{0,20}", text) for text in shown] == [[]] * len(shown)
