"""Whichever index a list is read by, it must be what filtering and sorting every row in Python gives."""

import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from orchestrator.model.roles import Role
from orchestrator.model.states import FINISHED, TaskState
from orchestrator.parsing.refresh import refresh
from orchestrator.queries import instances, long_lists, matching, runs
from orchestrator.queries.instances import InstanceFilter
from orchestrator.queries.matching import Match
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.queries.runs import RunFilter
from orchestrator.store import grants
from orchestrator.store.schema import dag, dag_run, task_instance
from tests.support.principals import admin

QUEUES = {"ours": "aab", "shared": "bbb", "theirs": "acc"}
"""By DAG, the queue of each of its tasks."""
DAGS = f"""
    from airflow import DAG
    from airflow.operators.empty import EmptyOperator

    for dag_id, queues in {QUEUES!r}.items():
        with DAG(dag_id, schedule=None):
            [EmptyOperator(task_id=f"t{{at}}", queue=queue) for at, queue in enumerate(queues)]
"""
STATES = ["success"] * 5 + ["failed", "upstream_failed", "none", "scheduled", "up_for_retry"]
TESTS = ("gte", "gt", "lte", "lt")


def moment(pick):
    """There are few of them, so that rows tie, and fall on a filter's very edge."""
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(
        seconds=10 * pick.randrange(12), microseconds=pick.choice([0, 999_700])
    )


def seconds(start, end):
    return start and end and (end - start).total_seconds()


@pytest.fixture(scope="module")
def history(module_home):
    module_home.write_dag("all", DAGS)
    refresh(db := module_home.db)
    pick, all_runs, all_instances = random.Random(0), [], []

    def times(*names):
        return {name: moment(pick) if pick.random() < 0.8 else None for name in names}

    with db.write() as tx:
        tx.execute(sa.update(dag).values(team=sa.case((dag.c.dag_id == "ours", "sales"), else_="people")))
        grants.replace(tx, "shared", {"sales": Role.VIEWER})
        versions = dict(tx.execute(sa.select(dag.c.dag_id, dag.c.version_id)).all())
        for pk in range(1, 41):
            dag_id, state = pick.choice(list(QUEUES)), pick.choice(["success", "success", "failed", "running"])
            run = {"id": pk, "dag_id": dag_id, "run_id": f"r{pk}", "run_type": "manual", "state": state, "conf": "{}"}
            run |= {name: moment(pick) for name in ("sort_date", "run_after", "queued_at")}
            run |= times("start_date", "end_date", "data_interval_start") | {"version_id": versions[dag_id]}
            tx.execute(sa.insert(dag_run), run)
            all_runs.append(SimpleNamespace(**run, logical_date=run["sort_date"]))
            for at, queue in enumerate(QUEUES[dag_id]):
                row = {"id": len(all_instances) + 1, "run_pk": pk, "task_id": f"t{at}", "state": pick.choice(STATES)}
                row |= {"map_index": pick.choice([-1, -1, -1, 0, 1]), "try_number": pick.randrange(3)}
                row |= times("queued_at", "first_start_date", "start_date", "end_date")
                tx.execute(sa.insert(task_instance), row)
                each, is_over = SimpleNamespace(**vars(all_runs[-1]) | row, queue=queue), row["state"] in FINISHED
                each.duration = seconds(each.first_start_date or each.start_date, each.end_date) if is_over else None
                each.updated_at = each.end_date or each.start_date or (None if is_over else each.queued_at)
                all_instances.append(each)
    return SimpleNamespace(db=db, runs=all_runs, instances=all_instances)


