"""An operator and a trigger for the files that defer."""

import asyncio
import os
from functools import cache

from airflow.models import BaseOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent
from probe import FOLDER, mark


class Wait(BaseOperator):
    def __init__(self, n, make_trigger, **kwargs):
        super().__init__(**kwargs)
        self.n = n
        self.make_trigger = make_trigger

    def execute(self, context):
        mark(f"defer_{self.n}")
        self.defer(trigger=self.make_trigger(), method_name="resume")

    def resume(self, context, event=None):
        mark(f"resume_{self.n}")


class GateTrigger(BaseTrigger):
    """Adds a byte to the file `waiting`, and fires once the file `gate` exists."""

    def serialize(self):
        return "deferring.GateTrigger", {}

    async def run(self):
        with open(os.path.join(FOLDER, "waiting"), "a") as waiting:
            waiting.write(".")
        await asyncio.shield(_gate_opening())
        yield TriggerEvent("open")


@cache
def _gate_opening():
    """One poll for all triggers, so that they fire together and their polling is not what is timed."""

    async def poll():
        while not os.path.exists(os.path.join(FOLDER, "gate")):
            await asyncio.sleep(0.05)

    return asyncio.ensure_future(poll())
