"""Parts: dataclasses whose methods run as machine code, so that one loop can be composed from them at no cost.

A part enters compiled code as a tuple of its numbers, arrays and inner parts, under a Numba type that names its class.
`part.method(...)` is then resolved while compiling, and inlined. Each combination of parts is compiled on first use and
kept in its own file on disk, under a digest of every source file that went into it.
"""

import gc
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import models, register_model

from tactful.core.compiled import INTERPRETED, compile_cached, interpreted
from tactful.core.source_digest import source_digest
from tactful.rl.jit.inlining import add_method

INLINE = {"forceinline": True, "error_model": "numpy"}
_UNCACHED = "local"
_MOST_UNROLLED = 8
_CLASSES: dict[str, type] = {}
_METHODS: set[str] = set()
_ENTRY_POINTS: dict[tuple[Any, ...], Callable[..., Any]] = {}
_COMPILING = Lock()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class _PartType(numba.types.NamedTuple):  # type: ignore[misc]
    """Holds its class by name only, so that the disk cache can store it."""

    def __init__(self, class_name: str, members: dict[str, Any]) -> None:
        self.instance_class = class_name
        self.fields, self.types, self.count = tuple(members), tuple(members.values()), len(members)
        numba.types.Type.__init__(self, f"{class_name}({', '.join(map(str, self.types))})")

    @property
    def key(self) -> str:
        return str(self.name)

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return _digest(self.name), ()  # The whole name, in every symbol, would be much of the code to be read.

    def __bool__(self) -> bool:
        return True  # Numba would take a part without fields for no part at all.


@register_model(_PartType)
class _PartModel(models.TupleModel):  # type: ignore[misc]
    """Passed whole. Taking a part apart at each call, and putting it together again, would be most of the code."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


class _Constant(int):
    pass


def constant(count: int) -> int:
    """A small count as a field that is compiled in, so that loops over it are unrolled. Large ones share their code."""
    return _Constant(count) if count <= _MOST_UNROLLED else count


@dataclass(frozen=True, eq=False)
class Part:
    """A method that is compiled may not make arrays, so a part holds its own scratch space."""

    def __init_subclass__(cls) -> None:
        for name, method in vars(cls).items():
            if inspect.isfunction(method) and not name.startswith("__") and name not in _METHODS:
                _METHODS.add(name)
                add_method(_PartType, name, partial(_method, name))

    def __iter__(self) -> Any:
        """The names and values of the fields that compiled code sees."""
        return ((name, value) for name, value in vars(self).items() if isinstance(value, _SEEN))


_SEEN = (np.ndarray, int, float, Part)


def _method(name: str, part: _PartType) -> Any:
    return getattr(_CLASSES[part.instance_class], name, None)


@cache
def _class_name(cls: type) -> str:
    # A user's code may depend on anything, so it is compiled afresh in each process.
    ours = cls.__module__.startswith("tactful.") and "<locals>" not in cls.__qualname__
    name = f"{cls.__name__}_{source_digest(Path(inspect.getfile(cls))) if ours else f'{_UNCACHED}{id(cls)}'}"
    _CLASSES[name] = cls
    return name


def _type_of(value: Any) -> Any:
    if isinstance(value, Part):
        kind: type = type(value)
        return _PartType(_class_name(kind), {name: _type_of(member) for name, member in value})
    return numba.types.IntegerLiteral(int(value)) if isinstance(value, _Constant) else numba.typeof(packed(value))


def _outline(value: Any) -> Any:
    """Tells apart what `_type_of` does, in a tenth of the time."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, Part):
        return type(value), *[_outline(member) for _, member in value]
    return value if isinstance(value, _Constant) else type(value)


def packed(value: Any) -> Any:
    """An argument as a specialised function takes it."""
    if INTERPRETED:
        return value
    if isinstance(value, Part):
        return tuple([packed(member) for _, member in value])
    return value.bit_generator if isinstance(value, np.random.Generator) else value


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Looking for garbage among the compiler's many objects would add a tenth to its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _compiled(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{_digest(str(signature))}"
    options = {"_nrt": False}
    if f"_{_UNCACHED}" in str(signature):
        dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(copy)
    else:
        dispatcher = compile_cached(copy, **options)
    with _without_collecting():
        dispatcher.compile(signature)
    return dispatcher


def specialised(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function` compiled for arguments like these. It takes them `packed`, and does not check their types again.

    Like a part's methods it counts no references, so it may neither make arrays nor return them.
    """
    if INTERPRETED:
        return interpreted(function)
    key = function, *map(_outline, examples)
    if key not in _ENTRY_POINTS:
        signature = tuple(map(_type_of, examples))
        with _COMPILING:
            _ENTRY_POINTS[key] = _compiled(function, signature).overloads[signature].entry_point
    return _ENTRY_POINTS[key]


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    return specialised(function, *arguments)(*map(packed, arguments))
