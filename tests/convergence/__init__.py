"""State machines in which three clones write, switch branches and sync, in any order."""
