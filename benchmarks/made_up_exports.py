"""One made-up life in New York, across a change of the clocks, as each device would export it."""

import datetime
import json
from zoneinfo import ZoneInfo

import numpy as np

ZONE = ZoneInfo("America/New_York")
DAYS = [datetime.date(2027, 3, 1) + datetime.timedelta(day) for day in range(40)]
_rng = np.random.default_rng(0)
WALKS = _rng.integers(50, 100, (len(DAYS), 2)).tolist()
"""Steps at 09:00, and at 22:00, which in UTC is tomorrow."""
PULSES = _rng.integers(55, 120, (len(DAYS), 2)).tolist()
NIGHTS = _rng.integers(300, 420, len(DAYS)).tolist()
"""Minutes asleep from 23:00 on that day."""
SCORES = _rng.integers(1, 6, len(DAYS)).tolist()
STEPS, PULSE = [sum(pair) for pair in WALKS], [sum(pair) / 2 for pair in PULSES]
_MINUTE, _DAY = datetime.timedelta(minutes=1), datetime.timedelta(1)


def _twice_daily(values):
    for day, pair in zip(DAYS, values, strict=True):
        for hour, value in zip((9, 22), pair, strict=True):
            yield datetime.datetime.combine(day, datetime.time(hour), ZONE), value


def _nights():
    for day, minutes, score in zip(DAYS, NIGHTS, SCORES, strict=True):
        start = datetime.datetime.combine(day, datetime.time(23), ZONE)
        yield start, (_utc(start) + minutes * _MINUTE).astimezone(ZONE), minutes, score


def _utc(moment):
    return moment.astimezone(datetime.UTC)


def _lines(header, rows):
    return "\n".join([header, *rows]) + "\n"


def _american(moment):
    return f"{moment.month}/{moment.day}/{moment.year} {moment.hour % 12 or 12}:{moment:%M:%S %p}"


def apple_health():
    def record(kind, start, end, value, source="Kim’s Watch", inside=""):
        times = f'startDate="{start:%F %T %z}" endDate="{end:%F %T %z}"'
        return f' <Record type="HK{kind}" sourceName="{source}" {times} value="{value}">{inside}</Record>'

    zone = '<MetadataEntry key="HKTimeZone" value="America/New_York"/><MetadataEntry key="Note" value="a\x0bb"/>'
    rows = [
        record("QuantityTypeIdentifierStepCount", at, at + 5 * _MINUTE, steps + extra, source)
        for at, steps in _twice_daily(WALKS)
        for source, extra in (("Kim’s Watch", 0), ("Kim’s iPhone", 9))
    ]
    rows += [record("QuantityTypeIdentifierHeartRate", at, at, pulse) for at, pulse in _twice_daily(PULSES)]
    for start, end, _, _ in _nights():
        for stage, *span in (
            ("InBed", start - _MINUTE, end),
            ("AsleepCore", start, end),
            ("AsleepDeep", start, start + _MINUTE),
        ):
            rows.append(
                record(
                    "CategoryTypeIdentifierSleepAnalysis", *span, f"HKCategoryValueSleepAnalysis{stage}", inside=zone
                )
            )
    text = _lines(
        '<?xml version="1.0"?>\n<!DOCTYPE HealthData [\n<!ATTLIST Me\n]>\n<HealthData>', [*rows, "</HealthData>"]
    )
    files = {"apple_health_export/export.xml": text, "apple_health_export/export_cda.xml": "<ClinicalDocument/>"}
    return files, {"steps": STEPS, "heart_rate": PULSE, "sleep": NIGHTS, "time_in_bed": [night + 1 for night in NIGHTS]}


def fitbit():
    folder, form = "Takeout/Fitbit/Global Export Data", "%m/%d/%y %H:%M:%S"
    steps = [{"dateTime": f"{_utc(at):{form}}", "value": str(steps)} for at, steps in _twice_daily(WALKS)]
    resting = [
        {"dateTime": f"{day:{form}}", "value": {"date": None, "value": 10.0 * (score - 1), "error": 0.0}}
        for day, score in zip(DAYS, SCORES, strict=True)
    ]
    sleep = [
        {
            "startTime": f"{start:%FT%T}.000",
            "endTime": f"{end:%FT%T}.000",
            "minutesAsleep": minutes,
            "levels": {"data": []},
        }
        for start, end, minutes, _ in _nights()
    ]
    files = {
        f"{folder}/steps-2027-03-01.json": steps[:60],
        f"{folder}/steps-2027-03-31.json": steps[60:],
        f"{folder}/sleep-2027-03-01.json": sleep[:31],
        f"{folder}/sleep-2027-03-31.json": sleep[30:],
        f"{folder}/sleep-2027-04-30.json": [],
        f"{folder}/resting_heart_rate-2027-03-01.json": resting,
        "Takeout/Fitbit/Your Profile/Profile.csv": "id,timezone\nA,America/New_York\n",
    }
    for at, pulse in _twice_daily(PULSES):
        rows = files.setdefault(f"{folder}/heart_rate-{at:%F}.json", [])
        rows.append({"dateTime": f"{_utc(at):{form}}", "value": {"bpm": pulse, "confidence": 2}})
    resting = [10 * (score - 1) or None for score in SCORES]
    return files, {"steps": STEPS, "heart_rate": PULSE, "sleep": NIGHTS, "resting_heart_rate": resting}


