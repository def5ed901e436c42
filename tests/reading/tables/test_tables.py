import datetime
import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

from tactful.core.errors import InputError
from tactful.reading.tables import opening
from tactful.reading.tables.categories import identities, labels
from tactful.reading.tables.numbers import flags, numbers
from tactful.reading.tables.opening import read_batches, read_table
from tactful.reading.tables.times import times

CLEAN = "id,place,steps\n007,café,1234.5\n7,none,\nb,None,-2\n"
WANTED = ["id", "place", "steps"]


def saved(folder, content, name="log.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_is_clean(table):
    assert len(set(identities(table, "id"))) == 3
    codes, names = labels(table, "place")
    assert (codes.tolist(), names) == ([0, 1, 1], ("café", "none"))
    np.testing.assert_array_equal(numbers(table, "steps"), [1234.5, np.nan, -2])


def column(cells, **options):
    return read_table(pl.DataFrame({"x": cells}), **options), "x"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-2", "−2"),
        CLEAN.replace("none,", "none,N/A"),
        CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
        CLEAN.replace(",", ";").replace("1234.5", "1\u00a0234,5"),
        CLEAN.replace("id,place,steps", " ID ,Place ,STEPS"),
        CLEAN.replace("\n7", "\n\n  \n,,\n7") + ",,\n\n",
        CLEAN + "Total,,1232.5\n",
        CLEAN + "\nTotal,,1232.5\nAverage:,,616.25\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Steps, "wave 2"\nExported,2027-01-31\n\n' + CLEAN,
        'id, place, steps\n"007", "café", "1,234.5"\n"7", "none", ""\n"b", "None", "-2"\n',
        'id,place,steps,note\n007,café,1234.5,5" of rain\n7,none,,"two\nlines"\nb,None,-2,\n',
    ],
)
@pytest.mark.parametrize("options", [{}, {"wanted": WANTED, "numeric": ["steps"]}])
def test_every_way_of_saving_gives_the_clean_table(tmp_path, content, options):
    assert_is_clean(read_table(saved(tmp_path, content), **options))


def test_every_format_gives_the_clean_table(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), schema_overrides={"id": pl.String})
    pandas = pd.DataFrame(frame.to_dict(as_series=False))
    frame.write_parquet(tmp_path / "a [1].parquet")
    frame.write_excel(tmp_path / "a.XLSX")
    frame.write_ndjson(tmp_path / "a.jsonl")
    frame.write_json(tmp_path / "a.json")
    saved(tmp_path, gzip.compress(CLEAN.encode()), "a.csv.gz")
    pyreadstat.write_sav(pandas, str(tmp_path / "a.sav"))
    pyreadstat.write_dta(pandas, str(tmp_path / "a.dta"))
    frames = [frame, frame.lazy(), pandas, pandas.set_index("id"), pandas.convert_dtypes()]
    for source in [*tmp_path.iterdir(), *frames, pandas.astype({"place": "category"})]:
        assert_is_clean(read_table(source, WANTED))
        assert_is_clean(next(read_batches(source, WANTED)))


def test_sas_transport_files_read(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"steps": [1.5, np.nan]}), str(tmp_path / "a.xpt"))
    np.testing.assert_array_equal(numbers(read_table(tmp_path / "a.xpt"), "steps"), [1.5, np.nan])


def test_json_lines_may_nest_and_mix_types(tmp_path):
    rows = [{"id": 7, "context": {"steps": 1}}, {"id": "007", "context": {"steps": "2.5"}}, {"id": "b"}]
    rows[2]["context"] = {"steps": float("nan")}
    table = read_table(saved(tmp_path, "\n".join(map(json.dumps, rows)), "a.jsonl"))
    np.testing.assert_array_equal(numbers(table, "steps"), [1, 2.5, np.nan])
    assert len(set(identities(table, "id"))) == 3


def write_workbook(path, sheets):
    with xlsxwriter.Workbook(path) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for index, row in enumerate(rows):
                sheet.write_row(index + 1, 1, row)
    return path


