"""Builds, calibration and advice on a GPU."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import vstore
from vstore import rehearsal
from vstore.advice import study
from vstore.cli import main
from vstore.tuning import calibration


@pytest.fixture
def launches(device, monkeypatch):
    names, launch = [], device.launch

    def counted(kernel, *arguments):
        names.append(kernel.function.__name__)
        launch(kernel, *arguments)

    monkeypatch.setattr(device, "launch", counted)
    return names


@pytest.mark.parametrize(
    ("kind", "parameters", "array"),
    [
        ("ivf_flat", {"partitions": 3, "probes": 3, "iterations": 2}, "labels"),
        ("cagra", {"degree": 4, "ef_search": 40}, "edges"),
    ],
)
def test_a_build_gives_what_the_cpu_gives(stored, normal, launches, kind, parameters, array):
    rows = stored(normal(48, 3), kind, **parameters)
    assert not launches
    rows.store.build(kind, name="gpu", **parameters)
    assert "settle" in launches
    with vstore.open(rows.store.path) as cpu:
        ours, theirs = (cpu._current().indexes[name].data() for name in ("gpu", "default"))
        # The CPU finds a node's neighbours by a walk, which may miss one.
        alike = (ours.arrays[array] == theirs.arrays[array]).mean()
        assert alike >= (0.9 if kind == "cagra" else 1)
        assert cpu.search(rows.vectors[9], 1, using="gpu").ids.tolist() == [9]


def test_recall_is_measured_for_the_gpu_and_not_borrowed(stored, normal, launches, monkeypatch):
    monkeypatch.setattr(calibration, "_STRIDES", {10: 1})
    rows, queries = stored(normal(300, 3), "ivf_flat", partitions=12, recall=0.8), normal(10, 3)
    saved = rows.store._current().indexes["default"].entry.curve
    saved[:] = [[10, 1, 0.99, 0.99]]
    hits = rows.store.search_many(queries)
    assert 1 < int(re.match(r"ivf_flat index, probes=(\d+)", hits[0].plan)[1]) < 12
    farthest = np.sort(rows.distances(queries))[:, 9:10]
    assert (hits.distances <= farthest * 1.00001).mean() >= 0.8
    rows.add(normal(1, 3))
    launches.clear()
    rows.store.search(queries[0])
    assert launches.count("scan_lists") == 1


def test_evaluate_withholds_its_queries_from_the_walk(stored, normal):
    measured = stored(normal(60), "cagra", degree=4, ef_search=3).store.evaluate(k=3)
    assert measured.plan.startswith("cagra index, ef_search=3, on ")
    assert 0.3 < measured.recall < 1


def test_advice_times_uploads_apart_and_reports_gpu_memory(stored, normal, monkeypatch):
    monkeypatch.setattr(study, "BATCHES", (1,))
    monkeypatch.setattr(study, "TARGETS", ())
    monkeypatch.setattr(study, "_run", lambda task: [rehearsal._rehearse(task, *task.stores)])
    monkeypatch.setattr(calibration, "_STRIDES", {1: 1})
    store = stored(normal(60, 2)).store
    advice = store.advise(k=1, recall=0.5, kinds=["cagra"])
    exact, graph = advice.settings
    assert (advice.device, exact.index, graph.index) == ("cuda", "exact", "cagra")
    assert exact.build_seconds == 0 < exact.upload_seconds
    assert graph.device_bytes >= exact.device_bytes > 60 * 2 * 6
    assert "GPU memory MB" in str(advice)
    with pytest.raises(vstore.InvalidInputError, match="on a GPU"):
        store.advise(kinds=["sketch"])


def test_the_command_line_takes_a_device(stored, normal, launches):
    rows = stored(normal(20, 2))
    for command, *arguments in (
        ["build", "--index", "ivf_flat", "--probes", "1", "--iterations", "1"],
        ["rebuild"],
        ["evaluate"],
        ["search", "-k", "1", *map(str, rows.vectors[7])],
    ):
        launches.clear()
        line = [command, rows.store.path, *arguments, "--device", "cuda", "--json"]
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == 0
        assert launches
    assert json.loads(result.stdout)[0]["id"] == 7
    result = CliRunner().invoke(main, ["advise", rows.store.path, "--device", "tpu"])
    assert "device must be" in result.stderr


def test_the_page_s_sample_runs(tmp_path, monkeypatch, is_simulated):
    page = (Path(__file__).parents[2] / "docs" / "gpu.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1], {})