def fitbit_in_tables():
    folder = "Takeout/Fitbit/Physical Activity_GoogleData"
    steps = [
        f"{_utc(at):%FT%TZ},{steps},{source}" for at, steps in _twice_daily(WALKS) for source in ("Charge", "Phone")
    ]
    pulse = [f"{_utc(at):%FT%TZ},{pulse}.0,Charge" for at, pulse in _twice_daily(PULSES)]
    sleep = [f"{minutes},{_utc(start):%F %T%z},{_utc(end):%F %T%z}" for start, end, minutes, _ in _nights()]
    files = {
        f"{folder}/steps_2027-03-01.csv": _lines("timestamp,steps,data source", steps),
        f"{folder}/heart_rate_2027-03-01.csv": _lines("timestamp,beats per minute,data source", pulse),
        "Takeout/Fitbit/Health Fitness Data_GoogleData/UserSleeps_2027-03-01.csv": _lines(
            "minutes_asleep,sleep_start,sleep_end", sleep
        ),
        "Takeout/Fitbit/Your Profile/Profile.csv": "id,timezone\nA,America/New_York\n",
    }
    return files, {"steps": STEPS, "heart_rate": PULSE, "sleep": NIGHTS}


def fitabase():
    def table(header, readings):
        return _lines(header, (f"15,{_american(at)},{value}" for at, value in readings))

    midnights = [datetime.datetime.combine(day, datetime.time()) for day in DAYS]
    files = {
        "minuteStepsNarrow_merged.csv": table("Id,ActivityMinute,Steps", _twice_daily(WALKS)),
        "heartrate_seconds_merged.csv": table("Id,Time,Value", _twice_daily(PULSES)),
        "dailyActivity_merged.csv": table("Id,ActivityDate,TotalSteps", zip(midnights, STEPS, strict=True)),
        "sleepDay_merged.csv": table(
            "Id,SleepDay,TotalMinutesAsleep", zip([at + _DAY for at in midnights], NIGHTS, strict=True)
        ),
    }
    return files, {"steps": STEPS, "daily_steps": STEPS, "heart_rate": PULSE, "sleep": NIGHTS}


def fitabase_by_the_minute():
    rows = [
        f"15,{_american(start + minute * _MINUTE)},{1 if minute < minutes else 2 + minute % 2},7"
        for start, _, minutes, _ in _nights()
        for minute in range(minutes + 10)
    ]
    return {"minuteSleep_merged.csv": _lines("Id,date,value,logId", rows)}, {"sleep": NIGHTS}


def google_fit():
    files = {}
    for (at, steps), (_, pulse) in zip(_twice_daily(WALKS), _twice_daily(PULSES), strict=True):
        name, at = f"Takeout/Fit/Daily activity metrics/{at:%F}.csv", at + 105 * _MINUTE
        files.setdefault(name, "Start time,End time,Average heart rate (bpm),Step count\n")
        for start, values in ((at - 15 * _MINUTE, ","), (at, f"{pulse},{steps}")):
            span = (moment.isoformat(timespec="milliseconds")[11:] for moment in (start, start + 15 * _MINUTE))
            files[name] += f"{','.join(span)},{values}\n"
    return files, {"steps": STEPS, "heart_rate": PULSE}


def garmin():
    days = [
        {"calendarDate": str(day), "totalSteps": steps, "restingHeartRate": 50, "currentDayRestingHeartRate": pulse}
        for day, steps, pulse in zip(DAYS, STEPS, PULSE, strict=True)
    ]
    nights = [{"retro": False}] + [
        {
            "calendarDate": f"{end:%F}",
            "deepSleepSeconds": 3600,
            "lightSleepSeconds": 60 * minutes - 5400,
            "remSleepSeconds": 1800,
            "awakeSleepSeconds": 600,
            "sleepScores": {"overallScore": score},
        }
        for _, end, minutes, score in _nights()
    ]
    files = {
        "DI_CONNECT/DI-Connect-Aggregator/UDSFile_2027-03-01_2027-04-09.json": days,
        "DI_CONNECT/DI-Connect-Wellness/2027-03-01_2027-04-10_1_sleepData.json": nights,
    }
    return files, {"steps": STEPS, "resting_heart_rate": PULSE, "sleep": NIGHTS, "sleep_score": SCORES}


