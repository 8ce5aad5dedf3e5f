"""What cannot work is refused while the DAG is defined, in the author's terms."""

import pytest

from orchestrator import DAG, config
from orchestrator import operators as op
from orchestrator import sensors as wait
from orchestrator.sdk.exceptions import AirflowException

OTHER = {"external_dag_id": "other"}
ARMS = {"follow_task_ids_if_true": "a", "follow_task_ids_if_false": "b"}


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCH_HOME", str(tmp_path))
    config.settings.cache_clear()
    yield
    config.settings.cache_clear()


@pytest.mark.parametrize(
    ("operator", "arguments", "cause"),
    [
        (op.PythonOperator, {"python_callable": None}, "without calling it"),
        (op.PythonVirtualenvOperator, {"python_callable": lambda: 1}, "made with `def`"),
        (op.PythonVirtualenvOperator, {"python_callable": config.load, "python_version": 3.10}, "as a string"),
        (op.BranchDayOfWeekOperator, {"week_day": "Mondey", **ARMS}, "Did you mean 'MONDAY'"),
        (op.BranchDateTimeOperator, {"target_lower": None, "target_upper": None, **ARMS}, "needs target_lower"),
        (op.TriggerDagRunOperator, {"trigger_dag_id": "x", "allowed_states": ["sucess"]}, "Did you mean 'success'"),
        (wait.BashSensor, {"bash_command": "true", "mode": "rescheduled"}, "'poke' or 'reschedule'"),
        (wait.BashSensor, {"bash_command": "true", "timeout": -1}, "not negative"),
        (wait.FileSensor, {"filepath": "x", "poke_intervall": 1}, "Did you mean 'poke_interval'"),
        (wait.TimeSensor, {"target_time": "09:00"}, "must be a datetime.time"),
        (wait.ExternalTaskSensor, {"allowed_states": ["skipped"], **OTHER}, "A run has no state 'skipped'"),
        (wait.ExternalTaskSensor, {"failed_states": ["success"], **OTHER}, "more than one of"),
        (wait.ExternalTaskSensor, {"external_task_id": "a", "external_task_group_id": "g", **OTHER}, "only one of"),
    ],
)
def test_a_mistake_is_named(operator, arguments, cause):
    with DAG("mistaken"), pytest.raises(AirflowException, match=cause):
        operator(task_id="t", **arguments)
