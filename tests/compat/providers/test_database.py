"""DAG code that reads Airflow's tables."""

import pytest

HISTORY = """
from datetime import datetime
from airflow import DAG
from airflow.operators.python import PythonOperator
from airflow.operators.empty import EmptyOperator

def count(ds):
    assert ds != "2024-03-02"
    return {"day": ds}

dates = {"start_date": datetime(2024, 3, 1), "end_date": datetime(2024, 3, 3)}
with DAG("sales", schedule="@daily", **dates, tags=["shop", "50%"], default_args={"owner": "ada"}):
    first = PythonOperator(task_id="count", python_callable=count, queue="default", pool_slots=2)
    first >> EmptyOperator(task_id="end", owner="bob", retries=3)

target = DAG("target", schedule=None)
"""

READER = """
from datetime import datetime, timezone
from airflow import DAG, settings
from airflow.api.common.trigger_dag import trigger_dag
from airflow.decorators import task
from airflow.models import Connection, DagRun, TaskInstance as TI, Variable, XCom
from airflow.utils.session import NEW_SESSION, create_session, provide_session
from airflow.utils.state import State
from probe import note

SECOND = datetime(2024, 3, 2, tzinfo=timezone.utc)

@provide_session
def latest(dag_id, session=NEW_SESSION):
    return session.query(DagRun).filter_by(dag_id=dag_id).order_by(DagRun.execution_date.desc()).first()

with DAG("reader", schedule=None):
    @task
    def unrelated():
        import sys
        note("light", "sqlalchemy" not in sys.modules)

    @task
    def read(dag_run=None):
        from airflow.jobs.base_job import BaseJob
        from airflow.models import DagModel, DagTag, ImportError, Log, Pool, RenderedTaskInstanceFields, TaskFail
        from sqlalchemy import func, select, text

        session, sales = settings.Session(), DagRun.dag_id == "sales"
        run = latest("sales")
        note("latest", [run.execution_date.isoformat(), run.state, run.conf, run.external_trigger])
        note("methods", [ti.task_id for ti in run.get_task_instances()] + [isinstance(dag_run, DagRun)])
        note("max", session.query(func.max(DagRun.execution_date)).filter(sales, DagRun.state == State.FAILED).scalar())
        note("count", session.query(DagRun).filter(sales, DagRun.execution_date >= SECOND).count())
        failed = session.scalars(select(TI).where(TI.dag_id == "sales", TI.state.in_(State.failed_states))).all()
        note("failed", sorted([t.task_id, t.try_number, t.max_tries, t.operator, t.pool, t.pool_slots] for t in failed))
        note("related", [failed[0].dag_run.state, "/sales/" in failed[0].log_url])
        joined = session.query(TI).join(DagRun).filter(sales, TI.operator == "PythonOperator", TI.duration > 0)
        note("joined", joined.count())
        xcom = session.query(XCom).filter(XCom.dag_id == "sales", XCom.execution_date < SECOND).one()
        earlier = XCom.get_many(run_id=run.run_id, dag_ids="sales", include_prior_dates=True)
        note("xcom", [xcom.value, [each.value["day"] for each in earlier]])
        with create_session() as other:
            shop = other.query(Connection).filter(Connection.conn_id.like("sh%")).one()
            note("connection", [shop.password, shop.extra_dejson, shop.get_uri()])
            print("leaked", shop.password)
            note("variable", other.query(Variable).filter(Variable.key == "colour").one().val)
        model = DagModel.get_dagmodel("sales")
        tags = sorted(tag.name for tag in model.tags)
        note("dag", [model.is_paused, model.fileloc.endswith("/dags/history.py"), model.owners, tags])
        note("tagged", [row.dag_id for row in session.query(DagModel).join(DagTag).filter(DagTag.name == "50%")])
        note("errors", [(e.filename[-9:], e.stacktrace.split()[-1]) for e in session.query(ImportError)])
        note("others", [
            session.query(TaskFail).one().execution_date, Pool.get_pool("default_pool").slots,
            session.query(BaseJob).one().job_type, session.query(Log).filter(Log.dag_id == "reader").count(),
            session.query(RenderedTaskInstanceFields).filter_by(dag_id="sales", task_id="count").count(),
        ])
        raw = "with mine as (select * from task_instance where dag_id = :d) select count(*) from mine, dag_run r "
        raw += "where r.run_id = mine.run_id and r.dag_id = :d and r.execution_date = mine.execution_date"
        note("raw", session.execute(text(raw), {"d": "sales"}).scalar())
        note("awkward", [session.execute(text(sql)).scalar() for sql in (
            "select count(*) from /* all */ dag_run where dag_id = 'sales' and not external_trigger",
            "with/**/one as (select 1) select max(pool_slots) from one, -- from sla_miss\\n task_instance",
            "select 'dag_tag, sla_miss' as job",
        )])
        trigger_dag("target", run_id="asked", conf={"n": 1})

    @task
    def write():
        from airflow.models import Log, SlaMiss
        from sqlalchemy import text

        def change(session):
            session.query(DagRun).first().run_id = "other"

        for attempt in (
            change,
            lambda session: session.query(XCom).update({"key": "other"}),
            lambda session: session.query(TI).update({TI.pool: "other"}),
            lambda session: session.add(Log(event="new")),
            lambda session: session.execute(text("/* tidy */ INSERT INTO dag_run (id) VALUES (1)")),
            lambda session: session.query(SlaMiss).all(),
            lambda session: session.query(Variable).filter(Variable.val == "teal").all(),
            lambda session: session.execute(text("with one as (select 1) update pool set slots = 0")),
        ):
            try:
                with create_session() as session:
                    attempt(session)
            except Exception as error:
                note("refused", str(error))

    unrelated(), read(), write()
"""


