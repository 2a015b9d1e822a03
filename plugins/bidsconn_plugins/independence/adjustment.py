"""Removes sites and covariates from people's features, so that the rows left may be permuted."""

from __future__ import annotations

import numpy as np

from bidsconn import Skip
from bidsconn.stats import Design
from bidsconn.stats.matching import matched, sampled

LEAST_DOF = 5
PEOPLE_PER_COLUMN = 4


class Adjustment:
    """Adjusts features through their inner products, before any nonlinear kernel is formed.

    Features are rotated into the subspace that the covariates and their squares leave (Huh-Jhun),
    and then centred within strata of like covariates, inside which `design` permutes. `guide` is
    that of `matched`.
    """

    def __init__(self, design: Design, guide: np.ndarray) -> None:
        if design.dof < LEAST_DOF:
            cause = f"the sites and covariates leave {design.dof} degrees of freedom"
            raise Skip(f"{cause}, and it needs {LEAST_DOF}", "Adjust for fewer.")
        self._rotation = None
        if design.dof < design.n - len(design.site_names):
            self._rotation, rows = _with_squares(design).exchangeable()
            if rows.n - len(rows.site_names) < LEAST_DOF - 1:
                raise Skip("too few families are left after adjusting", "Adjust for less.")
            nearest = np.abs(self._rotation).argmax(axis=0)
            design = Design(rows.n, design.covariates[nearest], sites=rows.sites)
            design = matched(design, sampled(guide)[nearest])
        self.design = Design(design.n, sites=design.sites, families=design.families)

    def of_features(self, features: np.ndarray) -> np.ndarray:
        """The inner products of (people, features) once adjusted; all 0 if nothing is left."""
        shifted = features - features[0]
        rotated = shifted if self._rotation is None else self._rotation.T @ shifted
        centred = self.design.residualize(rotated)
        return centred @ centred.T * (np.linalg.norm(centred) > 1e-9 * np.linalg.norm(features))

    def of_products(self, gram: np.ndarray) -> np.ndarray:
        """The same from the features' inner products."""
        rotated = gram if self._rotation is None else self._rotation.T @ gram @ self._rotation
        centred = self.design.residualize(self.design.residualize(rotated).T)
        return centred * (np.linalg.norm(centred) > 1e-12 * np.linalg.norm(gram))


def _with_squares(design: Design) -> Design:
    """Add the squared covariates, if there are people enough."""
    scores = design.matrix[:, len(design.site_names) :]
    curved = Design(
        design.n, np.c_[scores, scores**2], sites=design.sites, families=design.families
    )
    columns = design.n - curved.dof - len(design.site_names)
    return curved if curved.dof >= max(LEAST_DOF, PEOPLE_PER_COLUMN * columns) else design
