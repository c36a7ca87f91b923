"""Where a version's pins differ from the code that this process has loaded."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Collection

from rltrack.records.record import Record
from rltrack.records.refusals import Refusal
from rltrack.tracker.digests import file_digest, pin_digest
from rltrack.tracker.loaded_code import Outdated, outdated_packages, upgraded_packages
from rltrack.tracker.packages import module_file, module_pin
from rltrack.tracker.pins import NOUNS
from rltrack.tracker.view import View

RESTART = "Restart the script or the kernel. For a module of your own, `importlib.reload` will do."


def loaded_otherwise(
    view: View, version: Record, outdated: Outdated | None
) -> dict[str, str | None]:
    """What each such pin would have to be, if that is known. Without `outdated`, another process
    does the work."""
    if outdated is None:
        return {}
    _require_own_copies(view.repository.root, version)
    files, packages = version.body["files"], version.body["packages"]
    loaded = {
        name: None if text is None else module_pin(text)
        for name, text in outdated_packages(packages).items()
    } | upgraded_packages(packages)
    for name in files if outdated else ():
        if (path := view.checkout.files.relative(name)) in outdated:
            text = outdated[path]
            loaded[name] = None if text is None else pin_digest(io.BytesIO(text))
    return {name: pin for name, pin in loaded.items() if pin != files.get(name, packages.get(name))}


def _require_own_copies(root: str, version: Record) -> None:
    """An install may lead to another worktree, or hold a copy from before an edit."""
    for path, pinned in version.body["files"].items():
        name = _imported_name(root, path)
        used = module_file(name) if name else None
        if not used or not os.path.isfile(used) or _is_one_file(used, f"{root}/{path}"):
            continue
        if file_digest(None, used, pin_digest) != pinned:
            raise Refusal(
                f"{NOUNS[version.kind]}_was_mutated",
                f"this process imports {name} from {used}, which differs from this"
                f" checkout's {path}",
                "Install this checkout with `pip install -e .`, or put it first on PYTHONPATH.",
                {"id": version.id, "files": [path]},
            )


def _is_one_file(a: str, b: str) -> bool:
    return a == b or os.path.realpath(a) == os.path.realpath(b)


def _imported_name(root: str, path: str) -> str | None:
    """The module that a source is, if this process has imported its package from anywhere."""
    inner = path.removeprefix("src/")
    top = inner.partition("/")[0]
    if not path.endswith(".py") or top not in sys.modules:
        return None
    is_package = os.path.exists(os.path.join(root, path.removesuffix(inner), top, "__init__.py"))
    name = inner.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return name if is_package else None


def loaded_before_edit(version: Record, names: Collection[str]) -> Refusal:
    return Refusal(
        f"{NOUNS[version.kind]}_was_mutated",
        f"{', '.join(names)} changed after this process imported it, so the process does not run"
        f" {version.body['name']} as it is now",
        RESTART,
        {"id": version.id, "files": sorted(names)},
    )