def test_a_workbook_is_searched_for_its_table(tmp_path):
    rows = [["Wave 2"], [], WANTED, ["007", "café", 1234.5], [7, "none"], [], ["b", "None", "-2"]]
    path = write_workbook(tmp_path / "a.xlsx", {"Notes": [["Read me"]], "Empty": [], "Data": rows})
    table = read_table(path, WANTED)
    assert_is_clean(table)
    assert table.rows.tolist() == [5, 6, 8]
    path = write_workbook(tmp_path / "b.xlsx", {"Ann": rows, "Bo": rows})
    with pytest.raises(InputError, match=r"Ann.*Bo.*--sheet"):
        read_table(path, WANTED)
    assert_is_clean(read_table(path, WANTED, sheet="bo"))


def test_an_open_document_sheet_gives_the_clean_table(tmp_path):
    def cell(value):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    rows = [["Wave 2"], WANTED, ["007", "café", 1234.5], [7, "none"], ["b", "None", -2]]
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="Data">{body}</table:table>')
    assert_is_clean(read_table(tmp_path / "a.ods", WANTED))


def test_a_workbook_keeps_none_as_a_label_and_every_digit(tmp_path):
    rows = [["send", "p", "blank"], ["None", 1e-12], [1, 0.123456789012345], ["None", "n/a"]]
    table = read_table(write_workbook(tmp_path / "a.xlsx", {"Data": rows}))
    assert labels(table, "send").labels == ("1", "None")
    np.testing.assert_array_equal(numbers(table, "p"), [1e-12, 0.123456789012345, np.nan])
    assert np.isnan(numbers(table, "blank")).all()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blocks_join_up_with_their_row_numbers(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(opening, "_BLOCK_BYTES", 300)
    cells = [*map(str, range(199)), "n/a"]
    text = "Title\nnote,n\n" + "".join(f'"a café\nvisit",{cell}\n' for cell in cells)
    path = saved(tmp_path, text.encode(encoding))
    for tables in (list(read_batches(path, ["n"])), [read_table(path, ["n"], numeric=["n"])]):
        np.testing.assert_array_equal(np.concatenate([numbers(t, "n") for t in tables]), [*range(199), np.nan])
        assert np.concatenate([table.rows for table in tables]).tolist() == list(range(3, 203))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("a,b\n1,2\n1,2,5\n", "a.csv", "row 3: there are 3 fields"),
        ('a,b\n1,2\n1,"x\n3,4\n', "a.csv", "row 3: a double quote"),
        ("a,A\n1,2\n".replace("a", "A "), "a.csv", "2 columns named"),
        ("ab,c\n1,2\n", "a.csv", 'Did you mean "ab"'),
        ("a,b\n1,2\n\nabout 3,2\n", "a.csv", 'a.csv, row 4: "a" is "about 3"'),
        ("a,b\n" + "1,2\n" * 200 + "3x,2\n", "a.csv", 'row 202: "a" is "3x"'),
        ("a,b\n7:30,2\n6:45,2\n8,2\n", "a.csv", 'row 4: "a" is "8"'),
        ("a,b\n" + "1,2\n" * 5 + "\nSleep\nb,a\n", "a.csv", "another table starts"),
        ("a,b\ninf,2\n", "a.csv", "row 2.*infinite"),
        ("a" + ",b" * 10_000 + "\n", "a.csv", "limit of 10,000 columns"),
        *(("a,b\n1,2\n", f"a.{kind}", "damaged") for kind in ("xlsx", "parquet", "csv.gz", "jsonl", "sav", "dta")),
    ],
)
def test_faults_are_named(tmp_path, content, name, message):
    with pytest.raises(InputError, match=message):
        numbers(read_table(saved(tmp_path, content, name), ["a"], numeric=["a"]), "a")


