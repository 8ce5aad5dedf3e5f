"""What is shared between tries, and when. compat/providers/test_fresh_imports.py judges it with real libraries."""

import os
import random
import sysconfig

import pytest

from orchestrator.store import files

pytestmark = pytest.mark.smoke

TEMPLATE = """
import os, sys, time
AHEAD = set(sys.modules)
from datetime import datetime, timedelta
from airflow import DAG
from airflow.models import Variable
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator
from probe import HOME, note
time.sleep(0.06)  # Slow enough to be worth sharing.
SEEN = []
{top}

def work(n, ti):
    SEEN.append(n)
    is_shared = "orchestrator.forkserver.warm.purity" in sys.modules
    note("{name}", dict(is_shared=is_shared, pid=os.getpid(), seen=SEEN, value={value}))
    {then}

with DAG("{name}", schedule="@once", start_date=datetime(2024, 1, 1)):
    chain(*[
        PythonOperator(task_id=f"t{{n}}", python_callable=work, op_args=[n], retries=1, retry_delay=timedelta(0))
        for n in range(4)
    ])
"""
PURE = {
    "dates": "import pendulum; N = pendulum.datetime(2024, 1, 1, tz='Europe/Paris'), datetime.strptime('24', '%y')",
    "documents": "import json, re, yaml; N = yaml.safe_load('a: [1]'), json.loads('[1]'), re.sub('a+', '', 'a')",
    "folders": "from pathlib import Path; N = [p.read_text() for p in Path(__file__).parent.glob('sql/*.sql')]",
    "classes": "import dataclasses, enum, logging; N = dataclasses.make_dataclass('N', 'a')(1), enum.Enum('E', 'a')\n"
    "log = logging.getLogger(__name__)",
    "taskflow": """
from airflow.decorators import dag, task, task_group
from airflow.models.param import Param
from airflow.operators.bash import BashOperator
from airflow.sensors.filesystem import FileSensor
@dag(schedule="5 4 * * *", start_date=datetime(2999, 1, 1), params=dict(a=Param(1, type="integer")), tags=["a"])
def other():
    each = task(task_id="each")(lambda n: n).expand(n=[1, 2])
    BashOperator.partial(task_id="mapped").expand(bash_command=["true"])
    each >> task_group(lambda: BashOperator(task_id="b", bash_command=""), group_id="g")()
    FileSensor(task_id="s", filepath="s")
other()
""",
}
"""What files commonly do at the top, none of which may cost them their sharing."""
IMPURE = {
    "uuid": "import uuid; N = uuid.uuid4()",
    "timed_uuid": "from uuid import uuid1; N = uuid1()",
    "generator": "import random; N = random.Random().random()",
    "pid": "N = os.getpid()",
    "proc": "N = os.readlink('/proc/self')",
    "device": "with open('/dev/urandom', 'rb') as device: N = device.read(9)",
    "called_by_compiled_code": "[N] = map(os.urandom, [9])",
    "clock_as_a_factory": "from collections import defaultdict; from time import time_ns as t; N = defaultdict(t)[0]",
    "named_in_one_line": "def draw(): import os; return list(map(os.urandom, [9]))\nN = draw()",
    "named_after_a_local": "def draw(each):\n    import os\n    return list(each(os.urandom, [9]))\nN = draw(map)",
    "clock": "N = time.time()",
    "bound_clock": "import functools; N = functools.partial(datetime.now)()",
    "library_clock": "import pendulum; N = pendulum.now()",
    "scratch": "import tempfile; N = tempfile.mktemp()",
    "compiled": "import ctypes; N = ctypes.CDLL(None).getpid()",
    "library_call": "import psutil; N = psutil.Process().pid",
    "library_by_name": "import importlib; N = importlib.import_module('psutil').Process().pid",
    "package_generator": "import dicey; N = dicey.R.random()",
    "package_uuid": "from named import ID as N",
}
"""Each gives every try another `N`."""
SCENARIOS = {
    **{name: (top, "0", "") for name, top in PURE.items()},
    **{name: (top, "N", "") for name, top in IMPURE.items()},
    "plain": ("import random", "random.random()", ""),
    "thread_id": ("import threading", "threading.current_thread().native_id == os.getpid()", ""),
    "variable": ("N = Variable.get('n', 'unset')", "N", "Variable.set('n', n)"),
    "file": ("P = HOME + '/n'; N = os.path.exists(P) and open(P).read()", "N", "open(P, 'w').write(str(n))"),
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
    "seeded": ("import random; random.seed(1)", "random.random()", ""),
    "thread": ("import threading as t; T = t.Timer(99, print); T.daemon = True; T.start()", "T.is_alive()", ""),
    "library": ("import psutil; time.time()", "'psutil' in AHEAD", ""),
    "appended": ("sys.path.append(HOME + '/dags'); import psutil", "0", ""),
    "folder_time": ("N = os.path.getmtime(HOME + '/timed')", "N", "os.utime(HOME + '/timed', (n, n))"),
    "added": ("import added; time.time()", "'added' in AHEAD", ""),
    "native_thread": ("import threaded", "len(os.listdir('/proc/self/task'))", ""),
    "unlisted_below": ("import wrapper", "wrapper.named.ID", ""),
    "environ": ("os.environ['PSUTIL_DEBUG'] = '1'; import psutil", "psutil._common.PSUTIL_DEBUG", ""),
    "switched": (
        "if Variable.get('debug', ''): os.environ['PSUTIL_DEBUG'] = '1'\nimport psutil",
        "psutil._common.PSUTIL_DEBUG",
        "Variable.set('debug', 'yes')",
    ),
    "patched": ("PythonOperator.pre_execute = lambda task, context: note('patch', task.task_id)", "0", ""),
    "retry": ("", "ti.try_number", "assert ti.try_number > 1"),
}
LIBRARIES = {
    "dicey": "import random; R = random.Random()",
    "named": "import uuid; ID = uuid.uuid4().hex",
    "added": "",
    "wrapper": "import named",
    "threaded": """
        import ctypes
        C = ctypes.CDLL(None)
        C.pthread_create(ctypes.byref(ctypes.c_ulong()), None, C.pause, None)
    """,
    "shapes": "from airflow.models import Variable; COUNT = int(Variable.get('count', 1))",
}
SHAPED = """
import shapes
from airflow import DAG
for n in range(shapes.COUNT):
    globals()[f"dag_{n}"] = DAG(f"shaped_{n}", schedule=None)
"""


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
    sqlite_module_home.write_dag("shaped", SHAPED)
    sqlite_module_home.write("dags/sql/a.sql", "select 1")
    sqlite_module_home.write("timed/file", "")
    sqlite_module_home.configure("core.warm_libraries", "added, threaded, wrapper")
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
    assert found[-1]["is_shared"]
    assert len({each["pid"] for each in found}) == 4
    assert [each["seen"] for each in found] == [[0], [1], [2], [3]]
    assert len(set(values(home, "plain"))) == 4
    assert values(home, "thread_id") == [True] * 4


