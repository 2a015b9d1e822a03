"""Chooses whom and which regions to drop where data are missing."""

from __future__ import annotations

import numpy as np


def largest_complete(present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose rows (people) and columns (regions) with no gap that keep the most cells.

    The exact problem is NP-hard. This drops the row or column with the largest share of gaps until
    none is left, and takes that or dropping columns alone, whichever keeps more.
    """
    gaps = ~present
    people, regions = np.ones(len(gaps), bool), np.ones(gaps.shape[1], bool)
    per_person, per_region = gaps.sum(axis=1), gaps.sum(axis=0)
    while per_person.any():
        person, region = per_person.argmax(), per_region.argmax()
        if per_person[person] * people.sum() > per_region[region] * regions.sum():
            people[person], per_person[person] = False, 0
            per_region -= gaps[person] & regions
        else:
            regions[region], per_region[region] = False, 0
            per_person -= gaps[:, region] & people
    candidates = [np.ones(len(gaps), bool), ~gaps[:, regions].any(axis=1)]
    best = max(candidates, key=lambda rows: rows.sum() * present[rows].all(axis=0).sum())
    return np.asarray(best), ~np.asarray(gaps[best].any(axis=0))
