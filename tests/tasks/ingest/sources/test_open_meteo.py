"""Against a loopback server that gives the replies which Open-Meteo documents."""

import json
import logging
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
import pandas as pd
import pytest

from support.processes import until
from wqcast.tasks.ingest.sources.open_meteo import service as open_meteo
from wqcast.tasks.settings.sources import OpenMeteo
from wqcast.tasks.store.load import load_driver_forecasts

UNITS = {
    "temperature_2m": "°C",
    "relative_humidity_2m": "%",
    "dew_point_2m": "°C",
    "surface_pressure": "hPa",
    "precipitation": "mm",
    "shortwave_radiation": "W/m²",
    "wind_speed_10m": "m/s",
    "wind_direction_10m": "°",
}
NOT_IN_PLAN = (403, {"error": True, "reason": "This API endpoint requires the API Professional or Enterprise plan"})


def run_start(hour, days):
    """When the run began that gives an hour's `_previous_dayN`: the newest six-hourly one with that much lead."""
    return (hour - pd.Timedelta(days=days)).floor("6h")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address = urlsplit(self.path)
        asked = dict(parse_qsl(address.query), api=address.path.strip("/"))
        self.server.asked.append(asked)
        faults = self.server.faults[asked["api"]]
        status, body = faults.pop(0) if faults else (200, self.weather(asked))
        if status is None:
            if self.server.released.wait(60):
                return
            status, body = 400, {"error": True, "reason": "The client never timed out"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def weather(self, asked):
        """Each value is its hour of the day. An earlier run's temperature is instead its lead, in tens of hours."""
        if "start_date" in asked:
            first, stop = pd.Timestamp(asked["start_date"]), pd.Timestamp(asked["end_date"]) + pd.Timedelta(days=1)
        else:
            first = self.server.today - pd.Timedelta(days=int(asked["past_days"]))
            stop = self.server.today + pd.Timedelta(days=int(asked["forecast_days"]))
        hours = pd.date_range(first, stop, freq="h", inclusive="left", unit="s")
        hourly, units = {"time": hours.asi8.tolist()}, {"time": "unixtime"}
        for name in asked["hourly"].split(","):
            variable, _, days = name.partition("_previous_day")
            hourly[name], units[name] = hours.hour.tolist(), UNITS[variable]
            if days and variable == "temperature_2m":
                hourly[name] = ((hours - run_start(hours, int(days))) / pd.Timedelta("10h")).tolist()
            if variable == "dew_point_2m" or asked["api"] in self.server.empty:
                hourly[name], units[name] = [None] * len(hours), "undefined"
        self.server.calls += max(1, (len(hourly) - 1) / 10 * max(1, len(hours) / 24 / 14))
        return {"utc_offset_seconds": 0, "hourly_units": units, "hourly": hourly}

    def log_message(self, *_):
        pass


def site(server, keys='history = "20d"\napi_key_env = "METEO_KEY"', forecast_history="0d"):
    url = f"http://127.0.0.1:{server.server_port}"
    urls = "".join(f'{api}_url = "{url}/{api}"\n' for api in ("forecast", "archive", "previous_runs"))
    place = f'latitude = 30\nlongitude = 120\nforecast_days = 2\nforecast_history = "{forecast_history}"\n'
    return f'serves = ["*"]\n[sources.open_meteo]\n{place}{urls}{keys}\n'


@pytest.fixture
def service(space, monkeypatch):
    monkeypatch.setattr(open_meteo.fetch.retry, "sleep", lambda _: None)
    monkeypatch.setenv("METEO_KEY", "key-not-to-be-shown")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.faults, server.empty, server.calls = [], defaultdict(list), set(), 0
        server.today, server.released = pd.Timestamp("2024-06-01"), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        space.configure(site(server))
        yield server
        server.released.set()
        server.shutdown()


def test_past_hours_are_readings_and_coming_hours_a_forecast(space, service):
    now = pd.Timestamp("2024-06-01 10:30", tz="UTC")
    assert space.ingest("2024-06-01 10:30").problems == []
    readings, driver_forecasts = space.load(), load_driver_forecasts(space.project)
    assert readings.end.max() < now < driver_forecasts.end.min()
    assert (driver_forecasts.issued_at == now).all()
    assert "dew_point" not in set(readings.parameter)
    for parameter in ("rain", "radiation"):
        rows = readings[readings.parameter == parameter]
        assert len(rows) == 20 * 24 + 11
        assert (rows.end.dt.hour == rows.value).all() and (rows.end - rows.start == pd.Timedelta("1h")).all()


def test_archive_is_asked_only_for_gaps_and_each_issue_is_kept(space, service):
    for day, requests in (("2024-06-01", 2), ("2024-06-01", 3), ("2024-06-02", 4), ("2024-06-20", 6)):
        service.today = pd.Timestamp(day)
        space.ingest(f"{day} 0{requests}:00")
        assert len(service.asked) == requests
    assert load_driver_forecasts(space.project).issued_at.dt.day.unique().tolist() == [1, 2, 20]
    assert space.load().query("parameter == 'air_temp'").start.diff().max() == pd.Timedelta("1h")


def test_server_error_and_timeout_are_tried_again(space, service, monkeypatch):
    faults = service.faults["forecast"] = [(502, "Bad gateway"), (None, None)]
    # Only the try that gets no answer has a short timeout, so that a slow machine cannot fail the others.
    timeouts = [httpx.Timeout(30, read=0.1), open_meteo.TIMEOUT]

    def between_tries(_):
        until(lambda: len(faults) < len(timeouts))
        monkeypatch.setattr(open_meteo, "TIMEOUT", timeouts.pop(0))

    monkeypatch.setattr(open_meteo.fetch.retry, "sleep", between_tries)
    assert space.ingest().problems == []
    assert [asked["api"] for asked in service.asked].count("forecast") == 3


@pytest.mark.parametrize(("status", "kind"), [(400, "problems"), (429, "notices")])
def test_refusal_is_reported_once_without_the_key_and_made_up_next_run(space, service, caplog, status, kind):
    caplog.set_level(logging.INFO)
    service.faults["archive"] = [(status, {"error": True, "reason": "No, key-not-to-be-shown"})]
    result = space.ingest()
    (message,) = result.problems + result.notices
    assert f"the service answered {status}: No, ***" in message and getattr(result, kind)
    assert not result.retry and len(service.asked) == 2
    assert "key-not-to-be-shown" not in caplog.text
    space.ingest()
    assert space.load().end.min() == pd.Timestamp("2024-05-12", tz="UTC")


def test_key_written_as_its_variables_name_is_not_shown(space, service):
    space.configure(site(service, 'api_key_env = "aB3dE9xYz"'))
    (problem,) = space.ingest().problems
    assert "api_key_env" in problem and "aB3dE9xYz" not in problem


def test_days_for_which_the_archive_gave_no_values_are_asked_for_again(space, service):
    service.empty = {"archive"}
    result = space.ingest()
    assert not result.problems and "13 days of past weather (2024-05-12 to 2024-05-24)" in result.notices[0]
    service.empty = set()
    assert space.ingest().notices == []
    assert space.load().end.min() == pd.Timestamp("2024-05-12", tz="UTC")


def test_standard_plan_is_told_once_and_gets_what_the_forecast_service_has(space, service):
    space.configure(site(service, 'api_key_env = "METEO_KEY"', "365d"))
    service.faults["archive"] = [NOT_IN_PLAN] * 2
    first, second = space.ingest(), space.ingest()
    assert (first.problems, second.problems, second.notices) == ([], [], [])
    assert "plan has no archives" in first.notices[0]
    assert space.load().end.min() == pd.Timestamp("2024-06-01", tz="UTC") - pd.Timedelta(days=92)


def test_archived_forecasts_hold_only_runs_published_before_their_issue(space, service):
    space.configure(site(service, forecast_history="20d"))
    assert space.ingest("2024-06-01 10:30").problems == []
    rows = load_driver_forecasts(space.project).query("parameter == 'air_temp'")
    archived = rows[rows.issued_at < pd.Timestamp("2024-06-01 10:30", tz="UTC")]
    assert rows.issued_at.max() == pd.Timestamp("2024-06-01 10:30", tz="UTC")
    started = archived.end - pd.to_timedelta((archived.value * 10).round(), "h")
    assert (archived.issued_at - started).between(pd.Timedelta("12h"), pd.Timedelta("42h")).all()
    issues = pd.date_range("2024-05-11 23:00", "2024-05-31 23:00", tz="UTC")
    assert set(archived.groupby("issued_at").size()[issues]) == {156}
    assert (archived.end > archived.issued_at).all() and not archived.duplicated(["issued_at", "end"]).any()
    service.asked.clear()
    space.ingest("2024-06-02")
    assert [asked["api"] for asked in service.asked] == ["forecast"]


def test_sources_share_the_free_rate_limit_and_finish_on_later_nights(space, service):
    one = site(service, 'history = "20d"', "150d")
    space.configure(one, "".join(f'[[sources]]\nname = "site {number}"\n{one}' for number in range(11)))
    assert "rate limit" in space.ingest().notices[0]
    assert service.calls <= 600 / 12
    assert space.ingest().notices == []
    assert load_driver_forecasts(space.project).end.min() == pd.Timestamp("2024-01-03", tz="UTC")


def test_site_with_its_own_server_asks_the_public_one_for_no_forecasts():
    public = open_meteo.Service(OpenMeteo(latitude=30, longitude=120), "key")
    own = open_meteo.Service(OpenMeteo(latitude=30, longitude=120, forecast_url="http://127.0.0.1/v1/forecast"), "")
    assert public.previous_runs_url == "https://customer-previous-runs-api.open-meteo.com/v1/forecast"
    assert own.previous_runs_url is None