def test_what_an_earlier_task_changes_is_seen_by_the_next(home):
    assert values(home, "variable") == ["unset", "0", "1", "2"]
    assert values(home, "file") == [False, "0", "1", "2"]
    assert values(home, "folder_time")[1:] == [0, 1, 2]


@pytest.mark.parametrize("name", ["glob", "access", "link", "module"])
def test_each_way_of_looking_for_a_file_is_watched(home, name):
    assert values(home, name) == [False, True, True, True]


@pytest.mark.parametrize("name", [*PURE, "retry"])
def test_a_pure_import_is_shared(home, name):
    assert tries(home, name)[-1]["is_shared"]  # At first there are more files than a worker has keepers for.


@pytest.mark.parametrize("name", IMPURE)
def test_each_try_runs_an_impure_import_for_itself(home, name):
    assert len(set(map(str, values(home, name)))) == 4


def test_seeds_threads_and_shared_memory_are_each_trys_own(home):
    assert values(home, "seeded") == [random.Random(1).random()] * 4
    assert values(home, "thread") == [True] * 4
    assert values(home, "event") == [False] * 4


def test_a_library_is_kept_warm_if_it_is_tested_or_the_option_names_it(home):
    assert values(home, "library")[-1] and values(home, "added")[-1]
    assert reads(home, "appended").libraries == ("psutil",)
    assert reads(home, "package_uuid").libraries == ()


def test_a_listed_library_is_not_kept_warm_if_it_starts_a_thread_or_loads_an_unlisted_one(home):
    assert values(home, "native_thread") == [2] * 4
    assert len(set(values(home, "unlisted_below"))) == 4
    assert "Each try imports threaded for itself: a thread is left running." in home.service_log
    assert "Each try imports wrapper for itself: they load named, which is neither" in home.service_log


def test_a_library_is_not_kept_warm_for_a_file_that_sets_it_up_first_even_if_its_parse_did_not(home):
    assert reads(home, "environ").libraries == ()
    assert values(home, "environ") == [True] * 4
    assert values(home, "switched") == [False, True, True, True]


def test_the_parser_follows_what_an_installed_package_reads(home):
    def dag_ids():
        with home.db.read() as tx:
            return {dag_id for known in files.known(tx, ["shaped.py"]).values() for dag_id in known.dag_ids}

    home.wait_for(lambda: dag_ids() == {"shaped_0"})
    home.orch("variables", "set", "count", 2)
    home.wait_for(lambda: dag_ids() == {"shaped_0", "shaped_1"}, 25)


def test_a_files_patches_see_only_real_tasks(home):
    tries(home, "patched")
    assert home.notes("patch") == ["t0", "t1", "t2", "t3"]
