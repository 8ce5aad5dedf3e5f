"""A locked SQLite file, a full disk and a clock that jumps."""

import contextlib
import os
import sqlite3
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.faults import gates
from tests.support.home import Home

pytestmark = pytest.mark.slow

OWN_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]

SHIFTED_CLOCK = """
import datetime, os, pathlib
import orchestrator.clock

class Shifted(datetime.datetime):
    @classmethod
    def now(cls, zone):
        return datetime.datetime.fromisoformat(pathlib.Path(os.environ["ORCH_HOME"], "shift").read_text()) + (
            datetime.datetime.now(zone) - datetime.datetime.fromisoformat(os.environ["STARTED"])
        )

orchestrator.clock.datetime = Shifted
"""


def test_a_locked_file_pauses_the_work_says_why_and_loses_nothing(sqlite_home, write_dags):
    home = sqlite_home
    write_dags(home, gates.SOURCE)
    home.start_scheduler()
    gates.begin(home, "locked_out")
    with contextlib.closing(sqlite3.connect(home.db.engine.url.database, timeout=60)) as other:
        other.execute("begin immediate")
        gates.release(home, "locked_out")
        home.wait_for(lambda: "loses nothing meanwhile: database is locked" in home.service_log, timeout=20)
    gates.assert_ran_once(home, "locked_out")


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs in a mount namespace of its own. Yields a command that enters it, and its path from outside."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat', disk]
    if sys.platform != "linux" or subprocess.run([*OWN_MOUNTS, "true"]).returncode:
        pytest.skip("this user may not mount a tmpfs")
    with subprocess.Popen([*OWN_MOUNTS, *mount], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"], disk, holder.pid


def test_a_full_disk_pauses_the_work_says_why_and_loses_nothing(tmp_path, small_disk, write_dags):
    enter, disk, holder = small_disk
    with contextlib.closing(Home(tmp_path / "home", f"sqlite:///{disk}/orch.db")) as home:
        home.configure("logging.base_log_folder", disk / "logs")
        write_dags(home, FILLS_THE_DISK)
        home.start("scheduler", under=enter)
        home.wait_for(lambda: home.notes("started"))
        ballast = Path(f"/proc/{holder}/root{disk}/ballast")
        with pytest.raises(OSError, match="No space left"):
            ballast.write_bytes(bytes(8 << 20))
        home.open_gate("full")
        home.wait_for(lambda: "loses nothing meanwhile: database or disk is full" in home.service_log)
        assert not home.notes("received")
        ballast.unlink()
        home.wait_for(lambda: home.notes("received"))
        assert home.notes("received") == [1_000_000]
        assert home.notes("started") == [1]
        assert "Traceback" not in home.service_log


FILLS_THE_DISK = """
@task
def produce(ti=None):
    note("started", ti.try_number)
    wait_at("full")
    print("x" * 100_000)
    return "x" * 1_000_000

@task
def receive(value):
    note("received", len(value))

with once("full"):
    receive(produce())
"""


def test_a_clock_that_jumps_is_reported_and_no_tick_is_lost_or_repeated(sqlite_home, write_dags):
    home, start = sqlite_home, datetime(2024, 1, 1, tzinfo=UTC)

    def set_clock(days):
        home.write("shift", (start + timedelta(days=days, hours=1)).isoformat())

    set_clock(2)
    home.write("site/sitecustomize.py", SHIFTED_CLOCK)
    search = os.pathsep.join(filter(None, [str(home.path / "site"), home.env.get("PYTHONPATH")]))
    home.env |= {"PYTHONPATH": search, "STARTED": datetime.now(UTC).isoformat()}
    write_dags(
        home,
        'with once("daily", schedule="@daily", catchup=True):\n    task(lambda ds: note("day", ds), task_id="t")()',
    )
    home.start_scheduler()
    home.finished_runs("daily", 2)
    set_clock(0)
    home.wait_for(lambda: "The clock has jumped 172800 s back." in home.service_log)
    assert "2024-01-04 00:00" in home.cli("why", "daily").stdout
    set_clock(5)
    home.finished_runs("daily", 5)
    home.wait_for(lambda: "The clock has jumped 432000 s ahead." in home.service_log)
    assert sorted(home.notes("day")) == [f"2024-01-0{day}" for day in range(1, 6)]
