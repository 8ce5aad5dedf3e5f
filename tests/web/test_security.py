"""One section for each weakness that docs/how-to/security.md lists. Forged broker messages are in tests/executors."""

import ast
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

from orchestrator.actions import passwords
from orchestrator.clock import utcnow
from orchestrator.files import logs
from orchestrator.model import values
from orchestrator.model.records import TryKey
from orchestrator.queries import instances
from orchestrator.queries import users as known_users
from orchestrator.store import users as stored_users
from orchestrator.store import xcoms
from orchestrator.web.access import credentials, level_of
from orchestrator.web.access.misses import Misses
from orchestrator.web.app import create_app
from orchestrator.web.views.airflow_links import lists as airflow_lists
from tests.support.principals import admin
from tests.support.web import PASSWORD, ROLES, add_user, bearer

SCRIPT = "<script>alert(1)</script>"
MARKED_UP = f"""
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models import Param
    from probe import note

    note("imported")
    TEXT = {SCRIPT + " [link](javascript:alert(1)) <img src=x onerror=alert(1)> {{ 111 * 111 }}"!r}
    with DAG("d", schedule=None, description=TEXT, doc_md=TEXT, tags=[TEXT[:25]], params={{"p": Param(TEXT)}}) as dag:

        @task(doc_md=TEXT, owner=TEXT[:25])
        def t():
            print(TEXT)
            return TEXT

        t()
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    """With the finished run `r` of a DAG whose every text is markup, and no scheduler left."""
    home = sqlite_module_home
    home.write_dag("d", MARKED_UP)
    home.orch("dags", "trigger", "d", "-r", "r", "--note", SCRIPT)
    scheduler = home.start_scheduler()
    home.finished_runs("d")
    scheduler.terminate()
    scheduler.wait()
    for role in ROLES:
        add_user(home, role)
    return home


@pytest.fixture(scope="module")
def tokens(home):
    return {role: bearer(home, role) for role in ROLES}


@pytest.fixture
def app(home):
    return create_app(home.db)


def signed_in(app, username, password=PASSWORD):
    client = app.test_client()
    assert client.post("/login", data={"username": username, "password": password}).status_code == 303
    return client


def routes(app, **names):
    """The method, an address and the least role of every route."""
    for rule in app.url_map.iter_rules():
        if rule.endpoint != "static":
            address = re.sub(r"<(.+?)>", lambda part: fill(part[1], names), rule.rule)
            for method in rule.methods - {"HEAD", "OPTIONS"}:
                yield method, address, level_of(app.view_functions[rule.endpoint])


def fill(placeholder, names):
    converter, _, name = placeholder.rpartition(":")
    if converter.startswith("any("):
        return re.findall(r"[\w-]+", converter)[1]
    return "1" if converter.startswith("int") else names.get(name, "nothing")


def every_page(app, headers):
    client = app.test_client()
    names = {"dag_id": "d", "run_id": "r", "dag_run_id": "r", "task_id": "t", "xcom_key": "return_value"}
    names |= dict.fromkeys(("conn_id", "connection_id"), "db") | dict.fromkeys(("key", "variable_key"), "API_KEY")
    for method, address, _ in routes(app, **names):
        if method == "GET":
            with client.get(address, headers=headers) as answer:
                assert answer.status_code < 500, address
                yield address, answer


def dump(home):
    with home.db.read() as tx:
        return "\n".join(tx.connection.driver_connection.iterdump())


# An open server


def test_everything_listens_on_loopback_and_nothing_else(shop):
    sockets = [each for process in shop.home.processes() for each in listening(process)]
    assert set(sockets) == {("127.0.0.1", shop.port)}


def listening(process):
    try:
        return [tuple(each.laddr) for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return []


def test_a_new_home_has_no_password_to_guess(sqlite_home):
    client = create_app(sqlite_home.db).test_client()
    for name in ("admin", "airflow", "orch"):
        assert client.get("/api/v1/dags", auth=(name, name)).status_code == 401
    assert client.post("/login?token=guess", data={"username": "me", "password": "mine"}).status_code == 401
    assert known_users.every(admin(sqlite_home.db)) == []


def test_guesses_are_throttled_together_by_form_and_by_basic_auth(app, home):
    def attempt(password, address="10.0.0.1"):
        return app.test_client().get("/api/v1/version", auth=("vera", password), environ_base={"REMOTE_ADDR": address})

    home.cli("users", "create", "-u", "vera", "-r", "viewer", "-p", PASSWORD)  # Guesses overlap only at the real cost.
    assert attempt(PASSWORD).status_code == 200
    with ThreadPoolExecutor(12) as pool:
        statuses = [answer.status_code for answer in pool.map(attempt, map(str, range(12)))]
    assert sorted(statuses) == [401] * 5 + [429] * 7
    assert 0 < int(attempt(PASSWORD).headers["Retry-After"]) <= credentials.WINDOW_SECONDS
    form = {"data": {"username": "Vera", "password": PASSWORD}, "environ_base": {"REMOTE_ADDR": "10.0.0.1"}}
    assert app.test_client().post("/login", **form, headers={"X-Forwarded-For": "10.0.0.9"}).status_code == 429
    assert attempt(PASSWORD, "10.0.0.2").status_code == 200


def test_misses_are_forgotten():
    misses = Misses(2, credentials.WINDOW_SECONDS)
    for now in (0, 100):
        misses.add("key", now)
    assert [misses.seconds_to_wait("key", now) for now in (100, 299, 300, 1000)] == [200, 1, 0, 0]


def test_a_right_password_is_hashed_once(app, monkeypatch):
    hashed, matches = [], passwords.matches
    monkeypatch.setattr(passwords, "matches", lambda *given: hashed.append(given) or matches(*given))
    assert {app.test_client().get("/api/v1/version", auth=("admin", PASSWORD)).status_code for _ in range(5)} == {200}
    assert len(hashed) == 1


# A shared signing key


def test_no_cookie_is_signed_so_there_is_no_key_to_share(app):
    assert app.secret_key is None


# Shell injection


def test_a_run_id_cannot_hold_shell_syntax(app, tokens):
    for run_id in ("a;b", "$(id)", "`id`", "a b", "a'b", "a|b", "a\nb", "../a", ".."):
        answer = app.test_client().post("/api/v1/dags/d/dagRuns", json={"dag_run_id": run_id}, headers=tokens["admin"])
        assert (answer.status_code, "cannot be a run id" in answer.json["detail"]) == (400, True)


def test_no_example_puts_a_callers_text_into_a_command():
    root = Path(__file__).parents[2]
    sources = [path.read_text() for path in (*root.glob("dags/*.py"), *root.glob("orchestrator/cli/starter/*.py.txt"))]
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    commands = [
        ast.unparse(node.value) for node in nodes if isinstance(node, ast.keyword) and node.arg == "bash_command"
    ]
    assert commands
    assert [command for command in commands if re.search(r"\{.*\b(conf|params|run_id|dag_run)\b", command)] == []


# Cross-site scripting, and authors' code in the server


def test_authors_text_stays_text_on_every_page(app, home, tokens):
    imports = len(home.notes("imported"))
    escaped = 0
    for address, answer in every_page(app, tokens["admin"]):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'self';" in policy and "script-src" not in policy
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        if answer.mimetype == "text/html":
            assert not re.search(r"<script>|<img[^>]*onerror|href=.?javascript:|12321", answer.text), address
            escaped += "&lt;script&gt;" in answer.text
    assert escaped >= 3
    assert len(home.notes("imported")) == imports


def test_a_stored_value_never_loads_the_class_that_it_names(app, home, tokens, monkeypatch):
    monkeypatch.syspath_prepend(home.write("elsewhere/named.py", "raise SystemExit('imported')").parent)
    with home.db.write() as tx:
        instance = instances.find(admin(home.db), "d", "r", "t", -1)
        xcoms.put(tx, instance.id, {"object": values.dumps(values.Foreign("named.Thing", {"a": 1}))}, utcnow())
    address = "/api/v1/dags/d/dagRuns/r/taskInstances/t/xcomEntries/object?deserialize=true&stringify="
    for stringify in ("true", "false"):
        assert "named.Thing" in app.test_client().get(address + stringify, headers=tokens["viewer"]).text


# Request forgery and open redirects


def test_get_changes_nothing(app, home, tokens):
    before = dump(home)
    assert len(list(every_page(app, tokens["admin"]))) > 50
    # An export of secrets is entered in the audit log.
    changed = set(dump(home).splitlines()) ^ set(before.splitlines())
    assert [line for line in changed if not re.search(r"'variable\.export'|sqlite_sequence.*'audit_log'", line)] == []


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost"},
        {"Origin": "http://localhost:9999"},
        {"Origin": "http://localhost.example.com"},
        {"Origin": "null"},
    ],
)
def test_every_write_from_another_site_is_refused(app, tokens, headers):
    for method, address, _ in routes(app):
        if method != "GET":
            answer = app.test_client().open(address, method=method, headers=tokens["admin"] | headers)
            assert (answer.status_code, "another site" in answer.text) == (403, True), address


def test_a_write_from_our_own_pages_passes(app):
    client = signed_in(app, "operator")
    for headers in ({"Sec-Fetch-Site": "same-origin"}, {"Origin": "http://localhost"}):
        assert client.patch("/api/v1/dags/d", json={"is_paused": False}, headers=headers).status_code == 200
    cookie = client.get_cookie("orch_session")
    assert (cookie.http_only, cookie.same_site) == (True, "Lax")


def test_sign_in_leads_only_to_our_own_pages(app):
    def destination(wanted):
        form = {"username": "viewer", "password": PASSWORD}
        return app.test_client().post("/login", query_string={"next": wanted}, data=form).location

    for elsewhere in ("//example.com", "https://example.com", "/\\example.com", "/\t/example.com", "javascript:1"):
        assert destination(elsewhere) == "/"
    assert destination("/dags/d?tab=code") == "/dags/d?tab=code"


# Sessions that outlive their right


def test_signing_out_ends_a_copied_cookie_too(app):
    client, copy = signed_in(app, "viewer"), app.test_client()
    copy.set_cookie("orch_session", client.get_cookie("orch_session").value)
    assert copy.get("/api/v1/version").status_code == 200
    client.post("/logout")
    assert copy.get("/api/v1/version").status_code == 401


def test_changes_to_a_user_hold_at_once(app, home):
    add_user(home, "admin", "leaver")
    session, token = signed_in(app, "leaver"), bearer(home, "leaver")

    def statuses(password):
        basic, by_token = ({"auth": ("leaver", password)}, {"headers": token})
        answers = (
            session.get("/api/v1/users"),
            *(app.test_client().get("/api/v1/users", **way) for way in (basic, by_token)),
        )
        return [answer.status_code for answer in answers]

    assert statuses(PASSWORD) == [200, 200, 200]
    home.orch("users", "set-role", "-u", "leaver", "-r", "Op")
    assert statuses(PASSWORD) == [403, 403, 403]
    home.orch("users", "reset-password", "-u", "leaver", "-p", "new")
    assert statuses(PASSWORD) == [401, 401, 403]
    session = signed_in(app, "leaver", "new")
    home.orch("users", "delete", "-u", "leaver")
    assert statuses("new") == [401, 401, 401]


def test_sessions_and_tokens_expire(app, home):
    past, viewer, client = utcnow() - timedelta(seconds=1), known_users.get(admin(home.db), "viewer"), app.test_client()
    with home.db.write() as tx:
        client.set_cookie("orch_session", stored_users.start_session(tx, viewer, past))
        token = stored_users.insert_token(tx, viewer, "old", past)
    assert client.get("/api/v1/version", headers={"Authorization": f"Bearer {token}"}).status_code == 401


# A route with no permission check


def test_every_route_under_every_role(app):
    every, clients = list(routes(app)), {role: signed_in(app, role) for role in ROLES}
    public = {address for _, address, level in every if level == "public"}
    of_airflow_3 = {"/auth/token", "/auth/token/cli", "/api/v2/monitor/health", "/api/v2/version"}
    signing_in = {"/login", "/login/link", "/login/sso", "/login/callback", "/logout"}
    assert public == {"/health", "/api/v1/health", "/hooks/git/nothing", *signing_in, *of_airflow_3}
    for method, address, level in every:
        assert level, address
        if level != "public":
            stranger = app.test_client().open(address, method=method)
            assert stranger.status_code == 401 or stranger.location.startswith("/login"), address
            for role in ROLES:
                with clients[role].open(address, method=method) as answer:
                    assert (answer.status_code == 403) == (ROLES.index(role) < ROLES.index(level)), (role, address)
                    assert answer.status_code < 500, (method, address)


def test_the_roles_that_routes_ask_for(app):
    for method, address, level in routes(app):
        if address.rstrip("/") in airflow_lists.PATHS:  # These only redirect, to a page that has its own role.
            assert (method, level) == ("GET", "viewer"), address
        elif re.match(r"(/api/v1)?/users", address):
            assert level == "admin", address
        elif re.match(r"(/api/v1)?/(variables|connections)", address) and not address.endswith("/test"):
            assert level in ("operator", "admin"), address
        elif method != "GET" and level == "viewer":
            assert re.search(r"/list$|/connections/test|/parseDagFile|^/account", address), address


def test_a_token_cannot_make_another(app, home, tokens):
    app.test_client().post("/account/tokens/new", data={"name": "for ever"}, headers=tokens["operator"])
    assert [token.name for token in known_users.tokens(admin(home.db), "operator")] == ["tests"]


def test_a_route_that_names_no_role_is_closed_to_all(app, tokens):
    app.add_url_rule("/forgotten", "forgotten", lambda: "open")
    assert app.test_client().get("/forgotten", headers=tokens["admin"]).status_code == 403


# Secrets disclosed


def test_secrets_are_on_no_page_and_not_in_the_database(app, home, tokens):
    client, admin = signed_in(app, "admin"), tokens["admin"]
    connection = {"connection_id": "db", "conn_type": "http", "password": "s3cret-one", "extra": '{"a": "s3cret-two"}'}
    written = [
        client.post("/api/v1/connections", json=connection),
        client.post("/api/v1/variables", json={"key": "API_KEY", "value": "s3cret-three"}),
        client.post("/api/v1/variables", json={"key": "lake", "value": '[{"Password": "s3cret-four"}]'}),
        client.post("/api/v1/variables", json={"key": "safe", "value": '{"password": 73019254}'}),
    ]
    assert written.pop().json["value"] == "***"
    assert [answer.status_code for answer in written] == [200, 200, 200]
    shown = {address: answer.text for address, answer in every_page(app, admin) if not address.endswith("/export")}
    assert [address for address, text in shown.items() if "s3cret" in text] == []
    assert not any("s3cret" in answer.text for answer in written)
    kept = dump(home)
    for secret in ("s3cret", PASSWORD, admin["Authorization"].split()[1], client.get_cookie("orch_session").value):
        assert secret not in kept

    for key, value in (("API_KEY", "s3cret-three"), ("lake", '[{"Password": "s3cret-four"}]')):
        read_back = client.get(f"/api/v1/variables/{key}").json
        assert read_back["value"] == "***"
        assert client.patch(f"/api/v1/variables/{key}", json=read_back | {"description": "New"}).status_code == 200
        assert home.orch("variables", "get", key).stdout == f"{value}\n"


# The server as a proxy


def test_the_server_calls_no_address_that_it_is_given(app, tokens):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        body = {"connection_id": "ours", "conn_type": "http", "host": "127.0.0.1", "port": ours.getsockname()[1]}
        client = app.test_client()
        assert client.post("/api/v1/connections", json=body, headers=tokens["admin"]).status_code == 200
        assert client.post("/api/v1/connections/test", json=body, headers=tokens["admin"]).status_code == 404
        ours.setblocking(False)
        with pytest.raises(BlockingIOError):
            ours.accept()


# Paths built from ids


def test_no_id_leads_out_of_its_folder(app, home, tokens):
    private = home.write("private.txt", "not for the web")
    for name in ("..", "../private.txt", "../../..", str(private), "."):
        path = logs.path_of(home.settings, TryKey(name, name, name, -1, 1))
        assert path.resolve().parents[2] == home.settings.logs_folder.resolve()
        for address in (f"/api/v1/dagSources/{name.encode().hex()}", f"/static/{quote(name, safe='')}"):
            assert app.test_client().get(address, headers=tokens["admin"], follow_redirects=True).status_code == 404


def test_state_files_are_private(home):
    for path in (home.path / "orchestrator.db", home.settings.logs_folder, home.settings.run_folder):
        assert path.stat().st_mode & 0o077 == 0, path
