"""Do memory and open descriptors stay flat? `python -m tests.faults.soak --tasks 100000`"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.store.schema import dag_run
from tests.faults import cast
from tests.support.home import Home

TASKS_PER_RUN = 50
SAMPLES = 40
MEGABYTES_ALLOWED = 4
DESCRIPTORS_ALLOWED = {"scheduler": 4, "worker": 4, "keeper": 80}
"""A keeper's come and go by the dozen, with its tries and its batches of spares."""

DAG = """
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator

START = datetime(2000, 1, 1)

@task
def items():
    return list(range(24))

@task
def double(value):
    return 2 * value

@task(retries=1, retry_delay=timedelta(0), on_success_callback=lambda context: None)
def total(values, ti=None):
    assert ti.try_number > 1
    return sum(values)

with DAG("soak", schedule=timedelta(hours=1), start_date=START, end_date=START + timedelta(hours={runs} - 1),
         catchup=True, max_active_runs=4, dagrun_timeout=timedelta(days=1), on_success_callback=lambda context: None):
    value = total(double.expand(value=items()))
    for _ in range(23):
        value = double(value)
    value >> BashOperator(task_id="last", bash_command="echo {{{{ ds }}}}")
"""


class Sample(NamedTuple):
    megabytes: float
    descriptors: int


def soak(home, tasks, report=lambda line: None):
    """The samples of each long-lived process. One that had to be replaced raises."""
    runs = -(-tasks // TASKS_PER_RUN)
    home.write_dag("soak", DAG.format(runs=runs))
    home.start_scheduler()
    home.wait_for(lambda: _succeeded(home))
    workers = cast.workers(home)
    watched = {"scheduler": cast.leader(home), "worker": workers[0], "keeper": cast.keepers(workers)[0]}
    samples = {name: [] for name in watched}
    for number in range(1, SAMPLES + 1):
        home.wait_for(lambda due=runs * number // SAMPLES: _succeeded(home) >= due or time.sleep(0.3), timeout=900)
        for name, process in watched.items():
            samples[name].append(Sample(process.memory_info().rss / 2**20, process.num_fds()))
        latest = (f"{name} {each[-1].megabytes:.1f} MB, {each[-1].descriptors} fds" for name, each in samples.items())
        report(f"{_succeeded(home) * TASKS_PER_RUN:>8,} tasks: {'; '.join(latest)}")
    return samples


def growth(samples):
    """From the second quarter to the last. Descriptors come and go with tries, so their lowest count is taken."""
    quarter = len(samples) // 4
    early, late = samples[quarter : 2 * quarter], samples[-quarter:]
    return Sample(
        statistics.median(each.megabytes for each in late) - statistics.median(each.megabytes for each in early),
        min(each.descriptors for each in late) - min(each.descriptors for each in early),
    )


def is_flat(name, samples):
    grown = growth(samples)
    return grown.megabytes <= MEGABYTES_ALLOWED and grown.descriptors <= DESCRIPTORS_ALLOWED[name]


def _succeeded(home):
    with home.db.read() as tx:
        return tx.scalar(sa.select(sa.func.count()).where(dag_run.c.state == "success"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=100_000)
    with tempfile.TemporaryDirectory(prefix="orch-soak-") as folder, contextlib.closing(Home(folder)) as home:
        samples = soak(home, parser.parse_args().tasks, lambda line: print(line, flush=True))
    for name, each in samples.items():
        megabytes, descriptors = growth(each)
        print(
            f"{name}: {megabytes:+.1f} MB, {descriptors:+} descriptors: {'flat' if is_flat(name, each) else 'GROWING'}"
        )
    return not all(map(is_flat, samples, samples.values()))


if __name__ == "__main__":
    sys.exit(main())
