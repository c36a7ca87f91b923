- id: rltrack-review
  name: rltrack review
  description: Stop a commit that makes recorded results stale.
  entry: rltrack review HEAD --worktree --check
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
- id: rltrack-status
  name: rltrack status
  description: Stop a push while any result is stale in this checkout.
  entry: rltrack status --check
  language: system  # Versions may pin packages, which only the project's own environment has.
  pass_filenames: false
  always_run: true
  stages: [pre-push]
