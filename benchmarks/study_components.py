"""Sharing a cap between components, and asking only what matters, in generated worlds that nothing was tuned on.

WORLDS (40) have components, NULLS (60) no effect, and ASKING (6) questions. PART is `sharing`, `null` or `asking`.
"""

from dataclasses import replace

import numpy as np

import tactful
from benchmarks.measuring import setting
from tactful.learners.fitting import learn_policy
from tactful.learners.settings import Settings
from tactful.study.agent_settings import AgentSettings
from tactful.study.study import Study
from tactful.trials.simulation.components import from_shared_day
from tactful.trials.simulation.conduct import Conduct
from tactful.trials.simulation.deciders import AgentDecider
from tactful.trials.simulation.designs import Draft, bind_design
from tactful.trials.simulation.playing import TrialSetting, play
from tactful.trials.worlds import shared_day
from tactful.trials.worlds.generator import TEST

PEOPLE = 60


def mean(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f} (n = {len(values)})"


def run_trial(world, study, people, seed, refit_days=3):
    """What was played, and the decider, which holds the agent and its count of questions."""
    population = from_shared_day(world)
    conduct = Conduct(population.decisions, population.times_of_day, refit_days=refit_days)
    design = bind_design(Draft("the study", study), population)
    decider = AgentDecider(design.agent(seed), population)
    return play(TrialSetting(population, conduct, 0.0), design, decider, people, [seed]), decider


def sharing():
    rows = []
    for seed in TEST[100:][: int(setting("WORLDS", "40"))]:
        world = shared_day(seed)
        frame, best = world.frame(PEOPLE, seed), world.best_value - world.logged_value
        result = tactful.learn(tactful.read_log(frame, study=world.study))
        logs = {name: tactful.read_log(frame, study=world.study, component=name) for name in world.rates}
        apart = world.value({name: learn_policy(log, Settings()) for name, log in logs.items()}) - world.logged_value
        gain, found = world.value(result.policy) - world.logged_value, result.verdict.long_run
        covers = found is not None and found.interval.low <= gain <= found.interval.high
        error = np.nan if found is None else found.estimate - gain
        rows.append((gain / best, apart / best, world.reserves, result.verdict.word == "better", gain, covers, error))
    share, apart, reserves, better, gain, covers, error = np.array(rows).T
    print(f"Share of the best joint gain: {mean(share)}; lowest {share.min():.2f}; at 90% in {(share >= 0.9).sum()}")
    print(f"With a later, better nudge: joint {mean(share[reserves == 1])}, apart {mean(apart[reserves == 1])}")
    print(f"  at least twice in {(share >= 2 * apart)[reserves == 1].sum()}")
    print(f"Better: {better.sum():.0f}, wrongly {better[gain <= 0].sum():.0f}. Covered: {covers.sum():.0f}")
    print(f"Error of the long-run gain: {mean(error[~np.isnan(error)])}, where the gain is {mean(gain)}")
    print(f"  its median size is {np.nanmedian(np.abs(error)):.3f}")


def null():
    words = []
    for seed in TEST[1000:][: int(setting("NULLS", "60"))]:
        world = replace(shared_day(seed), steps=())
        words.append(tactful.learn(tactful.read_log(world.frame(PEOPLE, seed), study=world.study)).verdict.word)
    print(f'With no effect, "better" in {words.count("better")} of {len(words)}')


def asking():
    asked, kept, taken_up = [], [], []
    for seed in TEST[2100:][: int(setting("ASKING", "6"))]:
        world = shared_day(seed, 1, 6)
        designs = ({}, {"ask_all": 1}, {"learner": "random"})
        runs = [run_trial(world, Study(agent=AgentSettings(**agent)), PEOPLE, seed) for agent in designs]
        some, every, logged = (played.worth(0)[100:].mean() for played, _ in runs)
        asked.append(sum(runs[0][1].questions[tick] for tick in range(100, 150)) / (6 * 50 * PEOPLE))
        kept.append((some - logged) / (every - logged))
        world = shared_day(seed, 1, 6, late_question=True)
        policy = run_trial(world, world.study, PEOPLE, seed)[1].agent.policy
        taken_up.append(world.steps[-1].column in policy.context_kinds)
    print(f"Last third: share asked {mean(asked)}, highest {max(asked):.2f}")
    print(f"Share of the gain of asking all: {mean(kept)}, lowest {min(kept):.2f}")
    print(f"A question that begins to matter half-way is in the last tree in {sum(taken_up)} of {len(taken_up)}")


def main():
    for part in (sharing, null, asking):
        if setting("PART", part.__name__) == part.__name__:
            part()
