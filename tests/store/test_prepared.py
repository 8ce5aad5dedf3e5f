"""A prepared statement stores, returns and raises what SQLAlchemy would."""

from datetime import datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from orchestrator.model.states import TaskState
from orchestrator.store import prepared
from orchestrator.store.database import DatabaseUnavailable
from orchestrator.store.types import Choice, Json, LongText, UtcTime

sample = sa.Table(
    "sample",
    sa.MetaData(),
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", UtcTime),
    sa.Column("state", Choice(TaskState)),
    sa.Column("names", Json(tuple[str, ...])),
    sa.Column("text", LongText),
    sa.Column("flag", sa.Boolean, nullable=False, default=True),
)
INSERT = sa.insert(sample).inline()
SOME = sa.select(sample).where(sample.c.id.in_(sa.bindparam("ids", expanding=True))).order_by(sample.c.id)
VALUES = {
    "at": datetime(2024, 1, 1, 1, tzinfo=timezone(timedelta(hours=2))),
    "state": TaskState.QUEUED,
    "names": ("東京",),
    "text": "a\0b '%s' %(at)s",
}


@pytest.fixture
def tx(module_home):
    with module_home.db.write() as tx:
        sample.drop(tx, checkfirst=True)
        sample.create(tx)
    with module_home.db.read() as tx:
        yield tx


@pytest.mark.parametrize("values", [VALUES, dict.fromkeys(VALUES), {}])
def test_both_ways_store_the_same(tx, values):
    tx.execute(INSERT, {"id": 1, **values})
    assert prepared.write(tx, INSERT, [{"id": 2, **values}, {"id": 3, **values}]) == 2
    assert len({row[1:] for row in tx.exec_driver_sql("select * from sample")}) == 1


@pytest.mark.parametrize("count", [0, 1, 3, prepared.LONGEST_LIST, prepared.LONGEST_LIST + 1])
def test_both_ways_read_the_same(tx, count):
    tx.execute(INSERT, [{"id": pk, **(VALUES if pk % 2 else dict.fromkeys(VALUES))} for pk in range(150)])
    parameters = {"ids": list(range(count))}
    found = [row._asdict() for row in prepared.read(tx, SOME, parameters)]
    assert len(found) == count
    assert found == [row._asdict() for row in tx.execute(SOME, parameters)]


@pytest.mark.parametrize("changes", [[VALUES] * 3, [dict.fromkeys(VALUES)] * 3, [dict.fromkeys(VALUES), VALUES] * 2])
def test_both_ways_update_the_same_and_count_the_rows_that_match(tx, changes, monkeypatch):
    monkeypatch.setattr(prepared, "ROWS_AT_ONCE", 3)
    update = sa.update(sample).where(sample.c.id == sa.bindparam("pk"), sample.c.flag == sa.bindparam("expected"))
    prepared.write(tx, INSERT, [{"id": pk, "flag": pk % 10 != 1, "text": "old"} for pk in range(20)])
    rows = [{"pk": pk, "expected": True, **values} for pk, values in enumerate(changes)]
    tx.execute(update, [row | {"pk": row["pk"] + 10} for row in rows])
    assert prepared.write(tx, update, rows) == len(rows) - 1
    stored = [row[1:] for row in tx.execute(sa.select(sample).order_by(sample.c.id))]
    assert len(stored) == 20 and stored[:10] == stored[10:]


def test_errors_are_of_the_usual_classes_and_repeat_no_value(tx):
    with pytest.raises(sa.exc.IntegrityError) as raised:
        prepared.write(tx, INSERT, [{"id": 1, "text": "hunter2"}] * 2)
    assert "hunter2" not in str(raised.value)


def test_a_full_disk_is_an_outage(sqlite_home):
    with pytest.raises(DatabaseUnavailable, match="full"), sqlite_home.db.write() as tx:
        sample.create(tx)
        tx.exec_driver_sql("pragma max_page_count = 1")
        prepared.write(tx, INSERT, [{"id": 2, "text": "x" * 1_000_000}])


@pytest.mark.parametrize("home", ["postgres"], indirect=True)
def test_a_lost_connection_is_an_outage_and_is_not_used_again(home):
    with pytest.raises(DatabaseUnavailable) as raised, home.db.write() as tx:
        prepared.read(tx, sa.select(sa.func.pg_terminate_backend(sa.func.pg_backend_pid())), {})
    assert raised.value.connection_invalidated
