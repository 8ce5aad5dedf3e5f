"""Seeded histories with retries, reschedules, marks, clears and edits, of which every view must tell the same."""

import html
import json
import random
import re
from collections import Counter, defaultdict
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from orchestrator.model.timing import Phase
from orchestrator.web.app import create_app
from orchestrator.web.views.times import duration
from tests.simulation.snapshot import FINISHED, moment
from tests.simulation.world import World
from tests.support.driver import Driver
from tests.support.web import add_user, bearer

SEEDS = (*range(10), 14)  # The last one removes a task from a run that is compared.
PHASES = {
    **dict.fromkeys(("scheduled", "queued"), "slot"),
    **dict.fromkeys(("running", "shutdown", "restarting"), "running"),
    **dict.fromkeys(("deferred", "up_for_reschedule"), "sleeping"),
    "up_for_retry": "retrying",
}
HEADINGS = ("Waiting for upstream", "Waiting for a slot", "Running", "Retrying", "Sleeping", "Duration")


class Stopwatch:
    """Times each instance from the states that it sees after each commit, with none of orch's arithmetic."""

    def __init__(self):
        self._sums, self._present = defaultdict(Counter), {}
        self.states = defaultdict(set)
        self.restored = set()
        """A cancelled backfill has put back their results, with times that were taken before the last reset."""

    def look(self, instances, now, actor):
        for each in instances.values():
            was, since = self._present.get(each.id, ("none", now))
            self.states[each.id].add(each.state)
            if each.state == was or PHASES.get(each.state, 0) == PHASES.get(was):
                continue
            if each.state == "none" or was == "removed":
                self._sums.pop(each.id, None)
                self.restored.discard(each.id)
            elif actor == "cancellation":
                self.restored.add(each.id)
            elif was in PHASES:
                self._sums[each.id][PHASES[was]] += max(0, (now - since).total_seconds())
            self._present[each.id] = (each.state, now)

    def read(self, pk, now):
        state, since = self._present.get(pk, ("none", now))
        return self._sums[pk] + Counter({PHASES.get(state): max(0, (now - since).total_seconds())})


