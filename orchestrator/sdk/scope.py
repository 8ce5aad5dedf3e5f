"""The `with` blocks that are open while a DAG file or a task runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.sdk.context import Context
    from orchestrator.sdk.dag import DAG
    from orchestrator.sdk.groups import TaskGroup
    from orchestrator.sdk.setup_teardown import SetupTeardownBlock

dags: list[DAG] = []
groups: list[TaskGroup] = []
setup_blocks: list[SetupTeardownBlock] = []
running_contexts: list[Context] = []
before_success: dict[str, Callable[[], None]] = {}
"""A try calls these once its task has returned."""
after_try: dict[str, Callable[[], None]] = {}
"""A reused process calls these between two tries."""
_collections: list[list[DAG]] = []

wanted: tuple[str | None, str | None] = (None, None)
"""While a try imports its file for itself, these are the ids of its DAG and its task."""
is_reused = False
"""This is true in a process that may run further tries with the same DAG objects."""
is_warmup = False
"""This is true while a keeper warms up with a mock try, which no plugin or policy may see."""


def current_dag() -> DAG | None:
    return dags[-1] if dags else None


def current_group(dag: DAG | None = None) -> TaskGroup | None:
    """Return the innermost open group of `dag`, or else its root group."""
    dag = dag or current_dag()
    if groups and (dag is None or groups[-1].dag is dag):
        return groups[-1]
    return dag.task_group if dag else None


def register(dag: DAG) -> None:
    """Make `dag` one of the DAGs of the file that is being loaded, although no global may name it."""
    if _collections:
        _collections[-1].append(dag)


@contextmanager
def fresh() -> Iterator[list[DAG]]:
    """Run a file with no block open, and collect the DAGs that it registers."""
    outer = dags[:], groups[:], setup_blocks[:]
    dags[:], groups[:], setup_blocks[:] = [], [], []
    _collections.append([])
    try:
        yield _collections[-1]
    finally:
        _collections.pop()
        dags[:], groups[:], setup_blocks[:] = outer
