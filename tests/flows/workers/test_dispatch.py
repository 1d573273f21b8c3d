import pytest

from support.histories import tiny_pretrained
from support.projects import ago, assert_same, edit, simulated_readings, table
from wq_models.ensemble.member import MemberJob
from wqcast.flows.backfill import backfill
from wqcast.flows.workers.local_pool import Processes


@pytest.mark.slow
def test_blocks_run_side_by_side_and_ahead_give_the_same_tables_as_one_worker(make_project, tmp_path, monkeypatch):
    readings, weights = simulated_readings(12, [f"S{n}" for n in range(17)]), tiny_pretrained(tmp_path / "weights")
    folders = [make_project(readings, models=["chronos-2"], operations=f"workers = {count}") for count in (1, 2)]
    sent, send = [], Processes.run
    monkeypatch.setattr(Processes, "run", lambda pool, worker, job: sent.append(job) or send(pool, worker, job))
    for folder in folders:
        edit(folder, "[training]", f"[training]\npretrained = '{weights}'")
        assert backfill(folder, ago("4D"), ago("1D")).problems == []
    assert_same(*folders, ["forecasts", "members", "weights", "learned"])
    assert set(table(folders[1], "forecasts").model) == {"chronos-2"}

    pretrained = [job for job in sent if isinstance(job, MemberJob) and job.brief.model == "chronos-2"]
    blocks = [(job.history.origin, job.history.stations) for job in pretrained]
    assert len(set(blocks)) == len(blocks) and max(len(stations) for _, stations in blocks) < 17
    # The last origin's blocks were sent before the second origin's other member.
    second = [at for at, job in enumerate(sent) if job.brief.model == "persistence"][1]
    assert max(job.history.origin for job in sent[:second]) == max(blocks)[0]