@pytest.mark.parametrize("wanted", [["a"], ["a", "b"]])
@pytest.mark.parametrize("before", [0, 200])
def test_a_surplus_field_is_never_dropped(tmp_path, wanted, before):
    rows = "a,b\n" + "1,2\n" * before
    assert len(read_table(saved(tmp_path, rows + "1,2,\n1,2\n"), wanted)) == before + 2
    with pytest.raises(InputError, match=f"row {before + 2}: there are 3 fields"):
        read_table(saved(tmp_path, rows + "1,2,5\n1,2\n"), wanted)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="limit of 2 rows"):
        read_table(saved(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1,234"], [1.5, 1.234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1'234.5", "(3)", "4-", " +5 ", "１２", "1E3", "60%"], [1234.5, -3, -4, 5, 12, 1000, 0.6]),
        ([datetime.timedelta(seconds=90), None], [1.5, np.nan]),
        (["7:30", "NA", "25:05"], [450, np.nan, 1505]),
        ([datetime.time(7, 30, 30), None], [450.5, np.nan]),
        ([datetime.datetime(1899, 12, 31, 7, 30)], [450]),
        (["Yes", "no ", "TRUE", "0"], [1, 0, 1, 0]),
        (["NA", "#N/A", ".", "None", "1"], [np.nan] * 4 + [1]),
    ],
)
def test_numbers_however_written(cells, expected):
    np.testing.assert_array_equal(numbers(*column(cells)), expected)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x;y\n1.234;0,5\n12;1\n", {}, 1234),
        ("x;y\n1.234;0.5\n12;1\n", {}, 1.234),
        ("x;y\n1,234;0,5\n12;1\n", {}, 1.234),
        ("x;y\n1.234;0\n12;1\n", {}, None),
        ("x;y\n1,234;0\n12;1\n", {}, None),
        ("x;y\n1.234;0\n12;1\n", {"decimal": "comma"}, 1234),
        ("x;y\n1,234;0\n12;1\n", {"decimal": "point"}, 1234),
        ('x,y\n"1,234",0\n12,1\n', {}, 1234),
        ('x,y\n1.234,"1,2"\n12,1\n', {}, None),
    ],
)
def test_a_doubtful_mark_is_settled_by_the_file_or_asked_for(tmp_path, content, options, expected):
    table = read_table(saved(tmp_path, content), numeric=["x"], **options)
    if expected is None:
        with pytest.raises(InputError, match=r"row 2.*--decimal"):
            numbers(table, "x")
    else:
        assert numbers(table, "x")[0] == expected


def test_mixed_decimal_marks_are_refused():
    with pytest.raises(InputError, match="row 3"):
        numbers(*column(["1.5", "2.5", "3,5"]))


@pytest.mark.parametrize("first", [["a", "b"], [None, None]])
def test_a_label_may_first_appear_late(first):
    cells = [*first * 3000, "c", None]
    codes, names = labels(*column(cells))
    assert [(*names, None)[code] for code in codes] == cells


def test_flags():
    assert flags(*column(["Y", "n", None]), empty=False).tolist() == [True, False, False]
    for wrong in ("2", "maybe", None):
        with pytest.raises(InputError, match="row 3"):
            flags(*column(["1", "0", wrong]))


@pytest.mark.parametrize(
    ("text", "ahead"),
    [
        ("2025-03-14 21:30:00", None),
        ("2025-03-14T21:30", None),
        ("2025-03-14T21:30:00.000Z", 0),
        ("2025-03-14T21:30:00+05:30", 330),
        ("2025-03-14 21:30:00 -0800", -480),
        ("2025-03-14 21:30:00 UTC", 0),
        ("2025-03-14T21:30:00+01:00[Europe/Paris]", 60),
        ("2025/3/14 21:30", None),
        ("14/03/2025 21:30", None),
        ("3/14/25 9:30:00 PM", None),
        ("14.03.2025, 21:30", None),
        ("14.3.2025 21.30", None),
        ("14.03.2025 21.30.00", None),
        ("20250314T213000", None),
        ("20250314T213000+0100", 60),
        ("14-Mar-25 21:30", None),
        ("14MAR2025:21:30:00", None),
        ("Friday, March 14th, 2025 at 9:30 p.m.", None),
        ("Fri Mar 14 2025 21:30:00 GMT+0100 (CET)", 60),
        ("45730.8958333333", None),
        ("1741987800", 0),
        ("1741987800000", 0),
    ],
)
def test_times_keep_the_local_hour_and_the_instant(text, ahead):
    local, instant, zoned = times(*column([text, None, "NA"][: 2 + (len(text) % 2)]))
    assert local[:2].to_list() == [datetime.datetime(2025, 3, 14, 21, 30), None]
    assert (local[0] - instant[0], zoned) == (datetime.timedelta(minutes=ahead or 0), ahead is not None)


