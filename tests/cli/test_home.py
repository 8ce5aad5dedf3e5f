"""Setting a home up, and the commands that need no DAG."""

import sqlite3
import subprocess

from tests.support.driver import Driver
from tests.support.home import ORCH
from tests.support.waiting import free_port


def test_only_a_new_home_gets_the_tutorial(sqlite_home):
    orch = Driver(sqlite_home)
    orch("initdb")
    assert [(dag["dag_id"], dag["is_paused"]) for dag in orch.json("dags", "list")] == [("tutorial", True)]

    (sqlite_home.dags / "tutorial.py").unlink()
    written = sqlite_home.write("orchestrator.cfg", "# mine")
    orch("db", "init")
    assert (orch.json("dags", "list"), written.read_text()) == ([], "# mine")


def test_the_check_has_no_advice_for_the_tutorial(sqlite_home):
    sqlite_home.orch("db", "init")
    done = sqlite_home.orch("check")
    assert "1 DAG loaded; 0 errors, 0 warnings." in done.stdout
    assert "dialect" not in done.stdout + done.stderr


def test_commands_that_start_together_share_one_new_database(home):
    commands = [[*ORCH, "variables", "set", f"key{number}", "value"] for number in range(3)]
    assert [each.wait() for each in [subprocess.Popen(command, env=home.env) for command in commands]] == [0, 0, 0]
    assert Driver(home)("variables", "export", "-").stdout.count("value") == 3


def test_reset_asks_first(sqlite_home):
    orch = Driver(sqlite_home)
    orch("variables", "set", "a", "b")
    assert "--yes" in orch("resetdb", code=1).stderr
    orch("db", "reset", input="n\n", code=1)
    assert orch.json("variables", "list")
    orch("db", "reset", input="y\n")
    assert not orch.json("variables", "list")


def test_check_names_what_is_wrong(sqlite_home):
    orch = Driver(sqlite_home)
    assert "is ready" in orch("db", "check").stdout
    (sqlite_home.path / "secret.key").unlink()
    assert "secret.key" in orch.error("db", "check")

    sqlite_home.configure("database.sql_alchemy_conn", f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db")
    message = orch.error("db", "check", "--retry", 1, "--retry-delay", 0)
    assert message.count("cannot be opened") == 2 and "hunter2" not in message


def test_airflows_database_is_left_alone(sqlite_home):
    theirs = sqlite3.connect(sqlite_home.path / "orchestrator.db")
    theirs.executescript("create table dag_run (id); create table task_instance (id)")
    assert "belongs to Airflow" in Driver(sqlite_home).error("db", "reset", "-y")
    assert theirs.execute("select count(*) from sqlite_master").fetchone() == (2,)
    theirs.close()


def test_config_shows_sources_and_hides_secrets(sqlite_home):
    orch = Driver(sqlite_home)
    url = "postgresql://me@corp:hunter2@a/hunter2@db/orch"
    written = "[core]\nparallelism = 3\nfernet_key = hunter2\n[mine]\ndsn = x://h?password=hunter2\nsize = 5%%"
    sqlite_home.write("orchestrator.cfg", written)
    sqlite_home.configure("database.sql_alchemy_conn", url)
    sqlite_home.configure("smtp.smtp_password", "hunter2")
    assert "hunter2" not in orch("config", "list").stdout
    options = {row["key"]: (row["value"], row["source"]) for row in orch.json("config", "list")}
    assert options["parallelism"] == (3, "orchestrator.cfg")
    assert options["sql_alchemy_conn"] == ("postgresql://me@corp:***@db/orch", "environment")
    assert options["dags_folder"] == (str(sqlite_home.dags), "default")
    assert orch("config", "get-value", "mine", "size").stdout == "5%\n"
    assert orch("config", "get-value", "database", "sql_alchemy_conn", "--show-secrets").stdout == f"{url}\n"
    assert "Did you mean 'parallelism'" in orch.error("config", "get-value", "core", "paralelism")


def test_python_is_python_with_the_airflow_names(sqlite_home):
    home = sqlite_home
    Driver(home)("variables", "set", "greeting", "hello")
    script = home.write_dag(
        "script",
        """
        import os, sys
        from airflow.models import Variable
        print(__name__, Variable.get("greeting"), sys.argv[1:], os.environ.get("PYTHONPATH"))
        sys.exit(3)
        """,
    )
    home.env["PYTHONPATH"] = "/mine"
    for how in ([script], ["-m", "script"], ["-u", "-c", script.read_text()], ["-"]):
        done = home.orch("python", *how, "--help", "--", "-v", input=script.read_text(), check=False)
        assert (done.returncode, done.stdout) == (3, "__main__ hello ['--help', '--', '-v'] /mine\n"), done.stderr
    assert "DAG" in home.orch("python", "-i", input="import airflow\nairflow.DAG\n").stdout


def test_stubs(sqlite_home):
    sqlite_home.orch("stubs")
    assert "DAG" in (sqlite_home.path / "typings/airflow/__init__.pyi").read_text()


def test_a_command_sees_at_once_that_a_missing_module_is_installed(sqlite_home, tmp_path):
    (site := tmp_path / "site").mkdir()
    sqlite_home.env["PYTHONPATH"] = str(site)
    sqlite_home.write_dag("needy", "import late_arrival\nfrom airflow import DAG\ndag = DAG('needy')")
    assert "late_arrival" in sqlite_home.orch("dags", "list-import-errors", check=False).stdout
    (site / "late_arrival.py").touch()
    assert [dag["dag_id"] for dag in sqlite_home.json("dags", "list")] == ["needy"]
