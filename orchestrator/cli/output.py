"""Rows on stdout, for people or for programs, a batch at a time. Everything else goes to stderr."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, tzinfo
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click

from orchestrator.cli.dates import default_zone
from orchestrator.errors import UserError

Row = Mapping[str, Any]
BATCH = 1000
MOST_SHOWN = 40
_WIDEST_PADDING = 80
_STATE_COLOURS = {
    "success": "green",
    "running": "cyan",
    "failed": "red",
    "upstream_failed": "red",
    "up_for_retry": "yellow",
    "skipped": "magenta",
}

output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml", "plain"], case_sensitive=False),
    default="table",
    help="The format; table by default.",
)


def notice(text: str) -> None:
    click.echo(text, err=True)


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}.") from None


def print_rows(rows: Iterable[Row], output: str, *, empty: str = "Nothing found.", brief: Sequence[str] = ()) -> None:
    """`brief` names the columns of the table, where all would be too wide; the other formats have them all."""
    batches = _batches(iter(rows))
    if output == "json":
        pieces = _json(batches)
    elif output == "yaml":
        pieces = _yaml(batches)
    else:
        pieces = _columns(batches, brief if output == "table" else (), for_people=output == "table")
    is_empty = True
    for piece in pieces:
        sys.stdout.write(piece)
        is_empty = False
    if is_empty:
        notice(empty)


def print_record(row: Row, output: str) -> None:
    """Print one row with many fields, which a table shows one to a line."""
    if output == "table":
        print_rows(({"property": name, "value": value} for name, value in row.items()), output)
    else:
        print_rows([row], output)


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while batch := list(islice(rows, BATCH)):
        yield batch


def _simple(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    return dict(value) if isinstance(value, Mapping) else str(value)


_encode = json.JSONEncoder(default=_simple).encode


def _json(batches: Iterator[list[Row]]) -> Iterator[str]:
    opening = "[\n"
    for batch in batches:
        yield opening + ",\n".join(map(_encode, batch))
        opening = ",\n"
    yield "[]\n" if opening == "[\n" else "\n]\n"


def _yaml(batches: Iterator[list[Row]]) -> Iterator[str]:
    import yaml  # Slow, and seldom asked for.

    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    for batch in chain([next(batches, [])], batches):  # No rows are written as an empty list.
        yield yaml.dump(json.loads(_encode(batch)), Dumper=dumper, sort_keys=False, allow_unicode=True)


def _columns(batches: Iterator[list[Row]], names: Sequence[str], *, for_people: bool) -> Iterator[str]:
    """A later batch may widen a column, but nothing is held back to find out."""
    zone = default_zone() if for_people else None
    widths: list[int] = []
    for batch in batches:
        names = names or list(batch[0])
        lines = [[_cell(row[name], zone) for name in names] for row in batch]
        is_first = not widths
        widths = [
            max(width, min(max(map(len, column)), _WIDEST_PADDING))
            for width, column in zip(widths or map(len, names), zip(*lines, strict=True), strict=True)
        ]
        if for_people and "state" in names and sys.stdout.isatty():
            _colour(lines, names.index("state"), widths)
        if is_first:
            lines[:0] = [list(names), ["-" * width for width in widths]] if for_people else [list(names)]
        yield "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def _colour(lines: list[list[str]], column: int, widths: list[int]) -> None:
    for line in lines:
        line[column] = click.style(line[column].ljust(widths[column]), fg=_STATE_COLOURS.get(line[column]))


def _cell(value: Any, zone: tzinfo | None) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat(timespec="seconds") if zone else value.isoformat()
    if isinstance(value, list | tuple):
        return ",".join(_cell(item, zone) for item in value)
    text = json.dumps(value, default=_simple, ensure_ascii=False) if isinstance(value, dict) else str(value)
    return printable(text)


def printable(text: str) -> str:
    """Escape line breaks, and anything by which stored text could command the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def print_some(rows: Iterable[Row], total: int, output: str, *, in_full: bool, empty: str = "") -> None:
    """A person who is about to be asked gets a screenful; a program gets everything."""
    is_cut = total > MOST_SHOWN and output == "table" and not in_full
    print_rows(islice(rows, MOST_SHOWN) if is_cut else rows, output, empty=empty)
    if is_cut:
        notice(f"... and {total - MOST_SHOWN:,} more, which --dry-run lists.")
