"""The usual case, the cases that differ from it in one respect, and their rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

QUERIES = 200
TENANTS = 1000
CENTROIDS, ITERATIONS = 256, 5
HYPERPLANES, CODE_QUERIES = 128, 10
_LATENT_DIM = 24
_TOPICS = 300
_WORDS = 30_000
_SENTENCE_WORDS = 8
_WORD_LETTERS = 6
# An id, and the fields but for the text.
_OTHER_BYTES = 48
_TRUTHS = 100
_POOL = 20_000


class Scenario(NamedTuple):
    dim: int = 100
    metric: str = "euclidean"
    dtype: str = "float32"
    text_ids: bool = False
    sentences: int = 1
    churned: bool = False
    sizes: tuple[int, ...] = (1000, 10_000, 100_000, 1_000_000)
    # The sizes at which the peers run too.
    peer_sizes: tuple[int, ...] = (10_000,)

    @property
    def vector_bytes(self) -> int:
        return self.dim * np.dtype(self.dtype).itemsize

    @property
    def row_bytes(self) -> int:
        text = self.sentences * _SENTENCE_WORDS * (_WORD_LETTERS + 1)
        return self.vector_bytes + text + _OTHER_BYTES


USUAL = "usual"
_USUAL_SIZES = (1000, 100_000, 1_000_000)
# A million of the largest rows would not fit the memory of a small machine.
_FEWER = (1000, 10_000, 100_000)
# If time runs out, the last ones lose their largest size. They differ least from the usual one.
SCENARIOS = {
    USUAL: Scenario(sizes=_USUAL_SIZES, peer_sizes=_USUAL_SIZES),
    "dim-3": Scenario(dim=3),
    "dim-768": Scenario(dim=768),
    **{f"dim-{dim}": Scenario(dim=dim, sizes=_FEWER) for dim in (1536, 3072)},
    "2-kB-metadata": Scenario(sentences=40),
    "churned": Scenario(churned=True),
    "string-ids": Scenario(text_ids=True),
    "float16": Scenario(dtype="float16"),
    "cosine": Scenario(metric="cosine"),
    "dot": Scenario(metric="dot"),
}


@dataclass(frozen=True)
class Data:
    """Topics in a few latent dimensions under some noise, with four fields. Always the same."""

    scenario: Scenario
    rows: int

    def _vectors(self, count: int, seed: int) -> np.ndarray:
        shared, rng, dim = np.random.default_rng(0), np.random.default_rng(seed), self.scenario.dim
        basis = shared.standard_normal((_LATENT_DIM, dim), np.float32)
        basis /= np.sqrt(np.arange(1, _LATENT_DIM + 1, dtype=np.float32))[:, None]
        topics = shared.standard_normal((_TOPICS, _LATENT_DIM), np.float32)
        latent = rng.standard_normal((count, _LATENT_DIM), np.float32)
        vectors = (latent + topics[rng.integers(_TOPICS, size=count)]) @ basis
        noise = 0.3 * rng.standard_normal((min(count, 2048), dim), np.float32)
        for start in range(0, count, len(noise)):
            vectors[start : start + len(noise)] += noise[: count - start]
        return vectors.astype(self.scenario.dtype, copy=False)

    @cached_property
    def vectors(self) -> np.ndarray:
        return self._vectors(self.rows, 1)

    @cached_property
    def queries(self) -> np.ndarray:
        return self._vectors(QUERIES, 2).astype(np.float32)

    @cached_property
    def ids(self) -> list[Any]:
        numbers = np.random.default_rng(3).permutation(self.rows).tolist()
        if self.scenario.text_ids:
            return [
                f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835:032x}"[-32:] for number in numbers
            ]
        return numbers

    @cached_property
    def sentences(self) -> list[str]:
        """Words follow Zipf's law."""
        rng = np.random.default_rng(4)
        letters = rng.integers(97, 123, (_WORDS, _WORD_LETTERS), np.uint8)
        words = letters.view(f"S{_WORD_LETTERS}").ravel().astype(str)
        ranks = (_WORDS ** rng.random((min(self.rows, _POOL), _SENTENCE_WORDS))).astype(int)
        return list(map(" ".join, words[ranks].tolist()))

    @cached_property
    def metadata(self) -> list[dict[str, Any]]:
        rng, pool = np.random.default_rng(5), np.array(self.sentences, object)
        texts = pool[rng.integers(len(pool), size=(self.rows, self.scenario.sentences))]
        names = np.array([f"t{number}" for number in range(TENANTS)], object)
        columns = (
            names[rng.integers(TENANTS, size=self.rows)].tolist(),
            rng.integers(100, size=self.rows).tolist(),
            rng.random(self.rows).tolist(),
            map(" ".join, texts.tolist()),
        )
        return [
            {"tenant": tenant, "day": day, "price": price, "text": text}
            for tenant, day, price, text in zip(*columns, strict=True)
        ]

    @cached_property
    def truth(self) -> list[set[str]]:
        """The ten nearest ids of some queries, as text."""
        base, queries = self.vectors.astype(np.float32, copy=False), self.queries[:_TRUTHS]
        distances, squares = -queries @ base.T, np.einsum("ij,ij->i", base, base)
        if self.scenario.metric == "euclidean":
            distances += squares / 2
        elif self.scenario.metric == "cosine":
            distances /= np.sqrt(squares)
        nearest = (each.argpartition(10)[:10].tolist() for each in distances)
        return [{str(self.ids[row]) for row in rows} for rows in nearest]

    def query(self, turn: int) -> np.ndarray:
        return self.queries[turn % QUERIES]

    def words(self, turn: int) -> str:
        return " ".join(self.sentences[turn % len(self.sentences)].split()[:3])

    def id(self, turn: int) -> Any:
        return self.ids[turn * 7919 % self.rows]

    def some(self, turn: int, count: int) -> tuple[list[Any], np.ndarray, list[dict[str, Any]]]:
        """Ids, vectors and metadata of rows spread over the store."""
        step = max(self.rows // count, 1)
        rows = slice(turn * 37 % step, step * count, step)
        return self.ids[rows], self.vectors[rows], self.metadata[rows]
