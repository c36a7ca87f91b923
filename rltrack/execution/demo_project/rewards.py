"""The shaped reward of the `grid` environment."""

STEP_COST = 0.01
BUMP_COST = 0.05


def reward(reached_goal: bool, bumped: bool, progress: int) -> float:
    """`progress` is how many cells nearer to the goal the move went."""
    return reached_goal + 0.02 * progress - STEP_COST - BUMP_COST * bumped
