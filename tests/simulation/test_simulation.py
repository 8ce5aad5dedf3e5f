from unittest import mock

import pytest
from msgspec.structs import replace

from orchestrator.actions import backfill
from orchestrator.model import graph, limits, losses, retries
from orchestrator.model import runs as model_runs
from orchestrator.model.outcomes import Resume
from orchestrator.model.partitions import gathering
from orchestrator.model.states import EFFECTS, TaskState
from orchestrator.model.ticks import Tick
from orchestrator.queries.explain import task as explain_task
from orchestrator.scheduler import alerts, gate, progress
from orchestrator.scheduler.step import Step
from orchestrator.store import assets, dags, deadlines, interventions, partitions, runs, transitions, undo
from orchestrator.store.schema import task_instance
from orchestrator.worker.relay import Relay
from tests.simulation.broken import Broken
from tests.simulation.dags import PERIOD
from tests.simulation.world import World

SEEDS, BATCH = 200, 50


def live(db, seeds):
    for seed in seeds:
        try:
            World(db, seed).live()
        except Exception as error:
            error.add_note(f"For its trace: python -m tests.simulation {seed}")
            raise


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_the_promises_hold(db, first):
    live(db, range(first, first + BATCH))


def test_a_seed_gives_the_same_life_again(db):
    traces = []
    for seed in (7, 8, 7):
        world = World(db, seed)
        world.live()
        traces.append(world.trace)
    assert traces[0] == traces[2] != traces[1]


def nothing(*arguments, **options):
    pass


def update_blindly(tx, statuses, values=None, update=runs.update):
    for status in statuses:
        update(tx, runs.statuses(tx, [status.id]), values)


def note_the_next_tick(tx, dag_id, tick, set_last_tick=dags.set_last_tick):
    set_last_tick(tx, dag_id, Tick(tick.run_after + PERIOD, tick.end, tick.end + PERIOD))


def retry_once_more(outcome, instance, state_after=retries.state_after):
    return state_after(outcome, replace(instance, max_tries=instance.max_tries + 1))


def clear_at_once(tx, instance_pks, now):
    transitions._write_locked(tx, dict.fromkeys(instance_pks, TaskState.NONE), TaskState.NONE, now, {})


def blanks_but(column, *states):
    """A move into one of these states leaves the column as it was."""
    return {
        state: {name: value for name, value in blanks.items() if name != column or state not in states}
        for state, blanks in transitions._BLANKS.items()
    }


def save_and_keep_the_resume(tx, moved, now, save=transitions.save):
    with mock.patch.object(transitions, "_BLANKS", blanks_but("resume", "none", "removed")):
        save(tx, moved, now)


def keeps_xcoms(*states):
    return EFFECTS | {state: EFFECTS[state]._replace(drops_xcoms=False) for state in states}


def mark_and_stamp(tx, instance_pks, state, reason, now, mark=interventions.mark):
    mark(tx, instance_pks, state, reason, now)
    marked = task_instance.c.id.in_(instance_pks), task_instance.c.state == state
    tx.execute(task_instance.update().where(*marked).values(end_date=now))


def publish_to_active_dags(tx, *arguments, publish=assets._publish):
    event_id = publish(tx, *arguments)
    away = "select dag_id from dag where not is_active"
    tx.exec_driver_sql(f"delete from asset_delivery where event_id = {event_id} and dag_id in ({away})")
    return event_id


def take_and_leave_open(tx, now, take_due=deadlines.take_due):
    with tx.begin_nested() as trial:
        taken = take_due(tx, now)
        trial.rollback()
    return taken


def as_if_never_edited(timetable, *arguments):
    return timetable.next_tick(*arguments)


def drop_the_error(resume, report, after=Resume.after):
    return after(resume, replace(report, error=None))


def fill_every_date(who, request, preview=backfill.preview_backfill):
    return preview(who, replace(request, include_unfinished=True))


def lacks_by_count(gathered, lacks=gathering.Gathered.lacks):
    return (lack for lack in lacks(gathered) if len(gathered._events) < lack.need.count or lack.need.keys is None)


def drop_and_start_over(tx, dag_id, rules, start_over=partitions.start_over):
    tx.exec_driver_sql("delete from asset_delivery where run_pk is null and partition_key != ''")
    start_over(tx, dag_id, rules)


def find_far_from_ready(*arguments, find=partitions.find):
    return [each._replace(lacking=each.lacking + 1) for each in find(*arguments)]


def believe_any_answer(relay, now, take_answers=Relay.take_answers):
    claims = [claim for answer in relay._answers for claim in answer.claims or ()]
    return take_answers(relay, now)[0], claims


