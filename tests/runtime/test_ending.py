"""What becomes of a try's background processes, threads, exit handlers and buffered logs when it ends."""

import gzip

import pytest

from tests.faults import cast

pytestmark = pytest.mark.smoke

SOURCE = """
import atexit, logging, logging.config, logging.handlers, multiprocessing, os, subprocess, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowTaskTerminated
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from probe import HOME, note, wait_at

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}
LATER = "until [ -e $ORCH_HOME/later.gate ]; do sleep 0.05; done"

def buffer_a_line(name):
    target = logging.FileHandler(f"{HOME}/{name}.txt")
    logging.getLogger(name).addHandler(logging.handlers.MemoryHandler(100, logging.CRITICAL, target))
    logging.getLogger(name).warning("buffered")

def after_the_run(context):
    buffer_a_line("callback")
    subprocess.Popen(f"{LATER}; touch $ORCH_HOME/callback.done", shell=True)

with DAG("ends", on_success_callback=after_the_run, **ONCE):
    packs = BashOperator(task_id="packs", bash_command="seq 300000 > >(gzip -9 > $ORCH_HOME/f.gz 2>/dev/null)")
    packs >> BashOperator(task_id="unpacks", bash_command="gzip -t $ORCH_HOME/f.gz")
    BashOperator(task_id="nohup", bash_command=f"nohup sh -c '{LATER}; touch $ORCH_HOME/nohup.done' &>/dev/null &")

    @task
    def detaches():
        subprocess.Popen(f"{LATER}; touch $ORCH_HOME/detached.done", shell=True, start_new_session=True)

    @task(on_success_callback=lambda context: note("callbacks"))
    def keeps_printing():
        secret = Variable.get("api_password")
        subprocess.Popen(f"{LATER}; echo late {secret}; touch $ORCH_HOME/printing.done", shell=True)

    @task
    def keeps_a_pool():
        global pool
        pool = multiprocessing.Pool(1)
        note("pool", pool.apply(os.getpid))

    @task
    def uses_threads():
        threading.Thread(target=lambda: (time.sleep(1.5), note("background", "thread"))).start()
        executor = ThreadPoolExecutor(1)
        executor.submit(time.sleep, 1.5)
        executor.submit(note, "background", "executor")
        atexit.register(note, "background", "exit handler")

    @task
    def never_ends():
        threading.Thread(target=threading.Event().wait, name="endless").start()
        atexit.register(time.sleep, 600)
        note("never ends", os.getpid())

    @task(on_success_callback=lambda context: note("callbacks"))
    def buffers():
        buffer_a_line("task")

    detaches(), keeps_printing(), keeps_a_pool(), uses_threads(), never_ends()
    buffers() >> task(lambda: open(f"{HOME}/task.txt").read(), task_id="reads")()

SETUPS = {
    "to_a_file": lambda: logging.basicConfig(filename=os.devnull, force=True),
    "to_stderr": lambda: logging.basicConfig(force=True),
    "by_dict": lambda: logging.config.dictConfig({"version": 1, "root": {"handlers": []}}),
    "disabled": lambda: logging.disable(),
    "silenced": lambda: logging.getLogger().setLevel(logging.CRITICAL),
    "closed": lambda: sys.stdout.close(),
}

with DAG("fails", **ONCE):
    @task
    def sets_up_logging(name):
        SETUPS[name]()
        raise KeyError("the" + " cause")

    @task
    def leaves_work():
        buffer_a_line("failure")
        note("failed", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        raise ValueError

    leaves_work()
    for name in SETUPS:
        sets_up_logging.override(task_id=name)(name)

with DAG("stopped", **ONCE):
    @task
    def shrugs():
        try:
            note("stopped", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
            wait_at("never")
        except AirflowTaskTerminated:
            return "as if nothing had happened"

    shrugs()
    CLEANS_UP = "trap 'sleep 1; echo cleaned $((6 * 7)); exit 1' TERM; sleep 600 & wait"
    BashOperator(task_id="traps", bash_command=CLEANS_UP, execution_timeout=timedelta(seconds=2))
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    home.configure("core.killed_task_cleanup_time", 3)
    home.write_dag("ends", SOURCE)
    home.cli("variables", "set", "api_password", "open-sesame")
    home.scheduler = home.start_scheduler()
    assert home.finished_runs("ends")[0].state == "success", home.states("ends")
    home.finished_runs("fails")
    return home


def test_work_that_ends_a_moment_after_its_shell_is_whole_for_the_next_task(home):
    assert home.states("ends")["unpacks"] == "success"
    assert gzip.decompress((home.path / "f.gz").read_bytes()).endswith(b"\n300000\n")


def test_threads_finish_and_then_exit_handlers_run(home):
    home.wait_for(lambda: len(home.notes("background")) == 3)
    assert home.notes("background")[-1] == "exit handler"
    home.wait_for(lambda: not cast.is_alive(*home.notes("pool")))


def test_a_thread_or_exit_handler_that_never_ends_is_cut_short(home):
    home.wait_for(lambda: not cast.is_alive(*home.notes("never ends")))
    assert "endless" in home.log("ends", "never_ends")


def test_buffered_logs_are_written(home):
    assert home.xcom("ends", "reads") == "buffered\n"
    assert (home.path / "failure.txt").read_text() == "buffered\n"
    home.wait_for(lambda: (file := home.path / "callback.txt").exists() and file.read_text() == "buffered\n")


@pytest.mark.parametrize("task_id", ["to_a_file", "to_stderr", "by_dict", "disabled", "silenced", "closed"])
def test_the_traceback_reaches_the_log_once_however_the_task_sets_up_logging(home, task_id):
    assert home.log("fails", task_id).count("\nKeyError: 'the cause'\n") == 1


def test_a_script_that_is_stopped_gets_time_to_clean_up(home):
    home.wait_for_state("stopped", "traps", "failed")
    assert home.log("stopped", "traps").count("cleaned 42") == 1


def test_what_a_failed_or_stopped_try_has_started_is_killed(home):
    assert not cast.is_alive(*home.notes("failed"))
    home.wait_for(lambda: home.notes("stopped"))
    home.cli("tasks", "mark", "stopped", "success", "--run-id", home.runs("stopped")[0].run_id, "-t", "shrugs", "-y")
    home.wait_for_state("stopped", "shrugs", "success")
    assert not cast.is_alive(*home.notes("stopped"))


def test_what_a_successful_try_has_started_outlives_other_tries_and_its_worker(home):
    home.wait_for(lambda: any("in the background" in log.read_text() for log in home.path.glob("logs/*/*/*callbacks*")))
    [worker] = cast.workers(home)
    worker.kill()
    home.wait_for(lambda: "The worker was killed" in home.service_log and cast.workers(home))
    home.scheduler.terminate()
    home.scheduler.wait(60)
    home.open_gate("later")
    done = {"nohup", "detached", "printing", "callback"}
    home.wait_for(lambda: {file.stem for file in home.path.glob("*.done")} == done)
    home.wait_for(lambda: "late ***" in home.log("ends", "keeps_printing"))
    home.wait_for(lambda: not home.processes())
    assert len(home.notes("callbacks")) == 2
