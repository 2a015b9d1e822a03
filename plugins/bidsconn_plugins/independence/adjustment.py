"""Removes sites and covariates from people's features, so that the rows left may be permuted."""

from __future__ import annotations

import numpy as np

from bidsconn import Skip
from bidsconn.stats import Design
from bidsconn.stats.matching import influential, matched, sampled, with_squares_of

LEAST_DOF = 5
# The covariates' squares are removed too, if that leaves this many degrees of freedom per column.
DOF_PER_COLUMN = 4


class Adjustment:
    """Adjusts features through their inner products, before any nonlinear kernel is formed.

    Features are rotated into the subspace that the covariates leave (Huh-Jhun). Of those that are
    `influential` in the `guide`, the squares are removed too, and features are centred within
    strata of like values, inside which `design` permutes.
    """

    def __init__(self, design: Design, guide: np.ndarray) -> None:
        if design.dof < LEAST_DOF:
            cause = f"the sites and covariates leave {design.dof} degrees of freedom"
            raise Skip(f"{cause}, and it needs {LEAST_DOF}", "Adjust for fewer.")
        self._rotated: Design | None = None
        self.has_squares = self.has_strata = False
        if design.dof < design.n - len(design.site_names):
            which = influential(design, guide)
            guarded, curved = design.covariates[:, which], with_squares_of(design, which)
            self.has_strata = bool(guarded.size)
            columns = design.n - curved.dof - len(design.site_names)
            self.has_squares = design.dof > curved.dof >= max(LEAST_DOF, DOF_PER_COLUMN * columns)
            self._rotated = curved if self.has_squares else design
            rotation, rows = self._rotated.exchangeable()
            if rows.n - len(rows.site_names) < LEAST_DOF - 1:
                raise Skip("too few families are left after adjusting", "Adjust for less.")
            nearest = np.abs(rotation).argmax(axis=0)
            design = Design(rows.n, guarded[nearest], sites=rows.sites)
            design = matched(design, sampled(guide)[nearest])
        self.design = Design(design.n, sites=design.sites, families=design.families)

    def of_features(self, features: np.ndarray) -> np.ndarray:
        """The inner products of (people, features) once adjusted; all 0 if nothing is left."""
        centred = self._residualize(features - features[0])
        return centred @ centred.T * (np.linalg.norm(centred) > 1e-9 * np.linalg.norm(features))

    def of_products(self, gram: np.ndarray) -> np.ndarray:
        """The same from the features' inner products."""
        centred = self._residualize(self._residualize(gram).T)
        return centred * (np.linalg.norm(centred) > 1e-12 * np.linalg.norm(gram))

    def _residualize(self, values: np.ndarray) -> np.ndarray:
        return self.design.residualize(self._rotated.rotate(values) if self._rotated else values)
