import numpy as np
import pytest

import vstore

ROWS, DIM = 40_000, 24


class Corpus:
    """Clustered rows. `side` follows the vectors, and the other fields do not."""

    def __init__(self, path):
        rng = np.random.default_rng(0)
        centres = rng.standard_normal((60, DIM))
        points = centres[rng.integers(60, size=ROWS + 100)] + rng.standard_normal((ROWS + 100, DIM))
        self.vectors, self.queries = np.split(points.astype(np.float32), [ROWS])
        self.lot = rng.permutation(ROWS)
        self.side = self.vectors[:, 0].argsort().argsort()
        self.store = vstore.open(path, dim=DIM)
        pairs = zip(self.lot.tolist(), self.side.tolist(), strict=True)
        metadata = [{"lot": lot, "side": side, "tags": [lot % 3, "any"]} for lot, side in pairs]
        self.store.add(range(ROWS), self.vectors, metadata)

    def distances(self, query):
        return np.linalg.norm(self.vectors.astype(np.float64) - query, axis=1)

    def index(self, kind):
        if kind not in self.store.info().indexes:
            self.store.build(kind, name=kind, recall=0.9)
        return kind


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    made = Corpus(tmp_path_factory.mktemp("corpus"))
    yield made
    made.store.close()
