"""The zstd contexts of this thread."""

from __future__ import annotations

import threading

import zstandard


class _Zstd(threading.local):
    """Making these costs more than a small segment does, but threads cannot share them."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(1)  # Higher levels do worse on noise.
        self.decompressor = zstandard.ZstdDecompressor()


zstd = _Zstd()
