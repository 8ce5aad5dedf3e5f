"""The DAGs of dags/, all under one scheduler."""

import shutil
from pathlib import Path

import pytest

from orchestrator.actions.trigger import trigger
from orchestrator.model import values
from orchestrator.model.protocol import NewRun
from orchestrator.store import dags
from tests.support.principals import admin

pytestmark = pytest.mark.smoke


@pytest.fixture(scope="module")
def home(module_home):
    shutil.copytree(Path(__file__).with_name("dags"), module_home.dags, dirs_exist_ok=True)
    module_home.cli("pools", "set", "two", 2, "")
    module_home.start_scheduler()
    module_home.finished_runs("lanes")
    return module_home


def most_at_once(spans):
    return max(sum(began <= moment < ended for began, ended, *_ in spans) for moment, *_ in spans)


@pytest.mark.parametrize(
    ("dag_id", "runs", "tries"),
    [
        ("limit_pool", 1, 5),
        ("limit_dag", 1, 5),
        ("limit_task_in_run", 1, 5),
        ("limit_task", 4, 4),
        ("limit_runs", 4, 4),
    ],
)
def test_a_limit_of_two_is_kept(home, dag_id, runs, tries):
    home.finished_runs(dag_id, runs)
    assert len(home.notes(dag_id)) == tries
    assert most_at_once(home.notes(dag_id)) <= 2


def test_the_most_urgent_task_goes_first(home):
    home.finished_runs("priorities")
    assert [weight for _, _, weight, _ in home.notes("priorities")] == [3, 2, 1]


def test_wait_for_downstream_waits_for_the_previous_runs_next_task(home):
    runs = home.finished_runs("wait_for_downstream", 4)
    order = [(run_id, step) for _, _, step, run_id in sorted(home.notes("wait_for_downstream"))]
    assert order == [(run.run_id, step) for run in runs for step in (1, 2)]


def test_a_run_that_times_out_stops_its_tasks(home):
    assert home.finished_runs("run_timeout")[0].state == "failed"
    home.wait_for(lambda: home.states("run_timeout") == {"stuck": "skipped", "span": "none"})
    assert home.wait_for(lambda: home.notes("run_timeout")) == ["timed_out"]


def test_fail_fast_ends_the_other_tasks(home):
    assert home.finished_runs("fail_fast")[0].state == "failed"
    assert home.states("fail_fast") == {"broken": "failed", "stuck": "failed", "span": "skipped"}


def test_a_dag_pauses_after_its_limit_of_failures(home):
    def is_paused():
        with home.db.read() as tx:
            return dags.get(tx, "pauses_itself").is_paused

    home.wait_for(is_paused)
    assert [run.state for run in home.runs("pauses_itself")] == ["failed", "failed"]


def test_each_index_of_a_mapped_group_is_judged_on_its_own_upstream(home):
    states = home.states("lanes")
    assert [states[f"lane.b[{n}]"] for n in range(3)] == ["success", "skipped", "success"]


def test_a_cleared_map_takes_its_new_length(home):
    home.finished_runs("resized")
    for size, expected in ((1, ["success", "removed", "removed"]), (4, ["success"] * 4)):
        home.cli("variables", "set", "size", size)
        home.cli("tasks", "clear", "resized", "--yes")
        home.finished_runs("resized")
        assert [state for name, state in home.states("resized").items() if name != "items"] == expected


def test_values_that_json_lacks_come_back_from_conf_and_xcom(home):
    trigger(admin(home.db, "test"), NewRun(dag_id="odd_values", conf=values.dumps({"odd": (float("inf"), "\0")})))
    home.finished_runs("odd_values")
    assert home.notes("odd_values") == ["[(inf, '\\x00'), nan, -inf, 'a\\x00b', (1, (2,))]"]


def test_events_that_arrive_during_a_run_all_go_to_the_next(home):
    for n in (1, 2, 3, 4):
        trigger(admin(home.db, "test"), NewRun(dag_id="producer", conf=values.dumps({"n": n})))
        home.finished_runs("producer", n)
        home.wait_for(lambda: home.notes("consumed"))
    home.open_gate("consumer")
    assert len(home.finished_runs("consumer", 2)) == 2
    assert home.notes("consumed") == [[1], [2, 3, 4]]


def test_a_sensors_time_out_counts_from_its_first_start_until_a_clear(home):
    assert home.finished_runs("sensor_dies")[0].state == "failed"
    assert home.instances("sensor_dies")["sensor"].try_number == 2
    assert len(set(home.notes("first_start"))) == 1
    home.cli("tasks", "clear", "sensor_dies", "--yes")
    home.wait_for(lambda: len(set(home.notes("first_start"))) == 2)


def test_a_clear_cancels_the_trigger_and_an_event_resumes_the_task(home):
    home.wait_for(lambda: home.notes("own_trigger") == ["waits"])
    assert home.states("defers") == {"own": "deferred"}
    home.cli("tasks", "clear", "defers", "--yes")
    home.wait_for(lambda: sorted(home.notes("own_trigger")) == ["ends", "waits", "waits"])
    home.open_gate("own_trigger")
    assert home.finished_runs("defers")[0].state == "success"
    assert home.xcom("defers", "own") == {"gate": "own_trigger"}
    logged = [line for line in home.log("defers", "own").splitlines() if "Waiting for" in line]
    assert [line.split()[-1] for line in logged] == ["own_trigger"]


def test_one_deadline_spans_all_deferrals(home):
    home.finished_runs("defers_too_long")
    assert home.states("defers_too_long") == {"often": "failed", "once": "failed"}
    assert "execution_timeout" in home.log("defers_too_long", "often")


def test_an_sla_fires_once_for_a_task_that_has_not_started(home):
    assert home.wait_for(lambda: home.notes("sla")) == [[["late"], ["late", "slow"]]]
    home.open_gate("sla")
    home.finished_runs("sla")
    assert len(home.notes("sla")) == 1


def test_the_forks_of_a_task_can_all_call_the_server(home):
    home.finished_runs("forks")
    assert home.xcom("forks", "pooled") == list(range(30))


def test_in_dialect_2_a_skip_calls_the_success_callback(home):
    assert home.wait_for(lambda: home.notes("skips_itself")) == ["skipped"]


def test_json_gives_no_state_as_null_as_airflow_does(home):
    home.finished_runs("run_timeout")
    assert [row["state"] for row in home.cli.json("tasks", "list-instances", "run_timeout", "-t", "span")] == [None]
