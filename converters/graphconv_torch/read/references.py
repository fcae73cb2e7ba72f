"""Finds the object that `file.py:Name` or `package.module:Name` means, and reads the arguments to call it with."""

import ast
import importlib
import importlib.machinery
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from graphconv.convert import GraphconvError

REFERENCE = re.compile(r"(?P<home>.+\.[pP][yY]|[\w.]+):(?P<name>[\w.]+)", re.DOTALL)

_PACKAGE = "_graphconv_model"
"""Stands for the folder of a file that is in no package, so that its relative imports work too."""
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\s*=\s*|.""", re.DOTALL)
_KEYWORD = re.compile(r"([A-Za-z_]\w*)\s*=\s*(.*)", re.DOTALL)
_neighbours: set[str] = set()
"""What the last file imported from its folder. The next file may have other neighbours of the same names."""


@contextmanager
def user_code(*folders: Path) -> Iterator[None]:
    """Lets code import from `folders`, and keeps it away from our command line and our report."""
    for name in _neighbours:
        sys.modules.pop(name, None)
    _neighbours.clear()
    path, argv, before = sys.path[:], sys.argv, set(sys.modules)
    sys.path[:0], sys.argv = [str(folder) for folder in folders], argv[:1]
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.path[:], sys.argv = path, argv
        own = [folder for folder in folders if str(folder) not in path]
        _neighbours.update(name for name in sys.modules.keys() - before if _lies_in(name.partition(".")[0], own))


def _lies_in(package: str, folders: list[Path]) -> bool:
    places = (folder / f"{package}{suffix}" for folder in folders for suffix in ("", ".py"))
    origin = getattr(sys.modules.get(package), "__file__", None)
    return package == _PACKAGE or any(Path(origin).is_relative_to(x) if origin else x.is_dir() for x in places)


@contextmanager
def blamed(doing: str, hint: str = "") -> Iterator[None]:
    """Turns whatever the user's code raises into one message."""
    try:
        yield
    except GraphconvError:
        raise
    except (Exception, SystemExit) as error:
        raise GraphconvError(f"{doing} raised {failure(error)}{hint}") from error


def failure(error: BaseException) -> str:
    """The error, and the last line outside PyTorch and graphconv that it passed through."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
    text = lines[-1] if "TorchScript" in lines[0] else lines[0]  # a script's error follows its traceback
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("torch", "graphconv", "graphconv_torch", "importlib", "contextlib"):
            return f"{type(error).__name__} at {Path(frame.f_code.co_filename).name}:{line}: {text[:400]}"
    return f"{type(error).__name__}: {text[:400]}"


def search_folders(home: str) -> list[Path]:
    """Where the imports of `home` are looked for: beside the file, beside its package, and in the current folder."""
    if not home.lower().endswith(".py"):
        return [Path.cwd()]
    file = Path(home).expanduser().absolute()
    if not file.is_file():
        raise GraphconvError(f"there is no file {home}")
    return list(dict.fromkeys((_package_root(file), file.parent, Path.cwd())))


def _package_root(file: Path) -> Path:
    return next((x for x in file.parents if not ((x / "__init__.py").is_file() and x.name.isidentifier())), file.parent)


def find(home: str, name: str) -> Any:
    with blamed(f"importing {home}"):
        module = (
            _import_file(Path(home).expanduser().absolute())
            if home.lower().endswith(".py")
            else importlib.import_module(home)
        )
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError as error:
        own = [key for key, each in vars(module).items() if getattr(each, "__module__", "") == module.__name__]
        raise GraphconvError(f"{home} has no {name}; it defines: {', '.join(own[:20]) or 'nothing'}") from error


def _import_file(file: Path) -> ModuleType:
    parts = file.parent.relative_to(_package_root(file)).parts
    if parts and file.stem.isidentifier() and file.suffix == ".py":
        module = importlib.import_module(".".join((*parts, file.stem)).removesuffix(".__init__"))
        if file.samefile(module.__file__ or file.parent):
            return module
    package = sys.modules[_PACKAGE] = ModuleType(_PACKAGE)
    package.__path__ = [str(file.parent)]
    name = f"{_PACKAGE}.{file.stem.replace('.', '_')}"
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def parse_class_args(text: str) -> tuple[list[Any], dict[str, Any]]:
    """Words are parted by spaces or commas outside brackets and quotes. One that is no Python literal is a string."""
    words, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if depth <= 0 and (token.isspace() or token == ","):
            words.append("")
        else:
            words[-1] += token
    if depth:
        raise GraphconvError(f"the brackets in --class_args {text!r} do not match")
    keywords = {word: _KEYWORD.fullmatch(word) for word in words}
    args = [_literal(word) for word in words if word and not keywords[word]]
    return args, {match[1]: _literal(match[2]) for match in keywords.values() if match}


def _literal(word: str) -> Any:
    try:
        return ast.literal_eval(word)
    except (ValueError, SyntaxError, TypeError):
        return word
