"""Each try sees what a fresh import would have given it, however much of the import is shared."""

import os
import sysconfig

import pytest

from orchestrator.store import files

TEMPLATE = """
import os, time
from datetime import datetime, timedelta
from airflow import DAG
from airflow.models import Variable
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator
from probe import HOME, note
time.sleep(0.06)  # Slow enough to be worth sharing.
IMPORTER, SEEN = os.getpid(), []
{top}

def work(n, ti):
    SEEN.append(n)
    note("{name}", dict(importer=IMPORTER, pid=os.getpid(), seen=SEEN, value={value}))
    {then}

with DAG("{name}", schedule="@once", start_date=datetime(2024, 1, 1)):
    chain(*[
        PythonOperator(task_id=f"t{{n}}", python_callable=work, op_args=[n], retries=1, retry_delay=timedelta(0))
        for n in range(4)
    ])
"""
SCENARIOS = {
    "plain": ("import random", "random.random()", ""),
    "variable": ("N = Variable.get('n', 'unset')", "N", "Variable.set('n', n)"),
    "file": ("P = HOME + '/n'; N = os.path.exists(P) and open(P).read()", "N", "open(P, 'w').write(str(n))"),
    "uuid": ("import uuid; N = uuid.uuid4()", "N", ""),
    "timed_uuid": ("from uuid import uuid1; N = uuid1()", "N", ""),
    "generator": ("import random; R = random.Random()", "R.random()", ""),
    "event": ("import multiprocessing; E = multiprocessing.Event()", "E.is_set()", "E.set()"),
    **{
        look: (f"import glob, importlib.util; P = HOME + '/{look}'; N = bool({test})", "N", f"n or {change}")
        for look, test, change in [
            ("glob", "glob.glob(P)", "os.mkdir(P)"),
            ("access", "os.access(P, os.R_OK)", "open(P, 'w').close()"),
            ("link", "os.path.realpath(P) == HOME", "os.symlink(HOME, P)"),
            ("module", "importlib.util.find_spec('late')", "open(HOME + '/dags/late.py', 'w').close()"),
        ]
    },
    "library_generator": ("import dicey", "dicey.R.random()", ""),
    "library_uuid": ("import named", "named.ID", ""),
    "upgrade": ("import grown", "grown.VERSION", "n or grown.upgrade()"),
    "seeded": ("import random; random.seed(1)", "random.random()", ""),
    "thread": ("import threading as t; T = t.Timer(99, print); T.daemon = True; T.start()", "T.is_alive()", ""),
    "library": ("import psutil", "psutil.Process().pid", ""),
    "environ": ("os.environ['PSUTIL_DEBUG'] = '1'; import psutil", "psutil._common.PSUTIL_DEBUG", ""),
    "patched": ("PythonOperator.pre_execute = lambda task, context: note('patch', task.task_id)", "0", ""),
    "retry": ("", "ti.try_number", "assert ti.try_number > 1"),
}
LIBRARIES = {
    "dicey": "import random; R = random.Random()",
    "named": "import uuid; ID = uuid.uuid4().hex",
    "grown": """
        import os
        VERSION = 1
        def upgrade():
            os.remove(__file__)
            open(__file__, "w").write("VERSION = 2")
    """,
}


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    user_base = sqlite_module_home.path / "user"
    packages = sysconfig.get_path("purelib", "posix_user", {"userbase": user_base})
    sqlite_module_home.env["PYTHONUSERBASE"] = str(user_base)
    sqlite_module_home.env["PYTHONPATH"] = os.pathsep.join(filter(None, (packages, os.getenv("PYTHONPATH"))))
    for name, source in LIBRARIES.items():
        sqlite_module_home.write(f"{packages}/{name}.py", source)
    for name, (top, value, then) in SCENARIOS.items():
        sqlite_module_home.write_dag(name, TEMPLATE.format(name=name, top=top, value=value, then=then))
    sqlite_module_home.start_scheduler()
    return sqlite_module_home


def tries(home, name):
    assert home.finished_runs(name)[0].state == "success"
    return home.notes(name)


def values(home, name):
    return [each["value"] for each in tries(home, name)]


def reads(home, name):
    tries(home, name)
    with home.db.read() as tx:
        return files.known(tx)[f"{name}.py"].reads


def test_an_import_is_shared_but_no_process_and_no_state(home):
    found = tries(home, "plain")
    assert len({each["importer"] for each in found}) < len({each["pid"] for each in found}) == 4
    assert [each["seen"] for each in found] == [[0], [1], [2], [3]]
    assert len(set(values(home, "plain"))) == 4


def test_what_an_earlier_task_changes_is_seen_by_the_next(home):
    assert values(home, "variable") == ["unset", "0", "1", "2"]
    assert values(home, "file") == [False, "0", "1", "2"]


@pytest.mark.parametrize("name", ["glob", "access", "link", "module"])
def test_each_way_of_looking_for_a_file_is_watched(home, name):
    assert values(home, name) == [False, True, True, True]


def test_a_librarys_random_values_are_not_shared(home):
    assert reads(home, "library_generator").libraries == ("dicey",)
    assert len(set(values(home, "library_generator"))) == len(set(values(home, "library_uuid"))) == 4


def test_an_upgraded_library_is_used_by_the_next_try(home):
    assert reads(home, "upgrade").libraries == ("grown",)
    assert values(home, "upgrade") == [1, 2, 2, 2]


@pytest.mark.parametrize("name", ["uuid", "timed_uuid", "generator", "event", "seeded", "thread"])
def test_a_volatile_import_is_never_shared(home, name):
    assert reads(home, name).volatile
    assert all(each["importer"] == each["pid"] for each in tries(home, name))


def test_a_library_is_kept_warm_unless_the_file_sets_it_up_first(home):
    assert reads(home, "library").libraries == ("psutil",)
    assert reads(home, "environ").libraries == ()
    assert values(home, "environ") == [True] * 4


def test_a_retry_imports_the_file_itself(home):
    assert [each["importer"] == each["pid"] for each in tries(home, "retry") if each["value"] == 2] == [True] * 4


def test_a_files_patches_see_only_real_tasks(home):
    tries(home, "patched")
    assert home.notes("patch") == ["t0", "t1", "t2", "t3"]
