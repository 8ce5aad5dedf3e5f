"""The overview's SQL on each database, under the real clock."""

from datetime import UTC

from orchestrator.actions.mark import mark_run
from orchestrator.model.roles import Role
from orchestrator.model.states import RunState
from orchestrator.queries.overview import columns, failures, timeline
from orchestrator.queries.overview.kept import KeptPeriods
from orchestrator.queries.overview.period import Period
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.store.schema import dag
from tests.support.principals import admin


def test_each_database_gives_it_to_an_admin_and_to_a_team(home):
    home.write(
        "dags/failing.py",
        """
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.python import PythonOperator

        with DAG("failing", start_date=datetime(2024, 1, 1), schedule="@once", is_paused_upon_creation=False):
            PythonOperator(task_id="a", python_callable=lambda: 1 / 0)
        """,
    )
    home.start_scheduler()
    (run,) = home.finished_runs("failing")
    with home.db.write() as tx:
        tx.execute(dag.update().values(team="sales"))
    period = Period.of("1h", None, UTC)
    people = admin(home.db), Principal(home.db, "ann", Role.NONE, {"sales": Role.VIEWER})
    for who in people:
        (group,) = failures.read(who, period).groups
        assert (group.cause, group.tally) == ("ZeroDivisionError: division by zero", [("still failed", 1)])
        assert [each.instance.task_id for each in failures.page(who, group, Slice(5)).rows] == ["a"]
        assert [(each.succeeded, each.failed) for each in columns.read(who, period) if each.failed] == [(0, 1)]
        assert [lane.dag.id for lane in timeline.lanes(who, period, Slice(5)).rows] == ["failing"]

    server = KeptPeriods()

    def kept(who):
        own = server.of(who, period := Period.of("1h", None, UTC))
        return own.failures.read(who, period).recovered, sum(each.succeeded for each in own.columns.read(who, period))

    assert [kept(who) for who in people] == [(0, 0), (0, 0)]
    mark_run(admin(home.db), "failing", run.run_id, RunState.SUCCESS)
    assert [kept(who) for who in people] == [(1, 1), (1, 1)]
