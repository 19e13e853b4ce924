"""The example's logic, with hashed words standing in for the model's vectors."""

import os
import runpy
import zlib
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import vstore

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/semantic_search.py"))


def embed(texts):
    vectors = np.zeros((len(texts), 64))
    for row, text in enumerate(texts):
        np.add.at(vectors[row], [zlib.crc32(word.encode()) % 64 for word in text.split()], 1)
    return vectors


def test_only_what_changed_is_embedded_again(tmp_path):
    folder = tmp_path / "notes"
    (folder / "ops").mkdir(parents=True)
    (folder / "cats.md").write_bytes(b"\xef\xbb\xbfcats purr\r\n\r\ncats need backups\r\ntoo\r\n")
    (folder / "ops/disk.txt").write_text("backups run nightly\n\nbackups are kept")
    (folder / "gone.txt").write_text("backups " * 200)
    (folder / "latin.txt").write_bytes(b"caf\xe9")
    (folder / os.fsdecode(b"caf\xe9.txt")).write_text("backups")
    (folder / "empty.txt").touch()
    with vstore.open(tmp_path / "store", dim=64, metric="cosine") as store:

        def index():
            return dict(EXAMPLE["index_folder"](store, folder, embed))

        def find(question, under="", since=None):
            hits = EXAMPLE["find"](store, question, embed, 5, under, since)
            return [(hit.metadata["path"], hit.metadata["line"]) for hit in hits]

        assert index() == {"embedded": 6, "changed": 3, "unchanged": 0, "removed": 0}
        assert find("backups run nightly", "ops/") == [("ops/disk.txt", 1)]
        (folder / "gone.txt").unlink()
        (folder / "ops/disk.txt").write_text("new intro\n\nbackups run nightly")
        os.utime(folder / "cats.md", (0, 0))
        assert index() == {"embedded": 1, "changed": 1, "unchanged": 1, "removed": 1}
        assert find("backups run nightly") == [("ops/disk.txt", 3), ("cats.md", 3)]
        assert find("backups", since=datetime(2000, 1, 1, tzinfo=UTC)) == [("ops/disk.txt", 3)]
