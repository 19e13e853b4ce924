from types import SimpleNamespace

import numpy as np
import pytest

from vstore.benchmark.quality import Answer, InvalidResultError, check_answers, score_answers
from vstore.benchmark.report import bytes_line, index_line, percentile
from vstore.benchmark.workload import Workload

# Rows on a line, with the query at row 0. Rows 99 and 100 coincide.
LINE = Workload(
    smoke=False,
    base=np.r_[0:100, 99:200].astype(np.float32)[:, None],
    queries=np.zeros((1, 1), np.float32),
    truth=np.arange(100)[None],
)


def answer(rows, distances=None):
    rows = np.array(rows, np.int64)
    return Answer(rows, np.array(range(len(rows)) if distances is None else distances, np.float32))


@pytest.mark.parametrize(
    ("count", "percent", "rank"),
    [(1, 50, 1), (1, 99, 1), (4, 50, 2), (5, 50, 3), (100, 99, 99), (101, 99, 100), (100, 7, 7)],
)
def test_percentiles_are_nearest_rank(count, percent, rank):
    assert percentile(range(1, count + 1), percent) == rank


def test_an_index_line_scores_first_hits_and_counts_missing_rows_as_misses():
    answers = [
        answer(range(50)),
        answer([*range(100, 109), 0]),
        answer([*range(1, 11), 0]),
        answer([]),
    ]
    quality = score_answers(answers, np.tile(np.arange(100), (4, 1)))
    assert index_line("flat", 1.23456, [0.004, 0.001, 0.003, 0.002], quality) == (
        "flat: config=exact, build_s=1.235, search_s=0.010, qps=400.0, first_hit@1=0.2500, "
        "first_hit@10=0.5000, first_hit@100=0.7500, overlap@100=0.1550, returned_min=0, "
        "returned_avg=17.8, returned_max=50, p50_ms=2.000, p99_ms=4.000"
    )


def test_the_bytes_line_of_a_million_rows():
    index = SimpleNamespace(
        rows=1_000_000,
        parameters={"subquantizers": 4, "codebook_size": 16},
        full_vectors_bytes=512_000_000,
    )
    assert bytes_line(index) == (
        "ivf_pq search representation: codes_bytes=4000000, codebooks_bytes=8192, "
        "search_bytes=4008192, full_vectors_bytes=512000000, compression=127.7x"
    )


@pytest.mark.parametrize(
    ("kind", "answers", "cause"),
    [
        ("nsw", [], "expected 1 results"),
        ("nsw", [answer(range(101))], "at most 100"),
        ("nsw", [answer([1, 1])], "twice"),
        ("nsw", [answer([-1])], "out of range"),
        ("nsw", [answer([201])], "out of range"),
        ("nsw", [answer([1], [np.inf])], "not finite"),
        ("nsw", [answer([1, 2], [2, 1])], "order"),
        ("nsw", [answer([2, 1], [1, 1])], "order"),
        ("flat", [answer(range(99))], "exactly 100"),
        ("flat", [answer([*range(99), 101])], "disagree at rank 100"),
    ],
)
def test_invalid_answers_are_refused(kind, answers, cause):
    with pytest.raises(InvalidResultError, match=f"{kind}: .*{cause}"):
        check_answers(kind, answers, LINE)


def test_flat_may_break_a_tie_otherwise_than_the_supplied_truth():
    answers = [answer([*range(99), 100])]
    check_answers("flat", answers, LINE)
    assert score_answers(answers, LINE.truth).overlap == 0.99