def oura_trends():
    rows = [f"{DAYS[0]},,,,,{STEPS[0]}"] + [
        f"{end:%F},{score},{60 * minutes},{start.isoformat()},{end.isoformat()},{steps}"
        for (start, end, minutes, score), steps in zip(_nights(), [*STEPS[1:], ""], strict=True)
    ]
    text = _lines("date,Sleep Score,Total Sleep Duration,Bedtime Start,Bedtime End,Steps", rows)
    return {"oura_trends.csv": text}, {"steps": STEPS, "sleep": NIGHTS, "sleep_score": SCORES}


def oura_app_data():
    periods = [
        f"{end:%F};{start.isoformat()};{end.isoformat()};{60 * minutes};{score}"
        for start, end, minutes, score in _nights()
    ]
    scores = [f'{{"deep_sleep": 9, "timing": 7}};{end:%F};{score}' for _, end, _, score in _nights()]
    files = {
        "App Data/sleepmodel.csv": _lines("day;bedtime_start;bedtime_end;total_sleep_duration;average_hrv", periods),
        "App Data/dailysleep.csv": _lines("contributors;day;score", scores),
        "App Data/dailyactivity.csv": _lines("day;steps", map("{};{}".format, DAYS, STEPS)),
    }
    return files, {"steps": STEPS, "sleep": NIGHTS, "sleep_score": SCORES, "hrv": SCORES}


def withings():
    steps = [f'{at.isoformat()},"[60,60]","[{steps - 9},9]"' for at, steps in _twice_daily(WALKS)]
    pulse = [f"{at.isoformat()},[30],[{pulse}]" for at, pulse in _twice_daily(PULSES)]
    sleep = [
        f"{start.isoformat()},{end.isoformat()},{60 * minutes - 900},600,300,120"
        for start, end, minutes, _ in _nights()
    ]
    files = {
        "raw_tracker_steps.csv": _lines("start,duration,value", steps),
        "raw_hr_hr.csv": _lines("start,duration,value", pulse),
        "sleep.csv": _lines('from,to,"light (s)","deep (s)","rem (s)","awake (s)"', sleep),
    }
    return files, {"steps": STEPS, "heart_rate": PULSE, "sleep": NIGHTS}


def dexcom():
    rows = ["1,,FirstName,,Kim,", "2,,Alert,High,,250", f"3,{DAYS[0]}T12:00:00,Calibration,,,300"]
    rows += [f"4,{at:%FT%T},EGV,,,{value}" for at, value in _twice_daily([["Low", "High"], *PULSES[1:]])]
    header = "Index,Timestamp (YYYY-MM-DDThh:mm:ss),Event Type,Event Subtype,Patient Info,Glucose Value (mg/dL)"
    return {"Clarity_Export.csv": _lines(header, rows)}, {"glucose": [220, *PULSE[1:]]}


def libre():
    rows = [f'Libre,A,{at:%d-%m-%Y %H:%M},0,"{value // 10},{value % 10}",' for at, value in _twice_daily(PULSES)]
    header = "Device,Serial Number,Device Timestamp,Record Type,Historic Glucose mmol/L,Scan Glucose mmol/L"
    text = _lines(
        f"Glucose Data,Generated on,10-04-2027 09:00 UTC,Generated by,Kim\n{header}",
        [*rows, "Libre,A,01-03-2027 09:01,1,,9"],
    )
    return {"Kim_glucose.csv": text}, {"glucose": [1.8016 * value for value in PULSE]}


def daylio():
    moods = ("awful", "bad", "meh", "good", "rad")
    rows = [
        f'{day},{day:%B %d},{day:%A},8:15 pm,{moods[score - 1]},"work | tv","",""'
        for day, score in zip(DAYS, SCORES, strict=True)
    ]
    text = _lines("\ufefffull_date,date,weekday,time,mood,activities,note_title,note", rows[::-1])
    return {"daylio_export.csv": text}, {"mood": SCORES}


def loop():
    codes = ["YES_MANUAL", *(("SKIP", "UNKNOWN", "NO", "YES_AUTO", "YES_MANUAL")[score - 1] for score in SCORES[1:])]
    rows = [f"{day},{code},{1500 * score}," for day, code, score in zip(DAYS, codes, SCORES, strict=True)]
    files = {
        "Checkmarks.csv": _lines("Date,Meditate,Pages read,", rows[::-1]),
        "001 Meditate/Checkmarks.csv": "Date,Value,Notes\n",
    }
    done = [None if code == "SKIP" else float(code == "YES_MANUAL") for code in codes]
    return files, {"meditate": done, "pages_read": [1.5 * score for score in SCORES]}


EXPORTS = (apple_health, fitbit, fitbit_in_tables, fitabase, fitabase_by_the_minute, google_fit, garmin)
EXPORTS += (oura_trends, oura_app_data, withings, dexcom, libre, daylio, loop)


def as_text(content):
    return content if isinstance(content, str) else json.dumps(content, indent=1)
