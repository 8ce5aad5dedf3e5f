"""`orch db`, and `orch rotate-fernet-key`."""

import os
import time
from collections import Counter, deque
from pathlib import Path
from typing import Any

import click

from orchestrator.actions import clean as cleaning
from orchestrator.actions import database
from orchestrator.cli.dates import DATE
from orchestrator.cli.home import open_home
from orchestrator.cli.options import confirm, yes_option
from orchestrator.cli.output import notice, writing
from orchestrator.config import CONFIG_NAME, settings
from orchestrator.errors import UserError
from orchestrator.model.wording import counted
from orchestrator.queries import files
from orchestrator.queries.principal import Principal

Names = tuple[str, ...]

_STARTER = Path(__file__).with_name("starter")
_FOLDER = click.Path(path_type=Path)


@click.command()
def init() -> None:
    """Set up the home. A new one gets a commented config and a paused `tutorial` DAG; nothing is overwritten."""
    who = open_home()
    who.db.cipher.check()
    folder = who.settings.dags_folder
    has_no_dags = not files.every(who) and folder.is_dir() and not any(folder.iterdir())
    click.echo(f"Home: {who.settings.home}\nDatabase: {who.db.address}")
    is_new = _add(who.settings.home / CONFIG_NAME)
    if is_new and has_no_dags and folder.is_relative_to(who.settings.home) and _add(folder / "tutorial.py"):
        click.echo("Next: `orch dags test tutorial`, or `orch standalone` and `orch dags unpause tutorial`.")


@click.command()
def migrate() -> None:
    before = database.migrate(open_home(may_be_older=True), notice)
    if before == database.NEWEST_SCHEMA:
        click.echo(f"The database is up to date, at schema {before}.")
    else:
        click.echo(f"Migrated the database from schema {before} to {database.NEWEST_SCHEMA}.")


@click.command()
@click.option("--retry", type=click.IntRange(0), default=0, help="How many more times to try.")
@click.option("--retry-delay", type=click.FloatRange(0, 86400), default=1, help="Seconds between tries.")
def check(retry: int, retry_delay: float) -> None:
    """Check that the database can be reached, has this version's schema, and matches the home's secret key."""
    who = _open_patiently(retry, retry_delay)
    who.db.cipher.check()
    click.echo(f"The database at {who.db.address} is ready, at schema {database.NEWEST_SCHEMA}.")


@click.command()
@click.option("-t", "--migration-wait-timeout", "seconds", type=click.IntRange(0), default=60, help="60 s by default.")
def check_migrations(seconds: int) -> None:
    """Wait until the database can be reached and has this version's schema, as after `orch db migrate` elsewhere."""
    click.echo(f"The database at {_open_patiently(seconds, 1).db.address} is at schema {database.NEWEST_SCHEMA}.")


@click.command()
@yes_option
@click.option("-s", "--skip-init", is_flag=True, help="Leave the database without tables.")
def reset(yes: bool, skip_init: bool) -> None:
    """Delete all runs, Variables, Connections and pools. DAG files, logs and the config stay."""
    who = open_home(may_be_older=True)
    confirm(f"Delete everything in the database at {who.db.address}?", yes=yes)
    database.drop_all(who)
    if not skip_init:
        open_home()
    click.echo("The database is empty.")


@click.command()
def shell() -> None:
    """Open sqlite3, psql or mysql on the database. Its tables are orch's own, and a change to them is not checked."""
    url = open_home(may_be_older=True).db.engine.url
    # A password goes in the environment, where other users cannot see it.
    match url.get_backend_name():
        case "sqlite":
            command, secrets = ["sqlite3", str(url.database)], {}
        case "postgresql":
            address = url._replace(drivername="postgresql", password=None).difference_update_query(["password"])
            command, secrets = ["psql", str(address)], {"PGPASSWORD": url.password or url.query.get("password")}
        case _:
            given = {"host": url.host, "port": url.port, "user": url.username, "socket": url.query.get("unix_socket")}
            flags = [f"--{name}={value}" for name, value in given.items() if value]
            command, secrets = ["mysql", *flags, str(url.database)], {"MYSQL_PWD": url.password}
    try:
        os.execvpe(command[0], command, os.environ | {name: str(text) for name, text in secrets.items() if text})
    except FileNotFoundError:
        raise UserError(f"{command[0]}, the database's client, is not installed.") from None


