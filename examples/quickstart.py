"""Creates a store, builds an index, reopens the store and searches it."""

import tempfile
from pathlib import Path

import numpy as np

import vstore

ROWS, QUERIES, DIM = 20_000, 200, 64


def make_embeddings(count: int) -> np.ndarray:
    """Like real embeddings, these vary along far fewer directions than they have."""
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((count, 16)) @ rng.standard_normal((16, DIM))
    return (topics + 0.1 * rng.standard_normal((count, DIM))).astype(np.float32)


def create(path: Path, vectors: np.ndarray) -> None:
    ids = [f"article-{row}" for row in range(len(vectors))]
    metadata = [{"year": 2000 + row % 25} for row in range(len(vectors))]
    with vstore.open(path, dim=DIM, metric="cosine") as store:
        store.upsert(ids, vectors, metadata)
        print(f"Stored {len(store):,} rows. Building an index; the first run also compiles it.")
        store.build(recall=0.95)


def search(path: Path, queries: np.ndarray) -> None:
    with vstore.open(path, readonly=True) as store:
        print("\nReopened. The nearest articles from 2020 on:")
        for hit in store.search(queries[0], k=5, where={"year": {"$gte": 2020}}):
            print(f"  {hit.id:14} distance {hit.distance:.4f}  {hit.metadata}")

        quality = store.evaluate(queries, k=10)
        index = store.info().indexes["default"]
        print(f"\n{index.kind}: recall@10 {quality.recall:.3f} at {quality.qps:,.0f} queries/s")
        print(f"  searched      {index.search_bytes:>10,} bytes")
        print(f"  index on disk {index.disk_bytes:>10,} bytes")
        print(f"  full vectors  {index.full_vectors_bytes:>10,} bytes")


if __name__ == "__main__":
    embeddings = make_embeddings(ROWS + QUERIES)
    with tempfile.TemporaryDirectory() as folder:
        create(Path(folder, "articles"), embeddings[:ROWS])
        search(Path(folder, "articles"), embeddings[ROWS:])
