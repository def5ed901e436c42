"""The rows of people for whom Tactful makes the decision points itself."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from sqlalchemy import Connection, Table

from tactful.agent.clocks import wall_minutes
from tactful.agent.storage import tables
from tactful.agent.storage.rows import marks, run

NEVER = 1e12


def new_secret() -> str:
    """Hexadecimal, since a chat app may cut a link at other characters."""
    return secrets.token_hex(16)


@dataclass(slots=True)
class Participant:
    """Instants are minutes since 1970."""

    person: str
    link: str = field(default_factory=new_secret)
    sensor_key: str = field(default_factory=new_secret)
    wake: float = 0.0
    """When there is next something to do for them."""
    plan: str = ""
    """A digest of the settings that `wake` was worked out from."""
    restored: float = 0.0
    """Any point before this may have been sent already, from a database that a backup has replaced."""
    paused_self: bool = False
    """They can undo only a pause of their own."""
    notify: str | None = None
    """A whole Apprise address, from staff."""
    contact: str | None = None
    """Their own part of the study's address."""
    consent: str | None = None
    """The text that they agreed to."""
    consented: str | None = None
    reached: float | None = None
    """Their points have been made up to here. None until they start."""
    first_day: int | None = None


def load(connection: Connection, table: Table, condition: str, values: Sequence[Any]) -> Sequence[Any]:
    return run(connection, f"SELECT {', '.join(table.c.keys())} FROM {table.name} WHERE {condition}", values)


def keep(connection: Connection, table: Table, records: Iterable[Any], replace: bool = True) -> None:
    """Each record has an attribute for each column."""
    key, *others = names = table.c.keys()
    change = f"UPDATE SET {', '.join(f'{name} = EXCLUDED.{name}' for name in others)}" if replace else "NOTHING"
    if values := list(map(attrgetter(*names), records)):
        insert = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {marks(names)}"
        run(connection, f"{insert} ON CONFLICT ({key}) DO {change}", values, many=True)


def load_participants(connection: Connection, keys: Collection[str] | None, by: str = "person") -> list[Participant]:
    condition = "TRUE" if keys is None else f"{by} IN {marks(keys)}"
    return [Participant(*row) for row in load(connection, tables.participants, condition, list(keys or ()))]


def touch(connection: Connection, person: str, changes: dict[str, Any]) -> None:
    """Makes their row if need be, and has the schedule look at them again."""
    (participant,) = load_participants(connection, [person]) or [Participant(person)]
    if participant.wake == NEVER:  # Their time was over. If it is extended, the gap holds no points.
        participant.reached = None
    for name, value in (changes | {"wake": 0.0}).items():
        setattr(participant, name, value)
    keep(connection, tables.participants, [participant])


def after_restore(connection: Connection, live: Sequence[Participant]) -> None:
    """Links, addresses and consent stay as the `live` database has them, and nothing is sent or drawn again."""
    keep(connection, tables.participants, live)
    run(connection, "UPDATE participants SET restored = ?, wake = 0", [wall_minutes()])
    run(connection, "UPDATE notices SET state = 'unknown' WHERE state IN ('waiting', 'sending')")
