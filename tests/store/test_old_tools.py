"""A git or an SQLite that is too old is named as the cause."""

import os
import shutil
import sqlite3

import pytest
from project import Project, refused

# How each answers what it lacks; all else goes to the real git.
_OLD_GITS = {
    "2.25.1": "*--path-format*) echo --path-format=absolute; exit;;",
    "2.34.1": "*--batch-command*) exit 129;;",
    "2.38.0": "",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def old_git(version):
        script = tmp_path / "bin/git"
        script.parent.mkdir()
        script.write_text(
            f'#!/bin/sh\ncase "$*" in *\\ version) echo git version {version}; exit;;'
            f' {_OLD_GITS[version]} esac\nexec {shutil.which("git")} "$@"\n'
        )
        script.chmod(0o755)
        monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")

    return old_git


@pytest.mark.parametrize("version", _OLD_GITS)
def test_init_refuses_an_old_git(tmp_path, install, version):
    project = Project(tmp_path)
    project.git("init", "-q")
    install(version)
    with refused("git_missing") as caught:
        project.tracker.init()
    assert version in caught.value.message
    assert not project.git("for-each-ref")


@pytest.mark.parametrize("version", ["2.25.1", "2.34.1"])
def test_a_store_that_an_old_git_cannot_read_is_not_called_damaged(project, install, version):
    shutil.rmtree(project.root / ".git/rltrack/index")
    install(version)
    with refused("git_missing"):
        Project(project.root).tracker.status()


def test_a_query_that_an_old_sqlite_fails_is_not_blamed_on_the_index(project, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 13, 0))
    with refused("sqlite_too_old"):
        project.tracker.read(lambda view: view.facts._column("SELECT * FROM pragma_of_later"))
