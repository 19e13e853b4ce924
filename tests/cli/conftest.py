import numpy as np
import pytest
from click.testing import CliRunner

import vstore
from vstore.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs `vstore` in an empty folder, and checks its status and the manner of any failure."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        if status == 0:
            assert result.stderr == ""
            return result.stdout
        assert result.stdout == ""
        assert status == 2 or len(result.stderr.splitlines()) == 1
        return result.stderr

    return invoke


@pytest.fixture
def vectors():
    return np.random.default_rng(0).standard_normal((300, 8), np.float32)


@pytest.fixture
def filled(tmp_path, vectors):
    """The path of a store that holds `vectors`, with row numbers for ids."""
    with vstore.open(tmp_path / "filled", dim=8) as store:
        store.add(range(300), vectors, [{"third": row % 3} for row in range(300)])
    return tmp_path / "filled"
