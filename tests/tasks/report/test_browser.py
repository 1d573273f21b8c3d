import pandas as pd
import pytest

from support.browser import chromium
from support.outputs import MORNING, Night
from wqcast.tasks.report import write_report

pytestmark = pytest.mark.slow

ATTACK = "</script><img src=x onerror=\"document.title='run'\"><!--<script>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a project's page, and afterwards checks that it raised no error and asked for nothing."""
    context, trouble = browser.new_context(timezone_id="America/New_York"), []

    def open_page(project, now=MORNING, width=1280):
        page, address = context.new_page(), write_report(project, MORNING).as_uri()
        page.set_viewport_size({"width": width, "height": 800})
        page.clock.install(time=now.to_pydatetime())
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url == address or trouble.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert trouble == []


def test_users_text_stays_text(tmp_path, visit):
    night = Night(tmp_path, [ATTACK, "<script>", "__proto__", "清水桥"])
    night.alert(ATTACK, "do", [5], limit=ATTACK, note=ATTACK).fault(ATTACK, "ph", "flat line", detail=ATTACK)
    night.readings.loc[night.readings.index % 9 == 0, ["flag", "reason"]] = 3, ATTACK
    page = visit(night.publish(outcome="partial", problems=[ATTACK], notices=[ATTACK]))
    page.locator(".chart").first.hover()
    assert page.locator(".station > summary bdi").all_inner_texts() == [ATTACK, "<script>", "__proto__", "清水桥"]
    assert ATTACK in page.locator(".chart").first.text_content()
    assert (page.title(), page.locator("img").count(), page.locator("script").count()) == ("Simulated rivers", 0, 2)


def test_stations_are_found_and_drawn_on_demand(tmp_path, visit):
    night = Night(tmp_path, ["清水桥", "Weir", "007"], '[stations.Weir]\naliases = ["W-17"]')
    night.readings.loc[night.readings.index % 240 == 239, ["flag", "reason"]] = 4, "maintenance"
    page = visit(night.alert("007", "do", [5]).fault("Weir", "ph", "flat line").stale("Weir", "tp").publish())
    shown = page.locator(".station:visible > summary bdi")
    page.wait_for_selector("#s0 .chart")
    assert page.locator(".chart").count() == 4
    for typed, found in (("清水", ["清水桥"]), ("w-17", ["Weir"]), ("zzz", []), ("", ["007", "Weir", "清水桥"])):
        page.fill("#search", typed)
        assert shown.all_inner_texts() == found
    page.select_option("#state", "alert")
    assert shown.all_inner_texts() == ["007"]
    page.click("#visits a")
    chart = page.locator("#s1 .chart").first
    chart.hover(position={"x": 1, "y": 50})
    assert page.locator("#s1 .readout").first.inner_text().startswith("Sun 1 Mar 00:00")
    assert [chart.locator(f".{kind}").count() for kind in ("withheld", "wide", "limit")] == [1, 1, 1]
    assert page.locator("#s1 .wide:not(.legend *)").count() == 3


def test_the_page_notices_that_it_is_out_of_date(tmp_path, visit):
    page = visit(Night(tmp_path).publish(), MORNING + pd.Timedelta(hours=19))
    assert not page.is_visible("#outdated")
    page.clock.fast_forward("02:00:00")
    assert "should have finished by Wed 11 Mar 04:00" in page.locator("#outdated:visible").inner_text()


def test_a_busy_morning_fits_the_first_screen_and_a_phone(tmp_path, visit):
    names = [f"station {at}" for at in range(12)]
    night = Night(tmp_path, [*names, "x" * 80])
    for name in names:
        night.alert(name, "do", [5]).stale(name, "tp").fault(name, "ph", "flat line")
    project = night.publish()
    page = visit(project)
    box = page.locator(".morning").bounding_box()
    assert box["y"] + box["height"] <= 800
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#limits .chance:visible").count() == 12
    phone = visit(project, width=360)
    phone.wait_for_selector(".chart")
    assert phone.evaluate("document.documentElement.scrollWidth") == 360


def test_a_page_without_forecasts_opens(tmp_path, visit):
    assert "No run has finished yet" in visit(Night(tmp_path).project).inner_text("#run")
