"""Tests of many columns under two nulls: permuted residuals, and residuals flipped in sign.

Permuting (Freedman-Lane) holds for values of any shape, but not where a small group varies more
than a large one. Flipping signs (the wild bootstrap) holds for any variances, but not for skewed
values. Each p-value is the larger of the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn import Context
from bidsconn.stats import Design, fdr, max_statistic_p
from bidsconn.stats.pvalues import refine_tail
from bidsconn_plugins.association import linear, network

BATCH_VALUES = 2**19
# Draws are computed in single precision. One that is this near to the statistic ties with it.
TIE = 1e-4
# The moments of fewer draws are too noisy for a fitted tail, so p-values are then only counted.
LEAST_FOR_TAIL = 99


@dataclass(frozen=True)
class Tests:
    """Arrays of shape (contrasts, columns), by name; NaN where a column could not be tested.

    The names are those of `linear.ESTIMATES`, and ``t``, ``p``, ``q`` and ``p_max``; for edges
    also ``network`` and ``p_network``. `maxima` has each null's largest |t| per draw.
    """

    values: dict[str, np.ndarray]
    maxima: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    def backed_by(self, other: Tests) -> Tests:
        """These tests, with p-values that are small only where `other` agrees, in sign too."""
        agree = self["effect"] * other["effect"] > 0
        larger = {
            name: np.where(agree | np.isnan(self[name]), np.maximum(self[name], other[name]), 1)
            for name in ("p", "q", "p_max")
        }
        return Tests(self.values | larger, self.maxima)


@dataclass(frozen=True)
class _Block:
    """One contrast on some columns. `maxima` and `above` have nulls, then draws, as first axes."""

    values: np.ndarray
    maxima: np.ndarray
    above: np.ndarray


def draw_nulls(
    design: Design, count: int, rng: np.random.Generator, *, permute: bool = True
) -> list[np.ndarray]:
    """(count, people) signs, shared within families; and, if wanted, as many integer orders."""
    by_family = rng.choice([-1, 1], (count, design.families.max() + 1))
    signs = by_family.astype(np.float32)[:, design.families]
    return [signs, design.permutations(count, rng)] if permute else [signs]


def mass_test(
    values: np.ndarray,
    contrasts: Sequence[linear.Contrast],
    families: np.ndarray,
    nulls: Sequence[np.ndarray],
    context: Context,
    threshold: float | None = None,
    allowances: np.ndarray | None = None,
) -> Tests:
    """Test every contrast in every column of (people, columns) values, as one family of tests.

    With a `threshold`, the columns are edges, and the network-based statistic is added.
    `allowances`, (contrasts, any, columns), are effects that count as none, as do all between
    them and 0: t is then that of the part of the effect beyond them.
    """
    allowed = np.zeros((len(contrasts), 1, values.shape[1])) if allowances is None else allowances

    def work(block: slice) -> list[_Block]:
        return [
            _test_block(values[:, block], contrast, families, nulls, threshold, effects[:, block])
            for contrast, effects in zip(contrasts, allowed, strict=True)
        ]

    parts = context.map(work, linear.column_blocks(values), threads=True)
    blocks = list(zip(*parts, strict=True))
    stacked = np.stack([np.hstack([block.values for block in row]) for row in blocks], axis=1)
    found = dict(zip((*linear.ESTIMATES, "t", "p"), stacked, strict=True))
    maxima = np.max([block.maxima for row in blocks for block in row], axis=0)
    size = np.abs(found["t"]) * (1 - TIE)
    found["q"] = fdr(found["p"])
    found["p_max"] = np.max([max_statistic_p(size, null) for null in maxima], axis=0)
    if threshold is not None:
        above = [np.concatenate([block.above for block in row], axis=-1) for row in blocks]
        found["network"], found["p_network"] = network.test(size > threshold, above, context)
    return Tests(found, maxima)


def _test_block(
    values: np.ndarray,
    contrast: linear.Contrast,
    families: np.ndarray,
    nulls: Sequence[np.ndarray],
    threshold: float | None,
    allowances: np.ndarray,
) -> _Block:
    estimates, residuals = linear.fit(values, contrast, families)
    t = linear.robust_t(contrast.projections @ residuals, contrast.influence**2 @ residuals**2)
    effect = estimates[1]
    allowed = np.clip(effect, allowances.min(axis=0, initial=0), allowances.max(axis=0, initial=0))
    t *= 1 - allowed / np.where(effect == 0, 1, effect)  # NaN where there is no effect to test
    single = residuals.astype(np.float32)
    p, maxima, above = zip(
        *(_resample(single, np.abs(t), contrast, null, threshold) for null in nulls), strict=True
    )
    return _Block(np.r_[estimates, [t, np.max(p, axis=0)]], np.array(maxima), np.array(above))


def _resample(
    residuals: np.ndarray,
    observed: np.ndarray,
    contrast: linear.Contrast,
    draws: np.ndarray,
    threshold: float | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's p-value; per draw, the largest |t|, and bits for those above the threshold.

    The model is moved instead of the residuals, so that a batch of draws is one matrix product.
    """
    (people, width), count = residuals.shape, len(draws)
    projections = contrast.projections.astype(np.float32)
    weights, squares = (contrast.influence**2).astype(np.float32), residuals**2
    bound = (observed * (1 - TIE)).astype(np.float32)
    reached, powers = np.zeros(width), np.zeros((3, width))
    maxima = np.empty(count)
    above = np.zeros((count, 0 if threshold is None else -(-width // 8)), np.uint8)
    step = max(1, BATCH_VALUES // (len(projections) * max(width, people // 4)))
    for start in range(0, count, step):
        rows = slice(start, start + step)
        if draws.dtype.kind == "f":
            moved, spread = projections[:, None] * draws[rows], weights @ squares
        else:
            moved, spread = projections.take(draws[rows], axis=1), weights[draws[rows]] @ squares
        projected = (moved.reshape(-1, people) @ residuals).reshape(len(moved), -1, width)
        t = np.abs(linear.robust_t(projected, spread))
        reached += (t >= bound).sum(axis=0, dtype=np.int32)
        t2 = t * t
        powers += [t.sum(axis=0), t2.sum(axis=0), np.einsum("dc,dc->c", t2, t)]
        maxima[rows] = t.max(axis=1)
        if threshold is not None:
            above[rows] = np.packbits(t > threshold, axis=1)
    mean, second, third = powers / count
    moments = mean, second - mean**2, third - 3 * mean * second + 2 * mean**3
    p = (1 + reached) / (1 + count)
    if count >= LEAST_FOR_TAIL:
        p = refine_tail(observed, p, count, *moments)
    return np.where(np.isnan(observed), np.nan, p), maxima, above
