"""Where a version's pins differ from the code that this process has loaded."""

from __future__ import annotations

import io
from collections.abc import Collection

from rltrack.records.record import Record
from rltrack.records.refusals import Refusal
from rltrack.tracker.digests import pin_digest
from rltrack.tracker.loaded_code import Outdated, outdated_packages
from rltrack.tracker.packages import module_pin
from rltrack.tracker.pins import NOUNS
from rltrack.tracker.view import View

RESTART = "Restart the script or the kernel, or call `importlib.reload` on the module."


def loaded_otherwise(
    view: View, version: Record, outdated: Outdated | None
) -> dict[str, str | None]:
    """What each such pin would have to be, if that is known. Without `outdated`, another process
    does the work."""
    if outdated is None:
        return {}
    files, packages = version.body["files"], version.body["packages"]
    loaded = {
        name: None if text is None else module_pin(text)
        for name, text in outdated_packages(packages).items()
    }
    for name in files if outdated else ():
        if (path := view.checkout.files.relative(name)) in outdated:
            text = outdated[path]
            loaded[name] = None if text is None else pin_digest(io.BytesIO(text))
    return {name: pin for name, pin in loaded.items() if pin != files.get(name, packages.get(name))}


def loaded_before_edit(version: Record, names: Collection[str]) -> Refusal:
    return Refusal(
        f"{NOUNS[version.kind]}_was_mutated",
        f"{', '.join(names)} changed after this process imported it, so the process does not run"
        f" {version.body['name']} as it is now",
        RESTART,
        {"id": version.id, "files": sorted(names)},
    )
