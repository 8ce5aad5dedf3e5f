"""A step that loses a race is rolled back, and only what it worked on is read again."""

from unittest import mock

import pytest

from orchestrator.actions.trigger import trigger
from orchestrator.model.events import RunEnded
from orchestrator.model.protocol import NewRun
from orchestrator.model.states import RunState
from orchestrator.scheduler.core import Scheduler
from orchestrator.store import instances
from orchestrator.store.instances import Conflict
from tests.support.principals import admin
from tests.support.script import task


def test_a_lost_race_reloads_only_its_run(script):
    script.define(task("a"))
    trigger(admin(script.db), NewRun(dag_id="dag"))
    raced, _ = script.start_tries()
    scheduler = Scheduler(script.db.settings, 8)

    def step():
        with script.db.write() as tx:
            return scheduler.step(tx, script.db.clock.time)

    step()
    script.end(raced)
    with script.db.write() as tx:  # An action has touched the run, and its note comes too late for the step.
        tx.exec_driver_sql(f"update dag_run set revision = revision + 1 where id = {raced.run.id}")
    with pytest.raises(Conflict):
        step()
    with mock.patch.object(instances, "of_runs", wraps=instances.of_runs) as load:
        assert step().events == [RunEnded("dag", raced.run.run_id, RunState.SUCCESS, "success")]
    assert [pk for call in load.call_args_list for pk in call.args[1]] == [raced.run.id]
