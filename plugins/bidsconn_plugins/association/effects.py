"""The effect of a phenotype, or of a session, on each column of a feature and on their mean."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bidsconn import Context, Skip, UsageError
from bidsconn.stats import Design, defined_mean
from bidsconn.stats.blocks import allocate, blocks, map_rows
from bidsconn.stats.combat import combat as harmonise
from bidsconn.stats.networks import Networks, means_by
from bidsconn_plugins.association import Options, logscale
from bidsconn_plugins.association.linear import Hypothesis
from bidsconn_plugins.association.phenotype import Model, Phenotype
from bidsconn_plugins.association.resampling import (
    StreamingTests,
    draw_nulls,
    draw_repeated_nulls,
    mass_test,
)

Kind = Literal["scalar", "regional", "edge", "labelled"]
Question = Literal["phenotype", "change", "interaction", "model"]


@dataclass(frozen=True)
class Effects:
    """The contrasts of one model, tested in every column of a feature and corrected together.

    Attributes
    ----------
    model : Model
        Its ``people`` (a mask), ``design``, ``contrasts`` and ``notes``.
    tests : StreamingTests
        By name, arrays of shape (n_contrasts, n_columns): ``tests["t"]``, ``tests["q"]``...
    shown : dict of arrays of shape (n_sessions, n_tested_people)
        People's values, for figures: their mean over the columns under None, and each column under
        its position. Of edges, only the strongest is kept.
    mean_tests : StreamingTests
        The tests of people's means, as one column; of labelled columns, those of the strongest.
    is_log : bool
        Whether logarithms were tested; those `shown` are then logarithms too.
    joint : Effects or None
        The F test of a formula's term of several contrasts, as one row. Its ``t`` is the root of
        F, and its ``effect`` is partial eta squared.
    by_network : Effects or None
        The same tests of people's means over each pair of networks (for edges) or each network (for
        regions). Its columns are the ``pairs`` or ``names`` of `bidsconn.stats.networks.Networks`.
    """

    model: Model
    tests: StreamingTests
    shown: dict[int | None, np.ndarray]
    mean_tests: StreamingTests
    is_log: bool
    joint: Effects | None = None
    by_network: Effects | None = None


def associate(
    values: np.ndarray,
    phenotype: ArrayLike | Phenotype,
    *,
    design: Design | None = None,
    kind: Kind = "regional",
    networks: Sequence[str] | np.ndarray | None = None,
    reference: str = Options.reference,
    scale: Literal["auto", "raw", "log"] = Options.scale,
    permutations: int = Options.permutations,
    threshold: float = Options.threshold,
    combat: bool = Options.combat,
    name: str = "values",
    context: Context | None = None,
) -> Effects:
    """Test each column of a feature against a phenotype, given covariates, sites and families.

    The statistic is a linear model's t with HC2 standard errors. Its p-value is the larger of
    those from Freedman-Lane permutations and from sign flips (the wild bootstrap).

    Parameters
    ----------
    values : array of shape (n_people,) or (n_people, n_columns)
        NaN is missing. Pass correlations as Fisher's z.
    phenotype : array of shape (n_people,)
        Numbers are a quantity, with one slope. Text or booleans are a factor, with a contrast for
        each level against `reference`. NaN, None and "" are missing.
    design : Design, optional
        Covariates and sites to adjust for, and the exchangeability blocks.
    kind : {"regional", "edge", "scalar", "labelled"}
        What the columns are. Edges, in the order of `edge_indices`, also get the network-based
        statistic (NBS).
    networks : sequence of str, of shape (n_regions,), optional
        Each region's network. Regions and edges are then also tested by network.
    reference : str
        By default the commonest level, or False.
    scale : {"auto", "raw", "log"}
        Whether to test logarithms; "auto" takes those of skewed values.
    permutations : int
        The number of permutations, and of sign flips.
    threshold : float
        The |t| above which edges join an NBS component.
    combat : bool
        Whether to harmonise sites first.
    name : str
        What messages call the values.
    context : Context, optional
        The seed and the workers.

    Returns
    -------
    Effects

    Raises
    ------
    Skip
        If the phenotype is constant, too rare or confounded, or if no column can be tested.

    References
    ----------
    Zalesky et al. (2010), for the network-based statistic; Johnson et al. (2007), for ComBat.

    Examples
    --------
    >>> groups = np.array(["control", "patient"] * 20)
    >>> values = np.random.default_rng(0).normal(size=(40, 5))
    >>> values[groups == "patient", 2] += 2
    >>> found = associate(values, groups)
    >>> found.model.contrasts[0].label
    'patient − control'
    >>> np.flatnonzero(found.tests["p_max"][0] < 0.05)
    array([2])
    """
    if not isinstance(phenotype, Phenotype):
        phenotype = Phenotype.from_array(phenotype, reference)
    columns = as_columns(values)
    model = phenotype.model(design or Design(len(columns)), has_values(columns))
    response = Response.of([select_rows(columns, model.people)], name, kind, scale, networks)
    if combat:
        response = response.harmonised(model.design)
    return estimate_effects(
        response, model, "phenotype", permutations, threshold, context or Context()
    )


@dataclass(frozen=True)
class Response:
    """A feature's columns and each person's mean, in one session or two, on the tested scale."""

    name: str
    kind: Kind
    sessions: list[np.ndarray]
    means: list[np.ndarray]
    is_log: bool
    by_network: Response | None = None

    @classmethod
    def of(
        cls,
        sessions: list[np.ndarray],
        name: str,
        kind: Kind,
        scale: str,
        networks: Sequence[str] | np.ndarray | None = None,
    ) -> Response:
        """Put each session's (n_people, n_columns) values on the `scale`, and so their networks."""
        is_log = logscale.takes_logs(sessions, scale, name)
        by_network = None
        if networks is not None and len(set(networks)) > 1 and kind in ("regional", "edge"):
            pooled = _network_means(sessions, Networks.of(networks), kind)
            if is_log:
                pooled = [np.maximum(values, 0) for values in pooled]
            by_network = cls.of(pooled, name, "labelled", "log" if is_log else "raw")
        means = _means(sessions)
        if is_log:
            sessions = logscale.logarithms(sessions)
            # Gaps or rounding can take a mean below 0.
            means = logscale.logarithms([np.maximum(mean, 0) for mean in means])
        return cls(name, kind, sessions, means, is_log, by_network)

    def take(self, people: np.ndarray) -> Response:
        """The people of a mask."""
        sessions = [select_rows(values, people) for values in self.sessions]
        means = [means[people] for means in self.means]
        by_network = self.by_network and self.by_network.take(people)
        return replace(self, sessions=sessions, means=means, by_network=by_network)

    def harmonised(self, design: Design) -> Response:
        """After ComBat. The logarithm of a mean does not follow from those of its columns."""
        sessions = [harmonise(values, design) for values in self.sessions]
        means = self.means if self.is_log else _means(sessions)
        by_network = self.by_network and self.by_network.harmonised(design)
        return replace(self, sessions=sessions, means=means, by_network=by_network)


