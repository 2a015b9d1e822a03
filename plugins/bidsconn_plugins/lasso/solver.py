"""An exact lasso on a Gram matrix of standardised series, by the active-set method.

    minimise ½ βᵀGβ − gᵀβ + λ Σ cost |β|

Given which coefficients are non-zero and their signs, that is a linear system. Its Cholesky factor
L is updated as predictors come and go, so a path of penalties costs about one factorisation,
however correlated the predictors are.

A fit keeps its candidates in one `order`, with the `size` active ones first. Each active one has a
row of `matrix`: that of L up to the diagonal, and that of G at the inactive candidates. Loops count
in unsigned integers, which lets them vectorise.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bidsconn import jit

RIDGE = 1e-10  # keeps the factor defined when predictors are collinear
TOLERANCE = 1e-8  # on the optimality conditions
MOST_ROUNDS = 10_000
FORECAST = 0.87  # the ratio of one change in penalty to the one before, on the usual path
SCATTERED = 8  # a row is read this many times faster in order than here and there
Array = np.ndarray
unsigned = np.uintp

# The rows of a fit's `table`, which has a column per candidate. The first five move with it.
MOMENT = 0  # g
COST = 1  # with the coefficient's sign, while that is active
BETA = 2
GRADIENT = 3  # g − Gβ, while it is inactive
EARLIER = 4  # the gradient at the penalty before
SOLVED_MOMENT, SOLVED_COST = 5, 6  # L⁻¹ times those
WORK = 7


class Paths(NamedTuple):
    """Each problem's best step and its error summed over folds; and its last coefficients."""

    best: np.ndarray
    errors: np.ndarray
    coefficients: np.ndarray


def paths(
    fitting: np.ndarray,
    validation: np.ndarray,
    targets: np.ndarray,
    allowed: np.ndarray,
    penalties: np.ndarray,
    *,
    costs: np.ndarray | None = None,
    patience: int | None = None,
    keep: bool = False,
) -> Paths:
    """Solve many lassos, each along a path of penalties, and score them on other data.

    Parameters
    ----------
    fitting, validation : arrays of shape (n_folds, n_regions, n_regions)
        Gram matrices.
    targets : array of int, of shape (n_problems,)
        The region that each problem predicts.
    allowed : array of bool, of shape (n_problems, n_regions)
        Its candidate predictors. The target is never one.
    penalties : array of shape (n_problems, n_steps)
        Falling.
    costs : array of shape (n_problems, n_regions), optional
        Positive factors of the penalty. By default, 1.
    patience : int, optional
        A path ends once its error has been above the least this many times in a row.
    keep : bool
        Return the coefficients at the end of the first fold's path.

    Returns
    -------
    Paths
    """
    n_folds, n, _ = fitting.shape
    width = int(np.count_nonzero(allowed, axis=1).max(initial=0))
    errors, best = np.zeros(penalties.shape), np.zeros(len(targets), np.intp)
    coefficients = np.zeros((len(targets) * keep, n))
    verified = _follow(
        np.ascontiguousarray(fitting, float),
        np.ascontiguousarray(validation, float),
        np.ascontiguousarray(targets, np.intp),
        np.ascontiguousarray(allowed),
        np.empty((0, n)) if costs is None else np.ascontiguousarray(costs, float),
        np.ascontiguousarray(penalties, float),
        patience or penalties.shape[1],
        np.empty((n_folds, width, width)),
        np.empty((n_folds, WORK + 1, width)),
        np.empty((n_folds, width), unsigned),
        np.empty(n_folds, np.intp),
        np.zeros(n),
        errors,
        best,
        coefficients,
    )
    if not verified:
        raise ArithmeticError("the lasso did not converge")
    return Paths(best, errors[np.arange(len(best)), best], coefficients)


