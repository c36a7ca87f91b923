import shutil

import pytest
import zstandard
from project import sha
from team import NOTES, Team, add_note, run_names

from rltrack.metrics.segment import header_line
from rltrack.records.record import content_id
from rltrack.store.notes import STORE_REF


def notes(project):
    return project.git("notes", f"--ref={NOTES}", "list").split()[::2]


def problems(project):
    error = project.error("verify", status=4)
    assert error["code"] == "store_damaged"
    return [problem["code"] for problem in error["details"]["problems"]]


def test_verify_counts_every_note_of_a_sound_store(project):
    project.train("a", 0.9)
    found = project.tracker.verify()
    assert (found.records + found.segments, found.segments) == (len(notes(project)), 1)
    assert "sound" in project.text("verify")


def test_verify_names_unreadable_notes_and_edges_that_lead_nowhere(project):
    project.train("a", 0.9)
    texts = [project.git("cat-file", "blob", note) for note in notes(project)]
    (result,) = (text for text in texts if '"kind":"eval"' in text)
    absent = content_id("checkpoint", b"absent")
    add_note(project, result.replace(project.tracker.show("a.pt").id, absent).encode())
    add_note(project, b"noise")
    project.tracker.status()
    assert sorted(problems(project)) == ["missing_record", "note_unreadable"]


def test_a_segment_with_a_sound_header_and_damaged_points_is_quarantined(project):
    run = project.train("a").id
    data = project.tracker.read(lambda view: view.facts.segment_bytes(view.facts.segments(run)[0]))
    add_note(project, zstandard.compress(header_line(data) + b"\n{}\n"))
    project.tracker.status()
    assert problems(project) == ["note_unreadable"]
    assert project.tracker.series("a", "return").values.tolist() == [1.0]


def test_verify_misses_no_segment_that_a_finish_lists(project):
    run = project.train("a").id
    blob = project.tracker.read(lambda view: view.facts.segments(run)[0].blob)
    project.git("notes", f"--ref={NOTES}", "remove", blob)
    project.git("update-ref", STORE_REF, NOTES)
    assert problems(project) == ["missing_record"]


def test_gc_merges_packs_and_loses_nothing(project):
    for number in range(8):
        project.tracker.derive_checkpoint(sha(number + 1), [sha(number)])
    before = project.tracker.verify()
    done = project.data("gc")
    assert done["packs_after"] < done["packs_before"]
    assert project.tracker.verify() == before
    project.git("fsck", "--strict")


@pytest.mark.heavy
def test_doctor_mends_hooks_refspec_and_an_unmerged_fetch(tmp_path):
    team = Team(tmp_path)
    clone = team.clone("second")
    shutil.rmtree(clone.root / ".git/hooks")
    team.first.train("a")
    team.first.tracker.sync()
    clone.git("fetch")
    clone.git("config", "--unset", "remote.origin.fetch", "rltrack")
    expected = ["hooks_missing", "refspec_missing", "store_not_merged"]
    faults = clone.error("doctor", "--check", status=4)["details"]["faults"]
    assert [fault["code"] for fault in faults] == expected
    assert clone.text("doctor").count("mended") == 2
    assert run_names(clone) == ["a"]
    assert clone.tracker.doctor(check=True).faults == []


@pytest.mark.heavy
def test_doctor_fetches_the_store_of_a_fresh_clone(tmp_path):
    clone = Team(tmp_path).clone("second", init=False)
    assert [(f.code, f.mended) for f in clone.tracker.doctor().faults] == [
        ("store_not_fetched", True)
    ]


def test_hooks_that_were_uninstalled_stay_uninstalled(project):
    project.tracker.uninstall_hooks()
    assert project.tracker.doctor().faults == []
    assert not project.tracker.init().hooks
    assert not (project.root / ".git/hooks/pre-push").exists()
