import json

import jsonschema
from generate import ROOT, generated_files
from project import GRID, HOLDOUT

from rltrack.records.schemas import json_schemas


def test_schemas_and_the_command_reference_are_current():
    expected = generated_files()
    paths = [*ROOT.glob("schemas/**/*.json"), ROOT / "docs/commands.md"]
    found = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}
    outdated = {name for name in expected | found if expected.get(name) != found.get(name)}
    assert not outdated, "run `python tests/generate.py`"


def test_real_records_and_specs_meet_their_schemas(project):
    project.train("a", 0.9)
    project.tracker.retract("a", reason="wrong seed")
    schemas, kinds = json_schemas(), set()
    for line in project.git("notes", "--ref=rltrack", "list").splitlines():
        if (data := project.tracker.store.objects.blob(line.split()[0])).startswith(b"{"):
            record = json.loads(data)
            jsonschema.validate(record, schemas[f"records/{record['kind']}"])
            kinds.add(record["kind"])
    assert kinds >= {"env", "benchmark", "run", "finish", "checkpoint", "eval", "retraction"}
    jsonschema.validate(GRID, schemas["specs/environment"])
    jsonschema.validate(HOLDOUT, schemas["specs/benchmark"])
