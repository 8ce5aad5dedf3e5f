"""Trigger rules. Each depends only on which states occur upstream, never on their order or number."""

from collections.abc import Set
from enum import StrEnum

from orchestrator.model.states import FAILURES, FINISHED, TaskState


class TriggerRule(StrEnum):
    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"
    # Older spellings.
    NONE_FAILED_OR_SKIPPED = NONE_FAILED_MIN_ONE_SUCCESS
    DUMMY = ALWAYS


RUN, SKIP, BLOCK = TaskState.SCHEDULED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED


def judge(rule: TriggerRule, upstream: Set[TaskState]) -> TaskState | None:
    """Return the state that a task moves to, given the states of its upstream instances; None while it must wait.

    An answer is given early only if no later result could change it, so a skip waits for a possible failure.
    """
    upstream = upstream - {TaskState.REMOVED}
    if not upstream or rule is TriggerRule.ALWAYS:
        return RUN
    succeeded, skipped = TaskState.SUCCESS in upstream, TaskState.SKIPPED in upstream
    failed = not FAILURES.isdisjoint(upstream)

    early: TaskState | None = None
    final = RUN
    match rule:
        case TriggerRule.ALL_SUCCESS:
            early, final = BLOCK if failed else None, SKIP if skipped else RUN
        case TriggerRule.ALL_FAILED:
            early = SKIP if succeeded or skipped else None
        case TriggerRule.ALL_SKIPPED:
            early = SKIP if succeeded or failed else None
        case TriggerRule.ALL_DONE_MIN_ONE_SUCCESS:
            early, final = SKIP if skipped else None, RUN if succeeded else BLOCK
        case TriggerRule.ONE_SUCCESS:
            early, final = RUN if succeeded else None, BLOCK if failed else SKIP
        case TriggerRule.ONE_FAILED:
            early, final = RUN if failed else None, SKIP
        case TriggerRule.ONE_DONE:
            early, final = RUN if succeeded or TaskState.FAILED in upstream else None, SKIP
        case TriggerRule.NONE_FAILED:
            early = BLOCK if failed else None
        case TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS:
            early, final = BLOCK if failed else None, RUN if succeeded else SKIP
        case TriggerRule.NONE_SKIPPED:
            early = SKIP if skipped else None
    return early or (final if upstream <= FINISHED else None)
