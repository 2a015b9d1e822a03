"""Tests of many columns under two nulls: permuted residuals, and residuals flipped in sign.

Permuting (Freedman-Lane) holds for values of any shape, but not where a small group varies more
than a large one. Flipping signs (the wild bootstrap) holds for any variances, but not for skewed
values. Each p-value is the larger of the two. nilearn's permuted_ols has no robust t, no
exchangeability blocks and no wild bootstrap of a regressor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bidsconn import Context
from bidsconn.stats import Design, fdr, max_statistic_p, permutation_p
from bidsconn.stats.permutation import FIRST_DRAWS, is_settled
from bidsconn.stats.pvalues import FEW_EXCEEDANCES, exceedances, refine_tail
from bidsconn_plugins.association import linear, nbs
from bidsconn_plugins.association.refitting import TIE, Refits, Tally

BLOCK_COLUMNS = 1024  # a multiple of 8, as edges are packed into bytes
# With fewer values than this, all draws take a fraction of a second, and none is spared.
LEAST_TO_STOP = 2**20
# The moments of fewer draws are too noisy for a fitted tail, so p-values are then only counted.
LEAST_FOR_TAIL = 99
# The fitted tail of the largest statistic is followed only to this share of 1 / (1 + draws).
FURTHEST = 0.01
_NAMES = (*linear.ESTIMATES, "t", "p", "q", "p_max", "network", "p_network")


@dataclass(frozen=True)
class StreamingTests:
    """Tests whose draws were reduced as they were made, as those of all edges would fill memory.

    Unlike a `PermutationTest`, it keeps only each draw's largest statistic.

    Attributes
    ----------
    values : dict of arrays of shape (n_contrasts, n_columns)
        NaN where a column could not be tested. Index the record itself by a name: ``n``;
        ``effect`` and the standardised ``d``, each with ``_low`` and ``_high`` ends of its 95%
        interval; ``t``; ``p``, ``q`` (FDR) and ``p_max`` (family-wise); and for edges ``network``
        and ``p_network``.
    maxima : array of shape (n_nulls, n_draws)
        The largest |t| of each draw that all columns got.
    """

    values: dict[str, np.ndarray]
    maxima: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[name]

    def column(self, column: int) -> StreamingTests:
        """The tests of one column, still corrected for all."""
        values = {name: values[:, [column]] for name, values in self.values.items()}
        return StreamingTests(values, self.maxima)

    @property
    def strongest(self) -> int:
        """The column with the least family-wise p-value, and of those the largest statistic."""
        p, size = np.fmin.reduce(self["p_max"]), np.fmax.reduce(np.abs(self["t"]))
        return int(np.lexsort((-size, p, np.isnan(size)))[0])

    def conjunction(self, other: StreamingTests, agree: np.ndarray | None = None) -> StreamingTests:
        """These tests, with p-values that are small only where `other` agrees, in sign too."""
        if agree is None:
            agree = self["effect"] * other["effect"] > 0
        larger = {
            name: np.where(agree | np.isnan(self[name]), np.maximum(self[name], other[name]), 1)
            for name in ("p", "q", "p_max")
        }
        return StreamingTests(self.values | larger, self.maxima)


def draw_nulls(
    design: Design, count: int, rng: np.random.Generator, *, permute: bool = True
) -> list[np.ndarray]:
    """(count, people) signs, shared within families; and, if wanted, as many integer orders."""
    by_family = rng.choice(np.array([-1, 1], np.float32), (count, design.families.max() + 1))
    signs = by_family.take(design.families, axis=1)
    return [signs, design.permutations(count, rng)] if permute else [signs]


def draw_repeated_nulls(
    design: Design,
    persons: np.ndarray,
    visits: np.ndarray,
    count: int,
    rng: np.random.Generator,
    *,
    permute: bool,
) -> list[np.ndarray]:
    """`draw_nulls` for several rows per person, which are flipped and moved together.

    People trade places only with those who came to the same sessions at the same sites.
    """
    starts = np.flatnonzero(np.diff(persons, prepend=-1))
    attended = [str(own.tolist()) for own in np.split(np.c_[visits, design.sites], starts[1:])]
    people = Design(len(starts), sites=attended, families=design.families[starts])
    signs, *orders = draw_nulls(people, count, rng, permute=permute)
    offsets = np.arange(design.n) - starts[persons]
    return [signs[:, persons], *(starts[order][:, persons] + offsets for order in orders)]


def mass_test(
    values: np.ndarray,
    contrasts: Sequence[linear.Hypothesis],
    families: np.ndarray,
    nulls: Sequence[np.ndarray],
    context: Context,
    threshold: float | None = None,
    shares: np.ndarray | None = None,
    sites: np.ndarray | None = None,
) -> StreamingTests:
    """Test every contrast in every column of (people, columns) values, as one family of tests.

    With a `threshold`, the columns are edges, and the network-based statistic is added.
    `shares`, (contrasts, columns), are the parts of the effects that lie beyond a widened null
    hypothesis: t is then that of this part. `sites` are those that no permutation leaves.

    A large family is looked at once, after `FIRST_DRAWS`. If those settle that neither its largest
    t nor its largest network is significant, only the columns that are not settled get the rest.
    """

    def fit(block: slice) -> list[np.ndarray]:
        return [linear.fit(values[:, block], contrast, families) for contrast in contrasts]

    everywhere, count = np.arange(values.shape[1]), len(nulls[0])
    fits = context.map(fit, linear.column_blocks(values), threads=True)
    found = dict(
        zip((*linear.ESTIMATES, "t"), np.concatenate(fits, axis=2).swapaxes(0, 1), strict=True)
    )
    if shares is not None:
        found["t"] *= shares
    size = np.abs(found["t"])
    observed = {"p_max": size * (1 - TIE)}
    if threshold is not None:
        found["network"], observed["p_network"] = nbs.networks(observed["p_max"] > threshold)
    refits = [Refits(one, np.zeros(len(values)) if sites is None else sites) for one in contrasts]
    sums, drawn = np.zeros((len(contrasts), len(nulls), 4, len(everywhere))), 0 * everywhere

    def draw(some: slice, columns: np.ndarray, threshold: float | None) -> np.ndarray:
        """Add to the columns' sums. Return the extremes, (observed, nulls, draws)."""
        extremes = []
        for own, refit, t in zip(sums, refits, size, strict=True):
            draws = [null[some] for null in nulls]
            tallies = _tallies(values, columns, refit, t, draws, threshold, context)
            own[..., columns] += [tally.sums for tally in tallies]
            largest = [[tally.maxima for tally in tallies]]
            if threshold is not None:
                largest.append([nbs.null_sizes(one.above, len(t), context) for one in tallies])
            extremes.append(largest)
        drawn[columns] = some.stop
        return np.max(extremes, axis=0)

    first = min(FIRST_DRAWS, count) if len(values) * size.size >= LEAST_TO_STOP else count
    extremes = draw(slice(0, first), everywhere, threshold)
    if first < count:
        rest, settled = slice(first, count), _least_settled_p(first, count)
        if any((p < settled).any() for p in _corrected(observed, extremes).values()):
            extremes = np.dstack([extremes, draw(rest, everywhere, threshold)])
        elif (is_open := (_uncorrected(size, sums, drawn) < settled).any(axis=0)).any():
            draw(rest, everywhere[is_open], None)
    found["p"] = _uncorrected(size, sums, drawn)
    found |= {"q": fdr(found["p"])} | _corrected(observed, extremes)
    return StreamingTests({name: found[name] for name in _NAMES if name in found}, extremes[0])


