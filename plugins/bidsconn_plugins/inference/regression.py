"""Ridge and nearest-neighbour regression on one predictor, tuned and scored on held-out people.

`folds` numbers each person's inner fold from 0; the highest number marks the people held out. R² is
measured against those people's own mean, and is NaN where either variable is constant. Values are
expected at about unit scale. The scores equal those of scikit-learn's GridSearchCV.

The compiled loops work in arrays that their callers allocate, which keeps compiling short.
"""

from __future__ import annotations

from math import prod

import numpy as np

from bidsconn import jit
from bidsconn.stats import Design

PENALTIES = np.array([0.01, 0.3, 1, 3, 10, 30, 100, 10_000])  # for a z-scored predictor
NEIGHBOURS = np.array([1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144])
# From one k to the next, the steps of the binary search for where the neighbours start.
STEPS = 1 + np.log2(np.diff(NEIGHBOURS, prepend=0)).astype(int)
MARGIN = 2 ** int(STEPS.max() - 1)  # how far before the first person that search may look
CONSTANT = 1e-10  # a variance that is only rounding
TIE = 1e-10  # a difference that is only rounding
DRAWS_AT_ONCE = 256


class Splits:
    """Splits of the same people, each with an adjustment that is fitted on its training people.

    Parameters
    ----------
    folds : array of int, of shape (n_splits, n_people)
    design : Design
    """

    def __init__(self, folds: np.ndarray, design: Design) -> None:
        self.folds, self._train = folds.astype(np.uint8), folds < folds.max()
        self._members = (folds[:, None] == np.arange(folds.max() + 1)[:, None]).astype(float)
        self._counts = self._members.sum(axis=2)
        others = design.matrix[:, 1:]  # less its median, an indicator is mostly 0
        self._terms = np.c_[np.ones(design.n), others - np.median(others, axis=0)].copy()
        self._grams = np.stack([self._by_fold(term) for term in self._terms.T], axis=1)
        # `Design.adjust`, as a map from the training sums of terms × values to the coefficients.
        to_coefficients, fits = np.linalg.pinv(self._terms, 1e-9), []
        for train in self._train:
            duals = np.linalg.pinv(self._terms * train[:, None], 1e-9).T
            fits.append(to_coefficients @ (duals - design.adjust(duals, train)))
        self._fits = np.array(fits)
        is_inner = np.arange(folds.max() + 1) < folds.max()
        self._fits_by_fold = np.kron(self._fits, is_inner)

    def adjust(self, values: np.ndarray) -> np.ndarray:
        """Each split's residuals, from values of shape (n_people,) or (..., n_splits, n_people)."""
        coefficients = self._fits @ ((values * self._train) @ self._terms)[..., None]
        return values - coefficients[..., 0] @ self._terms.T

    def ridge_r2(self, x: np.ndarray, table: np.ndarray, picks: np.ndarray) -> np.ndarray:
        """The test R² of ridge regression between x and many draws of y, in both directions.

        Five sums per fold serve every penalty and both directions.

        Parameters
        ----------
        x : array of shape (n_splits, n_people)
            From `adjust`.
        table : array of shape (n_splits, n_values) or (1, n_values)
            Values of y, not yet adjusted.
        picks : array of uint32, of shape (n_people, n_draws)
            Which of them each person has in each draw.

        Returns
        -------
        array of shape (n_splits, 2, n_draws)
            y from x, then x from y.
        """
        starts, table = range(0, picks.shape[1], DRAWS_AT_ONCE), np.ascontiguousarray(table)
        parts = (np.ascontiguousarray(picks[:, at : at + DRAWS_AT_ONCE]) for at in starts)
        return np.dstack([self._ridge_r2(x, table, some) for some in parts])

    def _ridge_r2(self, x: np.ndarray, table: np.ndarray, picks: np.ndarray) -> np.ndarray:
        (splits, terms, folds, _), draws = self._grams.shape, picks.shape[1]
        sums = _aligned_zeros(splits, terms + 2, folds, draws)
        _add_products(self._terms, x, table, picks, self.folds, _aligned_zeros(draws), sums)

        # The sums of y give those of its residuals, so no draw is ever adjusted.
        products, with_x = sums[:, :terms], self._by_fold(x)
        fit = self._fits_by_fold @ products.reshape(splits, -1, draws)
        y_sums, xy = products[:, 0] - self._grams[:, 0] @ fit, sums[:, -2] - with_x @ fit
        products -= (self._grams.reshape(splits, -1, terms) / 2 @ fit).reshape(products.shape)
        yy = sums[:, -1] - np.einsum("std,stfd->sfd", 2 * fit, products)
        x_sums = with_x[:, :, :1].repeat(draws, axis=2)
        xx = (self._members @ (x * x)[..., None]).repeat(draws, axis=2)

        forward = _tuned_ridge(self._counts, x_sums, y_sums, xx, yy, xy)
        return np.stack([forward, _tuned_ridge(self._counts, y_sums, x_sums, yy, xx, xy)], axis=1)

    def _by_fold(self, values: np.ndarray) -> np.ndarray:
        """The (splits, folds, terms) sums of each term × values."""
        return (self._members * values[..., None, :]) @ self._terms


