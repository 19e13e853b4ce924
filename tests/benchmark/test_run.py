import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from vstore.benchmark.progress import Milestones
from vstore.benchmark.quality import InvalidResultError
from vstore.benchmark.run import run_benchmark, search_rounds

GRAPH = "max_connections=12,ef_construction=64,ef_search_configured=40,ef_search_effective=100"
CONFIGS = {
    "flat": "exact",
    "ivf_flat": "partitions=32,probes=6,iterations=12,seed=7",
    "nsw": GRAPH,
    "hnsw": f"{GRAPH},max_level=12,seed=7",
    "ivf_pq": (
        "partitions=32,probes=6,iterations=12,subquantizers=4,codebook_size=16,rerank=100,seed=7"
    ),
}
QUALITY = ("first_hit@1", "first_hit@10", "first_hit@100", "overlap@100")


def check_index_lines(lines):
    report = {
        name: dict(field.split("=", 1) for field in fields.split(", "))
        for name, fields in (line.split(": ") for line in lines)
    }
    assert [(name, row["config"]) for name, row in report.items()] == list(CONFIGS.items())
    assert [report["flat"][field] for field in QUALITY] == ["1.0000"] * 4
    for row in report.values():
        at_1, at_10, at_100, overlap = (float(row[field]) for field in QUALITY)
        assert 0 <= at_1 <= at_10 <= at_100 <= 1
        assert min(at_100, overlap) >= 0.05
        assert row["returned_min"] == row["returned_max"] == "100"


def test_full_mode(write_corpus, sizes):
    stderr = io.StringIO()
    workload, *indexes, sizes_line = run_benchmark(write_corpus(), False, Milestones(stderr), sizes)
    assert workload == (
        "workload: mode=sift1m-full, parity=bustub-sift1m, rows=1500, dimensions=128, "
        "queries=30, metric=euclidean, k=100, truth=supplied-sift1m-top-100"
    )
    check_index_lines(indexes)
    assert sizes_line == (
        "ivf_pq search representation: codes_bytes=6000, codebooks_bytes=8192, "
        "search_bytes=14192, full_vectors_bytes=768000, compression=54.1x"
    )
    progress = stderr.getvalue().splitlines()
    assert [line for line in progress if line.startswith("building")] == [
        f"building {kind}: {state}" for kind in CONFIGS for state in ("start", "complete")
    ]
    assert {"warm-up: 100% (20/20)", "searching: 100% (30/30)"} < set(progress)


def test_smoke_mode(write_corpus, sizes):
    workload, *indexes, _ = run_benchmark(write_corpus(), True, Milestones(None), sizes)
    assert workload == (
        "workload: mode=sift1m-smoke, parity=non-parity, rows=1000, dimensions=128, "
        "queries=8, metric=euclidean, k=100, truth=recomputed-flat-selected-base-top-100"
    )
    check_index_lines(indexes)


def test_the_truth_of_another_corpus_gives_no_report(arrays, write_corpus, sizes):
    arrays["sift_groundtruth.ivecs"][3] = range(100)
    with pytest.raises(InvalidResultError, match="flat: query 3: "):
        run_benchmark(write_corpus(), False, Milestones(None), sizes)


def test_the_first_index_rotates_with_the_query():
    calls = []

    def search(query, k, using):
        calls.append((query, k, using))
        return SimpleNamespace(ids=None, distances=None)

    search_rounds(SimpleNamespace(search=search), range(7), "searching", Milestones(None))
    kinds = list(CONFIGS)
    assert calls == [(q, 100, kinds[(q + offset) % 5]) for q in range(7) for offset in range(5)]


@pytest.mark.skipif("SIFT1M_DIR" not in os.environ, reason="set SIFT1M_DIR to a corpus folder")
def test_smoke_mode_on_the_real_corpus():
    tool = Path(__file__).parents[2] / "tools/recall.py"
    command = [sys.executable, tool, "--smoke", os.environ["SIFT1M_DIR"]]
    workload, *indexes, sizes_line = subprocess.check_output(command, text=True).splitlines()
    assert "rows=10000, dimensions=128, queries=100," in workload
    check_index_lines(indexes)
    assert sizes_line.endswith("search_bytes=48192, full_vectors_bytes=5120000, compression=106.2x")