def _open_patiently(retries: int, delay: float) -> Principal:
    settings()  # A fault in the config will not pass with time.
    for _ in range(retries):
        try:
            return open_home()
        except UserError as error:
            notice(f"{error} Trying again.")
            time.sleep(delay)
    return open_home()


def _add(target: Path) -> bool:
    """Copy a starter file, unless there is one of that name."""
    with writing(target):
        try:
            target.touch(0o600 if target.name == CONFIG_NAME else 0o666, exist_ok=False)
        except FileExistsError:
            return False
        target.write_bytes((_STARTER / f"{target.name}.txt").read_bytes())
    click.echo(f"Wrote {target}")
    return True


def _with_commas(ctx: click.Context, param: click.Parameter, written: Names) -> Names:
    names = tuple(dict.fromkeys(name for each in written for name in each.replace(",", " ").split()))
    if written and not names:  # As from an unset shell variable, which must not come to mean everything.
        raise click.BadParameter("it names nothing.")
    return names


@click.command()
@click.option("--clean-before-timestamp", "before", type=DATE, required=True, help="What ended earlier goes.")
@click.option("-t", "--tables", multiple=True, callback=_with_commas, help="Such as dag_run,xcom,log. All by default.")
@click.option("--dag-ids", multiple=True, callback=_with_commas, help="Only these DAGs.")
@click.option("--exclude-dag-ids", "spared_dag_ids", multiple=True, callback=_with_commas, help="Not these DAGs.")
@click.option("--batch-size", type=click.IntRange(1), default=cleaning.BATCH, help="Task instances to a transaction.")
@click.option("--dry-run", is_flag=True, help="Only count.")
@click.option("--skip-archive", is_flag=True, help="Do not mention that no archive is kept.")
@yes_option
def clean(dry_run: bool, skip_archive: bool, yes: bool, **chosen: Any) -> None:
    """Delete old runs with their logs, and other old rows. What scheduling needs stays, and it may go on meanwhile."""
    if yes and not (skip_archive or dry_run):
        notice("orch keeps no archive tables, so what is deleted remains only in backups.")
    who = open_home()
    plan = cleaning.Cleaning(**chosen)
    if dry_run or not yes:
        rows = cleaning.preview(who, plan)
        click.echo(f"Would delete {cleaning.summary(rows) or 'nothing'}.")
        if dry_run or not rows:
            return
        confirm("Delete these rows and the runs' logs, keeping no archive?", yes=False)
    (totals,) = deque(cleaning.clean(who, plan), maxlen=1) or [Counter[str]()]
    click.echo(f"Deleted {cleaning.summary(totals) or 'nothing'}.")


@click.command()
@click.argument("folder", type=_FOLDER)
def backup(folder: Path) -> None:
    """Copy the database and its keys to a new folder. orch may be running."""
    who = open_home(may_be_older=settings().database_url.startswith("sqlite"))
    database.back_up(who, folder)
    click.echo(f"Wrote {folder}. It holds the key to your secrets, so guard it as you do the home.")


@click.command()
@click.argument("folder", type=_FOLDER)
def restore(folder: Path) -> None:
    """Fill a new database, of any kind, from a backup. Tries that were running follow their retry policy."""
    who = database.restore(settings(), folder, open_home)
    click.echo(f"Restored {folder} to {who.db.address}.")


@click.command()
def rotate_key() -> None:
    """Encrypt every stored secret with a new key. orch may be running.

    secret.key gets a new key by itself. With [core] fernet_key, first put the new key in front of the old one.
    """
    who = open_home()
    if source := database.switch_key(who):
        click.echo(f"The first key in {source} is now the one that encrypts.")
    else:
        notice("The first key in [core] fernet_key is in use already. To change it, put a new one in front.")
    click.echo(f"Encrypted {counted(database.encrypt_anew(who), 'secret')} anew. None is left under an older key.")
