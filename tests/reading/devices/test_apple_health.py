import zipfile

import numpy as np
import pytest

from tactful.core.errors import InputError
from tactful.reading.devices import apple_records

NOON = {"time": ["2027-03-01T12:00+01:00"]}
HOUR = {"summary": "sum", "window": "1h"}
STEPS = {"type": "StepCount"}
PROLOGUE = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE HealthData [\n<!ATTLIST Record type CDATA #REQUIRED\n]>\n'


def record(start, end, value, source="Jo’s iPhone", kind="QuantityTypeIdentifierStepCount", more='unit="count"'):
    times = f'startDate="2027-03-01 {start}:00 +0100" endDate="2027-03-01 {end}:00 +0100"'
    return f'<Record type="HK{kind}" sourceName="{source}" {more} {times} value="{value}"/>\n'


@pytest.fixture
def export(tmp_path):
    def write(*records, prologue=PROLOGUE, ending="</HealthData>"):
        path = tmp_path / "export.xml"
        path.write_text(f'{prologue}<HealthData locale="en_GB">\n{"".join(records)}{ending}', encoding="utf-8")
        return path

    return write


def test_phone_and_watch_are_not_counted_twice(prepare, export, tmp_path):
    wrist = {"source": "Zed", "more": 'unit="count" device="&lt;&lt;HKDevice&gt;, model:Watch&gt;"'}
    path = export(
        record("11:00", "11:10", 7),
        record("11:20", "11:30", 900),
        record("11:35", "11:45", 60),
        record("11:55", "12:05", 5000),
        record("12:10", "12:20", 95),
        record("11:20", "11:40", 1000, **wrist),
        record("12:10", "12:20", 100, **wrist),
        record("11:50", "11:50", 70, kind="QuantityTypeIdentifierHeartRate"),
        f"<Correlation>{record('11:46', '11:47', 1)}</Correlation>",
    )
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, "apple_health_export/exportar.xml")
        archive.writestr("apple_health_export/export_cda.xml", "x" * 10_000)
    for source in (path, tmp_path / "export.zip"):
        assert prepare(NOON, source, STEPS, HOUR, before=HOUR).table["before", "reward"].row(0) == (7 + 1000 + 30, 100)
    assert prepare(NOON, path, STEPS | {"prefer": "phone"}, HOUR).table["reward"][0] == 95


def test_sleep_is_the_minutes_asleep(prepare, export):
    stages = [("01:00", "08:00", "InBed"), ("01:30", "04:00", "AsleepCore"), ("04:00", "04:20", "Awake")]
    kind = "CategoryTypeIdentifierSleepAnalysis"
    path = export(*(record(*span, f"HKCategoryValueSleepAnalysis{stage}", kind=kind) for *span, stage in stages))
    table = prepare(NOON, path, {"type": "SleepAnalysis"}, slept={"summary": "sum", "window": "1d"}).table
    assert table["slept"][0] == 150


def test_exports_that_cannot_be_trusted_are_refused(prepare, export):
    steps = record("12:00", "12:10", 7)
    laughs = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    for records, options, named in [
        ([record("12:00", "12:10", "&e9;")], {"prologue": f'<!DOCTYPE x [<!ENTITY e0 "ha">{laughs}]>'}, "entities"),
        ([record("12:00", "12:10", "&e9;")], {}, 'has the value "&e9;"'),
        ([steps], {"ending": "<Rec"}, "cut short"),
        ([steps, record("12:10", "12:20", 7, more='unit="km"')], {}, "one unit"),
        ([steps.replace("StepCount", "StepCounts")], {}, 'Did you mean "StepCounts"'),
        ([steps.replace("endDate", "until")], {}, "no startDate or endDate"),
    ]:
        with pytest.raises(InputError, match=named):
            prepare(NOON, export(*records, **options), STEPS, HOUR)


def test_no_steps_between_two_walks_is_zero(prepare, export):
    path = export(record("08:00", "08:10", 7), record("17:00", "17:10", 9))
    decisions = {"time": [*NOON["time"], "2027-03-05T12:00+01:00", "2027-03-01T16:30+01:00"]}
    table = prepare(decisions, path, STEPS, HOUR, before=HOUR).table
    assert table["before", "reward"].rows() == [(0, 0), (None, None), (0, 9)]