class WatchedWorld(World):
    """Now and then, and at the end, it stops the clock and compares the views of one run."""

    def __init__(self, db, seed, app, tally):
        super().__init__(db, seed)
        home = SimpleNamespace(db=db, env={"ORCH_HOME": str(db.settings.home)})
        add_user(home, "viewer")
        self._client, self._headers, self._cli = app.test_client(), bearer(home, "viewer"), Driver(home)
        self._own_chance, self._stopwatch, self._tally = random.Random(seed), Stopwatch(), tally
        self._versions = defaultdict(set)
        judge = self.oracle.after_commit

        def after_commit(actor, now, **options):
            judge(actor, now, **options)
            self._stopwatch.look(self.oracle.seen.instances, now, actor)
            for run in self.oracle.seen.runs.values():
                self._versions[run.id].add(run.version_id)

        self.oracle.after_commit = after_commit

    def _do(self, act, actor, *arguments):
        super()._do(act, actor, *arguments)
        if self._own_chance.random() < (0.004 if self._is_calm else 0.03):
            self._compare(1)

    def _calm(self):
        super()._calm()
        self._compare(2)

    def _compare(self, count):
        seen = self.oracle.seen
        eventful = sorted(seen.runs.values(), key=lambda run: sum(each.try_number for each in seen.of_run(run)))[-4:]
        for run in self._own_chance.sample(eventful, min(count, len(eventful))):
            self._compare_run(run)
            self._compare_instances(run)
        self._compare_overview()

    def _get(self, path):
        answer = self._client.get(path, headers=self._headers)
        assert answer.status_code == 200, (path, answer.text[-500:])
        return answer.json or answer.text

    def _compare_overview(self):
        """The server has kept its figures since an earlier request, and the command reads them afresh."""
        page, told = self._get("/"), self._cli.json("status", "--limit", "100")
        tiles = {label: int(count) for count, label in re.findall(r'"card tile.*?<b>(\d+)</b>.*?</i>(.*?)<', page)}
        (ended,) = [row for row in told if row["section"] == "runs"]
        assert ended["summary"].startswith(f"{tiles['Runs succeeded']} succeeded and ")
        details = [row["detail"] for row in told if row["section"] == "failures"]
        assert tiles["Still failed"] == sum(map(int, re.findall(r"(\d+) still failed", " ".join(details))))
        legends = re.findall(r'<p class="bar legend">(.*?)</p>', self._get("/failures"))
        assert [words(each.replace("</span><", ", <")) for each in legends] == [
            each.partition(", in ")[0] for each in details
        ]
        self._tally["overviews with failures"] += bool(details)

    def _compare_run(self, run):
        name = quote(run.run_id)
        (in_cli,) = [row for row in self._cli.json("dags", "list-runs", run.dag_id) if row["run_id"] == run.run_id]
        older, newer = (self._get(f"/api/{v}/dags/{run.dag_id}/dagRuns/{name}") for v in ("v1", "v2"))
        assert in_cli["state"] == older["state"] == newer["state"] == run.state
        assert newer["duration"] == (in_cli["duration"] if run.end_date else None)
        shown = duration(in_cli["duration"])
        assert facts(self._get(f"/dags/{run.dag_id}/runs/{name}")).get("Duration", "") == shown
        columns = attribute(self._get(f"/dags/{run.dag_id}?runs=200"), "data-states")
        (column,) = [each for each in columns if each["address"].endswith(quote(run.run_id, safe=""))]
        assert (column["state"], column["seconds"]) == (run.state, round(in_cli["duration"] or 0, 3))
        self._tally["edited"] += len(self._versions[run.id]) > 1
        self._tally["runs that keep earlier time"] += bool(
            run.end_date and in_cli["duration"] > (moment(run.end_date) - moment(run.start_date)).total_seconds() + 0.1
        )

    def _compare_instances(self, run):
        dag, name = f"/dags/{run.dag_id}", quote(run.run_id)
        in_cli = by_key(self._cli.json("tasks", "states-for-dag-run", run.dag_id, run.run_id))
        older, newer = (
            by_key(self._get(f"/api/{version}{dag}/dagRuns/{name}/taskInstances?limit=100")["task_instances"])
            for version in ("v1", "v2")
        )
        listed, gantt = rows(self._get(f"{dag}/runs/{name}")), rows(self._get(f"{dag}/gantt?run={name}"))
        notes = attribute(self._get(f"{dag}/graph?run={name}"), "data-states")["notes"]
        stored = self.oracle.seen.of_run(run)
        assert len(stored) == len(in_cli) == len(older) == len(newer) == len(listed)
        for instance in stored:
            key = instance.task_id, instance.map_index
            told, label = in_cli[key], instance.task_id + (f"[{key[1]}]" if key[1] >= 0 else "")
            self._check_against_the_stopwatch(instance, told)
            for in_api in (older[key], newer[key]):
                assert in_api["state"] == {"none": None, "shutdown": "running"}.get(instance.state, instance.state)
                assert in_api["try_number"] == told["try_number"] == instance.try_number
                assert in_api["duration"] == (told["duration"] if instance.state in FINISHED else None)
            figures = [duration(told[name] or None) for name in (*(phase.column for phase in Phase), "duration")]
            assert listed[label]["State"] == {"none": "no status"}.get(instance.state, instance.state.replace("_", " "))
            assert listed[label]["Duration"] == figures[-1]
            if instance.try_number or instance.state in ("scheduled", "queued") or label in gantt:
                assert [gantt[label][heading.capitalize()] for heading in (*Phase, "duration")] == figures
            if len(self.oracle.seen.of_run(run, instance.task_id)) == 1:
                assert notes.get(instance.task_id, "") == figures[-1]
            if instance.try_number > 1 or self._own_chance.random() < 0.2:
                page = facts(self._get(f"{dag}/runs/{name}/tasks/{key[0]}?map_index={key[1]}"))
                assert [page.get(heading, "") for heading in HEADINGS] == figures
                self._compare_panel(run, instance, listed[label]["State"], figures)
        self._compare_durations(run, stored, in_cli)

    def _compare_panel(self, run, instance, state, figures):
        view = self._own_chance.choice(["", "/graph"])
        address = f"/dags/{run.dag_id}{view}?run={quote(run.run_id)}&task={instance.task_id}"
        page = self._get(f"{address}&map_index={instance.map_index}&tab=details").partition('id="panel"')[2]
        assert [facts(page).get(heading, "") for heading in HEADINGS] == figures
        assert words(re.search(r'id="task-state">(.*?)</span>', page)[1]) == state
        assert words(re.search(r'(<span id="task-took".*?)</span>', page)[1]) == figures[-1]
        self._tally["panels"] += 1

    def _compare_durations(self, run, stored, in_cli):
        has_run = [each for each in stored if each.state in ("success", "failed") and in_cli[each[2:4]]["duration"]]
        if has_run:
            task_id = max(has_run, key=lambda each: each.try_number).task_id
            longest = max(in_cli[each[2:4]]["duration"] for each in has_run if each.task_id == task_id)
            chart = self._get(f"/dags/{run.dag_id}/durations?runs=200&task={task_id}")
            bar = re.escape(f'/runs/{quote(run.run_id, safe="")}/tasks/{task_id}">')
            assert re.search(rf"{bar}\s*<title>([^,]*),", chart)[1] == duration(longest)

    def _check_against_the_stopwatch(self, instance, told):
        assert (told["state"] or "none") == instance.state
        if instance.first_start_date:
            end = moment(instance.end_date) if instance.state in FINISHED else self._now
            assert told["duration"] == max(0, (end - moment(instance.first_start_date)).total_seconds())
        if instance.id in self._stopwatch.restored:
            return
        timed = self._stopwatch.read(instance.id, self._now)
        for phase in set(PHASES.values()):
            assert told[f"{phase}_seconds"] == pytest.approx(timed[phase], abs=0.001), (phase, instance)
        self._tally.update(phase for phase in Phase if told[phase.column] > 1)
        self._tally.update(["cleared"] * bool(instance.tries_before_clear) + [instance.state])
        self._tally.update(f"was {state}" for state in self._stopwatch.states[instance.id])
        self._tally["marked"] += "marked" in (instance.reason or "")


