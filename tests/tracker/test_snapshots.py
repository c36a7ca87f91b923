import os
import subprocess
import time

import pytest
from project import GRID, REWARDS, Project, refused

from rltrack.store.packs import remove_pack
from rltrack.tracker import snapshot_policy, snapshots
from rltrack.tracker.runs import add_run, plan_run
from rltrack.tracker.snapshot_refs import push_snapshots

EDITED = REWARDS.replace("1.0", "2.0")
TOKEN = "hf_" + "Zq7" * 12


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def restored(project, run, **options):
    folder = project.root.parent / f"restored-{os.urandom(4).hex()}"
    project.tracker.restore_run(run, folder, **options)
    return files_in(folder)


def collect_garbage(project):
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")


def test_a_run_on_edited_code_is_dirty_and_restores_the_edit_leaving_git_as_it_was(project):
    project.train("clean")
    project.write("rewards.py", "stashed")
    project.git("stash")
    project.write("staged.txt", "staged")
    project.git("add", "staged.txt")
    project.write("rewards.py", EDITED)
    project.write("agents/deep/new.py", "new")
    (project.root / "benchmarks/holdout.json").unlink()

    def users_git():
        refs = project.git("show-ref", "--head").splitlines()
        index = (project.root / ".git/index").read_bytes()
        return [ref for ref in refs if "rltrack" not in ref], index

    before = users_git()
    project.train("edited")

    assert users_git() == before
    assert {run.name: run.dirty for run in project.tracker.runs()} == {
        "clean": False,
        "edited": True,
    }
    files = restored(project, "edited")
    assert (files["rewards.py"], files["staged.txt"]) == (EDITED, "staged")
    assert files["agents/deep/new.py"] == "new"
    assert "benchmarks/holdout.json" not in files
    assert restored(project, "clean")["rewards.py"] == REWARDS


@pytest.mark.heavy
def test_code_and_its_old_text_outlive_a_squash_merge_branch_deletion_and_gc(project, tmp_path):
    project.git("switch", "-c", "idea")
    project.write("rewards.py", EDITED)
    project.commit()
    project.train("committed")
    project.write("rewards.py", EDITED + "bonus = 3\n")
    edited = project.tracker.run(project.train("edited").id).env_id
    project.write("rewards.py", "final = 1\n")
    project.commit()
    project.git("switch", "main")
    project.git("merge", "--squash", "idea")
    project.commit()
    project.git("branch", "-D", "idea")
    collect_garbage(project)

    said = project.installed("run", "restore", "edited", tmp_path / "back").stdout

    assert "with uncommitted edits" in said
    assert files_in(tmp_path / "back")["rewards.py"].endswith("bonus = 3\n")
    assert restored(project, "committed")["rewards.py"] == EDITED
    assert "-bonus = 3" in project.tracker.diff_versions(edited).files[0].patch
    project.git("fsck", "--strict")


def test_a_run_stays_under_its_commit_after_an_amend_and_a_rebase_without_hooks(project):
    project.git("config", "core.hooksPath", "/dev/null")
    project.git("switch", "-c", "idea")
    project.write("train.py", "first")
    used = project.commit()
    project.train("run")
    project.write("train.py", "second")
    project.git("commit", "-a", "--amend", "-m", "Amended")
    project.git("switch", "main")
    project.commit()
    project.git("rebase", "main", "idea")
    collect_garbage(project)

    assert [run.commit for run in project.tracker.runs()] == [used]
    assert project.git("show", f"{used}:train.py") == "first"


def test_secret_and_bulk_files_stay_out_of_git(project, monkeypatch):
    monkeypatch.setattr(snapshot_policy, "LARGEST_FILE_BYTES", 1000)
    project.write("config.yaml", "fixture_password: committed-dummy\n")
    project.write(".gitignore", "*.pt\nignored.py\n")
    project.write(".gitattributes", "vault.txt filter=crypt\n")
    project.write("vault.txt", "")
    project.commit()
    for name in (".env", "staged.env", "secrets.py", "data/rows.csv", "venv/a.py", "a/ignored.py"):
        project.write(name, "not-for-git")
    project.write("venv/pyvenv.cfg", "")
    project.write("vault.txt", "not-for-git")
    project.write("a/huge.py", "not-for-git" * 100)
    project.git("add", "-N", "staged.env")
    project.write("config.yaml", "fixture_password: committed-dummy\napi_key: not-for-git\nlr: 1\n")
    project.write("train.py", f"login({TOKEN!r})\n")

    project.train("run")

    stored = project.git("cat-file", "--batch-all-objects", "--batch")
    assert "not-for-git" not in stored
    assert TOKEN not in stored
    code = project.tracker.run_code("run")
    assert code.masked == ["config.yaml", "train.py"]
    assert code.omitted == ["a/huge.py", "secrets.py", "staged.env", "vault.txt"]
    config = restored(project, "run")["config.yaml"]
    assert config == "fixture_password: committed-dummy\napi_key: [redacted]\nlr: 1\n"