@jit
def _follow(
    fitting: Array, validation: Array, targets: Array, allowed: Array, costs: Array,
    penalties: Array, patience: int, matrices: Array, tables: Array, orders: Array, sizes: Array,
    zeros: Array, errors: Array, best: Array, coefficients: Array,
) -> bool:  # fmt: skip
    """Fill the last three arrays for `paths`, and say whether every optimum was verified."""
    n_folds, n_steps = len(fitting), penalties.shape[1]
    for problem in range(len(targets)):
        target = targets[problem]
        count: Any = np.intp(0)  # a literal 0 would compile each callee twice
        for region in range(len(zeros)):
            if allowed[problem, region] and region != target:
                orders[0, count] = region
                count += 1
        for fold in range(n_folds):
            for a in range(count):
                region = orders[fold, a] = orders[0, a]
                moment = tables[fold, MOMENT, a] = fitting[fold, target, region]
                tables[fold, GRADIENT, a] = tables[fold, EARLIER, a] = moment
                tables[fold, COST, a] = costs[problem, region] if len(costs) else 1
        done = worse = 0
        while done < n_steps and worse < patience:
            # A fold takes all the steps that are certain at once, while its matrices are in cache.
            stop = min(done + patience - worse, n_steps)
            for fold in range(n_folds):
                matrix, table, order = matrices[fold], tables[fold], orders[fold]
                gram, size = fitting[fold], sizes[fold] if done else 0
                for step in range(done, stop):
                    penalty = penalties[problem, step]
                    # The first round admits on a forecast, which often spares a second.
                    for a in range(unsigned(size), unsigned(count)):
                        now = table[GRADIENT, a]
                        table[GRADIENT, a] += FORECAST * (now - table[EARLIER, a])
                        table[EARLIER, a] = now
                    for rounds in range(MOST_ROUNDS):
                        grown = _admit(matrix, table, order, gram, size, count, penalty)
                        if rounds and grown == size:
                            break
                        _extend(matrix, table, size, grown)
                        size = _settle(matrix, table, order, gram, grown, count, penalty)
                        _update_gradient(matrix, table, size, count)
                    else:
                        return False
                    errors[problem, step] += squared_error(
                        validation[fold], target, order, table[BETA], size, zeros
                    )
                sizes[fold] = size
            for step in range(done, stop):
                least = errors[problem, best[problem]]
                worse = worse + 1 if errors[problem, step] > least else 0
                if errors[problem, step] < least:
                    best[problem] = step
            done = stop
        # Rounding builds up in L. So the duality gap at each path's end is taken from G itself.
        for fold in range(n_folds):
            gram, table, order, size = fitting[fold], tables[fold], orders[fold], sizes[fold]
            gap = (
                squared_error(gram, target, order, table[BETA], size, zeros) - gram[target, target]
            )
            for i in range(size):
                gap += table[BETA, i] * (table[MOMENT, i] + penalty * table[COST, i])
                if len(coefficients) and fold == 0:
                    coefficients[problem, order[i]] = table[BETA, i]
            if not abs(gap) <= TOLERANCE * count:
                return False
    return True


@jit
def squared_error(
    gram: Array, target: int, predictors: Array, beta: Array, size: int, zeros: Array
) -> float:
    """The mean squared error of the first `size` predictors, on the data of a Gram matrix.

    `zeros` is room for a coefficient per region, and is left as it was found.
    """
    for i in range(size):
        zeros[predictors[i]] = beta[i]
    total = gram[target, target]
    for i in range(size):
        a = predictors[i]
        inner = 0.5 * beta[i] * gram[a, a] - gram[target, a]
        if size * SCATTERED < len(gram):
            for j in range(i):
                inner += beta[j] * gram[a, predictors[j]]
        else:
            for b in range(a):
                inner += zeros[b] * gram[a, b]
        total += 2 * beta[i] * inner
    for i in range(size):
        zeros[predictors[i]] = 0
    return total


@jit
def _admit(
    matrix: Array, table: Array, order: Array, gram: Array, size: int, count: int, penalty: float
) -> int:
    """Activate the predictors that break the optimality conditions most. Returns the new size."""
    # Correlated predictors stand in for one another, so few of a large batch would stay.
    bar = mean = TOLERANCE
    while True:
        above, total = 0, 0.0
        for a in range(unsigned(size), unsigned(count)):
            excess = abs(table[GRADIENT, a]) - penalty * abs(table[COST, a])
            above += excess > mean
            total += excess if excess > mean else 0.0
        if above:
            bar = mean
        elif mean == TOLERANCE:
            return size
        if above <= 4 + size // 2:
            break
        mean = max(total / above, mean * (1 + 1e-9))
    grown = size
    for a in range(unsigned(size), unsigned(count)):
        if abs(table[GRADIENT, a]) - penalty * abs(table[COST, a]) > bar:
            order[a], order[grown] = order[grown], order[a]
            for row in range(SOLVED_MOMENT):
                table[row, a], table[row, grown] = table[row, grown], table[row, a]
            table[COST, grown] = np.copysign(table[COST, grown], table[GRADIENT, grown])
            table[BETA, grown], table[WORK, grown] = 0, a
            grown += 1
    # The inactive candidates that gave up their places take their columns of G along.
    for i in range(size):
        for new in range(unsigned(size), unsigned(grown)):
            matrix[i, unsigned(table[WORK, new])] = matrix[i, new]
    for new in range(unsigned(size), unsigned(grown)):
        region = order[new]
        for j in range(count):
            matrix[new, j] = gram[region, order[j]]
    return grown


