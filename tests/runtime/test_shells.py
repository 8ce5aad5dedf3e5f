"""A Bash task looks the same whether Python waits beside its shell, or its keeper runs the command."""

import os
import re

import psutil
import pytest

TEMPLATE = """
import time
from datetime import datetime, timedelta
from airflow import DAG, Dataset
from airflow.operators.bash import BashOperator
from probe import HOME
{top}
print("Imported.")
with DAG("{name}", schedule="@once", start_date=datetime(2024, 1, 1), params=dict(word="hi"), max_active_tasks=99):
    for task_id, (command, options) in {cases}.items():
        BashOperator(task_id=task_id, bash_command=command.replace("HOME", HOME), **eval(options), {more})
"""
PATHS = {
    "waited": ("", "output_processor=lambda line: line"),
    "handed": ("time.time()", ""),
    "shared": ("time.sleep(0.06)", ""),
}
"""Python waits for the first. The second is planned in a fork, and the third mostly in the keeper of its file."""
TRAP = "trap 'echo cleaned; exit 3' TERM; echo ready; sleep 600 & wait"
ORPHAN = "(setsid sleep 601 >/dev/null 2>&1 & echo $! >HOME/$AIRFLOW_CTX_DAG_ID.$AIRFLOW_CTX_TASK_ID)"
CASES = {
    "lines": ("echo one; echo two >&2; echo; printf '  last  '", ""),
    "silent": ("true", ""),
    "bytes": (r"printf 'caf\xe9 \0 \r\n50%%s \n'", ""),
    "latin": (r"printf 'caf\xe9'", "output_encoding='latin-1'"),
    "many": ("seq 30000", ""),
    "at_once": (r"printf 'a\n\n \xe9\xc3\n\xa9 \r\nb\x0cc\n\n\nlast' >out; cat out", ""),
    "long": ("head -c 2200000 /dev/zero | tr '\\0' x; echo; echo end", ""),
    "no_xcom": ("echo kept", "do_xcom_push=False"),
    "fails": ("echo why; exit 7", ""),
    "retried": ("echo $AIRFLOW_CTX_TRY_NUMBER; [ $AIRFLOW_CTX_TRY_NUMBER = 2 ]", "retries=1, retry_delay=0"),
    "killed": ("kill -9 $$", ""),
    "kills_group": ("kill 0", ""),
    "skips": ("exit 99", "outlets=[Dataset('never')]"),
    "own_skip": ("exit 3", "skip_on_exit_code=range(2, 5)"),
    "no_skip": ("exit 99", "skip_on_exit_code=None"),
    "outlet": ("echo made", "outlets=[Dataset('made')]"),
    "env": ("env | grep -v ^PWD= | sort", "env={'A': '{{ ds }}', 'B': 2}"),
    "appended": ("env | grep -v '^PWD=\\|^ORCH_KEEPER=\\|^PYTEST' | sort", "env={'A': 'a'}, append_env=True"),
    "bad_env": ("true", "env={'A=': 'a'}"),
    "inherited": ("umask; ulimit -n; ls /proc/self/fd; grep 'SigIgn\\|SigBlk' /proc/self/status; cat", ""),
    "folder": ("ls -A; mkdir -p a/b; chmod 500 a; stat -c %a .; pwd >HOME/$AIRFLOW_CTX_DAG_ID.folder", ""),
    "cwd": ("pwd", "cwd='/usr'"),
    "no_cwd": ("pwd", "cwd='/nowhere'"),
    "template": ("echo {{ ds }} {{ params.word }} {{ macros.ds_add(ds, -1) }} {{ task.task_id }}", ""),
    "undefined": ("echo {{ params.other }}", ""),
    "script": ("script.sh", ""),
    "secret": ("echo $API_TOKEN; echo https://me:hunter22@host; echo is $API_TOKEN", "env={'API_TOKEN': 'sesame42'}"),
    "others_secret": ("echo sesame42", ""),
    "variable": ("echo {{ var.value.password }}", ""),
    "airflow": ("(airflow variables get password &) | cat", ""),
    "late_output": ("(sleep 0.3; echo late) & echo early", ""),
    "closed_output": ("echo early; exec >/dev/null 2>&1; sleep 0.3; exit 4", ""),
    "left": (ORPHAN, ""),
    "left_by_failure": (f"{ORPHAN}; exit 1", ""),
    "timeout": (TRAP, "execution_timeout=timedelta(seconds=3)"),
    "deaf": ("trap '' TERM; exec sleep 600", "execution_timeout=timedelta(seconds=3)"),
    "marked": (TRAP, ""),
    "greedy": ("{ head -c 90M /dev/zero; sleep 600; } | tail", "memory_limit='60M'"),
}
FAILING = {
    *("fails", "killed", "kills_group", "no_skip", "bad_env", "no_cwd", "undefined", "closed_output"),
    *("left_by_failure", "timeout", "deaf", "greedy"),
}
VARYING = re.compile(r"^\[.+?\]|(?<=background: )\d+|(?<=it held )[^)]+")
HOOKS = """
import atexit, logging, os, threading
from datetime import datetime
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator

class Named(BashOperator):
    ui_color = "red"

class Shouting(BashOperator):
    def execute(self, context):
        return super().execute(context).upper()

TAG = "ulimit -R"
with DAG("hooks", schedule="@once", start_date=datetime(2024, 1, 1)):
    Named(task_id="named", bash_command=TAG)
    BashOperator.partial(task_id="mapped").expand(bash_command=[TAG])
    task.bash(task_id="decorated")(lambda: TAG)()
    Shouting(task_id="subclass", bash_command=TAG)
    BashOperator(task_id="callback", bash_command=TAG, on_success_callback=print)
    BashOperator(task_id="post_execute", bash_command=TAG, post_execute=lambda *_: None)
    BashOperator(task_id="names_parent", bash_command=f": $PPID; {TAG}")
    BashOperator(task_id="changes_user", bash_command=f"false && su - app -c 'server &'; {TAG}")
    for name, change in dict(
        umask=lambda: os.umask(0o071),
        handler=lambda: logging.getLogger("airflow.task").addHandler(logging.StreamHandler()),
        exit_handler=lambda: atexit.register(print),
        thread=lambda: threading.Thread(target=threading.Event().wait, daemon=True).start(),
        lock=lambda: os.open(__file__, os.O_RDONLY),
    ).items():
        BashOperator(task_id=name, bash_command=TAG, pre_execute=lambda _, change=change: change())
"""
UNFORKED = """
import time
from datetime import datetime
from airflow import DAG
from airflow.operators.bash import BashOperator
time.sleep(0.06)
SIBLINGS = "read _ _ _ parent _ </proc/$$/stat; siblings() { wc -w </proc/$parent/task/$parent/children; }"
with DAG("unforked", schedule="@once", start_date=datetime(2024, 1, 1)):
    wait = BashOperator(task_id="wait", bash_command=SIBLINGS + "; until [ $(siblings) = 1 ]; do sleep 0.2; done")
    wait >> BashOperator(task_id="count", bash_command=SIBLINGS + "; : {{ ds }}; sleep 0.1; siblings")
"""


