"""Which regions may predict which, in each variant. A row belongs to the region predicted."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

# Each variant, and the predictors that it uses.
VARIANTS = {
    "lasso": "all other regions",
    "structural": "structural neighbours",
    "nonstructural": "non-structural regions",
    "random": "as many random regions",
    "nearest": "as many of its nearest regions",
    "reduced": "the strongest structural neighbours",
    "adaptive": "all other regions, weighted by edge frequency",
}
CONTROLS = ("nonstructural", "random", "nearest")


def reduced_name(delta: float) -> str:
    """The name of the reduced lasso that keeps the share `delta`."""
    return f"reduced_{delta:g}"


def supports(
    structural: np.ndarray,
    weight: np.ndarray,
    distances: np.ndarray | None,
    deltas: Iterable[float],
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Boolean matrices by variant. The controls give each region as many as `structural` does."""
    others, degree = ~np.eye(len(structural), dtype=bool), structural.sum(axis=1, keepdims=True)
    lots = rng.random(structural.shape)

    def ranks(values: np.ndarray) -> np.ndarray:
        """Each entry's place in its row from the smallest, ties by lot, the diagonal last."""
        return np.lexsort((lots, np.where(others, values, np.inf))).argsort(axis=1)

    masks = {"lasso": others, "structural": structural, "nonstructural": others & ~structural}
    masks["random"] = ranks(lots) < degree
    if distances is not None:
        masks["nearest"] = ranks(distances) < degree
    strongest = ranks(np.where(structural, -weight, 0))
    return masks | {reduced_name(delta): strongest < delta * degree - 1e-9 for delta in deltas}