def estimate_effects(
    response: Response,
    model: Model,
    question: Question,
    permutations: int,
    threshold: float,
    context: Context,
) -> Effects:
    """Test a model's contrasts in one session's values, or in the change between two sessions."""
    rng = context.rng("association", question)
    if model.visits is None:
        nulls = draw_nulls(model.design, permutations, rng, permute=model.permutable)
    else:
        nulls = draw_repeated_nulls(
            model.design, model.persons, model.visits, permutations, rng, permute=model.permutable
        )

    def effects_of(contrasts: Sequence[Hypothesis], threshold: float) -> Effects:
        def test(
            sessions: list[np.ndarray], allow_for_spread: bool, threshold: float | None = None
        ) -> StreamingTests:
            shares = None
            if allow_for_spread:
                shares = np.array([logscale.share_beyond_spread(sessions, c) for c in contrasts])
            outcome = _outcome(sessions)
            families, sites = model.families, model.design.sites
            return mass_test(outcome, contrasts, families, nulls, context, threshold, shares, sites)

        is_log = response.is_log
        tests = test(response.sessions, is_log, threshold if response.kind == "edge" else None)
        if np.isnan(tests["t"]).all():
            raise Skip(f"'{response.name}' is constant, or missing in most people, everywhere")
        kept = [tests.strongest] if response.kind == "edge" else range(tests["t"].shape[1])
        shown: dict[int | None, np.ndarray] = {None: np.array(response.means)[..., 0]}
        shown |= {at: np.array([values[:, at] for values in response.sessions]) for at in kept}
        if response.kind == "labelled":
            # Its columns may differ in their units, so the strongest stands in for their mean.
            return Effects(model, tests, shown, tests.column(tests.strongest), is_log)
        mean_tests = tests
        if response.kind != "scalar":
            mean_tests = test(response.means, is_log)
            if is_log:
                # Spread alone raises a person's mean, though no column's geometric mean differs.
                of_mean_logs = test(_means(response.sessions), allow_for_spread=False)
                mean_tests = mean_tests.conjunction(of_mean_logs)
        return Effects(model, tests, shown, mean_tests, is_log)

    effects = effects_of(model.contrasts, threshold)
    if model.joint:
        joint = effects_of([model.joint], model.joint.threshold(threshold))
        effects = replace(effects, joint=joint)
    if response.by_network:
        # Their means may be constant where the columns are not, as shares of a whole are.
        with suppress(Skip):
            by_network = estimate_effects(
                response.by_network, model, question, permutations, threshold, context
            )
            effects = replace(effects, by_network=by_network)
    return effects


