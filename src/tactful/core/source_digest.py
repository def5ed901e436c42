"""A digest of the source that a file depends on, which names compiled code and a simulation's saved progress."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# Parsing every file would slow the start of each command. A test holds this equal to the parser's view.
_IMPORT = re.compile(r"^ *(?:from tactful([\w.]*) import (\([^)]*|[\w, ]*)|import tactful([\w.]*))", re.MULTILINE)


@cache
def _text(source: Path) -> str:
    return source.read_text(encoding="utf-8")  # Every kind of line end is read as "\n".


@cache
def _files_of(module: Path) -> list[Path]:
    if (file := module.with_name(f"{module.name}.py")).is_file():
        return [file]
    if not (file := module / "__init__.py").is_file():
        return []
    # A package that loads its names on first use may hand out anything that is in it.
    return sorted(module.rglob("*.py"), key=Path.as_posix) if "\ndef __getattr__(" in _text(file) else [file]


def _imported_files(source: Path) -> Iterator[Path]:
    for origin, names, whole in _IMPORT.findall(_text(source)):
        module = _PACKAGE.joinpath(*(origin or whole).split("."))
        if not (names and module.is_dir()):
            yield from _files_of(module)
            continue
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            yield from _files_of(module / name) or _files_of(module)


@cache
def _direct_imports(source: Path) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(_imported_files(source)))


def source_files(source: Path) -> list[Path]:
    """A source file and every file of this package that it imports, directly or not, inside functions too."""
    reached, seen = [source], {source}
    for file in reached:
        fresh = [imported for imported in _direct_imports(file) if imported not in seen]
        reached += fresh
        seen.update(fresh)
    return reached


@cache
def source_digest(source: Path) -> str:
    return hashlib.sha256("".join(map(_text, source_files(source))).encode()).hexdigest()[:12]
