import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import vstore
from vstore.cli import indexes

TOOLS = Path(__file__).parents[2] / "tools"


def saved_indexes(run, path):
    return json.loads(run("info", path, "--json"))["indexes"]


def test_build_rebuild_and_info(run, filled):
    assert "No index" in run("info", filled)
    options = ["--index", "ivf_flat", "--name", "[red]lists", "--partitions", 5, "--probes", 2]
    built = json.loads(run("build", filled, *options, "--json"))
    assert (built["name"], built["kind"], built["rows"]) == ("[red]lists", "ivf_flat", 300)
    assert (built["parameters"]["partitions"], built["parameters"]["probes"]) == (5, 2)

    with vstore.open(filled) as store:
        store.add([300], np.ones((1, 8)))
    rebuilt = json.loads(run("rebuild", filled, "--name", "[red]lists", "--json"))
    assert (rebuilt["rows"], rebuilt["parameters"]) == (301, built["parameters"])

    lines = [" ".join(line.split()) for line in run("info", filled).splitlines()]
    assert lines[1].startswith("301 8 euclidean float32 ")
    assert {
        "index [red]lists",
        f"search bytes {rebuilt['search_bytes']:,}",
        "full vectors bytes 9,632",
        f"disk bytes {rebuilt['disk_bytes']:,}",
    } < set(lines)


def test_a_build_is_calibrated_on_sample_queries(run, filled, vectors):
    np.save("samples.npy", -vectors[:50])
    built = json.loads(run("build", filled, "--recall", 0.9, "--queries", "samples.npy", "--json"))
    assert built["recall"] >= 0.9


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["build", "--index", "annoy"], 2, "annoy"),
        (["build", "--trees", 3], 2, "--trees"),
        (["build", "--index", "hnsw", "--probes", 3], 1, "probes"),
        (["build", "--index", "ivf_flat", "--partitions", 0], 1, "partitions"),
        (["build", "--recall", 95], 1, "95"),
        (["rebuild", "--name", "absent"], 1, "absent"),
    ],
)
def test_mistakes_are_named_and_build_nothing(run, filled, arguments, status, cause):
    assert cause in run(*arguments, filled, status=status)
    assert saved_indexes(run, filled) == {}


def test_ctrl_c_leaves_the_old_index(run, filled, monkeypatch):
    class Interrupting:
        def __enter__(self):
            return lambda *_: signal.raise_signal(signal.SIGINT)

        def __exit__(self, *_):
            return False

    run("build", filled, "--index", "flat")
    before = saved_indexes(run, filled)
    monkeypatch.setattr(indexes, "progress_bars", Interrupting)
    assert run("build", filled, "--index", "ivf_flat", status=130) == "Interrupted.\n"
    assert saved_indexes(run, filled) == before


def test_ctrl_c_ends_a_build_that_cannot_hear_it(run, filled):
    script = """
import os, signal, threading, vstore
from vstore.cli import main

def deaf_build(*args, **kwargs):
    signal.signal(signal.SIGINT, lambda *_: None)
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()

vstore.Store.build = deaf_build
main()
"""
    command = [sys.executable, "-c", script, "build", filled]
    result = subprocess.run(command, capture_output=True, timeout=60, check=False)
    assert (result.returncode, result.stderr) == (130, b"Interrupted.\n")


def test_the_rebuild_tool_draws_progress_on_a_terminal(run, filled):
    run("build", filled, "--index", "ivf_flat")
    screen, terminal = pty.openpty()
    command = [sys.executable, TOOLS / "rebuild.py", filled, "--json"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=environment
    ) as tool:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # EIO is its end
            while chunk := reader.read(4096):
                drawn += chunk
        assert json.load(tool.stdout)["kind"] == "ivf_flat"
    assert tool.returncode == 0
    assert b"%" in drawn


def test_evaluate_and_drop_index(run, filled):
    run("build", filled, "--index", "ivf_flat", "--partitions", 20, "--probes", 1)
    few, every = (
        json.loads(run("evaluate", filled, "--effort", effort, "--json")) for effort in (1, 20)
    )
    assert few["recall"] < every["recall"] == 1
    run("drop-index", filled)
    assert saved_indexes(run, filled) == {}


@pytest.mark.parametrize(
    ("size", "memory"),
    [("2000000", 2_000_000), ("3MB", 3_000_000), ("1.5 GiB", 3 << 29), ("2g", 2 * 10**9)],
)
def test_build_saves_its_memory_budget(run, filled, size, memory):
    run("build", filled, "--index", "flat", "--memory", size)
    with vstore.open(filled) as store:
        assert store._current().manifest.indexes["default"].asked_memory == memory
