"""Files come, go, break and hang under a running scheduler."""

import shutil
import zipfile
from datetime import UTC, datetime

import pytest

from orchestrator.store import dags, files, schema

pytestmark = pytest.mark.smoke


def dag_file(dag_id, top="", task="pass", schedule="None"):
    return f"""
from datetime import datetime
from airflow.decorators import dag, task
from probe import note, wait_at
{top}
@dag({dag_id}, schedule={schedule}, start_date=datetime(2024, 1, 1))
def define():
    @task
    def work():
        {task}
    work()
define()
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    sqlite_module_home.configure("core.dagbag_import_timeout", 5)
    sqlite_module_home.configure("core.lost_task_timeout", 0.1)
    sqlite_module_home.start_scheduler()
    return sqlite_module_home


def status(home, dag_id):
    with home.db.read() as tx:
        return dags.find(tx, dag_id)


def known(home, name):
    with home.db.read() as tx:
        return files.known(tx, [name]).get(name)


def error_of(home, name):
    return home.wait_for(lambda: (file := known(home, name)) and file.error)


FAULTS = {
    "raises": ("1 / 0", "ZeroDivisionError"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "crashes": ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "hangs": ("import time; time.sleep(600)", "dagbag_import_timeout"),
    "spins": ("import re; re.match('(a+)+$', 'a' * 99 + 'b')", "dagbag_import_timeout"),
}


def test_a_faulty_file_is_an_error_with_line_and_cause_and_others_carry_on(home):
    for name, (fault, _) in FAULTS.items():
        home.write_dag(name, dag_file(repr(name), top=fault))
    home.write_dag("sound", dag_file("'sound'", schedule="'@once'"))
    assert home.finished_runs("sound")[0].state == "success"
    for name, (_, cause) in FAULTS.items():
        error = error_of(home, f"{name}.py")
        assert (cause in error.message, error.line) == (True, 5), error
        (home.dags / f"{name}.py").unlink()


def test_a_helper_that_is_added_or_edited_is_used_at_once(home):
    home.write_dag("helped", dag_file("'helped'", top="import helper", task="note('helped', helper.WORD)"))
    assert "helper" in error_of(home, "helped.py").message
    for count, word in enumerate(("one", "two"), start=1):
        home.write_dag("helper", f"WORD = {word!r}")
        home.wait_for(lambda: status(home, "helped"))
        home.cli("dags", "trigger", "helped")
        home.finished_runs("helped", count)
    assert home.notes("helped") == ["one", "two"]


def test_a_first_policy_file_is_noticed(sqlite_home):
    sqlite_home.write_dag("refused", dag_file("'refused'"))
    assert sqlite_home.json("dags", "list-import-errors") == []
    sqlite_home.write("config/airflow_local_settings.py", "def dag_policy(dag): raise ValueError('not here')")
    assert "not here" in sqlite_home.orch("dags", "list-import-errors", check=False).stdout


@pytest.mark.parametrize("kind", ["variable", "data", "listing", "existence"])
def test_a_file_is_parsed_again_when_what_it_read_changes(home, kind):
    folder = home.path / kind
    folder.mkdir()
    (folder / "name").write_text("old")
    name = {
        "variable": "Variable.get('name', 'old')",
        "data": "(folder / 'name').read_text()",
        "listing": "'new' if len(list(folder.glob('*'))) > 1 else 'old'",
        "existence": "'new' if (folder / 'flag').exists() else 'old'",
    }[kind]
    top = f"from pathlib import Path; from airflow.models import Variable; folder = Path({str(folder)!r})"
    home.write_dag(kind, dag_file(f"'{kind}_' + ({name})", top=top))
    home.wait_for(lambda: status(home, f"{kind}_old"))
    assert known(home, f"{kind}.py").reads.volatile is None
    if kind == "variable":
        home.cli("variables", "set", "name", "new")
    else:
        (folder / ("name" if kind == "data" else "flag")).write_text("new")
    home.wait_for(lambda: status(home, f"{kind}_new"), timeout=20)
    assert not status(home, f"{kind}_old").is_active


def test_an_id_stays_with_its_first_file_and_moves_with_its_history(home):
    home.write_dag("second", dag_file("'twice'", schedule="'@once'"))
    (run,) = home.finished_runs("twice")
    home.write_dag("first", dag_file("'twice'", schedule="'@once'"))
    assert "second.py and first.py" in error_of(home, "first.py").message
    assert status(home, "twice").file == "second.py"
    (home.dags / "second.py").unlink()
    home.wait_for(lambda: status(home, "twice").file == "first.py")
    assert known(home, "first.py").error is None
    assert home.runs("twice") == [run]


def test_a_try_waits_for_a_broken_file_and_uses_no_retry(home):
    good = dag_file("'mended'", task="wait_at('mended')").replace("    work()", "    work() >> work()")
    home.write_dag("mended", good)
    home.wait_for(lambda: status(home, "mended"))
    home.cli("dags", "trigger", "mended")
    home.wait_for(lambda: home.states("mended").get("work") == "running" and home.log("mended", "work"))
    home.write_dag("mended", good + "def half_written(")
    home.wait_for(lambda: status(home, "mended").is_broken)
    home.open_gate("mended")
    home.wait_for(lambda: "up_for_reschedule" in home.states("mended").values())
    assert "mended" in [dag["dag_id"] for dag in home.cli.json("dags", "list")]
    home.write_dag("mended", good)
    assert home.finished_runs("mended")[0].state == "success"
    assert [each.try_number for each in home.instances("mended").values()] == [1, 1]


def test_an_unfinished_run_adopts_an_edit(home):
    source = dag_file("'edited'", task="wait_at('edited')", schedule="'@once'")
    home.write_dag("edited", source.replace("    work()", "    work() >> work.override(task_id='old')()"))
    home.wait_for_state("edited", "work", "running")
    home.write_dag("edited", source.replace("    work()", "    work() >> work.override(task_id='new')()"))
    home.wait_for_state("edited", "old", "removed")
    home.open_gate("edited")
    home.finished_runs("edited")
    assert home.states("edited") == {"work": "success", "old": "removed", "new": "success"}


def test_ignored_files_are_not_run_and_archives_are(home):
    home.write("dags/team/.airflowignore", "\ufeffdraft_.*\r\n*_old.py  # a glob\r\n")
    for name in ("draft_a", "b_old", "kept"):
        home.write_dag(f"team/{name}", dag_file(repr(name)))
    with zipfile.ZipFile(home.path / "bundle.zip", "w") as archive:
        archive.writestr("zipped.py", dag_file("'zipped'", "import packed", "note('zip', packed.X)", "'@once'"))
        archive.writestr("packed/__init__.py", "X = 7")
    (home.path / "bundle.zip").rename(home.dags / "bundle.zip")
    home.finished_runs("zipped")
    assert home.notes("zip") == [7]
    assert [name for name in ("draft_a", "b_old", "kept") if status(home, name)] == ["kept"]


def test_a_folder_that_is_away_drops_nothing(sqlite_home):
    home = sqlite_home
    home.write_dag("only", dag_file("'only'", schedule="'@once'"))
    home.start_scheduler()
    runs = home.finished_runs("only")
    shutil.move(home.dags, home.path / "away")
    assert "not mounted" in error_of(home, "only.py").message
    assert [dag["dag_id"] for dag in home.cli.json("dags", "list")] == ["only"]
    shutil.move(home.path / "away", home.dags)
    home.wait_for(lambda: not status(home, "only").is_broken)
    assert (home.runs("only"), known(home, "only.py").error) == (runs, None)


def test_a_restart_schedules_before_it_parses_what_has_only_grown_old(sqlite_home):
    home, long_ago = sqlite_home, datetime(2024, 1, 1, tzinfo=UTC)
    home.write_dag("old", dag_file("'old'"))
    home.orch("dags", "list")  # The first import leaves a __pycache__ among the plugins, which is a change.
    home.orch("dags", "trigger", "old")
    with home.db.write() as tx:
        tx.execute(schema.dag_file.update().values(parsed_at=long_ago, parsed_by="scheduler"))
    home.start_scheduler()
    home.wait_for(lambda: known(home, "old.py").parsed_at > long_ago)
    assert home.finished_runs("old")[0].start_date < known(home, "old.py").parsed_at
