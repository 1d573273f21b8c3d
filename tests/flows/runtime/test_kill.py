"""Real processes that are killed, run out of disk, or run at the same time."""

import os
import random
import signal
import sys
from pathlib import Path

import psutil
import pytest

from support.killing import Trials
from support.processes import assert_tables_sound, source_lock, until, wqcast
from support.projects import assert_same, table, write_project
from wqcast.flows.nightly import nightly

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")]
LEARNING = {"models": ["persistence", "lstm"], "targets": ["do", "ph"]}


@pytest.mark.parametrize(("kind", "kills"), [("run", 1), ("backfill", 2)])
def test_a_kill_at_a_random_moment_loses_nothing(tmp_path, prefect_server, kind, kills):
    trials = Trials(tmp_path, kind)
    for number in range(kills):
        print("killing at", share := random.random())
        trials.kill(share, everything=bool(number))


def test_a_run_starts_one_server_and_killed_workers_cost_only_a_retry(tmp_path, make_project):
    folder = write_project(tmp_path / "p", operations="workers = 2", **LEARNING)
    with source_lock(folder) as held, wqcast("run", folder, "--as-of", "latest") as command:
        until(lambda: list(Path(folder).glob("state/running/*")))
        [server] = command.family("server_process")
        assert [each.laddr.ip for each in server.net_connections() if each.status == psutil.CONN_LISTEN] == [
            "127.0.0.1"
        ]
        assert len(command.family()) == 1 + len(command.family("worker_main"))
        # One dies idle. Its replacement takes the first job, and another dies with a job in hand.
        workers = until(
            lambda: len(found := [p for p in command.family("worker_main") if not p.children()]) == 2 and found
        )
        first, second = sorted(workers, key=lambda process: process.pid)
        first.kill()
        second.suspend()
        held.release()
        until(lambda: set(command.family("worker_main")) - {second, second.parent()})
        second.kill()
        assert command.finish() == 0, command.output
    nightly(alone := make_project(**LEARNING), "latest")
    assert_same(folder, alone)


def test_a_full_disk_gets_one_message_and_the_next_run_finishes(make_project):
    import resource

    folder, whole = make_project(), make_project()
    for each in (folder, whole):
        nightly(each, "2024-02-27")
    # The system refuses any write that takes a file past this size.
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))}
    with wqcast("run", folder, "--as-of", "latest", env={"PYTHONDONTWRITEBYTECODE": "1"}, **limit) as command:
        assert command.finish() == 1
    assert command.output.count("The disk is full") == 1 and "Traceback" not in command.output
    assert_tables_sound(folder)
    for each in (folder, whole):
        nightly(each, "latest")
    assert_same(folder, whole)


def test_two_runs_and_a_backfill_at_once_all_publish(make_project):
    folder, alone = make_project(), make_project()
    with (
        source_lock(folder) as held,
        wqcast("run", folder, "--as-of", "latest") as newer,
        wqcast("backfill", folder, "--from", "2024-02-27", "--to", "2024-03-01") as past,
    ):
        until(lambda: len(list(Path(folder).glob("state/running/*"))) == 2)
        with wqcast("run", folder, "--as-of", "2024-02-28") as older:
            older.says("Waiting for another run")
            held.release()
            assert [each.finish() for each in (newer, past, older)] == [0, 0, 0]
    assert_tables_sound(folder)
    kinds = table(folder, "forecasts").groupby("as_of").kind.agg(set)
    assert list(kinds) == [{"backfill"}, {"issued"}, {"backfill"}, {"issued"}]
    assert list(table(folder, "runs").outcome) == ["ok"] * 3
    nightly(alone, "latest")
    assert_same(folder, alone, ["latest", "readings"])


def test_ctrl_c_gets_one_message(tmp_path):
    folder = write_project(tmp_path / "p", operations="workers = 2")
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "process_group": 0}
    with wqcast(
        "backfill", folder, "--from", "2024-02-01", "--to", "2024-03-01", "--every", "4h", **restore
    ) as command:
        until(lambda: list(Path(folder).glob("output/forecasts/rivers*")))
        command.family()
        os.killpg(command.process.pid, signal.SIGINT)  # as a terminal does
        assert command.finish() == 130
    assert [line for line in command.output.splitlines() if not line.startswith(("New", "rivers"))] == [
        "wqcast: interrupted. What was published is intact; the same command finishes the job."
    ]
    assert table(folder, "runs").problems[0][0] == "The run was interrupted."
