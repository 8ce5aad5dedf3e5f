"""Tries with `executor_config={"reuse_process": True}`: what they share, what they do not, and what ends a process."""

import signal
from collections import Counter
from contextlib import closing

import pytest

from orchestrator.forkserver import reuse
from orchestrator.forkserver.spares import Spare
from orchestrator.forkserver.wire import Op
from orchestrator.model.masking import Masker
from tests.faults import cast
from tests.support import collectors

HEAD = """
import atexit, collections, contextvars, ctypes, logging, os, signal, subprocess, sys, threading, time
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException
from airflow.models import BaseOperator, Variable
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from airflow.sensors.python import PythonSensor
from airflow.triggers.temporal import TimeDeltaTrigger
from airflow.utils.template import literal
from probe import HOME, note, wait_at

def reusing(dag_id, schedule="@once", **options):
    defaults = {"executor_config": {"reuse_process": True}, "retry_delay": timedelta(0)}
    return DAG(dag_id, schedule=schedule, start_date=datetime(2024, 1, 1), default_args=defaults, **options)

def chain(*functions):
    tasks = [PythonOperator(task_id=f.__name__, python_callable=f, trigger_rule="all_done") for f in functions]
    for earlier, later in zip(tasks, tasks[1:]):
        earlier >> later

def pid():
    return os.getpid()
"""

