import pandas as pd
import pytest

DO, PH, NEW = "Weir.DO.PV", "Weir.PH.PV", "Intake.DO.PV"


@pytest.fixture
def night(space):
    """Export the day before a night's run, each tag for its given hours, and ingest it."""
    space.configure('path = "data"\ntag_pattern = "{station}.{parameter}.PV"')

    def night(day, hours):
        rows = [f"2024-05-{day:02} {hour:02}:00,{tag},7.{hour}\n" for tag in hours for hour in hours[tag]]
        space.write(f"{day}.csv", "time,tag,value\n" + "".join(rows))
        result = space.ingest(pd.Timestamp(2024, 5, day + 1, 2))
        return result.problems, [notice for notice in result.notices if " tag is " in notice or " tags are " in notice]

    return night


def test_new_tag_is_read_and_named_once(space, night):
    assert night(1, {DO: range(24)}) == ([], [])
    tags = {DO: range(24), NEW: range(20, 24), "Weir.PUMP.RUN": range(24)}
    new = [f"1 tag is new, and is read: '{NEW}'", "1 tag is new, and is not read: 'Weir.PUMP.RUN'"]
    assert night(2, tags) == ([], new)
    assert night(3, tags) == ([], [])
    assert set(space.load().station) == {"Weir", "Intake"}


def test_renamed_tag_is_a_problem_on_the_first_night(night):
    night(1, {DO: range(24), PH: range(24)})
    (problem,), _ = night(2, {DO: range(18), "Weir.AIT101.PV": range(18, 24), PH: range(24)})
    assert f"stopped while the others go on: '{DO}'" in problem and "renamed to 'Weir.AIT101.PV'" in problem
    assert night(3, {"Weir.AIT101.PV": range(24), PH: range(24)}) == ([], [])
    assert night(4, {DO: range(24), PH: range(24)}) == ([], [f"1 tag is back: '{DO}'"])


def test_tags_that_are_logged_seldom_have_not_stopped(night):
    for day in range(1, 9):
        assert night(day, {DO: range(24), PH: [6], "Weir.RAIN.PV": range(12) if day == 1 else []}) == ([], [])


def test_renamed_tag_continues_its_series_once_it_is_listed(space, night):
    night(1, {DO: range(24), PH: range(24)})
    night(2, {DO: range(18), "Weir.AIT101.PV": range(18, 24), PH: range(24)})
    listed = '[sources.columns]\n"Weir.AIT101.PV" = { parameter = "do", station = "Weir" }'
    space.configure('path = "data"\ntag_pattern = "{station}.{parameter}.PV"', listed)
    for day in (3, 4):
        assert night(day, {"Weir.AIT101.PV": range(24), PH: range(24)}) == ([], [])
    assert space.load().groupby("parameter").size().to_dict() == {"do": 96, "ph": 96}
