import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from tactful.core.compiled import in_place, inlined

SCRIPT = """
from dataclasses import replace

import tactful
from tactful import rl
from tactful.learners import fitting
from tactful.evaluation import long_run
from tactful.trials.worlds import WORLDS

steps = fitting.STEPS, long_run._STEPS
fitting.STEPS = long_run._STEPS = 400
try:
    gain = tactful.learn(replace(WORLDS["fast-fatigue"], decisions=20).log(8)).summary()["long_run"]
finally:
    fitting.STEPS, long_run._STEPS = steps
print(*gain.values(), rl.train("dyna-maze", rl.DynaQ(planning_steps=3), steps=3000).weights.sum())
"""


def test_kernels_give_the_same_as_plain_python(capsys):
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=settings, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    exec(SCRIPT, {})
    compiled = np.array(capsys.readouterr().out.split(), float)
    assert compiled.all()
    np.testing.assert_allclose(np.array(result.stdout.split(), float), compiled, rtol=1e-9)


class Pair(NamedTuple):
    sums: np.ndarray
    addends: np.ndarray


@inlined
def add_one(pair, index):
    pair.sums[index] += pair.addends[index]
    return pair.sums[index]


@in_place
def add_all(pair):
    for index in range(len(pair.sums)):
        add_one(pair, index)


def test_a_helper_serves_kernels_and_python_and_leaks_nothing():
    pair = Pair(np.zeros(2), np.array([1.0, 2.0]))
    before = sys.getrefcount(pair.sums)
    for _ in range(100):
        add_all(pair)
    assert add_one(pair, 1) == 202
    after = sys.getrefcount(pair.sums)
    assert (pair.sums.tolist(), after) == ([100, 202], before)


def test_a_kernel_in_place_cannot_return_an_array_of_its_own():
    @in_place
    def fresh():
        return np.empty(1)

    with pytest.raises(Exception, match=r"NRT|returning of array"):
        fresh()
