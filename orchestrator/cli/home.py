"""The home's database, and who is using it."""

import getpass
import os

import click

from orchestrator.config import settings
from orchestrator.store.database import Database
from orchestrator.store.setup import open_database


def open_home(*, may_be_older: bool = False) -> Database:
    """Creates the home if need be. The database is closed when the command ends."""
    db = open_database(settings(), may_be_older=may_be_older)
    click.get_current_context().call_on_close(db.close)
    return db


def open_parsed_home() -> Database:
    """For commands about DAGs, which must see the dags folder as it is now even if no scheduler is up."""
    from orchestrator.parsing.folder import refresh  # Slow to import, and commands about history do without it.

    db = open_home()
    refresh(db)
    return db


def actor() -> str:
    """The name that goes into the audit log."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user with no name.
        return f"uid {os.getuid()}"