@pytest.mark.timeout(400)
def test_queries_give_airflows_answers_and_other_writes_are_refused(home):
    for name, source in {"history": HISTORY, "reader": READER, "broken": "import airflow, dag_absent"}.items():
        home.write_dag(name, source)
    home.orch("connections", "add", "shop", "--conn-uri", "postgres://ada:hunter22@db/shop?sslmode=require")
    home.orch("variables", "set", "colour", "teal")
    home.start_scheduler()
    home.finished_runs("sales", 3)
    home.wait_for(lambda: home.orch("dags", "trigger", "reader", check=False).returncode == 0)
    home.finished_runs("reader")
    assert set(home.states("reader").values()) == {"success"}, home.log("reader", "read")

    expected = {
        "light": True,
        "latest": ["2024-03-03T00:00:00+00:00", "success", {}, False],
        "methods": ["count", "end", True],
        "max": "2024-03-02 00:00:00+00:00",
        "count": 2,
        "failed": [
            ["count", 1, 0, "PythonOperator", "default_pool", 2],
            ["end", 0, 3, "EmptyOperator", "default_pool", 1],
        ],
        "related": ["failed", True],
        "joined": 3,
        "xcom": [{"day": "2024-03-01"}, ["2024-03-03", "2024-03-01"]],
        "connection": ["hunter22", {"sslmode": "require"}, "postgres://ada:hunter22@db/shop?sslmode=require"],
        "variable": "teal",
        "dag": [False, True, "ada, bob", ["50%", "shop"]],
        "tagged": ["sales"],
        "errors": [["broken.py", "'dag_absent'"]],
        "others": ["2024-03-02 00:00:00+00:00", 128, "SchedulerJob", 1, 3],
        "raw": 6,
        "awkward": [3, 2, "dag_tag, sla_miss"],
    }
    assert {key: home.notes(key)[0] for key in expected} == expected
    assert "leaked ***" in home.log("reader", "read")
    assert [(run.run_id, run.conf.replace(" ", "")) for run in home.runs("target")] == [("asked", '{"n":1}')]

    *ours, by_the_database = home.notes("refused")
    advice = ["dag_run.run_id", "xcom_push", "task_instance.pool", "a row to the table log", "on the table dag_run"]
    advice += ["sla_miss_callback", "filter them in Python"]
    assert [part for part, message in zip(advice, ours, strict=True) if part not in message] == []
    assert any(word in by_the_database.lower() for word in ("readonly", "read-only", "syntax"))
    assert [run.state for run in home.runs("sales")] == ["success", "failed", "success"]


def test_a_teams_rows_are_not_taken_for_shared_ones(home):
    home.configure("team.sales.dags", "sales")
    home.write("sales/etl.py", "from airflow import DAG\ndag = DAG('theirs', schedule=None)")
    home.write_dag("etl", "from airflow import DAG\ndag = DAG('ours', schedule=None)")
    home.cli("dags", "reserialize")
    home.cli("variables", "set", "region", "shared")
    home.cli("variables", "set", "region", "own", "--team", "sales")
    script = """
        from airflow import settings
        from airflow.models import DagModel, Variable
        from probe import note

        note("variables", [tuple(row) for row in settings.Session().query(Variable.key, Variable.val)])
        note("dags", sorted(map(tuple, settings.Session().query(DagModel.dag_id, DagModel.fileloc))))
    """
    home.orch("python", home.write("script.py", script))
    assert home.notes("variables") == [[["region", "shared"]]]
    assert home.notes("dags") == [[["ours", f"{home.dags}/etl.py"], ["theirs", f"{home.path}/sales/etl.py"]]]
