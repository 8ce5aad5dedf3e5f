"""The short forms of the two long runs, and proof that their judges can say no."""

import contextlib

import pytest

from tests.faults import chaos, soak
from tests.faults.figures import Figures
from tests.support import postgres
from tests.support.home import Home

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_each_kind_of_fault_once(tmp_path, database):
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(postgres.Server(durable=True)) if database == "postgres" else None
        home = stack.enter_context(contextlib.closing(Home(tmp_path, server and server.new_database())))
        figures = stack.enter_context(Figures(home, with_prometheus=False))
        struck, problems = chaos.run(home, server, tasks=200, faults=12, seed=1, longest=0.5, figures=figures)
        assert problems == []
        assert len(struck) >= 11

        figures.statsd.packets *= 2
        figures.otlp.requests.clear()
        assert {each.partition(" has ")[0] for each in figures.differences()} == {
            "StatsD",
            "OTLP metrics",
            "OTLP spans",
        }

        records = home.path / "records"
        kept = [line for line in records.read_text().splitlines() if not line.startswith("end 2000-01-01 last")]
        records.write_text("\n".join([*kept, "overlap 2000-01-02 shell 2", "start 2000-01-03 total 99"]))
        findings = {finding.partition(":")[0] for finding in chaos.judge(home, runs=20)}
        assert findings >= {"lost", "overlap", "ran again after its success was recorded"}


def test_descriptors_do_not_pile_up(sqlite_home):
    samples = soak.soak(sqlite_home, tasks=400)
    assert all(map(soak.is_flat, samples, samples.values())), samples
    assert not soak.is_flat("worker", [soak.Sample(50, 10 + number) for number in range(soak.SAMPLES)])
    assert not soak.is_flat("worker", [soak.Sample(50 + number, 10) for number in range(soak.SAMPLES)])
