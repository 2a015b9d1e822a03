"""Which regions may predict which, in each variant. A row belongs to the region predicted."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bidsconn import Context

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


def draw_lots(size: int, tested: np.ndarray, context: Context) -> np.ndarray:
    """The random numbers that choose a sample's random control, and break ties."""
    return context.rng("lasso", "supports", tested[0]).random((size, size))


def supports(
    structural: np.ndarray,
    weight: np.ndarray,
    distances: np.ndarray | None,
    deltas: Iterable[float],
    lots: np.ndarray,
) -> dict[str, np.ndarray]:
    """Boolean matrices by variant. The controls give each region as many as `structural` does."""
    others, degree = ~np.eye(len(structural), dtype=bool), structural.sum(axis=1, keepdims=True)
    masks = {"lasso": others, "structural": structural, "nonstructural": others & ~structural}
    masks |= {name: places < degree for name, places in queues(lots, distances).items()}
    strongest = _places(np.where(structural, -weight, 0), lots)
    return masks | {reduced_name(delta): strongest < delta * degree - 1e-9 for delta in deltas}


def queues(lots: np.ndarray, distances: np.ndarray | None) -> dict[str, np.ndarray]:
    """For each control of equal size, the place of every region in the order that it takes them."""
    keys = {"random": lots, "nearest": distances}
    return {name: _places(values, lots) for name, values in keys.items() if values is not None}


def _places(values: np.ndarray, lots: np.ndarray) -> np.ndarray:
    """Each entry's place in its row from the smallest, ties by lot, the diagonal last."""
    last = np.where(np.eye(len(values), dtype=bool), np.inf, values)
    return np.lexsort((lots, last)).argsort(axis=1)