RETURNED = r"(?s)does not start afresh.*state='removed'"
AFRESH, AS_IT_WAS = "does not start afresh", "has not left a run as it was"
PLANTED = {
    "a full pool takes more": (limits.SlotUsage, "fits", limits.SlotUsage.could_ever_fit, "a limit is exceeded"),
    "freed slots wake nobody": (limits.Admission, "_reopen", nothing, "a task that fits does not start"),
    "a restart skips a tick": (dags, "set_last_tick", note_the_next_tick, "a tick has no run"),
    "a clear does not void a step": (
        runs,
        "update",
        update_blindly,
        "against its trigger rule|has ended early|lacks a task|unfinished tasks",
    ),
    "a live try is cleared at once": (interventions, "clear", clear_at_once, f"outlives its state|{AFRESH}"),
    "one retry too many": (retries, "state_after", retry_once_more, "retries are miscounted"),
    "a branch is forgotten": (graph.RunGraph, "ruled_out_by", nothing, "a branch did not choose"),
    "a run's callback is dropped": (alerts, "announce_run", nothing, "a run's callback is lost"),
    "a clear forgets that a deadline was met": (deadlines, "keep_met", nothing, "a deadline that was met is missed"),
    "a clear leaves a deadline behind": (deadlines, "follow_queued_at", nothing, "a deadline has the wrong time"),
    "a missed deadline stays open": (deadlines, "take_due", take_and_leave_open, "callback does not come once"),
    "no run makes way": (gate, "_make_way", nothing, "keeps an older one out"),
    "why overlooks the limits": (explain_task, "about_slots", lambda *_: (), "names no reason"),
    "a clear keeps the resume": (transitions, "_BLANKS", blanks_but("resume", "none"), AFRESH),
    "a task that returns resumes": (transitions, "save", save_and_keep_the_resume, RETURNED),
    "a clear keeps XComs": (transitions, "EFFECTS", keeps_xcoms(TaskState.NONE), AFRESH),
    "a failed trigger has fired": (Resume, "after", drop_the_error, "what its trigger did not say"),
    "a teardown does not wait": (graph.RunGraph, "_has_work_in_scope", nothing, "does not outlast its scope"),
    "a time-out drops teardowns": (progress, "owed_teardowns", lambda *_: set(), "a teardown is left out"),
    "lost tasks get no time": (losses, "hold", nothing, "does not wait for its lost tasks"),
    "a removed task keeps its slots": (Step, "note_ended_deferrals", nothing, "a task that fits does not start"),
    "a mark sets the end": (interventions, "mark", mark_and_stamp, "a mark has changed a time"),
    "an edit repeats an interval": (model_runs, "tick_after", as_if_never_edited, "runs twice|was not due"),
    "a file that is away hears nothing": (assets, "_publish", publish_to_active_dags, "an asset event is lost"),
    "a backfill does not wait for today": (backfill, "preview_backfill", fill_every_date, "an unfinished interval"),
    "a cancellation leaves tasks cleared": (transitions, "restore", nothing, AS_IT_WAS),
    "a repeated key counts twice": (gathering.Gathered, "lacks", lacks_by_count, "runs before it is ready"),
    "an edit drops gathered events": (partitions, "start_over", drop_and_start_over, "an event of a partition is lost"),
    "a partition is not looked at again": (partitions, "find", find_far_from_ready, "that is ready has no run"),
    "a cancellation takes a tick away": (undo, "owe_tick", nothing, "a tick has no run"),
    "a worker misses a claim": (Relay, "missed_tickets", lambda _: [], "a task is stuck"),
    "a late answer is believed": (
        Relay,
        "take_answers",
        believe_any_answer,
        "two tries of a task run at once|a stale ticket",
    ),
}
FOUND_FROM = {
    "a removed task keeps its slots": 1690,
    "a clear does not void a step": 29,
    "a clear leaves a deadline behind": 48,
    "a clear forgets that a deadline was met": 56,
    "a task that returns resumes": 873,
    "a teardown does not wait": 56,
    "a time-out drops teardowns": 233,
    "a cancellation takes a tick away": 269,
    "no run makes way": 42,
    "lost tasks get no time": 61,
    "a file that is away hears nothing": 476,
    "a worker misses a claim": 31,
    "a late answer is believed": 31,
}
"""Only saves time: if a change moves the seed that shows a bug, the search goes on from here."""


@pytest.mark.parametrize("bug", PLANTED)
@pytest.mark.slow
def test_a_planted_bug_is_caught(db, monkeypatch, bug):
    *patch, finding = PLANTED[bug]
    monkeypatch.setattr(*patch)
    with pytest.raises(Broken, match=finding):
        live(db, range(FOUND_FROM.get(bug, 0), 2000))
