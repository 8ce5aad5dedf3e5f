"""The commands that describe an installation, its files, plugins and connections."""

import shutil

import pytest

PLUGIN = """
from airflow.hooks.base import BaseHook
from airflow.plugins_manager import AirflowPlugin

print("loading")

class DoorHook(BaseHook):
    conn_type, conn_name_attr = "door", "door_id"

    def __init__(self, door_id):
        self.door = self.get_connection(door_id)

    def test_connection(self):
        return self.door.password == "sesame", f"{self.door.password} is wrong"

def shout(text):
    return text.upper()

class Cave(AirflowPlugin):
    name, macros, hooks = "cave", [shout], [DoorHook]
"""


def test_plugins_are_listed_and_their_hooks_test_connections(sqlite_home):
    home = sqlite_home
    source = home.write("plugins/cave.py", PLUGIN)
    (cave,) = home.json("plugins")
    assert (cave["source"], cave["macros"], cave["hooks"]) == (str(source), ["shout"], ["DoorHook"])

    home.env |= {"AIRFLOW_CONN_FRONT": "door://:sesame@", "AIRFLOW_CONN_BACK": "door://:barley@"}
    assert home.orch("connections", "test", "front").stdout == "Connection front works.\n"
    for conn_id, cause in ("back", "*** is wrong"), ("side", "isn't defined"):
        failed = home.orch("connections", "test", conn_id, check=False)
        assert (failed.returncode, cause in failed.stderr) == (1, True), failed.stderr


def test_the_report_has_the_slowest_file_first(sqlite_home):
    sqlite_home.write_dag("broken", "from airflow import DAG\nnope")
    sqlite_home.write_dag("team/slow", "import time\nfrom airflow import DAG\nprint(1)\ntime.sleep(1)\ndag = DAG('a')")
    slow, broken = sqlite_home.json("dags", "report")
    assert (slow["file"], slow["dags"], slow["duration"] >= 1) == ("team/slow.py", ["a"], True)
    assert (broken["dag_num"], broken["has_import_errors"]) == (0, True)


def test_info_shows_no_password(sqlite_home):
    sqlite_home.configure("database.sql_alchemy_conn", "postgresql://orch:sesame@127.0.0.1/db?password=sesame")
    (info,) = sqlite_home.json("info")
    assert info["home"] == str(sqlite_home.path)
    assert info["database"] == "postgresql+psycopg2://orch:***@127.0.0.1/db?password=***"


def test_the_shell_opens_the_database(home):
    client = {"sqlite": "sqlite3", "postgresql": "psql"}.get(home.db.engine.url.get_backend_name(), "mysql")
    if not shutil.which(client):
        pytest.skip(f"{client} is not installed")
    assert "default_pool" in home.orch("db", "shell", input="select name from pool;").stdout


def test_a_connection_is_tried_as_the_team_gets_it(sqlite_home):
    home = sqlite_home
    home.write("plugins/cave.py", PLUGIN)
    home.write("orchestrator.cfg", "[team.sales]\ndags = a\n[team.people]\ndags = b\n")
    home.orch("connections", "add", "front", "--conn-uri", "door://:barley@")
    home.orch("connections", "add", "front", "--conn-uri", "door://:sesame@", "--team", "sales")
    assert home.orch("connections", "test", "front", "--team", "sales").stdout == "Connection front works.\n"
    for team, cause in ("people", "*** is wrong"), ("sale", "no team"):
        failed = home.orch("connections", "test", "front", "--team", team, check=False)
        assert (failed.returncode, cause in failed.stderr) == (1, True), failed.stderr
