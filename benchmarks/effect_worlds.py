"""Made-up trials whose effects are known in closed form, one for each estimator of `tactful.effect`.

Each takes a generator and a number of people, and gives a log, the options of its analysis, and the truths of the
result's first terms. People differ in their level and in their effect.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from benchmarks.made_up_logs import two_action_log
from tactful.study.log import Column, Log

POINTS = 60


class Case(NamedTuple):
    log: Log
    options: dict
    truth: object
    """Numbers or, for a curve, a function."""


def _basics(rng, people, points=POINTS):
    """A context, a probability that follows it, the draws, and rewards without a nudge."""
    x = rng.normal(size=(people, points))
    chance = np.where(x > 0, 0.6, 0.35)
    drift = lfilter([0.6], [1, -0.8], rng.normal(size=x.shape))
    usual = rng.normal(size=(people, 1)) + 0.5 * x + 0.7 * drift + 0.7 * rng.normal(size=x.shape)
    return x, chance, rng.random(x.shape) < chance, usual


def _own(rng, people, mean, spread=0.1):
    return mean + spread * rng.normal(size=(people, 1))


def _later(values, points):
    return np.pad(values, ((0, 0), (points, 0)))[:, :-points]


def contrast(rng, people):
    x, chance, nudged, usual = _basics(rng, people)
    log = two_action_log(nudged, usual + nudged * (_own(rng, people, 0.3) + 0.2 * x), chance, x=x)
    return Case(log, {"moderator": "x", "at": {"x": 1}}, [0.5])


def numerator(rng, people):
    return contrast(rng, people)._replace(options={"adjust": "x", "numerator_probability": 0.3}, truth=[0.3])


def _three_actions(rng, chances, effects, usual, available):
    chances = np.where(available[..., None], chances, [1.0, 0.0, 0.0])
    action = (rng.random((*usual.shape, 1)) > chances.cumsum(axis=2)).sum(axis=2).clip(max=2)
    reward = usual + (action == 1) * effects[0] + (action == 2) * effects[1]
    log, chances, action = two_action_log(action > 0, reward, 0.5, available), chances.reshape(-1, 3), action.ravel()
    own = chances[np.arange(len(action)), action]
    return replace(log, actions=("none", "walk", "plan"), action=action, probabilities=chances, propensity=own)


def versus(rng, people):
    x, _, _, usual = _basics(rng, people)
    chances = np.where(x[..., None] > 0, [0.2, 0.5, 0.3], [0.5, 0.2, 0.3])
    effects = (_own(rng, people, 0.6), _own(rng, people, 0.2))
    log = _three_actions(rng, chances, effects, usual, rng.random(x.shape) < 0.8)
    return Case(log, {"versus": "plan"}, [0.4, -0.2])


def two_slots(rng, people):
    x, _, _, usual = _basics(rng, people)
    evening = np.arange(POINTS) % 2 == 1
    chances = np.where(evening[:, None], [0.5, 0.0, 0.5], [0.5, 0.5, 0.0])
    effects = (_own(rng, people, 1.0), _own(rng, people, 1.5))
    return Case(_three_actions(rng, chances, effects, usual + 2 * evening, np.ones(x.shape, bool)), {}, [1.0, 1.5])


def curve(rng, people):
    def truth(day):
        return 0.2 + 0.5 * np.sin(2 * np.pi * day / POINTS)

    (x, chance, nudged, usual), day = _basics(rng, people), np.arange(POINTS)
    log = two_action_log(nudged, usual + nudged * _own(rng, people, truth(day)), chance, x=x, day=day)
    return Case(log, {"curve": "day", "adjust": "x"}, truth)


def lag(rng, people):
    x, chance, nudged, usual = _basics(rng, people)
    available = rng.random(x.shape) < 0.8
    sent = nudged * available * _own(rng, people, 1.0, 0.2)
    reward = usual + 0.5 * sent + 0.3 * _later(sent, 1) - 0.2 * _later(sent, 2)
    return Case(two_action_log(nudged, reward, chance, available, x=x), {"lag": 2}, [-0.2])


def window(rng, people):
    return lag(rng, people)._replace(options={"window": 3, "adjust": "x"}, truth=[0.6])


def yes_no_window(rng, people):
    """A nudge doubles the chance of a yes, from 0.15; the window supposes two rests after it."""
    x, chance, nudged, _ = _basics(rng, people)
    log = two_action_log(nudged, rng.random(x.shape) < 0.15 * (1 + nudged), chance, x=x)
    return Case(log, {"window": 3, "scale": "ratio"}, [np.log((1 - 0.7 * 0.85**2) / (1 - 0.85**3))])


def emee2(rng, people):
    x, chance, nudged, _ = _basics(rng, people)
    rate = rng.uniform(0.1, 0.3, (people, 1)) * np.exp(0.4 * (x > 0) + 0.3 * nudged)
    log = two_action_log(nudged, rng.random(x.shape) < rate, chance, high=x > 0)
    return Case(log, {"emee2": True, "adjust": "high"}, [0.3])


def _at_the_end(rng, parts):
    return np.broadcast_to(parts.sum(axis=1, keepdims=True) + rng.normal(size=(len(parts), 1)), parts.shape)


def distal(rng, people):
    x, chance, nudged, _ = _basics(rng, people, 30)
    available = rng.random(x.shape) < 0.8
    outcome = _at_the_end(rng, 0.3 * x + 0.2 * nudged * available)
    return Case(two_action_log(nudged, outcome, chance, available, x=x), {"distal": True, "adjust": "x"}, [0.16])


def distal_with_baseline(rng, people):
    """The outcome owes most of its variance to the nudges, which skews a person's total score."""
    nudged, baseline = rng.random((people, 15)) < 0.4, {f"b{n}": rng.normal(size=(people, 1)) for n in range(4)}
    outcome = _at_the_end(rng, 0.7 * nudged + 0.05 * baseline["b0"] - 0.05 * baseline["b1"])
    return Case(two_action_log(nudged, outcome, 0.4, **baseline), {"distal": True, "adjust": list(baseline)}, [0.7])


