"""Covariates, sites and families: how to adjust for them, and to permute and split under them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bidsconn.base.errors import Skip
from bidsconn.base.wording import covariates_in_words
from bidsconn.stats.descriptive import coarse

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The positions of the training people, and of the test people.
TrainTest = tuple[np.ndarray, np.ndarray]
# Permutations are drawn so many values at a time, which stay in the processor's cache.
BATCH_VALUES = 2**17


class Design:
    """The nuisance variables of some people: covariates, sites and families.

    Parameters
    ----------
    n : int
        The number of people.
    covariates : array of shape (n,) or (n, n_covariates), optional
        With factors already coded as indicators, and no intercept.
    sites, families : arrays of shape (n,), optional
        A label per person. Without them there is one site, and a family per person.
    covariate_names : sequence of str
        For `describe`.

    Attributes
    ----------
    covariates : array of shape (n, n_covariates)
        It may have no columns.
    sites, families : arrays of int, of shape (n,)
        Codes from 0.
    site_names : array of shape (n_sites,)
        The label of each site's code.

    Examples
    --------
    >>> age = np.array([20.0, 30, 40, 25, 35, 45])
    >>> design = Design(6, age, sites=["a", "a", "a", "b", "b", "b"])
    >>> design.dof
    3
    >>> np.allclose(design.residualize(2 * age + 1), 0)
    True
    >>> design.permutations(99, np.random.default_rng(0)).shape
    (99, 6)
    """

    def __init__(
        self,
        n: int,
        covariates: ArrayLike | None = None,
        *,
        sites: ArrayLike | None = None,
        families: ArrayLike | None = None,
        covariate_names: Sequence[str] = (),
    ) -> None:
        self.n = n
        self.covariates = (
            np.empty((n, 0)) if covariates is None else np.c_[covariates].astype(float)
        )
        self.covariate_names = list(covariate_names)
        names = np.zeros(n, int) if sites is None else np.asarray(sites)
        self.site_names, self.sites = np.unique(names, return_inverse=True)
        names = np.arange(n) if families is None else np.asarray(families)
        self.families = np.unique(names, return_inverse=True)[1]

    def take(self, people: ArrayLike) -> Design:
        """The design of some people.

        Parameters
        ----------
        people : array of int or bool
            Their positions, or a mask of shape (n,).

        Returns
        -------
        Design
        """
        rows = np.arange(self.n)[np.asarray(people)]
        return Design(
            len(rows),
            self.covariates[rows],
            sites=self.site_names[self.sites[rows]],
            families=self.families[rows],
            covariate_names=self.covariate_names,
        )

    def with_squares(self) -> Design:
        """The design that also adjusts for the covariates' squares.

        People at either extreme of a covariate depart from the common pattern in both SC and FC,
        which a linear adjustment leaves to pass for dependence. An indicator's square adds nothing.
        """
        scores = self.matrix[:, len(self.site_names) :]
        squares = scores[:, np.ptp(scores**2, axis=0) > 1e-9] ** 2
        return Design(self.n, np.c_[scores, squares], sites=self.sites, families=self.families)

    def with_covariates(self, columns: ArrayLike) -> Design:
        """The design that also adjusts for further covariates.

        Parameters
        ----------
        columns : array of shape (n,) or (n, n_columns)

        Returns
        -------
        Design
            It has no `covariate_names`.
        """
        covariates = np.c_[self.covariates, columns]
        return Design(self.n, covariates, sites=self.sites, families=self.families)

    def with_named(self, covariates: Mapping[str, np.ndarray]) -> Design:
        """The design that also adjusts for named covariates, such as those of a `Feature`.

        Parameters
        ----------
        covariates : mapping of str to array of shape (n,)
            NaN is taken as 0, so leave those people out with `take`.

        Returns
        -------
        Design
        """
        if not covariates:
            return self
        design = self.with_covariates(np.nan_to_num(np.transpose(list(covariates.values()))))
        numbered = [f"covariate {number + 1}" for number in range(self.covariates.shape[1])]
        design.covariate_names = [*(self.covariate_names or numbered), *covariates]
        return design

    @property
    def has_families(self) -> bool:
        """Whether anyone has a relative here."""
        return bool(self.families.max() + 1 < self.n)

    @property
    def adjusted_for(self) -> str:
        """The covariates and site, listed for a sentence; "" if there are none."""
        return covariates_in_words(self.covariate_names + ["site"] * (len(self.site_names) > 1))

    def describe(self, *, permuted: bool = True) -> str:
        """Word the adjustment for a methods paragraph.

        Parameters
        ----------
        permuted : bool
            Whether the analysis permuted people, and so kept them within their sites.

        Returns
        -------
        str
            Whole sentences; "" if there is nothing to adjust for.
        """
        has_sites = len(self.site_names) > 1
        sentences = []
        if self.adjusted_for:
            sentences.append(f"Results were adjusted for {self.adjusted_for}.")
        if permuted and has_sites:
            sentences.append("Participants were permuted within sites.")
        if self.has_families:
            sentences.append("Families were kept whole in permutations and cross-validation folds.")
        return " ".join(sentences)

    # Adjusting

    @cached_property
    def matrix(self) -> np.ndarray:
        """The design matrix, of shape (n, n_sites + n_varying_covariates).

        It has an indicator per site, which together hold the intercept, and z-scored covariates.
        """
        centred = self.covariates - self.covariates.mean(axis=0)
        varying = centred[:, np.ptp(self.covariates, axis=0) > 0]
        return np.c_[np.eye(len(self.site_names))[self.sites], varying / varying.std(axis=0)]

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal columns that span `matrix`, of shape (n, rank)."""
        vectors, values, _ = np.linalg.svd(self.matrix, full_matrices=False)
        return vectors[:, values > 1e-9 * values[0]]

    @property
    def dof(self) -> int:
        """The residual degrees of freedom."""
        return self.n - self.basis.shape[1]

    def residualize(self, values: np.ndarray) -> np.ndarray:
        """Regress out the mean, sites and covariates.

        Residuals are not exchangeable: test them by Freedman-Lane, or use `exchangeable`.

        Parameters
        ----------
        values : array of shape (n, ...)

        Returns
        -------
        array of shape (n, ...)
        """
        flat = values.reshape(self.n, -1)
        fitted = self.basis @ (self.basis.T @ flat)
        return np.subtract(flat, fitted, out=fitted).reshape(values.shape)

    def adjust(self, values: np.ndarray, train: ArrayLike) -> np.ndarray:
        """Regress out the mean, sites and covariates as fitted on training people alone.

        Parameters
        ----------
        values : array of shape (n, ...)
        train : array of int or bool
            A site that is absent from these people is treated as an average one.

        Returns
        -------
        array of shape (n, ...)
            Everyone's residuals.
        """
        rows = np.asarray(train)
        flat = values.reshape(self.n, -1)
        flat = flat - flat[rows].mean(axis=0)
        terms, regress = self.training_fit(rows)
        return (flat - terms[:, 1:] @ (regress[1:, rows] @ flat[rows])).reshape(values.shape)

    def training_fit(self, train: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The least-squares fit that `adjust` removes, as ``terms @ (regress @ values)``.

        Parameters
        ----------
        train : array of int or bool

        Returns
        -------
        terms : array of shape (n, n_terms)
            The intercept, and then the columns of `matrix`, centred on the training people.
        regress : array of shape (n_terms, n)
            It is 0 for everyone else.
        """
        rows = np.asarray(train)
        centred = self.matrix - self.matrix[rows].mean(axis=0)
        regress = np.zeros((1 + centred.shape[1], self.n))
        regress[0, rows] = 1 / len(centred[rows])
        regress[1:, rows] = np.linalg.pinv(centred[rows], rcond=1e-9)
        return np.column_stack([np.ones(self.n), centred]), regress

    def exchangeable(self) -> tuple[np.ndarray, Design]:
        """A transform whose rows are adjusted and exchangeable, so that they may be permuted.

        With sites alone, it centres each site. With covariates it is a Huh-Jhun basis of the
        residual subspace: Theil's BLUS basis, whose rows stay closest to the people whom they stand
        for, so that sites still apply.

        Returns
        -------
        rotation : array of shape (n, n_rows)
            The adjusted rows are ``rotation.T @ values``. It grows with the square of the people,
            which `rotate` and `rotated` do not.
        blocks : Design
            The exchangeability blocks of those rows. Use its `permutations`.

        References
        ----------
        Winkler et al. (2014). Permutation inference for the general linear model. NeuroImage 92,
        381-397.
        """
        return self.rotate(np.eye(self.n)).T, self.rotated

    @property
    def rotated(self) -> Design:
        """The exchangeability blocks of the rows that `rotate` gives."""
        return self._rotation[1]

    def rotate(self, values: np.ndarray) -> np.ndarray:
        """Apply the transform of `exchangeable`, in time that is linear in the number of people.

        Parameters
        ----------
        values : array of shape (n, n_columns)

        Returns
        -------
        array of shape (n_rows, n_columns)
        """
        return self._rotation[0](values)

    @cached_property
    def _rotation(self) -> tuple[Callable[[np.ndarray], np.ndarray], Design]:
        if self.basis.shape[1] == len(self.site_names):
            return self.residualize, Design(self.n, sites=self.sites, families=self.families)
        if self.has_families:
            parts, design = self._family_parts()
            return lambda values: design.rotate(parts @ values), design.rotated
        kept = np.delete(np.arange(self.n), _pivots(self.basis))
        vectors, cosines, _ = np.linalg.svd(self.basis[kept], full_matrices=False)
        stretched = vectors * (1 / np.sqrt(1 - cosines**2) - 1)

        def rotate(values: np.ndarray) -> np.ndarray:
            rows = self.residualize(values)[kept]
            return rows + stretched @ (vectors.T @ rows)

        return rotate, Design(len(kept), sites=self.sites[kept])

    def _family_parts(self) -> tuple[csr_array, Design]:
        """A rotation into each family's mean and the contrasts within it, and those rows' design.

        Rotating relatives away from covariates would smear their likeness over everyone. These
        rows are uncorrelated instead. Contrasts, and the means of each size of family, differ in
        variance, so each kind is adjusted and permuted on its own.
        """
        from scipy.linalg import helmert
        from scipy.sparse import csr_array

        parts, kinds = csr_array((self.n, self.n)), np.zeros(self.n, int)
        for members in self._by_size:
            count, size = members.shape
            cells = np.repeat(members, size, axis=1).ravel(), np.tile(members, size).ravel()
            weights = np.tile(helmert(size, full=True).ravel(), count)
            parts += csr_array((weights, cells), shape=parts.shape)
            kinds[members[:, 0]] = size
        columns = (parts @ self.matrix).round(12)
        covariates = np.hstack([columns * (kinds == kind)[:, None] for kind in np.unique(kinds)])
        sites = kinds * len(self.site_names) + self.sites
        return parts, Design(self.n, covariates, sites=sites)

    # Permuting

    def permutations(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw permutations within exchangeability blocks.

        People move within sites, and families move whole, among those of one size. Relatives also
        trade places with each other. Otherwise a difference within families, as between patients
        and their siblings, would survive every draw and could never be found.

        Parameters
        ----------
        count : int
        rng : numpy.random.Generator

        Returns
        -------
        array of int, of shape (count, n)
            Each row is an order of the people, as in ``values[order]``.
        """
        orders = np.empty((count, self.n), np.intp)
        for block in self._blocks:
            people, step = block.ravel(), max(1, BATCH_VALUES // block.size)
            batches = [orders[start : start + step] for start in range(0, count, step)]
            for batch in batches:
                shuffled = np.tile(np.arange(len(block)), (len(batch), 1))
                rng.permuted(shuffled, axis=1, out=shuffled)
                batch[:, people] = block.take(shuffled, axis=0).reshape(len(batch), -1)
            for batch in batches if block.shape[1] > 1 else ():
                keys = self.sites[block[0]] + rng.random((len(batch), *block.shape))
                moved = np.take_along_axis(batch[:, block], keys.argsort(axis=2), axis=2)
                batch[:, people] = moved.reshape(len(batch), -1)
        return orders

    @cached_property
    def _lined_up(self) -> tuple[np.ndarray, np.ndarray]:
        """The people by family and then by site, and where each family starts among them."""
        order = np.lexsort((self.sites, self.families))
        return order, np.flatnonzero(np.diff(self.families[order], prepend=-1))

    @cached_property
    def _by_size(self) -> list[np.ndarray]:
        """An array of (families, members) for each size of family."""
        (order, starts), sizes = self._lined_up, np.bincount(self.families)
        return [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        """Arrays of (families, members) whose rows may trade places."""
        blocks = []
        for members in self._by_size:
            members = members[np.lexsort(self.sites[members].T)]
            differs = np.diff(self.sites[members], axis=0).any(axis=1)
            blocks += np.split(members, 1 + np.flatnonzero(differs))
        return sorted(blocks, key=lambda block: self.families[block[0, 0]])

    # Splitting

    def folds(
        self, k: int, rng: np.random.Generator, labels: ArrayLike | None = None
    ) -> list[TrainTest]:
        """Draw stratified, grouped k-fold splits: families stay whole, and sites are spread evenly.

        Parameters
        ----------
        k : int
        rng : numpy.random.Generator
        labels : array of shape (n,), optional
            Classes to spread evenly too.

        Returns
        -------
        list of k (train, test) pairs of arrays of int

        Raises
        ------
        Skip
            If there are fewer than k families.
        """
        ranks = self._ranks(rng, labels, k)
        return [_split(ranks % k == fold) for fold in range(k)]

    def split(
        self, test_share: float, rng: np.random.Generator, labels: ArrayLike | None = None
    ) -> TrainTest:
        """Draw one split into training and test people, on the same terms as `folds`.

        Parameters
        ----------
        test_share : float
            The share of families to hold out.
        rng, labels
            As for `folds`.

        Returns
        -------
        train, test : arrays of int
        """
        ranks = self._ranks(rng, labels, 2)
        total = int(self.families.max()) + 1
        held = int(np.clip(round(test_share * total), 1, total - 1))
        chosen = ((np.arange(held) + rng.random()) * total / held).astype(int)
        return _split(np.isin(ranks, chosen))

    def _ranks(self, rng: np.random.Generator, labels: ArrayLike | None, least: int) -> np.ndarray:
        """Line families up by label and site, at random within those; give each person's place."""
        people, starts = self._lined_up
        first = people[starts]
        if len(first) < least:
            unit = "families" if self.has_families else "people"
            raise Skip(f"{len(first)} {unit} cannot be split into {least} parts")
        strata = np.zeros(self.n) if labels is None else np.asarray(labels)
        order = np.lexsort((rng.random(len(first)), self.sites[first], strata[first]))
        return np.argsort(order)[self.families]


def _pivots(basis: np.ndarray) -> list[int]:
    """The rows that determine a fit best, as a pivoted QR decomposition chooses them.

    Indicators make rows tie, and LAPACK would leave the choice among those to rounding error.
    """
    rest, pivots = basis.copy(), []
    for _ in range(basis.shape[1]):
        squares = (rest**2).sum(axis=1)
        pivot = int(coarse(squares).argmax())
        rest -= np.outer(rest @ rest[pivot], rest[pivot] / squares[pivot])
        pivots.append(pivot)
    return pivots


def _split(held_out: np.ndarray) -> TrainTest:
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)
