"""The jobs that `speed_interfaces` times. Each module has `jobs(folder)`, which makes its inputs and yields `Job`s."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class Job:
    interface: str
    """The command, function or HTTP call, as a user writes it."""
    inputs: dict[str, Callable[[], object]]
    """The work on each input, under the input's name. The smallest comes first, and is also run once untimed."""
    calls: int = 1
    """How many calls each piece of work makes; the time shown is for one."""


def job(interface, subjects, work, calls=1):
    """`work` is called with each subject's tuple of arguments."""

    def repeated(subject):
        for _ in range(calls):
            work(*subject)

    return Job(interface, {name: partial(repeated, subject) for name, subject in subjects.items()}, calls)


def command(*arguments, stdin=""):
    """Work that runs `tactful` as a whole process."""
    line = [sys.executable, "-m", "tactful", *map(str, arguments)]
    return lambda: subprocess.run(line, input=stdin, text=True, capture_output=True, check=True)
