"""A backfill's identity is stored. If it changed within a release, every stored backfill would start afresh."""

import pytest

from wqcast.tasks.lineages import backfill
from wqcast.tasks.project import Project
from wqcast.tasks.settings import parse_settings
from wqcast.tasks.store.runs import BACKFILL, Run


@pytest.mark.parametrize(
    ("threshold", "identity"),
    [
        ({}, "58889a0f7cabb49ecc72"),
        ({"alert_above": 0.5}, "f4a47531ed27581b8da8"),
        ({"alert_above": 0.3}, "9203db3e8ae9c6df0627"),
    ],
)
def test_the_same_settings_give_the_identity_that_was_stored(tmp_path, monkeypatch, threshold, identity):
    monkeypatch.setattr(backfill, "version", lambda _: "0.2.0")
    group = {"targets": ["do"], "step": "4h", "horizon": "1d", "models": ["persistence"], **threshold}
    given = {"timezone": "UTC", "sources": [{"name": "sondes", "path": "data"}], "groups": {"rivers": group}}
    project = Project(tmp_path, parse_settings(given, "settings"))
    request = backfill.Request.parse(project, "2024-02-20", "2024-02-21", "1d", None)
    assert backfill.Backfill(project, "rivers", request, None, Run("id", BACKFILL)).identity == f"backfill-{identity}"
