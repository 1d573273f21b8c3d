import numpy as np

from wq_models import simulator

HOURS = np.arange(480_000.0, 480_000 + 24 * 60)
SITE = simulator.River(do=8, swing=1, nh3n=0.3, tp=0.1, lag=6)


def test_oxygen_peaks_in_the_afternoon():
    rng = np.random.default_rng(0)
    oxygen = simulator.river(rng, HOURS, simulator.weather(rng, HOURS), SITE)["do"]
    assert 14 <= oxygen.reshape(-1, 24).mean(axis=0).argmax() <= 18


def test_a_storm_shows_only_after_its_rain():
    dry = simulator.weather(np.random.default_rng(0), HOURS) | {"rain": np.zeros(len(HOURS))}
    wet = dry | {"rain": np.where(HOURS[500] == HOURS, 40.0, 0)}
    before, after = (simulator.river(np.random.default_rng(1), HOURS, sky, SITE) for sky in (dry, wet))
    assert np.flatnonzero(after["nh3n"] != before["nh3n"])[0] == 500 + SITE.lag
    assert after["nh3n"][512] > 1.5 * before["nh3n"][512]
    assert after["do"][512] < before["do"][512] - 0.5


def test_gaps_spare_the_newest_readings():
    lost = np.isnan(simulator.with_gaps(np.random.default_rng(0), np.ones(1000), outages=5, longest=10))
    assert 10 < lost.sum() < 80
    assert not lost[-10:].any()
