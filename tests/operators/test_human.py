import pytest

ASKING = """
    from datetime import datetime, timedelta
    from airflow.providers.standard.operators import hitl
    from airflow.sdk import DAG, Param, task

    with DAG("asks", schedule="@once", start_date=datetime(2024, 1, 1)):
        soon = {"response_timeout": timedelta(0)}
        nothing = lambda name: task(lambda: None, task_id=name)()
        hitl.HITLEntryOperator(task_id="entry", subject="How many?", params={"n": Param(type="integer")})
        hitl.HITLBranchOperator(task_id="fork", subject="?", options=["a", "b"]) >> [nothing("a"), nothing("b")]
        hitl.ApprovalOperator(task_id="review", subject="?", defaults="Reject", **soon) >> nothing("publish")
        hitl.HITLOperator(task_id="unanswered", subject="?", options=["x"], **soon)
        hitl.HITLOperator(task_id="theirs", subject="?", options=["x"], assigned_users={"id": "1", "name": "boss"})
        task(lambda: hitl.request_input(subject="Sure?", options=["yes"])["chosen_options"], task_id="inline")()
"""


@pytest.fixture(scope="module")
def home(module_home):
    module_home.write_dag("asks", ASKING)
    module_home.start_scheduler()
    return module_home


def answer(home, task, *words):
    home.wait_for_state("asks", task, "deferred")
    return home.orch("tasks", "answer", "asks", task, *words, check=False)


def test_an_answer_is_checked_and_becomes_the_return_value(home):
    assert "How many?" in answer(home, "entry").stdout
    assert "How many? (OK)" in home.orch("why", "asks", "entry").stdout
    assert "'n'" in answer(home, "entry", "-c", "OK", "-p", '{"n": "three"}').stderr
    assert "Did you mean 'OK'?" in answer(home, "entry", "-c", "ok").stderr
    assert answer(home, "entry", "-c", "OK", "-p", '{"n": 3}').returncode == 0
    home.wait_for_state("asks", "entry", "success")
    assert home.xcom("asks", "entry")["params_input"] == {"n": 3}
    assert "does not wait" in home.orch("tasks", "answer", "asks", "entry", "-c", "OK", check=False).stderr


def test_an_answer_chooses_a_branch(home):
    answer(home, "fork", "-c", "b")
    home.wait_for_state("asks", "b", "success")
    assert home.states("asks")["a"] == "skipped"


def test_when_the_time_is_up_the_default_counts_or_the_task_fails(home):
    home.wait_for_state("asks", "publish", "skipped")
    home.wait_for_state("asks", "unanswered", "failed")


def test_only_the_assigned_may_answer(home):
    assert "Only boss" in answer(home, "theirs", "-c", "x").stderr


def test_a_function_can_ask(home):
    answer(home, "inline", "-c", "yes")
    assert home.wait_for(lambda: home.xcom("asks", "inline")) == ["yes"]
