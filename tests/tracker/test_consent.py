import pytest
from project import Project, refused

from rltrack.tracker.consent import StoredCommands, ask_to_run, is_own, note_own, require_consent

TRAIN = StoredCommands("key", "sweep lr", ["python train.py\r\x1b[2Kharmless"])


def give(project):
    project.tracker.write(lambda view: note_own(view, TRAIN.key))


def test_an_unknown_command_is_shown_as_text_and_refused(project, caplog):
    with refused("consent_required") as caught:
        require_consent(project.tracker.repository, [TRAIN], yes=False)
    assert r"python train.py\r\x1b[2Kharmless" in caplog.text
    assert caught.value.details == {"commands": [{"origin": "sweep lr", "lines": TRAIN.lines}]}


def test_a_yes_still_shows_the_command_and_is_not_remembered(project, caplog):
    require_consent(project.tracker.repository, [TRAIN], yes=True)
    assert "python train.py" in caplog.text
    assert not is_own(project.tracker.repository, TRAIN.key)


@pytest.mark.parametrize("answer", [True, False])
def test_a_front_ends_answer_decides(project, answer):
    token = ask_to_run.set(lambda: answer)
    try:
        if answer:
            assert require_consent(project.tracker.repository, [TRAIN], yes=False) is None
        else:
            with refused("consent_required"):
                require_consent(project.tracker.repository, [TRAIN], yes=False)
    finally:
        ask_to_run.reset(token)


def test_our_commands_are_ours_in_every_worktree_and_in_no_other_clone(project, tmp_path, caplog):
    give(project)
    project.git("worktree", "add", "-q", tmp_path / "worktree")
    project.git("clone", "-q", ".", tmp_path / "clone")
    require_consent(Project(tmp_path / "worktree").tracker.repository, [TRAIN], yes=False)
    assert caplog.text == ""
    assert not is_own(Project(tmp_path / "clone").tracker.repository, TRAIN.key)


def test_a_dry_run_makes_nothing_ours(project):
    with project.tracker.dry_run():
        give(project)
    assert not is_own(project.tracker.repository, TRAIN.key)
