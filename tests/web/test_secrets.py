"""Secrets go in by every way, each with a mark, and every way out is searched for the mark."""

import html
import itertools
import json
import re
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlencode

import pytest
import sqlalchemy as sa
from msgspec.structs import asdict

from orchestrator.model import values
from orchestrator.store import cipher
from orchestrator.store.schema import dag_version, metadata
from tests.support.mail import Mailbox
from tests.support.waiting import free_port
from tests.support.web import PASSWORD, Site, add_user, bearer

MARK = "PLANT"
KEY, PASSED = f"{MARK}-parse", f"""it's "{MARK}/ö" +run"""
ENVIRONMENT = {
    name: f"{MARK}-{name[:5].lower()}"
    for name in ("PARAM_PASSWORD", "LOGGED_PASSWORD", "FIELD_PASSWORD", "PUSHED_TOKEN", "ACCOUNT_PASSWORD")
}
PARAMS = {"header": f"Bearer {KEY}", "db": {"host": "a", "password": f"{MARK}-param"}, "token": f"{MARK}-param"}
CONF = {"password": f"{MARK}-conf", "again": f"-p {MARK}-conf", "deep": [{"url": f"mysql://me:{MARK}-dsn@db/x"}]}


@pytest.fixture(scope="module")
def site(module_home):
    home, mailbox = module_home, Mailbox()
    mailbox.controller.start()
    home.env |= ENVIRONMENT | mailbox.settings
    extra = json.dumps({"private_key": f"{MARK}-1\n{MARK}-2", "timeout": 5})
    home.cli(
        "connections",
        "add",
        "warehouse",
        "--conn-uri",
        f"generic://me:{MARK}%2Fpw@db?{urlencode({'__extra__': extra})}",
    )
    for key, value in {
        "parse_api_key": KEY,
        "run_secret": PASSED,
        "report_url": f"https://h/?password={MARK}-url",
    }.items():
        home.cli("variables", "set", key, value)
    home.write_dag("vault", (Path(__file__).parent / "dags" / "vault.py").read_text())
    home.write_dag("broken", "from airflow.models import DAG, Variable\nint(Variable.get('parse_api_key'))")
    for role in ("viewer", "operator", "admin"):
        add_user(home, role)
    site = Site(home, "standalone")
    home.wait_for(lambda: site.api("GET", "/dags")["dags"] and site.api("GET", "/importErrors")["import_errors"])
    site.triggered = home.cli("dags", "trigger", "vault", "-r", "first", "-c", json.dumps(CONF), "-o", "json").output
    for dag_id in ("vault", "child", "consumer"):
        home.finished_runs(dag_id)
    site.mails = home.wait_for(lambda: home.notes("watcher") and mailbox.mails)
    yield site
    mailbox.controller.stop()


def leaks(texts):
    return {name: hit[0] for name, text in texts.items() if (hit := re.search(f".{{0,60}}{MARK}.{{0,20}}", text))}


def session(site, role):
    answer = site.request("POST", "/login", fields={"username": role, "password": PASSWORD})
    return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}


def test_tasks_get_the_real_values(site):
    home = site.home
    assert {name for name, state in home.states("vault", "first").items() if state != "success"} == {"fail"}
    expected = {
        "params": PARAMS | CONF,
        "conf": CONF,
        "field": f"{MARK}-field",
        "event": PASSED,
        "pulled": [f"{MARK}-pushe", f"{MARK}-accou"],
        "callback": f"Refused: use {PASSED}",
        "child": f"use {PASSED}",
        "extra": PASSED,
        "watcher": KEY,
    }
    assert {name: home.notes(name)[0] for name in expected} == expected
    assert set(home.notes("item")) == {f"use {PASSED}", "plain"}


def test_no_log_or_mail_holds_a_secret(site):
    texts = {str(path): path.read_text() for path in site.home.settings.logs_folder.rglob("*.log")}
    texts |= {"services": site.home.service_log, "mail": site.mails[0][1].get_body().get_content()}
    assert "Refused: use ***" in texts["mail"]
    assert "Request 1: {'password': '***'}" in site.home.log("vault", "hook", run_id="first")
    assert leaks(texts) == {}


def test_only_the_values_that_tasks_read_are_stored_with_their_secrets(site):
    with site.home.db.read() as tx:
        columns = [column for table in metadata.tables.values() for column in table.c]
        texts = {str(column): str(tx.scalars(sa.select(column)).all()) for column in columns}
    assert leaks(texts).keys() == {"xcom.value", "dag_run.conf", "asset_event.extra"}


