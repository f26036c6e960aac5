"""Finds a user's own code, to notice when it changes and to send it to a cluster.

That is a function's module and what it imports from inside its folder or the current one, except
for installed packages.
"""

from __future__ import annotations

import ast
import hashlib
import importlib.util
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import stb_agents
from stb_env import StbError, policies
from stb_env.utils.checks import short_repr
from stb_env.utils.references import import_reference, is_reference

MAIN_ELSEWHERE = "stb_main_script"
"""The name of the running script's copy, since another process has a `__main__` of its own."""

_OWN_PACKAGES = ("stb_env", "stb_agents", "stb_training", "stb_configs")


def reference_to(function: object) -> str:
    """`module:function`, by which a worker finds it."""
    reference = f"{getattr(function, '__module__', '')}:{getattr(function, '__qualname__', '')}"
    if not is_reference(reference):
        raise StbError(f"{short_repr(function)} must be a function at the top level of a module")
    return reference


def digest(reference: str) -> str:
    """Changes with the code, and not with its comments, layout or `__main__` block."""
    name = reference.partition(":")[0]
    file = getattr(sys.modules[name], "__file__", None)
    if file is None:
        raise StbError("workers cannot import a function that has no file; put it in a module")
    code = sorted(map(_code, {Path(file), *_imported(name).values()}))
    return hashlib.sha256(repr(code).encode()).hexdigest()[:20]


def opponent_digest(opponents: str | list[str] | None) -> str:
    """Changes with an opponent's code or weights. It is empty for a fixed policy."""
    name = opponents[0] if isinstance(opponents, list) else opponents
    if name is None or name in policies.NAMES:
        return ""
    if is_reference(name):
        import_reference(name)
        return digest(name)
    weights = stb_agents.load(name)._weights()
    content = b"".join(weights[key].tobytes() for key in sorted(weights))
    return hashlib.sha256(content).hexdigest()[:20]


def copy_code(reference: str, folder: Path) -> None:
    """Makes `reference` importable from `folder` alone. Packages come whole, with their data."""
    name = reference.partition(":")[0]
    # The modules next to it come too, for imports that are only decided at run time.
    for home in _homes(name.partition(".")[0], name):
        for neighbour in home.parent.glob("*.py"):
            shutil.copyfile(neighbour, folder / neighbour.name)
    for top in {module.partition(".")[0] for module in _imported(name)}:
        for home in _homes(top, name):
            if home.is_dir():
                left_out = shutil.ignore_patterns("__pycache__", ".*")
                shutil.copytree(home, folder / top, ignore=left_out, dirs_exist_ok=True)
            else:
                copy = f"{MAIN_ELSEWHERE}.py" if top == "__main__" else home.name
                shutil.copyfile(home, folder / copy)


def _imported(first: str) -> dict[str, Path]:
    """Read from the source, so that imports inside functions count."""
    found, waiting, seen = {}, [first], {""}
    while waiting:
        name = waiting.pop()
        if name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if file := _file_of(name, first):
            found[name] = file
            waiting += _imports(file, name if file.stem == "__init__" else name.rpartition(".")[0])
    return found


def _imports(file: Path, package: str) -> Iterator[str]:
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _file_of(name: str, first: str) -> Path | None:
    top, *parts = name.split(".")
    for home in _homes(top, first):
        path = home.joinpath(*parts)
        for file in (path / "__init__.py", path.with_suffix(".py") if parts else path):
            if file.is_file():
                return file
    return None


def _homes(top: str, first: str) -> list[Path]:
    """Returns the file or folders of a top-level module, if it belongs to the code of `first`."""
    folders = {Path.cwd(), *(place.parent for place in _places(first.partition(".")[0]))}
    if top in _OWN_PACKAGES or top in sys.stdlib_module_names:
        return []
    inside = [place for place in _places(top) if not folders.isdisjoint(place.parents)]
    return [place for place in inside if not _has_installed_packages(place.parent)]


def _has_installed_packages(folder: Path) -> bool:
    return folder != Path.cwd() and any(folder.glob("*.dist-info"))


def _places(top: str) -> list[Path]:
    places: Sequence[str | None]
    if top == "__main__":
        places = [getattr(sys.modules[top], "__file__", None)]
    else:
        try:
            spec = importlib.util.find_spec(top)
        except ValueError:  # a module made at run time
            spec = None
        if spec is None:
            return []
        places = spec.submodule_search_locations or [spec.origin if spec.has_location else None]
    return [Path(place).absolute() for place in places if place]


def _tree(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # compiled, or never really imported
        return ast.Module([], [])


def _code(file: Path) -> str:
    statements = map(ast.unparse, _tree(file).body)
    code = "\n".join(s for s in statements if not s.startswith("if __name__ == '__main__':"))
    return code or file.read_bytes().hex()