def sleep(start, end, stage, source="Jo’s Watch"):
    return record(start, end, f"HKCategoryValueSleepAnalysis{stage}", source, "CategoryTypeIdentifierSleepAnalysis", "")


def test_each_minute_is_as_the_most_trusted_source_that_covers_it_says(prepare, export):
    rng = np.random.default_rng(0)
    for _ in range(10):
        records, minutes = [], np.zeros(600)
        for source, stages in (("An app", ["AsleepCore"]), ("Watch", ["AsleepREM"]), ("Watch", ["Awake"])):
            # An app's records overlap each other. The watch's time awake lies apart from its time asleep.
            low, high = {"AsleepCore": (0, 600), "AsleepREM": (0, 300), "Awake": (300, 600)}[stages[0]]
            for start, end in np.sort(rng.choice(np.arange(low, high), (4, 2), replace=False)):
                records.append(sleep(*(f"{at // 60:02}:{at % 60:02}" for at in (start, end)), stages[0], source))
                minutes[start:end] = stages != ["Awake"]
        path, day = export(*rng.permutation(records)), {"summary": "sum", "window": "1d"}
        assert prepare(NOON, path, {"type": "SleepAnalysis"}, slept=day).table["slept"][0] == pytest.approx(
            minutes.sum()
        )


def test_time_in_bed_is_offered_where_nothing_else_was_recorded(prepare, export):
    path, day = export(sleep("01:00", "08:00", "InBed", "iPhone")), {"summary": "sum", "window": "1d"}
    with pytest.raises(InputError, match=r'only time in bed.*type = "TimeInBed"'):
        prepare(NOON, path, {"type": "SleepAnalysis"}, night=day)
    assert prepare(NOON, path, {"type": "TimeInBed"}, night=day).table["night"][0] == 420


@pytest.mark.parametrize(("grade", "value"), [("NotPresent", 0), ("Mild", 1), ("Moderate", 2), ("Severe", 3)])
def test_a_symptom_is_its_severity(prepare, export, grade, value):
    path = export(record("12:30", "15:00", f"HKCategoryValueSeverity{grade}", kind="CategoryTypeIdentifierHeadache"))
    assert prepare(NOON, path, {"type": "Headache"}, HOUR).table["reward"][0] == value


def test_malformed_records_are_recovered_wherever_the_pieces_are_cut(prepare, export, monkeypatch):
    records = [
        record("12:00", "12:01", 1, source="A\x0b & B"),
        record("12:02", "12:03", 20).replace('"', "'"),
        record("12:04", "12:05", 300).replace(" type=", '\n  note="\x01" type='),
        record("12:06", "12:07", 4000).replace(" endDate", ' startDate="2027-03-01 12:06:00 +0100" endDate'),
        record("12:08", "12:09", 50_000).replace("/>", '><MetadataEntry key="a" value="1 < 2"/></Record>'),
        f'<Correlation type="x">\n{record("12:10", "12:11", 7) * 3}</Correlation>\n',
        '<Workout startDate="a" startDate="b"/>' * 30,
    ]
    path = export(*records)
    path.write_bytes(path.read_bytes().replace(b"A\x0b", b"A\xff\x0b"))
    for size in (2**22, 700, 811, 1000):
        monkeypatch.setattr(apple_records, "_PIECE_BYTES", size)
        monkeypatch.setattr(apple_records, "_LONGEST_TAG", 400)
        assert prepare(NOON, path, STEPS, HOUR).table["reward"][0] == 54_321


def test_peoples_exports_must_share_a_unit(prepare, export, tmp_path):
    def prepared(kind, *units):
        for who, unit in zip(("ann", "bob"), units, strict=True):
            walk = record("12:10", "12:20", 2, kind=f"QuantityTypeIdentifier{kind}", more=f'unit="{unit}"')
            export(walk).replace(tmp_path / f"{who}.xml")
        return prepare(
            {"who": ["ann", "bob"], "time": NOON["time"] * 2}, tmp_path / "{person}.xml", {"type": kind}, HOUR
        )

    assert prepared("ActiveEnergyBurned", "Cal", "kcal").table["reward"].to_list() == [2, 2]
    with pytest.raises(InputError, match='"km" and in "mi"'):
        prepared("DistanceWalkingRunning", "km", "mi")
