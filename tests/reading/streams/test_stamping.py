"""Streams whose times or values are written in other ways."""

import json

import pytest

from tactful.core.errors import InputError

DAYS = {"time": ["2027-05-01", "2027-05-02"]}
TODAY, LAST = {"summary": "sum", "window": "same day"}, {"summary": "last"}


@pytest.mark.parametrize(
    "names", [("2027-05-01", "2027-05-02"), ("x_20270501_a", "x_20270502_a"), ("2027-05-01/x", "2027-05-02/x")]
)
def test_the_date_may_be_in_the_files_name(prepare, tmp_path, names):
    for name, value in zip(names, (7, 50), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(f"from,to,x\n9:00,9:15,{value}\n23:45,0:00,100\n")
    files = tmp_path / ("*/*.csv" if "/" in names[0] else "*.csv")
    assert prepare(DAYS, files, {"time": "from", "end": "to"}, TODAY).table["reward"].to_list() == [107, 150]


def test_times_of_day_without_any_date_are_refused(prepare, tmp_path):
    (tmp_path / "x.csv").write_text("time,x\n9:00,1\n")
    with pytest.raises(InputError, match="without dates"):
        prepare(DAYS, tmp_path / "x.csv", reward=TODAY)


def test_each_value_of_a_packed_list_has_its_own_time(prepare, tmp_path):
    (tmp_path / "x.csv").write_text(
        'time,duration,x\n2027-05-01 11:58,"[60,60,120]","[1,20,300]"\n2027-05-01 13:00,[],[]\n'
    )
    (tmp_path / "x.json").write_text(json.dumps([{"time": "2027-05-01 11:58", "x": [1, 20, 300]}]))
    noon = {"time": ["2027-05-01 12:00"]}
    for name, stream in (("x.csv", {}), ("x.json", {"lasts": "1m"})):
        assert prepare(noon, tmp_path / name, stream, TODAY, before=TODAY).table["before", "reward"].row(0) == (21, 300)
    with pytest.raises(InputError, match="how long each value lasts"):
        prepare(noon, tmp_path / "x.json", reward=TODAY)


@pytest.mark.parametrize(
    ("readings", "stream"),
    [
        ({"time": [3599, 3600]}, {"since": "2027-05-01 11:00"}),
        ({"time": [59.5, 60]}, {"since": "2027-05-01T09:00Z", "unit": "minutes"}),
        ({"time": [0, 1000], "began": ["2027-05-01 11:59:59"] * 2}, {"since": "began", "unit": "ms"}),
        (
            {"year": [2027] * 2, "month": [5, 5], "day": [1, 1], "clock": ["11:59", "12:00"]},
            {"time": "year,month,day,clock"},
        ),
    ],
)
def test_times_from_a_start_or_in_parts(prepare, readings, stream):
    table = prepare(
        {"time": ["2027-05-01 12:00"]}, readings | {"x": [1, 2]}, stream, zone="Europe/Paris", before=LAST
    ).table
    assert table["before"][0] == 1


def test_a_worded_scale_needs_its_scores(prepare):
    moods = {"time": ["2027-05-01 20:10", "2027-05-02 21:30", "2027-05-02 21:45"], "x": ["Very good", " low", None]}
    with pytest.raises(InputError, match=r'scores = \{ "Very good"'):
        prepare(DAYS, moods, reward=TODAY)
    assert prepare(DAYS, moods, {"scores": {"very good": 4, "Low": -1}}, TODAY).table["reward"].to_list() == [4, -1]


def test_readings_far_outside_the_study_are_reported(prepare):
    notes = prepare(DAYS, {"time": ["2027-05-01", "2027-01-05", "2027-05-02"], "x": [1, 2, 3]}, reward=TODAY).notes
    assert "1 readings more than 21 days outside the study" in notes[0]


def test_day_one_is_the_start(prepare):
    decisions, stream = {"time": ["2027-05-01", "2027-05-02"]}, {"since": "2027-05-01", "unit": "days"}
    today = {"summary": "mean", "window": "same day"}
    for days in (["Day 1", "Day 2"], [0, 1]):
        assert prepare(decisions, {"time": days, "x": [5, 7]}, stream, today).table["reward"].to_list() == [5, 7]
    with pytest.raises(InputError, match="bare numbers"):
        prepare(decisions, {"time": ["Day 0", "Day 1"], "x": [5, 7]}, stream, today)


@pytest.mark.parametrize(("zone", "ahead"), [("UTC", 0), ("Europe/Berlin", 7200)])
def test_a_day_that_ends_in_seconds_since_1970_lasts_one_day(prepare, zone, ahead):
    midnights = [1_809_043_200 - ahead + 86_400 * day for day in range(5)]  # From 30 April 2027.
    readings = {"time": midnights[:-1], "until": midnights[1:], "x": [100, 200, 400, 800]}
    table = prepare(DAYS, readings, {"end": "until"}, TODAY, zone=zone, before=LAST).table
    assert table["before", "reward"].rows() == [(100, 200), (200, 400)]


def test_an_end_date_includes_its_day_unless_the_next_reading_starts_on_it(prepare):
    dates = ["2027-04-30", *DAYS["time"], "2027-05-03", "2027-05-04"]
    readings = {"time": dates[:-1], "until": dates[:-1], "x": [100, 200, 400, 800]}
    assert prepare(DAYS, readings, {"end": "until"}, TODAY).table["reward"].to_list() == [200, 400]
    with pytest.raises(InputError, match='lasts = "1d"'):
        prepare(DAYS, readings | {"until": dates[1:]}, {"end": "until"}, TODAY)