def words(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def facts(page):
    return {words(term): words(value) for term, value in re.findall(r"(<dt.*?)</dt>\s*<dd>(.*?)</dd>", page, re.DOTALL)}


def rows(page):
    """The cells of a page's table under their headings, by the text of each row's link."""
    headings, found = [words(each) for each in re.findall(r"<th[ >].*?</th>", page, re.DOTALL)], {}
    for row in re.findall(r"<tr.*?</tr>", page, re.DOTALL):
        if link := re.search(r"<a [^>]*data-row.*?</a>", row, re.DOTALL):
            cells = map(words, re.findall(r"<td.*?</td>", row, re.DOTALL))
            found[words(link[0])] = dict(zip(headings, cells, strict=True))
    return found


def attribute(page, name):
    return json.loads(html.unescape(re.search(f'{name}="([^"]*)"', page)[1]))


def by_key(instances):
    return {(each["task_id"], each["map_index"]): each for each in instances}


def test_the_pages_both_apis_and_the_commands_agree(staged_db):
    app, tally = create_app(staged_db), Counter()
    for seed in SEEDS:
        try:
            WatchedWorld(staged_db, seed, app, tally).live()
        except AssertionError as error:
            error.add_note(f"For its trace: python -m tests.simulation {seed}")
            raise
    wanted = (*Phase, "cleared", "marked", "edited", "removed", "runs that keep earlier time", "panels")
    wanted += ("was up_for_retry", "was up_for_reschedule", "was deferred", "overviews with failures")
    assert [kind for kind in wanted if not tally[kind]] == [], "the histories are too dull to prove anything"