def mediated(rng, people):
    x, chance, nudged, _ = _basics(rng, people, 10)
    mediator = 0.6 * nudged + 0.3 * x + rng.normal(size=x.shape)
    outcome = _at_the_end(rng, 0.3 * x + 0.2 * nudged + 0.5 * mediator)
    log = two_action_log(nudged, outcome, chance, x=x, high=x > 0, m=mediator)
    return Case(log, {"mediator": "m", "adjust": ["x", "high"]}, [0.2, 0.3])


def missing(rng, people):
    """After a nudge, rewards go missing where the context, and so the reward, is high."""
    x, chance, nudged, usual = _basics(rng, people)
    reward = usual + nudged * (_own(rng, people, 0.3) + 0.3 * x)
    lost = rng.random(x.shape) < expit(-1.5 + nudged * (0.5 + 1.2 * x))
    return Case(two_action_log(nudged, np.where(lost, np.nan, reward), chance, x=x), {}, [0.3])


def missing_in_steps(rng, people):
    """The same, by a rule that no logistic curve fits."""
    x, chance, nudged, usual = _basics(rng, people)
    lost = rng.random(x.shape) < np.where(nudged & (x > 0.3), 0.65, 0.1)
    reward = np.where(lost, np.nan, usual + nudged * (_own(rng, people, 0.3) + 0.3 * x))
    return Case(two_action_log(nudged, reward, chance, x=x), {}, [0.3])


SHAPES = {
    "waves": lambda a, b, c, place: a + 1.2 * np.sin(2 * b) + 0.6 * (c**2 - 1),
    "thresholds": lambda a, b, c, place: a + 2 * (b > 0) * (place == 1) - 1.8 * (c > 0.5) + 1.5 * (a < -1),
    "products": lambda a, b, c, place: a + 1.2 * a * b + np.abs(c) * (place - 1),
}


def flexible(rng, people, shape="waves", effect=0.15):
    """The reward is non-linear in its context. Its best linear control is `a`."""
    size = (people, 100)
    (a, b, c, idle), place, nudged = rng.normal(size=(4, *size)), rng.integers(0, 3, size), rng.random(size) < 0.5
    reward = (
        0.5 * rng.normal(size=(people, 1)) + SHAPES[shape](a, b, c, place) + nudged * effect + rng.normal(size=size)
    )
    log = two_action_log(nudged, reward, 0.5, a=a, b=b, c=c, idle=idle)
    log = replace(log, context=(*log.context, Column("place", 1.0 * place.ravel(), ("home", "out", "work"))))
    return Case(log, {"flexible": True}, [effect])


WORLDS = {
    "The effect at a value": contrast,
    "A chosen numerator": numerator,
    "One nudge against another": versus,
    "Actions possible at different points": two_slots,
    "A curve's band, all along": curve,
    "Lag 2": lag,
    "A window's total": window,
    "A window of yes/no rewards": yes_no_window,
    "emee2": emee2,
    "Distal": distal,
    "Distal, with baseline controls": distal_with_baseline,
    "Direct; indirect": mediated,
    "Missing by a logistic rule": missing,
    "Missing by a threshold": missing_in_steps,
    "Flexible": flexible,
}
