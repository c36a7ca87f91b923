from generate import ROOT, generated_files


def test_schemas_and_the_command_reference_are_current():
    expected = generated_files()
    paths = [*ROOT.glob("schemas/**/*.json"), ROOT / "docs/commands.md"]
    found = {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in paths}
    outdated = {name for name in expected | found if expected.get(name) != found.get(name)}
    assert not outdated, "run `python tests/generate.py`"
