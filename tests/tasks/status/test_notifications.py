"""What is sent and when, from simulated tables to servers on loopback."""

import json

import pandas as pd
import pytest
import requests

from support.outputs import AS_OF, HOUR, Night
from support.webhook import webhook
from wqcast.flows.reporting import channels
from wqcast.tasks.status.run_summary import status_after
from wqcast.tasks.store.runs import Run

DAY = 24 * HOUR
ADDRESSES = {
    "slack": "https://hooks.slack.com/services/T000/B000/XXXX",
    "teams": "https://prod-1.westeurope.logic.azure.com:443/workflows/abc/triggers/manual/paths/invoke?sig=XXXX",
    "apprise": "wecombot://XXXX",
}


@pytest.fixture
def hook(monkeypatch):
    with webhook() as server:
        monkeypatch.setenv("HOOK", server.url)
        yield server


@pytest.fixture
def chat(hook, monkeypatch):
    """The webhook, standing in for whichever service a request is addressed to. `asked` has those addresses."""
    send, hook.asked = requests.Session.send, []

    def to_loopback(session, request, **options):
        hook.asked.append(request.url)
        request.url = hook.url
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", to_loopback)
    return hook


def night_of(folder, day=0, kind="webhook", **more):
    channel = f'[[operations.notify]]\nurl_env = "HOOK"\nkind = "{kind}"'
    return Night(folder, settings=channel, as_of=AS_OF + day * DAY, **more)


def told(hook, night, **run):
    """The messages that this night's run sends."""
    moment, before = night.as_of + 2 * HOUR, len(hook.heard)
    project, run = night.publish(), Run("id", "nightly", moment, moment, **run)
    assert channels.notify(project, run, lambda: status_after(project, run)) == []
    return hook.heard[before:]


@pytest.mark.parametrize(
    ("chances", "lead", "nights"),
    [
        ([0.99, 0.38, 0.34, 0.99, 1.0], 17, [0, 3]),
        ([0.99, 0.38, 0.34, 0.99, 1.0], 2, [0, 3]),
        ([0.55, 0.45, 0.55, 0.45, 0.55], 17, [0]),
        ([0.99, 0.02, 0.99], 11, [0, 2]),
        ([0.3, 0.3, 0.8, 0.3], 17, [0, 2]),
    ],
)
def test_an_alert_is_told_again_once_it_has_lapsed(tmp_path, hook, chances, lead, nights):
    def night(day, chance):
        flags = {"alert": chance > 0.5, "watch": 0.2 < chance <= 0.5}
        return night_of(tmp_path, day, stations=["Weir"]).alert("Weir", "do", [lead], chance, **flags)

    assert [day for day, chance in enumerate(chances) if told(hook, night(day, chance))] == nights


def test_a_forecast_breach_is_told_again_when_it_is_measured_but_not_each_night(tmp_path, hook):
    (warned,) = told(hook, night_of(tmp_path).alert("Weir", "do", [5]))
    (measured,) = told(hook, night_of(tmp_path, 1).alert("Weir", "do", [5]).breach("Weir", "do", 3.2, -4))
    assert not told(hook, night_of(tmp_path, 2).breach("Weir", "do", 3.2, -28, -20).breach("Weir", "do", 3, -4, 0))
    assert not told(hook, night_of(tmp_path, 3).breach("Weir", "do", 3, -28, -24))
    assert told(hook, night_of(tmp_path, 4).breach("Weir", "do", 3, -52, -48).breach("Weir", "do", 2, -4))
    assert "- Weir: DO below 5 mg/L, 80% chance on Tue 10 Mar 20:00 to 00:00; last reading 7 mg/L" in warned["body"]
    assert "broken since Tue 10 Mar 20:00 (6 h), worst 3.2 mg/L; last reading 3.2 mg/L, Wed 11 Mar" in measured["body"]


def test_a_problem_is_told_once_for_each_source_even_if_their_names_differ_only_in_a_number(tmp_path, hook):
    project = night_of(tmp_path).project
    for day, sources in enumerate([["Sonde 1"], ["Sonde 1"], ["Sonde 1", "Sonde 2"]]):
        run = Run("id", "nightly", AS_OF + day * DAY)
        for source in sources:
            run.note(f"source {source}", [f"{day + 2} rows are unreadable"], [])
        assert channels.notify(project, run) == []
    first, second = (message["body"] for message in hook.heard)
    assert "Sonde 1" in first and "Sonde 2" in second and "Sonde 1" not in second


def test_a_failure_is_told_even_if_the_tables_cannot_be_read(tmp_path, hook):
    run = Run("id", "nightly", AS_OF, AS_OF, failure="The disk is full.")
    (problem,) = channels.notify(night_of(tmp_path).project, run, lambda: 1 / 0)
    assert "The disk is full." in hook.heard[0]["body"] and problem in hook.heard[0]["body"]


def busy(folder, kind):
    names = [f"@everyone <!here> \x1b[2J\u202e[门](http://x) 江苏省-清水桥{at}" for at in range(40)]
    night = night_of(folder, kind=kind, stations=names)
    for at, name in enumerate(names):
        night.breach(name, "nh3n", 2 + at, 0).stale(name, "tp")
    return night


@pytest.mark.parametrize(
    ("kind", "host", "reply", "text_of", "most"),
    [
        ("slack", "hooks.slack.com", b"ok", lambda sent: sent["attachments"][0]["text"], 2000),
        ("teams", "logic.azure.com", b"", lambda sent: sent["attachments"][0]["content"]["body"][-1]["text"], 1000),
        ("apprise", "qyapi.weixin.qq.com", b'{"errcode": 0}', lambda sent: sent["text"]["content"], 2048),
    ],
    ids=["slack", "teams", "wecom"],
)
def test_a_chat_gets_one_message_that_fits_and_pings_no_one(
    tmp_path, chat, monkeypatch, kind, host, reply, text_of, most
):
    monkeypatch.setenv("HOOK", ADDRESSES[kind])
    chat.reply = reply
    (sent,) = told(chat, busy(tmp_path, kind), problems=["source lab: " + "很长" * 2000])
    text = text_of(sent)
    assert host in chat.asked[0] and len(text.encode()) <= most
    assert "清水桥39: NH3-N above 1 mg/L, broken since Tue 10 Mar 00:00 (2 h), worst 41 mg/L" in text
    assert all(part in text for part in ("Risk unknown:", "New problems:", " more", "report.html"))
    assert not any(
        part in json.dumps(sent, ensure_ascii=False) for part in ("@everyone", "<!", "\\u001b", "\u202e", "](")
    )


def test_teams_says_that_it_needs_a_workflows_address(tmp_path, chat, monkeypatch):
    monkeypatch.setenv("HOOK", "https://example.webhook.office.com/webhookb2/s3cret")
    run = Run("id", "nightly", pd.Timestamp.now("UTC"), failure="It failed.")
    assert channels.notify(night_of(tmp_path, kind="teams").project, run) == [
        "the message to HOOK was not sent: Teams takes only the URL of a Workflows webhook."
    ]
    assert not chat.asked