@pytest.fixture(scope="module")
def home(sqlite_module_home):
    home = sqlite_module_home
    home.configure("core.killed_task_cleanup_time", 2)
    home.configure("core.parallelism", 12)
    cases = {
        name: (command, f"dict({options})") for name, (command, options) in (CASES | {"tag": ("ulimit -R", "")}).items()
    }
    for name, (top, more) in PATHS.items():
        home.write_dag(name, TEMPLATE.format(name=name, top=top, more=more, cases=repr(cases)))
    home.write_dag("hooks", HOOKS)
    home.write_dag("unforked", UNFORKED)
    home.write("dags/script.sh", "echo from a file on {{ ds }}\n")
    home.orch("variables", "set", "password", "swordfish")
    home.start_scheduler()
    for name in PATHS:
        home.wait_for_state(name, "marked", "running")
        home.wait_for(lambda name=name: "- ready" in home.log(name, "marked"))
        home.orch("tasks", "mark", name, "success", "-t", "^marked$", "--past", "--yes")
    for name in PATHS:
        home.finished_runs(name)
        home.wait_for(lambda name=name: "background" in home.log(name, "left"))
    return home


def shown(home, name, task_id):
    instance = home.instances(name)[task_id]
    query = (
        "select t.state, error, rendered, links, length(source_hash), output_length from task_try t"
        " join task_instance i on i.id = t.instance_pk join dag_run r on r.id = i.run_pk"
        " where r.dag_id = ? and task_id = ? order by t.try_number"
    )
    with home.db.read() as tx:
        tries = tx.exec_driver_sql(query, (name, task_id)).all()
    log = "".join(home.log(name, task_id, number + 1) for number in range(instance.try_number))
    lines = [*log.split("\n"), str(home.xcom(name, task_id)), *map(str, tries)]
    if CASES[task_id][0] == TRAP:  # A process that is still dying may count as left running.
        lines = [line for line in lines if "left running" not in line]
    return [instance.state, *(VARYING.sub("", line).replace(name, "DAG") for line in lines)]


def is_alive(home, name, task_id):
    return not has_ended(int((home.path / f"{name}.{task_id}").read_text()))


