"""Each team's code runs with its own user, Python and memory limit, and its faults stay with it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from orchestrator.store import files
from orchestrator.store.calls import StoreCalls
from tests.support.users import ORCH_USER, PrivilegedHome, give

DAGS = Path(__file__).with_name("dags")
SALES, FINANCE, ETL, FURTHER = 61001, 61002, 61003, 61004
SIMPLE = """
from airflow import DAG
from airflow.operators.bash import BashOperator
with DAG({!r}, schedule=None):
    BashOperator(task_id="t", bash_command="echo $REGION")
"""
LOOKING = """
import os
from airflow import DAG
os.path.exists("{home}/run/setup.lock"), os.environ.get("SERVER_ONLY")
DAG("looking", schedule=None)
"""
DOOR = """
import os
from airflow.hooks.base import BaseHook
from airflow.plugins_manager import AirflowPlugin
class DoorHook(BaseHook):
    conn_type, conn_name_attr = "door", "door_id"
    def __init__(self, door_id):
        pass
    def test_connection(self):
        return False, f"shut to {os.getuid()}"
class Cave(AirflowPlugin):
    name, hooks = "cave", [DoorHook]
"""


def acme(version):
    return {"acme.py": f"import os\nVERSION, LOADED_IN = {version}, os.getpid()\n"}


@pytest.fixture(scope="module")
def home():
    home = PrivilegedHome()
    site, home.folders = home.site, {}
    pythons = {
        "sales": site.environment("sales", acme(1)),
        "finance": site.environment("finance", acme(2)),
        "bare": site.environment("bare", has_orch=False),
        "old": site.environment("old", {"orchestrator/__init__.py": "__version__ = '0.0.1'"}, has_orch=False),
        "lost": site.path / "envs/lost/bin/python",
        "ghost": "",
    }
    for user, (team, python) in enumerate(pythons.items(), SALES):
        user += 10 * (user > FINANCE)
        folder = home.folders[team] = home.team_folder(team, user)
        home.add_team(team, dags=folder, python=python, user="no-such-user" if team == "ghost" else user)
        source = (DAGS / "identities.py").read_text() if user <= FINANCE else SIMPLE.format(team)
        (folder / f"{team}.py").write_text(source)
    sales = home.folders["sales"]
    (sales / ".env").write_text("\ufeff# Saved on Windows\r\nREGION=north\r\n")
    (sales / "looking.py").write_text(LOOKING.format(home=home.path))
    home.add_team("sales", run_as_users=FURTHER, memory_limit="200M", env_file=sales / ".env")
    home.add_team("finance", pass_env="REGION")
    shutil.copy(DAGS / "limits.py", sales / "own.py")
    shutil.copy(DAGS / "limits.py", home.dags / "plain.py")
    give(home.dags, ORCH_USER, ETL)
    home.write("plugins/cave.py", DOOR)
    home.configure("core.warm_libraries", "acme")
    home.env |= {"REGION": "south", "SERVER_ONLY": "1"}
    try:
        home.orch("db", "migrate")
        home.start_scheduler()
        home.wait_for(lambda: all(known(home, team, f"{team}.py") for team in pythons) and known(home, "", "plain.py"))
        home.wait_for(lambda: known(home, "sales", "own.py") and known(home, "sales", "looking.py"))
        yield home
    finally:
        home.close()


def known(home, team, path):
    with home.db.read() as tx:
        return files.known(tx, team=team).get(path)


def run(home, dag_id):
    count = len(home.runs(dag_id))
    home.cli("dags", "trigger", dag_id)
    home.finished_runs(dag_id, count + 1)
    return home.states(dag_id)


def variable(home, team, key):
    return home.wait_for(lambda: StoreCalls(home.db, team).get_variable(key))


@pytest.mark.parametrize(("team", "user", "version"), [("sales", SALES, 1), ("finance", FINANCE, 2)])
def test_each_child_has_the_teams_user_and_libraries_and_no_privilege(home, team, user, version):
    assert set(run(home, team).values()) == {"success"}
    [parse] = re.findall(r"\d+ acme=\d+ powers=\d+", home.cli("dags", "details", team, "-o", "json").output)
    seen = parse, home.xcom(team, "plain"), home.xcom(team, "trigger"), variable(home, team, "callback")
    assert seen == (f"{user} acme={version} powers=0",) * 4
    assert home.xcom(team, "shell") == str(user)
    assert home.xcom(team, "is_warm") is True
    assert home.xcom(team, "region") == {"sales": "north", "finance": "south"}[team]
    home.orch("dags", "trigger", f"{team}_named")
    assert home.finished_runs(f"{team}_named")[0].run_id == f"by_{user}"


def test_an_upgrade_and_a_new_env_file_need_no_restart(home):
    home.site.install("sales", acme(3) | {"acme-3.dist-info/METADATA": "Name: acme\nVersion: 3\n"})
    run(home, "sales")
    assert {home.xcom("sales", "plain"), home.xcom("sales", "trigger")} == {f"{SALES} acme=3 powers=0"}
    (home.folders["sales"] / ".env").write_text("REGION=west")
    run(home, "sales")
    assert home.xcom("sales", "region") == "west"


@pytest.mark.parametrize(
    ("team", "words"),
    [
        ("bare", "the team bare has no orch in "),
        ("old", "the team old has orch 0.0.1 (build "),
        ("lost", "the team lost cannot run "),
        ("ghost", "There is no OS user 'no-such-user' on this machine"),
    ],
)
def test_a_broken_environment_is_shown_as_that_teams_error(home, team, words):
    assert words in known(home, team, f"{team}.py").error.message
    assert words in home.cli("dags", "list-import-errors", code=1).output


def test_a_try_waits_while_its_environment_is_broken(home):
    packages = next((home.site.path / "envs/finance").glob("lib/*/site-packages"))
    (packages / "orch.pth").rename(packages / "away")
    home.cli("dags", "trigger", "finance")
    home.wait_for(lambda: "the team finance has no orch" in home.cli("why", "finance").output)
    (packages / "away").rename(packages / "orch.pth")
    home.finished_runs("finance", len(home.runs("finance")))
    assert {(each.state, each.try_number) for each in home.instances("finance").values()} == {("success", 1)}


def test_what_only_the_parser_can_see_does_not_outdate_a_file(home):
    home.cli("dags", "list")
    before = known(home, "sales", "looking.py")
    (home.folders["finance"] / "new.py").write_text(SIMPLE.format("new"))
    home.wait_for(lambda: known(home, "finance", "new.py"))
    home.cli("dags", "list")
    assert known(home, "sales", "looking.py") == before


def test_a_team_may_be_only_its_own_users(home):
    run(home, "own_users")
    for asked, user in (None, SALES), (SALES, SALES), (FURTHER, FURTHER):
        assert home.xcom("own_users", f"as_{asked}") == user
    for asked in (FINANCE, "root", "no-such-user"):
        assert home.states("own_users")[f"as_{asked}"] == "failed"
        assert "The team sales may not use it" in variable(home, "sales", f"as_{asked}")
        assert f"sets run_as_user='{asked}', so that task fails" in home.service_log


def test_the_dags_folder_may_be_any_user_but_root(home):
    run(home, "plain_users")
    assert [home.xcom("plain_users", f"as_{asked}") for asked in (None, ETL)] == [ORCH_USER, ETL]
    assert "no task may" in home.log("plain_users", "as_root")
    assert "There is no OS user" in home.log("plain_users", "as_no-such-user")


def test_a_try_that_passes_its_memory_limit_is_killed_and_no_other(home):
    states = run(home, "own_memory")
    assert {name for name, state in states.items() if state == "success"} == {"within", "own_meaning[0]"}
    for task, limit in ("over_own", "60M"), ("mapped[0]", "60M"), ("hold_in_programs", "100M"):
        assert f"was killed, as it passed its memory_limit of {limit}" in home.log("own_memory", task)
    assert "passed its memory_limit" in variable(home, "sales", "over_own")
    assert not [each for each in home.processes() if "50 << 20" in " ".join(each.cmdline())]


def test_a_reused_process_keeps_to_its_user_and_its_teams_limit(home):
    assert run(home, "own_reuse")["over_teams"] == "failed"
    assert "passed its memory_limit of 200M" in home.log("own_reuse", "over_teams")
    first, second, further = (home.xcom("own_reuse", task) for task in ("first", "second", "further"))
    assert first == second and (first[1], further[1]) == (SALES, FURTHER)
    assert [home.log("own_reuse", task).count("This is second") for task in ("first", "second")] == [0, 1]


def test_a_task_cannot_raise_its_teams_memory_limit(home):
    assert set(run(home, "own_greedy").values()) == {"failed"}
    for task in ("over_teams", "asks_for_more"):
        assert "passed its memory_limit of 200M" in home.log("own_greedy", task)
    assert "'own_greedy' sets a memory_limit above its team's 200M" in home.service_log


def test_the_parser_follows_no_link_out_of_a_teams_folder(home):
    folder, secret = home.folders["bare"], home.folders["finance"] / "finance.py"
    (folder / "theirs.py").symlink_to(secret)
    (folder / "all").symlink_to(secret.parent)
    (folder / "stuck").mkdir()
    os.mkfifo(folder / "stuck" / ".airflowignore")
    home.wait_for(lambda: all(known(home, "bare", path) for path in ("theirs.py", "all/", "stuck/")))
    assert known(home, "bare", "theirs.py").source_hash == files.describe_source(b"")[0]
    assert "leads out of the team's code" in known(home, "bare", "all/").error.message
    assert "not a plain file" in known(home, "bare", "stuck/").error.message


def test_no_command_lends_its_user_to_a_teams_code(home):
    assert "would run code of the team sales as you" in home.orch("dags", "test", "sales", check=False).stderr


def test_a_teams_connection_is_tried_as_its_user(home):
    home.orch("connections", "add", "front", "--conn-uri", "door://", "--team", "sales")
    assert f"shut to {SALES}" in home.orch("connections", "test", "front", "--team", "sales", check=False).stderr


def test_a_check_imports_a_teams_files_with_its_python(home):
    assert "finance.py" not in home.orch("check", "--team", "finance").stderr
    assert "the team old has orch 0.0.1" in home.orch("check", "--team", "old", check=False).stdout
