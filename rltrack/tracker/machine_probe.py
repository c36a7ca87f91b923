"""What a receipt says of an interpreter and its machine.

`run exec` runs this file's text in the child's own Python, which may be old and lack rltrack, so
it uses nothing but the standard library.
"""

from __future__ import annotations

import os
import sys


def installed_versions() -> dict[str, str]:
    """Folder names give every version at once, where opening each package's metadata is slow."""
    versions: dict[str, str] = {"python": ".".join(map(str, sys.version_info[:3]))}
    for folder in sys.path:
        try:
            entries = os.listdir(folder or ".")
        except OSError:
            continue
        for entry in entries:
            stem, extension = os.path.splitext(entry)
            if extension in (".dist-info", ".egg-info") and "-" in stem:
                name, version = stem.split("-")[:2]
                versions.setdefault(name.lower().replace("_", "-").replace(".", "-"), version)
    return versions


if __name__ == "__main__":
    import json

    sys.stdout.write("\n" + json.dumps(installed_versions()))
