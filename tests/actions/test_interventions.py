"""Trigger, clear, mark and delete, under a real scheduler."""

from datetime import UTC, datetime

import psutil
import pytest

from orchestrator.actions.clear import clear
from orchestrator.actions.mark import mark_run
from orchestrator.actions.notes import set_instance_note, set_run_note
from orchestrator.actions.selection import Selection
from orchestrator.actions.trigger import trigger
from orchestrator.errors import AlreadyExists, NotFound
from orchestrator.model.protocol import NewRun
from orchestrator.model.states import RunState, TaskState
from tests.support.principals import admin, mark_instance

pytestmark = pytest.mark.smoke

DAGS = """
with DAG("repair", **days(1)):
    broken = step("broken", fails_until="repair", retries=1, retry_delay=timedelta(0))
    step("first") >> broken >> step("blocked") >> step("last")
    broken >> step("always", trigger_rule="all_done")

with DAG("gate", max_active_runs=2, **days(5)):
    @task
    def work(ds=None):
        note("gate", ds)
        if is_open("second_round"):
            wait_at(f"gate-{ds}")
    work()

with DAG("yielding", max_active_runs=1, **days(2)):
    step("a", fails_until="yielding", depends_on_past=True)

with DAG("restart", **days(1)):
    @task(on_failure_callback=lambda context: note("restart.alert"))
    def work():
        note("restart", os.getpid())
        wait_at("restart")
    work()

with DAG("branch", **days(1)):
    task.branch(task_id="choose")(lambda: "left")() >> [step("left"), step("right")]

with DAG("unclaimed", **days(1)):
    step("lost")

with DAG("past", **days(3)):
    step("a", depends_on_past=True)

for name in ("excused", "reset"):
    with DAG(name, **days(1)):
        step("a", fails_until="never") >> step("b")

for name in ("stopped", "halted", "approved", "doomed"):
    with DAG(name, **days(1)):
        step("a", waits_at="never") >> step("b")

with DAG("cluster", **days(1)):
    up = step("up")
    up >> step("work", waits_at="never") >> step("report") >> step("down").as_teardown(setups=up)

def marker(task_id, dag, target, **options):
    return ExternalTaskMarker(task_id=task_id, external_dag_id=dag, external_task_id=target, **options)

with DAG("parent", **days(2)):
    step("a") >> [marker("same", "child", "x"), marker("next", "child", "z", execution_date="{{ next_ds }}")]

with DAG("child", **days(2)):
    step("w") >> step("x") >> step("y") >> marker("back", "parent", "a")
    step("z")

with DAG("manual", schedule=None, params={"n": Param(1, type="integer")}):
    task(task_id="show")(lambda params=None: params["n"])()
"""
FIRST = "scheduled__2024-01-01T00:00:00+00:00"


@pytest.fixture(scope="module")
def home(module_home, write_dags, plant_faults):
    write_dags(module_home, DAGS)
    plant_faults(module_home)
    module_home.start_scheduler()
    return module_home


def run_states(home, dag_id):
    return [run.state.value for run in home.runs(dag_id)]


def test_clear_restores_the_retries_and_frees_what_was_blocked(home):
    home.finished_runs("repair")
    home.cli("clear", "repair", "-t", "^broken", "-y")
    assert [run.state for run in home.finished_runs("repair")] == ["failed"]
    assert home.instances("repair")["broken"].try_number == 4

    home.open_gate("repair")
    shown = home.cli.json("tasks", "clear", "repair", "--task-id", "broken", "--run-id", "2024-01-01", "-y")
    assert [(row["task_id"], row["freed"]) for row in shown] == [("broken", False), ("blocked", True), ("last", True)]
    assert [run.state for run in home.finished_runs("repair")] == ["success"]
    tries = {name: each.try_number for name, each in home.instances("repair").items()}
    assert tries == {"first": 1, "broken": 5, "blocked": 1, "last": 1, "always": 1}
    assert "the gate is shut" in home.log("repair", "broken", try_number=1)


