"""Tests a term of a formula: in one session, in all of them at once, or in their average."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bidsconn import Cohort, Context, Feature, Skip, UsageError
from bidsconn.stats import Design
from bidsconn.stats.blocks import allocate, map_rows
from bidsconn_plugins.association import FEWEST_PEOPLE, Options
from bidsconn_plugins.association.coding import model_of
from bidsconn_plugins.association.effects import (
    Effects,
    Kind,
    Response,
    as_columns,
    estimate_effects,
    has_values,
    select_rows,
)
from bidsconn_plugins.association.features import Source
from bidsconn_plugins.association.formula import SESSION, Formula, columns_of
from bidsconn_plugins.association.phenotype import Phenotype
from bidsconn_plugins.association.sessions import in_order


def fit_model(
    values: np.ndarray,
    model: str,
    data: pd.DataFrame,
    *,
    test: str = Options.test,
    people: ArrayLike | None = None,
    design: Design | None = None,
    kind: Kind = "regional",
    networks: Sequence[str] | np.ndarray | None = None,
    reference: str = Options.reference,
    scale: Literal["auto", "raw", "log"] = Options.scale,
    permutations: int = Options.permutations,
    threshold: float = Options.threshold,
    context: Context | None = None,
) -> Effects:
    """Test one term of a linear model in each column of values, with one or more rows per person.

    With several, it is a marginal model: least squares with cluster-robust (CR2) errors, and a
    wild bootstrap over people or families.

    Parameters
    ----------
    values : array of shape (n_rows,) or (n_rows, n_columns)
        NaN is missing.
    model : str
        A formula, such as ``"group * session + ns(age, df=3)"``. It is never executed.
    data : data frame of shape (n_rows, n_variables)
        Numbers are quantities, and anything else is a factor, as ``session`` always is. The
        reference is the first of a categorical column, False, or else the commonest level.
    test : str
        A term of the formula; by default the last that holds its first column.
    people : array of shape (n_rows,), optional
        Whose each row is. By default everyone has one.
    design : Design, optional
        Of the rows: further covariates, and the sites and families.
    kind, networks, reference, scale, permutations, threshold, context
        As for `associate`.

    Returns
    -------
    Effects
        It has a contrast for each column of the term and, for several, their F test as ``joint``.
        Its rows are sorted by person and session.

    Raises
    ------
    UsageError
        If the formula cannot be read, or `test` is no term of it.
    Skip
        If the model is of deficient rank, or a cell of it has too few people.

    References
    ----------
    Guillaume et al. (2014), for the marginal model; Bell and McCaffrey (2002), for its errors.

    Examples
    --------
    >>> data = pd.DataFrame({"group": np.repeat(["a", "b"], 30), "session": ["pre", "post"] * 30})
    >>> values = np.random.default_rng(0).normal(size=(60, 5))
    >>> values[31::2, 2] += 3
    >>> found = fit_model(values, "group * session", data, people=np.arange(60) // 2)
    >>> found.model.contrasts[0].in_words(found.tests["effect"][0, 2])
    'the change from pre to post is higher in b than in a'
    >>> np.flatnonzero(found.tests["p_max"][0] < 0.05)
    array([2])
    """
    formula = Formula.parse(model, test, list(data.columns))
    table = pd.DataFrame({name: _as_variable(data[name]) for name in formula.columns})
    persons = np.arange(len(table)) if people is None else np.asarray(people)
    rows = Rows(table, persons.astype(str), design or Design(len(table)), as_columns(values))
    sessions = table[SESSION].cat.codes if SESSION in table else np.zeros(len(table))
    options = Options(
        reference=reference, scale=scale, permutations=permutations, threshold=threshold
    )
    rows = rows.take(np.lexsort((sessions, persons)))
    return rows.effects(formula, "values", kind, options, context or Context(), networks)


def _as_variable(column: pd.Series) -> pd.Series:
    if column.name == SESSION:
        labels = column.astype(str)
        return pd.Series(pd.Categorical(labels, in_order(labels.unique())))
    if column.dtype == bool or isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Series(pd.Categorical(column).rename_categories(str))
    values = Phenotype.from_array(column).values
    variable = pd.Series(values, dtype=float if values.dtype == float else object)
    return variable.mask(variable.isin(["", np.inf, -np.inf]))


@dataclass(frozen=True)
class Rows:
    """Variables, design and (rows, columns) values, with each person's rows adjacent."""

    table: pd.DataFrame
    persons: np.ndarray
    design: Design
    values: np.ndarray

    @property
    def present(self) -> np.ndarray:
        """The mask of the rows that have any value."""
        return has_values(self.values)

    def take(self, rows: np.ndarray) -> Rows:
        """Some rows, by position."""
        table, design = self.table.iloc[rows], self.design.take(rows)
        return Rows(table, self.persons[rows], design, map_rows(self.values.__getitem__, rows))

    def effects(
        self,
        formula: Formula,
        name: str,
        kind: Kind,
        options: Options,
        context: Context,
        networks: Sequence[str] | np.ndarray | None,
    ) -> Effects:
        """Test the formula's term."""
        model = model_of(
            formula, self.table, self.design, self.persons, self.present, options.reference
        )
        values = select_rows(self.values, model.people)
        response = Response.of([values], name, kind, options.scale, networks)
        if options.combat:
            response = response.harmonised(model.design)
        return estimate_effects(
            response, model, "model", options.permutations, options.threshold, context
        )

    def averaged(self) -> Rows:
        """A row per person, of their means over the sessions in which they have values.

        Each session's share in a person's mean is a covariate. Otherwise a change in everyone would
        pass for a difference between groups, where more of one group missed a session.
        """
        rows = self.take(np.flatnonzero(self.present))
        codes, persons = pd.factorize(rows.persons)
        starts, design = np.flatnonzero(np.diff(codes, prepend=-1)), rows.design

        def means(values: np.ndarray) -> np.ndarray:
            sums = allocate((len(starts), values.shape[1]))
            np.add.reduceat(values, starts, dtype=float, out=sums)
            return np.divide(sums, np.bincount(codes)[:, None], out=sums)

        table = {}
        for name, column in rows.table.drop(columns=SESSION).items():
            own = column.groupby(codes)
            if column.dtype != float and own.nunique().max() > 1:
                cause = f"'{name}' differs between someone's sessions, so it has no average"
                raise Skip(cause, "Give association.sessions=pool.")
            table[name] = own.mean() if column.dtype == float else own.first()
        shares = pd.get_dummies(rows.table[SESSION]).iloc[:, 1:]
        missed = {
            f"the share of session {label}": share
            for label, share in zip(shares, means(shares.to_numpy()).T, strict=True)
            if np.ptp(share)
        }
        averaged = Design(
            len(persons),
            means(design.covariates),
            sites=pd.Series(design.sites).groupby(codes).agg(lambda own: str(sorted({*own}))),
            families=design.families[starts],
            covariate_names=design.covariate_names,
        )
        return Rows(pd.DataFrame(table), persons, averaged.with_named(missed), means(rows.values))


@dataclass(frozen=True)
class CohortModel:
    """A cohort's formula, and the sessions that it is fitted to, in order."""

    cohort: Cohort
    formula: Formula
    sessions: list[Cohort]
    options: Options

    @classmethod
    def of(cls, cohort: Cohort, options: Options) -> CohortModel:
        """Read the options. Raises `Skip` in a session that another one reports for."""
        formula = _formula(cohort, options)
        is_named = SESSION in formula.columns
        if is_named and options.sessions in (False, "average"):
            cause = f"association.model has 'session', and sessions is {options.sessions}".lower()
            raise UsageError(cause, "Leave one of them out.")
        if not is_named and isinstance(options.sessions, bool):
            return cls(cohort, formula, [cohort], options)
        if options.combat:
            raise UsageError("association.combat is for one session", "Leave it out.")
        cohorts = {str(cohort.session): cohort} | cohort.other_sessions()
        if len(cohorts) < 2:
            cause = "everyone has one session only, so there are none to compare or combine"
            raise Skip(cause, "Check --session-label, or leave sessions out of the model.")
        labels = in_order(cohorts)
        first = next(label for label in labels if len(cohorts[label]) >= FEWEST_PEOPLE)
        if cohorts[first] is not cohort:
            raise Skip(f"its model of all sessions is reported under session {first}")
        return cls(cohort, formula, [cohorts[label] for label in labels], options)

    def rows(self, source: Source, feature: Feature, notes: list[str]) -> Rows:
        """Everyone's rows for a feature, which is given for the cohort's own session."""
        cohort = self.cohort
        table, design = self._observations
        persons, sessions = (table.index.get_level_values(level).to_numpy(str) for level in (0, 1))
        values = allocate((len(table), np.size(feature.values[0])))
        values.fill(np.nan)
        covariates = {name: np.full(len(table), np.nan) for name in feature.covariates}
        for other in self.sessions:
            rows = sessions == (other.session or "")
            own = feature
            if other is not cohort:
                try:
                    own = source.in_session(other, feature, notes)
                except Skip as skip:
                    notes.append(f"Session {other.session} has no '{source.name}': {skip}")
                    continue
            own = cohort.aligned(own, other, persons[rows].tolist())
            values[rows] = as_columns(own.values)
            for name, column in own.covariates.items():
                covariates[name][rows] = column
        if len(self.sessions) > 1:
            labels = [other.session for other in self.sessions]
            table = table.assign(**{SESSION: pd.Categorical(sessions, labels)})
        found = Rows(table.reset_index(drop=True), persons, design.with_named(covariates), values)
        if self.options.sessions == "average":
            return found.averaged()
        if len(self.sessions) > 1:
            _require_change(found, source.name)
        return found

    @cached_property
    def _observations(self) -> tuple[pd.DataFrame, Design]:
        tested = columns_of(self.formula.tested)
        return self.cohort.observations(self.formula.columns, tested, self.sessions)


def _formula(cohort: Cohort, options: Options) -> Formula:
    """That of the option `model`; else the phenotype alone."""
    if options.phenotype and options.test:
        raise UsageError("association.phenotype and test both say what to test", "Give one.")
    if options.model:
        columns = [*cohort.phenotypes.columns, SESSION]
        test = options.test or options.phenotype
        return Formula.parse(options.model, test, columns, cohort.group_column or "")
    if options.test:
        raise UsageError("association.test needs association.model", "Give that formula too.")
    column = options.phenotype or cohort.group_column
    if not column:
        raise Skip("it needs a phenotype", "Give --group-column, or association.phenotype.")
    return Formula.of_column(column)


def _require_change(rows: Rows, name: str) -> None:
    """Refuse values that are one per person, as those of a table without sessions are."""
    repeats = np.flatnonzero(rows.persons[1:] == rows.persons[:-1])
    if not any((np.abs(rows.values[row + 1] - rows.values[row]) > 0).any() for row in repeats):
        cause = f"no one has different values of '{name}' in two sessions"
        raise Skip(cause, "Give a table of your own a column 'session'.")
