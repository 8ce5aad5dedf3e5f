"""orch's own temporary files leave a DAG file free to choose its folder."""

import tempfile

from orchestrator.forkserver.temporary import unnamed_file


def test_a_later_tmpdir_still_counts(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", None)
    unnamed_file().close()
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert tempfile.gettempdir() == str(tmp_path)
