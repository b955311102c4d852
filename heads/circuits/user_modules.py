"""A user's Python file and the modules beside it that it imports, carried as text and run from there."""

import ast
import importlib.abc
import importlib.util
import sys
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

Texts = tuple[tuple[str, str], ...]  # each file's path from the folder, and its text


def read_text(path: Path) -> str:
    with tokenize.open(path) as file:  # as Python itself decodes a source file
        return file.read()


def siblings(folder: Path, text: str) -> Texts:
    """The files under `folder` that this source imports, itself or through them."""
    found: dict[str, str] = {}
    waiting = [("", text)]
    while waiting:
        for module in _imported(*waiting.pop()):
            stem = module.replace(".", "/")
            for relative in (f"{stem}/__init__.py", f"{stem}.py"):
                if relative not in found and (folder / relative).is_file():
                    found[relative] = read_text(folder / relative)
                    waiting.append((relative, found[relative]))
    return tuple(sorted(found.items()))


def _imported(relative: str, text: str) -> Iterator[str]:
    """Each name that may be a module, with the packages above it."""
    try:
        tree = ast.parse(text)
    except SyntaxError, ValueError:  # running it will say where
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base: list[str] = []
            if isinstance(node, ast.ImportFrom):
                base += relative.split("/")[: -node.level] if node.level else []
                base += node.module.split(".") if node.module else []
            for alias in node.names:
                parts = [*base, *alias.name.split(".")]
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


class Modules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """These files as modules that exist only while `active`, so that two circuits, or two versions of one,
    may each have their own `helpers.py`."""

    def __init__(self, folder: Path, texts: Texts) -> None:
        self.folder, self.texts = folder, dict(texts)
        self.loaded: dict[str, ModuleType] = {}
        self.names = {path.split("/")[0].removesuffix(".py") for path in self.texts}

    @contextmanager
    def active(self) -> Iterator[None]:
        hidden = self._take_out()
        sys.modules.update(self.loaded)
        sys.meta_path.insert(0, self)
        sys.path.append(str(self.folder))  # for what is imported by a computed name
        try:
            yield
        finally:
            sys.path.remove(str(self.folder))
            sys.meta_path.remove(self)
            self.loaded = self._take_out()
            sys.modules.update(hidden)

    def _take_out(self) -> dict[str, ModuleType]:
        ours = [name for name in sys.modules if name.partition(".")[0] in self.names] if self.names else []
        return {name: sys.modules.pop(name) for name in ours}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        is_package = any(path.startswith(f"{stem}/") for path in self.texts)
        relative = f"{stem}/__init__.py" if is_package else f"{stem}.py"
        if not is_package and relative not in self.texts:
            return None
        inside = [str(self.folder / stem)] if is_package else None
        return importlib.util.spec_from_file_location(
            name, self.folder / relative, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        path = Path(str(module.__file__))
        run_text(self.texts.get(path.relative_to(self.folder).as_posix(), ""), module)


def run_text(text: str, module: ModuleType) -> None:
    exec(compile(text, str(module.__file__), "exec"), vars(module))
