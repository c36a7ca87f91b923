"""Pure verdicts: they take values, and return or refuse."""
