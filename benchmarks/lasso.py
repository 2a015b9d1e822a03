"""The cross-validated lasso at the paper's size, against its peers.

`rows` has the fastest peer, on the input where bidsconn's lead is least. Run as a script, this
times every peer on both inputs.
"""

import numpy as np
from sklearn.linear_model import LassoCV, lars_path_gram, lasso_path

from benchmarks.timing import Row, show, timed
from bidsconn import Simulation
from bidsconn_plugins.lasso.regression import PATIENCE, PENALTIES, RATIO, cross_validated_lasso
from bidsconn_plugins.lasso.samples import fold_grams

PEOPLE, REGIONS, VOLUMES, FOLDS = 40, 625, 210, 5
TOLERANCE = 1e-4  # scikit-learn's default, which the other iterative peers are given too


def grams_of(correlations):
    sums = np.array([sum(correlations[fold::FOLDS]) for fold in range(FOLDS)])
    return fold_grams(sums, np.full(FOLDS, len(correlations) // FOLDS))


def inputs():
    """Regions as simulated, and mixed so that they correlate as real ones do."""
    simulation = Simulation(PEOPLE, REGIONS, VOLUMES)
    series = [simulation.series(person).T for person in range(PEOPLE)]
    yield "weakly correlated", grams_of([np.corrcoef(x) for x in series])
    shared = np.exp(-simulation.atlas.distances / 25) + 0.3 + np.eye(REGIONS) / 5
    mixing = np.linalg.cholesky(shared)
    yield "strongly correlated", grams_of([np.corrcoef(mixing @ x) for x in series])


def root(gram):
    """The fewest volumes that have this Gram matrix, for peers that want series."""
    return np.linalg.cholesky(gram).T * np.sqrt(len(gram))


# Each gives a path's (predictors, penalties) coefficients, with warm starts.
def with_lasso_path(x, y, gram, moments, penalties):
    settings = {"check_input": False, "copy_X": False, "do_screening": False, "max_iter": 10**5}
    return lasso_path(x, y, alphas=penalties, precompute=gram, Xy=moments, **settings)[1]


def with_lars(x, y, gram, moments, penalties):
    settings = {"method": "lasso", "alpha_min": penalties[-1], "max_iter": 10**5}
    knots, _, path = lars_path_gram(moments, gram, n_samples=len(y), **settings)
    return np.array([np.interp(-penalties, -knots, row) for row in path])


def with_celer(x, y, gram, moments, penalties):
    from celer import celer_path

    return celer_path(x, y, "lasso", alphas=penalties, tol=TOLERANCE, prune=1, max_iter=100)[1]


def with_skglm(x, y, gram, moments, penalties):
    from skglm import datafits, solvers
    from skglm import penalties as terms

    solver = solvers.AndersonCD(tol=TOLERANCE, fit_intercept=False)
    return solver.path(x, y, datafits.Quadratic(), terms.L1(1.0), penalties)[1]


def with_skglm_gram(x, y, gram, moments, penalties):
    from skglm import penalties as terms
    from skglm import solvers

    solver = solvers.GramCD(10**5, use_acc=True, greedy_cd=False, tol=TOLERANCE)
    path = [np.zeros(len(gram))]
    for penalty in penalties:
        path.append(solver.solve(x, y, None, terms.L1(penalty), path[-1].copy())[0])
    return np.transpose(path[1:])


def penalties_of(grams, target):
    return np.abs(np.delete(grams.whole[target], target)).max() * RATIO ** np.arange(PENALTIES)


def cross_validated(peer, grams, targets):
    """A peer's time and least errors. It is not charged for its inputs, or for scoring its fits."""
    whole, *fitting = ((root(gram), len(gram) * gram) for gram in (grams.whole, *grams.fitting))
    seconds, least = [], []

    def path(series, gram, target, penalties):
        rest = np.delete(np.arange(len(gram)), target)
        x, y = np.asfortranarray(series[:, rest]), series[:, target].copy()
        given = x, y, gram[np.ix_(rest, rest)], gram[target, rest], penalties
        coefficients, took = timed(lambda: peer(*given))
        seconds.append(took)
        return np.insert(-coefficients, target, 1, axis=0)

    for target in targets:
        penalties = penalties_of(grams, target)
        contrasts = np.array([path(*fold, target, penalties) for fold in fitting])
        errors = (contrasts * (grams.validation @ contrasts)).sum(axis=1).mean(axis=0)
        path(*whole, target, penalties[[errors.argmin()]])
        least.append(errors.min())
    return sum(seconds), least


def lasso_cv(grams, targets):
    """The same for LassoCV, which forms each fold's Gram matrix itself."""
    x = np.vstack([root(gram) for gram in grams.validation])
    seconds, least = 0, []
    for target in targets:
        settings = {"cv": FOLDS, "precompute": True, "fit_intercept": False, "max_iter": 10**5}
        model = LassoCV(alphas=penalties_of(grams, target), **settings)
        given = np.delete(x, target, 1), x[:, target]
        seconds += timed(lambda model=model, given=given: model.fit(*given))[1]
        least.append(model.mse_path_.mean(axis=1).min())
    return seconds, least


def compare(name, grams, targets, peer, peer_seconds, least):
    weights = np.ones_like(grams.whole)
    work = f"Cross-validated lasso, {len(targets)} of {len(weights)} {name} regions"
    for how, patience, note in (
        ("equal work", PENALTIES, "Both: 5 folds, all 50 penalties, shared Gram matrices"),
        ("ending paths early", PATIENCE, "Less work: the peer runs all 50 penalties"),
    ):
        fit, seconds = timed(
            lambda p=patience: cross_validated_lasso(grams, targets, weights, p), 2
        )
        gap = np.abs(fit.errors - least).max()
        assert gap < 1e-3 or patience < PENALTIES, f"{peer} differs by {gap}"
        note += f". Peer's default tolerance; least errors agree to {gap:.0e}"
        yield Row(f"{work}, {how}", seconds, peer, peer_seconds, note=note)


def rows():
    (name, grams), targets = next(inputs()), np.arange(0, REGIONS, 13)
    peer = cross_validated(with_lasso_path, grams, targets)
    yield from compare(name, grams, targets, "scikit-learn's lasso_path", *peer)


def every_peer(name, grams, targets):
    yield from compare(name, grams, targets, "LassoCV", *lasso_cv(grams, targets))
    compiling = grams_of([np.eye(4) + 1] * FOLDS)
    for peer in (with_lasso_path, with_lars, with_celer, with_skglm, with_skglm_gram):
        cross_validated(peer, compiling, [0])
        found = cross_validated(peer, grams, targets)
        yield from compare(name, grams, targets, peer.__name__.removeprefix("with_"), *found)


if __name__ == "__main__":
    show(row for given in inputs() for row in every_peer(*given, np.array([100, 400])))
