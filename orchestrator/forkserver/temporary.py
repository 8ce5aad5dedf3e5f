"""Temporary files for a process that has yet to import a DAG file."""

import tempfile
from typing import IO


def unnamed_file() -> IO[bytes]:
    """Without a folder, `tempfile` would settle on one before the DAG file has set TMPDIR."""
    return tempfile.TemporaryFile(dir="/tmp")
