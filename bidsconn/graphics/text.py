"""The size of a figure's text, and names that fit in it."""

from __future__ import annotations

import re
import textwrap

TEXT_SIZE = 7  # in points
HEADING_SIZE = 8
LINE_HEIGHT = 0.115  # in inches
CHARACTER_WIDTH = 0.055
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff\ufffe\uffff]")  # which XML cannot hold
# A report hides IDs and folders, which it can find only in one piece.
_PRIVATE = re.compile(r"\bsub-\w|(?<!\w)/\w")


def literal(words: str) -> str:
    """Keep text from being read as mathematics, even if it holds a valid formula.

    Parameters
    ----------
    words : str
        Such as the name of a region or a group.

    Returns
    -------
    str
    """
    return words.replace(r"\$", "$").replace("$", r"\$")


def shortened(name: object, most: int = 32) -> str:
    """A name that fits beside an axis. Both ends are kept, since either may tell names apart."""
    words = CONTROLS.sub(" ", str(name)).replace(r"\$", "$")
    if len(words) > most and not _PRIVATE.search(words):
        words = f"{words[: most // 2]}…{words[-((most - 1) // 2) :]}"
    return literal(words)


def characters(inches: float) -> int:
    """About how many characters fit in a length."""
    return max(6, int(inches / CHARACTER_WIDTH))


def wrapped(words: str, inches: float) -> str:
    """Text in lines of about this length. No word is split."""
    if _PRIVATE.search(words):
        return words
    width = characters(inches)
    lines = words.split("\n")
    return "\n".join(
        textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False) for line in lines
    )