def test_pinned_sources_are_kept_though_git_is_silent_on_them(project):
    project.write(".gitignore", "*.pt\nlocal/\n")
    sources, tasks = ["rewards.py", "local/*"], {"file": "local/tasks.txt"}
    project.write("envs/grid.json", GRID | {"sources": sources, "task_suite": tasks})
    project.commit()
    project.write("local/arena.xml", "<arena/>")
    project.write("local/tasks.txt", "a held-out question")
    project.git("update-index", "--assume-unchanged", "rewards.py")
    project.write("rewards.py", EDITED)

    project.train("run", env="envs/grid.json")

    files = restored(project, "run")
    assert (files["local/arena.xml"], files["rewards.py"]) == ("<arena/>", EDITED)
    assert "local/tasks.txt" not in files


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",)])
def test_odd_edits_are_restored_exactly(tmp_path, options):
    project = Project.create(tmp_path / "project", *options)
    for name in ("was_file", "was_folder.py/inner", "gone/deep/file", "a.b", "a/b", "run.sh"):
        project.write(name, "old")
    project.commit()
    project.git("rm", "-rq", "was_file", "was_folder.py", "gone")
    new = {"was_file/x.py": "1", "was_folder.py": "2", 'q "é\n*.py': "3", "a/c.py": "4\r\n"}
    for name, text in new.items():
        project.write(name, text)
    (project.root / "run.sh").chmod(0o755)
    (project.root / "link.py").symlink_to("rewards.py")
    project.train("run")

    project.tracker.restore_run("run", back := tmp_path / "back")

    assert {name: (back / name).read_bytes().decode() for name in new} == new
    assert os.access(back / "run.sh", os.X_OK)
    assert os.readlink(back / "link.py") == "rewards.py"
    assert not (back / "gone").exists()


def test_a_run_before_the_first_commit_has_its_code(tmp_path):
    project = Project.create(tmp_path / "project", commit=False)
    project.train("run")

    assert restored(project, "run").keys() == {"rewards.py", "envs/grid.json"}


@pytest.mark.heavy
def test_edits_inside_a_submodule_are_restored(project, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library.root), "lib")
    project.commit()
    project.write("lib/rewards.py", EDITED)
    project.train("run")
    project.git("-C", "lib", "checkout", ".")

    files = restored(project, "run")

    assert files["lib/rewards.py"] == EDITED
    assert "lib/envs/grid.json" in files


def test_each_attempt_has_its_own_code(project):
    project.train("run")
    project.write("train.py", "fixed")
    project.tracker.start_run(resume="run").finish()

    assert project.tracker.runs()[0].dirty is True
    assert "train.py" in restored(project, "run")
    assert "train.py" not in restored(project, "run", attempt=1)
    with refused("not_found"):
        restored(project, "run", attempt=3)


def test_a_refused_or_dry_run_writes_no_snapshot(project):
    project.train("taken")
    project.write("train.py", "new")
    objects = project.git("cat-file", "--batch-all-objects", "--batch-check")

    assert project.error("run", "start", "taken", "--env", "grid", status=4)["code"] == "name_taken"
    project.text("run", "start", "other", "--env", "grid", "--dry-run")

    assert project.git("cat-file", "--batch-all-objects", "--batch-check") == objects


def test_restoring_overwrites_nothing(project):
    project.train("run")

    for folder in (".", "rewards.py"):
        assert (
            project.error("run", "restore", "run", folder, status=2)["code"] == "folder_not_empty"
        )


