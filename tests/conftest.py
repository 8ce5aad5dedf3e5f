import gc
import os
import re

import pytest

from tests.simulation.stage import stage
from tests.support import mariadb, postgres
from tests.support.databases import CHOSEN, new_database
from tests.support.home import Home
from tests.support.script import Script

_OTHER_PROGRAMS = {"postgres", "postgres_server", "mariadb", "mariadb_server", "browser"}
_HOMES = {"home", "sqlite_home", "module_home", "sqlite_module_home", "provider_home", "site", "shop", "depot"}

# Tests start hundreds of interpreters, and none of them may see the developer's own settings.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in [name for name in os.environ if name.startswith(("ORCH__", "ORCH_HOME", "AIRFLOW"))]:
    del os.environ[name]

# This process imports every test and all that they need, which makes each full collection slow.
gc.set_threshold(50_000)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests spend part of their time waiting."""
    return os.cpu_count() + 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("ORCH_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report


def _is_slow(item):
    """It needs a database server or a browser, or it has a home and is not `smoke`. Others are marked by hand."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    names = {*item.fixturenames, *(each for each in parameters if each in ("postgres", "mariadb"))}
    return bool(names & _OTHER_PROGRAMS or (names & _HOMES and not item.get_closest_marker("smoke")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Marks the slow tests before `-m` chooses. A run for some databases leaves out the tests that use none of them."""
    for item in filter(_is_slow, items):
        item.add_marker("slow")
    if "ORCH_TEST_DATABASES" in os.environ:
        wanted = [item for item in items if set(re.findall(r"\w+", item.name.partition("[")[2])) & set(CHOSEN)]
        config.hook.pytest_deselected(items=list(set(items) - set(wanted)))
        items[:] = wanted


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.Server() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with mariadb.Server() as server:
        yield server


@pytest.fixture(scope="module")
def staged_db():
    with stage() as db:
        yield db


@pytest.fixture
def script(staged_db):
    return Script(staged_db)


def _home(request, folder, database):
    url = new_database(request, database)
    home = Home(folder, url)
    yield home
    home.close()


@pytest.fixture(params=CHOSEN)
def home(request, tmp_path):
    """An empty home, on each database in turn."""
    yield from _home(request, tmp_path / "home", request.param)


@pytest.fixture
def sqlite_home(request, tmp_path):
    """For behaviour that no database can affect."""
    yield from _home(request, tmp_path / "home", "sqlite")


@pytest.fixture(scope="module", params=CHOSEN)
def module_home(request, tmp_path_factory):
    """One home for a whole file, so that many scenarios share a scheduler."""
    yield from _home(request, tmp_path_factory.mktemp("home"), request.param)


@pytest.fixture(scope="module")
def sqlite_module_home(request, tmp_path_factory):
    yield from _home(request, tmp_path_factory.mktemp("home"), "sqlite")