def test_cleared_runs_pass_the_gate_two_at_a_time_oldest_first(home):
    home.finished_runs("gate", 5)
    home.open_gate("second_round")
    home.cli("clear", "gate", "-y")
    for done in range(4):
        home.wait_for(lambda done=done: len(home.notes("gate")) == 7 + done)
        assert run_states(home, "gate") == ["success"] * done + ["running"] * 2 + ["queued"] * (3 - done)
        home.open_gate(f"gate-2024-01-0{done + 1}")


def test_a_run_that_waits_for_a_cleared_one_yields_its_place(home):
    home.wait_for(lambda: run_states(home, "yielding") == ["failed", "running"])
    home.open_gate("yielding")
    home.cli("clear", "yielding", "--only-failed", "-y")
    assert [run.state for run in home.finished_runs("yielding", 2)] == ["success", "success"]
    assert home.notes("yielding.a") == ["2024-01-01", "2024-01-01", "2024-01-02"]


def test_clearing_a_running_task_stops_it_and_starts_one_new_try(home):
    (first,) = home.wait_for(lambda: home.notes("restart"))
    assert "stopping 1 running" in home.cli("clear", "restart", "--only-running", "-y").stderr
    home.wait_for(lambda: len(home.notes("restart")) == 2)
    assert not psutil.pid_exists(first)
    home.open_gate("restart")
    assert [run.state for run in home.finished_runs("restart")] == ["success"]
    assert (len(home.notes("restart")), home.notes("restart.alert")) == (2, [])


def test_a_task_that_a_branch_did_not_choose_is_skipped_again(home):
    home.finished_runs("branch")
    assert len(clear(admin(home.db), Selection(dag_id="branch", task_ids=("right",))).chosen) == 1
    home.finished_runs("branch")
    assert (home.states("branch")["right"], home.notes("branch.right")) == ("skipped", [])


def test_a_try_that_no_worker_claims_can_be_cleared(home):
    home.wait_for_state("unclaimed", "lost", "queued")
    home.open_gate("found")
    assert clear(admin(home.db), Selection(dag_id="unclaimed")).chosen[0].state == "queued"
    assert [run.state for run in home.finished_runs("unclaimed")] == ["success"]
    assert home.instances("unclaimed")["lost"].try_number == 1


def test_a_cleared_backfill_run_takes_its_turn_like_any_other(home):
    home.finished_runs("past", 3)
    home.cli("dags", "delete", "past", "--run-id", "2024-01-02", "-y")
    home.orch("backfill", "past", "-s", "2024-01-02", "-e", "2024-01-02")
    home.cli("clear", "past", "-s", "2024-01-01", "-e", "2024-01-03", "-y")
    assert [run.run_type for run in home.finished_runs("past", 3)] == ["scheduled", "backfill", "scheduled"]
    assert home.notes("past.a")[4:] == ["2024-01-01", "2024-01-02", "2024-01-03"]


def test_marking_success_lets_the_run_go_on(home):
    home.finished_runs("excused")
    home.cli("tasks", "mark", "excused", "success", "--run-id", FIRST, "--task-id", "a", "-y")
    assert [run.state for run in home.finished_runs("excused")] == ["success"]
    assert (len(home.notes("excused.a")), len(home.notes("excused.b"))) == (1, 1)


def test_marking_a_running_task_stops_it(home):
    home.wait_for_state("stopped", "a", "running")
    mark_instance(admin(home.db), "stopped", FIRST, "a", -1, TaskState.FAILED)
    assert [run.state for run in home.finished_runs("stopped")] == ["failed"]
    assert home.states("stopped") == {"a": "failed", "b": "upstream_failed"}
    with pytest.raises(NotFound, match="map index"):
        mark_instance(admin(home.db), "stopped", FIRST, "a", 3, TaskState.NONE)


