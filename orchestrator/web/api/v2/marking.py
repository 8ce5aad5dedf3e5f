"""Marking task instances and writing notes on them: one task, a task group, or many at once."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from orchestrator.actions import mark, notes
from orchestrator.actions.selection import Impact, Selection, preview_selection
from orchestrator.errors import NotFound, UserError
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.states import TaskState
from orchestrator.queries import instances
from orchestrator.web.access import EVERY, principal
from orchestrator.web.api.instances import MAPPED, TASK
from orchestrator.web.api.interventions import Reaching
from orchestrator.web.api.routing import Api
from orchestrator.web.api.runs import RUN
from orchestrator.web.api.shapes import Id, MapIndex, Masked, Text
from orchestrator.web.api.v2.bulk import Bulk, BulkAnswer, Resource
from orchestrator.web.api.v2.clearing import affected
from orchestrator.web.api.v2.instances import TaskInstanceCollection

api = Api("Task Instance")
GROUP = f"{RUN}/taskGroupInstances/{{group_id}}"
NOT_DELETED = "A task instance is never deleted apart from its run. Clear it, or mark it skipped."


class InstancePatch(Reaching, kw_only=True):
    new_state: Literal["success", "failed", "skipped"] | UnsetType | None = UNSET
    note: Text | UnsetType | None = UNSET


class NamedInstance(InstancePatch, kw_only=True):
    task_id: Id
    map_index: MapIndex | None = None
    dag_id: Id | None = None
    dag_run_id: Id | None = None


class InstanceBulk(Bulk[NamedInstance], kw_only=True):
    pass


class PatchQuery(Masked, kw_only=True):
    map_index: MapIndex | None = None


@api.route("PATCH", TASK, "user")
@api.route("PATCH", MAPPED, "user", "patch_task_instance_by_map_index")
def patch_task_instance(
    dag_id: str, dag_run_id: str, task_id: str, query: PatchQuery, body: InstancePatch, map_index: int | None = None
) -> TaskInstanceCollection:
    """Without a map index it means all of a mapped task. A running task takes the state once its processes are gone."""
    index = query.map_index if map_index is None else map_index
    return affected(_change(_of_task(dag_id, dag_run_id, task_id, index), query, body))


@api.route("PATCH", f"{TASK}/dry_run", "user")
@api.route("PATCH", f"{MAPPED}/dry_run", "user", "patch_task_instance_dry_run_by_map_index")
def patch_task_instance_dry_run(
    dag_id: str, dag_run_id: str, task_id: str, query: PatchQuery, body: InstancePatch, map_index: int | None = None
) -> TaskInstanceCollection:
    index = query.map_index if map_index is None else map_index
    return affected(_preview(_of_task(dag_id, dag_run_id, task_id, index), query, body))


@api.route("PATCH", GROUP, "user")
def patch_task_group_instances(
    dag_id: str, dag_run_id: str, group_id: str, query: Masked, body: InstancePatch
) -> TaskInstanceCollection:
    return affected(_change(Selection(dag_id=dag_id, run_ids=(dag_run_id,), groups=(group_id,)), query, body))


@api.route("PATCH", f"{GROUP}/dry_run", "user")
def patch_task_group_instances_dry_run(
    dag_id: str, dag_run_id: str, group_id: str, body: InstancePatch
) -> TaskInstanceCollection:
    return affected(_preview(Selection(dag_id=dag_id, run_ids=(dag_run_id,), groups=(group_id,)), Masked(), body))


@api.route("PATCH", f"{RUN}/taskInstances", "user")
def bulk_task_instances(dag_id: str, dag_run_id: str, body: InstanceBulk) -> BulkAnswer:
    """With the DAG or the run `~`, each entity names its own."""
    return _Instances(dag_id, dag_run_id).carry_out(body)


class _Instances(Resource[NamedInstance]):
    noun = "task instance"
    refused: ClassVar = {"create": "Task instances are created only with their run.", "delete": NOT_DELETED}

    def __init__(self, dag_id: str, run_id: str) -> None:
        self._dag_id, self._run_id = dag_id, run_id

    def name_of(self, entity: Any) -> str:
        dag_id, run_id, task_id, index = self._place(entity)
        return f"{dag_id}.{run_id}.{task_id}[{UNMAPPED if index is None else index}]"

    def present(self, entities: Sequence[Any]) -> set[str]:
        return {self.name_of(entity) for entity in entities if _exists(*self._place(entity))}

    def update(self, entity: NamedInstance, mask: Masked) -> None:
        _change(_of_task(*self._place(entity)), mask, entity)

    def _place(self, entity: NamedInstance) -> tuple[str, str, str, int | None]:
        dag_id, run_id = entity.dag_id or self._dag_id, entity.dag_run_id or self._run_id
        if EVERY in (dag_id, run_id):
            raise UserError(f"The task {entity.task_id!r} needs a dag_id and a dag_run_id, since the path has `~`.")
        return dag_id, run_id, entity.task_id, entity.map_index


def _exists(dag_id: str, run_id: str, task_id: str, index: int | None) -> bool:
    try:
        indexes = (UNMAPPED, 0) if index is None else (index,)
        return any(instances.find(principal(), dag_id, run_id, task_id, each) for each in indexes)
    except NotFound:
        return False


def _of_task(dag_id: str, run_id: str, task_id: str, index: int | None) -> Selection:
    return Selection(dag_id=dag_id, run_ids=(run_id,), instances=((task_id, UNMAPPED if index is None else index),))


def _named(selection: Selection) -> Impact:
    found = preview_selection(principal(), selection)
    if not found.chosen:
        raise NotFound("task instance for", str(selection))
    return found


def _preview(selection: Selection, mask: Masked, body: InstancePatch) -> Impact:
    named = _named(selection)
    if state := mask.changes(body).get("new_state"):
        return mark.preview_mark(principal(), replace(selection, **body.reach), TaskState(state))._replace(freed=[])
    return named


def _change(selection: Selection, mask: Masked, body: InstancePatch) -> Impact:
    """The note goes on the instances that are named, and on those that the mark has changed."""
    changes, touched = mask.changes(body), {target.pk: target for target in _named(selection).chosen}
    if state := changes.get("new_state"):
        marked = mark.mark(principal(), replace(selection, **body.reach), TaskState(state))
        touched |= {target.pk: target for target in marked.chosen}
    if changes.get("note") is not None:
        notes.set_instance_notes(principal(), touched.values(), changes["note"])
    return Impact(list(touched.values()), [])
