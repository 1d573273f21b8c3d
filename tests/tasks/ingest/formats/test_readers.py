import gzip
import io
import random
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from wqcast.tasks.ingest.errors import InputError
from wqcast.tasks.ingest.formats import limits

TABLE = pd.DataFrame(
    {
        "station": ["007", "007", "河口"],
        "time": pd.to_datetime(["2021-03-14 00:00", "2021-03-14 13:30", "2021-04-02 00:00"]),
        "pH": [7.25, None, 8.0],
        "DO (mg/L)": [9.125, 8.5, 10.0],
    }
)
CLEAN = TABLE.to_csv(index=False)
EXPECTED = [
    ("007", "do", "2021-03-14 00:00", 9.125, ""),
    ("007", "do", "2021-03-14 13:30", 8.5, ""),
    ("007", "ph", "2021-03-14 00:00", 7.25, ""),
    ("河口", "do", "2021-04-02 00:00", 10, ""),
    ("河口", "ph", "2021-04-02 00:00", 8, ""),
]


def workbook(**tabs):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in tabs.items():
        tab = book.create_sheet(name)
        for row in rows:
            tab.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


ROWS = [list(TABLE), *TABLE.astype(object).where(TABLE.notna(), None).to_numpy().tolist()]
SAVED = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "pipes": TABLE.to_csv(index=False, sep="|"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "spaces after commas": TABLE.to_csv(index=False, quoting=1).replace(",", ", "),
    "row numbers": TABLE.to_csv(),
    "upper case": CLEAN.upper(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "title and footer": f"River report, 2021\nPrinted 2021-05-01 09:00\n\n{CLEAN}Mean,,7.6,9.2\nEnd of report\n",
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "UTF-16": CLEAN.encode("utf-16"),
    "GBK": CLEAN.replace("DO", "溶解氧").encode("gbk"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": TABLE.to_parquet(),
    "Parquet with a zone": TABLE.assign(time=TABLE.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")).to_parquet(),
    "long": TABLE.melt(["station", "time"], var_name="parameter").to_csv(index=False),
    "workbook": workbook(notes=[["Read me"]], data=[["Report"], [], *ROWS]),
} | {
    pattern: TABLE.to_csv(index=False, date_format=pattern)
    for pattern in ("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d-%b-%Y %H:%M", "%Y年%m月%d日 %H时%M分", "%Y%m%d%H%M")
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(read, way):
    assert read(SAVED[way]).rows == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_few_accents_are_not_taken_for_another_script(read, encoding):
    text = "station,time,PM2.5 (µg/m³)\n" + "Canoë Çay Café,2021-01-01,7\n" * 30
    assert read(text.encode(encoding)).rows == [("Canoë Çay Café", "pm25", "2021-01-01 00:00", 7, "")]


def test_a_named_encoding_is_used(read):
    assert read("time,station,ph\n2021-01-01,Нева,7\n".encode("cp1251"), encoding="cp1251").rows[0][0] == "Нева"


def test_sheets_are_stations_only_where_they_disagree(read):
    def tab(month, value):
        return [["time", "ph"], [datetime(2021, month, 1, 8), value]]

    assert [row[0] for row in read(workbook(north=tab(1, 7), south=tab(1, 8))).rows] == ["north", "south"]
    assert [row[0] for row in read(workbook(jan=tab(1, 7), feb=tab(2, 8))).rows] == ["site", "site"]


@pytest.mark.parametrize("way", ["gzip", "Parquet", "workbook"])
def test_truncated_file_is_refused(read, way):
    with pytest.raises(InputError, match="truncated"):
        read(SAVED[way][: len(SAVED[way]) // 2])


@pytest.mark.parametrize(
    "data", [random.Random(0).randbytes(5000), CLEAN.encode() + bytes(4096)], ids=["noise", "zeros"]
)
def test_binary_is_refused(read, data):
    with pytest.raises(InputError, match="binary"):
        read(data)


def test_unpacked_size_is_limited(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2000)
    for data in (gzip.compress(CLEAN.encode() * 100), SAVED["workbook"]):
        with pytest.raises(InputError, match="limit of 2,000 bytes unpacked"):
            read(data)


def test_damage_never_gets_past_the_checks_as_an_unexpected_error(read):
    chance = random.Random(1)
    texts = [text.encode() for text in SAVED.values() if isinstance(text, str)]
    for _ in range(150):
        data = bytearray(chance.choice(texts))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 1, 20])] = chance.choice(
                [b"", b",", b"\n", b'"', b"9", b"-", b"#", b" "]
            )
        try:
            read(bytes(data))
        except InputError as error:
            assert error.__cause__ is None, data


def test_stored_numbers_are_never_read_as_thousands(read):
    assert read(SAVED["workbook"], decimal=",").rows == EXPECTED
    with pytest.raises(InputError, match="ambiguous"):
        read(workbook(data=[["time", "do"], ["2021-01-01", "8,5"], ["2021-01-02", 9.125]]))


@pytest.mark.parametrize(("name", "encoding"), [("왜가리동", "cp949"), ("淡水河", "big5"), ("Москва река", "cp1251")])
def test_text_in_another_alphabet_is_refused_until_its_encoding_is_named(read, name, encoding):
    data = ("station,time,ph\n" + f"{name},2021-01-01,7\n" * 3).encode(encoding)
    with pytest.raises(InputError, match="encoding"):
        read(data)
    assert read(data, encoding=encoding).rows[0][0] == name


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("闸口", "gbk"),
        ("新立城大坝", "gbk"),
        *((name, "cp1252") for name in ("Mühlbach", "Río Ñuble", "Åsa", "São João")),
    ],
)
def test_chinese_and_western_names_need_no_question(read, name, encoding):
    assert read(("station,time,ph\n" + f"{name},2021-01-01,7\n" * 3).encode(encoding)).rows[0][0] == name


@pytest.mark.parametrize("title", ["", "# made up\n"], ids=["plain", "comment"])
def test_a_last_row_cut_inside_its_station_s_name_makes_no_station(read, title):
    text = f"time,ph,station\n{title}2021-01-01,7,Mill Weir\n2021-01-02,8,Mill Weir"
    for cut in range(1, len("Mill Weir")):
        found = read(text[:-cut])
        assert [row[::3] for row in found.rows] == [("Mill Weir", 7)]
        assert "middle of a name" in found.read_log.notices[0]
    assert [row[0] for row in read(text).rows] == ["Mill Weir"] * 2
    assert [row[0] for row in read(text[:-5] + "\n").rows] == ["Mill", "Mill Weir"]
    assert [row[0] for row in read(text[:-9] + "Ford").rows] == ["Ford", "Mill Weir"]