def ridge_r2(sc: np.ndarray, fc: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The test R² of ridge regression in both directions, with the penalty tuned on inner folds.

    Parameters
    ----------
    sc : array of shape (n_people, n_regions)
    fc : array of shape (n_people, n_draws, n_regions)
    folds : array of int, of shape (n_people,)

    Returns
    -------
    array of shape (2, n_draws, n_regions)
        FC from SC, then SC from FC.
    """
    split, picks = Splits(folds[None], Design(len(sc))), every_value(*fc.shape[:2])
    regions = zip(sc.T, np.moveaxis(fc, 2, 0), strict=True)
    return np.dstack(
        [split.ridge_r2(split.adjust(x), y.reshape(1, -1), picks)[0] for x, y in regions]
    )


def every_value(n_people: int, n_draws: int) -> np.ndarray:
    """The picks of `Splits.ridge_r2` for a table that is a flat (people, draws) array."""
    return np.arange(n_people * n_draws, dtype=np.uint32).reshape(n_people, n_draws)


def _aligned_zeros(*shape: int) -> np.ndarray:
    """Zeros that start at a cache line, to which vector instructions write a third faster."""
    room = np.zeros(prod(shape) + 8)
    return room[-room.ctypes.data % 64 // 8 :][: prod(shape)].reshape(shape)


@jit
def _add_products(
    terms: np.ndarray,
    x: np.ndarray,
    table: np.ndarray,
    picks: np.ndarray,
    folds: np.ndarray,
    y: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add y's products with each term, with x and with itself to (splits, those, folds, draws)."""
    count = terms.shape[1]
    for split in range(len(x)):
        source = min(split, len(table) - 1)
        for person in range(len(terms)):
            fold = folds[split, person]
            for draw in range(len(y)):
                y[draw] = table[source, picks[person, draw]]
            for draw in range(len(y)):
                sums[split, count + 1, fold, draw] += y[draw] * y[draw]
            for row in range(count + 1):
                factor = terms[person, row] if row < count else x[split, person]
                if factor != 0:
                    for draw in range(len(y)):
                        sums[split, row, fold, draw] += factor * y[draw]


def _tuned_ridge(
    counts: np.ndarray, x: np.ndarray, y: np.ndarray, xx: np.ndarray, yy: np.ndarray, xy: np.ndarray
) -> np.ndarray:
    """Test R² from (splits, folds, draws) sums of values whose training means are 0."""
    trained, tested = counts[:, :-1].sum(axis=1, keepdims=True), counts[:, -1:]
    inner = np.ones(counts.shape[1] - 1)
    all_xx, all_xy = inner @ xx[:, :-1], inner @ xy[:, :-1]
    variance, spread = all_xx / trained, yy[:, -1] - y[:, -1] ** 2 / tested
    varies = (variance >= CONSTANT) & (spread >= CONSTANT * tested)
    penalty, (errors, least) = np.empty_like(variance), np.zeros((2, x.shape[2]))
    _choose_penalty(counts, trained, x, y, xx, xy, all_xx, all_xy, errors, least, penalty)
    slope = all_xy / np.where(varies, all_xx + penalty * variance, np.nan)
    return 1 - (yy[:, -1] + slope * (slope * xx[:, -1] - 2 * xy[:, -1])) / spread


@jit
def _choose_penalty(
    counts: np.ndarray,
    trained: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    xx: np.ndarray,
    xy: np.ndarray,
    all_xx: np.ndarray,
    all_xy: np.ndarray,
    errors: np.ndarray,
    least: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Fill `chosen` with the first penalty that has the least error over the inner folds."""
    for s in range(len(counts)):
        for a in range(len(PENALTIES)):
            ridge = 1 + PENALTIES[a] / trained[s, 0]
            for f in range(counts.shape[1] - 1):
                per_held, per_fitted = 1 / counts[s, f], 1 / (trained[s, 0] - counts[s, f])
                shift = per_fitted * (2 + counts[s, f] * per_fitted)
                for d in range(len(errors)):
                    # Without this fold the means are not 0, which moves both sides' sums.
                    square, product = x[s, f, d] * x[s, f, d], x[s, f, d] * y[s, f, d]
                    fitted_xx = ridge * all_xx[s, d] - xx[s, f, d] - per_fitted * square
                    slope = (all_xy[s, d] - xy[s, f, d] - per_fitted * product) / fitted_xx
                    held_xx, held_xy = xx[s, f, d] + shift * square, xy[s, f, d] + shift * product
                    errors[d] += per_held * slope * (slope * held_xx - 2 * held_xy)
            for d in range(len(errors)):
                if a == 0 or errors[d] < least[d]:
                    least[d], chosen[s, d] = errors[d], PENALTIES[a]
                errors[d] = 0


def neighbours_r2(x: np.ndarray, y: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The test R² of k-nearest-neighbour regression, with k tuned on inner folds.

    Whole numbers, such as streamline counts, tie often, and rounding error breaks no tie. People
    with equal values keep their order, the lower of two equally near values is the nearer, and the
    smallest of equally good k is chosen.

    Parameters
    ----------
    x : array of shape (n_people, n_columns)
    y : array of shape (n_people, n_columns) or (n_people, n_columns, n_targets)
        Each column of `y` is predicted from the same column of `x`.
    folds : array of int, of shape (n_people,) or (n_people, n_columns)

    Returns
    -------
    array of shape (n_columns,) or (n_columns, n_targets)
    """
    (n, columns), test = x.shape, int(folds.max())
    x, targets = np.ascontiguousarray(x.T), np.ascontiguousarray(y.T).reshape(-1, columns, n)
    folds = np.ascontiguousarray(np.broadcast_to(folds.T, x.shape), np.uint8)
    errors = np.full((test + 1, len(targets), columns, len(NEIGHBOURS)), np.inf)
    room = np.zeros((2 + len(targets), n + MARGIN + 1)), np.zeros((3, n + MARGIN), np.uint32)
    room[0][0] = -np.inf
    _window_errors(x, _sorted_people(x), targets, folds, *room, errors)

    inner = errors[:-1].sum(axis=0)
    best = (inner <= inner.min(axis=2, keepdims=True) + TIE).argmax(axis=2, keepdims=True)
    spread = _variance(targets, folds == test)
    varies = np.minimum(spread, _variance(x, folds < test)) >= CONSTANT
    scores = 1 - np.take_along_axis(errors[-1], best, 2)[..., 0] / np.where(varies, spread, np.nan)
    return scores.T.reshape(y.shape[1:])


def _variance(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    weights = among / among.sum(axis=1, keepdims=True)
    return np.vecdot(values * values, weights) - np.vecdot(values, weights) ** 2


def _sorted_people(x: np.ndarray) -> np.ndarray:
    """The order of each row of (columns, people), in which those who tie keep theirs."""
    order, n = x.argsort(axis=1), x.shape[1]
    steps = np.diff(np.sort(x, axis=1), axis=1) > TIE
    tied = ~steps.all(axis=1)
    order[tied, 1:] += n * steps[tied].cumsum(axis=1)
    order[tied] = np.sort(order[tied], axis=1) % n
    return order.astype(np.uint32)


@jit
def _window_errors(
    x: np.ndarray,
    order: np.ndarray,
    y: np.ndarray,
    folds: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill in the mean squared errors. On a sorted line, the nearest neighbours are a window.

    Each window holds that of the last k, so a few steps of a binary search find its start.
    """
    known, limits, totals = values[0], values[1], values[2:]
    fitters, asked, starts = places[0], places[1], places[2]
    test, one, begin = len(errors) - 1, np.uintp(1), np.uintp(MARGIN)
    for column in range(len(x)):
        for fold in range(test + 1):
            # Sort people into fitted and held out without branches, which would be mispredicted:
            # each is written to both lists, and only the right list's counter moves on.
            end, first, held, last = begin, begin, np.uintp(0), -np.inf
            for i in range(x.shape[1]):
                person = order[column, i]
                value, home = x[column, person], folds[column, person]
                first, last = end if value > last + TIE else first, value
                known[end], fitters[end] = value, person
                limits[held], asked[held], starts[held] = 2 * value - TIE, person, first
                end += np.uintp((home != fold) & (home != test))
                held += np.uintp(home == fold)
            known[end] = np.inf
            for target in range(len(y)):
                total = 0.0
                for i in range(begin, end):
                    total += y[target, column, fitters[i]]
                    totals[target, i + one] = total
            for a in range(len(NEIGHBOURS)):
                size = np.uintp(NEIGHBOURS[a])
                if begin + size > end:
                    break
                for step in range(STEPS[a]):
                    power = np.uintp(STEPS[a] - 1 - step)
                    for i in range(held):
                        trial = starts[i] - (one << power)
                        is_nearer = known[trial] + known[min(trial + size, end)] >= limits[i]
                        starts[i] -= np.uintp(is_nearer) << power  # a product becomes a branch
                for target in range(len(y)):
                    error = 0.0
                    for i in range(held):
                        near = totals[target, starts[i] + size] - totals[target, starts[i]]
                        error += (size * y[target, column, asked[i]] - near) ** 2
                    errors[fold, target, column, a] = error / (held * size * size)