SOURCE = """
with reusing("mapped", max_active_tasks=3):
    @task(on_success_callback=lambda context: print("callback of", context["ti"].map_index))
    def item(n, ti=None):
        note("mapped", pid()), note("was sent", bool(ti.sent_item))
        print(f"out <{n}>"), print(f"err <{n}>", file=sys.stderr), logging.info("log <%d>", n)
        subprocess.run(f"echo child '<{n}>' $AIRFLOW_CTX_TASK_ID", shell=True)
        ctypes.CDLL(None).printf(b"compiled <%d>", n)
        print(f"unfinished <{n}>", end="")
        ti.xcom_push("index", ti.map_index)
        return 2 * n

    @task(executor_config={"reuse_process": False})
    def total(values, ti=None):
        note("ordinary", pid())
        return list(values), list(ti.xcom_pull("item", key="index"))

    total(item.expand(n=task(lambda: list(range(30)), task_id="numbers")()))

class Query:
    template_fields = ("text",)

    def __init__(self, text):
        self.text = text

class Client:
    def __getattr__(self, name):
        raise (AttributeError if name.startswith("__") else ConnectionError)(name)

class Collects(BaseOperator):
    template_fields = ("query",)

    def __init__(self, query, seen, item=None, **options):
        super().__init__(**options)
        self.query, self.seen, self.item = query, seen, item or {"left": 1}
        self.client = Client()
        seen.append("built")

    def execute(self, context):
        self.seen.append("ran")
        note(self.task_id, [pid(), self.query.text, list(self.seen), self.item.pop("left")])
        assert context["ti"].try_number == 2

class Pod(Collects):
    # As KubernetesPodOperator does, this renders objects that have no `template_fields`.

    def _render_nested_template_fields(self, value, context, environment, seen):
        self._do_render_template_fields(value, ["text"], context, environment, seen)

class Defers(BaseOperator):
    def execute(self, context):
        note("pauses", pid())
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=0.1)), method_name="resume")

    def resume(self, context, event):
        note("pauses", pid())

def pokes(ti):
    note("pauses", pid())
    return open(f"{HOME}/notes.jsonl").read().count("pauses") > 3

with reusing("again", max_active_tasks=1):
    text = "try {{ ti.try_number }}"
    Collects(task_id="plain", query=Query(text), seen=[], retries=1)
    Pod(task_id="pod", query=type("Env", (), {"text": text})(), seen=[], retries=1)
    Collects(task_id="kinds", query=Query(text), seen=collections.deque(), item=collections.Counter(left=1), retries=1)
    Collects.partial(task_id="partial", query=Query(text), seen=[], retries=1).expand(item=[{"left": 1}])
    Collects.partial(task_id="by_default", default_args={"query": Query(text), "seen": [], "retries": 1}).expand(
        item=[{"left": 1}]
    )

    def appends(rows, ti):
        rows.append(ti.try_number)
        assert rows == [2]

    PythonOperator(task_id="literal", python_callable=appends, op_args=[literal([])], retries=1)
    sensor = PythonSensor(task_id="pokes", python_callable=pokes, mode="reschedule", poke_interval=0.1)
    Defers(task_id="defers") >> sensor
    BashOperator(task_id="bash", bash_command="airflow variables get colour")

flag, kept = contextvars.ContextVar("flag", default=None), []

def view():
    os.umask(mask := os.umask(0))
    root = logging.getLogger()
    settings = os.getenv("MINE"), os.getcwd(), mask, len(sys.path), root.level, len(root.handlers), flag.get()
    return pid(), *settings, time.tzname, str(signal.getsignal(signal.SIGALRM)), signal.getitimer(signal.ITIMER_REAL)

def before():
    return view()

def meddles():
    kept.append(Variable.get("api_password"))
    os.environ.update(MINE="set", TZ="ABC-9"), time.tzset()
    os.chdir("/"), os.umask(0o777), sys.path.append("/nowhere"), flag.set(1)
    signal.signal(signal.SIGALRM, print), signal.alarm(600)
    logging.basicConfig(filename=os.devnull, level=logging.ERROR, force=True)
    sys.stdout = open(os.devnull, "w")
    atexit.register(note, "exit handler", pid())
    bytearray(b"x") * (100 << 20)
    raise KeyError("an ordinary failure")

def skips():
    raise AirflowSkipException

def after():
    print("printed", kept[0]), logging.info("logged")
    note("environment", [os.environ["AIRFLOW_CTX_TASK_ID"], os.environ["AIRFLOW_CTX_DAG_ID"]])
    return view()

with reusing("settings"):
    chain(before, meddles, skips, after)

def ignore_signals():
    signal.signal(signal.SIGALRM, signal.SIG_IGN), signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)

def catch_time_out():
    try:
        time.sleep(600)
    except BaseException:
        pass

ENDINGS = {
    "exits": lambda: os._exit(3),
    "is_killed": lambda: os.kill(pid(), signal.SIGKILL),
    "times_out": lambda: time.sleep(600),
    "ignores_time_out": ignore_signals,
    "catches_time_out": catch_time_out,
    "thread": lambda: threading.Thread(target=time.sleep, args=[600], daemon=True, name="lingers").start(),
    "process": lambda: note("background", subprocess.Popen(["sleep", "600"]).pid),
    "closes_output": lambda: os.dup2(os.open(os.devnull, os.O_WRONLY), 1),
    "files": lambda: kept.extend(open(os.devnull) for _ in range(100)),
    "memory": lambda: kept.append(bytearray(b"x") * (60 << 20)),
}

for name, ending in ENDINGS.items():
    with reusing(name):
        def step(act, name=name):
            note(name, pid())
            act()

        def make(task_id, act, **options):
            options |= {"trigger_rule": "all_done", "memory_limit": "200M"}
            return PythonOperator(task_id=task_id, python_callable=step, op_args=[act], **options)

        limit = timedelta(seconds=3) if "time" in name else None
        make("first", pid) >> make("second", ending, execution_timeout=limit) >> make("third", pid)

with reusing("limits"):
    quick = task(pid, task_id="quick", execution_timeout=timedelta(seconds=3))()
    slow = task(lambda: time.sleep(4.5) or pid(), task_id="slow")()
    task(pid, task_id="warms")() >> quick >> slow >> task(pid, task_id="limited", memory_limit="1G")()

def leaves_a_change():
    from airflow import settings
    settings.Session().add(Variable(key="half_done", val="yes"))
    raise KeyError

def uses_the_session():
    from airflow import settings
    settings.Session().add(Variable(key="done", val="yes"))

def traces():
    from opentelemetry import trace
    span = trace.get_current_span().get_span_context().span_id
    note("spans", [pid(), f"{span:016x}", os.environ["TRACEPARENT"].split("-")[2]])

def traces_again():
    traces()

with reusing("libraries"):
    chain(leaves_a_change, uses_the_session, traces, traces_again)

with reusing("stopped"):
    @task
    def waits(name, ti=None):
        note(name, pid())
        try:
            wait_at("stopped")
        except BaseException:
            return "as if nothing had happened"

    waits.override(task_id="cleared")("cleared"), waits.override(task_id="neighbour")("neighbour")
"""

EDITED = """
import eager
COLOUR = Variable.get("colour")

with reusing("edited", None):
    @task
    def looks():
        import lazy
        return pid(), "file 1", eager.TEXT, lazy.TEXT, COLOUR

    looks()
"""


@pytest.fixture(scope="module")
def listeners():
    with closing(collectors.StatsdListener()) as statsd, closing(collectors.OtlpReceiver()) as otlp:
        yield statsd, otlp


