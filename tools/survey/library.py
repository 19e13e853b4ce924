"""vstore's calls that need no store: k-means and sketches."""

from functools import cached_property
from typing import Any

from survey.data import CENTROIDS, CODE_QUERIES, HYPERPLANES, ITERATIONS, Data
from vstore import clustering, sketches

_WIDTH = 4


class LibraryCalls:
    data: Data

    def prepare_library(self, method: str) -> None:
        if method == "assign":
            _ = self._kmeans
        elif method.startswith("sketch"):
            _ = self._bits, self._codes

    def _untrained(self, name: str, **options: Any) -> clustering.KMeans:
        kind = getattr(clustering, name)
        return kind(self.data.scenario.dim, CENTROIDS, niter=ITERATIONS, **options)

    @cached_property
    def _kmeans(self) -> clustering.KMeans:
        model = self._untrained("KMeans")
        model.train(self.data.vectors[: 40 * CENTROIDS])
        return model

    def train(self, turn: int, name: str, options: dict[str, Any]) -> object:
        return self._untrained(name, **options).train(self.data.vectors)

    def assign(self, turn: int) -> object:
        return self._kmeans.assign(self.data.vectors)

    def model(self, turn: int, name: str) -> Any:
        given = self.data.vectors if name in ("pca", "hyperplanes") else self.data.scenario.dim
        return getattr(sketches, name)(given, HYPERPLANES, turn)

    @cached_property
    def _model(self) -> Any:
        return self.model(0, "hadamard")

    @cached_property
    def _sketch(self) -> sketches.QuantSketch:
        return self.sketch_fit(0)

    @cached_property
    def _bits(self) -> Any:
        return self.sketch_bits(0)

    @cached_property
    def _codes(self) -> Any:
        return self.sketch_encode(0)

    def sketch_values(self, turn: int) -> object:
        return self._model.values(self.data.vectors)

    def sketch_bits(self, turn: int) -> object:
        return sketches.bitsketch(self._model, self.data.vectors)

    def sketch_hamming(self, turn: int) -> object:
        return sketches.hamming(self._bits[:CODE_QUERIES], self._bits)

    def sketch_fit(self, turn: int) -> sketches.QuantSketch:
        return sketches.QuantSketch(self._model, _WIDTH, self.data.vectors)

    def sketch_encode(self, turn: int) -> object:
        return self._sketch.encode(self.data.vectors)

    def sketch_decode(self, turn: int) -> object:
        return self._sketch.decode(self._codes)

    def sketch_distances(self, turn: int) -> object:
        return self._sketch.distances(self._codes[:CODE_QUERIES], self._codes)

    def sketch_query(self, turn: int) -> object:
        return self._sketch.query_distances(self.data.queries[:CODE_QUERIES], self._codes)
