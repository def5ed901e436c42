"""How the people of each world respond to one decision.

A mechanism reads the person's signals, in the order in which the catalogue lists them, and updates whatever does not
simply drift. It gives the expected reward, the reward, and the chance that the person now leaves the study.
Action 0 is rest. A mechanism makes the same draws whatever the action, which keeps random numbers common.
"""

from typing import NamedTuple

import numpy as np

from tactful.core.compiled import inlined
from tactful.trials.worlds.composition import Composition, respond_composed
from tactful.trials.worlds.people import POINTS_A_DAY, SimulatedPerson, normal, uniform

NO_EFFECT, IMMEDIATE, FAST_FATIGUE, SLOW_FATIGUE, DELAYED_PAYOFF, DROP_OUT = range(6)
THRESHOLDS, KINDS, HEAVY_TAILS, FADING, IRRELEVANT, SECOND_ORDER = range(6, 12)
RELAPSE, PLAN_THEN_CUE, COMPOSED = range(12, 15)
HOME, OUTDOORS, TRANSIT, WORK = range(4)
WALK, STRETCH = 1, 2
TIP, CALL = 1, 2
PLAN, CUE = 1, 2
RELEVANT = (17, 38)

Response = tuple[float, float, float]


class Mechanism(NamedTuple):
    kind: int
    effect: float = 0.0
    fatigue: float = 0.0
    shift: float = 0.0
    """Added to every reward."""
    composition: Composition | None = None
    """Of a generated world."""


@inlined
def _logistic(value: float) -> float:
    return float(1 / (1 + np.exp(-value)))


@inlined
def _with_noise(person: SimulatedPerson, expected: float) -> Response:
    return expected, expected + normal(person), 0.0


@inlined
def _no_effect(person: SimulatedPerson) -> Response:
    """Much predicts the reward, but nothing that a nudge can change."""
    activity, stress = person.signals[0], person.signals[1]
    return _with_noise(person, 5 + 0.7 * person.level + 0.5 * activity - 0.4 * max(stress, 0.0) ** 2)


@inlined
def _immediate(person: SimulatedPerson, action: int) -> Response:
    """A nudge helps someone who has been still, and irritates someone under stress."""
    activity, stress, sleep = person.signals[0], person.signals[1], person.signals[2]
    effect = 0.5 * np.tanh(0.5 - activity) - 0.6 * _logistic(4 * (stress - 0.8))
    return _with_noise(person, 5 + 0.6 * person.level + 0.4 * activity + 0.3 * sleep + action * effect)


@inlined
def _fast_fatigue(person: SimulatedPerson, action: int) -> Response:
    """Every nudge helps, most when mood is good. A run of them blunts the next and sours the following hours."""
    mood, activity, annoyance = person.signals[0], person.signals[1], person.hidden
    effect = (0.1 + 1.1 * _logistic(3 * (mood - 0.3))) * (1 - 0.6 * annoyance)
    person.hidden = 0.7 * annoyance + 0.3 * action
    return _with_noise(person, 5 + 0.6 * person.level + 0.3 * activity - 0.9 * annoyance**2 + action * effect)


@inlined
def _slow_fatigue(person: SimulatedPerson, action: int) -> Response:
    """Every nudge adds active minutes, most after a still spell. Over days, nudging crowds out their own motivation."""
    activity, weather, burden = person.signals[0], person.signals[1], person.hidden
    unaided = 10 * np.exp(0.2 * person.level + 0.1 * weather)
    expected = (unaided + action * (1 + 5 * _logistic(-2.5 * (activity + 0.2)))) * np.exp(-0.4 * burden)
    person.hidden = 0.965 * burden + 0.035 * action
    return expected, expected * np.exp(0.3 * normal(person) - 0.3**2 / 2), 0.0


@inlined
def _delayed_payoff(person: SimulatedPerson, action: int) -> Response:
    """An exercise is a chore, above all when busy. It builds a skill that pays until it is forgotten."""
    skill, busy = person.signals[0], person.signals[1]
    cost = 0.2 + _logistic(3 * busy - 1)
    learned = 0.12 * action * (1 - skill) - 0.03 * skill + 0.02 * normal(person)
    person.signals[0] = min(max(skill + learned, 0.0), 1.0)
    return _with_noise(person, 3 + 0.5 * person.level + 3 * skill - 0.2 * busy - action * cost)


@inlined
def _drop_out(person: SimulatedPerson, action: int) -> Response:
    """The reward is how many of four goals were met. Every nudge helps, but one under stress may be the last straw."""
    stress, mood = person.signals[0], person.signals[1]
    chance = _logistic(-0.2 + 0.4 * person.level + 0.3 * mood + 0.5 * action)
    met = 0.0
    for _ in range(4):
        met += uniform(person) < chance
    return 4 * chance, met, 0.001 + action * 0.035 * _logistic(4 * (stress - 0.6))


@inlined
def _thresholds(person: SimulatedPerson, action: int) -> Response:
    """A walk suits mild weather away from work; a stretch suits a long sit at work. Travellers are hard to reach."""
    place, temperature, sitting = person.signals[0], person.signals[1], person.signals[2]
    expected = 5 + 0.5 * person.level + 0.6 * (place == OUTDOORS) - 0.01 * sitting
    if action == WALK:
        expected += 0.6 if place != WORK and 10 < temperature <= 24 else -0.4
    elif action == STRETCH:
        expected += 0.7 if place == WORK and sitting > 40 else -0.3
    stays, whither = uniform(person) < 0.4, uniform(person)
    if not stays:
        place = HOME if whither < 0.35 else WORK if whither < 0.7 else OUTDOORS if whither < 0.85 else TRANSIT
    person.signals[0] = place
    person.available = uniform(person) < (0.3 if place == TRANSIT else 0.9)
    return _with_noise(person, expected)


