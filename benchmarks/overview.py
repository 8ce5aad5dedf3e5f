"""The overview, the lineage and the calendar, on the long history and on ten times as much."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from itertools import islice

import sqlalchemy as sa

from benchmarks.dags.seasoned_shapes import YEAR
from benchmarks.engines import Server
from benchmarks.history import LAST_DAY, failed_instance, give_history, writing
from benchmarks.scenario import Figures, Grows, Row, Scenario, Under
from benchmarks.views import SIZES, usual_seconds
from benchmarks.visitor import Visitor
from orchestrator.model.causes import signature

_DAGS_TO_A_LINKED_FILE = 100
_TEAM, _OF_A_MEMBER = "sales", 7
_END = f"{LAST_DAY + timedelta(days=1, hours=9):%FT%H:%M}"
"""It is the morning after the last night of the history."""
_EVENTS = """
    insert into asset_event (name, uri, aliases, extra, source_map_index, created_at)
    select name, uri, '[]', '{}', -1, end_date
    from dag_run cross join dag_asset where dag_run.dag_id = :dag_id and task_id is not null and end_date is not null
    order by end_date"""


def pages() -> Iterator[tuple[str, str]]:
    yield "Overview of a quiet day", "/"
    yield "Overview of a day on which every DAG ran", f"/?until={_END}"
    yield "Overview of a week", f"/?until={_END}&period=7d"
    yield "The failures of one cause", f"/failures/{signature('OSError: disk full').key}?until={_END}"
    yield "Late and missed", "/late"
    yield "Waiting now", "/waiting"
    yield "Lineage", "/lineage"
    yield "Lineage around one asset", "/lineage?node=asset:s3://marts/5"
    yield "Assets, with a year of events", "/assets"
    yield "Calendar, half a year of runs", f"/dags/{YEAR}/calendar?month=2024-12&first=2024-11-01&last=2024-11-30"
    yield "Calendar, half a year of plans", f"/dags/{YEAR}/calendar?month=2100-12"


def pages_of_a_member() -> Iterator[tuple[str, str]]:
    """Their failures of one cause are those of a week, since a day's do not fill a page."""
    for title, path in islice(pages(), _OF_A_MEMBER):
        yield f"{title}, for a member of one team", f"{path}&period=7d" if path.startswith("/failures") else path


def give_team(server: Server) -> None:
    """An eighth of the DAGs become its own. No file is parsed afterwards, so they stay where they are."""
    (folder := server.home.path / _TEAM).mkdir(exist_ok=True)
    server.configure(f"team__{_TEAM}", dags=folder)
    # The smallest history has so few failures that an eighth of it might have none.
    move = sa.text("update dag set team = :team where version_id % 8 = 0 or dag_id = :failing")
    with writing(server) as connection:
        connection.execute(move, {"team": _TEAM, "failing": failed_instance(server.size).dag_id})


def give_links(server: Server) -> None:
    server.home.add_copies("linked", max(1, server.size // _DAGS_TO_A_LINKED_FILE))
    server.parse()
    with writing(server) as connection:
        connection.execute(sa.text(_EVENTS), {"dag_id": YEAR})


def measure(server: Server) -> Figures:
    give_history(server)
    give_links(server)
    give_team(server)
    visitor = Visitor(server)
    seconds = [usual_seconds(partial(visitor.ask, path)) for _, path in pages()]
    visitor.become_member_of(_TEAM)
    seconds += [usual_seconds(partial(visitor.ask, path)) for _, path in pages_of_a_member()]
    return tuple(1000 * each for each in seconds)


_ROWS = tuple(Row(title, "ms", (Under(100), Grows(1.5))) for title, _ in (*pages(), *pages_of_a_member()))
OVERVIEW = Scenario("overview", measure, _ROWS, ("orch",), SIZES, (20, 40))
