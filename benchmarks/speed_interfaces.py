"""Every command, public function and HTTP call, on small and large inputs of several shapes.

AREAS picks modules of benchmarks/interfaces (all), and MATCH, a regular expression, the interfaces by name.
"""

import os
import pkgutil
import re
import tempfile
import time
from importlib import import_module
from pathlib import Path

from benchmarks import interfaces
from benchmarks.measuring import print_table, seconds, setting


def processor_seconds():
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def readable(duration):
    unit, size = next(((unit, size) for unit, size in (("s", 1), ("ms", 1e-3)) if duration >= size), ("µs", 1e-6))
    return f"{float(f'{duration / size:.2g}'):g} {unit}"


def row(job):
    next(iter(job.inputs.values()))()
    cells, used = [], []
    for name, work in job.inputs.items():
        before = processor_seconds()
        cells.append(f"{name} {readable(seconds(work, repeats=1, warm_up=False) / job.calls)}")
        used.append(readable((processor_seconds() - before) / job.calls))
    return f"`{job.interface}`", "; ".join(cells), "; ".join(used)


def main():
    every = ",".join(module.name for module in pkgutil.iter_modules(interfaces.__path__))
    for area in setting("AREAS", every).split(","):
        print(f"\n{area}\n")
        with tempfile.TemporaryDirectory() as folder:
            jobs = import_module(f"benchmarks.interfaces.{area}").jobs(Path(folder))
            chosen = (job for job in jobs if re.search(setting("MATCH", ""), job.interface))
            print_table(["Interface", "Time, by input", "Processor time"], map(row, chosen))