@inlined
def _kinds(person: SimulatedPerson, action: int) -> Response:
    """Six in ten welcome a nudge and the rest resent it. Only their own record tells them apart."""
    effect = 0.6 if person.trait > -0.25 else -0.7
    return _with_noise(person, 5 + 0.6 * person.level + 0.3 * person.signals[0] + action * effect)


@inlined
def _heavy_tails(person: SimulatedPerson, action: int, mechanism: Mechanism) -> Response:
    """Step counts: a third are zero and the rest log-normal. The eleventh signal is a hidden drift."""
    x, annoyance = person.signals, person.hidden
    usual = 5 + 0.5 * person.level + 0.3 * x[10] + 0.3 * x[0] + 0.3 * x[4]
    median = np.exp(usual + mechanism.effect * action * np.sign(x[3]) - mechanism.fatigue * annoyance)
    person.hidden = 0.7 * annoyance + 0.3 * action
    return 0.65 * median * np.exp(0.5), (uniform(person) < 0.65) * median * np.exp(normal(person)), 0.0


@inlined
def _fading(person: SimulatedPerson, action: int) -> Response:
    """The novelty wears off with the days, nudged or not, and the interruption remains."""
    day, activity = person.signals[0], person.signals[1]
    effect = 0.9 * np.exp(-day / 14) - 0.3
    person.signals[0] = (person.time + 1) // POINTS_A_DAY
    return _with_noise(person, 5 + 0.6 * person.level + 0.4 * activity - 0.01 * day + action * effect)


@inlined
def _irrelevant(person: SimulatedPerson, action: int) -> Response:
    """Whether they took a walk. Two of the 52 sensors matter."""
    first, second = person.signals[RELEVANT[0]], person.signals[RELEVANT[1]]
    effect = 0.8 if first > -0.4 and second <= 0.6 else -0.6
    chance = _logistic(-0.4 + 0.4 * person.level + 0.3 * second + action * effect)
    return chance, 1.0 * (uniform(person) < chance), 0.0


@inlined
def _second_order(person: SimulatedPerson, action: int) -> Response:
    """The activity before last shapes the next activity, the reward and the effect of a nudge."""
    activity, before = person.signals[0], person.hidden
    person.signals[0], person.hidden = 0.2 * activity + 0.5 * before + 0.8 * normal(person), activity
    return _with_noise(person, 5 + 0.6 * person.level + 0.2 * activity + 0.4 * before - 0.5 * action * np.tanh(before))


@inlined
def _relapse(person: SimulatedPerson, action: int) -> Response:
    """Both nudges only cost at once. A tip averts a lapse under craving; a call ends one in someone who is willing."""
    smoking, craving, resolve = person.signals[0], person.signals[1], person.signals[2]
    if smoking:
        switch = 0.08 + (action == CALL) * 0.55 * _logistic(3 * resolve)
    else:
        switch = 0.02 + (0.1 if action == TIP else 0.45) * _logistic(4 * (craving - 0.6))
    person.signals[0] = 1 - smoking if uniform(person) < switch else smoking
    person.available = uniform(person) < (0.65 if person.signals[0] else 0.9)
    cost = 0.3 * (action == TIP) + 0.8 * (action == CALL)
    return _with_noise(person, 6 + 0.5 * person.level - 1.5 * smoking - 0.2 * craving - cost)


@inlined
def _plan_then_cue(person: SimulatedPerson, action: int) -> Response:
    """Neither nudge works alone. Planning leaves an intention that fades, and a cue in free time spends it."""
    free_time, energy, intention = person.signals[0], person.signals[1], person.hidden
    expected = 5 + 0.6 * person.level + 0.2 * free_time + 0.3 * energy
    person.hidden = 0.85 * intention
    if action == PLAN:
        expected -= 0.5
        person.hidden = 1.0
    elif action == CUE:
        expected += 2.5 * intention * _logistic(3 * (free_time - 0.2)) - 0.3
        person.hidden = 0.0
    return _with_noise(person, expected)


@inlined
def respond(person: SimulatedPerson, action: int, mechanism: Mechanism, composition: Composition | None) -> Response:
    """The composition is an argument, so that only the branch that its type calls for is compiled."""
    if composition is None:
        return _respond_named(person, action, mechanism)
    return respond_composed(person, action, composition)


@inlined
def _respond_named(person: SimulatedPerson, action: int, mechanism: Mechanism) -> Response:
    """Choosing here, not by passing functions, lets one cached copy of each driver serve every named world."""
    kind = mechanism.kind
    if kind == NO_EFFECT:
        return _no_effect(person)
    if kind == IMMEDIATE:
        return _immediate(person, action)
    if kind == FAST_FATIGUE:
        return _fast_fatigue(person, action)
    if kind == SLOW_FATIGUE:
        return _slow_fatigue(person, action)
    if kind == DELAYED_PAYOFF:
        return _delayed_payoff(person, action)
    if kind == DROP_OUT:
        return _drop_out(person, action)
    if kind == THRESHOLDS:
        return _thresholds(person, action)
    if kind == KINDS:
        return _kinds(person, action)
    if kind == HEAVY_TAILS:
        return _heavy_tails(person, action, mechanism)
    if kind == FADING:
        return _fading(person, action)
    if kind == IRRELEVANT:
        return _irrelevant(person, action)
    if kind == SECOND_ORDER:
        return _second_order(person, action)
    if kind == RELAPSE:
        return _relapse(person, action)
    return _plan_then_cue(person, action)
