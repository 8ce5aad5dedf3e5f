"""`orch state-store`: the state that task instances and assets keep."""

from collections import Counter, deque
from typing import Any

import click

from orchestrator.actions import clean as cleaning
from orchestrator.actions import stored_state as changes
from orchestrator.actions.documents import parse_json
from orchestrator.cli.home import open_home
from orchestrator.cli.options import combined, confirm, yes_option
from orchestrator.cli.output import output_option, print_rows
from orchestrator.clock import utcnow
from orchestrator.errors import NotFound
from orchestrator.model.graph import UNMAPPED
from orchestrator.model.wording import counted
from orchestrator.queries import masking, stored_state
from orchestrator.queries.paging import Slice
from orchestrator.queries.principal import Principal
from orchestrator.queries.stored_state import Store

_ALL = Slice(2**30)
_COLUMNS = ("map_index", "key", "value", "updated_at", "expires_at")

_store_options = combined(
    click.option("--task", nargs=3, metavar="DAG RUN TASK", help="The state of this task instance."),
    click.option("--map-index", type=click.IntRange(UNMAPPED), help="One instance of a mapped task."),
    click.option("--asset", metavar="NAME_OR_URI", help="The state of this asset."),
)


@click.command()
@_store_options
@output_option
def list_state(output: str, **chosen: Any) -> None:
    who = open_home()
    store = _store(who, **chosen)
    columns = _COLUMNS if chosen["task"] else ("key", "value", "updated_at")
    rows = (
        {name: getattr(row, name) for name in columns} | {"value": masking.masked(who, row.value, row.key)}
        for row in stored_state.page(who, store, _ALL).rows
    )
    print_rows(rows, output, empty=f"There is no state of {store.name}.")


@click.command()
@click.argument("key")
@click.argument("value")
@click.option("-j", "--json", "is_json", is_flag=True, help="Read the value as JSON, and not as a text.")
@_store_options
def set_(key: str, value: str, is_json: bool, map_index: int | None, **chosen: Any) -> None:
    parsed = parse_json(value, "The value") if is_json else value
    who = open_home()
    store = _store(who, map_index=UNMAPPED if map_index is None and chosen["task"] else map_index, **chosen)
    changes.put(who, store, key, parsed)
    click.echo(f"Set {key} of {store.name}.")


@click.command()
@click.argument("key", required=False)
@_store_options
@yes_option
def delete(key: str | None, yes: bool, **chosen: Any) -> None:
    """Delete one key, or all. Without --map-index, that goes for every instance of a mapped task."""
    who = open_home()
    store = _store(who, **chosen)
    if key is None:
        confirm(f"Delete all state of {store.name}?", yes=yes)
    else:
        stored_state.get(who, store, key)
    click.echo(f"Deleted {counted(changes.delete(who, store, key), 'key')} of {store.name}.")


@click.command()
@click.option("--dry-run", is_flag=True, help="Only count.")
def clean(dry_run: bool) -> None:
    who, plan = open_home(), cleaning.Cleaning(utcnow(), ("task_state_store",))
    totals = [cleaning.preview(who, plan)] if dry_run else deque(cleaning.clean(who, plan), maxlen=1)
    expired = counted(sum(totals, Counter[str]()).total(), "expired key")
    click.echo(f"Would delete {expired}." if dry_run else f"Deleted {expired}.")


def _store(who: Principal, task: tuple[str, str, str] | None, map_index: int | None, asset: str | None) -> Store:
    if bool(task) == bool(asset) or (asset and map_index is not None):
        raise click.UsageError("Give either --task, with --map-index if it is mapped, or --asset.")
    if task:
        return stored_state.of_task(who, *task, map_index)
    if store := stored_state.find_asset(who, str(asset)):
        return store
    raise NotFound("asset", str(asset))