def test_sealed_parts_of_a_spec_make_no_new_version_and_follow_a_new_key(site):
    home = site.home

    def sealed():
        with home.db.read() as tx:
            [spec] = tx.scalars(sa.select(dag_version.c.spec).where(dag_version.c.dag_id == "vault"))
        [token] = re.findall(r"gAAAAA[\w=-]+", spec)
        return token

    before = sealed()
    home.orch("dags", "reserialize")
    assert sealed() == before
    home.cli("rotate-fernet-key")
    assert json.loads(cipher.unseal(cipher.read_keys(home.settings)[:1], sealed())) == {"env": KEY}


def test_no_page_shows_a_secret(site):
    headers, texts, kinds = session(site, "viewer"), {}, set()
    pending = ["/", "/import-errors"]
    while pending:
        path = pending.pop()
        kind = re.sub(r"&?\b(?!tab=|key=|map_index=)\w+=[^&]*", "", path).replace("?&", "?").rstrip("?")
        if kind not in kinds and not path.startswith("/static"):
            kinds.add(kind)
            texts[path] = site.request("GET", path, headers=headers).data.decode()
            pending += map(html.unescape, re.findall(r'(?:href|data-[\w-]+|hx-get)="(/[^"#]*)', texts[path]))
    headers = session(site, "admin")
    for path in ("/dags/vault/trigger", "/dags/vault/trigger?like=first", "/variables", "/connections", "/audit"):
        answer = site.request("GET", path, headers=headers)
        assert answer.status == 200, path
        texts[path] = answer.data.decode()
    for part in ("/details", "/code", "tab=xcom", "tab=rendered", "/log.txt", "/assets/events", "/runs/first"):
        assert any(part in path for path in texts), part
    assert leaks(texts) == {}


@pytest.mark.parametrize("root", ["/api/v1", "/api/v2"])
def test_no_answer_of_the_api_shows_a_viewer_a_secret(site, root):
    headers, paths = bearer(site.home, "viewer", root), set()
    document = site.request("GET", f"{root}/openapi.json", headers=headers).json()
    routes = [path for path, methods in document["paths"].items() if "get" in methods]
    instances = [each for dag_id in ("vault", "child", "consumer") for each in site.home.instances(dag_id).values()]
    for route, each in itertools.product(routes, instances):
        known = defaultdict(lambda: 1, asdict(each), dag_run_id=each.run_id)
        query = f"?map_index={each.map_index}" if each.map_index >= 0 and "{task_id}" in route else ""
        query = f"?interval=1&result={each.task_id}" if route.endswith("/wait") else query
        for key in ("return_value", "session_token", "account") if each.task_id == "fetch" else ("return_value",):
            paths.add(route.format_map(known | {"xcom_key": key}) + query)
    texts = {path: site.request("GET", root + path, headers=headers).data.decode() for path in paths}
    assert "use ***" in texts["/dags/vault/dagRuns/first/taskInstances/relay/xcomEntries/return_value"]
    assert "Bearer ***" in texts["/dags/vault/details"]
    assert leaks(texts) == {}


def test_no_setting_connection_or_variable_shows_an_admin_a_secret(site):
    answers = [
        site.request("GET", f"/api/v2/{path}", headers=site.as_admin) for path in ("config", "connections", "variables")
    ]
    assert [answer.status for answer in answers] == [200] * 3
    assert leaks({answer.url: answer.data.decode() for answer in answers}) == {}


def test_no_command_prints_a_secret(site):
    commands = [
        *(f"{noun} list -o json" for noun in ("dags", "assets", "connections", "variables", "config")),
        *(f"dags {verb} -o json" for verb in ("details vault", "list-runs")),
        *(f"tasks {verb} -o json" for verb in ("list vault", "states-for-dag-run vault first")),
        "dags show vault",
        "why vault fail",
    ]
    texts = {command: site.home.cli(*command.split()).output for command in commands}
    for command in (
        "tasks render vault group.shell first",
        "tasks test vault read first",
        "dags list-import-errors",
        "check",
    ):
        done = site.home.orch(*command.split(), check=False)
        texts[command] = done.stdout + done.stderr
    assert "use ***" in texts["tasks render vault group.shell first"]
    assert leaks(texts | {"trigger": site.triggered}) == {}


def submit(site, path, **changes):
    """Send the form as a browser would."""
    headers = session(site, "operator")
    page = site.request("GET", path, headers=headers).data.decode()
    found = re.findall(r'<input type="\w+" name="([^"]+)" value="([^"]*)"', page)
    found += re.findall(r'<textarea name="([^"]+)"[^>]*>\n(.*?)</textarea>', page, re.DOTALL)
    fields = {name: html.unescape(value) for name, value in found}
    fields |= {name: change(fields[name]) for name, change in changes.items()}
    return site.request("POST", path.partition("?")[0], headers=headers, fields=fields)


