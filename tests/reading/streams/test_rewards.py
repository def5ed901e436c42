"""The reward of a study that only names a stream."""

import re
import tomllib
import zipfile

import polars as pl
import pytest

import tactful
from tactful.study.study import Study

DECISIONS = pl.DataFrame({"who": [7, 7], "time": ["2027-03-02 09:00", "2027-03-03 09:00"]})
STAMPS = {"who": [7, 7, 7], "at": ["2027-03-02 10:07", "2027-03-02 13:31", "2027-03-03 11:02"]}


def rewards(name, readings, stream, decisions=DECISIONS, **recipe):
    study = {"person": "who", "time": "time", "reward": name, "prepare": {"streams": {name: stream}, **recipe}}
    readings = pl.DataFrame(readings) if isinstance(readings, dict) else readings
    return tactful.prepare(Study.model_validate(study), decisions, {name: readings}).table[name].to_list()


def test_only_a_table_without_numbers_is_counted(tmp_path):
    steps = pl.DataFrame(STAMPS | {"Steps": [100, 200, 400]})
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("steps.csv", steps.write_csv())
    assert rewards("steps", steps, {"time": "at"}) == [300, 400]
    assert rewards("steps", tmp_path / "export.zip", {"time": "at", "inside": "steps.csv"}) == [300, 400]
    drinks = STAMPS | {"entry id": [1, 2, 3], "drinks": ["beer", "wine", "beer"]}
    assert rewards("drinks", drinks, {"time": "at"}) == [2, 1]
    with pytest.raises(tactful.InputError, match='no column "pulse"'):
        rewards("pulse", STAMPS | {"bpm": [60, 70, 80]}, {"time": "at"})


def test_sleep_by_the_date_must_say_which_night_follows_a_decision():
    nights = {"who": [7] * 4, "time": [f"2027-03-0{day}" for day in range(1, 5)], "sleep": [401, 402, 403, 404]}
    with pytest.raises(tactful.InputError, match="those of waking") as refusal:
        rewards("sleep", nights, {})
    waking, evening = map(tomllib.loads, re.findall(r"reward = \{.*?\}", str(refusal.value)))
    for decisions in (DECISIONS, DECISIONS.with_columns(pl.col("time").str.head(10))):
        assert rewards("sleep", nights, {}, decisions, **waking) == [403, 404]
        assert rewards("sleep", nights, {}, decisions, **evening) == [402, 403]
