"""The file side of the import and export commands. `-` is stdin or stdout."""

import os
import sys
from functools import partial
from typing import Any

import click

from orchestrator.actions.documents import MAX_BYTES, Imported, format_of, to_json
from orchestrator.cli.output import notice, writing
from orchestrator.errors import UserError
from orchestrator.model.wording import counted

file_argument = click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False))


def read_file(file: str) -> bytes:
    try:
        with click.open_file(file, "rb") as opened:
            data: bytes = opened.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    return data


def write_export(file: str, text: str, number: int, noun: str) -> None:
    """A new file is for its owner only, since it may hold secrets."""
    if file == "-":
        sys.stdout.write(text)
        return
    for_owner = partial(os.open, mode=0o600)
    with writing(file), open(file, "w", encoding="utf-8", opener=for_owner) as opened:
        opened.write(text)
    notice(f"Exported {counted(number, noun)} to {file}.")


def write_json_export(file: str, document: dict[str, Any], noun: str) -> None:
    if format_of(file) != "json":
        raise UserError(f"{noun.title()}s are exported as JSON. Give the file a name that ends in .json.")
    write_export(file, to_json(document), len(document), noun)


def report_import(result: Imported, noun: str, hint: str = "") -> None:
    click.echo(f"Imported {counted(len(result.written), noun)}.")
    if result.skipped:
        notice(f"Kept {counted(len(result.skipped), f'existing {noun}')}: {', '.join(result.skipped)}.{hint}")
