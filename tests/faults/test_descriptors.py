"""More tries at once than `ulimit -n` has room for."""

import pytest

WIDE = """
    import resource
    from datetime import datetime
    from airflow import DAG
    from airflow.decorators import task
    from probe import note, wait_at

    def hold():
        note("limit", resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        wait_at("all")

    with DAG("wide", schedule="@once", start_date=datetime(2024, 1, 1), max_active_tasks=24):
        for number in range(24):
            task(hold, task_id=f"t{number}")()
"""


@pytest.mark.parametrize(("limits", "must_wait"), [("48:", False), ("48:48", True)])
def test_a_soft_limit_is_raised_and_a_hard_one_is_waited_out(sqlite_home, limits, must_wait):
    home = sqlite_home
    home.write_dag("wide", WIDE)
    home.start("scheduler", under=("prlimit", f"--nofile={limits}"))
    home.wait_for(lambda: home.notes("limit"))
    if must_wait:
        home.wait_for(lambda: "Too many open files" in home.cli("why", "wide").stdout)
    else:
        home.wait_for(lambda: len(home.notes("limit")) == 24)
    (home.path / "all.gate").touch()
    assert home.finished_runs("wide")[0].state == "success"
    assert home.notes("limit") == [48] * 24
