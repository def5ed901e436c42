import ast
from pathlib import Path

import pytest

import tactful
from tactful.core import source_digest as digests
from tactful.core.source_digest import source_digest, source_files

PACKAGE = Path(tactful.__file__).parent
FILES = {
    "__init__.py": "",
    "start.py": (
        "import tactful.whole\n"
        "from tactful.folder import (\n    first,\n    second as other,\n)\n"
        "from tactful.eager import name\n\n"
        "def later():\n    from tactful import lazy\n    from tactful.indented import name\n"
    ),
    "whole.py": "",
    "indented.py": "from tactful.indirect import name\n",
    "indirect.py": "",
    "unused.py": "",
    "folder/__init__.py": "",
    "folder/first.py": "",
    "folder/second.py": "",
    "folder/unused.py": "",
    "eager/__init__.py": "from tactful.eager.inner import name\n",
    "eager/inner.py": "",
    "lazy/__init__.py": "\ndef __getattr__(name): ...\n",
    "lazy/deep/hidden.py": "",
}


@pytest.fixture
def digest_of(tmp_path_factory, monkeypatch):
    def digest(files, newline="\n"):
        package = tmp_path_factory.mktemp("package")
        monkeypatch.setattr(digests, "_PACKAGE", package)
        for name, text in files.items():
            (package / name).parent.mkdir(parents=True, exist_ok=True)
            (package / name).write_text(text, newline=newline)
        return source_digest(package / "start.py")

    return digest


def test_an_edit_changes_the_digest_only_where_it_is_imported(digest_of):
    unseen = {name for name in FILES if digest_of(FILES | {name: FILES[name] + "x = 1\n"}) == digest_of(FILES)}
    assert unseen == {"__init__.py", "unused.py", "folder/__init__.py", "folder/unused.py"}


def test_line_ends_do_not_count(digest_of):
    assert digest_of(FILES, "\r\n") == digest_of(FILES)


def test_a_simulation_depends_on_the_u_tree_and_its_rules():
    reached = source_files(PACKAGE / "api" / "simulate.py")
    assert {*(PACKAGE / "rl" / "utree").glob("*.py"), PACKAGE / "rl" / "td" / "rules.py"} <= set(reached)


def test_every_import_that_the_parser_finds_is_followed():
    for source in PACKAGE.rglob("*.py"):
        modules = set()
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{source} has a relative import"
                modules |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
        files = {PACKAGE.parent / f"{module.replace('.', '/')}.py" for module in modules}
        assert set(filter(Path.is_file, files)) <= set(source_files(source)), source


def test_no_file_imports_itself_by_way_of_others():
    """import-linter sees neither a package's lazy names, nor a circle through an `__init__` file."""
    reached = {source: set(source_files(source)) for source in PACKAGE.rglob("*.py")}
    circular = {
        source.relative_to(PACKAGE).as_posix()
        for source in reached
        if any(source in reached[imported] for imported in digests._direct_imports(source))
    }
    assert not circular
