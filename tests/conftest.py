import os

import pytest

from tests.support import postgres
from tests.support.home import Home

# Tests start hundreds of interpreters, and none of them may see the developer's own settings.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in [name for name in os.environ if name.startswith(("ORCH__", "ORCH_HOME", "AIRFLOW"))]:
    del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("ORCH_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.Server() as server:
        yield server


def _home(request, folder, database):
    url = request.getfixturevalue("postgres_server").new_database() if database == "postgres" else None
    home = Home(folder, url)
    yield home
    home.close()


@pytest.fixture(params=["sqlite", "postgres"])
def home(request, tmp_path):
    """An empty home, on each database in turn."""
    yield from _home(request, tmp_path / "home", request.param)


@pytest.fixture
def sqlite_home(request, tmp_path):
    """For behaviour that no database can affect."""
    yield from _home(request, tmp_path / "home", "sqlite")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def module_home(request, tmp_path_factory):
    """One home for a whole file, so that many scenarios share a scheduler."""
    yield from _home(request, tmp_path_factory.mktemp("home"), request.param)


@pytest.fixture(scope="module")
def sqlite_module_home(request, tmp_path_factory):
    yield from _home(request, tmp_path_factory.mktemp("home"), "sqlite")
