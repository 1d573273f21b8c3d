"""Notifications, through Prefect's blocks to a webhook and a mail server on loopback."""

import socketserver
import threading
from email import message_from_bytes, policy
from pathlib import Path

import pytest

from support.projects import simulated_readings, table
from support.webhook import webhook
from wqcast.flows.backfill import backfill
from wqcast.flows.nightly import nightly
from wqcast.tasks.errors import RunFailed

NOTIFY = 'workers = 1\nnotify = [{ url_env = "HOOK" }]'
LIMIT = 'limits = [{ parameter = "do", lower = 4 }]'


@pytest.fixture
def hook(monkeypatch):
    with webhook() as server:
        monkeypatch.setenv("HOOK", server.url)
        yield server


def with_sags(*spans, stations=("A", "B")):
    """The first station's oxygen is far below the limit during each span."""
    readings = simulated_readings(stations=stations)
    for span in spans:
        readings.loc[(readings.station == stations[0]) & readings.time.between(*span), "do"] -= 6
    return readings


def days_notified(hook, folder, *days):
    """The days whose run sent a message."""
    sent = []
    for day in days:
        known = len(hook.heard)
        nightly(folder, f"2024-02-{day}")
        sent += [day] * (len(hook.heard) - known)
    return sent


def test_an_alert_is_told_once_and_again_only_after_it_has_passed(make_project, hook):
    sags = ("2024-02-16", "2024-02-19 12:00"), ("2024-02-26", "2024-03-01")
    folder = make_project(with_sags(*sags), group=LIMIT, operations=NOTIFY)
    assert days_notified(hook, folder, 15, 17, 18, 19, 24, 27, 28) == [17, 27]
    assert hook.heard[0]["subject"] == "wqcast project0: new limit alerts"
    assert (
        "- A: DO below 4 mg/L, broken since Fri 16 Feb 00:00" in hook.heard[0]["body"]
        and "- B" not in hook.heard[0]["body"]
    )


def test_a_late_run_or_a_backfill_sends_no_alerts(make_project, hook):
    folder = make_project(with_sags(("2024-02-16", "2024-02-19")), group=LIMIT, operations=NOTIFY)
    backfill(folder, "2024-02-18", "2024-02-18")
    assert not hook.heard and table(folder, "risks").alert.any()
    assert days_notified(hook, folder, 27, 17) == []
    assert table(folder, "risks").query("kind == 'issued'").alert.any()


def test_stale_data_is_told_once_and_a_failure_every_time(make_project, hook):
    readings = simulated_readings()
    folder = make_project(readings[(readings.station == "A") | (readings.time < "2024-02-10")], operations=NOTIFY)
    assert days_notified(hook, folder, 25, 26) == [25]
    assert hook.heard[0]["body"].startswith("Risk unknown:\n- B: DO: stale (last reading ")
    assert "Fri 9 Feb 20:00)\n\nReport" in hook.heard[0]["body"]
    for _ in range(2):
        with pytest.raises(RunFailed):
            nightly(folder)
    assert [each["subject"].split(": ")[1] for each in hook.heard[1:]] == [
        "the run failed, risk unknown",
        "the run failed",
    ]


def test_a_lasting_problem_is_told_once(make_project, hook):
    folder = make_project(operations=NOTIFY, more='[[sources]]\nname = "lab"\npath = "lab.csv"')
    assert days_notified(hook, folder, 25, 26) == [25]
    assert "lab.csv" in hook.heard[0]["body"]


def test_an_undelivered_message_is_a_problem_and_is_sent_again(make_project, hook, capfd):
    readings = with_sags(("2024-02-16", "2024-03-01"), stations=("<!channel> {{name}}", "B"))
    folder = make_project(readings, group=LIMIT, operations=NOTIFY)
    hook.status = 500
    assert nightly(folder, "2024-02-20").problems == [
        "notifications: the message to HOOK was not sent: the reply was HTTP 500."
    ]
    assert table(folder, "runs").outcome[0] == "partial"
    hook.status = 200
    assert days_notified(hook, folder, 21, 22) == [21]
    assert "‹!channel› ((name))" in hook.heard[0]["text"]
    stored = b"".join(path.read_bytes() for path in Path(folder).rglob("*.*") if path.is_file())
    assert b"s3cret" not in stored and "s3cret" not in "".join(capfd.readouterr())

    (Path(folder) / "state" / "notified.json").write_text("[damaged")
    assert days_notified(hook, folder, 23, 24) == [23]


def test_a_channel_hears_only_its_topics(make_project, hook):
    channels = 'workers = 1\nnotify = [{ url_env = "HOOK", on = ["failure"] }, { url_env = "UNSET" }]'
    run = nightly(make_project(with_sags(("2024-02-26", "2024-03-01")), group=LIMIT, operations=channels), "latest")
    assert not hook.heard
    assert run.problems == ["notifications: the message to UNSET was not sent: that environment variable is not set."]


def test_a_block_saved_on_the_server_is_used(make_project, hook):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    CustomWebhookNotificationBlock(name="own", url=hook.url, json_data={"msg": "{{subject}}"}).save("own")
    folder = make_project(operations='workers = 1\nnotify = [{ block = "custom-webhook/own" }]')
    with pytest.raises(RunFailed):
        nightly(folder)
    assert hook.heard == [{"msg": "wqcast project0: the run failed, risk unknown"}]


class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        while (line := self.rfile.readline()) and not line.upper().startswith(b"QUIT"):
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mail = b"".join(iter(self.rfile.readline, b".\r\n"))
            self.wfile.write(b"250 ok\r\n")
        self.wfile.write(b"221 bye\r\n")


def test_mail_goes_through_an_smtp_server(make_project, monkeypatch):
    folder = make_project(operations='workers = 1\nnotify = [{ kind = "email", url_env = "MAIL" }]')
    with socketserver.TCPServer(("127.0.0.1", 0), Mail) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        port = server.server_address[1]
        monkeypatch.setenv("MAIL", f"mailto://127.0.0.1:{port}?from=wqcast@example.org&to=ops@example.org&format=text")
        with pytest.raises(RunFailed):
            nightly(folder)
    mail = message_from_bytes(server.mail, policy=policy.default)
    assert "the run failed" in mail["Subject"] and "2024-02-29 20:00" in mail.get_body().get_content()
    assert not any("notifications" in line for line in table(folder, "runs").problems[0])
