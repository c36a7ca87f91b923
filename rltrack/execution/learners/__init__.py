"""Trainers for the loop. Each is one file, to be read, copied and changed."""
