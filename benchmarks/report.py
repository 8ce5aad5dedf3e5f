"""Results as Markdown tables."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from benchmarks.comparisons import CARRIERS, COMPARISONS
from benchmarks.engines import ENGINES
from benchmarks.features import FEATURES
from benchmarks.one_task import ONE_TASK
from benchmarks.overview import OVERVIEW
from benchmarks.results import Result
from benchmarks.scenario import RATE, Beats, Grows, Row, Scenario, Target, Under
from benchmarks.tabs import IN_BROWSER
from benchmarks.views import VIEWS

Results = dict[tuple[str, str, int], Result]
Columns = dict[str, Result | None]
"""A scenario's results: by engine for a comparison, and as "small" and "large" for a feature."""

_MISSED = "**missed**"
_JUDGEMENT = ["ratio", "target", ""]
_OF_VIEWS = ["page, call or command", "unit", "orch", "Airflow 2.11", "orch, ten times the size", "faster", "grows"]


def render(results: Results, quick: bool) -> str:
    if not results:
        return "There are no results yet."
    peers = [name for name in ENGINES if name != "orch-https"]
    titles = [ENGINES[name].title for name in peers]
    of_workers = [each for each in COMPARISONS if each.engines == CARRIERS]
    carried = [line for each in of_workers for line in _comparison(each, results, quick, CARRIERS)]
    others = [each for each in COMPARISONS if each not in of_workers]
    compared = [line for each in others for line in _comparison(each, results, quick, peers)]
    alone = [line for each in (OVERVIEW, ONE_TASK, *FEATURES) for line in _feature(each, results, quick)]
    failures = [each for each in results.values() if each.error]
    parts = [
        "These are the --quick sizes: they show that the benchmarks run, and nothing about speed." if quick else "",
        _table(["work", "unit", *titles, *_JUDGEMENT], compared),
        _table(["a Celery worker", "unit", "on the database", "on HTTPS", *_JUDGEMENT], carried),
        _table(_OF_VIEWS, list(_views(results, quick))),
        _table(
            ["95th percentile", "unit", "orch", *_JUDGEMENT], list(_comparison(IN_BROWSER, results, quick, ["orch"]))
        ),
        _table(["orch alone", "sizes", "unit", "small", "large", *_JUDGEMENT], alone),
        "\n".join(f"- {each.scenario} ({each.size:,}) failed on {each.engine}: {each.error}" for each in failures),
        f"Hardware: {'; '.join(sorted({each.machine for each in results.values()}))}.",
    ]
    return "\n\n".join(filter(None, parts))


def _comparison(scenario: Scenario, results: Results, quick: bool, engines: Iterable[str]) -> Iterator[list[str]]:
    (size,) = scenario.sizes(quick)
    columns = {engine: results.get((scenario.name, engine, size)) for engine in engines}
    for index, row in enumerate(scenario.rows):
        yield from _lines([row.title.format(size=f"{size:,}")], row, index, columns)


def _feature(scenario: Scenario, results: Results, quick: bool) -> Iterator[list[str]]:
    small, large = scenario.sizes(quick)
    columns = {name: results.get((scenario.name, "orch", size)) for name, size in (("small", small), ("large", large))}
    for index, row in enumerate(scenario.rows):
        yield from _lines([row.title, f"{small:,} and {large:,}"], row, index, columns)


def _views(results: Results, quick: bool) -> Iterator[list[str]]:
    """One line for both targets, which names only a miss."""
    small, large = VIEWS.sizes(quick)
    keys = {"orch": ("orch", small), "airflow2": ("airflow2", small), "large": ("orch", large)}
    columns = {name: results.get((VIEWS.name, *key)) for name, key in keys.items()}
    for index, row in enumerate(VIEWS.rows if any(columns.values()) else ()):
        figures, cells = _cells(index, columns)
        figures |= {"small": figures["orch"]} if "orch" in figures else {}
        judged = [judge(target, row.unit, figures) for target in row.targets]
        ratios = [f"{ratio}, {verdict}" if verdict == _MISSED else ratio for ratio, _, verdict in judged]
        yield [row.title, row.unit, *cells, *["", *ratios][-2:]]


def _cells(index: int, columns: Columns) -> tuple[dict[str, float], list[str]]:
    given = {name: result.figures[index] for name, result in columns.items() if result and not result.error}
    figures = {name: figure for name, figure in given.items() if figure is not None}
    failed = {name for name, result in columns.items() if result and result.error}
    return figures, [_number(figures[name]) if name in figures else "failed" * (name in failed) for name in columns]


def _lines(heading: list[str], row: Row, index: int, columns: Columns) -> Iterator[list[str]]:
    """One for each target."""
    if not any(columns.values()):
        return
    figures, cells = _cells(index, columns)
    first = [*heading, row.unit, *cells]
    for start, target in zip_longest([first], row.targets):
        yield (start or [""] * len(first)) + (judge(target, row.unit, figures) if target else ["", "", ""])


def judge(target: Target, unit: str, figures: dict[str, float]) -> list[str]:
    """The ratio, the target in words, and whether it was met."""
    ratio = met = None
    match target:
        case Beats(times, label, rivals, engine):
            wanted = f"{times:.2g}× {label}" if times < 1 else f"{times:g}× {label}"
            ours, theirs = figures.get(engine), [figures[rival] for rival in rivals if rival in figures]
            if ours and theirs:
                ratio = ours / max(theirs) if unit == RATE else min(theirs) / ours
                met = ratio >= times
        case Under(limit):
            wanted = f"under {limit:g}"
            if (ours := figures.get("orch", figures.get("large"))) is not None:
                met = round(ours, 9) < limit  # A sum of clock ticks may fall a hair short of the limit that it equals.
        case Grows(times):
            wanted = f"at most {times:g}×"
            if figures.keys() >= {"small", "large"}:
                ratio = figures["large"] / figures["small"]
                met = ratio <= times
    verdict = "not measured" if met is None else "met" if met else _MISSED
    return ["" if ratio is None else f"{_number(ratio)}×", wanted, verdict]


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 or not value else 1 if value >= 10 else 2}f}"


def _table(heading: list[str], lines: list[list[str]]) -> str:
    rule = ["---"] * len(heading)
    return "\n".join(f"| {' | '.join(line)} |" for line in [heading, rule, *lines]) if lines else ""
