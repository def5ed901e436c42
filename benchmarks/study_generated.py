"""`learn` in worlds that were drawn at random, against each one's truth.

SPLIT is `test` or `development`, WORLDS how many (150), PEOPLE the sizes (40,150) and LOGS the logs a cell (1).
References take seconds to find, and are kept in out/references.
"""

from pathlib import Path

import numpy as np
import polars as pl
from joblib import Parallel, delayed

import tactful
from benchmarks.measuring import print_table, setting
from tactful.trials.worlds import generated_world
from tactful.trials.worlds.generator import DEVELOPMENT, TEST

WORTH_FINDING = 0.1
"""The reference's gain, in standard deviations of the reward."""
NOTHING = 1e-9


def reference_of(world):
    path = Path("out/references", f"{world.name}.json")
    if not path.exists():
        world.reference.save(path)
    return tactful.Policy.load(path)


def one_log(world, possible, people, seed):
    log = world.log(people, seed)
    result = tactful.learn(log)
    interval, better = result.summary()["long_run"], result.verdict.word == "better"
    truth, length = world.gain(result.policy, horizon=log.lengths.max()), world.decisions
    later = better and world.value(result.policy, horizon=3 * length) - world.value(result.policy)
    return {
        "world": world.name,
        "mechanisms": list(world.mechanisms),
        "people": people,
        "worth": bool(possible >= WORTH_FINDING * np.nanstd(log.reward)),
        "better": better,
        "wrongly": better and truth <= NOTHING,
        "covered": interval and interval["low"] - NOTHING <= truth <= interval["high"] + NOTHING,
        "share": truth / max(possible, NOTHING),
        "harms later": better and later < world.value(horizon=3 * length) - world.value() - NOTHING,
    }


def one_world(seed, sizes, logs):
    world = generated_world(seed)
    possible = world.gain(reference_of(world))
    return [one_log(world, possible, people, 1 + seed + index) for people in sizes for index in range(logs)]


def figures(logs):
    worth, better = logs.filter("worth"), logs.filter("better")
    shares = [
        logs["wrongly"].mean(),
        logs["covered"].mean(),
        worth["better"].mean(),
        worth["share"].median(),
        (worth["share"] > 0.6).mean(),
        better["harms later"].mean(),
    ]
    return len(logs), len(worth), *("–" if share is None else f"{share:.1%}" for share in shares)


def main():
    seeds = {"test": TEST, "development": DEVELOPMENT}[setting("SPLIT", "test")][-setting("WORLDS", 150) :]
    sizes = [int(people) for people in setting("PEOPLE", "40,150").split(",")]
    worlds = Parallel(-1)(delayed(one_world)(seed, sizes, setting("LOGS", 1)) for seed in seeds)
    logs = pl.DataFrame([log for world in worlds for log in world])
    header = ["Logs", "With a gain worth finding", "Wrongly better", "Covered", "Better, of those worth finding"]
    header += ["Median share of the gain", "Share above 60%", "Harmful later, of those called better"]
    print_table(["People", *header], ((size, *figures(logs.filter(people=size))) for size in sizes))
    by_mechanism = logs.explode("mechanisms").sort("mechanisms").group_by("mechanisms", maintain_order=True)
    print_table(["Mechanism", *header], ((name, *figures(some)) for (name,), some in by_mechanism))
