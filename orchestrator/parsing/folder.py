"""Keeps the database in step with the dags folder."""

import logging
import os
import time
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import partial

from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator import wire
from orchestrator.children.calls import StoreCalls
from orchestrator.clock import utcnow
from orchestrator.discovery import find_dag_names
from orchestrator.freshness import Checker, device_of, digest_of_settings, environment_differs, stamp
from orchestrator.model.orders import FileError, Parsed
from orchestrator.parsing.imports import Importer
from orchestrator.store import files, leadership
from orchestrator.store.database import Database, refusal_of
from orchestrator.store.files import KnownFile

log = logging.getLogger(__name__)

VOLATILE_AGE = timedelta(seconds=30)
LONGEST_AGE = timedelta(minutes=30)
BATCH_SECONDS = 1.0
"""Files that change together are stored together, so that a DAG does not run before the one that it triggers
is known. A slow file holds the others back this long at most."""


class Folder:
    def __init__(
        self, db: Database, *, owns_environment: bool, guard: Callable[[Connection], None] | None = None
    ) -> None:
        """Tasks run in the scheduler's environment, so a command must not judge files by its own while one is up."""
        self.db = db
        self.importer = Importer(db)
        self._owns_environment = owns_environment
        self._guard = guard or (lambda tx: None)
        self._known: dict[str, KnownFile] = {}
        self._gone: set[str] = set()
        self._batch_started = 0.0
        self._settings_digest = digest_of_settings(db.settings)
        self.reload()

    @property
    def is_settled(self) -> bool:
        return not (self.importer.pending or self.importer.results or self._gone)

    def reload(self) -> None:
        with self.db.read() as tx:
            self._known = files.known(tx)

    def lacking_a_module(self) -> list[str]:
        """Installing a package mends these files, and changes nothing that is watched."""
        errors = ((path, known.error.message) for path, known in self._known.items() if known.error)
        return [path for path, message in errors if message.startswith("ModuleNotFoundError")]

    def scan(self, also: Collection[str] = (), *, by_age: bool = False) -> None:
        """Start on every file that is new or out of date, and on those in `also`."""
        if self.is_settled:
            self._batch_started = time.monotonic()
        found = list(filter(str.isprintable, find_dag_names(self.db.settings.dags_folder, self.db.settings)))
        if not found and self._report_if_away():
            return
        self._gone = self._known.keys() - set(found)
        checker = Checker(StoreCalls(self.db))
        unseen = [path for path in found if path not in self.importer.pending and path not in self.importer.results]
        due = {path for path in unseen if path in also or self._is_outdated(path, checker, by_age)}
        # What a broken file lacked (a module, the use of a DAG id) may be what has just changed.
        has_news = self._gone or any(self._is_outdated(path, checker, by_age=False) for path in due)
        for path in unseen:
            known = self._known.get(path)
            if path in due or (known and known.error and (has_news or known.error.message.startswith(_AWAY))):
                self.importer.request(path, known and known.reads, is_urgent=known is not None and path in due)

    def advance(self) -> None:
        self.importer.advance()
        waited = time.monotonic() - self._batch_started
        if (self.importer.results or self._gone) and (not self.importer.pending or waited > BATCH_SECONDS):
            self._store(self.importer.results)
            self.importer.results, self._gone = {}, set()
            self._batch_started = time.monotonic()

    def _is_outdated(self, path: str, checker: Checker, by_age: bool) -> bool:
        known = self._known.get(path)
        if known is None or checker.data_has_changed(known.reads):
            return True
        if self._owns_environment and environment_differs(known.reads, self._settings_digest):
            return True
        return by_age and not timedelta(0) <= utcnow() - known.parsed_at < self._longest_age(known)

    def _longest_age(self, known: KnownFile) -> timedelta:
        return VOLATILE_AGE if known.reads.volatile or known.error else LONGEST_AGE

    def _report_if_away(self) -> bool:
        """An unmounted folder is missing, or lies on another device than the files that it had."""
        folder = self.db.settings.dags_folder
        devices = {device_of(known.reads.paths.get(str(folder / path), "")) for path, known in self._known.items()}
        if not self._known or (os.access(folder, os.R_OK) and devices & {device_of(stamp(str(folder))), ""}):
            return False
        message = f"{_AWAY} {folder} is missing, unreadable or not mounted."
        if any(not known.error or known.error.message != message for known in self._known.values()):
            log.error(message)
            with self.db.write() as tx:
                self._guard(tx)
                files.mark_unreachable(tx, message)
            self.reload()
        return True

    def _store(self, results: dict[str, Parsed]) -> None:
        now, pause_new = utcnow(), self.db.settings.core.dags_are_paused_at_creation

        def order(path: str) -> tuple[bool, str]:
            # A file that lets a DAG id go comes before the file that takes it up.
            had = self._known[path].dag_ids if path in self._known else ()
            return {each.spec.dag_id for each in results[path].dags}.issuperset(had), path

        with self.db.write() as tx:
            self._guard(tx)
            files.lock(tx)
            for path in self._gone:
                files.remove(tx, path)
            for path in sorted(results.keys() - self._gone, key=order):
                save = partial(files.save, tx, path, now=now, pause_new=pause_new)
                if refusal := refusal_of(tx, partial(save, results[path])):
                    error = FileError(message=f"What the file defines cannot be stored: {refusal}")
                    save(replace(results[path], dags=(), error=error))
            stored = files.known(tx, results)
        told: set[str] = set()  # Every file reports a broken plugin.
        for path, known in stored.items():
            before = self._known.get(path)
            if known.error and (before is None or before.error != known.error):
                log.error("%s:%s: %s", path, known.error.line or 1, known.error.message)
            if before is None or before.source_hash != known.source_hash:
                for warning in results[path].warnings:
                    if warning not in told:
                        log.warning("%s: %s", path, warning)
                    told.add(warning)
        self._known = {path: known for path, known in self._known.items() if path not in self._gone} | stored


_AWAY = "The dags folder"


def refresh(db: Database, also: Collection[str] = ()) -> None:
    """Parse what has changed, for a command that must not answer from stale files."""
    is_alone = leadership.current(db) is None
    folder = Folder(db, owns_environment=is_alone)
    try:
        folder.scan({*also, *folder.lacking_a_module()} if is_alone else also, by_age=is_alone)
        folder.advance()
        while not folder.is_settled:
            wire.wait(folder.importer.tree.channels, (), 0.2)
            folder.advance()
    finally:
        folder.importer.close()