@pytest.fixture(scope="module")
def home(sqlite_module_home, listeners):
    home = sqlite_module_home
    home.configure("core.killed_task_cleanup_time", 1)
    collectors.configure(home, *listeners)
    home.env.pop("PYTHONUNBUFFERED", None)  # It would hide what stays in a buffer.
    (home.path / "plugins/__pycache__").mkdir()  # Its arrival would count as a change to the plugins.
    home.write_dag("reusing", HEAD + SOURCE)
    home.write_dag("edited", HEAD + EDITED)
    for name in ("eager", "lazy"):
        home.write_dag(name, f"TEXT = '{name} 1'")
    home.cli("variables", "set", "api_password", "open-sesame")
    home.cli("variables", "set", "colour", "red")
    home.scheduler = home.start_scheduler()
    return home


def test_a_map_takes_no_more_processes_than_slots_and_each_try_has_its_own_results(home):
    assert home.finished_runs("mapped")[0].state == "success"
    assert home.xcom("mapped", "total") == ([2 * n for n in range(30)], list(range(30)))
    assert len(set(home.notes("mapped"))) <= 6  # A process runs its callback after its slot is free.
    assert home.notes("ordinary")[0] not in home.notes("mapped")


def test_only_the_first_tries_of_a_map_must_ask_for_their_items(home):
    home.finished_runs("mapped")
    assert sum(home.notes("was sent")) > 20


def test_each_try_has_its_own_log(home):
    home.finished_runs("mapped")
    for n in range(30):
        home.wait_for(lambda n=n: f"callback of {n}\n" in home.log("mapped", f"item[{n}]"))
        log = home.log("mapped", f"item[{n}]")
        assert all(f"{kind} <{n}>" in log for kind in ("out", "err", "log", "child", "compiled", "unfinished"))
        assert (log.count("<"), log.count("callback of"), log.count(" starts on ")) == (6, 1, 1)


@pytest.mark.parametrize("task_id", ["plain", "pod", "kinds", "partial", "by_default"])
def test_a_retry_in_the_same_process_gets_the_arguments_as_the_file_gave_them(home, task_id):
    assert home.finished_runs("again")[0].state == "success", home.states("again")
    (pid, *first), (same_pid, *second) = home.notes(task_id)
    assert pid == same_pid
    assert (first, second) == (["try 1", ["built", "ran"], 1], ["try 2", ["built", "ran"], 1])


def test_a_process_serves_deferrals_reschedules_and_the_calls_of_a_shell(home):
    home.finished_runs("again")
    assert list(Counter(home.notes("pauses")).values()) == [4]
    assert home.xcom("again", "bash") == "red"


def test_the_settings_of_the_process_are_put_back_after_a_failure(home):
    home.finished_runs("settings")
    assert home.states("settings") == {"before": "success", "meddles": "failed", "skips": "skipped", "after": "success"}
    assert home.xcom("settings", "after") == home.xcom("settings", "before")
    assert home.notes("environment") == [["after", "settings"]]
    assert "logged" in home.log("settings", "after")


def test_a_secret_of_an_earlier_try_stays_masked(home):
    home.finished_runs("settings")
    assert "printed ***\n" in home.log("settings", "after")


def test_what_a_failed_try_left_in_airflows_session_is_not_committed_by_the_next(home):
    home.finished_runs("libraries")
    listed = home.cli("variables", "list").stdout.split()
    assert "done" in listed and "half_done" not in listed


def test_each_try_is_the_parent_of_its_own_spans(home):
    home.finished_runs("libraries")
    (pid, first, first_of_try), (same_pid, second, second_of_try) = home.notes("spans")
    assert pid == same_pid and first == first_of_try != second == second_of_try


def test_a_try_is_not_charged_with_the_memory_of_an_earlier_one(home):
    home.finished_runs("settings")
    with home.db.read() as tx:
        rows = "task_try JOIN task_instance i ON i.id = instance_pk WHERE task_id IN ('meddles', 'after')"
        peaks = dict(tx.exec_driver_sql(f"SELECT task_id, peak_memory FROM {rows}").all())
    assert peaks["meddles"] - peaks["after"] > 90 << 20