def test_a_column_of_full_clock_times_reads_as_strptime_does():
    moments = [datetime.datetime(2025, 3, 10) + datetime.timedelta(seconds=7919 * step) for step in range(100)]
    texts = [f"{moment:%m/%d/%y %H:%M:%S}" for moment in moments]
    assert times(*column(texts)).local.to_list() == moments
    with pytest.raises(InputError, match="not a date or time"):
        times(*column([*texts, "03/32/25 10:00:00"]))


def test_a_whole_hour_needs_no_minutes():
    local = times(*column(["14 March 2025 9:30 pm", "14 March 2025 9pm", "14 March 2025 12 AM"])).local
    assert local.to_list() == [datetime.datetime(2025, 3, 14, *clock) for clock in ((21, 30), (21, 0), (0, 0))]


def test_zones_may_vary_by_row_and_by_source():
    texts = ["2025-03-30T01:30:00+01:00", "2025-03-30T03:30:00+02:00"]
    typed = pl.Series(texts).str.to_datetime("%+").dt.convert_time_zone("Europe/Paris")
    pandas = pd.DataFrame({"x": pd.to_datetime(texts, utc=True).tz_convert("Europe/Paris")})
    for table in (column(texts)[0], column(typed)[0], read_table(pandas)):
        local, instant, _ = times(table, "x")
        assert (local.dt.hour().to_list(), instant.dt.hour().to_list()) == ([1, 3], [0, 1])
    local, instant, _ = times(*column(["2025-03-30T01:30:00Z", "2025-03-30T03:30:00.5+02:00"]))
    assert (local.dt.hour().to_list(), instant.dt.hour().to_list()) == ([1, 3], [1, 1])


def test_the_order_of_day_and_month_is_proved_or_asked_for():
    assert times(*column(["03/04/2025", "13/04/2025"])).local[0].month == 4
    assert times(*column(["03/04/2025", "03/14/2025"])).local[0].month == 3
    assert times(*column(["03.04.2025"])).local[0].month == 4
    assert times(*column(["03/04/2025"], date_order="month-first")).local[0].month == 3
    for cells in (["03/04/2025"], ["25-03-14"]):
        with pytest.raises(InputError, match=r"row 1.*--date-order"):
            times(*column(cells))


@pytest.mark.parametrize("wrong", ["2025-02-30 09:00", "soon", "09:30", "2025-03-01 25:00", "2025-03-01 09:00Z 1"])
def test_a_wrong_time_names_its_row(wrong):
    with pytest.raises(InputError, match="row 2"):
        times(*column(["2025-03-01 09:00", wrong]))


def test_times_with_and_without_a_zone_do_not_mix():
    with pytest.raises(InputError, match=r"row 2.*zone"):
        times(*column(["2025-03-01 09:00+01:00", "2025-03-01 10:00"]))


def test_a_word_for_gaps_may_first_appear_in_a_late_block(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_BLOCK_BYTES", 2000)
    cells = ["NA" if row > 1000 and row % 97 == 0 else f"{row}.5" for row in range(3000)]
    (tmp_path / "x.csv").write_text("id,x\n" + "".join(f"a,{cell}\n" for cell in cells))
    read = read_table(tmp_path / "x.csv", numeric=["x"]).column("x")
    assert read.to_list() == [None if cell == "NA" else float(cell) for cell in cells]
