"""The sketch index, and graphs that are bootstrapped from sketches."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import vstore
from vstore import InvalidInputError, sketches
from vstore.cli import main

ROWS, DIM = 3000, 96
every_width = pytest.mark.parametrize("width", [1, 2, 4, 8])
every_metric = pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])


def points(rows, seed):
    mixing = np.random.default_rng(9).standard_normal((12, DIM))
    rng = np.random.default_rng(seed)
    return (rng.standard_normal((rows, 12)) @ mixing + rng.normal(1, 0.3, (rows, DIM))).astype("f4")


X, QUERIES = points(ROWS, 0), points(100, 1)


@pytest.fixture
def store(tmp_path, request):
    metric = getattr(request.node, "callspec", None) and request.node.callspec.params.get("metric")
    with vstore.open(tmp_path / "store", dim=DIM, metric=metric) as store:
        store.add(np.arange(ROWS), X)
        yield store


def recall(store, kind, **options):
    x = X / np.linalg.norm(X, axis=1, keepdims=True) if store.metric == "cosine" else X
    scores = (x * x).sum(axis=1) / 2 * (store.metric == "euclidean") - QUERIES @ x.T
    truth, hits = np.argsort(scores)[:, :10], store.search_many(QUERIES, 10, **options)
    assert hits[0].plan.startswith(kind)
    return (hits.ids[:, :, None] == truth[:, None]).any(axis=2).mean()


@every_metric
@every_width
@pytest.mark.parametrize("mode", ["asymmetric", "symmetric"])
def test_few_candidates_hold_most_neighbours(store, metric, width, mode):
    store.build("sketch", nbits=301, width=width, mode=mode, candidates=30)
    assert recall(store, "sketch") >= (0.85 if width == 1 else 0.98)


@pytest.mark.parametrize("method", ["gaussian", "qr", "hadamard", "pca", "hyperplanes"])
def test_every_method_is_saved_and_rebuilt(store, method):
    asked = {"method": method, "nbits": 128, "width": 2, "mode": "symmetric", "seed": 5}
    store.build("sketch", candidates=50, **asked)
    with vstore.open(store.path) as again:
        before = recall(again, "sketch")
        assert again.rebuild().parameters == {**asked, "candidates": 50}
        assert recall(again, "sketch") == before > 0.9


def test_width_and_a_raw_query_each_sharpen_the_ranking(store):
    recalls = []
    for width, mode in [(1, "symmetric"), (1, "asymmetric"), (2, "asymmetric"), (4, "asymmetric")]:
        store.build("sketch", nbits=128, width=width, mode=mode, candidates=10)
        recalls.append(recall(store, "sketch"))
    assert (np.diff(recalls) > 0.02).all()


def test_a_filter_holds(store):
    store.build("sketch")
    wanted = np.argsort(np.linalg.norm(X[500:] - QUERIES[0], axis=1))[:3] + 500
    assert store.search(QUERIES[0], 3, where={"$id": {"$gte": 500}}).ids.tolist() == list(wanted)


@every_metric
@every_width
def test_a_bootstrapped_graph_is_walked_as_well_as_a_plain_one(store, metric, width):
    store.build("hnsw", ef_search=20)
    plain = recall(store, "hnsw")
    built = store.build("hnsw", ef_search=20, bootstrap={"nbits": 301, "width": width})
    used = {"method": "hadamard", "nbits": 301, "width": width, "seed": 0}
    assert built.parameters["bootstrap"] == used
    assert recall(store, "hnsw") >= plain - (0.05 if width == 1 else 0.02)


@pytest.mark.parametrize("kind", ["nsw", "hnsw"])
def test_a_bootstrap_is_calibrated_and_rebuilt(store, kind):
    asked = {"method": "gaussian", "nbits": 512, "width": 4, "seed": 3}
    store.build(kind, recall=0.9, bootstrap=asked)
    with vstore.open(store.path) as again:
        assert again.rebuild().parameters["bootstrap"] == asked
        assert recall(again, kind) >= 0.9


def external(bits, **more):
    return {"method": "external", "bits": bits, **more}


def test_external_bits_decide_the_edges(store):
    bits = sketches.bitsketch(sketches.qr(DIM, 256, centre=X.mean(axis=0)), X)
    recalls = []
    for given in (bits, np.unpackbits(bits.view(np.uint8), axis=1).astype(bool), bits[::-1]):
        store.build("hnsw", ef_search=20, bootstrap=external(given))
        recalls.append(recall(store, "hnsw"))
    assert recalls[0] == recalls[1] > 0.9 > 0.5 > recalls[2]


def test_rows_with_equal_bits_are_all_reachable(store):
    store.build("nsw", ef_search=20, bootstrap=external(np.zeros((ROWS, 1), np.uint8)))
    assert recall(store, "nsw", effort=ROWS) == 1


def test_a_rebuild_asks_for_external_bits_again(store):
    bits = sketches.bitsketch(sketches.pca(X, 128), X)
    built = store.build("hnsw", ef_search=40, bootstrap=external(bits))
    assert built.parameters["bootstrap"] == {"method": "external", "width": 1}
    with pytest.raises(InvalidInputError, match="external bits, which are not saved"):
        store.rebuild()
    assert recall(store, "hnsw") > 0.9


def test_upkeep_outlives_external_bits(store):
    store.build("hnsw", bootstrap=external(sketches.bitsketch(sketches.pca(X, 128), X)))
    store.add(np.arange(ROWS, 6 * ROWS), points(5 * ROWS, 2))
    store.maintain()
    assert store.info().indexes["default"].rows == 6 * ROWS


@pytest.mark.parametrize("rows", [0, 1, 2, 70])
@pytest.mark.parametrize("bootstrap", [{}, {"method": "hyperplanes", "width": 1, "nbits": 1}])
def test_tiny_stores_bootstrap(store, rows, bootstrap):
    store.delete(np.arange(rows, ROWS))
    store.build("hnsw", bootstrap=bootstrap)
    assert sorted(store.search(QUERIES[0], 100).ids.tolist()) == list(range(rows))


def test_the_command_takes_names_and_a_bootstrap(store):
    def built(*options):
        result = CliRunner().invoke(main, ["build", store.path, "--json", "--index", *options])
        return json.loads(result.stdout)["parameters"]

    asked = {"method": "qr", "width": 2, "mode": "symmetric"}
    assert built("sketch", *(f"--{name}={asked[name]}" for name in asked)).items() > asked.items()
    assert built("nsw", "--bootstrap", '{"width": 1}')["bootstrap"]["width"] == 1


WORDS = np.zeros((ROWS, 2), np.uint64)


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("sketch", {"width": 3}, "width must be one of 1, 2, 4, 8; got 3"),
        ("sketch", {"method": "external"}, "method must be one of"),
        ("sketch", {"mode": ["symmetric"]}, "mode must be one of"),
        ("sketch", {"nbits": 0}, "nbits must be an int"),
        ("qgraph", {"bootstrap": {}}, "unknown parameter 'bootstrap'"),
        ("hnsw", {"bootstrap": "gaussian"}, "bootstrap must be a dict"),
        ("hnsw", {"bootstrap": {"width": 3}}, "width must be one of"),
        ("hnsw", {"bootstrap": {"method": "lsh"}}, "hyperplanes, external; got 'lsh'"),
        ("hnsw", {"bootstrap": {"bits": WORDS}}, "unknown parameter 'bits'"),
        ("nsw", {"bootstrap": {"method": "external"}}, "bits must be a matrix"),
        ("nsw", {"bootstrap": external(X)}, "got float32"),
        ("nsw", {"bootstrap": external(WORDS[:, :0])}, "1 to 16384 bits a row"),
        ("nsw", {"bootstrap": external(WORDS[1:])}, "3,000 rows.*got 2,999"),
        ("nsw", {"bootstrap": external(WORDS, width=4)}, "width must be 1; got 4"),
    ],
)
def test_bad_settings_keep_the_old_index(store, kind, parameters, message):
    store.build("flat")
    with pytest.raises(InvalidInputError, match=message):
        store.build(kind, **parameters)
    assert store.info().indexes["default"].kind == "flat"
