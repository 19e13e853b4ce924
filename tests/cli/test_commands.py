import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from vstore.cli import main

USAGE = "usage: recall [--smoke] <sift1m-dir>"


@pytest.mark.parametrize("command", [["info"], ["build"], ["rebuild"], ["search", 1]])
def test_a_missing_store_is_one_line_and_is_not_created(run, command):
    assert "absent" in run(command[0], "absent\nstore", *command[1:], status=1)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("arguments", [[], ["--smoke"], ["a", "b"], ["--rows", 5, "a"]])
def test_recall_has_one_invocation(run, arguments):
    assert run("recall", *arguments, status=2).startswith(USAGE)


def test_recall_prints_no_report_for_a_missing_corpus(run):
    assert "sift_base.fvecs" in run("recall", "--smoke", "absent", status=1)


@pytest.mark.parametrize(("arguments", "status"), [([], 2), (["absent"], 1)])
def test_the_recall_tool_exits_as_the_command_does(tmp_path, arguments, status):
    tool = Path(__file__).parents[2] / "tools/recall.py"
    result = subprocess.run(
        [sys.executable, tool, *arguments], cwd=tmp_path, capture_output=True, check=False
    )
    assert (result.returncode, result.stdout) == (status, b"")
    assert b"Traceback" not in result.stderr


def test_help_and_info_import_no_compiler(run, filled):
    run("build", filled, "--index", "ivf_flat")
    for arguments in (["--help"], ["info", filled], ["get", filled, "1"]):
        command = [sys.executable, "-X", "importtime", "-m", "vstore", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "vstore.cli.stores" in imports
        assert [name for name in ("numba", "llvmlite", "pyarrow") if f" {name}\n" in imports] == []


def test_the_shell_completes_commands(run):
    assert "_VSTORE_COMPLETE=bash_complete" in run("completion", "bash")
    words = {"_VSTORE_COMPLETE": "bash_complete", "COMP_WORDS": "vstore imp", "COMP_CWORD": "1"}
    assert CliRunner().invoke(main, env=words).stdout == "plain,import\n"


def test_a_closed_pipe_ends_a_command_quietly(filled):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "vstore", "get", filled, "1", "--json"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert result.stderr == b""


def test_after_warmup_nothing_is_compiled(tmp_path, filled):
    def cached_after(*arguments):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        subprocess.run([sys.executable, "-m", "vstore", *arguments], env=environment, check=True)
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/**/*.kernel")}

    warm = cached_after("warmup", filled)
    assert warm
    assert cached_after("search", filled, "1,2,3,4,5,6,7,8", "--where", '{"third": 1}') == warm