def as_columns(values: np.ndarray) -> np.ndarray:
    """Values of any kind as (n_people, n_columns)."""
    columns = np.asarray(values).reshape(len(values), -1)
    return columns if columns.dtype == float else map_rows(lambda rows: rows.astype(float), columns)


def has_values(values: np.ndarray) -> np.ndarray:
    """The mask of the people who have any value."""
    columns = as_columns(values)
    return np.hstack([np.isfinite(columns[rows]).any(axis=1) for rows in blocks(*columns.shape)])


def select_rows(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The rows of a mask, with no copy if that is all of them."""
    return values if people.all() else map_rows(values.__getitem__, np.flatnonzero(people))


def _outcome(sessions: list[np.ndarray]) -> np.ndarray:
    """What is modelled: one session's values, or the change between two."""
    return sessions[0] if len(sessions) == 1 else map_rows(np.subtract, sessions[1], sessions[0])


def _means(sessions: list[np.ndarray]) -> list[np.ndarray]:
    """Each person's mean in each session, as a column.

    Two sessions have the same gaps, which cancel in the change. Taken around the columns' means,
    the change would gain the noise of those, as an offset that everyone seems to share.
    """
    if len(sessions) == 1:
        (values,) = sessions
        width = values.shape[1]
        return [values if width == 1 else means_by(np.zeros(width, int), values, 1)]
    return [map_rows(lambda rows: defined_mean(rows, 1)[:, None], values) for values in sessions]


def _network_means(sessions: list[np.ndarray], networks: Networks, kind: Kind) -> list[np.ndarray]:
    """Each session's means by network. All are taken around the same means of the columns."""
    is_edges = kind == "edge"
    size, width = len(networks.codes), sessions[0].shape[1]
    if width != (len(networks.edge_blocks) if is_edges else size):
        cause = f"networks are given for {size} regions, and the values have {width} columns"
        raise UsageError(cause, "Give each region's network, and say which kind the columns are.")
    stacked = sessions[0]
    if len(sessions) > 1:
        stacked = np.concatenate(sessions, out=allocate((sum(map(len, sessions)), width)))
    means = networks.blocks(stacked) if is_edges else networks.means(stacked)
    return np.split(means, len(sessions))
