"""`tactful prepare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tactful.cli.console import AsJson, Seed, announce_compiling, note, progress_bar, show
from tactful.cli.loading import load_quickly
from tactful.core.errors import InputError


def prepare(
    decisions: Annotated[Path | None, Argument(help="The table of decisions, if not the one in the recipe.")] = None,
    study: Annotated[Path, Option(metavar="FILE", help="The study file, with the recipe.")] = Path("study.toml"),
    stream: Annotated[list[str] | None, Option(metavar="NAME=FILE", help="Read a stream from another file.")] = None,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the log: .csv or .parquet.")] = Path(
        "prepared.csv"
    ),
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Build a log from a table of decisions and timestamped streams."""
    load_quickly("tactful.api.preparing")
    from tactful.api import preparing

    if decisions is not None and decisions.suffix.lower() == ".toml":
        study, decisions = decisions, None
    pairs = [pair.partition("=") for pair in stream or ()]
    if not all(name and file for name, _, file in pairs):
        raise InputError("Write --stream NAME=FILE, as in --stream steps=steps.csv.")
    out = preparing.checked_output(out)
    with announce_compiling(), progress_bar("Reading the streams") as progress:
        result = preparing.prepare(study, decisions, {name: file for name, _, file in pairs}, progress=progress)
    note(f"Wrote {result.save(out)}")
    show(result.summary(), str(result), as_json)
