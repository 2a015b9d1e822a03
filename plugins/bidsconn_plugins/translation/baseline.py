"""People's departures from what the mean, sites and covariates predict of their edges."""

from __future__ import annotations

import numpy as np
from scipy.linalg import pinv
from scipy.sparse import csr_array

from bidsconn.stats import Design


class Baseline:
    """What the mean, sites and covariates predict, as fitted on the people in `train`.

    Its errors enter a held-out person's departures on both sides. Those of ordinary least squares
    go with the training people's departures if relatives are alike, and the regression would then
    predict the one side's errors from the other's. So it is fitted by generalised least squares,
    with relatives as alike as they are in any `outputs`, of shape (n_people, n_columns).
    """

    def __init__(
        self, design: Design, train: np.ndarray, outputs: np.ndarray | None = None
    ) -> None:
        self.train = train
        families = design.families[train]
        sizes = np.bincount(families)[families]
        likeness = 0.0
        if outputs is not None and sizes.max() > 1:
            likeness = _likeness(design.take(train), outputs[train])
        shrinkage = 1 - np.sqrt((1 - likeness) / (1 - likeness + sizes * likeness))

        def whitened(columns: np.ndarray) -> np.ndarray:
            """With relatives' values uncorrelated."""
            if not likeness:
                return columns
            return columns - (shrinkage / sizes)[:, None] * _sums(columns, families)[families]

        mean = whitened(whitened(np.ones((len(train), 1)))).T
        mean /= mean.sum()
        centred = design.matrix - mean @ design.matrix[train]
        slopes = whitened(pinv(whitened(centred[train]), atol=1e-8, rtol=0).T).T
        # The fit has a rank of a few, which spares a product of people by people for every edge.
        self._loadings = np.c_[np.ones(design.n), centred[:, slopes.any(axis=1)]]
        self._basis = np.zeros((self._loadings.shape[1], design.n))
        self._basis[:, train] = np.vstack([mean, slopes[slopes.any(axis=1)]])

    def coefficients(self, values: np.ndarray) -> np.ndarray:
        """The fit to everyone's (n_people, n_columns) values. Its first row is the mean."""
        return self._basis.astype(values.dtype) @ values

    def fitted(self, coefficients: np.ndarray, people: np.ndarray) -> np.ndarray:
        """Some people's values, as these coefficients predict them."""
        return self._loadings[people].astype(coefficients.dtype).dot(coefficients)

    def departures(
        self, values: np.ndarray, people: np.ndarray, coefficients: np.ndarray | None = None
    ) -> np.ndarray:
        """Some people's values, less that. Give the `coefficients` if they are known."""
        own = values[people]
        own -= self.fitted(
            self.coefficients(values) if coefficients is None else coefficients, people
        )
        return own


def _likeness(design: Design, values: np.ndarray) -> float:
    """The correlation of relatives' residuals."""
    residuals, kin = design.residualize(values), (np.bincount(design.families) ** 2).sum()
    own, among_kin = (residuals**2).sum(), (_sums(residuals, design.families) ** 2).sum()
    # Centring makes all products sum to 0, so it lowers those of strangers too.
    strangers = -among_kin / (design.n**2 - kin) if kin < design.n**2 else 0
    shared, total = (among_kin - own) / (kin - design.n), own / design.n
    return float(np.clip((shared - strangers) / max(total - strangers, 1e-30), 0, 0.95))


def _sums(rows: np.ndarray, families: np.ndarray) -> np.ndarray:
    people = np.arange(len(rows))
    return csr_array((np.ones(len(rows)), (families, people))) @ rows
