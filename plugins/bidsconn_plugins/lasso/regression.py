"""Each region's series regressed on those of others, from Gram matrices alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from bidsconn import jit
from bidsconn_plugins.lasso.solver import paths, squared_error

PENALTIES = 50
SMALLEST = 1e-3  # penalty, as a share of the one that leaves no predictor
PATIENCE = 3
RATIO = SMALLEST ** (1 / (PENALTIES - 1))


class Grams(NamedTuple):
    """The Gram matrices, XᵀX / n_volumes, of standardised series.

    Attributes
    ----------
    whole : array of shape (n_regions, n_regions)
        Of all training data.
    fitting, validation : arrays of shape (n_folds, n_regions, n_regions)
        Of the data outside each fold, and of those inside it.
    """

    whole: np.ndarray
    fitting: np.ndarray
    validation: np.ndarray


class Lasso(NamedTuple):
    """The cross-validated lasso of some regions.

    Attributes
    ----------
    coefficients : array of shape (n_targets, n_regions)
        A row for each region predicted.
    penalties, errors : arrays of shape (n_targets,)
        The chosen penalty, and its cross-validated mean squared error.
    """

    coefficients: np.ndarray
    penalties: np.ndarray
    errors: np.ndarray


def cross_validated_lasso(
    grams: Grams, targets: np.ndarray, weights: np.ndarray, patience: int
) -> Lasso:
    """Regress regions on the others, each at the penalty with the least cross-validated error.

    This is the core of `variants.structural_lasso`, for predictors of your own choice.

    Parameters
    ----------
    grams : Grams
        From `samples.fold_grams`.
    targets : array of shape (n_targets,)
        The positions of the regions to predict.
    weights : array of shape (n_regions, n_regions)
        ``weights[target, k]`` divides the penalty on predictor k, and 0 excludes it.
    patience : int
        Penalties are tried from the largest down, until the error has been above its least this
        many times in a row.

    Returns
    -------
    Lasso
    """
    own, whole = np.asarray(weights[targets], float), grams.whole[None]
    allowed = own > 0
    costs = 1 / np.where(allowed, own, 1)
    penalties = _penalty_paths(grams.whole, targets, own)
    tuned = paths(
        grams.fitting, grams.validation, targets, allowed, penalties, costs=costs, patience=patience
    )
    chosen = penalties[np.arange(len(own)), tuned.best]
    # Refit on all training data, with warm starts from two larger penalties.
    warm = np.outer(chosen, [4, 2, 1])
    refit = paths(whole, whole, targets, allowed, warm, costs=costs, keep=True)
    return Lasso(refit.coefficients, chosen, tuned.errors / len(grams.fitting))


def r_squared(coefficients: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """Each region's R² on centred data, given their Gram matrix and a square of coefficients."""
    n, variances = len(gram), gram.diagonal()
    errors = np.empty(n)
    _squared_errors(coefficients, gram, np.empty(n, np.uintp), np.empty(n), np.zeros(n), errors)
    return 1 - errors / np.where(variances > 0, variances, np.nan)


def sparse_penalties(
    gram: np.ndarray, targets: np.ndarray, floors: np.ndarray, most: int
) -> np.ndarray:
    """Per target, the last penalty before the plain lasso passes `floors` or `most` predictors."""
    allowed, grams = np.ones((len(targets), len(gram)), bool), gram[None]
    found, going = floors.copy(), np.arange(len(targets))
    for penalties in _penalty_paths(gram, targets, allowed).T:
        going = going[penalties[going] >= floors[going]]
        fit = paths(grams, grams, targets[going], allowed[going], penalties[going, None], keep=True)
        going = going[np.count_nonzero(fit.coefficients, axis=1) <= most]
        found[going] = penalties[going]
    return found


def support_r_squared(
    train: np.ndarray,
    test: np.ndarray,
    targets: np.ndarray,
    penalties: np.ndarray,
    supports: np.ndarray,
) -> np.ndarray:
    """Test R² at fixed penalties, for each of (targets, supports, regions) masks."""
    each, allowed = supports.shape[1], supports.reshape(-1, len(train))
    fit = paths(
        train[None], test[None], targets.repeat(each), allowed, penalties.repeat(each)[:, None]
    )
    return 1 - fit.errors.reshape(-1, each) / test[targets, targets, None]


def _penalty_paths(gram: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each target's penalties in geometric steps, down from the least that leaves no predictor."""
    moments = np.abs(gram[targets]) * weights
    moments[np.arange(len(targets)), targets] = 0
    return np.outer(moments.max(axis=1), RATIO ** np.arange(PENALTIES))


@jit
def _squared_errors(
    coefficients: np.ndarray,
    gram: np.ndarray,
    predictors: np.ndarray,
    beta: np.ndarray,
    zeros: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fill `errors` with each region's. The three arrays before it are room to work in."""
    for target in range(len(gram)):
        size: Any = np.intp(0)
        for region in range(len(gram)):
            predictors[size], beta[size] = region, coefficients[target, region]
            size += coefficients[target, region] != 0 and region != target
        errors[target] = squared_error(gram, target, predictors, beta, size, zeros)
