"""Runs the code that the documentation shows."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from vstore.cli import main

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", "docs/guide.md"]


def samples(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_python_samples_run(page, capsys):
    exec(compile(samples(page, "python"), page, "exec"), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES)
def test_command_samples_run(page):
    rows = np.random.default_rng(0).standard_normal((505, 4))
    np.save("base.npy", rows[:500])
    np.save("queries.npy", rows[500:])
    commands = re.findall(r"^\$ vstore (.*)", samples(page, "console"), re.MULTILINE)
    assert commands
    for command in commands:
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, f"{command}: {result.output}"


def test_the_quickstart_reaches_the_recall_that_it_asks_for(capsys):
    runpy.run_path(str(ROOT / "examples/quickstart.py"), run_name="__main__")
    (recall,) = re.findall(r"recall@10 ([\d.]+)", capsys.readouterr().out)
    assert float(recall) >= 0.95


@pytest.mark.parametrize("page", PAGES)
def test_linked_pages_exist(page):
    links = re.findall(r"\]\(([\w/]+\.md)", (ROOT / page).read_text())
    assert links
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
