"""Finds the lines of a text file that nearly repeat an earlier one.

    python examples/near_duplicates.py [FILE]

Counts of letter triples stand in for an embedding model, so nothing is downloaded.
"""

import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import vstore

DIM = 256
MAX_DISTANCE = 0.2
NEIGHBOURS = 10
# Below this, an exact search is over sooner than a build.
ROWS_WORTH_AN_INDEX = 20_000

SAMPLE = [
    "Stainless steel water bottle, 750 ml",
    "Wireless keyboard with number pad",
    "stainless-steel water bottle 750ml",
    "Cast iron frying pan, 28 cm",
    "Wireless keyboard with number pad (new)",
    "Wireless mouse",
]


def embed(text: str) -> np.ndarray:
    # A line without letters is compared as it stands.
    letters = f"^^{''.join(filter(str.isalnum, text.casefold())) or text}$"
    triples = (letters[start : start + 3].encode() for start in range(len(letters) - 2))
    return np.bincount([zlib.crc32(triple) % DIM for triple in triples], minlength=DIM)


def find_repeats(lines: Sequence[str]) -> Iterator[tuple[int, int, float]]:
    """For each line that repeats an earlier one: its number, that one's, and their distance."""
    vectors = np.array([embed(line) for line in lines], np.float32)
    with (
        tempfile.TemporaryDirectory() as folder,
        vstore.open(folder, dim=DIM, metric="cosine") as store,
    ):
        store.add(range(len(lines)), vectors)
        if len(lines) >= ROWS_WORTH_AN_INDEX:
            store.build(recall=0.99)
        for number, hits in enumerate(store.search_many(vectors, NEIGHBOURS)):
            earlier = next((hit for hit in hits if hit.id < number), None)
            if earlier and earlier.distance <= MAX_DISTANCE:
                yield number, earlier.id, earlier.distance


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text("utf-8-sig").splitlines() if sys.argv[1:] else SAMPLE
    lines = [line for line in lines if line.strip()]
    for number, original, distance in find_repeats(lines):
        print(f"{distance:.2f}  {lines[number]!r} repeats {lines[original]!r}")
