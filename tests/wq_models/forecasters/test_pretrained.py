"""Which weights the pretrained member takes, on small untrained models."""

import hashlib
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from huggingface_hub import constants

from support.histories import history_of, tiny_chronos3, tiny_pretrained, with_drivers
from support.members import LEADS, work
from wq_models.forecasters.base import Brief
from wq_models.forecasters.common.hub import PINNED, find_weights
from wq_models.forecasters.pretrained import Chronos

NAME = "amazon/chronos-2"
READINGS = np.random.default_rng(0).normal(8, 1, (2, 120))


@pytest.mark.parametrize("save", [tiny_pretrained, tiny_chronos3])
def test_either_generation_forecasts_with_drivers_and_records_its_weights(tmp_path, save):
    folder, history = save(tmp_path), history_of(do=READINGS, air_temp=READINGS[::-1])
    mild, warm = (
        work("chronos-2", with_drivers(history, LEADS, since=120, air_temp=np.full(130, level)), pretrained=folder)
        for level in (8, 12)
    )
    assert np.isfinite(mild.forecast).all() and not np.array_equal(mild.forecast, warm.forecast)
    digest = hashlib.sha256((tmp_path / "model.safetensors").read_bytes()).hexdigest()
    assert {each.name: each.text for each in mild.findings}["sha256"] == digest


def test_a_daily_mean_is_forecast_from_the_hours(tmp_path):
    history, folder = history_of("1d", flow=READINGS), tiny_pretrained(tmp_path)
    hours = np.full((2, 120, 24), np.nan, np.float32)
    hours[..., ::4] = READINGS[..., None] + np.tile([-1, 1], 3)

    def predict(history, leads):
        return Chronos(Brief("chronos-2", ("flow",), leads, pretrained=folder)).predict(history, np.arange(2))

    fine = predict(history_of(flow=hours[..., ::4].reshape(2, -1)), 6 * LEADS).reshape(2, 1, LEADS, 6, -1)
    np.testing.assert_allclose(predict(replace(history, parts={"flow": hours}), LEADS), fine.mean(axis=3), rtol=1e-4)


def test_the_default_model_keeps_its_pinned_weights_when_the_hub_moves_on(tmp_path, monkeypatch):
    digest, commit = PINNED[NAME]
    repository, newer = tmp_path / "models--amazon--chronos-2", "a" * 40
    for revision, blob in ((commit, digest), (newer, "b" * 64)):
        for folder in (repository / "snapshots" / revision, repository / "blobs", repository / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        (repository / "blobs" / blob).touch()
        (repository / "snapshots" / revision / "config.json").touch()
        (repository / "snapshots" / revision / "model.safetensors").symlink_to(Path("../../blobs") / blob)
    (repository / "refs/main").write_text(newer)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert (find_weights(NAME, None).revision, find_weights(NAME, None).sha256) == (commit, digest)
    assert find_weights(NAME, newer).revision == newer


@pytest.mark.parametrize(
    ("group_size", "context", "read"), [(2, None, 1024), (50, None, 416), (5000, None, 128), (5000, 96, 96)]
)
def test_a_larger_group_reads_a_shorter_context_unless_it_is_set(tmp_path, group_size, context, read):
    brief = Brief("chronos-2", ("do",), LEADS, pretrained=tiny_pretrained(tmp_path), context=context)

    def forecast(steps):
        model = Chronos(replace(brief, group_size=group_size))
        return model.predict(history_of(do=np.tile(READINGS, 10)[:, -steps:]), np.arange(2))

    assert np.array_equal(forecast(1200), forecast(read)) and not np.array_equal(forecast(1200), forecast(read - 1))


@pytest.mark.skipif(sys.platform != "linux", reason="needs the process's memory maps")
@pytest.mark.parametrize(("capability", "mapped"), [("avx2", True), ("avx512_bf16", False)])
def test_the_weights_are_in_memory_once(tmp_path, monkeypatch, capability, mapped):
    """Workers share the mapped file, unless each has its own copy in bfloat16."""
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {capability: True})
    model = Chronos(Brief("chronos-2", ("do",), LEADS, pretrained=tiny_pretrained(tmp_path), device="cpu"))
    assert np.isfinite(model.predict(history_of(do=READINGS), np.arange(2))).all()
    files = [each.path for each in psutil.Process().memory_maps()]
    assert (str(tmp_path / "model.safetensors") in files) == mapped
