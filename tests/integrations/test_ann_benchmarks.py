"""Calls the adapter as the harness does, in a folder with the harness's layout."""

import importlib
import shutil
from pathlib import Path

import numpy as np
import yaml

ADAPTER = Path(__file__).parents[2] / "tools/ann-benchmarks"


def test_each_configuration_finds_the_neighbours(tmp_path, monkeypatch):
    algorithms = tmp_path / "ann_benchmarks/algorithms"
    shutil.copytree(ADAPTER, algorithms / "vstore")
    (algorithms / "base").mkdir()
    (algorithms / "base/module.py").write_text("class BaseANN: pass")
    monkeypatch.syspath_prepend(tmp_path)
    (entry,) = yaml.safe_load((ADAPTER / "config.yml").read_text())["float"]["any"]
    adapter = getattr(importlib.import_module(entry["module"] + ".module"), entry["constructor"])

    train, test = np.split(np.random.default_rng(0).standard_normal((520, 8), np.float32), [500])
    train /= np.linalg.norm(train, axis=1, keepdims=True)
    train[3] = 0
    nearest = (test @ train.T).argmax(axis=1).tolist()
    for group in entry["run_groups"].values():
        algorithm = adapter("angular", *group["arg_groups"])
        algorithm.fit(train)
        algorithm.set_query_arguments(group["query_args"][0][-1])
        assert [algorithm.query(query, 10)[0] for query in test] == nearest, str(algorithm)
        assert len(algorithm.query(train[3], 10)) == 10
        algorithm.batch_query(test, 10)
        assert [ids[0] for ids in algorithm.get_batch_results()] == nearest
        algorithm.done()
