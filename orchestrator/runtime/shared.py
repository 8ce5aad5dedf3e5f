"""What a warm keeper imports ahead of its children, and when they may rely on it."""

import importlib
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from orchestrator.freshness import Checker, Secrets, is_as_stamped
from orchestrator.model.orders import Reads
from orchestrator.runtime import loader, reads


@dataclass
class SharedImport:
    loaded: loader.LoadedFile
    reads: Reads
    minute: float

    @classmethod
    def make(cls, libraries: tuple[str, ...], file: Path | None) -> "SharedImport | None":
        """Exits if this process turns out unfit to fork from. Its would-be children then start from its parent."""
        for library in libraries:
            importlib.import_module(library)
        if threading.active_count() > 1:
            sys.exit(1)
        if file is None:
            return None
        minute = _minute()
        with reads.watching(file) as watch:
            loaded = loader.load(file)
        if loaded.error or watch.reads.volatile or not watch.reads.seconds:
            sys.exit(1)
        return cls(loaded, watch.reads, minute)

    def files_are_fresh(self) -> bool:
        """For the keeper to ask, as it hands out each try."""
        paths = self.reads.paths.items()
        return self.minute == _minute() and all(is_as_stamped(path, stamped) for path, stamped in paths)

    def secrets_are_fresh(self, secrets: Secrets) -> bool:
        """For each try to ask, as only a child can wait for the server."""
        if not self.reads.variables and not self.reads.connections:
            return True
        return not Checker(secrets).data_has_changed(replace(self.reads, paths={}))


def _minute() -> float:
    return time.time() // 60
