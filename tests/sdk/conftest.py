"""One run of a DAG against a server in memory, for the rules that need no scheduler."""

import sys
from collections import Counter
from datetime import UTC, datetime

import msgspec
import pytest

from orchestrator import config
from orchestrator.model import values
from orchestrator.model.masking import Masker
from orchestrator.model.orders import RunTry
from orchestrator.model.records import InstanceRecord, RunRecord, XComRecord
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.runtime.attempt import run_try
from orchestrator.sdk import masking, plugins, rpc
from orchestrator.sdk.serialization import decode

DAY, NEXT_DAY = datetime(2024, 1, 2, tzinfo=UTC), datetime(2024, 1, 3, tzinfo=UTC)


class MemoryServer:
    def __init__(self):
        self.calls = Counter()
        self.variables, self.xcoms, self.events, self.runs = {}, {}, [], []
        self.current = None

    def __getattribute__(self, name):
        if name in vars(MemoryServer) and not name.startswith("_"):
            self.calls[name] += 1
        return super().__getattribute__(name)

    def get_variable(self, key):
        return self.variables.get(key)

    def set_variable(self, key, value, description):
        self.variables[key] = value

    def get_dag(self, dag_id):
        return None

    def find_runs(self, query):
        return self.runs

    def triggering_asset_events(self, run_pk):
        return self.events

    def push_xcom(self, key, value):
        self.xcoms[(*self.current, key)] = value

    def pull_xcoms(self, query):
        records = [
            XComRecord("run", task_id, index, key, value)
            for (task_id, index, key), value in self.xcoms.items()
            if query.key in (None, key)
            and task_id in (query.task_ids or [task_id])
            and index in (query.map_indexes or [index])
        ]
        return records[-1:] if query.latest_only else sorted(records, key=lambda each: (each.task_id, each.map_index))

    def pull_map_item(self, task_id, position, count):
        return next(iter(self._items(task_id)[position:]), None)

    def pull_map_items(self, task_id, count):
        return self._items(task_id)

    def count_map_items(self, task_id):
        return len(self._items(task_id))

    def _items(self, task_id):
        if whole := self.xcoms.get((task_id, -1, "return_value")):
            return values.items_of(whole)
        return [
            value for (name, _, key), value in sorted(self.xcoms.items()) if (name, key) == (task_id, "return_value")
        ]


class Bench:
    def __init__(self, server):
        self.server = server
        self.run_fields = {}

    def order(self, task, map_index=-1, **fields):
        run = {
            "run_type": RunType.SCHEDULED,
            "state": RunState.RUNNING,
            "run_after": NEXT_DAY,
            "logical_date": DAY,
            "data_interval_start": DAY,
            "data_interval_end": NEXT_DAY,
        } | self.run_fields
        names = {"dag_id": task.dag_id, "run_id": "run"}
        instance = InstanceRecord(
            **names, task_id=task.task_id, map_index=map_index, state=TaskState.RUNNING, try_number=1
        )
        return RunTry(run=RunRecord(id=1, **names, **run), instance=instance, **fields)

    def attempt(self, task, map_index=-1, answer=None, **fields):
        outcomes = []
        self.server.current = (task.task_id, map_index)
        run_try(task.dag, self.order(task, map_index, **fields), lambda outcome: outcomes.append(outcome) or answer)
        [outcome] = outcomes
        msgspec.json.encode(outcome)
        self.server.xcoms.update({(task.task_id, map_index, key): text for key, text in outcome.xcoms.items()})
        return outcome

    def result(self, task, map_index=-1, **fields):
        outcome = self.attempt(task, map_index, **fields)
        assert (outcome.kind, outcome.error) == ("success", None)
        return decode(outcome.xcoms.get("return_value", "null"))

    def results(self, dag):
        """Run every task in order. A mapped task's result is a list."""
        found = {}
        for task in dag.topological_sort():
            if length := task.expansion():
                count = length.resolve(self.server.count_map_items)
                found[task.task_id] = [self.result(task, index) for index in range(count)]
            else:
                found[task.task_id] = self.result(task)
        return found


@pytest.fixture(autouse=True)
def sdk_home(tmp_path, monkeypatch):
    (tmp_path / "dags").mkdir()
    monkeypatch.setenv("ORCH_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path[:])
    config.settings.cache_clear()
    for name, unloaded in (("_plugins", None), ("_problems", []), ("_passed_over", {})):
        monkeypatch.setattr(plugins, name, unloaded)
    yield tmp_path
    config.settings.cache_clear()


@pytest.fixture
def bench(monkeypatch):
    server = MemoryServer()
    monkeypatch.setattr(rpc, "_server", server)
    for masker in (masking.masker, masking.author_secrets):
        for name, value in vars(Masker()).items():
            monkeypatch.setattr(masker, name, value)
    return Bench(server)
