"""From names to a cohort's feature sets, on its own regions or on those of a stored model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import isqrt
from typing import Any, TypeAlias

import numpy as np

from bidsconn.base.context import Context
from bidsconn.base.edges import edge_positions, to_edges
from bidsconn.base.errors import Skip, UsageError
from bidsconn.base.wording import covariates_in_words, listed
from bidsconn.stats.blocks import allocate, map_rows
from bidsconn.stats.descriptive import FLAT
from bidsconn.stats.design import Design
from bidsconn.stats.learning.features import (
    FeatureSet,
    Reference,
    amplitudes,
    frequency_energies,
    graph_frequencies,
    logarithms,
    scaled,
    scaling,
    tangent,
)
from bidsconn.stats.references import TANGENT

# These two belong to a layer above this one.
Cohort: TypeAlias = Any
Matrices: TypeAlias = Any
Title: TypeAlias = Callable[[str | None], str]

PEARSON = "pearsoncorrelation"
# The feature sets that are no measure, with the one that each reads of a person.
READS = {
    "tangent": PEARSON,
    "logcorr": PEARSON,
    "logcov": "covariance",
    "amplitude": "covariance",
    "frequency": PEARSON,
}
# Log variances that differ by less come from series that were standardised, and then rounded.
LEAST_AMPLITUDE_SPREAD = 1e-2
FEWEST_DOF = 5
# From so many people times regions cubed, about a second's work, folds share tangent spaces.
COSTLY_TANGENT = 2e9


@dataclass(frozen=True)
class Recipe:
    """How feature sets are made from their names.

    A name is ``tangent``, ``logcorr``, ``logcov``, ``amplitude``, ``edges``, ``frequency``, a
    measure, or ``ANALYSIS.FEATURE``.

    Attributes
    ----------
    measure : str
        The network of ``edges`` and ``frequency``.
    shrinkage : float
        The weight of the identity in the matrices of ``tangent``, ``logcorr`` and ``logcov``.
    """

    measure: str = "fc"
    shrinkage: float = 0.5

    def reads(self, name: str) -> str:
        """The measure of a person that a feature set is made from.

        Parameters
        ----------
        name : str

        Returns
        -------
        str
        """
        return self.measure if name == "edges" else READS.get(name, name)

    def needs(self, cohort: Cohort, names: Iterable[str], option: str) -> set[str]:
        """Which of ``fc`` and ``sc`` a person must have.

        Parameters
        ----------
        cohort : Cohort
        names : iterable of str
        option : str
            The ``analysis.option`` that gave the names, for errors.

        Returns
        -------
        set of str
            Another analysis's feature adds none: people who lack it are found later.
        """
        analysis, given = option.partition(".")[0], list(names)
        if not given or any(name.startswith(f"{analysis}.") for name in given):
            raise UsageError(f"{option} needs feature sets, and not its own", "Try tangent.")
        measures = [self.reads(name) for name in given if "." not in name]
        if "frequency" in given:
            measures.append(self.measure)
        try:
            modalities = {cohort.modality(measure) for measure in measures}
        except UsageError as error:
            remedy = f"{error.remedy} Besides measures, there are {', '.join(READS)}, edges."
            raise UsageError(f"{option}: {error.cause}", remedy) from None
        return {"fc" if modality == "fmri" else "sc" for modality in modalities}

    def describe(self, name: str, cohort: Cohort, title: Title) -> str:
        """A few words on what a feature set holds.

        Parameters
        ----------
        name : str
        cohort : Cohort
        title : callable
            `bidsconn.measure_title`.

        Returns
        -------
        str
        """
        if "." in name:
            return cohort.feature(name).description or name
        measure = self.reads(name)
        measure = {"fc": cohort.fc_measure, "sc": cohort.sc_measure}.get(measure, measure)
        known = {
            "tangent": "tangent-space FC",
            "logcorr": "matrix logarithm of the correlations",
            "logcov": "matrix logarithm of the covariances",
            "amplitude": "regional signal amplitudes",
            "frequency": "graph frequencies",
        }
        return known.get(name) or title(measure)

    def methods(
        self, names: Collection[str], cohort: Cohort, title: Title
    ) -> tuple[str, list[str]]:
        """What a manuscript says of some feature sets.

        Parameters
        ----------
        names : collection of str
        cohort : Cohort
        title : callable
            `bidsconn.measure_title`.

        Returns
        -------
        sentences : str
        references : list of str
            The BibTeX entries that they cite.
        """
        words = {name: f"the {self.describe(name, cohort, title)}" for name in names}
        if "tangent" in words:
            words["tangent"] += " (Varoquaux et al. 2010)"
        if "frequency" in words:
            words["frequency"] += f" of the {self.describe('edges', cohort, title)}"
        text = f"As features, the model used {listed(words.values())}."
        if {"tangent", "logcorr", "logcov"} & set(names):
            text += (
                " Before a matrix logarithm was taken, each matrix was shrunk towards the identity "
                f"with a weight of {self.shrinkage:g}."
            )
        if any("." not in name and name not in ("fc", *READS) for name in names):
            text += " Edge weights other than FC entered as cube roots."
        if given := _required_covariates(cohort, names):
            text += (
                f" The model was adjusted for {covariates_in_words(given)}, to which a feature had "
                "been fitted."
            )
        return text, [TANGENT] if "tangent" in words else []

    def gather(
        self,
        cohort: Cohort,
        names: Iterable[str],
        notes: list[str] | None = None,
        context: Context | None = None,
    ) -> dict[str, FeatureSet]:
        """Make a cohort's feature sets.

        Parameters
        ----------
        cohort : Cohort
        names : iterable of str
        notes : list of str, optional
            If given, a set that the data do not allow is left out, and that is added here.
            Otherwise it raises `Skip`.
        context : Context, optional
            The workers for the matrix logarithms.

        Returns
        -------
        dict of FeatureSet
        """
        found = {}
        for name in dict.fromkeys(names):
            try:
                found[name] = feature_set(cohort, name, self, context=context)
            except Skip as skip:
                if notes is None:
                    raise
                notes.append(f"The features '{name}' were left out: {skip.cause.rstrip('.')}.")
        return found


def feature_set(
    cohort: Cohort,
    name: str,
    recipe: Recipe,
    positions: np.ndarray | None = None,
    context: Context | None = None,
) -> FeatureSet:
    """One feature set. With the `positions` of a stored model's regions, it has that one's columns.

    Those of a missing region, whose position is -1, are NaN.
    """
    if "." in name:
        return _of_analysis(cohort, name)
    join = _Join(positions)
    matrices = join.take(cohort.matrices(recipe.reads(name)))
    if name == "tangent":

        def embed(reference: Reference) -> np.ndarray:
            mean = reference["mean"][join.present][:, join.present]
            return join.place(tangent(matrices, mean, recipe.shrinkage, context), "edge")

        is_costly = len(matrices) * matrices.diagonals.shape[1] ** 3 >= COSTLY_TANGENT
        return FeatureSet(
            "edge", lambda train: {"mean": matrices.mean(train)}, embed, is_shared=is_costly
        )
    if name == "frequency":
        graphs = cohort.matrices(recipe.measure) if positions is None else None
        return _frequencies(matrices, graphs, join)
    if name in ("amplitude", "logcov"):
        logs = amplitudes(matrices.diagonals)
        if flat := (logs.std(axis=1) < LEAST_AMPLITUDE_SPREAD).sum():
            raise Skip(f"the series of {flat} people are standardised, which hides amplitudes")
        if name == "amplitude":
            return FeatureSet.zscored(join.place(logs, "regional"), "regional")
    if name in ("logcorr", "logcov"):
        edges = logarithms(matrices, recipe.shrinkage, context)
    else:
        edges = matrices.edges if name == "fc" else _compressed(matrices.edges)
    if positions is None:
        return FeatureSet.unscaled(edges, "edge")
    return FeatureSet("edge", lambda _: {}, lambda _: join.place(edges, "edge"))


def _compressed(edges: np.ndarray) -> np.ndarray:
    """Structural weights span orders of magnitude: without the root, a few edges would be all."""
    return np.cbrt(edges, out=allocate(edges.shape, np.float32), dtype=np.float32)


def _of_analysis(cohort: Cohort, name: str) -> FeatureSet:
    feature = cohort.feature(name)
    values = feature.values.reshape(len(cohort), -1)
    if lacking := sum(not np.isfinite(row).all() for row in values):
        raise Skip(f"{lacking} people lack some of '{name}'", "Leave them out with --exclude.")
    if feature.kind == "edge":
        return FeatureSet.unscaled(_compressed(values), "edge")
    return FeatureSet.zscored(values, feature.kind)


def _frequencies(correlations: Matrices, graphs: Matrices, join: _Join) -> FeatureSet:
    # A fold needs them to learn their scales, and again to be scaled. Bytes can be a cache's key.
    @lru_cache(maxsize=1)
    def energies(modes: bytes) -> np.ndarray:
        columns = np.frombuffer(modes, np.float32)
        return frequency_energies(
            correlations, columns.reshape(isqrt(len(columns)), -1)[join.present]
        )

    def learn(train: np.ndarray) -> Reference:
        modes = graph_frequencies(graphs.mean(train))
        return {"modes": modes, **scaling(energies(modes.tobytes())[train], FLAT)}

    def transform(reference: Reference) -> np.ndarray:
        return scaled(energies(reference["modes"].astype(np.float32).tobytes()), reference)

    return FeatureSet("spectral", learn, transform)


class _Join:
    """Takes a cohort's regions to a stored model's. Without positions it changes nothing."""

    def __init__(self, positions: np.ndarray | None) -> None:
        self._positions = positions
        self.present = slice(None) if positions is None else positions >= 0

    def take(self, matrices: Matrices) -> Matrices:
        """The matrices over those of the model's regions that are present, in its order."""
        if self._positions is None:
            return matrices
        rows = self._positions[self.present]
        if np.array_equal(rows, np.arange(matrices.diagonals.shape[1])):
            return matrices
        columns = edge_positions(rows, matrices.diagonals.shape[1])
        edges = map_rows(lambda some: some[:, columns], matrices.edges)
        return replace(matrices, edges=edges, diagonals=matrices.diagonals[:, rows])

    def place(self, values: np.ndarray, kind: str) -> np.ndarray:
        """Values of the present regions, or of their edges, among those of all the model's."""
        if isinstance(self.present, slice) or self.present.all():
            return values
        known = to_edges(np.outer(self.present, self.present)) if kind == "edge" else self.present
        placed = allocate((len(values), len(known)), values.dtype)
        placed.fill(np.nan)
        placed[:, known] = values
        return placed


