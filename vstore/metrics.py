"""The distance measures, and the range of values on which they stay finite."""

from typing import Final, Literal

Metric = Literal["euclidean", "cosine", "dot"]

METRIC_NAMES: Final[dict[str, Metric]] = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "cosine": "cosine",
    "dot": "dot",
    "ip": "dot",
}
# Squares of this size, summed over the most dimensions allowed, still fit a float32.
MAX_MAGNITUDE: Final = 1e15
MAX_DIM: Final = 65_536
