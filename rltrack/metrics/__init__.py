"""Metrics: points, the segment codec, the crash-safe spool and curves."""