def _required_covariates(cohort: Cohort, names: Iterable[str]) -> dict[str, np.ndarray]:
    borrowed = (cohort.feature(name) for name in names if "." in name)
    return {key: values for one in borrowed for key, values in one.covariates.items()}


def learning_design(cohort: Cohort, column: str, names: Iterable[str]) -> Design:
    """The design for learning a phenotype, with what another analysis's features must be given.

    A held-out score was fitted to other people's labels, the test people's among them. Unless the
    model is adjusted for those labels, it can seem to predict whatever goes with them.

    Parameters
    ----------
    cohort : Cohort
    column : str
        The phenotype.
    names : iterable of str
        The feature sets.

    Returns
    -------
    Design
    """
    design, required = cohort.design_for(column), _required_covariates(cohort, names)
    return design.with_named(
        {name: values for name, values in required.items() if name not in design.covariate_names}
    )


def further_confounds(
    cohort: Cohort, design: Design, tested: str, columns: Iterable[str] = ()
) -> dict[str, np.ndarray]:
    """Motion and other phenotypes that were not adjusted for, coded for `remaining_confounding`.

    Parameters
    ----------
    cohort : Cohort
    design : Design
        What was adjusted for.
    tested : str
        The column that is predicted.
    columns : iterable of str
        Phenotypes besides motion.

    Returns
    -------
    dict of arrays of shape (n_people, n_terms)
        A factor has a term per level. A missing quantity is the mean.
    """
    import pandas as pd

    known = {tested, *(name.partition("=")[0] for name in design.covariate_names)}
    found = {}
    for column in filter(None, [cohort.motion_column, *columns]):
        if column in known:
            continue
        values = cohort.variable(column)
        if column == cohort.motion_column:
            values = pd.to_numeric(values, errors="coerce")
        coded = pd.get_dummies(values.to_frame(), dtype=float)
        found[column] = coded.fillna(coded.mean()).fillna(0).to_numpy(float)
    return found


