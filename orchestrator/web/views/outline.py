"""A DAG's shape and its runs' states, in the compact form that static/js/outline.js reads."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from orchestrator.model.plan import Plan
from orchestrator.model.spec import TaskSpec
from orchestrator.model.states import TaskState

_S = TaskState
SEVERITY = (
    *(_S.REMOVED, _S.SKIPPED, _S.SUCCESS, _S.NONE, _S.SCHEDULED, _S.QUEUED, _S.DEFERRED, _S.UP_FOR_RESCHEDULE),
    *(_S.RUNNING, _S.RESTARTING, _S.SHUTDOWN, _S.UP_FOR_RETRY, _S.UPSTREAM_FAILED, _S.FAILED),
)
"""A group, or a mapped task, shows the last of these that it holds."""

TasksByState = Mapping[TaskState, Sequence[str]]


class Outline:
    def __init__(self, plan: Plan, gone: tuple[str, ...], *, with_edges: bool) -> None:
        """`gone` are tasks that some run has and the plan has not."""
        self.positions = {task_id: at for at, task_id in enumerate((*plan.tasks, *gone))}
        self._edge_labels: dict[str, dict[int, str]] = defaultdict(dict)
        for above, below, label in plan.spec.edge_labels:
            self._edge_labels[above][self.positions[below]] = label
        tasks = [_task(task) | (self._edges(task) if with_edges else {}) for task in plan.spec.tasks]
        tasks += [{"id": task_id, "label": task_id, "group": None, "isGone": True} for task_id in gone]
        groups = [
            {
                "id": one.group_id,
                "label": one.label,
                "group": one.parent,
                "isMapped": one.is_mapped,
                "tooltip": one.tooltip,
            }
            for one in plan.spec.groups
        ]
        self.json = compact({"tasks": tasks, "groups": groups, "severity": SEVERITY})

    def cells(self, found: TasksByState) -> str:
        """A character for each task: its state's place in `SEVERITY`, or a dot if the run lacks the task."""
        cells = ["."] * len(self.positions)
        for rank, state in enumerate(SEVERITY):
            character = f"{rank:x}"
            for at in map(self.positions.get, found.get(state, ())):
                if at is not None:
                    cells[at] = character
        return "".join(cells)

    def _edges(self, task: TaskSpec) -> dict[str, Any]:
        kind = f"setup {task.operator}" if task.is_setup else f"teardown {task.operator}" if task.is_teardown else None
        return {
            "operator": kind or task.operator,
            "downstream": [self.positions[task_id] for task_id in task.downstream],
            "edgeLabels": self._edge_labels.get(task.task_id, {}),
        }


outline_of = functools.lru_cache(maxsize=32)(Outline)


def compact(model: Any) -> str:
    return json.dumps(model, separators=(",", ":"))


def _task(task: TaskSpec) -> dict[str, Any]:
    label = task.display_name or task.task_id.removeprefix(f"{task.group}.")
    return {"id": task.task_id, "label": label, "group": task.group, "isMapped": task.expansion is not None}
