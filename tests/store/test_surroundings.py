"""What the shell, an editor or the folder's own path can do to git."""

import pytest
from project import GRID, Project, refused

import rltrack
from rltrack.store.lock import locked


def test_an_editors_literal_pathspecs_hide_no_new_source(project, monkeypatch):
    project.write("levels/1.txt", "#")
    project.commit()
    project.train("a", env=GRID | {"name": "levelled", "sources": ["levels/*.txt"]})
    project.write("levels/2.txt", "##")
    project.commit()
    monkeypatch.setenv("GIT_LITERAL_PATHSPECS", "1")
    assert "a" in [result.name for result in project.tracker.review("HEAD~").stale]


def test_a_deleted_working_directory_is_named_as_the_cause(project, monkeypatch):
    (gone := project.root / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    with refused("not_a_repository") as caught:
        rltrack.open()
    assert "deleted" in caught.value.message


def test_a_line_break_in_the_checkouts_path_is_refused(tmp_path):
    with refused("not_a_repository"):
        Project.create(tmp_path / "two\nlines")


@pytest.mark.parametrize("seconds", ["2m", "1,5"])
def test_a_wait_that_is_no_number_is_refused(project, monkeypatch, seconds):
    monkeypatch.setenv("RLTRACK_LOCK_SECONDS", seconds)
    with locked(f"{project.root}/.git/rltrack/lock"), refused("invalid_lock_seconds"):
        project.tracker.create_run("a", env="grid")
