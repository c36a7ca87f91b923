"""The page, served live or written as one file. It asks the Python API, and has no rules."""

from rltrack.web.report import Report, write_report
from rltrack.web.server import Server

__all__ = ["Report", "Server", "write_report"]
