"""Reading logs from every kind of file and frame, proposing their roles, and building them from streams."""

import gzip
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import rdata

import tactful
from benchmarks import made_up_exports
from benchmarks.interfaces import Job, command
from benchmarks.shapes import SHAPES, Shape, trial

RECIPE = """
person = "person"
time = "time"
action = "sent"
nudge_probability = 0.5
reward = "after"
context = ["before", "day_mean", "idle", "hour"]

[prepare]
decisions = "decisions.csv"
time_zone = "UTC"
context.before = { stream = "steps", summary = "sum", window = "30m", if_empty = 0 }
context.day_mean = { stream = "steps", summary = "mean", window = "24h" }
context.idle = { stream = "steps", summary = "time since" }
reward = { stream = "steps", summary = "sum", window = "30m", if_empty = 0 }

[prepare.streams.steps]
"""
RECORD = (
    '<Record type="HKQuantityTypeIdentifierStepCount" sourceName="{}" unit="count" startDate="{}" endDate="{}" '
    'value="{}"/>'
)


def as_pandas(frame):
    return pd.DataFrame({column.name: column.to_numpy() for column in frame})


def write_local(frame, path):
    """As a German spreadsheet saves it."""
    day = pl.datetime(2027, 1, 1) + pl.duration(hours=5 * pl.col("time"))
    frame = frame.with_columns(pl.col("place") + "ü", time=day.dt.to_string("%d.%m.%Y %H:%M"))
    path.write_bytes(frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n").encode("cp1252"))


WRITERS = {
    "local.csv": write_local,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1)),
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "xlsx": pl.DataFrame.write_excel,
    "sav": lambda frame, path: pyreadstat.write_sav(as_pandas(frame), str(path)),
    "rds": lambda frame, path: rdata.write_rds(path, as_pandas(frame).astype({"place": "category"})),
    "dta": lambda frame, path: pyreadstat.write_dta(as_pandas(frame), str(path)),
}


def log_jobs(folder):
    trials = {name: trial(shape) for name, shape in SHAPES.items()}
    paths = {name: folder / f"{name}.csv" for name in trials}
    for name, (frame, _) in trials.items():
        frame.write_csv(paths[name])

    def reads(source, names=SHAPES, **changes):
        return {name: partial(tactful.read_log, source(name), **trials[name][1] | changes) for name in names}

    yield Job("read_log(csv)", reads(paths.get))
    yield Job("read_log(polars)", reads(lambda name: trials[name][0]))
    yield Job("read_log(pandas)", reads(lambda name: as_pandas(trials[name][0]), ["small", "large"]))
    estimated = reads(paths.get, propensity=None, estimate_probabilities=True)
    yield Job("read_log(estimate_probabilities=True)", estimated)
    yield Job("tactful init", {name: command("init", path, "--out", folder, "--force") for name, path in paths.items()})

    trials["20,000 rows"] = trial(Shape(100, 200))
    for kind, write in WRITERS.items():

        def written(name, kind=kind, write=write):
            write(trials[name][0], folder / f"{name}.{kind}")
            return folder / f"{name}.{kind}"

        yield Job(f"read_log({kind})", reads(written, ["small", "20,000 rows" if kind in ("xlsx", "rds") else "large"]))


def write_streams(folder, people, minutes):
    """Steps by the minute, and a decision every five hours."""
    folder.mkdir()
    rng, (person, minute) = np.random.default_rng(0), np.indices((people, minutes)).reshape(2, -1)
    time = np.datetime64("2027-03-13T00:00", "us") + (minute + 1440 * (person % 50)).astype("timedelta64[m]")
    counts = rng.integers(1, 120, len(time)) * (rng.random(len(time)) < 0.3)
    steps = pl.DataFrame({"person": person, "time": time, "steps": counts})
    decisions = steps.filter(minute % 300 == 100).select("person", "time")
    decisions.with_columns(sent=rng.integers(0, 2, len(decisions))).write_csv(folder / "decisions.csv")
    steps.write_csv(folder / "steps.csv", datetime_format="%F %T")
    (folder / "study.toml").write_text(RECIPE + 'file = "steps.csv"')
    return steps


def write_fitbit(steps, folder):
    steps.write_csv(folder / "fitbit.csv", datetime_format="%-m/%-d/%Y %-I:%M:%S %p")
    return 'file = "fitbit.csv"'


def write_shuffled(steps, folder):
    steps.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "shuffled.parquet")
    return 'file = "shuffled.parquet"'


def write_each_person(steps, folder):
    for (person,), own in steps.filter(pl.col("person") < 300).group_by("person"):
        own.drop("person").write_csv(folder / f"own_{person}.csv", datetime_format="%F %T")
    return 'file = "own_{person}.csv"'


