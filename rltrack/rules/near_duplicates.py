"""Texts that are nearly the same. This only ever advises a person."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, Generic, TypeVar

from rltrack.records.refusals import BadInput

Place = TypeVar("Place")
SIMILARITY = 0.6
_PERMUTATIONS = 128
_BANDS = (40, 3)  # These miss a pair at SIMILARITY about once in 17,000 times.
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")  # Chinese and Japanese have no spaces.


def word_pairs(text: str) -> frozenset[str]:
    words = _WORD.findall(text)
    return frozenset(map(" ".join, pairwise(words)) if len(words) > 1 else words)


class NearIndex(Generic[Place]):
    """MinHash proposes pairs, and the Jaccard similarity of their word pairs confirms them."""

    def __init__(self, texts: Iterable[tuple[Place, str]]) -> None:
        try:
            from datasketch import MinHash, MinHashLSH
        except ImportError:
            raise BadInput(
                "missing_extra",
                "looking for near-duplicates needs datasketch, which is not installed",
                "Run `pip install 'rltrack[near]'`, or leave out --near.",
            ) from None
        self._blank = MinHash(_PERMUTATIONS)
        self._index = MinHashLSH(num_perm=_PERMUTATIONS, params=_BANDS)
        self._held = [(place, text, pairs) for place, text in texts if (pairs := word_pairs(text))]
        self._vocabulary = {pair for *_, pairs in self._held for pair in pairs}
        for number, (*_, pairs) in enumerate(self._held):
            self._index.insert(number, self._sketch(pairs))

    def like(self, text: str) -> Iterator[tuple[Place, float]]:
        """Leaves out equal texts, which are findings already."""
        pairs = word_pairs(text)
        # Most texts share too little with all the held ones together to be worth a sketch.
        if not pairs or len(pairs & self._vocabulary) < SIMILARITY * len(pairs):
            return
        for number in self._index.query(self._sketch(pairs)):
            place, other_text, other = self._held[number]
            shared = len(pairs & other)
            similarity = shared / (len(pairs) + len(other) - shared)
            if similarity >= SIMILARITY and text != other_text:
                yield place, similarity

    def _sketch(self, pairs: frozenset[str]) -> Any:
        sketch = self._blank.copy()
        sketch.update_batch([pair.encode() for pair in pairs])
        return sketch