def family_wise_p(sizes: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """`max_statistic_p`, continued into the fitted tail for a statistic that no draw reaches.

    A count alone stops at 1 / (1 + draws), which a correction for many features could lift above
    0.05 however large the effect. No p-value above that floor changes.
    """
    p, count = max_statistic_p(sizes, maxima), len(maxima)
    if count >= LEAST_FOR_TAIL:
        beyond, centred = exceedances(p, count) == 0, maxima - maxima.mean()
        moments = maxima.mean(), np.mean(centred**2), np.mean(centred**3)
        fitted = refine_tail(sizes[beyond], p[beyond], count, *moments)
        p[beyond] = np.clip(fitted, FURTHEST * p[beyond], p[beyond])
    return p


def _tallies(
    values: np.ndarray,
    columns: np.ndarray,
    refits: Refits,
    observed: np.ndarray,
    nulls: Sequence[np.ndarray],
    threshold: float | None,
    context: Context,
) -> list[Tally]:
    """Each null's tally of some columns."""

    def work(start: int) -> list[Tally]:
        block: slice | np.ndarray = slice(start, start + BLOCK_COLUMNS)
        if len(columns) < values.shape[1]:
            block = columns[block]
        residuals = linear.null_residuals(values[:, block], refits.contrast)
        return [refits.tally(residuals, observed[block], null, threshold) for null in nulls]

    parts = context.map(work, range(0, len(columns), BLOCK_COLUMNS), threads=True)
    return [Tally.joined(of_null) for of_null in zip(*parts, strict=True)]


def _uncorrected(observed: np.ndarray, sums: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """The larger of the nulls' p-values, from (contrasts, nulls, 4, columns) sums of `Tally`."""
    reached, *powers = sums.transpose(2, 1, 0, 3)
    p = (1 + reached) / (1 + drawn)
    if drawn.min() >= LEAST_FOR_TAIL:
        rare = reached < FEW_EXCEEDANCES
        t, count = (np.broadcast_to(one, p.shape)[rare] for one in (observed, drawn))
        mean, second, third = (power[rare] / count for power in powers)
        moments = mean, second - mean**2, third - 3 * mean * second + 2 * mean**3
        p[rare] = refine_tail(t, p[rare], count, *moments)
    return np.where(np.isnan(observed), np.nan, p.max(axis=0))


def _corrected(observed: dict[str, np.ndarray], extremes: np.ndarray) -> dict[str, np.ndarray]:
    """The larger of the nulls' family-wise p-values, of t and of any networks."""
    rules = family_wise_p, max_statistic_p
    return {
        name: np.max([rule(sizes, null) for null in nulls], axis=0)
        for (name, sizes), nulls, rule in zip(observed.items(), extremes, rules, strict=False)
    }


def _least_settled_p(drawn: int, count: int) -> float:
    """The p-value from which a test `is_settled` as not significant, where no draws are kept."""
    ranks = np.arange(drawn)
    null = np.tile(ranks[:, None], drawn)
    return float(permutation_p(ranks, null)[is_settled(ranks, null, count)].min())
