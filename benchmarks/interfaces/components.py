"""Studies with several components, and with questions for the person."""

import datetime
from functools import cache, partial
from itertools import count

import tactful
from benchmarks.interfaces import Job, job
from tactful.trials.worlds import shared_day

WORLDS = {"three components": shared_day(1, components=3), "six questions": shared_day(1, questions=6)}
PEOPLE = {"20 people": 20, "300 people": 300}
CALLS = 200
STUDY = """
context = { sitting = "number" }
limits = { per_day = 3, questions_per_day = 6 }
components.walk.actions = ["none", "walk"]
components.plan.actions = ["none", "plan"]
questions.stress = { ask = "How stressed are you?", scale = [1, 5] }
"""


def jobs(folder):
    for name, world in WORLDS.items():
        frames = {size: (world.frame(people),) for size, people in PEOPLE.items()}
        read = partial(tactful.read_log, study=world.study)
        yield job(f"read_log, {name}", frames, read)
        logs = {size: (read(frame),) for size, (frame,) in frames.items()}
        yield job(f"learn, {name}", logs, tactful.learn)
        yield job(f"learn(log).save, {name}", logs, lambda log: tactful.learn(log).save(folder / "out"))
        policy = cache(lambda logs=logs: tactful.learn(*logs["20 people"]).policy)
        yield job(f"evaluate, {name}", logs, lambda log, policy=policy: tactful.evaluate(log, policy()))
        rehearse = partial(tactful.simulate, "tree", world=world, decisions=50, trials=2, analysis="none")
        yield Job(f"simulate, 2 trials of {name}", {f"{n} people": partial(rehearse, people=n) for n in (5, 40)})

    (path := folder / "study.toml").write_text(STUDY)
    numbers, start = count(), datetime.datetime(2027, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=1)))

    def decide(agent):
        number = next(numbers)
        time, component = start + datetime.timedelta(hours=number), ("walk", "plan")[number % 2]
        agent.decide(f"p{number % 5}", {"sitting": 30}, time=time, component=component, ask=lambda name: 2)

    with tactful.Agent(path) as in_memory, tactful.Agent(path, folder / "study.db") as stored:
        agents = {"in memory": (in_memory,), "SQLite": (stored,)}
        yield job("agent.decide(component=, ask=)", agents, decide, CALLS)
