"""What a remote may be and hold, and what becomes of old revisions. Commands do the work here, with no scheduler."""

import base64
import hashlib
import hmac
import http.server
import os
import subprocess
import threading
from datetime import timedelta
from functools import partial

import psutil
import pytest
import sqlalchemy as sa

from orchestrator import config
from orchestrator.clock import utcnow
from orchestrator.errors import UserError
from orchestrator.files import checkouts
from orchestrator.model import revisions as rules
from orchestrator.model.code import CodeRef
from orchestrator.store import revisions, schema
from tests.support.remote import Remote, follow
from tests.support.web import Site, add_user

DAG = """
    from airflow import DAG
    from airflow.operators.python import PythonOperator
    import helper

    with DAG("etl", schedule=None):
        PythonOperator(task_id="say", python_callable=lambda: print("The word is", helper.WORD))
"""
FILES = {"dags/etl.py": DAG, "dags/helper.py": "WORD = 'first'"}
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def remote(sqlite_home):
    remote = follow(sqlite_home, "sales", sqlite_home.path / "remote", subdir="dags")
    remote.commit(FILES)
    return remote


def refreshed(home, code=0):
    (team,) = home.cli.json("teams", "refresh", "sales", code=code)
    return team


def test_commands_that_read_files_know_the_team(sqlite_home, remote):
    home, commit = sqlite_home, remote.git("rev-parse", "HEAD")
    home.write_dag("etl", "from airflow import DAG\ndag = DAG('own', schedule=None)")
    listed = {row["dag_id"]: (row["team"], row["bundle_version"]) for row in home.cli.json("dags", "list")}
    assert listed == {"etl": ("sales", commit), "own": (None, None)}
    assert [row["dag_id"] for row in home.cli.json("dags", "list", "-B", "dags-folder")] == ["own"]
    assert "Found 1 DAG" in home.cli("dags", "reserialize", "--team", "sales").stdout
    assert "The word is first" in home.orch("dags", "test", "etl").stdout
    assert [row["dags"] for row in home.json("dags", "report", "--team", "sales")] == [["etl"]]
    assert "etl loads" in home.orch("check", "--team", "sales").stdout
    (remote.path / "dags/helper.py").write_text("import not_installed")
    assert "not_installed" in home.orch("check", remote.path, "--team", "sales", check=False).stdout


def test_a_team_that_is_removed_keeps_its_history_from_others_and_comes_back(sqlite_home, remote):
    home = sqlite_home
    home.cli("dags", "trigger", "etl")
    section = {name: home.env.pop(name) for name in list(home.env) if "TEAM__SALES" in name}
    home.write_dag("thief", "from airflow import DAG\ndag = DAG('etl', schedule=None)")
    assert "has a history in a team" in home.cli("dags", "list-import-errors", code=1).stdout
    assert "sales, is no longer in the config" in home.cli("why", "etl").stdout
    home.env |= section
    assert [(row["dag_id"], row["team"]) for row in home.cli.json("dags", "list")] == [("etl", "sales")]
    assert len(home.runs("etl")) == 1


def test_a_tag_is_followed_also_in_a_repository_of_sha256(sqlite_home):
    home, remote = sqlite_home, Remote(sqlite_home.path / "remote", "--object-format=sha256")
    home.configure("team.sales.git", "remote")
    home.configure("team.sales.branch", "v1")
    tagged = remote.commit({"README": "Nothing yet."})
    assert "no branch or tag 'v1'" in refreshed(home, 1)["troubles"][0]
    remote.git("tag", "--annotate", "--message=First", "v1")
    remote.commit({"README": "Later."})
    assert refreshed(home)["revision"] == tagged


def test_what_cannot_be_checked_out_is_refused_in_the_dags_folder_and_named_elsewhere(sqlite_home, remote):
    home, live = sqlite_home, refreshed(sqlite_home)["revision"]

    def submodule(path):
        (remote.path / path).mkdir()
        remote.git("update-index", "--add", "--cacheinfo", f"160000,{live},{path}")

    for cause, make in {
        "a submodule": submodule,
        "kept in Git LFS": lambda path: (remote.path / path).write_text(POINTER),
        "a link that leads out": lambda path: (remote.path / path).symlink_to("../../secret.key"),
    }.items():
        make("dags/entry")
        remote.commit()
        team = refreshed(home, 1)
        assert team["revision"] == live and f"'dags/entry' is {cause}" in team["troubles"][0]
        remote.git("reset", "--hard", live)
        make("entry")
        remote.commit()
        assert f"Left out: 'entry' is {cause}" in home.cli("teams", "refresh").stderr
        remote.git("reset", "--hard", live)
        refreshed(home)
    remote.commit(dict.fromkeys(FILES))
    assert "It has no folder dags" in refreshed(home, 1)["troubles"][0]


