"""A file that makes many DAGs is imported once for all of them, and each try still sees what a fresh import gives."""

import json
import os
import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from orchestrator.files.freshness import stamp
from orchestrator.files.notices import NoticedStamps, Notices
from orchestrator.forkserver.warm import clocks, parsing_context
from orchestrator.forkserver.warm.flows import Sources, name_of

TEMPLATE = """
import json, sys, time
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
import pendulum
from airflow import DAG
from airflow.decorators import dag, task
from airflow.operators.python import PythonOperator
from airflow.utils.dag_parsing_context import get_parsing_context
from airflow.utils.dates import days_ago
from probe import HOME, note
time.sleep(0.06)  # Slow enough to be worth sharing.
FIXED = datetime(2024, 1, 1, microsecond=1)
{top}

def work(ti, **context):
    is_shared = "orchestrator.forkserver.warm.purity" in sys.modules
    start, began = context["task"].start_date, ti.start_date
    note("{name}", dict(is_shared=is_shared, start=str(start), began=str(began), id=ti.dag_id, value={value}))

for n in range(3):
    dag_id = f"{name}_{{n}}"
    {skip}
    with DAG(dag_id, schedule="@once", {dates}) as globals()[dag_id]:
        PythonOperator(task_id="only", python_callable=work)
"""
READERS = """
import configparser, copy, csv, glob, hashlib, os, tomllib, jinja2, yaml
from airflow.models import Variable
for loader in (yaml.SafeLoader, yaml.FullLoader, yaml.CSafeLoader):
    copy.deepcopy(yaml.load("a: [2024-01-01, 1.5]", loader))
list(os.walk(HOME + "/sql")), glob.glob(HOME + "/sql/*"), list(csv.DictReader(["a", "1"])), tomllib.loads("a = 1")
configparser.ConfigParser().read_string("[a]"), hashlib.md5(b"").hexdigest(), jinja2.Template("{{ 1 }}").render()
Variable.get("teams", [], deserialize_json=True), os.getenv("STAGE"), pendulum.yesterday(), datetime.today().date()
"""
TASKFLOW = """
from airflow.utils import timezone as airflow_timezone
def make(name, start):
    @dag(name, start_date=start, schedule=None)
    def flow():
        task(task_id="only")(lambda: None)()
    return flow()
make("flow", airflow_timezone.utcnow() - timedelta(hours=1))
"""
TALKING = "import logging; print('one'); logging.getLogger('mine').info('two'); print('three', file=sys.stderr)"
SCENARIOS = {
    "fixed": {},
    "days_ago": {"dates": "start_date=days_ago(2)"},
    "today": {
        "top": "DAY = date.today()",
        "value": "str(DAY)",
        "dates": "start_date=pendulum.today('UTC').add(days=-2)",
    },
    "now": {"dates": "start_date=datetime.now(timezone.utc) - timedelta(days=2)"},
    "defaults": {"top": "ARGS = dict(start_date=pendulum.now().subtract(days=2))", "dates": "default_args={**ARGS}"},
    "unused": {"top": "DAG('other', start_date=datetime.now(), schedule=None)"},
    "skips": {"top": "ONLY = get_parsing_context().dag_id", "skip": "if ONLY is not None and ONLY != dag_id: continue"},
    "binds_late": {
        "top": "ONLY = get_parsing_context().dag_id",
        "skip": "if ONLY and ONLY != dag_id: continue\n    table = dag_id",
        "value": "table",
    },
    "only_in_a_try": {
        "top": "ONLY, SEEN = get_parsing_context().dag_id, {}",
        "skip": "if ONLY == dag_id: SEEN[dag_id] = True",
        "value": "SEEN",
    },
    "exported": {"top": "import stamps", "value": "str(__import__('reads_stamps').STAMP)"},
    "readers": {"top": READERS},
    "taskflow": {"top": TASKFLOW},
    "talks": {"top": f"{TALKING}; time.sleep(1)"},
    "talks_alone": {"top": f"{TALKING}; time.time()"},
    "own_handler": {"top": f"import logging; logging.root.addHandler(logging.StreamHandler()); {TALKING}"},
    "kept_time": {"top": "NOW = datetime.now(timezone.utc)", "value": "str(NOW)"},
    "read_back": {"top": "N = DAG('read', start_date=datetime.now(), schedule=None).start_date", "value": "str(N)"},
    "kept_context": {"top": "ASKED = get_parsing_context()", "value": "[*ASKED, *get_parsing_context()]"},
    "crashes": {"top": "import os\nif 'orchestrator.forkserver.warm.purity' in sys.modules: os.kill(os.getpid(), 9)"},
}
UNSHARED = ("talks_alone", "own_handler", "kept_time", "read_back", "kept_context")
UNSHARED += ("binds_late", "only_in_a_try", "exported", "crashes")
CONFIGS = """
import json, sys, time
from datetime import datetime
from pathlib import Path
from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator
from probe import HOME, note
time.sleep(0.06)
TOTAL = sum(json.loads(path.read_text()) for path in Path(HOME, "configs").iterdir())

def work(n):
    note("configs", [TOTAL, "orchestrator.files.notices" in sys.modules])
    if n % 2:
        Path(HOME, "configs", "7.json").write_text(str(n))

with DAG("configs", schedule="@once", start_date=datetime(2024, 1, 1)):
    chain(*[PythonOperator(task_id=f"t{n}", python_callable=work, op_args=[n]) for n in range(5)])
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    for name, parts in SCENARIOS.items():
        usual = {"top": "", "value": "0", "skip": "", "dates": "start_date=FIXED"}
        home.write_dag(name, TEMPLATE.format(name=name, **usual | parts))
    for number in range(60):
        home.write(f"configs/{number}.json", json.dumps(0))
    home.write("sql/a.sql", "")
    home.write_dag("stamps", "from datetime import datetime\nSTAMP = datetime.now()")
    home.write_dag("reads_stamps", "from stamps import STAMP")
    home.configure("logging.logging_level", "DEBUG")
    home.write_dag("configs", CONFIGS)
    home.start_scheduler()
    return home


def tries(home, name):
    assert [home.finished_runs(f"{name}_{n}")[0].state for n in range(3)] == ["success"] * 3
    return home.notes(name)


def moment(text):
    return datetime.fromisoformat(text)


@pytest.mark.parametrize("name", SCENARIOS)
def test_dags_of_one_task_share_their_import_if_it_is_safe(home, name):
    assert any(each["is_shared"] for each in tries(home, name)) == (name not in UNSHARED), home.service_log


def test_a_keeper_that_crashes_is_logged_and_no_other(home):
    tries(home, "crashes")
    [line] = {line.partition("Each try")[2] for line in home.service_log.splitlines() if "its keeper" in line}
    assert "crashes.py for itself: its keeper was killed by SIGKILL" in line
    assert "The keeper of" not in home.service_log


@pytest.mark.parametrize("name", ["now", "defaults"])
def test_a_start_date_from_the_clock_is_each_trys_own(home, name):
    found = tries(home, name)
    assert len({each["start"] for each in found}) == 3
    for each in found:
        assert moment(each["began"]) <= moment(each["start"]) + timedelta(days=2) <= datetime.now(UTC)


def test_other_start_dates_stay(home):
    assert {each["start"] for each in tries(home, "unused")} == {"2024-01-01 00:00:00.000001+00:00"}
    for each in tries(home, "days_ago"):
        assert moment(each["start"]).time() == datetime.min.time()


def test_each_trys_log_shows_what_the_import_prints(home):
    def lines(name, n):
        _, *rest = home.log(f"{name}_{n}", "only").splitlines()
        return [re.sub(r"^\[.+?\]|\w+\.py", "", line) for line in rest]

    for n in range(3):
        tries(home, "talks"), tries(home, "talks_alone")
        assert lines("talks", n) == lines("talks_alone", n)
        assert [line.split()[-1] for line in lines("talks", n)[:3]] == ["one", "two", "three"]
        times = re.findall(r"^\[(.+?)\]", home.log(f"talks_{n}", "only"), re.MULTILINE)
        assert times == sorted(times)


def test_a_try_that_imports_for_itself_is_told_what_is_wanted(home):
    for each in tries(home, "kept_context"):
        assert each["value"] == [each["id"], "only", None, None]


def test_a_try_sees_what_the_file_makes_for_its_own_dag(home):
    assert [each["value"] == each["id"] for each in tries(home, "binds_late")] == [True] * 3
    assert [each["value"] == {each["id"]: True} for each in tries(home, "only_in_a_try")] == [True] * 3


def test_a_module_that_a_task_imports_finds_the_time_of_its_own_try(home):
    assert len({each["value"] for each in tries(home, "exported")}) == 3


def test_a_change_to_one_of_many_files_is_seen_by_the_next_try(home):
    home.finished_runs("configs")
    assert [total for total, _ in home.notes("configs")] == [0, 0, 1, 1, 3]
    assert home.notes("configs")[1][1]
    assert [home.log("configs", f"t{n}").count(" starts on ") for n in range(5)] == [1] * 5


def test_an_import_that_has_read_the_day_expires_at_any_zones_midnight():
    midnight = datetime.fromisoformat("2024-01-02T00:00+05:45").timestamp()
    reading = clocks.ClockReading(midnight - 60, midnight - 59, has_start_dates=False)
    assert reading.is_current(midnight - 0.001) and not reading.is_current(midnight)


def judged(tmp_path, source, function):
    (file := tmp_path / "dag.py").write_text(source)
    sources = Sources(str(file))
    [call] = [call for call in sources.calls.values() if name_of(call.func) == function]
    return sources, call


@pytest.mark.parametrize(
    ("source", "is_harmless"),
    [
        ("DAG(start_date=datetime.now() - timedelta(1))", True),
        ("t = datetime.now() - timedelta(minutes=5)\ndef make(at): return DAG(start_date=at)\nmake(t)", True),
        ("def args(): return {'start_date': datetime.now()}\n@dag(default_args=args())\ndef f(): pass", True),
        ("a = {'start_date': datetime.now()}\nb = a.copy()\nb['owner'] = a['owner']\nDAG(default_args=b)", True),
        ("x = datetime.combine(datetime.now() - timedelta(7), datetime.min.time())\nuse(x)", True),
        ("use(datetime.now().strftime('%Y-%m-%d'))", True),
        ("use(datetime.now().replace(minute=0, second=0, microsecond=0))", True),
        ("use(datetime.now().strftime('%H:%M'))", False),
        ("use(datetime.now().replace(hour=0, minute=0))", False),
        ("use((datetime.now() - timedelta(minutes=5)).date())", False),
        ("DAG(start_date=datetime.now() - timedelta(seconds=5))", False),
        ("DAG(start_date=datetime.now() - timedelta(days=lag))", False),
        ("DAG(params={'start_date': datetime.now()})", False),
        ("Operator(op_kwargs=dict(start_date=datetime.now()))", False),
        ("t = datetime.now()\nDAG(start_date=t)\ndef work(): return t", False),
        ("a = {'start_date': datetime.now()}\nDAG(default_args=a)\nuse(a['start_date'])", False),
        ("a = {'start_date': datetime.now()}\nDAG(default_args=a)\nuse(a)", False),
        ("def make(**more): use(more)\nmake(start_date=datetime.now())", False),
        ("def at(): return datetime.now()\nuse(at)", False),
        ("def f():\n global t\n t = datetime.now()\nuse(t)", False),
        ("def f():\n t = datetime.now()\n return lambda: t", False),
        ("self.at = datetime.now()", False),
        ("t = datetime.now()\nuse('{t}'.format(**locals()))", False),
        ("t = datetime.now()\nglobals()[name] = DAG(start_date=t)", True),
    ],
)
def test_which_uses_of_the_time_are_harmless(tmp_path, source, is_harmless):
    sources, call = judged(tmp_path, source, "now")
    assert clocks.ClockUses(sources).is_harmless(call, "datetime.now") == is_harmless


LOOP = "for name in names:\n if c.dag_id and c.dag_id != name: continue\n"


@pytest.mark.parametrize(
    ("use", "only_skips"),
    [
        ("if c.dag_id is not None and c.dag_id != name: skip()", True),
        ("only = c.dag_id\nif only:\n if only != name: skip()", True),
        ("use([each for each in all if c.dag_id in (None, each)])", True),
        ("if c.dag_id: fetch()", False),
        ("if c.dag_id == 'one': fetch()", False),
        ("if c.dag_id == name: real()\nelse: empty()", False),
        ("if c.task_id != name: skip()", False),
        ("read(c.dag_id)", False),
        ("if c.dag_id == name: fetch()", False),
        ("if c.dag_id != name: skip()", False),
        ("if c.dag_id and c.dag_id < name: skip()", False),
        ("if c.dag_id is None or c.dag_id == name: build()", True),
        ("if is_off or (c and c.dag_id and name != c.dag_id): skip()", True),
        (f"{LOOP} globals()[name] = build(name)", True),
        (f"{LOOP} args = dict(usual)\n args['owner'] = name\n DAG(name, default_args=args)", True),
        (f"{LOOP} @dag(name)\n def flow(): work(name)\n flow()\ndef work(name): use(name)", True),
        (f"{LOOP} @task\n def load(name=name): use(name)", True),
        (f"{LOOP} table = name\n @task\n def load(): use(table)", False),
        (f"def main():\n {LOOP.replace(' if', '  if')}  table = name\n  task(lambda: table)", False),
        (f"{LOOP} os.environ['TABLE'] = name", False),
        (f"{LOOP} args.update(configs[name])", False),
        (f"pool = None\n{LOOP} if is_heavy(name): pool = 'heavy'", False),
        (f"def remember(name):\n global last\n last = name\n{LOOP} remember(name)", False),
        ("for name in [each for each in all if c.dag_id in (None, each)]: task(lambda: name)", False),
    ],
)
def test_which_uses_of_the_parsing_context_only_skip_dags(tmp_path, use, only_skips):
    source = f"c = get_parsing_context()\n{use}"
    assert parsing_context.only_skips_dags(*judged(tmp_path, source, "get_parsing_context")) == only_skips


def swap_link(folder):
    (folder / "new").symlink_to("two")
    (folder / "new").replace(folder / "live")


CHANGES = {
    "write": lambda folder: (folder / "one/sub/a").write_text("changed"),
    "replace": lambda folder: (folder / "two/sub/a").replace(folder / "one/sub/a"),
    "remove": lambda folder: (folder / "one/sub/a").unlink(),
    "touch": lambda folder: os.utime(folder / "one/sub/a", (1, 1)),
    "hard_link": lambda folder: (folder / "hard").write_text("changed"),
    "move_folder": lambda folder: (folder / "one").rename(folder / "three"),
    "swap_link": swap_link,
    "appear": lambda folder: (folder / "one/sub/absent").touch(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_each_kind_of_change_is_noticed_at_once(tmp_path, monkeypatch, change):
    for side in ("one", "two"):
        (tmp_path / side / "sub").mkdir(parents=True)
        (tmp_path / side / "sub/a").write_text(side)
    (tmp_path / "live").symlink_to("one")
    (tmp_path / "hard").hardlink_to(tmp_path / "one/sub/a")
    monkeypatch.setattr(time, "monotonic", lambda: 0)  # The look that comes once in a while would hide a fault.
    paths = [str(tmp_path / "live/sub" / name) for name in ("a", "absent")]
    stamps = NoticedStamps({path: stamp(path) for path in paths}, notices := Notices())
    assert stamps.are_unchanged() and stamps.are_unchanged()
    CHANGES[change](tmp_path)
    assert not stamps.are_unchanged() and not stamps.are_unchanged()
    os.close(notices.descriptor)