def has_ended(pid):
    return not os.path.exists(f"/proc/{pid}/exe")


@pytest.mark.parametrize("task_id", CASES)
@pytest.mark.parametrize("name", ["handed", "shared"])
def test_each_path_shows_the_same(home, name, task_id):
    assert shown(home, name, task_id) == shown(home, "waited", task_id)


def test_the_paths_differ(home):
    assert [home.xcom(name, "tag") == "unlimited" for name in PATHS] == [True, False, False]


@pytest.mark.parametrize("name", PATHS)
def test_what_each_path_shows(home, name):
    states = home.states(name)
    assert {task_id for task_id in states if states[task_id] == "skipped"} == {"skips", "own_skip"}
    assert {task_id for task_id in states if states[task_id] == "failed"} == FAILING
    assert [home.xcom(name, task_id) for task_id in ("lines", "late_output", "no_xcom")] == ["  last", "late", None]
    assert home.xcom(name, "template") == "2024-01-01 hi 2023-12-31 template"
    assert "- is ***" in home.log(name, "secret") and "- sesame42" in home.log(name, "others_secret")
    assert "- ***" in home.log(name, "airflow")
    assert "- cleaned" in home.log(name, "timeout") and "- cleaned" in home.log(name, "marked")
    assert "memory_limit" in home.log(name, "greedy")
    assert not os.path.exists((home.path / f"{name}.folder").read_text().strip())
    assert is_alive(home, name, "left") and not is_alive(home, name, "left_by_failure")


def test_only_a_success_updates_its_outlets(home):
    with home.db.read() as tx:
        assert tx.exec_driver_sql("select uri from asset_event").scalars().all() == ["made"] * len(PATHS)


def test_python_waits_if_there_is_code_to_run_afterwards_or_state_to_pass_on(home):
    home.finished_runs("hooks")
    tasks = {name.partition("[")[0] for name in home.states("hooks")}
    assert set(home.states("hooks").values()) == {"success"}
    assert {
        name for name in tasks if "- unlimited" not in home.log("hooks", name.replace("mapped", "mapped[0]")).lower()
    } == {"named", "mapped", "decorated"}


def test_a_log_format_that_changes_messages_loses_no_line(sqlite_home):
    sqlite_home.configure("logging.log_format", "%(levelname)s %(message)r")
    sqlite_home.write_dag("quoted", TEMPLATE.format(name="quoted", top="", more="", cases={"t": ("seq 3", "dict()")}))
    sqlite_home.start_scheduler()
    sqlite_home.finished_runs("quoted")
    assert "INFO '1'\nINFO '2'\nINFO '3'\n" in sqlite_home.log("quoted", "t")


@pytest.mark.parametrize(("code", "survives"), [(0, True), (1, False)])
def test_a_daemon_whose_limits_were_reset_as_su_does_outlives_only_a_success(home, code, survives):
    name, command = f"reset_{code}", f"ulimit -R unlimited -x unlimited; {ORPHAN}; exit {code}"
    source = TEMPLATE.format(name=name, top="time.time()", more="", cases={"t": (command, "dict()")})
    later = (
        "BashOperator(task_id='later', bash_command='true', trigger_rule='all_done')"  # Its fork's end kills strays.
    )
    home.write_dag(name, source.replace("99):", "99) as dag:") + f"    dag.get_task('t') >> {later}\n")
    home.finished_runs(name)
    daemon = int((home.path / f"{name}.t").read_text())
    assert has_ended(daemon) is not survives
    if survives:
        psutil.Process(daemon).kill()


def test_a_plain_task_of_a_shared_file_needs_no_fork(home):
    """A keeper that forks has a spare ready for the next task."""
    home.finished_runs("unforked")
    assert home.xcom("unforked", "count") == "1"


@pytest.mark.parametrize("generations", [1, 2], ids=["keeper", "worker"])
def test_a_shell_and_its_orphans_end_when_their_keeper_or_worker_is_killed(home, generations):
    name = f"doomed_{generations}"
    cases = {"t": (f"{ORPHAN}; echo $$; sleep 600; true", "dict()")}
    home.write_dag(name, TEMPLATE.format(name=name, top="time.time()", more="", cases=repr(cases)))
    home.wait_for(lambda: home.states(name).get("t") == "running")
    shell = psutil.Process(int(home.wait_for(lambda: re.search(r"- (\d+)\n", home.log(name, "t")))[1]))
    shell.parents()[generations - 1].kill()
    assert home.finished_runs(name)[0].state == "failed"
    home.wait_for(lambda: has_ended(shell.pid) and not is_alive(home, name, "t"))
