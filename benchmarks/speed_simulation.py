"""Simulated decisions a second, against a Python loop over StepCountJITAI; and whole trials of the default agent.

TRIALS sets how many trials of the agent are run, and the time is scaled to 200. TRIALS=200 runs them all;
with few, starting the processes weighs on the comparison of two cores with one.
"""

import os

import numpy as np

import tactful
from benchmarks import stepcount
from benchmarks.heartsteps import heartsteps
from benchmarks.measuring import print_table, seconds
from tactful.trials.worlds import WORLDS

PEOPLE, DECISIONS, FIXED_TRIALS = 40, 210, 200


def peer_rate(steps=5_000):
    from StepCountJITAI.envs import StepCountJITAI

    env = StepCountJITAI(sigma=stepcount.SIGMA, chosen_obs_names=["P", "H", "D"], seed=0, b_display=False)

    def loop():
        env.reset()
        for action in np.random.default_rng(0).integers(4, size=steps).tolist():
            if any(env.step(action)[2:4]):
                env.reset()

    return steps / seconds(loop)


def our_rate(design, **source):
    """On one core, through the public call. The runs that measure regret are paid for, but not counted."""
    size = {"people": PEOPLE, "decisions": DECISIONS, "analysis": "none", "workers": 1}
    few, many = (
        seconds(lambda trials=trials: tactful.simulate(design, trials=trials, **size, **source), repeats=1)
        for trials in (2, FIXED_TRIALS + 2)
    )
    # Fitting and checking a pilot's model is done once, however many trials follow.
    return FIXED_TRIALS * PEOPLE * DECISIONS / (many - few)


def agent_seconds(trials, workers):
    size = {"people": PEOPLE, "decisions": DECISIONS, "trials": trials, "workers": workers}
    return seconds(lambda: tactful.simulate("tree", world="fast-fatigue", **size), repeats=1, warm_up=False)


def main():
    peer = peer_rate()
    cases = {
        "Fixed randomisation, a world": ("random", {"world": "fast-fatigue"}),
        "A fixed policy, a world": (WORLDS["fast-fatigue"].reference, {"world": "fast-fatigue"}),
        "Fixed randomisation, HeartSteps' model": ("random", {"pilot": heartsteps()}),
    }
    rates = ((name, our_rate(design, **source)) for name, (design, source) in cases.items())
    print_table(
        ("Decisions a second", "Ours", "StepCountJITAI", "Ratio", "Goal"),
        ((name, f"{rate:,.0f}", f"{peer:,.0f}", f"{rate / peer:.0f}×", "≥ 100×") for name, rate in rates),
    )
    trials = int(os.environ.get("TRIALS", 6))
    tactful.simulate("tree", world="fast-fatigue", people=PEOPLE, decisions=40, trials=2, workers=1)
    two = agent_seconds(trials, 2)
    # Left alone, a single process would still share each refit among the cores' threads.
    os.environ["NUMBA_NUM_THREADS"] = "1"
    one = agent_seconds(min(trials, 40), 1) * trials / min(trials, 40)
    del os.environ["NUMBA_NUM_THREADS"]
    print()
    print_table(
        (f"The default agent, from {trials} trials", "Measured", "Goal"),
        [
            ("Minutes for 200 trials on two cores", f"{two * 200 / trials / 60:.1f}", "≤ 2"),
            ("Two cores against one", f"{one / two:.2f}×", "≥ 1.7×"),
        ],
    )
