"""Adapters for trainers. Each is a module of its own, which imports that trainer."""
