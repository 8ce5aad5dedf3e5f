"""What tasks have asked of people, and who has answered what."""

from typing import Any

import sqlalchemy as sa

from orchestrator.model.roles import Role
from orchestrator.model.states import TaskState
from orchestrator.queries import instances, matching, task_settings
from orchestrator.queries.instances import Instance, InstanceFilter, run, ti
from orchestrator.queries.paging import Page, Slice, fetch, ordering
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.schema import dag_run, question, task_instance
from orchestrator.store.vendors import Unindexed

asked = question.c
_OWN: dict[str, Any] = {
    "instance": asked.instance_pk,
    **{name: asked[name] for name in ("subject", "body", "asked_at", "answered_at", "answered_by")},
    "is_answered": asked.answered_at.is_not(None),
}
_ORDERS = _OWN | {name: run[name] for name in ("dag_id", "run_id", "run_after")}
_ORDERS |= {"state": Unindexed(ti.state), "label_or_index": instances.LABEL_OR_INDEX}
_ANY = sa.select(question, ti.due_at).select_from(question.join(task_instance).join(dag_run))
_CURRENT = _ANY.where(asked.try_number == ti.try_number, instances.STATE != TaskState.NONE)
_WAITS = (ti.state == TaskState.DEFERRED, ti.reason.is_not(None), asked.answered_at.is_(None))
WAITING = _ANY.where(asked.try_number == ti.try_number, *_WAITS)
_LONGEST_FIRST = (asked.asked_at, asked.instance_pk)


def find(who: Principal, instance: Instance, try_number: int | None = None) -> Row | None:
    """Without a number, it is the question of the latest try, unless the instance has been cleared since."""
    select = _CURRENT if try_number is None else _ANY.where(asked.try_number == try_number)
    return who.first(select.where(asked.instance_pk == instance.id))


def waiting(who: Principal, place: Slice) -> Page[Row]:
    keys = sa.select(ti.id).join(question).where(asked.try_number == ti.try_number, *_WAITS)
    whole = _ANY.add_columns(run.dag_id).where(asked.try_number == ti.try_number)
    return fetch(who, keys, place, _LONGEST_FIRST, whole)


def answerable(who: Principal, place: Slice) -> Page[Row]:
    """Return the waiting questions that this person may answer. They are not counted."""
    wanted = most = place.offset + place.limit + 1
    while True:
        found = waiting(who, Slice(most))
        own = [row for row in found.rows if row.form.is_for(who.name) and who.may(Role.USER, dag_id=row.dag_id)]
        if len(own) >= wanted or not found.has_more:
            return place.of(own)._replace(total=0)
        most *= 8


def answered(who: Principal, place: Slice) -> Page[Row]:
    """The latest answer comes first. Those of earlier tries are among them."""
    select = sa.select(question).where(asked.answered_at.is_not(None))
    return fetch(who, select, place, [asked.answered_at.desc(), asked.instance_pk.desc()])


def page(who: Principal, chosen: InstanceFilter, place: Slice) -> Page[Row]:
    """Each instance has the question that `find` gives."""
    own, others = matching.split(chosen.matches, _OWN)
    of_instances = instances.conditions(who, chosen._replace(matches=others))
    select = _CURRENT.where(*matching.conditions(_OWN, own), *of_instances)
    asking_runs = [run.id.in_(sa.select(ti.run_pk).join(question))]
    return fetch(who, select, place, ordering(place, _ORDERS | task_settings.orders(who, asking_runs, place)))
