"""Keeps the database in step with one dags folder: the home's, or a team's."""

import logging
import os
import time
from collections.abc import Callable, Collection
from datetime import timedelta
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.files.code import folder_of, root_of
from orchestrator.files.discovery import find_dag_names
from orchestrator.files.freshness import Checker, device_of, digest_of_settings, environment_differs, stamp
from orchestrator.model.code import CodeRef
from orchestrator.model.parsed import FileError, Parsed
from orchestrator.parsing.importer import Importer
from orchestrator.store import files, sealing
from orchestrator.store.calls import StoreCalls
from orchestrator.store.database import Database, refusal_of
from orchestrator.store.files import KnownFile, Parser

log = logging.getLogger(__name__)

VOLATILE_AGE = timedelta(seconds=30)
LONGEST_AGE = timedelta(minutes=30)
BATCH_SECONDS = 1.0
"""Files that change together are stored together, so that a DAG does not run before the one that it triggers
is known. A slow file holds the others back this long at most."""
_AWAY = "The dags folder"


class Folder:
    def __init__(
        self, db: Database, code: CodeRef, importer: Importer, parser: Parser, guard: Callable[[Connection], None]
    ) -> None:
        """`guard` begins each write, and raises if this process is no longer the one that says what the DAGs are."""
        self.db = db
        self.code = code
        self.unstored: set[str] = set()
        """A command waits for these files, which have changed or gone. One that has only grown old is left out."""
        self.unconfirmed_dags: frozenset[str] = frozenset()
        """Only a command, or a scheduler with another folder, has parsed these."""
        self._parser = parser
        self._path = str(folder_of(db.settings, code))
        self._importer = importer
        self._guard = guard
        self._pending: set[str] = set()
        self._results: dict[str, Parsed] = {}
        self._known: dict[str, KnownFile] = {}
        self._gone: set[str] = set()
        self._batch_started = 0.0
        self._settings_digest = digest_of_settings(db.settings)
        self.reload()

    @property
    def is_settled(self) -> bool:
        return not (self._pending or self._results or self._gone)

    def reload(self) -> None:
        with self.db.read() as tx:
            self._remember(files.known(tx, team=self.code.team))

    def is_confirmed(self) -> bool:
        """Return whether a scheduler has parsed every file as it is now. This process's environment does not count."""
        checker = self._checker()
        return set(self._find({})) == self._known.keys() and all(
            known.is_confirmed_for(self._path) and not _data_differs(known, checker) for known in self._known.values()
        )

    def lacking_a_module(self) -> list[str]:
        """Another `PYTHONPATH` or another Python may mend these files, and changes nothing that is watched."""
        errors = ((path, known.error.message) for path, known in self._known.items() if known.error)
        return [path for path, message in errors if message.startswith("ModuleNotFoundError")]

    def scan(self, also: Collection[str] = (), *, by_age: bool = False) -> set[str]:
        """Start on every file that is new or out of date, and on those in `also`.

        Return those of them that are being parsed already, and are left to finish.
        """
        if self.is_settled:
            self._batch_started = time.monotonic()
        unreadable: dict[str, OSError] = {}
        found = self._find(unreadable)
        if not found and not unreadable and self._report_if_away():
            return set()
        # A file that cannot be seen has not gone. If it cannot be read either, its import says so.
        hidden = (path for path in self._known if path.startswith(tuple(unreadable)) and not path.endswith("/"))
        found += hidden
        self._gone = self._known.keys() - {*found, *self._report_unreadable(unreadable)}
        checker, busy = self._checker(), self._pending | self._results.keys()
        changed = {path for path in found if self._has_changed(path, checker)}
        due = changed | set(found).intersection(also)
        # What a broken file lacked (a module, the use of a DAG id) may be what has just changed.
        has_news = bool(self._gone or changed - busy)
        for path in (path for path in found if path not in busy):
            known = self._known.get(path)
            if known is None or path in due:
                self._request(path, is_urgent=known is not None)
            elif known.error and has_news:
                self._request(path, is_urgent=False)
                if "dagbag_import_timeout" not in known.error.message:  # No command should wait for it to hang again.
                    self.unstored.add(path)
            elif by_age:
                longest_age = VOLATILE_AGE if known.reads.volatile or known.error else LONGEST_AGE
                if not timedelta(0) <= utcnow() - known.parsed_at < longest_age:
                    self._request(path, is_urgent=False)
        self.unstored |= due | self._gone
        return due & busy

    def advance(self) -> None:
        waited = time.monotonic() - self._batch_started
        if (self._results or self._gone) and (not self._pending or waited > BATCH_SECONDS):
            self._store(self._results)
            self._results, self._gone = {}, set()
            self._batch_started = time.monotonic()
        if self.unstored:
            self.unstored &= {*self._pending, *self._results, *self._gone}

    def _request(self, path: str, *, is_urgent: bool) -> None:
        def deliver(parsed: Parsed) -> None:
            self._pending.remove(path)
            self._results[path] = parsed

        self._pending.add(path)
        known = self._known.get(path)
        self._importer.request(self.code.at(path), known and known.reads, deliver, is_urgent=is_urgent)

    def _checker(self) -> Checker:
        return Checker(StoreCalls(self.db, self.code.team))

    def _find(self, unreadable: dict[str, OSError]) -> list[str]:
        root = root_of(self.db.settings, self.code)
        return list(filter(str.isprintable, find_dag_names(Path(self._path), self.db.settings, unreadable, root)))

    def _trusts(self, known: KnownFile) -> bool:
        return known.is_confirmed_for(self._path) if self._parser == "scheduler" else known.folder == self._path

    def _has_changed(self, path: str, checker: Checker) -> bool:
        known = self._known.get(path)
        if known is None or not self._trusts(known):
            return True
        return _data_differs(known, checker) or environment_differs(known.reads, self._settings_digest)

    def _report_unreadable(self, unreadable: dict[str, OSError]) -> list[str]:
        """Store each unreadable folder like a file that fails to import, and return their names."""
        causes = {name or "./": cause for name, cause in unreadable.items() if name.isprintable()}
        for name, cause in causes.items():
            error = FileError(message=f"The folder cannot be read: {cause}")
            if name not in self._known or self._known[name].error != error:
                self._results[name] = Parsed(error=error)
                self.unstored.add(name)
        return list(causes)

    def _report_if_away(self) -> bool:
        """An unmounted folder is missing, or lies on another device than the files that it had."""
        folder = Path(self._path)
        devices = {device_of(known.reads.paths.get(str(folder / path), "")) for path, known in self._known.items()}
        if not self._known or (
            os.access(folder, os.R_OK, effective_ids=True) and devices & {device_of(stamp(str(folder))), ""}
        ):
            return False
        message = f"{_AWAY} {folder} is missing, unreadable or not mounted."
        if any(not known.error or known.error.message != message for known in self._known.values()):
            log.error(message)
            with self.db.write() as tx:
                self._guard(tx)
                files.mark_unreachable(tx, self.code.team, message)
            self.reload()
        return True

    def _store(self, results: dict[str, Parsed]) -> None:
        with self.db.write() as tx:
            self._guard(tx)
            files.lock(tx)
            stored = self._write(tx, results)
        self._report(stored, results)
        self._remember({path: known for path, known in self._known.items() if path not in self._gone} | stored)

    def _remember(self, by_path: dict[str, KnownFile]) -> None:
        self._known = by_path
        unconfirmed = (known for known in by_path.values() if not self._trusts(known))
        self.unconfirmed_dags = frozenset(dag_id for known in unconfirmed for dag_id in known.dag_ids)

    def _write(self, tx: Connection, results: dict[str, Parsed]) -> dict[str, KnownFile]:
        now, pause_new = utcnow(), self.db.settings.core.dags_are_paused_at_creation
        save_in_folder = partial(files.save, now=now, pause_new=pause_new, folder=self._path, parsed_by=self._parser)

        def order(path: str) -> tuple[bool, str]:
            # A file that lets a DAG id go comes before the file that takes it up.
            had = self._known[path].dag_ids if path in self._known else ()
            return {each.spec.dag_id for each in results[path].dags}.issuperset(had), path

        def seal_and(save: Callable[[Parsed], None], parsed: Parsed) -> None:
            save(replace(parsed, dags=tuple(sealing.seal(self.db.cipher, each) for each in parsed.dags)))

        for path in self._gone:
            files.remove(tx, self.code.at(path))
        for path in sorted(results.keys() - self._gone, key=order):
            save = partial(save_in_folder, tx, self.code.at(path))
            if refusal := refusal_of(tx, partial(seal_and, save, results[path])):
                error = FileError(message=f"What the file defines cannot be stored: {refusal}")
                save(replace(results[path], dags=(), error=error))
        return files.known(tx, results, self.code.team)

    def _report(self, stored: dict[str, KnownFile], results: dict[str, Parsed]) -> None:
        told: set[str] = set()  # Every file reports a broken plugin.
        for path, known in stored.items():
            before, name = self._known.get(path), self.code.at(path).name
            if known.error and (before is None or before.error != known.error):
                log.error("%s:%s: %s", name, known.error.line or 1, known.error.message)
            if before is None or before.source_hash != known.source_hash:
                for warning in results[path].warnings:
                    if warning not in told:
                        log.warning("%s: %s", name, warning)
                    told.add(warning)


def _data_differs(known: KnownFile, checker: Checker) -> bool:
    return bool(known.error and known.error.message.startswith(_AWAY)) or checker.data_has_changed(known.reads)
