"""The import hook changes a whole interpreter, so each test gets one of its own."""

import os
import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    def write(name, text=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    return write


@pytest.fixture
def python(tmp_path):
    """Run code with the hook installed and the folder `site` on the path, and return what it printed."""

    def run(code, **env):
        script = "import orchestrator.compat; orchestrator.compat.install()\n" + textwrap.dedent(code)
        env = os.environ | {"ORCH_HOME": str(tmp_path), "PYTHONPATH": str(tmp_path / "site")} | env
        done = subprocess.run([sys.executable, "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return run
