"""When two texts are one level of a factor."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from itertools import permutations

_INITIALS = {word: word[0] for word in ("male", "female", "yes", "no", "left", "right")}
_MOST_LEVELS = 100


@lru_cache(maxsize=4096)
def level_key(text: str) -> str:
    """What all spellings of a level share: ``M`` is ``male``, and ``Site 1.`` is ``site_1``."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().removesuffix(".").split())
    key = re.sub(r"(?<=[^\W\d_])[ _-](?=\d)", "", key)
    key = re.sub(r"(?<=[^\W\d_]{2})[_-](?=[^\W\d_]{2})", " ", key)
    return _INITIALS.get(key, key)


def abbreviation(levels: Collection[str]) -> tuple[str, str] | None:
    """A level that looks like another's initial, first letters or singular; and that other."""
    # Two levels are meant to differ, and very many are names.
    if not 2 < len(levels) <= _MOST_LEVELS:
        return None
    for short, long in permutations(sorted(filter(str.isalpha, levels)), 2):
        stem, word = short.casefold(), long.casefold()
        if word.startswith(stem) and (len(word) - len(stem) > 2 or word == f"{stem}s"):
            return short, long
    return None
