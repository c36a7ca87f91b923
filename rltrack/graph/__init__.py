"""Questions about paths through the facts. Only the edges' types say what flows."""
