"""The compiled rules by which a bandit method picks an arm and learns from it (Sutton and Barto, chapter 2)."""

from typing import NamedTuple

import numpy as np

from tactful.core.arrays import Floats
from tactful.core.compiled import inlined, kernel

EPSILON_GREEDY, UPPER_BOUND, GRADIENT, NORMAL_THOMPSON, BETA_THOMPSON = range(5)


class BanditRule(NamedTuple):
    kind: int
    exploration: float = 0.0  # ε, c, or the rewards' standard deviation
    step_size: float = 0.0  # 0 for sample averages
    initial: float = 0.0
    prior_pulls: float = 0.0  # How many pulls the initial estimate counts for.
    baseline: bool = False


class Memory(NamedTuple):
    """What has been learned, as (runs, arms)."""

    estimates: Floats  # For the gradient method, preferences.
    pulls: Floats
    scores: Floats  # From the latest choice; for the gradient method, probabilities.
    earned: Floats  # (runs,)

    @classmethod
    def blank(cls, rule: BanditRule, runs: int, arms: int) -> "Memory":
        return cls(np.full((runs, arms), rule.initial), np.zeros((runs, arms)), np.zeros((runs, arms)), np.zeros(runs))


@inlined
def _highest(scores: Floats, rng: np.random.Generator) -> int:
    choice, ties = 0, 1
    for arm in range(1, len(scores)):
        if scores[arm] > scores[choice]:
            choice, ties = arm, 1
        elif scores[arm] == scores[choice]:
            ties += 1
            choice = arm if rng.random() * ties < 1 else choice
    return choice


@inlined
def _top(values: Floats) -> float:
    """Numba takes most of a second to compile `values.max()`."""
    top = -np.inf
    for value in values:
        top = max(top, value)
    return top


@inlined
def _softmax(preferences: Floats, probabilities: Floats) -> None:
    top, total = _top(preferences), 0.0
    for arm in range(len(preferences)):
        probabilities[arm] = np.exp(preferences[arm] - top)
        total += probabilities[arm]
    for arm in range(len(preferences)):
        probabilities[arm] /= total


@inlined
def _score(rule: BanditRule, estimate: float, pulls: float, log_time: float, rng: np.random.Generator) -> float:
    if rule.kind == UPPER_BOUND:  # Equation 2.10
        return float(estimate + rule.exploration * np.sqrt(log_time / pulls)) if pulls else np.inf
    evidence = pulls + rule.prior_pulls
    if rule.kind == NORMAL_THOMPSON:
        return float(estimate + rule.exploration * rng.standard_normal() / np.sqrt(evidence))
    return rng.beta(estimate * evidence, (1 - estimate) * evidence)


@inlined
def choose(
    rule: BanditRule, estimates: Floats, pulls: Floats, scores: Floats, time: int, rng: np.random.Generator
) -> int:
    """`time` counts the earlier pulls."""
    if rule.kind == EPSILON_GREEDY:
        return int(rng.random() * len(estimates)) if rng.random() < rule.exploration else _highest(estimates, rng)
    if rule.kind == GRADIENT:  # Equation 2.11
        _softmax(estimates, scores)
        arm, left = 0, rng.random() - scores[0]
        while left >= 0 and arm < len(scores) - 1:
            arm += 1
            left -= scores[arm]
        return arm
    log_time = np.log(time + 1)
    for arm in range(len(estimates)):
        scores[arm] = _score(rule, estimates[arm], pulls[arm], log_time, rng)
    return _highest(scores, rng)


@inlined
def learn(rule: BanditRule, memory: Memory, run: int, time: int, arm: int, reward: float) -> None:
    estimates, pulls, scores, earned = memory
    pulls[run, arm] += 1
    if rule.kind == GRADIENT:  # Equation 2.12
        baseline = 0.0 if not rule.baseline else earned[run] / time if time else reward
        _softmax(estimates[run], scores[run])
        for other in range(estimates.shape[1]):
            estimates[run, other] += rule.step_size * (reward - baseline) * ((other == arm) - scores[run, other])
    else:  # Equations 2.3 and 2.5
        step_size = rule.step_size or 1 / (pulls[run, arm] + rule.prior_pulls)
        estimates[run, arm] += step_size * (reward - estimates[run, arm])
    earned[run] += reward


@kernel
def pull_arms(
    rule: BanditRule, memory: Memory, means: Floats, binary: bool, first: int, last: int, rng: np.random.Generator
) -> Floats:
    """Plays each run from step `first` to `last`. For each step, totals the reward, best-arm pulls and regret."""
    totals = np.zeros((3, last - first))
    for run in range(len(means)):
        estimates, pulls, scores, best = memory.estimates[run], memory.pulls[run], memory.scores[run], _top(means[run])
        for time in range(first, last):
            arm = choose(rule, estimates, pulls, scores, time, rng)
            mean = means[run, arm]
            reward = (1.0 if rng.random() < mean else 0.0) if binary else mean + rng.standard_normal()
            learn(rule, memory, run, time, arm, reward)
            totals[0, time - first] += reward
            totals[1, time - first] += mean == best
            totals[2, time - first] += best - mean
    return totals