def test_a_run_from_elsewhere_is_not_given_todays_code(project):
    plan = plan_run(project.tracker, {"env": "grid"})._replace(code=snapshots.UNKNOWN_CODE)
    project.tracker.write(lambda view: add_run(view, "imported", plan))

    assert project.tracker.runs()[0].dirty is None
    with refused("snapshot_not_found"):
        restored(project, "imported")


@pytest.mark.heavy
def test_a_snapshot_reaches_a_teammate_only_once_sharing_is_on(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", str(remote := tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(remote))
    project.write("train.py", "private")
    project.train("run")
    project.git("push", "origin", "refs/notes/rltrack")
    project.git("clone", "-q", remote.as_uri(), str(tmp_path / "teammate"))
    teammate = Project(tmp_path / "teammate")
    teammate.tracker.init()

    push_snapshots(Project(project.root).tracker, "origin")
    with refused("snapshot_not_found"):
        restored(teammate, "run")

    project.git("config", "rltrack.shareSnapshots", "true")
    push_snapshots(Project(project.root).tracker, "origin")
    assert restored(teammate, "run")["train.py"] == "private"


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.write("rewards.py", EDITED),
        lambda project: project.write("empty/deeper/new.py", "new"),
        lambda project: project.write("loose.py", "after!"),
        lambda project: project.git("add", "notes.txt"),
        lambda project: (project.root / "envs/grid.json").unlink(),
        lambda project: project.git("update-ref", "HEAD", "HEAD~"),
    ],
)
def test_unchanged_code_starts_no_git_status_yet_every_change_is_seen(project, monkeypatch, change):
    project.commit()
    project.write("loose.py", "before")
    project.write("notes.txt", "untracked")
    (project.root / "empty/deeper").mkdir(parents=True)
    time.sleep(0.06)  # Past the tick of the clock in which the files were written.
    for _ in range(2):
        before = snapshots.capture_code(project.tracker)
    project.write("model.pt", "weights")
    with monkeypatch.context() as patch:
        patch.delattr(subprocess, "Popen")
        assert snapshots.capture_code(project.tracker) == before

    change(project)

    assert snapshots.capture_code(project.tracker) != before


def test_a_snapshot_from_a_remote_cannot_write_outside_its_folder(project, tmp_path):
    inner = project.git("rev-parse", "HEAD^{tree}")
    tree = project.git("mktree", stdin=f"040000 tree {inner}\t..\n".encode())
    malformed = project.git("commit-tree", "-m", "Malformed", tree)

    with refused("git_failed"):
        project.tracker.materialise(malformed, tmp_path / "outer/inner")

    assert list((tmp_path / "outer").iterdir()) == []


def test_a_linked_worktree_snapshots_its_own_files(project, tmp_path):
    project.git("worktree", "add", "-q", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked")
    linked.write("rewards.py", EDITED)
    linked.train("run")
    project.git("worktree", "remove", "--force", str(linked.root))
    collect_garbage(project)

    assert restored(project, "run")["rewards.py"] == EDITED


@pytest.mark.parametrize("reason", ["fast-import", "fast-", ""])
def test_an_interrupted_snapshot_does_not_block_the_next_of_the_same_edits(project, reason):
    project.write("train.py", "print('edited')\n")
    before = set(project.root.glob(".git/objects/pack/*.pack"))
    project.tracker.create_run("first", env="grid")
    ref = project.git("for-each-ref", "--format=%(refname)", "refs/rltrack/snapshots")
    project.git("update-ref", "-d", ref)
    for pack in set(project.root.glob(".git/objects/pack/*.pack")) - before:
        if bytes.fromhex(ref.rpartition("/")[2]) in pack.with_suffix(".idx").read_bytes():
            remove_pack(str(pack.with_suffix("")))
            pack.with_suffix(".keep").write_text(reason)
    project.tracker.store.close()  # Or its git might end later, and free every pack that it wrote.
    (users := min(before).with_suffix(".keep")).touch()
    Project(project.root).tracker.create_run("second", env="grid")
    assert project.git("show", f"{ref}:train.py") == "print('edited')"
    assert users.exists()


def test_a_run_whose_code_cannot_be_kept_is_not_recorded(project):
    project.write("train.py", "print('edited')\n")
    project.write(".git/refs/rltrack/snapshots", "in the way")
    assert project.error("run", "start", "ppo", "--env", "grid", status=4)["code"] == "git_failed"
    assert not project.tracker.runs().rows
