import io

import numpy as np
import pytest

from vstore.benchmark.progress import Milestones
from vstore.benchmark.workload import load_workload
from vstore.errors import InvalidInputError

BASE, QUERIES, TRUTH = "sift_base.fvecs", "sift_query.fvecs", "sift_groundtruth.ivecs"
SILENT = Milestones(None)


def test_full_mode_keeps_everything_and_the_supplied_truth(arrays, write_corpus, sizes):
    arrays[TRUTH] = arrays[TRUTH][::-1]
    workload = load_workload(write_corpus(), False, sizes, SILENT)
    assert np.array_equal(workload.base, arrays[BASE])
    assert np.array_equal(workload.queries, arrays[QUERIES])
    assert np.array_equal(workload.truth, arrays[TRUTH])


def test_smoke_mode_recomputes_truth_for_the_rows_it_keeps(arrays, write_corpus, sizes):
    stderr = io.StringIO()
    workload = load_workload(write_corpus(), True, sizes, Milestones(stderr))
    squared = np.square(arrays[BASE][:1000] - arrays[QUERIES][:8, None]).sum(axis=2)
    assert np.array_equal(workload.base, arrays[BASE][:1000])
    assert np.array_equal(workload.truth, squared.argsort(axis=1, kind="stable")[:, :100])
    assert [line for line in stderr.getvalue().splitlines() if "100%" in line] == [
        f"loading {BASE}: 100% (1500/1500)",
        f"loading {QUERIES}: 100% (30/30)",
        f"loading {TRUTH}: 100% (30/30)",
        "recomputing truth: 100% (8/8)",
    ]


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        (BASE, (1499, 127), np.nan, "row 1499: .* nan in component 127"),
        (QUERIES, (20, 0), -np.inf, "row 20: .* -inf"),
        (TRUTH, (29, 5), -1, "row 29: .* got -1"),
        (TRUTH, (12, 99), 1500, "row 12: expected ids from 0 to 1499"),
        (TRUTH, (17, [3, 90]), 8, "row 17: .* 8 twice"),
    ],
)
def test_smoke_mode_checks_the_rows_it_drops(
    arrays, write_corpus, sizes, name, place, value, cause
):
    arrays[name][place] = value
    with pytest.raises(InvalidInputError, match=f"{name}: {cause}"):
        load_workload(write_corpus(), True, sizes, SILENT)


@pytest.mark.parametrize("name", [BASE, QUERIES, TRUTH])
@pytest.mark.parametrize("cut", [np.s_[:-1], np.s_[:, :-1]])
def test_counts_and_dimensions_must_be_exact(arrays, write_corpus, sizes, name, cut):
    arrays[name] = arrays[name][cut]
    with pytest.raises(InvalidInputError, match=rf"{name}: expected \d+ rows of dimension"):
        load_workload(write_corpus(), True, sizes, SILENT)


def test_a_misnamed_file_is_missed_by_name(write_corpus, sizes):
    folder = write_corpus()
    (folder / QUERIES).rename(folder / "sift_queries.fvecs")
    with pytest.raises(InvalidInputError, match=f"{QUERIES}: No such file"):
        load_workload(folder, False, sizes, SILENT)
