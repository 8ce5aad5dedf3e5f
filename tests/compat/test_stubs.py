import subprocess
import sys

import pytest

from orchestrator.compat.stubs import write_stubs
from orchestrator.config import PACKAGE_FOLDER


@pytest.mark.slow
def test_mypy_knows_a_providers_classes_and_needs_no_stubs_of_yaml(write, tmp_path, monkeypatch):
    write("site/airflow/providers/shop/__init__.py")
    write(
        "site/airflow/providers/shop/operators.py",
        """
        import absent_library
        from airflow.providers.common.compat.sdk import BaseOperator

        class OrderOperator(BaseOperator):
            def __init__(self, *, count: int, **kwargs):
                self.count = count
        """,
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    write_stubs(tmp_path / "typings")
    write_stubs(tmp_path / "typings")
    write(
        "flow.py",
        """\
        from airflow.providers.shop.operators import OrderOperator
        from airflow.utils.yaml import safe_load

        order = OrderOperator(task_id="a", count=safe_load("1"))
        order.count.upper()
        order.task_id.bit_length()
        """,
    )
    write("mypy.ini", "[mypy]\n[mypy-orchestrator.*]\nignore_errors = True\n")
    command = [sys.executable, "-m", "mypy", "--no-error-summary", "flow.py"]
    env = {"MYPYPATH": f"typings:{PACKAGE_FOLDER}.."}
    report = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    assert [line.partition(" has no")[0] for line in report.splitlines()] == [
        'flow.py:5: error: "int"',
        'flow.py:6: error: "str"',
    ]
