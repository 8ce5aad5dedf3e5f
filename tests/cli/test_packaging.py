"""A built wheel, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
MIGRATE_AFRESH = """
import orchestrator, sys
from orchestrator.config import settings
from orchestrator.store.upkeep import migration
from orchestrator.store import setup
assert orchestrator.__file__.startswith(sys.prefix)
db = setup.open_database(settings())
migration.drop_all(db)
migration.upgrade(db)
"""


def test_an_installed_wheel_runs_a_dag(sqlite_home, tmp_path):
    def run(*command):
        environment = sqlite_home.env | {"PYTHONPATH": ""}
        done = subprocess.run(command, cwd=sqlite_home.path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source, prefix = tmp_path / "source", tmp_path / "venv"
    for folder in ("orchestrator", "migrations"):
        shutil.copytree(CHECKOUT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)

    venv.create(prefix, symlinks=True)
    (wheel,) = (source / "dist").iterdir()
    run(sys.executable, "-m", "pip", "--python", prefix / "bin/python", "install", "--no-deps", "--no-index", wheel)
    (installed,) = prefix.glob("lib/*/site-packages")
    # The dependencies are borrowed. A folder named this way has its own .pth files ignored, and so our checkout.
    (installed / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert not (installed / "airflow").exists()
    assert files_in(installed / "orchestrator") == files_in(source / "orchestrator")
    shutil.rmtree(source)

    orch = prefix / "bin/orch"
    run(orch, "python", "-c", MIGRATE_AFRESH)
    run(orch, "initdb")
    run(orch, "backfill", "tutorial", "-s", "2015-06-01", "-e", "2015-06-01")
    assert "2015-06-01 to 2015-06-08" in run(orch, "tasks", "logs", "tutorial", "templated")


def files_in(package):
    walk = os.walk(package, followlinks=True)
    return {Path(at, name).relative_to(package) for at, _, names in walk for name in names if "__pycache__" not in at}
