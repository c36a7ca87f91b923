"""The checkout's modules that this process still runs, although their files have since changed."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from types import CodeType, FrameType, ModuleType
from typing import Any

from rltrack.tracker.packages import MODULE, is_imported, is_installed, package_pin
from rltrack.tracker.stamps import Stamp, is_settled, stamp_of

# By path in the checkout, the text that was loaded. None if it changed before rltrack could look.
Outdated = dict[str, bytes | None]


@dataclass
class _Load:
    loader: object  # Importing or reloading a module makes a new one.
    path: str
    was_met: bool = False
    code: CodeType | None = None
    text: bytes | None = None
    matched: Stamp = None  # The file, when it last held that text.


_loads: dict[str, _Load] = {}
_examined: set[str] = set()
_first_pins: dict[str, str | None] = {}


def outdated_modules(root: str) -> Outdated:
    """It remembers each module's text when it first meets it, so call it early and often."""
    inside, found = os.path.join(root, ""), Outdated()
    for name in _new_modules():
        _load_of(name)
    for name in [name for name, load in list(_loads.items()) if load.path.startswith(inside)]:
        load = _load_of(name)  # It may have been reloaded, or removed.
        if load and load.path.startswith(inside) and not _is_as_loaded(name, load):
            found[load.path.removeprefix(inside)] = load.text
    return found


def outdated_packages(pins: Iterable[str]) -> Outdated:
    """The same, for the modules from outside the checkout that are among a version's packages."""
    names = [pin.removeprefix(MODULE) for pin in pins if pin.startswith(MODULE)]
    loads = ((name, load) for name in names if (load := _load_of(name)))
    return {MODULE + name: load.text for name, load in loads if not _is_as_loaded(name, load)}


def upgraded_packages(pins: Mapping[str, str]) -> dict[str, str]:
    """The earlier pin of each imported package that has been replaced, as by `%pip install`."""
    found = {}
    for name in (name for name in pins if not name.startswith(MODULE)):
        first = _first_pins[name] = _first_pins.get(name) or package_pin(name)
        if first and first != pins[name] and first != package_pin(name) and is_imported(name):
            found[name] = first
    return found


def _new_modules() -> set[str]:
    if len(sys.modules) == len(_examined):
        return set()
    new = (names := set(sys.modules)) - _examined
    _examined.intersection_update(names)
    _examined.update(new)
    return new


def _variables(name: str) -> dict[str, Any]:
    """Without waking a module that loads lazily."""
    module = sys.modules.get(name)
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _load_of(name: str) -> _Load | None:
    loader = _variables(name).get("__loader__")
    if type(loader) is not SourceFileLoader or is_installed(loader.path):
        return None
    if name not in _loads or _loads[name].loader is not loader:
        _loads[name] = _Load(loader, os.path.realpath(loader.path))
    return _loads[name]


def _is_as_loaded(name: str, load: _Load) -> bool:
    if "IPython.extensions.autoreload" in sys.modules:  # It patches modules without a reload.
        return True
    stamp = stamp_of(load.path)
    if stamp is not None and stamp == load.matched:
        return True
    is_telling, text = is_settled(stamp), _read(load.path)
    if not load.was_met:
        load.code, load.was_met = _running_code(_variables(name)), True
    if load.text is None and text is not None and _compiles_to(text, load.code):
        load.text = text
    if text is None or text != load.text:
        return False
    load.matched = stamp if is_telling else None
    return True


def _running_code(variables: dict[str, Any]) -> CodeType | None:
    """Python keeps no module's text. None unless it has kept code that may be of an older text."""
    source: str = variables["__loader__"].path
    frame: FrameType | None = sys._getframe()
    while frame:
        is_top = frame.f_globals is variables and frame.f_code.co_name == "<module>"
        if is_top and frame.f_code.co_filename == variables.get("__file__"):
            return frame.f_code
        frame = frame.f_back
    # Had the present text been imported, that would have brought its bytecode up to date.
    cached = getattr(variables.get("__spec__"), "cached", None)
    if not cached or sys.dont_write_bytecode or not os.access(os.path.dirname(cached), os.W_OK):
        return None
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError):
        data, seen = _read(cached) or b"", os.stat(source)
        made_from = [int.from_bytes(data[at : at + 4], "little") for at in (8, 12)]
        if data.startswith(MAGIC_NUMBER) and made_from != [int(seen.st_mtime), seen.st_size]:
            code: CodeType = marshal.loads(data[16:])
            return code
    return None


def _compiles_to(text: bytes, code: CodeType | None) -> bool:
    if code is None:
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(text, "", "exec", dont_inherit=True) == code
    except (SyntaxError, ValueError):
        return False


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None
