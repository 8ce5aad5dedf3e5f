"""The home's dags folder and those of the teams, which share the parser's children."""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from itertools import permutations
from pathlib import Path

from sqlalchemy import Connection

from orchestrator.clock import utcnow
from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.model.code import CodeRef
from orchestrator.parsing.folder import Folder
from orchestrator.parsing.git.follower import Follower
from orchestrator.parsing.git.mirror import mirrors_folder
from orchestrator.parsing.importer import Importer
from orchestrator.store import files, repositories, revisions
from orchestrator.store.database import Database
from orchestrator.store.files import Parser


class Folders:
    """Here a file goes by its `CodeRef.name`. Each method does for all folders what `Folder`'s does for one.

    A team's name with no path, `CodeRef(team).name`, stands for its git remote.
    """

    def __init__(
        self,
        db: Database,
        parser: Parser,
        guard: Callable[[Connection], None] = lambda tx: None,
        on_fetched: Callable[[], None] | None = None,
    ) -> None:
        """Without `on_fetched`, which another thread calls, a remote is fetched once at most."""
        self.db = db
        self.importer = Importer(db)
        self._guard = guard
        teams = db.settings.teams
        check_apart(db.settings)
        plain = (CodeRef(), *(CodeRef(name) for name, team in teams.items() if team.dags))
        self._plain = [Folder(db, code, self.importer, parser, guard) for code in plain]
        with db.read() as tx:
            stored = {each.team: each for each in repositories.every(tx)}
            with_files = files.teams(tx)
        self._followers = [
            Follower(db, name, stored.get(name), self.importer, parser, guard, on_fetched)
            for name, team in teams.items()
            if team.git
        ]
        self._without_code = with_files - {folder.code.team for folder in self._folders()}
        # A command may only lack the scheduler's variables, and must not make it forget which revision was live.
        self._forgets = parser == "scheduler"
        self._without_git = stored.keys() - {each.team for each in self._followers} if self._forgets else set()
        self._is_tidy = False

    @property
    def is_settled(self) -> bool:
        return all(folder.is_settled for folder in self._folders()) and all(f.is_settled for f in self._followers)

    @property
    def is_fetching(self) -> bool:
        return any(follower.is_fetching for follower in self._followers)

    @property
    def unstored(self) -> set[str]:
        return self._names(lambda folder: folder.unstored)

    @property
    def unanswered_fetches(self) -> set[str]:
        return {CodeRef(follower.team).name for follower in self._followers if follower.owes_answer}

    def reload(self) -> None:
        for folder in self._folders():
            folder.reload()

    def unconfirmed_dags(self) -> frozenset[str]:
        return frozenset().union(*(folder.unconfirmed_dags for folder in self._folders()))

    def is_confirmed(self) -> bool:
        return not self._without_code and all(folder.is_confirmed() for folder in self._folders())

    def lacking_a_module(self) -> set[str]:
        return self._names(Folder.lacking_a_module)

    def scan(self, also: Collection[str] = (), *, by_age: bool = False) -> set[str]:
        if not self._is_tidy:
            self._forget_removed_teams()
        paths: dict[str, list[str]] = {}
        for code in map(CodeRef.named, also):
            paths.setdefault(code.team, []).append(code.path)
        for follower in self._followers:
            if "" in paths.get(follower.team, ()):
                follower.ask()
        at_hand = (*self._plain, *(each.live for each in self._followers if each.live and each.has_checkout()))
        return {
            folder.code.at(path).name
            for folder in at_hand
            for path in folder.scan(paths.get(folder.code.team, ()), by_age=by_age)
        }

    def advance(self) -> None:
        self.importer.advance()
        for folder in self._folders():
            folder.advance()
        for follower in self._followers:
            follower.advance()
        if self._followers:
            self.importer.advance()  # A new revision's files start at once.

    def wait_seconds(self, most: float) -> float:
        """Return how long `advance` has nothing to do, unless a child or a fetch has news."""
        return max(0.0, min([most, *(follower.next_due - time.monotonic() for follower in self._followers)]))

    def close(self) -> None:
        self.importer.close()
        for follower in self._followers:
            follower.close()

    def _folders(self) -> Iterator[Folder]:
        yield from self._plain
        yield from (follower.live for follower in self._followers if follower.live)

    def _names(self, paths_of: Callable[[Folder], Collection[str]]) -> set[str]:
        return {folder.code.at(path).name for folder in self._folders() for path in paths_of(folder)}

    def _forget_removed_teams(self) -> None:
        if self._without_code or self._without_git:
            with self.db.write() as tx:
                self._guard(tx)
                files.remove_teams(tx, self._without_code)
                repositories.remove(tx, self._without_git)
        for team in self._without_git:
            shutil.rmtree(mirrors_folder(self.db.settings) / team, ignore_errors=True)
        with self.db.read() as tx:
            unfollowed = revisions.teams(tx) - {follower.team for follower in self._followers}
        for team in unfollowed if self._forgets else ():
            revisions.prune(self.db, team, utcnow(), self._guard)
        self._without_code, self._is_tidy = set(), True


def check_apart(settings: Settings) -> None:
    """A file in two dags folders would run with the secrets, and as the user, of either."""
    written = {f"[team.{name}] dags": settings.folder(team.dags) for name, team in settings.teams.items() if team.dags}
    if written:
        real = {name: Path(os.path.realpath(path)) for name, path in written.items()}
        real["[core] dags_folder"] = Path(os.path.realpath(settings.dags_folder))
        for inner, outer in permutations(real, 2):
            if real[inner].is_relative_to(real[outer]):
                raise UserError(f"{inner}, {real[inner]}, lies in {outer}. Give each a folder of its own.")
