"""Translation's scores on NKI, beside kernel ridge and its own form for large cohorts."""

from unittest.mock import patch

import numpy as np
from scipy.io import loadmat
from sklearn.kernel_ridge import KernelRidge

from benchmarks.cohorts import data_folder
from bidsconn import Context, to_edges
from bidsconn.stats import Design
from bidsconn_plugins.translation import reduction
from bidsconn_plugins.translation.regression import Fitted, Regression
from bidsconn_plugins.translation.scales import PEARSON, SC, Connectomes
from bidsconn_plugins.translation.scores import Scores

# A third of NKI played no part in the choice of the method.
SET_ASIDE = np.sort(np.random.default_rng(2027).permutation(171)[:57])


def kernel_ridge(inputs, outputs, train, test):
    """Departures from the training mean, with a person's mean squared departure as the penalty."""
    x, y = inputs - inputs[train].mean(axis=0), outputs[train] - outputs[train].mean(axis=0)
    return KernelRidge(alpha=(x[train] ** 2).sum() / len(train)).fit(x[train], y).predict(x[test])


def accuracy():
    """Print the scores of the model and of kernel ridge, in two divisions of NKI."""
    stacks, context = loadmat(data_folder() / "nki" / "connectomes.mat"), Context()
    sides = {
        name: Connectomes.of(to_edges(stacks[name.upper()].T.astype(float)), kind, context)
        for name, kind in (("sc", SC), ("fc", PEARSON))
    }
    design, rest = Design(171), np.setdiff1d(np.arange(171), SET_ASIDE)
    divisions = {"set aside": [(rest, SET_ASIDE)], "all": design.folds(5, context.rng("folds"))}
    for target, problem in Regression.both_ways(**sides).items():
        source, measured = sides["sc" if target == "fc" else "fc"].scores, sides[target].scores
        for title, splits in divisions.items():
            # Those who are never tested get NaN.
            tests = [test for _, test in splits]
            sets = [rest, *tests] if len(tests) == 1 else tests
            ours, theirs = (Scores.empty(sets, len(splits)) for _ in range(2))
            for fold, (train, test) in enumerate(splits):
                rng = context.rng("gain", fold)
                model = Fitted.of(problem, sides[target].moments, design, train, rng)
                departures = measured[test] - model.output_mean
                ours.add(test, model.departures(problem.inputs.values[test]), departures)
                theirs.add(test, kernel_ridge(source, measured, train, test), departures)
            for name, scores in (("bidsconn", ours), ("kernel ridge", theirs)):
                r = np.nanmean(scores.demeaned_r)
                print(f"{target}, {title}, {name}: rank {scores.rank:.3f}, demeaned r {r:.3f}")


if __name__ == "__main__":
    accuracy()
    print("In the form for large cohorts, with 64 principal components:")
    with patch.multiple(reduction, MOST_EXACT=0, PRINCIPAL_COMPONENTS=64):
        accuracy()
