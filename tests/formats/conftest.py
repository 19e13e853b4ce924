import tempfile
from pathlib import Path

import pytest

import vstore


@pytest.fixture
def rows_in():
    def read(path):
        with vstore.open(path, readonly=True) as store:
            return [(row.id, row.vector.tolist(), row.metadata) for row in store.scan()]

    return read


@pytest.fixture
def load(tmp_path, rows_in):
    """Imports a file into a new store, and gives its rows. `content` is written first."""

    def run(name, content=None, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        path = Path(tempfile.mkdtemp(dir=tmp_path))
        try:
            vstore.import_file(path, tmp_path / name, **options)
        except vstore.VStoreError:
            assert list(path.iterdir()) == []
            raise
        return rows_in(path)

    return run
