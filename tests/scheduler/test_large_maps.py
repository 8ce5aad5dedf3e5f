"""A large map takes several steps, and few statements."""

from collections import Counter

from orchestrator.model.code import CodeRef
from orchestrator.model.parsed import Parsed, ParsedDag
from orchestrator.model.spec import DagDates, DagSpec, Length
from orchestrator.model.timetables import DeltaIntervals
from orchestrator.scheduler import progress
from orchestrator.scheduler.core import Scheduler
from orchestrator.store import files, inbox
from tests.simulation.dags import EPOCH, PERIOD
from tests.support.round_trips import round_trips
from tests.support.script import task


def test_a_large_map_is_stored_in_parts_with_no_round_trip_for_each_item(home, monkeypatch):
    monkeypatch.setattr(progress, "ITEMS_PER_STEP", 100)
    wide = Length("literal", 450)
    tasks = task("empty", "work", expansion=wide, is_noop=True), task("work", expansion=wide)
    spec = DagSpec(dag_id="dag", tasks=tasks, timetable=DeltaIntervals(PERIOD))
    with home.db.write() as tx:
        parsed = Parsed(dags=(ParsedDag(spec, DagDates(start=EPOCH - PERIOD)),))
        files.save(tx, CodeRef(path="dag.py"), parsed, EPOCH, pause_new=False)
    scheduler, steps, updates = Scheduler(home.settings, 2), 0, 0
    while scheduler.next_step(EPOCH) == EPOCH:
        with home.db.write() as tx, round_trips(tx) as sent:
            scheduler.step(tx, EPOCH)
        updates += sum("UPDATE task_instance" in each for each in sent)
        if (steps := steps + 1) in (2, 11):
            scheduler = Scheduler(home.settings, 2)

    found = home.instances("dag")
    assert Counter((each.task_id, each.state) for each in found.values()) == {
        ("empty", "success"): 450,
        ("work", "queued"): 2,
        ("work", "scheduled"): 448,
    }
    assert found["work[0]"].state == found["work[1]"].state == "queued"
    assert found["empty[449]"].end_date == EPOCH
    assert steps > 8 and updates < 30


def test_other_work_does_not_wait_for_the_share_of_a_map(script, monkeypatch):
    monkeypatch.setattr(progress, "ITEMS_PER_STEP", 10)
    script.define(task("work", expansion=Length("literal", 100)))
    scheduler, sizes = Scheduler(script.db.settings, 2), []
    for _ in range(5):
        with script.db.write() as tx:
            inbox.post(tx, "dag", ["dag"])
            scheduler.step(tx, EPOCH)
        sizes += script.query("select count(*) from task_instance")[0]
    assert sizes == [11, 11, 21, 21, 31]
