import itertools
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from orchestrator.model.graph import UNMAPPED, Instance, RunGraph
from orchestrator.model.plan import Plan
from orchestrator.model.rules import TriggerRule
from orchestrator.model.spec import DagDates, DagSpec, Length, TaskSpec
from orchestrator.model.states import RunType, TaskState
from orchestrator.model.timetables import Never

ENDS = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SUCCESS)


def member(task_id, *downstream, **fields):
    in_group = {"mapped_group": "g", "expansion": Length("literal", len(ENDS)), "is_noop": True}
    return TaskSpec(task_id=task_id, operator="Any", downstream=downstream, **in_group | fields)


def settled(tasks, stored=()):
    graph = RunGraph(Plan(DagSpec(dag_id="d", tasks=tasks, timetable=Never())), stored, 10)
    graph.adopt(tasks)
    graph.settle()
    return graph


@pytest.mark.parametrize("order", list(itertools.permutations(range(len(ENDS)))))
def test_a_setup_in_a_mapped_group_counts_for_its_own_index_only(order):
    tasks = (
        member("setup", "first", "teardown", is_setup=True, is_noop=False),
        member("first", "second"),
        member("other", "second"),
        member("second", "teardown", trigger_rule=TriggerRule.ONE_SUCCESS),
        member("teardown", is_teardown=True, trigger_rule=TriggerRule.ALL_DONE_SETUP_SUCCESS),
    )
    graph = settled(tasks)
    for index in order:
        graph.move(graph.instances["setup"][index], ENDS[index])
        graph.settle()
        expected = "success" if ENDS[index] is TaskState.SUCCESS else "upstream_failed"
        assert [graph.instances[name][index].state for name in ("second", "teardown")] == [expected] * 2


def test_a_mapped_branch_rules_out_its_own_index_of_another_map():
    tasks = tuple(replace(task, mapped_group=None) for task in (member("pick", "work", is_noop=False), member("work")))
    graph = settled(tasks)
    graph.instances["pick"][1].skips = ("work",)
    for instance in graph.instances["pick"].values():
        graph.move(instance, TaskState.SUCCESS)
    graph.settle()
    assert [instance.state for instance in graph.instances["work"].values()] == ["success", "skipped", "success"]


def plain(task_id, *downstream, **fields):
    return TaskSpec(task_id=task_id, operator="Any", downstream=downstream, **fields)


@pytest.mark.parametrize("order", list(itertools.permutations([("pick", ENDS[0]), ("broken", ENDS[1])])))
def test_a_task_that_is_not_chosen_is_skipped_whenever_another_fails(order):
    graph = settled((plain("pick", "work"), plain("broken", "work"), plain("work")))
    graph.instances["pick"][-1].skips = ("work",)
    for task_id, state in order:
        graph.move(graph.instances[task_id][-1], state)
        graph.settle()
    assert (graph.outcomes("work"), graph.verdict) == ({"skipped"}, "success")


@pytest.mark.parametrize(("end", "expected"), [(TaskState.SUCCESS, "skipped"), (TaskState.FAILED, "upstream_failed")])
def test_a_map_over_an_empty_list_hides_no_failure(end, expected):
    graph = settled((plain("first", "work"), plain("work", expansion=Length("literal", 0))))
    graph.move(graph.instances["first"][-1], end)
    graph.settle()
    assert graph.outcomes("work") == {expected}


@pytest.mark.parametrize(
    ("run_type", "days_late", "count"),
    [(RunType.DATASET_TRIGGERED, 0, 1), (RunType.DATASET_TRIGGERED, 1, 0), (RunType.MANUAL, 1, 1)],
)
def test_datasets_start_no_task_after_the_end_date(run_type, days_late, count):
    end = datetime(2024, 1, 1, tzinfo=UTC)
    plan = Plan(DagSpec(dag_id="d", tasks=(member("only"),), timetable=Never()))
    assert len(plan.tasks_on(run_type, end + timedelta(days_late), DagDates(end=end))) == count


def in_parts(*tasks):
    graph = RunGraph(Plan(DagSpec(dag_id="d", tasks=tasks, timetable=Never())), [], 100)
    graph.adopt(tasks)
    graph.take_created()
    return graph


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("group", [None, "g"])
@pytest.mark.parametrize("most", [1, 2, 7])
def test_a_map_that_expands_in_parts_is_never_taken_for_whole(most, group, restarts):
    wide = {"expansion": Length("literal", 20), "mapped_group": group}
    graph = in_parts(member("first", "second", **wide), member("second", "last", **wide), plain("last", is_noop=True))
    while not graph.settle(most):
        assert len(graph.take_created()) <= 2 * most and len(graph.moved) <= most + 3
        done = {name: {i for i, each in of.items() if each.state == "success"} for name, of in graph.instances.items()}
        assert done["second"] <= done["first"] and (not done["last"] or len(done["second"]) == 20)
        graph.moved.clear()
        if restarts:
            graph = RunGraph(graph.plan, list(graph), 100)
    assert list(graph.instances["first"]) == list(graph.instances["second"]) == list(range(20))
    assert graph.verdict == "success"


def test_no_item_runs_if_its_map_is_marked_while_it_expands():
    graph = in_parts(plain("work", expansion=Length("literal", 20)))
    assert not graph.settle(5)
    graph.move(graph.instances["work"][-1], TaskState.FAILED)
    assert graph.settle(5)
    assert (graph.outcomes("work"), graph.verdict) == ({"failed", "removed"}, "failed")


def mapped_again():
    """An edit had unmapped the task, and another has mapped it again."""
    return [Instance(1, "first", UNMAPPED, TaskState.REMOVED), Instance(2, "first", 0, ENDS[0], output_length=1)]


def test_a_removed_placeholder_keeps_no_mapped_group_from_growing():
    graph = settled((member("first", "second", is_noop=False), member("second", is_noop=False)), mapped_again())
    scheduled = {(each.task_id, each.map_index) for each in graph.take_scheduled()}
    assert scheduled == {("second", 0), ("first", 1), ("first", 2)}


def test_a_removed_placeholder_hides_no_output_of_its_map():
    first = plain("first", "second", expansion=Length("literal", 1))
    graph = settled((first, plain("second", expansion=Length("output", task_id="first"))), mapped_again())
    assert [(each.task_id, each.map_index) for each in graph.take_scheduled()] == [("second", 0)]


def test_a_removed_item_does_not_hide_that_its_whole_task_was_skipped():
    stored = [Instance(1, "first", 0, TaskState.REMOVED), Instance(2, "first", UNMAPPED, TaskState.SKIPPED)]
    graph = settled((member("first", "second"), member("second")), stored)
    assert graph.outcomes("second") == {TaskState.SKIPPED}
