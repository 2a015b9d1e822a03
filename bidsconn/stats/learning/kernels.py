"""Linear kernels: everyone's, and that of the features as a training fold has adjusted them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bidsconn.stats.blocks import allocate, blocks
from bidsconn.stats.design import Design

LARGE_COHORT = 2000  # from so many people on, no kernel is decomposed
TILE = 4096  # people, and features


def is_large(n_people: int) -> bool:
    """Whether a cohort's models are fitted by `krylov_ridge`."""
    return n_people >= LARGE_COHORT


def linear_kernel(features: np.ndarray) -> np.ndarray:
    """Inner products of people's centred features, taken in tiles so that none is copied whole.

    Parameters
    ----------
    features : array of shape (n_people, n_features)

    Returns
    -------
    array of shape (n_people, n_people)
        In single precision.
    """
    centre, kernel = features.mean(axis=0), allocate((len(features),) * 2, np.float32)
    people, columns = (
        [slice(start, start + TILE) for start in range(0, size, TILE)] for size in features.shape
    )

    def centred(rows: slice, some: slice) -> np.ndarray:
        tile = features[rows, some]
        return np.subtract(tile, centre[some], out=np.empty(tile.shape, np.float32))

    for place, rows in enumerate(people):
        for some in columns:
            tile = centred(rows, some)
            kernel[rows, rows] += tile @ tile.T
            for earlier in people[:place]:
                kernel[rows, earlier] += tile @ centred(earlier, some).T
        kernel[: rows.start, rows] = kernel[rows, : rows.start].T
    return kernel


def kernel_if_cheaper(features: np.ndarray) -> np.ndarray | None:
    """The kernel, unless the features are the quicker to multiply by: that is linear in people."""
    n_people, n_features = features.shape
    return None if is_large(n_people) and n_people > 1.5 * n_features else linear_kernel(features)


@dataclass
class FoldKernel:
    """A kernel against the training people: a `matrix`, plus F Fᵀ for each of the `factors` F.

    The rows of all are the training people, and then the test people. `scale` is what it was
    divided by, for a mean diagonal of 1.
    """

    n_train: int
    matrix: np.ndarray | None
    factors: list[np.ndarray]
    scale: float

    @classmethod
    def adjusted(
        cls,
        values: np.ndarray,
        kernel: np.ndarray | None,
        design: Design,
        split: tuple[np.ndarray, np.ndarray],
    ) -> FoldKernel:
        """That of some features less the design's part, as the training people have that.

        Adjusting is linear in the people, so it is applied to their `kernel`, if any, on each side.
        """
        train, order = split[0], np.concatenate(split)
        terms, regress = design.training_fit(train)
        source = values if kernel is None else kernel
        slopes = regress.astype(source.dtype) @ source
        left, right = terms, slopes
        if kernel is not None:
            inner = slopes[:, train] - slopes @ regress.T @ terms[train].T
            left, right = np.c_[terms, slopes.T], np.r_[inner, terms[train].T]
        left, right = left[order].astype(source.dtype), right.astype(source.dtype)

        found = allocate((len(order), right.shape[1]), np.float32)
        for rows in blocks(len(found), found.shape[1], least=32):
            block = source[order[rows]]
            found[rows] = (block if kernel is None else block.take(train, 1)) - left[rows] @ right
        own = found[: len(train)]
        if kernel is None:
            scale = float(np.vecdot(own, own).mean())
            rounding = 1e-10 * np.vecdot(values, values)[train].mean()
        else:
            scale, rounding = float(own.diagonal().mean()), 1e-5 * kernel.diagonal()[train].mean()
        if scale <= rounding:
            scale = np.inf  # nothing but rounding is left
        found *= scale ** (-0.5 if kernel is None else -1)
        matrix, factors = (None, [found]) if kernel is None else (found, [])
        return cls(len(train), matrix, factors, scale)

    def blend(self, other: FoldKernel, share: float) -> None:
        """Become a weighted mean, in which the other has this share. Both are overwritten."""
        for one, weight in ((self, 1 - share), (other, share)):
            for factor in one.factors:
                factor *= weight**0.5
            if one.matrix is not None:
                one.matrix *= weight
        if self.matrix is None:
            self.matrix = other.matrix
        elif other.matrix is not None:
            self.matrix += other.matrix
        self.factors += other.factors

    @property
    def trace(self) -> float:
        """The sum of the training people's diagonal."""
        rows = [factor[: self.n_train] for factor in self.factors]
        parts = [np.vecdot(own, own) for own in rows]
        if self.matrix is not None:
            parts.append(self.matrix.diagonal())
        return float(np.sum(parts, dtype=float))

    def training(self, duals: np.ndarray) -> np.ndarray:
        """The training people's rows times (n_train, n_columns) weights."""
        return self._product(slice(self.n_train), duals)

    def test(self, duals: np.ndarray) -> np.ndarray:
        """The test people's rows times such weights: their scores."""
        return self._product(slice(self.n_train, None), duals)

    def _product(self, rows: slice, duals: np.ndarray) -> np.ndarray:
        parts = [factor[rows] @ (factor[: self.n_train].T @ duals) for factor in self.factors]
        if self.matrix is not None:
            parts.append(self.matrix[rows] @ duals)
        return sum(parts[1:], parts[0])