def write_apple(steps, folder):
    start, end = ((pl.col("time") + pl.duration(minutes=m)).dt.to_string("%F %T +0000") for m in (0, 1))
    source = pl.when(pl.col("steps") % 2 == 0).then(pl.lit("Watch")).otherwise(pl.lit("iPhone"))
    for (person,), own in steps.filter(pl.col("steps") > 0, pl.col("person") < 10).group_by("person"):
        records = own.select(pl.format(RECORD, source, start, end, "steps").str.join("\n")).item()
        (folder / f"health_{person}.xml").write_text(f"<HealthData>{records}</HealthData>")
    return 'file = "health_{person}.xml"\ntype = "StepCount"'


def stream_jobs(folder):
    sizes = {"small": (2, 5000), "large": (40, 50_000), "one long": (1, 1_000_000), "many short": (5000, 200)}
    streams = {name: write_streams(folder / name, *size) for name, size in sizes.items()}
    studies = {name: folder / name / "study.toml" for name in sizes}
    tactful.prepare(studies["one long"])  # Only a long stream compiles the reader of times.
    yield Job("prepare(csv)", {name: partial(tactful.prepare, study) for name, study in studies.items()})
    for kind, write, names in (
        ("Fitbit csv", write_fitbit, ["small", "large", "one long"]),
        ("shuffled parquet", write_shuffled, ["small", "large"]),
        ("a csv for each person", write_each_person, ["small", "large", "many short"]),
        ("Apple Health", write_apple, ["small", "large"]),
    ):
        recipes = {name: folder / name / f"{kind}.toml" for name in names}
        for name, recipe in recipes.items():
            recipe.write_text(RECIPE + write(streams[name], folder / name))
        yield Job(f"prepare({kind})", {name: partial(tactful.prepare, recipe) for name, recipe in recipes.items()})

    two = ("small", "large")
    frames = {name: partial(tactful.prepare, studies[name], streams={"steps": streams[name]}) for name in two}
    yield Job("prepare(frame)", frames)
    results = {name: work() for name, work in frames.items()}
    yield Job("prepared.log()", {name: result.log for name, result in results.items()})
    yield Job("prepared.summary()", {name: result.summary for name, result in results.items()})
    yield Job("prepared.save()", {name: partial(result.save, folder / "log.csv") for name, result in results.items()})
    yield Job("tactful prepare", {name: command("prepare", studies[name], "--out", folder / "log.csv") for name in two})
    for options in ((), ("--features",)):
        files = {name: (folder / name / "decisions.csv", folder / name / "steps.csv") for name in two}
        proposals = {name: command("init", *pair, *options, "--out", folder, "--force") for name, pair in files.items()}
        yield Job(" ".join(["tactful init LOG EXPORT", *options]), proposals)


def write_takeout(path, days):
    """Steps by the minute and the pulse every ten seconds, a file a day."""
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("Fitbit/Profile.csv", "id,timezone\nA,America/New_York\n")
        for day in np.datetime64(made_up_exports.DAYS[0]) + np.arange(days):
            for kind, step in (("steps", 60), ("heart_rate", 10)):
                times = pl.Series(day + np.arange(0, 86_400, step).astype("timedelta64[s]").astype("timedelta64[us]"))
                frame = pl.DataFrame(
                    {"dateTime": times.dt.to_string("%m/%d/%y %T"), "bpm": rng.integers(50, 99, len(times))}
                )
                value = pl.col("bpm").cast(pl.String) if kind == "steps" else pl.struct("bpm")
                archive.writestr(f"Fitbit/{kind}-{day}.json", frame.select("dateTime", value=value).write_json())


def device_jobs(folder):
    def propose_and_prepare(name, days, reward):
        dates = np.datetime64(made_up_exports.DAYS[0]) + np.arange(days)
        pl.DataFrame({"date": dates, "coin": np.arange(days) % 2}).write_csv(flips := folder / f"{name}.csv")
        study = folder / f"{name}.toml"
        propose = command("init", flips, folder / f"{name}.zip", "--reward", reward, "--out", study, "--force")
        return propose, lambda: (study.exists() or propose(), tactful.prepare(study))

    work = {}
    for export in made_up_exports.EXPORTS:
        files, expected = export()
        with zipfile.ZipFile(folder / f"{export.__name__}.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(name, made_up_exports.as_text(content))
        work[export.__name__] = propose_and_prepare(export.__name__, len(made_up_exports.DAYS), next(iter(expected)))
    write_takeout(folder / "year.zip", 365)
    work["a year of Fitbit"] = propose_and_prepare("year", 365, "steps")
    yield Job("tactful init LOG DEVICE", {name: propose for name, (propose, _) in work.items()})
    yield Job("prepare(DEVICE)", {name: prepare for name, (_, prepare) in work.items()})


def jobs(folder):
    yield from log_jobs(folder)
    yield from stream_jobs(folder)
    yield from device_jobs(folder)
