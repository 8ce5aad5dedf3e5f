"""Tasks that an edit has taken from a run before they had finished.

A deploy is seldom atomic, and a DAG that is built from other files may lack tasks for some seconds. So the run gives
them time to return, and says so if it ends without them.
"""

import math
import textwrap
from datetime import datetime

from msgspec.structs import replace

from orchestrator.model.graph import UNMAPPED, RunGraph
from orchestrator.model.plan import Plan
from orchestrator.model.spec import Value
from orchestrator.model.states import FINISHED, TaskState

_ENDED_WITHOUT = "It ended without unfinished tasks that an edit took from its DAG:"


class Loss(Value, frozen=True, kw_only=True):
    tasks: dict[str, int]
    """Each has the number of items that it had if it maps over a list in the file, and else 1."""
    followers: tuple[str, ...]
    """These are the tasks that came after them. They wait too, since they would otherwise run out of order."""
    until: datetime


def after_edit(loss: Loss | None, before: Plan, graph: RunGraph, until: datetime, now: datetime) -> Loss | None:
    """Return what a run has lost in all, as its graph is about to adopt the plan that replaces `before`."""
    plan = graph.plan
    if loss:
        loss = replace(loss, tasks={name: had for name, had in loss.tasks.items() if _size(plan, name) < had})
    sizes = {name: before.fixed_lengths.get(name, 1) for name in before.tasks}
    lost = {
        name: had
        for name, had in sizes.items()
        if (left := _size(plan, name)) < had
        and any(
            each.state not in FINISHED and (index == UNMAPPED or index >= left)
            for index, each in graph.instances.get(name, {}).items()
        )
    }
    if not lost:
        return loss
    earlier = loss.followers if loss and loss.until > now else ()
    followers = plan.tasks.keys() & {*earlier, *lost, *before.descendants(lost)}
    return Loss(tasks=lost | (loss.tasks if loss else {}), followers=tuple(sorted(followers)), until=until)


def missing(loss: Loss | None, graph: RunGraph) -> list[str]:
    """Return the lost tasks, but for those whose tries were under way and have run to their end."""

    def has_ended(name: str) -> bool:
        left = _size(graph.plan, name)
        is_gone = name not in graph.plan.tasks
        states = {each.state for index, each in graph.instances.get(name, {}).items() if is_gone or index >= left}
        return bool(states) and states <= FINISHED - {TaskState.REMOVED}

    return [name for name in loss.tasks if not has_ended(name)] if loss else []


def hold(loss: Loss | None, graph: RunGraph, now: datetime) -> None:
    """Keep the run open and the followers back for as long as lost tasks may return, and no longer."""
    graph.hold_back(frozenset(loss.followers) if loss and now < loss.until and missing(loss, graph) else None)


def ended_without(task_ids: list[str]) -> str:
    return f"{_ENDED_WITHOUT} {textwrap.shorten(', '.join(task_ids), 1000, placeholder=' and more')}."


def in_note(note: str | None, task_ids: list[str]) -> str | None:
    """Return a run's note, whose last paragraph now says what the run has ended without, if anything."""
    kept = [part for part in (note or "").split("\n\n") if part and not part.startswith(_ENDED_WITHOUT)]
    return "\n\n".join([*kept, ended_without(task_ids)] if task_ids else kept) or None


def _size(plan: Plan, task_id: str) -> float:
    return plan.fixed_lengths.get(task_id, math.inf) if task_id in plan.tasks else 0