def test_a_run_from_the_form_gets_the_secrets_that_the_form_did_not_show(site):
    home, like = site.home, "/dags/vault/trigger?like=first"
    answer = submit(site, like, **{"param.db": lambda text: text.replace('"a"', '"b"')})
    assert answer.status < 400, answer.data
    home.finished_runs("vault", 2)
    assert home.notes("conf")[-1] == home.notes("params")[-1] == PARAMS | CONF | {"db": PARAMS["db"] | {"host": "b"}}

    assert (
        submit(
            site, f"/dags/child/trigger?{urlencode({'like': home.runs('child')[0].run_id})}", run_id=lambda _: "like"
        ).status
        < 400
    )
    [conf] = [run.conf for run in home.runs("child") if run.run_id == "like"]
    assert (values.loads(conf), values.secrets_of(conf)) == ({"given": f"use {PASSED}"}, [PASSED])

    for changes in ({"conf": lambda text: text.replace("@db", "@other")}, {"param.header": lambda text: f"{text}!"}):
        answer = submit(site, like, **changes)
        assert (answer.status, b"Write it out in full" in answer.data) == (400, True)


@pytest.mark.parametrize(
    "shown", ["https://me:***@example.com", "redis://:***@h", "me:***@example.com", "jdbc:sqlserver://h;password=***"]
)
def test_a_password_in_a_host_is_never_shown_and_survives_being_sent_back(site, shown):
    host, edit, headers = shown.replace("***", f"{MARK}-host"), "/connections/edit?conn_id=inline", site.as_admin
    cli, cookie = site.home.cli, session(site, "admin")
    cli("connections", "add", "inline", "--conn-type", "http", "--conn-host", host, "--overwrite")

    def stored():
        return cli.json("connections", "get", "inline")[0]

    texts = {"list": cli("connections", "list", "-o", "json").output}
    for root in ("/api/v1", "/api/v2"):
        one = f"{root}/connections/inline"
        texts[root] = site.request("GET", f"{root}/connections", headers=headers).data.decode()
        assert site.request("GET", one, headers=headers).json()["host"] == shown
        assert site.request("PATCH", one, headers=headers, json={"host": shown, "login": root}).json()["host"] == shown
        assert (stored()["host"], stored()["login"]) == (host, root)
        refused = site.request("PATCH", one, headers=headers, json={"host": f"{shown};x"})
        assert (refused.status, b"Write it out in full" in refused.data) == (400, True)
    texts |= {path: site.request("GET", path, headers=cookie).data.decode() for path in ("/connections", edit)}
    assert all(shown in text for text in texts.values())
    assert leaks(texts | {"audit": site.request("GET", "/audit", headers=cookie).data.decode()}) == {}
    assert b"inline" not in site.request("GET", f"/connections?q={MARK}", headers=cookie).data

    def save(typed):
        return submit(site, edit, host=lambda _: typed, description=lambda _: typed).status

    assert (save(shown) < 400, save(f"{shown};x")) == (True, 400)
    assert (stored()["host"], stored()["description"]) == (host, shown)
    assert (save("other") < 400, stored()["host"]) == (True, "other")


def test_the_order_of_hosts_tells_nothing_of_their_passwords(site):
    def order(**passwords):
        for name, password in passwords.items():
            host = f"redis://:{password}@h"
            site.home.cli("connections", "add", name, "--conn-type", "redis", "--conn-host", host, "--overwrite")
        found = site.api("GET", "/connections", order_by="host")["connections"]
        return [each["connection_id"] for each in found]

    assert order(real="m", guess="a") == order(guess="z")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me@127.0.0.1:{port}/orch?password={secret}",
        "postgresql://me:{secret}@127.0.0.1:{port}/orch?sslpassword={secret}",
        "postgresql://me:p@{secret}@127.0.0.1:{port}/orch",
        "mysql://me@127.0.0.1:{port}/orch?password={secret}",
    ],
)
def test_no_command_prints_the_password_of_an_address(sqlite_home, url):
    port = free_port()
    sqlite_home.configure("database.sql_alchemy_conn", url.format(port=port, secret=MARK))
    sqlite_home.configure("celery.broker_url", f"redis://:{MARK}/1@127.0.0.1:{port}/0?password={MARK}")
    cli = sqlite_home.cli
    texts = {command: cli.error(*command.split()) for command in ("db check", "db init", "dags list", "celery worker")}
    texts |= {"config": cli("config", "list").output, "info": cli("info", code=int("p@" in url)).output}
    assert leaks(texts) == {}
