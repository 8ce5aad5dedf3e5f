"""A service does not start unless it can keep teams apart, and says what it lacks."""

import contextlib

import pytest

from orchestrator.forkserver import roots
from orchestrator.forkserver.isolation.tenants import CAPABILITIES
from orchestrator.forkserver.tree import ProcessTree
from orchestrator.model.code import CodeRef
from orchestrator.model.orders import Parse
from tests.support.users import ORCH_USER, PrivilegedHome, as_orch, give

WHO = """
import os
from airflow import DAG
from airflow.decorators import task
with DAG("who", schedule=None, description=str(os.getuid())):
    task(lambda: [os.getuid(), os.environ.get("REGION"), os.access("{key}", os.R_OK)], task_id="t")()
"""


@pytest.fixture(scope="module")
def privileged():
    with contextlib.closing(PrivilegedHome()) as home:
        home.folders = {team: home.team_folder(team, user) for team, user in (("sales", 61001), ("finance", 61002))}
        home.orch("db", "migrate")
        yield home


@pytest.fixture
def home(privileged, monkeypatch):
    monkeypatch.setattr(privileged, "env", dict(privileged.env))
    for user, (team, folder) in enumerate(privileged.folders.items(), 61001):
        privileged.add_team(team, dags=folder, user=user)
    return privileged


def refusal(home):
    done = home.orch("scheduler", check=False, timeout=20)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("lacking", CAPABILITIES)
def test_each_capability_is_asked_for_by_name(home, monkeypatch, lacking):
    monkeypatch.setattr(home, "command", [*as_orch(CAPABILITIES.keys() - {lacking}), *home.command[len(as_orch()) :]])
    assert f"cannot run code as the user 61002, as it lacks {lacking}. " in refusal(home)


def test_each_unsafe_mode_is_named(home):
    config = home.write("orchestrator.cfg", "")
    unsafe = {config: 0o644, home.path / "secret.key": 0o644, home.path / "orchestrator.db": 0o604}
    unsafe |= {home.path / "logs": 0o711, home.folders["finance"]: 0o755, home.dags: 0o755}
    unsafe |= {home.path / "plugins": 0o777}
    before = {path: path.stat().st_mode for path in unsafe}
    try:
        for path, mode in unsafe.items():
            path.chmod(mode)
        said = refusal(home)
    finally:
        for path, mode in before.items():
            path.chmod(mode)
        config.unlink()
    for path, mode in unsafe.items():
        assert f"can {'write to' if mode == 0o777 else 'read'} {path}. " in said


def test_policies_that_a_team_could_not_read_are_not_passed_over(home):
    (folder := home.path / "config").mkdir(0o700)
    give(folder, ORCH_USER)
    try:
        assert f"cannot read {folder}. " in refusal(home)
    finally:
        folder.rmdir()


def test_a_team_with_code_needs_a_user_once_another_has_one(home):
    home.add_team("finance", user="")
    home.add_team("auditors", viewer_groups="auditors")
    said = refusal(home)
    assert ("[team.finance] has no user" in said, "auditors" in said) == (True, False)
    home.add_team("finance", user="root")
    assert "no team or task may" in refusal(home)


@pytest.mark.slow
def test_default_impersonation_is_the_user_of_tries(privileged, monkeypatch):
    home = privileged
    monkeypatch.setattr(home, "env", home.env | {"REGION": "north"})
    home.configure("core.default_impersonation", "no-such-user")
    assert "[core] default_impersonation: There is no OS user" in refusal(home)
    home.configure("core.default_impersonation", 61003)
    home.write_dag("who", WHO.format(key=home.path / "secret.key"))
    give(home.dags, ORCH_USER, 61003)
    home.orch("dags", "trigger", "who")
    home.start_scheduler()
    home.finished_runs("who")
    assert home.xcom("who", "t") == [61003, "north", False]


def test_a_teams_keeper_starts_on_demand_and_leaves_when_idle(sqlite_home, monkeypatch):
    home, endings = sqlite_home, []
    monkeypatch.setattr(roots, "IDLE_SECONDS", 0.1)
    home.configure("team.sales.dags", home.write("sales/empty.py", "").parent)
    with contextlib.closing(ProcessTree(home.settings, ())) as tree:
        for count in (1, 2):
            assert not home.processes()
            tree.start(Parse(code=CodeRef("sales", path="empty.py")), endings.append)
            home.wait_for(lambda: tree.pump() or not tree.channels)
            assert [ending.code for ending in endings] == [0] * count
            home.wait_for(lambda: not home.processes())
