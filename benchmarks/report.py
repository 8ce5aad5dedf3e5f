"""Results as Markdown tables."""

from collections.abc import Iterator
from itertools import zip_longest

from benchmarks.comparisons import COMPARISONS
from benchmarks.engines import ENGINES
from benchmarks.features import FEATURES
from benchmarks.results import Result
from benchmarks.scenario import RATE, Beats, Grows, Row, Scenario, Target, Under

Results = dict[tuple[str, str, int], Result]
Columns = dict[str, Result | None]
"""A scenario's results: by engine for a comparison, and as "small" and "large" for a feature."""

_JUDGEMENT = ["ratio", "target", ""]


def render(results: Results, quick: bool) -> str:
    if not results:
        return "There are no results yet."
    titles = [engine.title for engine in ENGINES.values()]
    compared = [line for each in COMPARISONS for line in _comparison(each, results, quick)]
    alone = [line for each in FEATURES for line in _feature(each, results, quick)]
    failures = [each for each in results.values() if each.error]
    parts = [
        "These are the --quick sizes: they show that the benchmarks run, and nothing about speed." if quick else "",
        _table(["work", "unit", *titles, *_JUDGEMENT], compared),
        _table(["orch alone", "sizes", "unit", "small", "large", *_JUDGEMENT], alone),
        "\n".join(f"- {each.scenario} ({each.size:,}) failed on {each.engine}: {each.error}" for each in failures),
        f"Hardware: {'; '.join(sorted({each.machine for each in results.values()}))}.",
    ]
    return "\n\n".join(filter(None, parts))


def _comparison(scenario: Scenario, results: Results, quick: bool) -> Iterator[list[str]]:
    (size,) = scenario.sizes(quick)
    columns = {engine: results.get((scenario.name, engine, size)) for engine in ENGINES}
    for index, row in enumerate(scenario.rows):
        yield from _lines([row.title.format(size=f"{size:,}")], row, index, columns)


def _feature(scenario: Scenario, results: Results, quick: bool) -> Iterator[list[str]]:
    small, large = scenario.sizes(quick)
    columns = {name: results.get((scenario.name, "orch", size)) for name, size in (("small", small), ("large", large))}
    for index, row in enumerate(scenario.rows):
        yield from _lines([row.title, f"{small:,} and {large:,}"], row, index, columns)


def _lines(heading: list[str], row: Row, index: int, columns: Columns) -> Iterator[list[str]]:
    """One for each target."""
    if not any(columns.values()):
        return
    figures = {name: result.figures[index] for name, result in columns.items() if result and not result.error}
    cells = [_number(figures[name]) if name in figures else "failed" if columns[name] else "" for name in columns]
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
                met = ours < limit
        case Grows(times):
            wanted = f"at most {times:g}×"
            if figures.keys() >= {"small", "large"}:
                ratio = figures["large"] / figures["small"]
                met = ratio <= times
    verdict = "not measured" if met is None else "met" if met else "**missed**"
    return ["" if ratio is None else f"{_number(ratio)}×", wanted, verdict]


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _table(heading: list[str], lines: list[list[str]]) -> str:
    rule = ["---"] * len(heading)
    return "\n".join(f"| {' | '.join(line)} |" for line in [heading, rule, *lines]) if lines else ""
