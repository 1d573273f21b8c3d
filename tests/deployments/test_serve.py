"""`wqcast serve` on real processes: its server, its schedule, its death, and its UI in a browser."""

import os
import re
import signal
import socket
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest

from support.browser import chromium
from support.processes import assert_tables_sound, source_lock, started, until, wqcast
from support.projects import simulated_readings, table, write_project
from support.webhook import webhook
from wqcast import deployments
from wqcast.deployments.serve import cron, serve_project
from wqcast.tasks.errors import UserError
from wqcast.tasks.project import Project
from wqcast.tasks.store.tables import Output

NEVER = 'schedule = "0 2 29 2 *"'
NOTIFY = 'notify = [{ url_env = "HOOK" }]'
POLL_SECONDS = 0.3  # between questions to the server, which shares the processor with the runs
QUICK = {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
# The UI redraws a run's graph at every frame, which without a GPU takes a whole core.
FEW_FRAMES = """
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 250);
window.cancelAnimationFrame = clearTimeout;
"""
HOSTILE = "<script>document.title='x'</script> | ![i](/x.png) 清水桥"


def fresh_readings(**options):
    return simulated_readings(end=pd.Timestamp.now("UTC").tz_localize(None).floor("4h"), **options)


class Served:
    def __init__(self, command, folder):
        command.says("Serving")
        self.command, self.address = command, re.search(r"http://127.0.0.1:\d+", command.output)[0]
        self.password = (Path(folder) / "state" / "prefect" / "password").read_text()
        self._client = httpx.Client(auth=tuple(self.password.split(":")), timeout=60, trust_env=False)
        self.env = QUICK | {"PREFECT_API_URL": f"{self.address}/api", "PREFECT_API_AUTH_STRING": self.password}

    def ask(self, method, path, **body):
        """One request, as the UI makes it: a 503 is not asked again."""
        reply = self._client.request(method, f"{self.address}/api{path}", json=body).raise_for_status()
        return reply.json() if reply.content else None

    def of_run(self, what, run):
        """A run's `artifacts`, `task_runs` or `logs`."""
        if what == "logs":
            return self.ask("POST", "/logs/filter", logs={"flow_run_id": {"any_": [run]}})
        return self.ask("POST", f"/{what}/filter", flow_runs={"id": {"any_": [run]}})

    def task_states(self, run):
        time.sleep(POLL_SECONDS)
        return {each["name"]: each["state_type"] for each in self.of_run("task_runs", run)}

    def deployment(self, prefix):
        return next(each for each in self.ask("POST", "/deployments/filter") if re.fullmatch(prefix, each["name"]))

    def start(self, name, at=None, **parameters):
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": (at or pd.Timestamp.now("UTC")).isoformat()}}
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.ask("POST", path, parameters=parameters, state=state)["id"]

    def state(self, run):
        return self.ask("GET", f"/flow_runs/{run}")["state"]["name"]

    def ended(self, run):
        final = ("Completed", "Failed", "Partial", "Crashed", "Cancelled")
        until(lambda: self.state(run) in final or time.sleep(POLL_SECONDS))
        return self.state(run)


@contextmanager
def serving(folder, **env):
    with wqcast("serve", folder, "--port", "0", env=QUICK | env) as command:
        yield Served(command, folder)


def marked_running(folder, run):
    until(lambda: list((Path(folder) / "state" / "running").glob(f"*.{run}")))


def test_the_schedule_is_in_the_projects_zone(tmp_path):
    path = Path(write_project(tmp_path)) / "wqcast.toml"
    text = path.read_text()
    for written, named in (("Asia/Shanghai", "Asia/Shanghai"), ("+08:00", "Etc/GMT-8"), ("-05:00", "Etc/GMT+5")):
        path.write_text(text.replace('"UTC"', f'"{written}"'))
        schedule = cron(Project.open(tmp_path))
        assert (schedule.cron, schedule.timezone) == ("0 2 * * *", named)
    path.write_text(text.replace('"UTC"', '"+05:30"'))
    with pytest.raises(UserError, match="Name the zone"):
        serve_project(Project.open(tmp_path), 0)


@pytest.mark.slow
def test_a_schedule_publishes_and_survives_being_killed(tmp_path):
    folder = write_project(tmp_path / "p", fresh_readings(), operations=f'schedule = "* * * * *"\n{NOTIFY}')
    settings, state = Path(folder) / "wqcast.toml", Path(folder) / "state"
    with webhook() as hook:
        with serving(folder, HOOK=hook.url) as served:
            assert served.password not in served.command.output
            for auth in (None, ("wqcast", "wrong")):
                reply = httpx.post(f"{served.address}/api/flow_runs/filter", auth=auth, trust_env=False)
                assert reply.status_code == 401
            sockets = [each for p in served.command.family() for each in p.net_connections()]
            assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

            until(lambda: list((Path(folder) / "output" / "runs").glob("2*")), 150)
            first = table(folder, "runs").iloc[0]
            assert served.ended(first.run_id) == "Completed"
            due = pd.Timestamp(served.ask("GET", f"/flow_runs/{first.run_id}")["expected_start_time"])
            assert first.as_of == due == due.floor("min") < first.started_at
            assert len(table(folder, "forecasts")) == 2 * 6

            # A run stops at the source's lock, so the kill meets it under way.
            with source_lock(folder):
                served.start("nightly")
                dead = until(lambda: list((state / "running").iterdir()))[0].name.split(".")[2]
                missed = served.start("nightly", at=(night := due - pd.Timedelta("1D")))
                nightly = served.deployment("nightly")
                pause = f"/deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}"
                served.ask("PATCH", pause, active=False)
                served.command.kill(everything=True)
        assert_tables_sound(folder)

        settings.write_text(settings.read_text().replace('schedule = "* * * * *"', NEVER))
        with serving(folder, HOOK=hook.url) as served:
            assert served.state(dead) == "Crashed" and "is PAUSED" in served.command.output
            assert served.state(first.run_id) == "Completed"
            assert [each["subject"] for each in hook.heard] == ["wqcast p: the run crashed"]
            assert served.ended(missed) == "Completed"
            # On a slow machine, more minutes were due before the schedule was paused.
            due_runs = {"state": {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING"]}}}
            for each in served.ask("POST", "/flow_runs/filter", flow_runs=due_runs, sort="EXPECTED_START_TIME_ASC"):
                assert served.ended(each["id"]) == "Completed"
            runs = table(folder, "runs").set_index("run_id")
            assert (runs.outcome[dead], runs.as_of[missed]) == ("failed", night)

            with source_lock(folder):
                marked_running(folder, served.start("nightly"))
                served.command.family()
                served.command.process.send_signal(signal.SIGTERM)
                assert served.command.finish() == 0
            assert "Traceback" not in served.command.output and len(hook.heard) == 1


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """A served project with one stale station, and one with a hostile name and a breach ahead.

    The server starts on a damaged database.
    """
    readings = fresh_readings(stations=("Upper Weir", HOSTILE, "Old Mill"))
    readings = readings[(readings.station != "Old Mill") | (readings.time < readings.time.max() - pd.Timedelta("9D"))]
    readings.loc[readings.index[readings.station == HOSTILE][-5], "do"] = 6553.5
    limits = 'limits = [{ parameter = "do", lower = 9.5 }]'
    operations = f"workers = 1\n{NEVER}\n{NOTIFY}"
    folder = tmp_path_factory.mktemp("serve") / "riverside"
    write_project(folder, readings, models=["persistence", "seasonal-naive"], group=limits, operations=operations)
    (folder / "state" / "prefect").mkdir(parents=True)
    (folder / "state" / "prefect" / "prefect.db").write_text("not a database" * 100)
    with webhook() as hook, serving(folder, HOOK=hook.url) as served:
        served.folder, served.heard = folder, hook.heard
        served.env["HOOK"] = hook.url
        yield served
        # Its children follow it, whatever ends it.
        served.command.kill()


@pytest.fixture(scope="module")
def signed_in(ui):
    """A browser that has signed in at `localhost`, as through a tunnel."""
    from playwright.sync_api import expect

    address = ui.address.replace("127.0.0.1", "localhost")
    expect.set_options(timeout=60_000)
    name, secret = ui.password.split(":")
    options = {"viewport": {"width": 1400, "height": 1100}, "http_credentials": {"username": name, "password": secret}}
    with chromium() as browser:
        context = browser.new_context(base_url=address, **options)
        context.set_default_timeout(60_000)
        context.route(lambda url: not url.startswith(address), lambda route: route.abort())
        context.add_init_script(FEW_FRAMES)
        with context.new_page() as page:
            page.goto("/deployments")
            page.locator("input[type=password]").fill(ui.password)
            page.keyboard.press("Enter")
            expect(page.get_by_text("backfill").first).to_be_visible()
        yield context


@pytest.fixture
def page(signed_in):
    with signed_in.new_page() as page:
        yield page


def choose(page, run, action):
    """Choose an action from a run's menu, and confirm it."""
    page.goto(f"/runs/flow-run/{run}")
    page.get_by_role("button", name="Open menu").first.click()
    page.get_by_role("menuitem", name=action).click()
    page.get_by_role("alertdialog").get_by_role("button").last.click()


def artifact_ids(ui, run):
    found = [each for each in ui.of_run("artifacts", run) if each["key"]]
    assert len({each["key"] for each in found}) == len(found)
    return {each["key"]: each["id"] for each in found}


@pytest.mark.slow
def test_the_run_page_shows_the_problem_the_tasks_and_the_artifacts(ui, page, tmp_path):
    from playwright.sync_api import expect

    run = ui.start("nightly")
    assert ui.ended(run) == "Partial"
    shots, artifacts = Path(os.environ.get("WQCAST_SCREENSHOTS", tmp_path)), artifact_ids(ui, run)
    assert set(artifacts) == {"outcome", "alerts", "leaderboard", "data-quality"}
    page.goto(f"/runs/flow-run/{run}")
    expect(page.get_by_text("Partial").first).to_be_visible()
    expect(page.get_by_text("too stale to forecast: Old Mill").first).to_be_visible()
    page.screenshot(path=shots / "run.png")
    page.get_by_role("tab", name="Task Runs").click()
    for name in ("ingest readings", "train rivers seasonal-naive do", "publish rivers"):
        expect(page.get_by_text(name).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("leaderboard").first).to_be_visible()
    page.screenshot(path=shots / "artifacts.png")
    for key, text in (("alerts", HOSTILE), ("data-quality", HOSTILE), ("leaderboard", "seasonal-naive")):
        page.goto(f"/artifacts/artifact/{artifacts[key]}")
        expect(page.get_by_role("cell", name=text).first).to_be_visible()
        assert page.title() != "x" and not page.locator("td img, td script, td a").count()
        page.screenshot(path=shots / f"{key}.png")

    page.goto(f"/artifacts/artifact/{artifacts['outcome']}")
    as_of = table(ui.folder, "latest").as_of[0]
    published = rf"Published rivers as of {as_of:%Y-%m-%d %H:%M} .*rivers.{as_of:%Y%m%dT%H%MZ}.parquet"
    expect(page.get_by_text(re.compile(published)).first).to_be_visible()
    page.screenshot(path=shots / "outcome.png")
    page.goto(page.get_by_role("link", name="Open the morning page").get_attribute("href"))
    assert "Upper Weir" in page.content()
    assert httpx.get(f"{ui.address}/report.html", trust_env=False).status_code == 401

    until(lambda: not ui.command.family("prefect.engine"))
    logs = [each["message"] for each in ui.of_run("logs", run)]
    assert any("Partial" in line for line in logs) and not any("exception" in line for line in logs), logs


@pytest.mark.slow
def test_the_form_describes_its_fields_and_a_mistake_names_them(ui, page, tmp_path):
    from playwright.sync_api import expect

    for name in ("nightly", "backfill"):
        fields = ui.deployment(name)["parameter_openapi_schema"]["properties"]
        assert all(field.get("description") for field in fields.values()), fields
    page.goto(f"/deployments/deployment/{ui.deployment('backfill')['id']}/run")
    expect(page.get_by_text("The first origin").first).to_be_visible()
    page.screenshot(path=Path(os.environ.get("WQCAST_SCREENSHOTS", tmp_path)) / "form.png")
    before = len(table(ui.folder, "runs"))
    assert ui.ended(run := ui.start("backfill", start="2024-02-02", end="2024-02-01")) == "Failed"
    assert "start 2024-02-02 is after end 2024-02-01" in ui.ask("GET", f"/flow_runs/{run}")["state"]["message"]
    assert len(table(ui.folder, "runs")) == before


@pytest.mark.slow
def test_cancel_tells_nobody_and_retry_takes_the_runs_place(ui, page):
    heard = len(ui.heard)
    # The run has validated, and waits to publish.
    with source_lock(ui.folder) as source:
        marked_running(ui.folder, run := ui.start("nightly"))
        until(lambda: "ingest readings" in ui.task_states(run))
        with Output(Project.open(ui.folder)).lock():
            source.release()
            until(lambda: list(ui.folder.glob(f"output/quality/*{run}*")))
            choose(page, run, "Cancel")
            assert ui.ended(run) == "Cancelled"
    checks = len(table(ui.folder, "quality").query("run_id == @run"))
    assert table(ui.folder, "runs").set_index("run_id").problems[run][0] == "The run was cancelled."
    assert not [each for each in ui.heard[heard:] if "the run" in each["subject"]]

    choose(page, run, "Retry")
    until(lambda: ui.state(run) == "Partial" or time.sleep(POLL_SECONDS))
    [record] = table(ui.folder, "runs").query("run_id == @run").itertuples()
    assert record.outcome == "partial" and any("was cancelled" in line for line in record.notices)
    assert len(table(ui.folder, "quality").query("run_id == @run")) == checks
    outcome = ui.ask("GET", f"/artifacts/{artifact_ids(ui, run)['outcome']}")
    assert outcome["description"] == "Published, with problems"


@pytest.mark.slow
def test_runs_can_be_started_while_the_server_is_busy_writing(ui):
    later, path = pd.Timestamp.now("UTC") + pd.Timedelta("9D"), f"/deployments/{ui.deployment('nightly')['id']}"
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": later.isoformat()}}
    database = sqlite3.connect(ui.folder / "state" / "prefect" / "prefect.db", timeout=60, isolation_level=None)
    with ThreadPoolExecutor(6) as clicks:
        # The first clicks meet a write under way, as they do during a fast backfill.
        with closing(database):
            database.execute("BEGIN IMMEDIATE")
            started_runs = clicks.map(lambda _: ui.ask("POST", f"{path}/create_flow_run", state=state)["id"], range(24))
            time.sleep(2)  # how long the write lasts, not a wait for the clicks
        runs = set(started_runs)
    waiting = ui.ask("POST", "/flow_runs/filter", flow_runs={"state": {"type": {"any_": ["SCHEDULED"]}}})
    assert len(runs) == 24 and runs == {each["id"] for each in waiting if not each["auto_scheduled"]}


@pytest.mark.slow
def test_a_killed_command_that_used_the_server_does_not_stay_running(ui):
    heard = len(ui.heard)
    with source_lock(ui.folder), wqcast("run", ui.folder, env=ui.env) as command:
        run = until(lambda: list((ui.folder / "state" / "running").iterdir()))[0].name.split(".")[2]
        until(lambda: ui.task_states(run).get("ingest readings") == "RUNNING")
        command.kill()
    assert ui.ended(run) == "Crashed"
    until(lambda: ui.task_states(run)["ingest readings"] == "CRASHED")
    assert [each["subject"] for each in ui.heard[heard:]] == ["wqcast riverside: the run crashed"]


@pytest.mark.slow
def test_a_run_that_dies_or_is_refused_is_recorded_and_reported(ui):
    heard, settings = len(ui.heard), ui.folder / "wqcast.toml"
    until(lambda: not ui.command.family("prefect.engine"))
    with source_lock(ui.folder):
        marked_running(ui.folder, crashed := ui.start("nightly"))
        until(lambda: ui.task_states(crashed).get("ingest readings") == "RUNNING")
        ui.command.family("prefect.engine")[0].kill()
        assert ui.ended(crashed) == "Crashed"
    until(lambda: ui.heard[heard:] and ui.task_states(crashed)["ingest readings"] == "CRASHED")

    # This one dies while starting, before it could leave a mark of its own.
    early = ui.start("nightly")
    until(lambda: ui.command.family("prefect.engine"))[0].kill()
    assert ui.ended(early) == "Crashed"
    until(lambda: ui.heard[heard + 1 :])

    text = settings.read_text()
    settings.write_text(text.replace("effort", "efort"))
    try:
        assert ui.ended(refused := ui.start("nightly")) == "Failed"
    finally:
        settings.write_text(text)
    assert [each["subject"].split(": ")[1] for each in ui.heard[heard:]] == ["the run crashed"] * 2 + ["the run failed"]
    runs = table(ui.folder, "runs").set_index("run_id")
    assert set(runs.outcome[[crashed, early, refused]]) == {"failed"}
    assert "efort" in runs.problems[refused][0] and "efort" in ui.heard[-1]["body"]


@pytest.mark.slow
def test_a_damaged_server_database_is_rebuilt_with_a_notice(ui):
    assert "was damaged and is rebuilt" in ui.command.output


@pytest.mark.slow
def test_a_backfill_starts_from_the_server_and_does_not_hold_up_the_night(ui):
    day = f"{pd.Timestamp.now('UTC') - pd.Timedelta('3D'):%Y-%m-%d}"
    with source_lock(ui.folder):
        backfill = ui.start("backfill", start=day, end=day)
        marked_running(ui.folder, backfill)
        marked_running(ui.folder, night := ui.start("nightly"))
    assert (ui.ended(backfill), ui.ended(night)) == ("Completed", "Partial")
    assert set(table(ui.folder, "forecasts").kind) == {"issued", "backfill"}


@pytest.mark.slow
def test_a_second_serve_or_a_taken_port_is_refused(ui, tmp_path):
    with wqcast("serve", ui.folder, "--port", "0") as second:
        assert second.finish() == 2 and "already serving" in second.output
    folder = write_project(tmp_path / "p")
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        wqcast("serve", folder, "--port", taken.getsockname()[1]) as command,
    ):
        assert command.finish() == 2 and "--port" in command.output


@pytest.mark.slow
def test_the_users_own_server_is_used_and_healthy_runs_are_left_alone(ui, tmp_path):
    folder = write_project(tmp_path / "other", fresh_readings(), operations=NEVER)
    state = Path(folder) / "state"
    with source_lock(folder), wqcast("serve", folder, env=ui.env) as first:
        first.says("Serving")
        assert not first.family("server_process") and not (state / "prefect").exists()
        # A run of this deployment that something else carries out, as a work pool's worker would.
        path = f"/deployments/{ui.deployment('nightly-other-.*')['id']}/create_flow_run"
        healthy = ui.ask("POST", path, state={"type": "PENDING"})["id"]
        first.process.send_signal(signal.SIGINT)
        assert first.finish() == 0
    engine = [sys.executable, "-m", "prefect.engine", healthy]
    with source_lock(folder) as held, started(engine, tmp_path / "engine.log", ui.env):
        marked_running(folder, healthy)
        with wqcast("serve", folder, env=ui.env) as second:
            second.says("Serving")
            assert ui.state(healthy) == "Running"
            held.release()
            assert ui.ended(healthy) == ui.ended(ui.start("nightly-other-.*")) == "Completed"
    with wqcast("run", folder, env=ui.env | {"PREFECT_API_AUTH_STRING": "a:b"}) as refused:
        assert refused.finish() == 1 and "HTTP 401" in refused.output and "Traceback" not in refused.output


@pytest.mark.slow
def test_prefect_yaml_deploys_to_a_work_pool_that_runs_it(ui, tmp_path):
    folder = write_project(tmp_path / "p", fresh_readings())
    text = (Path(deployments.__file__).parent / "prefect.yaml").read_text()
    (tmp_path / "prefect.yaml").write_text(text.replace("/srv/wqcast", folder).replace("- name: ", "- name: pooled-"))
    from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    ui.ask("POST", "/work_pools/", name="wqcast", type="process", base_job_template=template)
    deploy = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    with started(deploy, tmp_path / "deploy.log", ui.env, cwd=tmp_path) as command:
        assert command.finish() == 0, command.output
    execute = [sys.executable, "-m", "prefect", "flow-run", "execute", run := ui.start("pooled-nightly")]
    with started(execute, tmp_path / "execute.log", ui.env) as command:
        assert command.finish() == 0 and ui.state(run) == "Completed", command.output
    assert len(table(folder, "forecasts"))
