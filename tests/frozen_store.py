"""Opening a frozen store, and asking it questions."""

import json
import math
import struct
import subprocess
from collections import Counter
from types import SimpleNamespace

import zstandard
from project import Project


def thaw(bundle, root):
    """As a colleague would get it: a clone, and `init`."""
    subprocess.run(["git", "clone", "-q", "-b", "main", bundle, root], check=True)
    project = Project(root)
    project.tracker.init()
    return project


def contents(project):
    """Read with git and zstd alone, as the format's page tells a stranger to."""
    found = SimpleNamespace(kinds=Counter(), segments=0, forms=set(), text="")
    for note in project.git("notes", "--ref=rltrack", "list").splitlines():
        data = subprocess.check_output(["git", "cat-file", "blob", note[:40]], cwd=project.root)
        if data.startswith(zstandard.FRAME_HEADER):
            found.segments += 1
            data = zstandard.decompress(data)
            for line in data.splitlines()[1:]:
                found.forms.update(*map(_forms, json.loads(line).values()))
        else:
            found.kinds[json.loads(data)["kind"]] += 1
        found.text += data.decode()
    return found


def _forms(column):
    if isinstance(column, list):
        return {"list"} | {_spelling(item) for item in column if isinstance(item, str)}
    inner = [_forms(column[key]) for key in ("deltas", "scaled") if key in column]
    return (column.keys() - {"start", "decimals"}).union(*inner)


def _spelling(text):
    return "long integer" if text[-1].isdigit() and ":" not in text else text.rstrip("0123456789f")


def questions(project):
    """Commands, but for `series`, which is asked in Python so as to see every bit."""
    yield from (["status"], ["lineage"], ["approval", "list"], ["run", "list"])
    yield from (["invalidate", name] for name in ("grid", "edited", "train"))
    yield from (["leaderboard", "holdout", "--env", name] for name in ("grid", "edited"))
    yield from (["approval", "show", each.name] for each in project.tracker.approvals())
    yield from (["approver", "list"], ["sweep", "status", "lr"], ["loop", "status", "bandit"])
    yield from (["study", "status", "night"], ["candidate", "list"], ["episode", "list"])
    for run in ("columns", "first", "imported"):
        for each in project.data("run", "metrics", run)["series"]:
            yield ["series", run, each["metric"]]


def answer(project, asked):
    if asked[0] != "series":
        return _without_prose(project.data(*asked), str(project.root))
    series = project.tracker.series(*asked[1:])
    values = [v if isinstance(v, int) else struct.pack(">d", v).hex() for v in series.values]
    return {"steps": list(series.steps), "values": values}


def _without_prose(value, root):
    """Wording may be improved, and the clone may lie anywhere."""
    if isinstance(value, dict):
        kept = (key for key in value if key not in ("message", "hint", "text"))
        return {key: _without_prose(value[key], root) for key in kept}
    if isinstance(value, list):
        return [_without_prose(item, root) for item in value]
    return value.replace(root, ".") if isinstance(value, str) else value


def narrowed(found, recorded):
    """`found`, less the keys that have been added since `recorded` was."""
    if isinstance(found, dict) and isinstance(recorded, dict):
        return {key: narrowed(found[key], recorded[key]) for key in recorded if key in found}
    if isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(narrowed, found, recorded))
    if isinstance(found, float) and isinstance(recorded, float):  # SciPy's last digits vary.
        return recorded if math.isclose(found, recorded) else found
    return found
