import hashlib
import io

import pytest


def workload():
    """40 appends of 250 events, as published for pm-rl."""
    for batch in range(40):
        lines = []
        for step in range(250 * batch, 250 * batch + 250):
            metric = "loss" if step % 10 else "episode_return"
            value = step / 100 if step % 100 else step // 100
            tags = f'{{"worker":"worker-{batch % 4}"}}'
            lines.append(f'{{"step":{step},"metric":"{metric}","value":{value},"tags":{tags}}}')
        yield "\n".join(lines).encode()


def packed_bytes(project):
    project.git("gc", "-q", "--prune=now")
    ours = project.root / ".git" / "rltrack"  # Disposable, and not git's.
    files = [f for f in (project.root / ".git").rglob("*") if f.is_file() and ours not in f.parents]
    return sum(file.stat().st_size for file in files)


@pytest.mark.heavy
def test_the_storage_workload_adds_at_most_half_of_pm_rls_share(project):
    batches = list(workload())
    whole = b"".join(batches)
    assert hashlib.sha256(whole).hexdigest().startswith("5f3617f637c6afe617c90e69d372fb15")
    before = packed_bytes(project)

    project.tracker.create_run("history", env="grid")
    for batch in batches:
        project.tracker.log_file("history", io.BytesIO(batch))
    project.tracker.finish_run("history")

    added = packed_bytes(project) - before
    print(f"{added:,} bytes, {added / len(whole):.2%} of {len(whole):,}")
    assert added <= 0.0675 * len(whole)
    assert project.tracker.run("history").events == 10_000
