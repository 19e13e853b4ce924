"""A short run of each trial in docs/durability.md. tools/soak.py runs them at length."""

import pytest

from trials import crashes, crowds, damage, inputs, power
from trials.stage import JOBS
from vstore.indexes.registry import KINDS
from vstore.storage import files

every_job = pytest.mark.parametrize("job", ["create", *JOBS])


def assert_passes(outcomes, at_least):
    outcomes = list(outcomes)
    assert list(filter(None, outcomes)) == []
    assert len(outcomes) >= at_least


@every_job
def test_a_kill_at_every_step(tmp_path, job):
    assert_passes(crashes.kill_at_every_step(tmp_path, job), 4)


def test_kills_at_random_moments(tmp_path):
    assert_passes(crashes.kill_at_random(tmp_path, 20), 20)


@every_job
def test_simulated_power_cuts(tmp_path, job):
    assert_passes(power.simulated_cuts(tmp_path, job, every=5), 5)


@pytest.mark.parametrize("forgotten", [".vectors", "store"])
def test_simulated_power_cuts_notice_a_missing_sync(tmp_path, monkeypatch, forgotten):
    sync = files.sync
    monkeypatch.setattr(files, "sync", lambda path: path.endswith(forgotten) or sync(path))
    assert any(power.simulated_cuts(tmp_path, "large write", every=1000))


@every_job
def test_a_full_disk_or_an_error_at_every_step(tmp_path, job):
    assert_passes(crashes.fail_at_every_step(tmp_path, job), 4)


def test_damage_to_every_file(tmp_path):
    assert_passes(damage.damage_files(tmp_path, 30, []), 30)


@pytest.mark.parametrize("kind", KINDS)
def test_noise_in_the_unchecked_bulk_of_an_index(tmp_path, kind):
    assert_passes(damage.damage_unchecked_index(tmp_path, kind, 4), 4)


def test_contending_processes_and_threads(tmp_path):
    assert_passes(crowds.contend(tmp_path, 2, {}), 5)


def test_crowded_and_restricted_hosts(tmp_path):
    assert_passes(crowds.hosts(tmp_path, readers=130, stores=130), 5)


def test_an_idle_reader_during_many_commits(tmp_path):
    assert_passes(crowds.churn(tmp_path, 1500, 3000, {}), 3)


@pytest.mark.parametrize("suffix", inputs.SUFFIXES)
def test_mangled_files(tmp_path, suffix):
    assert_passes(inputs.fuzz_files(tmp_path, suffix, 8), 8)


def test_random_filters(tmp_path):
    assert_passes(inputs.fuzz_filters(tmp_path, 1000), 1000)


def test_input_past_each_limit(tmp_path):
    assert_passes(inputs.exceed_limits(tmp_path), 14)
