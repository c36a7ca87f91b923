"""Reading an RL repository as text and syntax trees. None of it is imported or run."""
