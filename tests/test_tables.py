import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import identframe as idf
from identframe import tables
from identframe.errors import IdentframeWarning

EXPECTED = {"time": [0.5, 1, 2], "y": [1234.5, -0.25, 12]}
BODY = "0.5,1234.5\n1,-0.25\n2,12\n"


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(saved_as))
        return idf.read_table(tmp_path / "table.csv", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time,y\n" + BODY,
        "\ufefftime , y\r\n0.5, 1234.5\r\n\r\n1, -0.25\r\n  \r\n2, 12",
        "time,y,\r0.5,1234.5,\r1,-0.25,\r2,12,\r,,\r",
        'time,y\n"0.5","1,234.5"\n1,−0.25\n２,1.2E+01\n',
        "sep=;\ntime;y\n0,5;1.234,5\n1;-0,25\n2;12\n",
        "time\ty\n0,5\t1\u00a0234,5\n1\t-0,25\n2\t12\n",
        "# time y\n  0.5  1234.5\n  1  -0.25\n# a pause\n  2  1.2D1\n",
        "Run 7\nPlates,3\n\ntime,y\nh,mg/L\n" + BODY + "\nSource: the lab\n",
        "Measured,Measured\ntime,y\n" + BODY,
        "```csv\ntime,y\n" + BODY + "```\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(read, text):
    assert read(text).to_dict("list") == EXPECTED


def test_other_encodings(read):
    assert read("time,y\nh,µM\n" + BODY, "cp1252").to_dict("list") == EXPECTED
    assert read("time,y\n" + BODY, "utf-16", encoding="utf-16")["y"].tolist()[0] == 1234.5
    with pytest.raises(idf.InputError, match="encoding="):
        read("time,y\n" + BODY, "utf-16")


def test_totals_are_left_out_with_a_warning(read):
    with pytest.warns(IdentframeWarning, match="row 5"):
        assert read("time,y\n" + BODY + "Total,1246.25\n").to_dict("list") == EXPECTED


@pytest.mark.parametrize("text", ["a;y\n1;12\n2;1.300\n", 'a,y\n1,12\n2,"1,300"\n'])
def test_an_ambiguous_number_is_not_guessed(read, text):
    with pytest.raises(idf.InputError, match=r"row 3, column 'y'.*decimal="):
        tables.numbers(read(text)["y"])
    assert {read(text, decimal=mark)["y"][3] for mark in ".,"} == {1.3, 1300}


def test_a_column_of_counts_settles_what_its_commas_mean(read):
    table = read('a,y\n1,5\n2,14\n3,300\n4,"2,008"\n5,"5,217"\n6,"14,003"\n')
    assert table["y"].tolist() == [5, 14, 300, 2008, 5217, 14003]


@pytest.mark.parametrize("cell", ["<0.05", "ca. 3", "#DIV/0!", "1_0", "10³", "5%", "(2)"])
def test_a_cell_that_is_no_number_is_named(read, cell):
    with pytest.raises(idf.InputError, match=r"'table.csv', row 4, column 'y'") as error:
        tables.numbers(read(f"time,y\n1,2.5\n\n2,{cell}\n")["y"])
    assert cell in str(error.value)


def test_a_first_row_with_units_in_its_cells_is_not_dropped(read):
    with pytest.raises(idf.InputError, match="'5 mg'"):
        tables.numbers(read("time,y\n30 min,5 mg\n60,4\n90,3\n")["y"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("time,y\n", "no rows"),
        (BODY, "no header"),
        ("time y z\n1 2 3\n2   4\n", "row 3 has fewer cells"),
        ("time,y\n1,2\n2,1,234.5\n", "row 3 has more cells"),
        ("time,y,,z\n1,2,3,4\n", "row 2 has more cells"),
        ("time,y,\n1,2,3\n", "row 2 has more cells"),
        (f"time,y\n{BODY}\ntime,y,z\n1,2,3\n", "another table above row 6"),
        ('time,y,note\n1,2,"sic\n2,3,\n3,4,\n4,5,\n', "quote opens in row 2"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(idf.InputError, match=message):
        read(text)


def test_missing_and_damaged_files(tmp_path):
    (tmp_path / "a.xlsx").write_text("time,y")
    for name in ("a.xlsx", "b.csv"):
        with pytest.raises(idf.InputError, match="Cannot read"):
            idf.read_table(tmp_path / name)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-02"],
        ["31/01/2024", "2/2/2024"],
        ["1/31/24", "2/2/24"],
        ["31.01.2024", "02.02.2024"],
        ["31 Jan 2024", "2-Feb-24"],
        ["2024-01-31T01:00+01:00", "2024/02/02"],
        [45322, 45324],
        [20240131, 20240202],
    ],
)
def test_dates_in_their_usual_spellings(cells):
    found = tables.dates(pd.Series(cells, name="date"))
    assert found.tolist() == list(pd.to_datetime(["2024-01-31", "2024-02-02"], utc=True))


def test_the_order_of_day_and_month_is_not_guessed():
    column = pd.Series(["01/02/2024", "01/03/2024"], name="date")
    with pytest.raises(idf.InputError, match="dayfirst="):
        tables.dates(column)
    assert tables.dates(column, dayfirst=True).diff()[1].days == 29
    with pytest.raises(idf.InputError, match="not a date"):
        tables.dates(pd.Series(["13/01/2024", "01/13/2024"], name="date"))


@pytest.mark.parametrize("cells", [["24/03/01", "24/03/02"], [240131], [1704067200]])
def test_what_only_resembles_a_date_is_refused(cells):
    column = pd.Series(cells, name="date")
    assert tables.holds_dates(column, numbers_too=True)
    with pytest.raises(idf.InputError, match="Write"):
        tables.dates(column)


def test_a_workbook_with_notes_and_an_offset_table(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.XLSX"
    book.active.append(["Measured by the night shift"])
    sheet = book.create_sheet("Data")
    day = datetime.datetime(2024, 1, 31)
    for row in ([], [None, "date", "y"], [None, day, 1.234], [None, day, "2.5"]):
        sheet.append(row)
    book.save(path)
    table = idf.read_table(path)
    assert table["y"].to_dict() == {3: 1.234, 4: 2.5}
    assert tables.holds_dates(table["date"])

    sheet["C3"], sheet["C4"] = 12, "1.300"
    book.save(path)
    with pytest.raises(idf.InputError, match=r"could be 1\.3 or 1300"):
        tables.numbers(idf.read_table(path)["y"])

    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(idf.InputError, match="sheet= one of 'Data', 'Data Copy'"):
        idf.read_table(path)
    assert len(idf.read_table(path, sheet="Data")) == 2


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    values=st.lists(st.floats(allow_nan=False), min_size=1, max_size=6),
    style=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
)
def test_every_number_comes_back_exactly(tmp_path_factory, values, style):
    path = tmp_path_factory.mktemp("tables") / "table.csv"
    frame = pd.DataFrame({"time": np.arange(len(values)) + 0.5, "y": values})
    frame.to_csv(path, sep=style[0], decimal=style[1], index=False)
    assert idf.read_table(path)["y"].tolist() == values


def test_short_years_are_not_put_a_century_apart(read):
    rows = "".join(f"31/12/{year:02},1\n" for year in range(100))
    with pytest.raises(idf.InputError, match="no century"):
        tables.dates(read(f"date,y\n{rows}")["date"], dayfirst=True)
