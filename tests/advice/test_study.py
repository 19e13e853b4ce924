"""`advise` from end to end. No test here depends on how long anything took."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import vstore
from bench.synthetic import unit_clusters
from vstore.advice import study
from vstore.cli import main

BATCHES, TARGETS = [1, 32, 256, 1024], [0.8, 0.9, 0.95, 0.99]
X = np.random.default_rng(0).standard_normal((3400, 12), np.float32)


@pytest.fixture
def store(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    with vstore.open(tmp_path / "store", dim=12, metric="cosine") as store:
        store.add([f"row {row}" for row in range(3000)], X[:3000])
        yield store
    assert not list((tmp_path / "scratch").iterdir())


@pytest.fixture
def tasks(monkeypatch):
    """Every task that a process was given, with what it found."""
    seen, run = [], study._run

    def recorded(task):
        seen.append((task, run(task)))
        return seen[-1][1]

    monkeypatch.setattr(study, "_run", recorded)
    return seen


def contents(store):
    files = (path for path in Path(store.path).iterdir() if "lock" not in path.name)
    return {path.name: path.read_bytes() for path in files}


def test_every_setting_is_confirmed_or_listed_apart_and_the_store_is_unchanged(store):
    store.build("flat")
    before = contents(store)
    advice = store.advise(kinds=["flat", "ivf_pq"], rate=50)
    assert contents(store) == before
    assert (advice.rows, advice.measured_rows, advice.extrapolated) == (3000, 2700, False)
    covered = [(s.index, s.target, s.batch) for s in advice.settings]
    covered += [(s.index, s.target, batch) for s in advice.unconfirmed for batch in BATCHES]
    aims = [(f"ivf_pq {size}", target) for size in ("compact", "balanced") for target in TARGETS]
    aims += [("exact", 1), ("flat", 1)]
    assert sorted(covered) == sorted((*aim, batch) for aim in aims for batch in BATCHES)
    assert all(s.recall >= s.target and s.peak_bytes > 10**7 for s in advice.settings)
    sizes = {s.index: s.disk_bytes for s in advice.settings}
    assert sizes["ivf_pq balanced"] > sizes["ivf_pq compact"] > sizes["exact"] == 0
    assert advice.recommended in advice.settings
    assert str(advice).endswith(advice.reason)
    assert "<td>ivf_pq compact</td>" in advice._repr_html_()


def test_the_confirmed_recall_is_what_a_search_at_that_effort_gets(store):
    # Copies of one query make the confirming half known.
    advice = store.advise(X[[3001] * 4], 100, kinds="ivf_flat")
    store.build("ivf_flat")
    truth = np.argsort(-X[:3000] @ X[3001] / np.linalg.norm(X[:3000], axis=1))[:100]
    settings = [s for s in advice.settings if s.kind]
    assert len({s.recall for s in settings}) > 1
    for setting in settings:
        found = store.search(X[3001], 100, effort=setting.effort).ids
        assert setting.recall == np.isin(found, [f"row {row}" for row in truth]).mean()


def test_a_thorough_pass_tunes_once_and_confirms_on_three_builds(store, tasks):
    advice = store.advise(X[3000:], kinds=["ivf_flat"], thorough=True)
    builds = [(task, found[0]) for task, found in tasks if task.kind]
    assert [task.parameters.get("seed", 0) for task, _ in builds] == [0, 1, 2]
    assert len({tuple(point.effort for point in reading.points) for _, reading in builds}) == 1
    lowest = np.min([[point.recall for point in reading.points] for _, reading in builds], axis=0)
    reported = {s.target: s.recall for s in [*advice.settings, *advice.unconfirmed]}
    assert [reported[target] for target in TARGETS] == lowest.tolist()


def test_the_command_says_what_it_extrapolated_and_draws(store, tmp_path, tasks):
    chart = tmp_path / "chart.svg"
    options = f"--index flat --sample 1000 --batch 5 --json --plot {chart}".split()
    result = CliRunner().invoke(main, ["advise", store.path, *options], catch_exceptions=False)
    advice = json.loads(result.stdout)
    assert [[reading.rows for reading in found] for _, found in tasks] == [[3000], [250, 1000]]
    assert advice["extrapolated"]
    assert "extrapolated from 250 and 1,000 rows" in advice["notes"][1]
    assert advice["recommended"]["batch"] == 5
    assert advice["settings"][-1]["disk_bytes"] > 3000 * 12
    assert "break-even queries" in chart.read_text()


def test_an_unguarded_script_runs_once_even_on_one_row(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import vstore\n"
        "store = vstore.open('store', dim=2)\n"
        "store.add(0, [1, 2])\n"
        "print(store.advise(kinds=['ivf_flat'], expected_queries=0).recommended.index)\n"
    )
    ran = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, check=True)
    assert ran.stdout == b"exact\n"


def test_a_kind_that_fails_is_noted_and_the_rest_stand(store, monkeypatch):
    monkeypatch.setattr(study, "_options", lambda *_: [study.Option("odd", "flat", {"seed": 1})])
    advice = store.advise()
    assert advice.recommended.index == "exact"
    assert "odd could not be measured" in advice.notes[-1]
    assert "unknown parameter 'seed'" in advice.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recall": 1.5}, "recall must be"),
        ({"rate": 0}, "rate must be"),
        ({"rate": float("nan")}, "rate must be"),
        ({"batch": 10**9}, "batch must be an int from 1 to 65536"),
        ({"kinds": ["auto"]}, "each of kinds must be one of flat"),
        ({"sample": 10}, "sample must be an int of at least 1000"),
        ({"expected_queries": -1}, "expected_queries must be"),
        ({"k": 0}, "k must be"),
        ({"queries": X[:, :3]}, "queries must have the shape"),
    ],
)
def test_bad_input_is_refused_before_any_work(store, tasks, options, message):
    with pytest.raises(vstore.InvalidInputError, match=message):
        store.advise(**options)
    assert not tasks


def test_an_empty_store_is_refused(tmp_path):
    with vstore.open(tmp_path, dim=2) as empty, pytest.raises(ValueError, match="store is empty"):
        empty.advise()


@pytest.mark.parametrize(("name", "message"), [("a.txt", "must end in"), ("b/a.png", "no folder")])
def test_a_bad_plot_is_refused_before_any_work(store, tmp_path, tasks, name, message):
    result = CliRunner().invoke(main, ["advise", store.path, "--plot", str(tmp_path / name)])
    assert (result.exit_code, tasks) == (1, [])
    assert message in result.stderr


def test_the_synthetic_corpus_is_unit_vectors_in_clusters():
    rows = np.concatenate(list(unit_clusters(41_000, 256)))
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, rtol=1e-5)
    mates = (rows[:100] @ rows[100:].T > 0.33).sum(axis=1)
    assert mates.mean() == pytest.approx(41_000 / 4096, rel=0.15)


def test_a_row_that_stands_in_as_a_query_takes_its_copies_along(store, tmp_path):
    store.add([f"copy {row}" for row in range(3000)], X[:3000])
    question = study.Question(None, [], 10, None, False, 6000)
    queries, rows = study._draw(store._current(), question, str(tmp_path), 1)
    assert len(queries) > 100
    assert len(rows) > 4000
    assert not np.isin(queries[:, 0], X[rows % 3000, 0]).any()