def blind_design(cohort: Cohort, design: Design) -> Design:
    """The design for a model of covariates alone, in which a missing covariate is the mean.

    The cohort's design fills such gaps from the outcome, which would predict itself.

    Parameters
    ----------
    cohort : Cohort
    design : Design
        The cohort's, for the outcome.

    Returns
    -------
    Design
    """
    covariates = design.covariates.copy()
    for column, given in cohort.adjustment.given.items():
        missing = given.isna().to_numpy()
        for place, name in enumerate(design.covariate_names):
            if name == column or name.startswith(f"{column}="):
                covariates[missing, place] = covariates[~missing, place].mean()
    return Design(design.n, covariates, sites=design.sites, families=design.families)


def check_learnable(design: Design, outcomes: np.ndarray, column: str, combat: bool) -> None:
    """Raise `Skip` if the design leaves nothing to learn.

    Parameters
    ----------
    design : Design
    outcomes : array of shape (n_people, ...)
    column : str
        Their name.
    combat : bool
        Whether sites are to be harmonised.
    """
    if combat and len(design.site_names) < 2:
        raise Skip("ComBat needs two sites or more", "Give --site-column, or leave it off.")
    values = outcomes.astype(float)
    if np.abs(design.residualize(values)).max() < 1e-6 * np.ptp(values):
        cause = f"site and covariates determine '{column}', so imaging can add nothing"
        raise Skip(cause, "Take the column that repeats it out of --covariates.")
    if design.dof < FEWEST_DOF:
        cause = f"site and covariates leave {design.dof} degrees of freedom of {design.n} people"
        raise Skip(cause, "Adjust for fewer columns.")
