"""The arithmetic behind the published comparisons, on contenders whose answers are known."""

import numpy as np
import pytest

from bench.contender import OURS, Contender, Search
from bench.contests import run_contest
from bench.corpus import Corpus, load_corpus
from bench.frontier import Bracket, Point, find_brackets
from bench.tables import contest_table
from make_corpus import write_corpus


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    rows = np.random.default_rng(0).standard_normal((700, 8), np.float32)
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, "tiny", rows[:600], rows[600:])
    return load_corpus(str(folder), queries=100)


def scripted(name, corpus, recall_at):
    """Answers the first queries exactly and the rest not at all, to give a chosen recall."""

    def tune(setting, threads):
        def batch(queries):
            found = corpus.truth[: len(queries), : setting.k].copy()
            found[round(recall_at(setting.effort) * len(queries)) :] = -1
            return found

        return Search(batch, batch)

    return Contender(name, 1.0, 1000, tune)


def test_the_made_ground_truth_is_exact(corpus):
    offsets = corpus.base.astype(np.float64) - corpus.queries[:, None]
    assert np.array_equal(corpus.truth, np.square(offsets).sum(axis=2).argsort(axis=1)[:, :100])


@pytest.mark.parametrize(
    ("found", "recall"), [([0, 1], 1), ([0, 2], 1), ([0, 3], 0.5), ([0, 0], 0.5), ([-1, 9], 0)]
)
def test_ties_count_but_repeats_and_padding_do_not(found, recall):
    base = np.array([[0.0], [1.0], [-1.0], [2.0]])
    corpus = Corpus("line", base, np.zeros((1, 1)), np.array([[0, 1]]))
    assert corpus.recall(np.array([found]), k=2) == recall


def test_each_reachable_target_is_bracketed(corpus):
    contender = scripted("peer", corpus, lambda effort: min(0.91 + 0.015 * (effort - 1), 0.97))
    brackets = find_brackets(contender, corpus, k=10, lowest=1)
    efforts = {b.target: (b.below.setting.effort, b.above.setting.effort) for b in brackets}
    assert efforts == {0.90: (1, 1), 0.95: (3, 4)}


def test_speed_is_interpolated_on_a_log_scale():
    below, above = Point(None, None, 0.94, {"batch": 400}), Point(None, None, 0.96, {"batch": 100})
    assert Bracket(0.95, below, above).qps("batch") == pytest.approx(200)
    assert Bracket(0.90, below, below).qps("batch") == 400


def test_the_table_divides_ours_by_the_best_peer_of_each_column(corpus):
    contenders = [scripted(name, corpus, lambda effort: 0.96) for name in (OURS, "a", "b")]
    (result,) = run_contest("hnsw", contenders, corpus, repeats=1)
    for entry, speeds in zip(result["contenders"], [(60, 60), (30, 10), (20, 15)], strict=True):
        assert entry["qps"]["single"][2] is None
        entry["qps"]["single"][:2] = speeds
    ratios = contest_table(result).splitlines()[-1].split(" | ")
    assert ratios[1:4] == ["**2.00x**", "**4.00x**", "-"]
