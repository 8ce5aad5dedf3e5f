"""A connection of one with roles in some teams finds only their rows, whatever select is sent over it."""

import pytest
import sqlalchemy as sa

from orchestrator.actions import trigger
from orchestrator.errors import NotAllowed, NotFound
from orchestrator.model.protocol import NewRun
from orchestrator.model.roles import Role
from orchestrator.parsing.refresh import refresh
from orchestrator.queries.principal import Principal
from orchestrator.store import grants
from orchestrator.store.schema import dag, dag_run, metadata, source, task_instance, web_user
from tests.support.principals import admin

pytestmark = pytest.mark.smoke

DAG = """
    from airflow import DAG
    from airflow.operators.empty import EmptyOperator

    with DAG("{0}", schedule=None):
        EmptyOperator(task_id="of_{0}")
"""
TEAMS = {"orders": "sales", "payroll": "people", "hiring": "people", "nobodys": ""}


@pytest.fixture(scope="module")
def db(module_home):
    for dag_id in TEAMS:
        module_home.write_dag(dag_id, DAG.format(dag_id))
    refresh(db := module_home.db)
    for dag_id, team in TEAMS.items():
        trigger.trigger(admin(db), NewRun(dag_id=dag_id, run_id="r"))
        with db.write() as tx:
            tx.execute(sa.update(dag).where(dag.c.dag_id == dag_id).values(team=team))
    with db.write() as tx:
        grants.replace(tx, "hiring", {"sales": Role.USER})
    return db


def in_sales(db, role=Role.OPERATOR, everywhere=Role.NONE):
    return Principal(db, "ann", everywhere, {"sales": role})


def test_a_select_that_narrows_nothing_finds_only_their_rows(db):
    who, other = in_sales(db), dag_run.alias()
    assert sorted(who.column(sa.select(dag.c.dag_id))) == ["hiring", "orders"]
    assert who.column(sa.select(sa.func.count()).select_from(dag_run)) == [2]
    assert sorted(who.column(sa.select(other.c.dag_id))) == ["hiring", "orders"]
    assert len(who.column(sa.union_all(sa.select(dag.c.dag_id), sa.select(dag_run.c.dag_id)))) == 4
    assert not who.column(sa.select(sa.exists().where(dag_run.c.dag_id == "payroll")))[0]
    assert sum("of_payroll" in text for text in who.column(sa.select(source.c.text))) == 0
    assert len(admin(db).column(sa.select(dag.c.dag_id))) == 4


def test_no_table_shows_a_row_of_another_team(db):
    who, read = in_sales(db, Role.ADMIN), set()
    for table in metadata.tables.values():
        try:
            assert "payroll" not in repr(who.rows(sa.select(table)))
        except NotAllowed:
            continue
        read.add(table)
    assert {task_instance, source} <= read and web_user not in read


def test_what_cannot_be_narrowed_is_refused(db):
    who = in_sales(db)
    for statement in (sa.text("select dag_id from dag"), sa.delete(dag_run), sa.select(web_user)):
        with pytest.raises(NotAllowed, match="a role in all teams"):
            who.rows(statement)
    with pytest.raises(NotAllowed, match="operator in all teams, and ann has the role operator in sales"):
        who.write()


def test_a_role_on_a_dag_comes_from_its_team_or_its_grants(db):
    who = in_sales(db)
    who.require(Role.OPERATOR, dag_id="orders")
    who.require(Role.USER, dag_id="hiring")
    with pytest.raises(NotAllowed, match="operator on hiring, and ann has the role user there"):
        who.require(Role.OPERATOR, dag_id="hiring")
    assert not in_sales(db, Role.VIEWER).may(Role.USER, dag_id="hiring")
    for hidden in ("payroll", "nobodys", "payrol"):
        with pytest.raises(NotFound, match=f"^There is no DAG '{hidden}'.$"):
            who.require(Role.VIEWER, dag_id=hidden)


def test_a_viewer_in_all_teams_sees_all_and_acts_in_their_own(db):
    who = in_sales(db, everywhere=Role.VIEWER)
    assert len(who.column(sa.select(dag_run.c.id))) == 4
    assert [dag_id for dag_id in TEAMS if who.may(Role.USER, dag_id=dag_id)] == ["orders", "hiring"]
    with pytest.raises(NotAllowed, match="user on payroll"):
        who.write(Role.USER, dag_id="payroll")


def test_without_teams_a_select_is_sent_as_it_was_written(db):
    with Principal(db, "ann", Role.VIEWER).read() as tx:
        assert tx.execute(sa.select(dag.c.dag_id)).context.statement.split() == ["SELECT", "dag.dag_id", "FROM", "dag"]
