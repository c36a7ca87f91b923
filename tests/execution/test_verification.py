RECEIPT = {
    "seed_policy": "fixed",
    "library_versions": {"torch": "2.1", "numpy": "1.26"},
    "device": "cuda",
    "environment_version": "grid@1",
}


def drifted(project, *options):
    error = project.error("run", "verify", "a", *options, status=4)
    assert error["code"] == "receipt_mismatch"
    return {each["field"]: each["current"] for each in error["details"]["differences"]}


def test_drift_of_the_machine_and_of_the_environment_is_named(project, monkeypatch):
    project.train("a", seed=1)
    assert project.data("run", "verify", "a")["differences"] == []
    project.write("rewards.py", "changed = True")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    found = drifted(project)
    assert list(found) == ["environment_version", "seed_policy"]
    assert "rewards.py" in found["environment_version"] and ":16:8" in found["seed_policy"]


def test_a_given_receipt_is_compared_field_by_field(project):
    project.tracker.create_run("a", env="grid", receipt=RECEIPT)
    project.write("now.json", RECEIPT | {"environment_version": "grid"})
    assert project.data("run", "verify", "a", "--receipt", "now.json")["differences"] == []
    other = {"library_versions": {"torch": "2.2", "jax": "1"}, "device": "cpu"}
    project.write("now.json", RECEIPT | other | {"environment_version": "maze"})
    assert drifted(project, "--receipt", "now.json") == {
        "device": "cpu",
        "environment_version": "maze",
        "library_versions.jax": "1",
        "library_versions.numpy": "absent",
        "library_versions.torch": "2.2",
    }


def test_a_resume_has_a_receipt_of_its_own_and_reports_drift(project, monkeypatch, caplog):
    project.train("a")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    project.tracker.start_run(resume="a").finish()
    assert "resumes under another receipt: seed_policy" in caplog.text
    assert project.data("run", "verify", "a")["attempt"] == 2


def test_a_run_without_a_receipt_cannot_be_verified(project):
    project.tracker.create_run("a", env="grid")
    assert project.error("run", "verify", "a", status=4)["code"] == "receipt_unrecorded"


def test_only_the_visible_gpus_are_the_device(tmp_path, monkeypatch):
    from rltrack.tracker.receipts import this_machine

    tool = tmp_path / "nvidia-smi"
    tool.write_text(
        "#!/bin/sh\necho '0, GPU-a1, Small'; echo '1, GPU-b2, Big'; echo '2, GPU-c3, Big'\n"
    )
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert this_machine({"CUDA_VISIBLE_DEVICES": "1,GPU-c"}).device.startswith("2 x Big on ")
    assert this_machine({"CUDA_VISIBLE_DEVICES": ""}).device.startswith("cpu on ")
