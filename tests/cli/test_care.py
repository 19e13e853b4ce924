import json

from click.testing import CliRunner

import vstore
from vstore.cli import main


def test_maintain_and_compact_follow_a_manual_index(run, filled, vectors):
    run("build", filled, "--index", "flat", "--upkeep", "manual")
    with vstore.open(filled) as store:
        store.upsert(range(5), vectors[:5])

    def info():
        return json.loads(run("info", filled, "--json"))

    assert info()["indexes"]["default"]["newer_rows"] == 5
    run("maintain", filled)
    assert (info()["indexes"]["default"]["newer_rows"], info()["dead_rows"]) == (0, 5)
    assert json.loads(run("compact", filled, "--json"))["rows"] == 300
    assert info()["dead_rows"] == 0


def test_a_backup_verifies_and_is_never_overwritten(run, filled):
    assert json.loads(run("backup", filled, "copy", "--json"))["rows"] == 300
    assert run("verify", "copy") == "ok\n"
    assert run("repair", "copy") == "nothing to repair\n"
    assert "is a store" in run("backup", filled, "copy", status=1)


def test_a_store_that_does_not_open_is_verified_and_repaired(run, filled):
    run("delete", filled, 0)
    run("compact", filled)
    (filled / "1.vectors").unlink()
    found = CliRunner().invoke(main, ["verify", str(filled), "--json"])
    assert (found.exit_code, json.loads(found.stdout)["ok"]) == (1, False)
    assert "repair" in found.stderr
    printed = run("repair", filled)
    assert "set 299 rows aside" in printed
    assert printed.split()[-299:] == list(map(str, range(1, 300)))
    run("verify", filled)
