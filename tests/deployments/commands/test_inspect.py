import pytest

from wqcast.deployments.commands.inspect import inspect
from wqcast.tasks.errors import UserError


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "sonde.csv"
    text = "station,time,SpCond (mS/cm),battery,DO (mV)\n=1+1\x9b2J,03/04/2021 08:00,<0.5,12,3\n"
    path.write_text(text, encoding="utf-8")
    return path


def test_csv_has_only_readings_in_utc_and_standard_units(file, capsysbinary):
    inspect(file, "Asia/Shanghai", csv=True, options=["date_order=dmy"])
    assert capsysbinary.readouterr().out.decode().splitlines() == [
        "station,parameter,time,value,unit,qualifier",
        "'=1+1 2J,conductivity,2021-04-03T00:00:00Z,500,µS/cm,<",
    ]


def test_summary_says_what_is_converted_and_ignored(file, capsys):
    inspect(file, options=['date_order = "dmy"'])
    output = capsys.readouterr().out
    assert "converted from" in output and "ignored: 'battery'" in output and "'mv' does not convert" in output.lower()
    assert "\x9b" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, r"sonde\.csv: .*date_order.*--set"),
        ({"timezone": "Mars"}, "not a time zone"),
        ({"options": ["dateorder=dmy"]}, "did you mean 'date_order'"),
    ],
)
def test_a_mistake_gets_a_message(file, arguments, message):
    with pytest.raises(UserError, match=message):
        inspect(file, **arguments)
