"""Runs the code that the documentation shows, and follows its links."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import vstore
from vstore.cli import main

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


def text(page):
    return (ROOT / page).read_text("utf-8")


def samples(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL))


def commands(page):
    return re.findall(r"^\$ vstore (.*)", samples(page, "console"), re.MULTILINE)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING_V2", "false")


@pytest.mark.parametrize("page", [page for page in PAGES if samples(page, "python")])
def test_python_samples_run(page):
    exec(compile(samples(page, "python"), page, "exec"), {})


@pytest.mark.parametrize("page", list(filter(commands, PAGES)))
def test_command_samples_run(page):
    rows = np.random.default_rng(0).standard_normal((505, 4))
    np.save("base.npy", rows[:500])
    np.save("queries.npy", rows[500:])
    for command in commands(page):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, f"{command}: {result.output}"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", text(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", text(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_manual_names_every_page_command_and_call():
    assert [page for page in PAGES[1:] if f"({page})" not in text("README.md")] == []
    assert [name for name in main.commands if f"| `{name} " not in text("docs/cli.md")] == []
    methods = [name for name, _ in inspect.getmembers(vstore.Store) if not name.startswith("_")]
    words = set(re.findall(r"\w+", text("docs/api.md")))
    assert [name for name in [*vstore.__all__, *methods] if name not in words] == []
