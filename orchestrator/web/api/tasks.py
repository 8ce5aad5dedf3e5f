"""The tasks of a DAG's current version."""

from datetime import datetime

from msgspec import Struct

from orchestrator.errors import NotFound
from orchestrator.model.plan import Plan
from orchestrator.model.spec import DagDates, TaskSpec
from orchestrator.store import dags
from orchestrator.store.api.paging import Page, sort_and_cut
from orchestrator.web.access import current_db
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Id, Listing, Shown, TimeDelta

api = Api("DAG")
_ORDERS = ("task_id", "owner", "start_date", "end_date", "pool", "queue", "priority_weight", "retries", "trigger_rule")


class ClassReference(Struct):
    class_name: str


class Task(Shown, kw_only=True):
    task_id: str
    task_display_name: str
    class_ref: ClassReference
    operator_name: str
    owner: str
    start_date: datetime | None
    end_date: datetime | None
    trigger_rule: str
    depends_on_past: bool
    wait_for_downstream: bool
    is_mapped: bool
    retries: float
    retry_delay: TimeDelta | None
    retry_exponential_backoff: bool
    execution_timeout: TimeDelta | None
    queue: str
    executor: str | None
    pool: str
    pool_slots: float
    priority_weight: float
    weight_rule: str
    ui_color: str
    downstream_task_ids: tuple[str, ...]
    doc_md: str | None


class TaskCollection(Listing, kw_only=True):
    tasks: list[Task]


class TaskQuery(Given, kw_only=True):
    order_by: Id | None = None


@api.route("GET", "/dags/{dag_id}/tasks", "viewer")
def get_tasks(dag_id: str, query: TaskQuery) -> TaskCollection:
    """All of them, as Airflow's clients do not ask for a second page."""
    plan, dates = _plan(dag_id)
    tasks = [_task(task, dates) for task in plan.spec.tasks]
    in_order = sort_and_cut(tasks, Page(len(tasks), 0, query.order_by), _ORDERS)
    return TaskCollection(tasks=list(in_order), total_entries=len(tasks))


@api.route("GET", "/dags/{dag_id}/tasks/{task_id}", "viewer")
def get_task(dag_id: str, task_id: str) -> Task:
    plan, dates = _plan(dag_id)
    if task_id not in plan.tasks:
        raise NotFound(f"task of {dag_id} called", task_id, plan.tasks)
    return _task(plan.tasks[task_id], dates)


def _plan(dag_id: str) -> tuple[Plan, DagDates]:
    with current_db().read() as tx:
        dag = dags.get(tx, dag_id)
        return dags.plan(tx, dag.version_id), dag.dates


def _task(task: TaskSpec, dates: DagDates) -> Task:
    start, end = dates.task_windows.get(task.task_id, (None, None))
    return Task(
        task_id=task.task_id,
        task_display_name=task.display_name or task.task_id,
        class_ref=ClassReference(task.operator),
        operator_name=task.operator,
        owner=task.owner,
        start_date=start or dates.start,
        end_date=end or dates.end,
        trigger_rule=task.trigger_rule,
        depends_on_past=task.depends_on_past,
        wait_for_downstream=task.wait_for_downstream,
        is_mapped=task.expansion is not None,
        retries=task.retries,
        retry_delay=TimeDelta.of(task.retry_delay),
        retry_exponential_backoff=bool(task.retry_backoff),
        execution_timeout=TimeDelta.of(task.execution_timeout),
        queue=task.queue,
        executor=task.executor,
        pool=task.pool,
        pool_slots=task.pool_slots,
        priority_weight=task.priority_weight,
        weight_rule=task.weight_rule,
        ui_color=task.color or "#fff",
        downstream_task_ids=task.downstream,
        doc_md=task.docs.get("doc_md"),
    )