@pytest.mark.parametrize(
    ("links", "is_kept"),
    [
        ({"dags/a": "../sql"}, True),
        ({"dags/a": "/etc"}, False),
        ({"dags/a": "a"}, False),
        ({"dags/up": "..", "dags/a": "up/.."}, False),
    ],
)
def test_a_link_is_followed_as_the_system_would(links, is_kept):
    files = [rules.File(path, "link", path, 1) for path in links]
    sifting = partial(rules.sift, files, {path: target.encode() for path, target in links.items()}, "dags")
    if is_kept:
        assert sifting() == (files, [])
    else:
        with pytest.raises(rules.Unusable, match="leads out"):
            sifting()


def test_a_commit_past_the_size_limit_is_refused():
    with pytest.raises(rules.Unusable, match=r"largest is 'dump\.csv'"):
        rules.check_size([rules.File("a", "file", "a", 1), rules.File("dump.csv", "file", "b", rules.MOST_BYTES)])


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"dags": "x"}, "sets both"), ({"subdir": "../x"}, "subdir must be"), ({"branch": "a:b"}, "one branch or tag")],
)
def test_options_that_make_no_sense_are_refused(tmp_path, options, cause):
    with pytest.raises(UserError, match=cause):
        config.load(tmp_path, {f"ORCH__TEAM__SALES__{key}": text for key, text in {"git": "x", **options}.items()})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[team.sales]\nsubdir = dags", r"^\[team.sales\]: .* no effect without `git`"),
        ("[team.sales]\ngit = one\n\n  [Team.Sales]\ngit = other", r"Lines 2 and 5 .* both give \[team.sales\]"),
    ],
)
def test_a_section_that_would_be_passed_over_is_refused(tmp_path, text, cause):
    (tmp_path / "orchestrator.cfg").write_text(text)
    with pytest.raises(UserError, match=cause):
        config.load(tmp_path, {})


def test_a_section_with_no_option_makes_a_team(tmp_path):
    (tmp_path / "orchestrator.cfg").write_text("[Team.Auditors]\n[team.sales]\ngit = x")
    assert {name: team.git for name, team in config.load(tmp_path, {}).teams.items()} == {"auditors": "", "sales": "x"}


def test_a_teams_folder_may_not_lie_in_another(sqlite_home):
    sqlite_home.configure("team.sales.dags", "dags/sales")
    assert "lies in [core] dags_folder" in sqlite_home.cli.error("dags", "list")


class GitHost(http.server.BaseHTTPRequestHandler):
    """Serves a repository by git's own CGI program, to those who have the password."""

    def do_GET(self):
        children = psutil.Process().children(recursive=True)
        self.server.command_lines += (" ".join(each.cmdline()) for each in children if each.status() != "zombie")
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"robot:p@ss w0rd").decode():
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        variables = {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
        variables |= {"GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1"}
        variables |= {"CONTENT_TYPE": self.headers.get("Content-Type", "")}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer.stdout)

    do_POST = do_GET


def test_credentials_reach_only_the_remote_and_git_never_prompts(sqlite_home, remote):
    home = sqlite_home
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), GitHost) as server:
        server.root, server.command_lines = home.path, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}/remote/.git"
        home.env |= {"TOKEN": "p%40ss%20w0rd", "no_proxy": "127.0.0.1", "HOME": str(home.path)}
        home.write(".gitconfig", "[credential]\nhelper = store")
        said = []
        for login, code in (("", 1), ("robot:wr0ng@", 1), ("wr0ng@", 1), ("robot:$TOKEN@", 0)):
            home.configure("team.sales.git", f"http://{login}{address}")
            said += (home.cli("teams", "refresh", code=code).output, home.cli("config", "list").output)
        server.shutdown()
    assert "terminal prompts disabled" in said[0] and "Authentication failed" in said[2]
    assert any(address in line for line in server.command_lines)
    stored = (path.read_bytes().decode("latin-1") for path in home.path.rglob("*") if path.is_file())
    assert not [text for text in (*said, *server.command_lines, *stored) if "w0rd" in text or "wr0ng" in text]


