"""Small files that describe huge tables. They are read only in a process whose address space is capped."""

import gzip
import io
import subprocess
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wqcast.tasks.ingest.errors import InputError
from wqcast.tasks.ingest.formats import limits

ADDRESS_SPACE = 4 << 30
READ_CAPPED = f"""
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_AS, ({ADDRESS_SPACE}, {ADDRESS_SPACE}))
from wqcast.tasks.ingest.errors import InputError
from wqcast.tasks.ingest.options import ReadOptions
from wqcast.tasks.ingest.read import read_file
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        print(len(read_file(path.read_bytes(), path.name, ReadOptions(name="site", timezone="UTC")).readings))
    except InputError as error:
        print(error)
"""


def ods(rows):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {names}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return saved.getvalue()


def ods_row(*texts, down=1, across=1):
    cells = "".join(
        f'<table:table-cell table:number-columns-repeated="{across}" office:value-type="string">'
        f"<text:p>{text}</text:p></table:table-cell>"
        for text in texts
    )
    return f'<table:table-row table:number-rows-repeated="{down}">{cells}</table:table-row>'


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "time", 1
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(**columns):
    pq.write_table(pa.table(columns), saved := io.BytesIO(), store_schema=False)
    return saved.getvalue()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on the address space")
def test_a_huge_table_in_any_format_is_refused_or_read_within_the_cap(tmp_path):
    rows = 10_000
    files = {
        "repeated.ods": ods(ods_row("7", down=99_000, across=1000)),
        "long-text.ods": ods(ods_row("x" * 30_000, down=1000, across=1000)),
        "far-cell.xlsx": far_cell(),
        "commas.csv.gz": gzip.compress(b"time,ph\n" + b",\n" * limits.MAX_CELLS, 1),
        "one-wide-row.csv": b"time,ph\n" + b"2021-01-01,7\n" * rows + b"2021-01-01" + b",7" * 19_000 + b"\n",
        "nulls.parquet": parquet(**{name: pa.nulls(limits.MAX_CELLS // 10, pa.int8()) for name in "abcdefghijk"}),
        # As plain text, this note would take 5 GB.
        "long-note.parquet": parquet(
            time=pa.array(range(1_600_000_000, 1_600_000_000 + rows)),
            ph=[7.0] * rows,
            note=pa.DictionaryArray.from_arrays([0] * rows, ["x" * 500_000]),
        ),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    done = subprocess.run(
        [sys.executable, "-c", READ_CAPPED, *files], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    *refusals, readings = done.stdout.splitlines()
    assert ["over the limit" in refusal for refusal in refusals] == [True] * 6, refusals
    assert readings == str(rows)


def test_a_workbook_s_cells_are_counted(read, monkeypatch):
    data = ods(ods_row("time", "ph") + ods_row("2021-01-01", "7", down=5))
    monkeypatch.setattr(limits, "MAX_PYTHON_CELLS", 12)
    assert read(data).rows == [("site", "ph", "2021-01-01 00:00", 7, "")]
    monkeypatch.setattr(limits, "MAX_PYTHON_CELLS", 11)
    with pytest.raises(InputError, match="limit of 11 cells"):
        read(data)
