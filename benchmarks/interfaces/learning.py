"""Learning and judging a policy, and the simulated worlds."""

from functools import partial

import tactful
from benchmarks.interfaces import Job
from benchmarks.shapes import SHAPES, trial
from tactful.trials.worlds import WORLDS

PEOPLE = {"20 people": 20, "2,000 people": 2000}


def read(shape, seed=0):
    table, roles = trial(shape, seed)
    return tactful.read_log(table, **roles)


def play(env):
    env.reset(seed=0)
    for _ in range(100):
        env.step(0)


def jobs(folder):
    logs = {name: read(shape) for name, shape in SHAPES.items()}

    def on_every_log(work, *arguments, **options):
        return {name: partial(work, log, *arguments, **options) for name, log in logs.items()}

    yield Job("learn", on_every_log(tactful.learn))
    for method in ("myopic", "utree"):
        yield Job(f"learn(method={method})", on_every_log(tactful.learn, method))
    yield Job("learn(budget=0.2)", on_every_log(tactful.learn, budget=0.2))
    earlier = {name: read(SHAPES[name], seed=1) for name in ("small", "large")}
    yield Job("learn(start_from=log)", {n: partial(tactful.learn, logs[n], start_from=earlier[n]) for n in earlier})
    yield Job("evaluate", on_every_log(tactful.evaluate, tactful.Policy.always(1)))

    against = on_every_log(tactful.evaluate, tactful.Policy.always(1), against=tactful.Policy.always(0))
    yield Job("evaluate(against=)", {name: against[name] for name in ("small", "large")})
    for option, value in (("horizon", 50), ("carry_over", 5)):
        each = on_every_log(tactful.learn, **{option: value})
        yield Job(f"learn({option}={value})", {name: each[name] for name in ("small", "large")})

    world = WORLDS["fast-fatigue"]
    yield Job("world.log", {name: partial(world.log, people) for name, people in PEOPLE.items()})
    yield Job("world.frame", {name: partial(world.frame, people) for name, people in PEOPLE.items()})
    yield Job("world.gain", {name: partial(world.gain, world.reference, people) for name, people in PEOPLE.items()})
    yield Job("world.env().step", {"one person": partial(play, world.env())}, calls=100)