def test_revisions_and_checkouts_that_nothing_needs_are_removed(home):
    remote = follow(home, "sales", home.path / "remote", subdir="dags")
    codes = []
    for word in ("ran", "held", "idle", "live"):
        codes.append(CodeRef("sales", remote.commit(FILES | {"dags/helper.py": f"WORD = {word!r}"}) + ":dags"))
        refreshed(home)
        if word == "ran":
            home.orch("dags", "test", "etl")
    ran, held, idle, live = codes
    folder = home.path / "checkouts/sales"
    with checkouts.checked_out(home.settings, held, partial(revisions.read_page, home.db)):
        for age, code in enumerate((live, idle, held, ran), 100):
            os.utime(folder / code.commit / "lock", (0, utcnow().timestamp() - age))
        checkouts.sweep(home.settings)
    assert {each.name for each in folder.iterdir()} == {held.commit, live.commit}

    for hours in (0, 7):
        revisions.prune(home.db, "sales", utcnow() + timedelta(hours=hours), lambda tx: None)
    with home.db.read() as tx:
        assert [code for code in codes if revisions.describe(tx, code)] == [ran, live]
        words = {data for data in tx.scalars(sa.select(schema.code_part.c.data)) if data.startswith(b"WORD")}
    assert words == {b"WORD = 'ran'", b"WORD = 'live'"}


def test_a_webhook_needs_the_secret_and_the_pages_and_apis_show_the_revisions(sqlite_home, remote):
    home, body = sqlite_home, b'{"ref": "refs/heads/main"}' + b" " * 100_000
    home.configure("team.sales.webhook_secret", "sesame")
    home.configure("team.sales.refresh_interval", 3600)
    home.configure("team.open.git", remote.path)
    home.configure("team.open.branch", "none")
    add_user(home, "admin")
    home.start_scheduler()
    site = Site(home, root="/api/v2")
    old = home.wait_for(lambda: site.api("GET", "/teams/sales")["revision"])
    site.api("POST", "/dags/etl/dagRuns", {"dag_run_id": "one", "logical_date": None})
    home.finished_runs("etl")

    def hook(headers, team="sales"):
        return site.request("POST", f"/hooks/git/{team}", body=body, headers=headers).status

    def signed(secret):
        return hmac.new(secret, body, hashlib.sha256).hexdigest()

    assert hook({}) == hook({"X-Gitlab-Token": "sesamé"}) == hook({"X-Gitea-Signature": signed(b"other")}) == 403
    assert hook({}, "open") == hook({"X-Gitea-Signature": signed(b"")}, "open") == hook({}, "unknown") == 403
    assert "webhook_secret" in site.request("POST", "/hooks/git/sales").json()["detail"]
    for headers in (
        {"X-Hub-Signature-256": f"sha256={signed(b'sesame')}", "Content-Type": "application/x-www-form-urlencoded"},
        {"X-Gitea-Signature": signed(b"sesame"), "Content-Type": "application/json"},
        {"X-Gitlab-Token": "sesame"},
        {"Authorization": "Bearer sesame"},
    ):
        new = remote.commit({"README": str(headers)})
        assert hook(headers) == 202
        home.wait_for(lambda: site.api("GET", "/teams/sales")["revision"] == new)  # noqa: B023

    def page(path):
        answer = site.request("GET", path, headers=site.as_admin)
        assert answer.status == 200
        return answer.data.decode()

    assert f"{new[:10]}</code> Change the DAGs" in page("/teams") and "no branch or tag" in page("/teams")
    assert "The newest code of open" in page("/dags") and new[:10] in page("/dags/etl/details")
    assert old[:10] in page("/dags/etl/runs/one")
    assert f"With the code that it ran ({old[:10]})" in page("/dags/etl/runs/one/clear")
    dag = site.api("GET", "/dags", bundle_name="sales", bundle_version=new)["dags"][0]
    assert "helper.WORD" in page(f"/api/v1/dagSources/{dag['file_token']}")
    assert site.api("GET", "/dags/etl/dagVersions", bundle_version=new)["dag_versions"][0]["bundle_name"] == "sales"
    for site.root, on_latest, revision in (("/api/v1", False, old), ("/api/v2", False, old), ("/api/v2", None, new)):
        site.api("POST", "/dags/etl/dagRuns/one/clear", {"dry_run": False, "run_on_latest_version": on_latest})
        home.finished_runs("etl")
        assert site.api("GET", "/dags/etl/dagRuns/one")["bundle_version"] == revision
    assert [site.api("GET", "/dags/etl/dagRuns", bundle_version=each)["total_entries"] for each in (old, new)] == [0, 1]
