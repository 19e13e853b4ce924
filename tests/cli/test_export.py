"""What `export` and `import` say about what a format loses."""

import pytest
from click.testing import CliRunner

import vstore
from vstore.cli import main


@pytest.mark.parametrize(("suffix", "is_lost"), [("jsonl", True), ("npy", True), ("pq", False)])
def test_an_export_names_the_settings_that_it_does_not_keep(tmp_path, suffix, is_lost):
    with vstore.open(tmp_path / "s", dim=1, metric="cosine") as store:
        store.add(1, [1.0])
    result = CliRunner().invoke(main, ["export", f"{tmp_path}/s", f"{tmp_path}/a.{suffix}"])
    assert result.exit_code == 0
    assert result.stderr.endswith("import with --metric cosine\n") == is_lost


def test_an_import_warns_of_numbers_that_become_text(tmp_path):
    (tmp_path / "a.csv").write_text("vector,x\n[1],1\n[1],2\n[1],about 3\n")
    result = CliRunner().invoke(main, ["import", f"{tmp_path}/s", f"{tmp_path}/a.csv"])
    assert result.stderr.startswith(f"Warning: {tmp_path}/a.csv: the numbers in 'x'")
