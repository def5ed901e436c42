"""Checking and analysing a log, its reports, and planning the next trial."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

import tactful
from benchmarks.interfaces import Job, command
from benchmarks.shapes import SHAPES, flags, trial

FEW = ("small", "large")
PLAN = {"effect": 0.1, "nudge_probability": 0.4, "availability": 0.5}
REHEARSAL = {"people": 40, "decisions": 100, "workers": 1}


@cache
def log(shape):
    table, roles = trial(SHAPES[shape])
    return tactful.read_log(table, **roles)


def on_logs(work, shapes=SHAPES):
    return {shape: partial(work, log(shape)) for shape in shapes}


def as_options(keywords):
    return flags({name.replace("_", "-"): value for name, value in keywords.items()})


def jobs(folder):
    yield from commands(folder)
    yield from analyses()
    yield from reports(folder)
    yield from plans(folder)


def commands(folder):
    files, out = {}, ("--out", folder / "out")
    for shape in FEW:
        table, roles = trial(SHAPES[shape])
        table.write_csv(folder / f"{shape}.csv")
        files[shape] = (folder / f"{shape}.csv", *flags(roles))

    def on_files(name, *options):
        return {shape: command(name, *file, *options) for shape, file in files.items()}

    yield Job("tactful --help", {"all": command("--help"), "one command": command("simulate", "--help")})
    yield Job("tactful demo", {"60 people": command("demo", "--out", folder / "demo")})
    yield Job("tactful check", on_files("check"))
    yield Job("tactful effect", on_files("effect", "--adjust", "x1", "--moderator", "x0,place"))
    learn = {"small, --out": command("learn", *files["small"], *out), "large": command("learn", *files["large"])}
    yield Job("tactful learn", learn)
    yield Job("tactful evaluate", on_files("evaluate", "--policy", "always:1"))
    power = partial(command, "power", *as_options(PLAN), "--decisions")
    yield Job("tactful power", {"210 points": power(210), "a million": power(10**6), "with a page": power(210, *out)})
    simulate = partial(command, "simulate", "random", *as_options(REHEARSAL), "--analysis", "effect", *out)
    sources = {"a world": ("--world", "fading"), "a pilot": ("--from", *files["small"])}
    yield Job("tactful simulate", {name: simulate(*source) for name, source in sources.items()})


def analyses():
    yield Job("tactful.check", on_logs(tactful.check))
    yield Job("tactful.effect", on_logs(partial(tactful.effect, adjust="x1", moderator="x0")))

    def adjusted_for_all(one):
        return tactful.effect(one, [column.name for column in one.context][:90])

    yield Job("tactful.effect, up to 90 controls", on_logs(adjusted_for_all, (*FEW, "wide", "many short")))
    yield from effect_options()
    clicks = {}
    for shape in (*FEW, "many actions", "many short"):
        table, roles = trial(SHAPES[shape])
        clicked = tactful.read_log(table.with_columns(reward=table["reward"] > 1), **roles)
        clicks[shape] = partial(tactful.effect, clicked, "x1", "x0", "ratio")
    yield Job('tactful.effect(scale="ratio")', clicks)


def effect_options():
    def on(make, shapes=(*FEW, "wide", "many short"), **options):
        return {shape: partial(tactful.effect, make(log(shape)), adjust="x1", **options) for shape in shapes}

    def at_the_end(one):
        return replace(one, reward=np.add.reduceat(np.nan_to_num(one.reward), one.starts[:-1]).repeat(one.lengths))

    def with_gaps(one):
        lost = np.random.default_rng(0).random(len(one)) < 0.1 + 0.2 * one.action
        return replace(one, reward=np.where(lost, np.nan, one.reward))

    def yes_no(one):
        return replace(one, reward=1.0 * (one.reward > 1))

    plain = [{"moderator": "x0", "at": "x0=1"}, {"curve": "x0"}, {"lag": 1}, {"window": 2}, {"flexible": True}]
    cases = [(replace, options) for options in [*plain, {"numerator_probability": 0.4}]]
    cases += [(at_the_end, {"distal": True}), (at_the_end, {"mediator": "x2"}), (yes_no, {"emee2": True})]
    for make, options in cases:
        yield Job(f"tactful.effect({list(options)[-1]}=)", on(make, **options))
    yield Job("tactful.effect(versus=)", on(replace, ["many actions"], versus="1"))
    yield Job("tactful.effect, missing rewards", on(with_gaps))


def reports(folder):
    learned = cache(lambda shape: tactful.learn(log(shape)))

    def learn_and_save(shape):
        tactful.learn(log(shape)).save(folder / "learned")

    def show(shape):
        return learned(shape).summary(), repr(learned(shape)), learned(shape)._repr_html_()

    # A result keeps what its report needed, so only a new result shows the cost of one.
    yield Job("tactful.learn(log).save", {shape: partial(learn_and_save, shape) for shape in ("small", "wide")})
    effects = {shape: cache(partial(tactful.effect, log(shape), "x1", "place", curve="x0")) for shape in FEW}
    yield Job("effects.save", {shape: lambda one=one: one().save(folder / "effect") for shape, one in effects.items()})
    yield Job("result.summary(), print, notebook view", {"small": partial(show, "small")})


def plans(folder):
    sized = {
        name: partial(tactful.power, **PLAN, decisions=count)
        for name, count in (("210 points", 210), ("a million", 10**6))
    }
    yield Job("tactful.power, printed", {name: lambda plan=plan: repr(plan()) for name, plan in sized.items()})
    yield Job("tactful.power(...).save", {name: lambda plan=plan: plan().save(folder) for name, plan in sized.items()})
    several = {"yes/no": {"ratio": 1.3, "base_rate": 0.1}, "three nudges": {"effect": [0.1, 0.05, 0.08]}}
    others = {name: partial(tactful.power, decisions=210, **options) for name, options in several.items()}
    yield Job("tactful.power, other designs", {name: lambda plan=plan: repr(plan()) for name, plan in others.items()})

    def simulate(design="random", **options):
        return partial(tactful.simulate, design, **REHEARSAL | {"analysis": "effect", "trials": 20} | options)

    world = partial(simulate, world="fast-fatigue")
    sizes = {"20 trials": world(), "200 trials": world(trials=200), "long": world(people=6, decisions=5000, trials=4)}
    sizes |= {"many short": world(people=5000, decisions=3), "sizing": world(decisions=10, power=0.8)}
    yield Job("tactful.simulate(world=)", sizes)
    learners = ("tree", "thompson", "sarsa")
    yield Job(
        "tactful.simulate, 2 trials of an agent", {name: world(name, trials=2, decisions=50) for name in learners}
    )
    yield Job('tactful.simulate(analysis="learn")', {"2 trials": world(trials=2, analysis="learn")})
    yield Job("tactful.simulate(env=)", {"2 trials": simulate(env="CartPole-v1", trials=2)})
    pilots = {shape: simulate(pilot=log(shape), analysis="none") for shape in (*FEW, "wide")}
    yield Job("tactful.simulate(pilot=)", pilots)
    rehearsed = cache(simulate(pilot=log("small"), power=0.8))
    yield Job("simulation.save", {"a pilot": lambda: rehearsed().save(folder)})
