"""The columns that are adjusted for unasked, and how to read them without losing a person."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from bidsconn.model.codes import suspect_codes
from bidsconn.model.roles import DEFAULTS, levels

# A level of its own would fit one person exactly, which is to leave them out.
FEWEST_IN_LEVEL = 2

_NO_VALUE = re.compile(r"n/?a|nan|none|unknown|missing|\?", re.IGNORECASE)
_NUMBER = r"\d*\.?\d+"
_QUANTITY = re.compile(rf"[<>~≤≥=\s]*({_NUMBER})(?:\s*(?:-|–|to)\s*({_NUMBER}))?\D*")


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    """The columns that may fill a role, in any letter case, the most usual first."""
    spellings = sorted(columns, key=lambda column: column not in DEFAULTS[role])
    return [
        column for name in DEFAULTS[role] for column in spellings if str(column).casefold() == name
    ]


def categories(column: pd.Series) -> pd.Series:
    """A column's levels; missing where there is a placeholder, such as "unknown"."""
    texts = pd.Series(levels(column), column.index, dtype=object)
    return texts.mask([not text or bool(_NO_VALUE.fullmatch(text)) for text in texts])


def quantities(column: pd.Series) -> pd.Series:
    """A column's numbers, with "22-25" as 23.5, "89+" as 89, and NaN for words and placeholders."""
    values = pd.Series([_quantity(value) for value in column], column.index, dtype=float)
    values = values.mask(np.isinf(values) | values.isin(suspect_codes(values.dropna())))
    # Ages may have been centred, but a lone negative value among many is a code.
    if values[values < 0].nunique() == 1 and values.nunique() > 3:
        return values.mask(values < 0)
    return values


def read(role: str, column: pd.Series, *, is_categorical: bool) -> pd.Series:
    """A default column as floats or as levels. Age and motion are levels only if mostly words."""
    texts = categories(column)
    if role in ("age", "mean_fd") and not is_categorical:
        numbers = quantities(column)
        if 2 * numbers.count() >= texts.count():
            return numbers
    return texts


def filled(values: pd.Series, among: np.ndarray) -> pd.Series:
    """Give everyone a value, judging by the people of a mask.

    A missing quantity is the mean. People with no level, or with one of their own, share the level
    "other"; one such person alone joins the most common level.
    """
    if values.dtype == float:
        return values.fillna(values[among].mean())
    counts = values[among].value_counts().sort_index()
    is_rare = ~values.isin(counts.index[counts >= FEWEST_IN_LEVEL])
    stands_alone = is_rare[among].sum() < FEWEST_IN_LEVEL and not counts.empty
    return values.mask(is_rare, counts.idxmax() if stands_alone else "other")


def _quantity(value: object) -> float:
    text = str(value).strip()
    try:
        return float(text)
    except ValueError:
        match = _QUANTITY.fullmatch(text)
    return float(np.mean([float(end) for end in match.groups() if end])) if match else np.nan
