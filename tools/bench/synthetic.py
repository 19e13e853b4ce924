"""Synthetic embeddings of any size: unit vectors around 4,096 Gaussian centres."""

from collections.abc import Iterator

import numpy as np

_CENTRES = 4096
_BLOCK_ROWS = 20_000


def unit_clusters(rows: int, dim: int) -> Iterator[np.ndarray]:
    """Blocks of rows, the same every time. A row's noise is as long as its centre."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((_CENTRES, dim), np.float32)
    for start in range(0, rows, _BLOCK_ROWS):
        block = rng.standard_normal((min(_BLOCK_ROWS, rows - start), dim), np.float32)
        block += centres[rng.integers(_CENTRES, size=len(block))]
        yield block / np.linalg.norm(block, axis=1, keepdims=True)
