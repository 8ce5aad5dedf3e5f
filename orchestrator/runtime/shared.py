"""What a warm keeper imports ahead of its children, and when they may rely on it."""

import importlib
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from orchestrator.freshness import Checker, Secrets, is_as_stamped, stamp
from orchestrator.model.orders import Reads
from orchestrator.runtime import dice, loader, reads
from orchestrator.runtime.imports import THIRD_PARTY


@dataclass
class SharedImport:
    installed: dict[str, str]
    """The stamps of the folders of packages, which change with each `pip install`."""
    loaded: loader.LoadedFile | None
    reads: Reads
    minute: float

    @classmethod
    def make(cls, libraries: tuple[str, ...], file: Path | None) -> "SharedImport":
        """Exits if this process turns out unfit to fork from. Its would-be children then start from its parent."""
        shared = cls({folder: stamp(folder) for folder in THIRD_PARTY}, None, Reads(), _minute())
        with dice.noting_generators():
            for library in libraries:
                importlib.import_module(library)
            if threading.active_count() > 1:
                sys.exit(1)
            if file:
                with reads.watching(file) as watch:
                    shared.loaded = loader.load(file)
                shared.reads = watch.reads
                if shared.loaded.error or watch.reads.volatile or not watch.reads.seconds:
                    sys.exit(1)
        return shared

    def files_are_fresh(self) -> bool:
        """For the keeper to ask, as it hands out each order."""
        if self.loaded and self.minute != _minute():
            return False
        return all(is_as_stamped(path, stamped) for path, stamped in (self.installed | self.reads.paths).items())

    def secrets_are_fresh(self, secrets: Secrets) -> bool:
        """For each try to ask, as only a child can wait for the server."""
        if not self.reads.variables and not self.reads.connections:
            return True
        return not Checker(secrets).data_has_changed(replace(self.reads, paths={}))


def _minute() -> float:
    return time.time() // 60