def cases(history, rows, orders, monkeypatch):
    """The limits are lowered, so that these few rows take every way that millions do."""
    pick, member = random.Random(1), Principal(history.db, "ann", Role.NONE, {"sales": Role.VIEWER})
    for _ in range(80 if history.db.is_sqlite else 15):
        monkeypatch.setattr(long_lists, "FEW", pick.choice([0, 0, 10]))
        monkeypatch.setattr(long_lists, "REACH", pick.choice([1, 3, 100]))
        monkeypatch.setattr(long_lists, "SHARE", pick.choice([1, 3, 20]))
        who, dag_ids = pick.choice([admin(history.db), member]), pick.choice([None, None, None, ("ours", "theirs")])
        seen = [
            row for row in rows if row.dag_id in (dag_ids or QUEUES) and (who is not member or row.dag_id != "theirs")
        ]
        first, *then = (pick.choice(["", "-"]) + name for name in pick.sample(orders, pick.choice([1, 1, 2])))
        yield pick, who, dag_ids, seen, Slice(pick.choice([2, 7, 20]), 0, first, True, tuple(then))


def check(read, rows, place, pick):
    last = place.order_by.removesuffix(place.order_by.lstrip("-")) + "id"
    names = [each.lstrip("-") for each in (*place.orders, last)]
    expected = [row.id for row in place._replace(limit=999, then_by=(*place.then_by, last)).of(rows, names).rows]

    def ids(page):
        assert page.total == len(expected), place
        return [row.id for row in page.rows]

    for offset in (0, pick.randrange(len(expected) + 3)):
        assert ids(read(place._replace(offset=offset))) == expected[offset : offset + place.limit], place
    pages = [read((place := place._replace(limit=max(place.limit, len(expected) // 4)))._replace(cursor=""))]
    while after := pages[-1].cursors[1]:
        pages.append(read(place._replace(cursor=after)))
    assert [pk for page in pages for pk in ids(page)] == expected, place
    if pages[1:]:
        at = pick.randrange(1, len(pages))
        assert ids(read(place._replace(cursor=pages[at].cursors[0]))) == ids(pages[at - 1]), place


def test_instances(history, monkeypatch):
    orders = ["id", "state", "map_index", "try_number", "start_date", "end_date", "duration", "updated_at"]
    orders += ["logical_date", "run_after", "data_interval_start"]
    for pick, who, dag_ids, seen, place in cases(history, history.instances, orders, monkeypatch):
        dates = ("start_date", "end_date", "updated_at", "run_after", "logical_date")
        choices = [Match(name, pick.choice(TESTS), moment(pick)) for name in dates]
        choices += [Match("duration", pick.choice(TESTS), pick.choice([0, 10, 20.9997, 50]))] * 2
        choices += [Match("queue", "in", (pick.choice("abc"),)), Match("task_id", "is", "t1")]
        choices += [Match("queue", "in", ("a", "b"))]
        matches, states = (
            pick.sample(choices, pick.choice([0, 1, 1, 2])),
            pick.sample(STATES, pick.choice([0, 0, 1, 2])),
        )
        chosen = InstanceFilter(RunFilter(dag_ids=dag_ids), states=[*map(TaskState, states)], matches=matches)
        rows = [row for row in matching.passing(seen, matches) if row.state in (states or STATES)]
        check(lambda place: instances.page(who, chosen, place), rows, place, pick)  # noqa: B023


def test_runs(history, monkeypatch):
    dates = ["logical_date", "run_after", "start_date", "end_date", "data_interval_start"]
    for pick, who, dag_ids, seen, place in cases(history, history.runs, ["id", "state", "dag_id", *dates], monkeypatch):
        matches = [Match(name, pick.choice(TESTS), moment(pick)) for name in pick.sample(dates, pick.randrange(3))]
        states, since = (
            pick.choice([None, None, ("success",), ("failed", "running")]),
            pick.choice([None, moment(pick)]),
        )
        chosen = RunFilter(dag_ids=dag_ids, states=states, since=since, matches=matches)
        rows = matching.passing(seen, [*matches, *[Match("logical_date", "gte", since)] * bool(since)])
        rows = [row for row in rows if not states or row.state in states]
        check(lambda place: runs.page(who, chosen, place), rows, place, pick)  # noqa: B023
