import itertools

import pytest

from orchestrator.model.rules import TriggerRule, judge
from orchestrator.model.states import MOVES, TaskState

ENDS = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED)


@pytest.mark.parametrize("rule", TriggerRule)
def test_no_order_of_finishing_changes_the_answer(rule):
    for ends in itertools.product(ENDS, repeat=3):
        final = judge(rule, set(ends))
        assert final is not None
        for done in range(3):
            assert judge(rule, {*ends[:done], TaskState.NONE}) in (None, final), (ends, done)


def test_a_failure_beats_a_skip_that_came_first():
    assert judge(TriggerRule.ALL_SUCCESS, {TaskState.SKIPPED, TaskState.NONE}) is None
    assert judge(TriggerRule.ALL_SUCCESS, {TaskState.SKIPPED, TaskState.FAILED}) is TaskState.UPSTREAM_FAILED


def test_every_state_has_its_moves_and_can_be_reached():
    assert set(MOVES) == set(TaskState) == set().union(*MOVES.values())
    assert len(TaskState) == 14