@pytest.mark.parametrize(
    ("name", "state", "said"),
    [
        ("exits", "failed", "exited with code 3"),
        ("is_killed", "failed", "killed by SIGKILL"),
        ("times_out", "failed", "execution_timeout"),
        ("ignores_time_out", "failed", "ran past its time limit"),
        ("catches_time_out", "success", ""),
        ("thread", "success", "not reused, as the task has left threads running: lingers"),
        ("process", "success", "not reused, as it has child processes"),
        ("closes_output", "success", ""),
        ("files", "success", "files open"),
        ("memory", "success", "of its memory_limit"),
    ],
)
def test_a_bad_ending_takes_only_its_try_and_its_process(home, name, state, said):
    home.finished_runs(name)
    assert home.states(name) == {"first": "success", "second": state, "third": "success"}
    first, second, third = home.notes(name)
    assert first == second != third
    home.wait_for(lambda: not cast.is_alive(second))
    assert said in home.log(name, "second")


def test_a_background_process_goes_on_as_after_any_try(home):
    home.finished_runs("process")
    assert cast.is_alive(*home.notes("background"))


def test_a_limit_holds_only_for_its_own_try(home):
    assert home.finished_runs("limits")[0].state == "success"
    assert home.xcom("limits", "quick") == home.xcom("limits", "slow") != home.xcom("limits", "limited")


def test_a_clear_ends_only_that_process_even_if_the_task_catches_it(home):
    home.wait_for(lambda: home.notes("cleared") and home.notes("neighbour"))
    home.cli("tasks", "clear", "stopped", "-t", "cleared", "-y")
    home.wait_for(lambda: len(home.notes("cleared")) == 2)
    first, second = home.notes("cleared")
    home.wait_for(lambda: not cast.is_alive(first))
    assert cast.is_alive(second) and cast.is_alive(*home.notes("neighbour"))
    home.open_gate("stopped")
    assert home.finished_runs("stopped")[0].state == "success"
    assert home.xcom("stopped", "cleared") is None


def run_edited(home):
    count = len(home.runs("edited"))
    home.cli("dags", "trigger", "edited")
    assert home.finished_runs("edited", count + 1)[-1].state == "success"
    return home.xcom("edited", "looks")


def test_a_process_serves_later_runs_until_what_it_has_imported_changes(home):
    pid, *seen = run_edited(home)
    assert seen == ["file 1", "eager 1", "lazy 1", "red"]
    assert run_edited(home) == (pid, *seen)
    home.write_dag("lazy", "TEXT = 'lazy 2'")
    assert run_edited(home)[3] == "lazy 2"
    home.write_dag("eager", "TEXT = 'eager 2'")
    assert run_edited(home)[2] == "eager 2"
    home.cli("variables", "set", "colour", "blue")
    assert run_edited(home)[4] == "blue"
    assert home.log("edited", "looks").count(" starts on ") == 1
    home.write_dag("edited", HEAD + EDITED.replace("file 1", "file 2"))
    assert run_edited(home)[1] == "file 2"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("{'reuse_process': 'False'}", "The reuse_process of 'pid' must be True or False, not 'False'."),
        ("{'reuse_processes': True}", "Did you mean 'reuse_process'?"),
    ],
)
def test_a_mistake_is_named(sqlite_home, config, said):
    sqlite_home.write_dag("wrong", f"{HEAD}\nwith reusing('wrong'):\n    task(pid, executor_config={config})()")
    done = sqlite_home.orch("check", check=False)
    assert said in " ".join((done.stdout + done.stderr).split())


def test_an_idle_process_leaves_and_runs_its_exit_handlers(home):
    home.finished_runs("settings")
    pid = home.xcom("settings", "after")[0]
    home.wait_for(lambda: not cast.is_alive(pid))
    assert home.notes("exit handler") == [pid]


def test_no_process_outlives_a_killed_worker(home):
    pid = run_edited(home)[0]
    cast.send(signal.SIGKILL, *cast.workers(home))
    home.wait_for(lambda: not cast.is_alive(pid), timeout=reuse.IDLE_SECONDS / 2)
    assert run_edited(home)[0] != pid


def test_the_longest_idle_leave_when_there_are_too_many():
    told = []

    class Listens(int):
        def send(self, frame):
            told.append((int(self), frame.op))

    idle = reuse.IdleProcesses(set())
    for pid in range(reuse.MOST_IDLE + 2):
        idle.keep(reuse.Idle(Spare(pid, Listens(pid), -1), f"key {pid}", Masker()))
    assert told == [(0, Op.LEAVE), (1, Op.LEAVE)]
    assert idle.take("key 1") is None and idle.take("key 2").process.pid == 2
