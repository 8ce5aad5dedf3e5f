"""What decorated functions receive and return under a real scheduler."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.smoke


@pytest.fixture(scope="module")
def ran(sqlite_module_home):
    home = sqlite_module_home
    home.write_dag("flows", Path(__file__).with_name("flows.py").read_text())
    home.start_scheduler()
    for dag_id in ("values", "kinds", "maps", "whole"):
        home.finished_runs(dag_id)
    return home


@pytest.mark.parametrize(
    ("dag_id", "task_id", "expected"),
    [
        ("values", "param", "Oslo"),
        ("values", "key", 9),
        ("values", "template", "hi"),
        ("values", "data", "{{ params.word }}"),
        ("values", "context_by_name", [1, "mine", [2], "hi", "values"]),
        ("values", "later", "later"),
        ("kinds", "shell", "flows.sh shell kinds"),
        ("kinds", "elsewhere", 4),
        ("maps", "partial", ["1+0", "2+1"]),
        ("maps", "dicts", ["1-0", "2*1"]),
        ("maps", "lanes", ["x/0", "y/1"]),
        ("maps", "echoes", ["4", "5"]),
        ("maps", "odds", [1, 3]),
        ("raw", "raw", ["s3://lake/raw", "raw"]),
        ("halves", "halves", ["s3://lake/raw", 5]),
        ("whole", "whole", "whole"),
    ],
)
def test_results(ran, dag_id, task_id, expected):
    assert ran.xcom(dag_id, task_id) == expected


def test_what_is_skipped_or_fails(ran):
    others = {name: state for name, state in ran.states("kinds").items() if state != "success"}
    assert others == {"not_chosen": "skipped", "stopped": "skipped", "not_run": "skipped", "no_command": "failed"}
    assert "must return the command to run, not None" in ran.log("kinds", "no_command")
