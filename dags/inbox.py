"""Waiting for a file without holding a slot, in a scratch folder that is removed whatever happens."""

import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from orchestrator import DAG, setup, task, teardown
from orchestrator.sensors import FileSensor


@setup
def open_inbox():
    return tempfile.mkdtemp(prefix="inbox")


@task
def deliver(inbox):
    """Stands for another system, which would drop the file in its own time."""
    draft = Path(inbox, "orders.part")
    draft.write_text("id,amount\n1,30\n2,12\n")
    draft.rename(draft.with_suffix(".csv"))


@task
def count_orders(inbox):
    return sum(len(file.read_text().splitlines()) - 1 for file in Path(inbox).glob("*.csv"))


@teardown
def remove_inbox(inbox):
    shutil.rmtree(inbox)


with DAG(
    "inbox",
    schedule=timedelta(hours=6),
    start_date=datetime(2025, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    tags=["example"],
    doc_md=__doc__,
):
    inbox = open_inbox()
    wait = FileSensor(task_id="wait", filepath=f"{inbox}/*.csv", deferrable=True, poke_interval=1, timeout=600)
    inbox >> wait >> count_orders(inbox) >> (remove := remove_inbox(inbox))
    deliver(inbox) >> remove