@jit
def _extend(matrix: Array, table: Array, size: int, grown: int) -> None:
    """Turn the new rows from those of G into those of L, four at a time.

    The last row fills up a short group. What is written beyond a row's diagonal is never read.
    """
    last = unsigned(grown - 1)
    for first in range(size, grown, 4):
        a, b = unsigned(first), min(unsigned(first + 1), last)
        c, d = min(unsigned(first + 2), last), min(unsigned(first + 3), last)
        for i in range(d + unsigned(1)):
            w, x, y, z = matrix[a, i], matrix[b, i], matrix[c, i], matrix[d, i]
            for j in range(i):
                w -= matrix[a, j] * matrix[i, j]
                x -= matrix[b, j] * matrix[i, j]
                y -= matrix[c, j] * matrix[i, j]
                z -= matrix[d, j] * matrix[i, j]
            pivot = matrix[i, i]
            if i >= a:
                left = w if i == a else x if i == b else y if i == c else z
                pivot = np.sqrt(max(left + RIDGE, RIDGE))
            scale = 1 / pivot
            matrix[a, i], matrix[b, i] = w * scale, x * scale
            matrix[c, i], matrix[d, i] = y * scale, z * scale
            matrix[i, i] = pivot
    for i in range(size, grown):
        moment, cost = table[MOMENT, i], table[COST, i]
        for j in range(i):
            moment -= matrix[i, j] * table[SOLVED_MOMENT, j]
            cost -= matrix[i, j] * table[SOLVED_COST, j]
        table[SOLVED_MOMENT, i], table[SOLVED_COST, i] = moment / matrix[i, i], cost / matrix[i, i]


@jit
def _settle(
    matrix: Array, table: Array, order: Array, gram: Array, size: int, count: int, penalty: float
) -> int:
    """Minimise over the active predictors, dropping each whose coefficient would change sign."""
    while True:
        for i in range(size):
            table[WORK, i] = table[SOLVED_MOMENT, i] - penalty * table[SOLVED_COST, i]
        step, blocking = 1.0, -1
        for i in range(size - 1, -1, -1):
            goal = table[WORK, i] = table[WORK, i] / matrix[i, i]
            for j in range(i):
                table[WORK, j] -= goal * matrix[i, j]
            if goal * table[COST, i] < 0 and table[BETA, i] / (table[BETA, i] - goal) <= step:
                step, blocking = table[BETA, i] / (table[BETA, i] - goal), i
        for i in range(size - 1, -1, -1):
            goal, sign = table[WORK, i], table[COST, i]
            table[BETA, i] += step * (goal - table[BETA, i])
            if i == blocking or (table[BETA, i] * sign <= 0 and goal * sign < 0):
                size -= 1
                _drop(matrix, table, order, gram, i, size, count)
        if blocking < 0:
            return size


@jit
def _drop(
    matrix: Array, table: Array, order: Array, gram: Array, place: int, size: int, count: int
) -> None:
    """Move a predictor behind the `size` that stay, and make L triangular by Givens rotations."""
    for i in range(place, size):
        order[i], order[i + 1] = order[i + 1], order[i]
        for row in range(SOLVED_MOMENT):
            table[row, i], table[row, i + 1] = table[row, i + 1], table[row, i]
        for a in range(count):
            matrix[i, a] = matrix[i + 1, a]
    for i in range(unsigned(place), unsigned(size)):
        j = i + unsigned(1)
        length = np.sqrt(matrix[i, i] ** 2 + matrix[i, j] ** 2)
        cos, sin = matrix[i, i] / length, matrix[i, j] / length
        for row in range(i, unsigned(size)):
            x, y = matrix[row, i], matrix[row, j]
            matrix[row, i], matrix[row, j] = cos * x + sin * y, cos * y - sin * x
        for row in range(SOLVED_MOMENT, WORK):
            x, y = table[row, i], table[row, j]
            table[row, i], table[row, j] = cos * x + sin * y, cos * y - sin * x
    for i in range(size):
        matrix[i, size] = gram[order[size], order[i]]


@jit
def _update_gradient(matrix: Array, table: Array, size: int, count: int) -> None:
    """Recompute g − Gβ at the inactive candidates, four active predictors at a time."""
    for j in range(unsigned(size), unsigned(count)):
        table[GRADIENT, j] = table[MOMENT, j]
    for a in range(0, size, 4):
        b, c, d = min(a + 1, size - 1), min(a + 2, size - 1), min(a + 3, size - 1)
        w, x = table[BETA, a], table[BETA, b] * (b > a)
        y, z = table[BETA, c] * (c > b), table[BETA, d] * (d > c)
        for j in range(unsigned(size), unsigned(count)):
            table[GRADIENT, j] -= (
                w * matrix[a, j] + x * matrix[b, j] + y * matrix[c, j] + z * matrix[d, j]
            )
