"""Short hashes of Python source."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

_LOOKUPS = {"getattr", "globals"}  # with these, any definition may be reached by a computed name


def hash_of_files(files: Iterable[Path]) -> str:
    """Of their text without comment lines. Parsing a whole package would slow each run's start."""
    return _hash(re.sub(r"(?m)^ *(#.*)?\n", "", file.read_text("utf-8")) for file in files)


def hash_of_class(cls: type) -> str:
    """Of the class, its bases, and what they use in their modules and in the user's others.

    Comments, docstrings and layout play no part. Nor does a class or function that none of these
    mentions, so that a second model in the same file is no new version of the first.
    """
    packages = {base.__module__.partition(".")[0] for base in cls.__mro__}
    wanted = {base.__module__ for base in cls.__mro__}
    words = {base.__qualname__.partition(".")[0] for base in cls.__mro__}
    modules: dict[str, tuple[Path, list[ast.stmt]]] = {}
    while True:  # until the statements that count lead to no further word or module
        before = len(words), len(wanted)
        for name in wanted - modules.keys():
            if file := _own_file(name, packages):
                modules[name] = file, [one for each in _parsed(file) for one in _singly(each)]
        used = {
            name: [statement for statement in statements if _counts(statement, words)]
            for name, (_, statements) in modules.items()
        }
        for name, statements in used.items():
            package = name if modules[name][0].stem == "__init__" else name.rpartition(".")[0]
            for node in (node for statement in statements for node in ast.walk(statement)):
                words.update(_words(node))
                wanted.update(_imported(node, package))
        if before == (len(words), len(wanted)):
            return _hash(map(_text, used.values()))


def is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


def module_file(name: str) -> Path | None:
    """Found without importing anything."""
    package, *below = name.split(".")
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # such as a notebook's `__main__`
        return None
    if spec is None:
        return None
    files = [] if below else [Path(spec.origin or "")]
    for folder in spec.submodule_search_locations or ():
        files += [Path(folder, *below, "__init__.py"), Path(f"{Path(folder, *below)}.py")]
    return next((file for file in files if file.suffix == ".py" and file.is_file()), None)


def _own_file(module: str, packages: set[str]) -> Path | None:
    """None for a library, unless the class or one of its bases comes from it."""
    package = module.partition(".")[0]
    if package == "torch" or (package == "ctrbench" and not module.startswith("ctrbench.models.")):
        return None
    if package in sys.stdlib_module_names or not (file := module_file(module)):
        return None
    return file if package in packages or not is_installed(file) else None


def _parsed(file: Path) -> list[ast.stmt]:
    try:
        return ast.parse(file.read_bytes()).body
    except (OSError, SyntaxError, ValueError):  # named by an import that is never run
        return []


def _singly(statement: ast.stmt) -> list[ast.stmt]:
    """`from a import b, c` as two statements, since only one of them may count."""
    if isinstance(statement, ast.ImportFrom):
        return [ast.ImportFrom(statement.module, [n], statement.level) for n in statement.names]
    if isinstance(statement, ast.Import):
        return [ast.Import([name]) for name in statement.names]
    return [statement]


def _counts(statement: ast.stmt, words: set[str]) -> bool:
    match statement:
        case ast.ClassDef(decorator_list=[]) | ast.FunctionDef(decorator_list=[]):
            return statement.name in words or not words.isdisjoint(_LOOKUPS)
        case ast.Import(names=[alias]) | ast.ImportFrom(names=[alias]):
            bound = alias.asname or alias.name.partition(".")[0]
            return bound in words or bound == "*" or not words.isdisjoint(_LOOKUPS)
        case ast.If(test=ast.Compare(left=ast.Name("__name__"))):
            return False
    return not _is_docstring(statement)


def _words(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(word) | ast.Attribute(attr=word) | ast.alias(word):
            yield word


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{alias.name}" for alias in node.names)  # it may be a module


def _is_docstring(node: object) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant


def _hash(texts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(sorted(filter(None, texts))).encode()).hexdigest()[:8]


def _text(node: Any) -> str:
    """Unlike `ast.dump`, it leaves out empty fields, to which each version of Python adds."""
    if type(node) is list:
        return ",".join([_text(item) for item in node if not _is_docstring(item)])
    if not isinstance(node, ast.AST):
        return ascii(node)
    values = [(name, getattr(node, name, None)) for name in node._fields if name != "ctx"]
    parts = [f"{name}={_text(value)}" for name, value in values if value not in (None, [])]
    return f"{type(node).__name__}({';'.join(parts)})"
