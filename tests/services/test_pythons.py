"""The tests that lean most on the interpreter, once more on each newer Python."""

import subprocess

import pytest

from tests.services.environment import PYTHONS
from tests.support.environments import PROJECT

CHOSEN = (
    "tests/runtime/test_python_versions.py",  # It has pools and annotations.
    "tests/forkserver/test_warm_imports.py",  # The proof of purity reads bytecode and knows compiled functions by name.
    "tests/runtime/test_ending.py",  # The end of a try uses the insides of `threading` and `atexit`.
    "tests/runtime/test_triggers.py",  # They run on asyncio.
    "tests/sdk/test_definition.py",
    "tests/forkserver/test_macos.py::test_tasks_run_in_new_interpreters_and_their_programs_reach_the_server",
)
IMPORT_ALL = """
import importlib, pkgutil, orchestrator
for package in "actions alerting cli executors model parsing queries scheduler store telemetry web worker".split():
    path = importlib.import_module(f"orchestrator.{package}").__path__
    for module in pkgutil.walk_packages(path, f"orchestrator.{package}."):
        if not module.name.endswith(("__main__", "sitecustomize")):
            importlib.import_module(module.name)
"""


@pytest.fixture(params=PYTHONS)
def python(request):
    PYTHONS[request.param].require()
    return PYTHONS[request.param].python


def test_every_module_of_the_server_loads_without_a_warning(python):
    subprocess.run([python, "-W", "error", "-c", IMPORT_ALL], check=True, cwd=PROJECT)


def test_the_chosen_tests_pass(python, tmp_path):
    options = "-q", "--tb=short", "-k", "not postgres", "-p", "no:cacheprovider", f"--basetemp={tmp_path}"
    done = subprocess.run([python, "-m", "pytest", *options, *CHOSEN], cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
