"""The rules of a study: its state, ladder, gates and stops."""
