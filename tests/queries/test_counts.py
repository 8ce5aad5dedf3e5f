"""A count that is kept must always equal one that is made anew."""

import pytest
import sqlalchemy as sa

from orchestrator.actions import delete, mark
from orchestrator.actions.trigger import trigger
from orchestrator.clock import utcnow
from orchestrator.model.protocol import NewRun
from orchestrator.model.roles import Role
from orchestrator.model.states import RunState, TaskState
from orchestrator.parsing.refresh import refresh
from orchestrator.queries import counts, instances, long_lists, runs
from orchestrator.queries.instances import InstanceFilter
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.queries.runs import RunFilter
from orchestrator.store import files, transitions
from orchestrator.store.schema import dag_run, task_instance
from tests.support.principals import admin, mark_instance

DAGS = "from airflow import DAG\nfrom airflow.operators.empty import EmptyOperator\n" + "".join(
    f"with DAG({name!r}, schedule=None): EmptyOperator(task_id='t'), EmptyOperator(task_id='u')\n" for name in "ab"
)


@pytest.fixture
def history(home, monkeypatch):
    """Each DAG has three runs that have succeeded. The list holds one entry for each count of a whole list."""
    home.write_dag("both", DAGS)
    refresh(home.db)
    for dag_id in "ab":
        for run_id in "123":
            trigger(admin(home.db), NewRun(dag_id=dag_id, run_id=run_id))
            mark.mark_run(admin(home.db), dag_id, run_id, RunState.SUCCESS)
    with home.db.write() as tx:
        files.hand_over(tx, "a", "sales")
    whole_counts, count = [], counts.count
    monkeypatch.setattr(long_lists, "FEW", 0)
    monkeypatch.setattr(counts, "count", lambda *given: whole_counts.append(given) or count(*given))
    return home.db, whole_counts


def lengths(db):
    member, place = Principal(db, "ann", Role.NONE, {"sales": Role.VIEWER}), Slice(0, is_counted=True)
    return [
        runs.page(admin(db), RunFilter(), place).total,
        runs.page(admin(db), RunFilter(states=(RunState.SUCCESS,)), place).total,
        instances.page(admin(db), InstanceFilter(states=[TaskState.SUCCESS]), place).total,
        instances.page(member, InstanceFilter(), place).total,
    ]


def test_new_work_is_counted_by_itself_and_a_change_of_the_past_counts_all_again(history):
    db, whole_counts = history
    trigger(admin(db), NewRun(dag_id="a", run_id="open"))
    assert lengths(db) == [7, 6, 12, 8]
    whole_counts.clear()

    trigger(admin(db), NewRun(dag_id="a", run_id="newer"))
    mark_instance(admin(db), "a", "newer", "t", -1, TaskState.FAILED)
    assert lengths(db) == [8, 6, 12, 10]
    with db.write() as tx:  # Like the scheduler, this tells the change log nothing.
        tx.execute(sa.update(task_instance).where(task_instance.c.state == "none").values(state="success"))
        tx.execute(sa.update(dag_run).values(state="success"))
    assert lengths(db) == [8, 8, 15, 10]
    assert not whole_counts

    mark_instance(admin(db), "b", "1", "t", -1, TaskState.SKIPPED)
    assert lengths(db)[2] == 14
    delete.delete(admin(db), "a", "2")
    assert (lengths(db)[0], lengths(db)[2:]) == (7, [12, 8])
    with db.write() as tx:
        files.hand_over(tx, "b", "sales")
    assert lengths(db)[3] == 14


def test_a_task_that_outlives_its_run_is_still_watched(history):
    db, _ = history
    with db.write() as tx:
        tx.execute(sa.update(task_instance).where(task_instance.c.id == 1).values(state="scheduled"))
    assert lengths(db)[2] == 11
    with db.write() as tx:
        tx.execute(sa.update(task_instance).where(task_instance.c.id == 1).values(state="success"))
    assert lengths(db)[2] == 12


@pytest.mark.parametrize("home", ["postgres"], indirect=True)
def test_a_run_that_commits_after_a_later_one_is_counted(history):
    db, _ = history
    with db.write() as slow:
        given = (column for column in dag_run.c if column.name != "id")
        row = slow.execute(sa.select(*given).where(dag_run.c.id == 1)).one()._asdict()
        late = row | {"run_id": "late", "logical_date": utcnow()}
        (pk,) = slow.execute(sa.insert(dag_run), late).inserted_primary_key
        transitions.create(slow, [{"run_pk": pk, "task_id": "t"}])
        trigger(admin(db), NewRun(dag_id="b", run_id="quick"))
        assert lengths(db) == [7, 6, 12, 6]
    assert lengths(db) == [8, 7, 12, 7]