@pytest.mark.parametrize(
    ("dag_id", "state", "tasks"),
    [("halted", "failed", {"a": "failed", "b": "skipped"}), ("approved", "success", {"a": "success", "b": "success"})],
)
def test_marking_a_run_ends_its_tasks(home, dag_id, state, tasks):
    home.wait_for_state(dag_id, "a", "running")
    home.cli("tasks", "mark", dag_id, state, "--run-id", FIRST, "-y")
    home.wait_for(lambda: home.states(dag_id) == tasks)
    assert (run_states(home, dag_id), home.notes(f"{dag_id}.b")) == ([state], [])


def test_a_run_that_is_marked_failed_still_tears_down(home):
    home.wait_for_state("cluster", "work", "running")
    mark_run(admin(home.db), "cluster", FIRST, RunState.FAILED)
    assert [run.state for run in home.finished_runs("cluster")] == ["failed"]
    assert home.states("cluster") == {"up": "success", "work": "failed", "report": "skipped", "down": "success"}


def test_clear_follows_markers_to_their_dates_and_round_a_cycle(home):
    home.finished_runs("parent", 2)
    home.finished_runs("child", 2)

    def cleared(*flags):
        rows = home.cli.json("clear", "parent", "-t", "^a$", "-d", "-e", "2024-01-01", *flags)
        return sorted(f"{row['dag_id']}.{row['task_id']} {row['run_id'][19:21]}" for row in rows)

    own = ["parent.a 01", "parent.next 01", "parent.same 01"]
    assert cleared("-x", "--dry-run") == own
    assert cleared("-y") == ["child.back 01", "child.x 01", "child.y 01", "child.z 02", *own]
    home.finished_runs("child", 2)
    assert [len(home.notes(f"child.{name}")) for name in "wxyz"] == [2, 3, 3, 3]


def test_a_triggered_run_gets_its_conf_and_notes(home):
    (row,) = home.cli.json("trigger_dag", "manual", "-c", '{"n": 7}', "-r", "第一", "--note", "first")
    assert (row["run_id"], row["conf"], row["note"]) == ("第一", {"n": 7}, "first")
    home.finished_runs("manual")
    assert home.xcom("manual", "show") == 7
    set_run_note(admin(home.db), "manual", "第一", "second")
    set_instance_note(admin(home.db), "manual", "第一", "show", -1, "third")
    with home.db.read() as tx:
        assert tx.exec_driver_sql("select note from task_instance where note is not null").all() == [("third",)]
    assert home.runs("manual")[0].note == "second"


def test_a_date_has_one_run_which_a_trigger_may_reset(home):
    home.finished_runs("reset")
    date = datetime(2024, 1, 1, tzinfo=UTC)
    with pytest.raises(AlreadyExists, match="already has the run scheduled__2024-01-01"):
        trigger(admin(home.db), NewRun(dag_id="reset", logical_date=date))
    assert trigger(admin(home.db), NewRun(dag_id="reset", logical_date=date, reset_existing=True)).run_id == FIRST
    assert (len(home.finished_runs("reset")), len(home.notes("reset.a"))) == (1, 2)


def test_delete_waits_for_live_tries_and_the_dag_comes_back_new(home):
    home.wait_for_state("doomed", "a", "running")
    home.wait_for(lambda: home.notes("doomed.a"))
    assert "while a of scheduled__2024-01-01" in home.cli.error("dags", "delete", "doomed", "-y")
    mark_run(admin(home.db), "doomed", FIRST, RunState.FAILED)
    home.wait_for_state("doomed", "a", "failed")
    (old,) = home.runs("doomed")
    (home.path / "logs/doomed/old.log").touch()

    home.cli("dags", "delete", "doomed", "-y")
    assert not (home.path / "logs/doomed/old.log").exists()
    home.wait_for(lambda: len(home.notes("doomed.a")) == 2)
    assert [run.id == old.id for run in home.runs("doomed")] == [False]
    assert "Traceback" not in home.service_log
