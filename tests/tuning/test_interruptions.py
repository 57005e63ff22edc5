"""Studies in real processes that are killed, run out of disk space or start concurrently."""

import os
import resource
import signal

import psutil
import pytest
import toy

from skdx.experiments import RunLogger
from skdx.registry import Store


def start_blocked_study(start_process, store, directory, workers):
    """A study of six trials, of which two are recorded and others are under way."""
    (directory / "fit_limit").write_text("2")
    process = start_process(toy.build_command(directory, trials=6, workers=workers))
    toy.wait_until(
        lambda: len(toy.read_fits(directory)) >= 2 + workers or process.poll() is not None
    )
    assert process.poll() is None, process.stdout.read()
    toy.wait_until(
        lambda: [run.info.status for run in toy.load_study_records(store)[2]].count("FINISHED") >= 2
    )
    return process, [
        trial for trial in toy.load_study_records(store)[0] if trial.state.is_finished()
    ]


def assert_study_resumes(store, directory, finished):
    (directory / "fit_limit").unlink(missing_ok=True)
    result = toy.run_search(directory, trials=6, workers=1)
    toy.assert_study_is_complete(store, 6)
    now = toy.load_study_records(store)[0]
    fitted = [fit["x"] for fit in toy.read_fits(directory)]
    for trial in finished:
        assert now[trial.number] == trial
        # Only the winner is fitted again, to be returned.
        assert fitted.count(trial.params["search.clf__x"]) == 1 + (trial.number == result.number)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_sigkill_ends_workers_and_study_resumes(start_process, store, tmp_path):
    process, finished = start_blocked_study(start_process, store, tmp_path, workers=2)
    process.kill()
    toy.wait_until(lambda: all(has_exited(fit["pid"]) for fit in toy.read_fits(tmp_path)))
    assert "RUNNING" in {trial.state.name for trial in toy.load_study_records(store)[0]}
    assert_study_resumes(store, tmp_path, finished)


def test_sigint_leaves_no_running_trial_and_study_resumes(start_process, store, tmp_path):
    process, finished = start_blocked_study(start_process, store, tmp_path, workers=2)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(120) != 0
    assert all(has_exited(fit["pid"]) for fit in toy.read_fits(tmp_path))
    trials, parent, children = toy.load_study_records(store)
    assert "RUNNING" not in {trial.state.name for trial in trials}
    assert (parent.info.status, {run.info.status for run in children}) == ("KILLED", {"FINISHED"})
    assert_study_resumes(store, tmp_path, finished)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_full_disk_is_reported_and_study_resumes(start_process, store, tmp_path):
    process, finished = start_blocked_study(start_process, store, tmp_path, workers=1)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2000, 2000))  # no database can grow
    (tmp_path / "fit_limit").unlink()
    output = process.communicate(timeout=120)[0]
    assert "The store cannot be used: disk I/O error. Check its free space" in output
    assert_study_resumes(store, tmp_path, finished)


def test_missing_and_incomplete_runs_are_logged_once(store, monkeypatch):
    def raise_exit(self, *_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(type(store.open_client()), "set_terminated", raise_exit)
        toy.run_search(trials=2, workers=1)
    assert [run.info.status for run in toy.load_study_records(store)[2]] == ["RUNNING"]
    with monkeypatch.context() as patch:
        patch.setattr(RunLogger, "log_child_run", lambda *_, **__: None)
        toy.run_search(trials=2, workers=1)
    toy.run_search(trials=2, workers=1)
    toy.assert_study_is_complete(store, 2)


def test_concurrent_processes_share_one_study(start_process, tmp_path):
    processes = [start_process(toy.build_command(tmp_path, trials=5, workers=1)) for _ in range(3)]
    for process in processes:
        output = process.communicate(timeout=240)[0]
        assert process.returncode == 0, output
    toy.assert_study_is_complete(Store(), 5)
    assert (
        len(toy.read_fits(tmp_path)) == 5 + 2
    )  # the two that waited fit the winner for themselves


def test_workers_are_single_threaded_and_sample_distinct_points(store, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    toy.run_search(tmp_path, {"clf__x": [1, 2, 3, 4, 5, 6, 7]}, workers=3)
    toy.assert_study_is_complete(store, 7)
    fits = toy.read_fits(tmp_path)
    assert sorted(fit["x"] for fit in fits) == [1, 2, 3, 4, 5, 6, 7]
    assert {fit["threads"] for fit in fits} == {1}
    assert os.getpid() not in {fit["pid"] for fit in fits}


def test_crashing_trial_is_isolated(store):
    result = toy.run_search(space={"clf__behavior": ["fit", "crash", "other"]}, workers=2)
    assert list(result.holes["clf__behavior"]) == ["crash"]
    assert "Its worker died" in result.holes["error"].item()
    assert list(result.trials["state"]).count("complete") == 2
