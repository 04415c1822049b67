import itertools

import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes as a new file, with a name that says nothing of its format."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"file-{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small log take the paths of a huge one: many blocks, sorted runs on disk, and a merge."""
    monkeypatch.setattr("stream_rec.logs.formats.files.BLOCK_BYTES", 4096)
    monkeypatch.setattr("stream_rec.logs.time_order.RUN_ROWS", 500)
    monkeypatch.setattr("stream_rec.logs.time_order.PAGES_IN_RUN", 8)
