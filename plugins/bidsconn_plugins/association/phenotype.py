"""Turns a phenotype column into contrasts, or says why it cannot be tested."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bidsconn import Cohort, Skip, UsageError, some, suggest
from bidsconn.stats import Design
from bidsconn_plugins.association import FEWEST_PEOPLE, Options
from bidsconn_plugins.association.linear import FEWEST_DOF, Contrast, orthonormal

FEWEST_IN_LEVEL = 3
MOST_LEVELS = 20
# The shares of a phenotype's variance, explained by sites and covariates, that are worth a note
# and that leave nothing to test.
ENTANGLED, CONFOUNDED = 0.5, 0.99


@dataclass(frozen=True)
class Model:
    """The people who are tested (a mask), their design, the contrasts, and notes on all these."""

    people: np.ndarray
    design: Design
    contrasts: list[Contrast]
    notes: list[str]


@dataclass(frozen=True)
class Phenotype:
    """A quantity (NaN where missing) or a factor's levels ("" where missing), for each of `ids`."""

    column: str
    values: np.ndarray
    ids: np.ndarray
    reference: str = ""

    @classmethod
    def of(cls, cohort: Cohort, options: Options) -> Phenotype | None:
        """The column that the options name, else the two groups, else None."""
        ids, column = np.array(cohort.ids), options.phenotype
        if column:
            levels = cohort.factor(column)
            if levels is None and options.reference:
                cause = f"association.reference needs a factor, and '{column}' is a quantity"
                raise UsageError(cause, f"Give --categorical {column}, or leave it out.")
            if levels is None:
                return cls(column, cohort.phenotypes[column].to_numpy(float, na_value=np.nan), ids)
            return cls(column, levels, ids, _spelling(options.reference, levels, column))
        try:
            grouped = cohort.having("groups")
        except Skip:
            return None
        groups = grouped.groups
        names = np.array([groups.reference, groups.other])[groups.labels]
        by_id = dict(zip(grouped.ids, names, strict=True))
        levels = np.array([by_id.get(person, "") for person in cohort.ids])
        reference = _spelling(options.reference, levels, groups.column) or groups.reference
        return cls(groups.column, levels, ids, reference)

    @property
    def is_factor(self) -> bool:
        """Whether it holds levels."""
        return self.values.dtype.kind == "U"

    @property
    def known(self) -> np.ndarray:
        """The mask of those who have a value."""
        return self.values != "" if self.is_factor else np.isfinite(self.values)

    def model(self, design: Design, among: np.ndarray) -> Model:
        """The model for the people of a mask, given the cohort's `design_for` this column.

        Raises `Skip` if it cannot be tested in them.
        """
        people, notes = self._usable(among)
        design, values = design.take(people), self.values[people]
        if self.is_factor:
            counts = Counter(values.tolist())
            reference = self.reference or max(sorted(counts), key=counts.__getitem__)
            if reference not in counts:
                cause = f"fewer than {FEWEST_IN_LEVEL} people's '{self.column}' is '{reference}'"
                raise Skip(cause, "Choose another reference.")
            others = sorted(counts.keys() - {reference})
            coded = (values[:, None] == np.array(others)).astype(float)
            contrasts = [
                Contrast(
                    f"{level} − {reference}",
                    coded[:, column],
                    np.c_[design.matrix, np.delete(coded, column, axis=1)],
                )
                for column, level in enumerate(others)
            ]
        else:
            label, centred = f"per unit of {self.column}", values - values.mean()
            contrasts = [Contrast(label, centred, design.matrix, float(values.std(ddof=1)))]
        for contrast in contrasts:
            notes += self._check(contrast, design)
        return Model(people, design, contrasts, notes)

    def _usable(self, among: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Leave out people who have no value, or one that too few share."""
        known = self.known
        people, notes, name = among & known, [], f"'{self.column}'"
        if people.sum() < FEWEST_PEOPLE:
            cause = f"only {people.sum()} of {among.sum()} people have a value for {name}"
            raise Skip(cause, f"It needs {FEWEST_PEOPLE}.")
        if (lacking := among & ~known).any():
            most = " That is most of them, so the rest may not stand for the cohort."
            notes.append(
                f"{lacking.sum()} of {among.sum()} people have no value to compare in {name}, and "
                f"were left out: {some(self.ids[lacking])}."
                + most
                * bool(lacking.sum() > people.sum())
            )
        found, counts = np.unique(self.values[people], return_counts=True)
        if len(found) == 1:
            raise Skip(f"{name} is constant: everyone's is {found[0]}", "Test another phenotype.")
        if not self.is_factor:
            return people, notes
        few = counts < FEWEST_IN_LEVEL
        if not 2 <= (~few).sum() <= MOST_LEVELS or 2 * counts[few].sum() > people.sum():
            words = [level for level in found if not _is_number(level)]
            mend = f"If it is a quantity, write n/a in place of {some(words)}."
            raise Skip(
                f"{name} is a factor with {len(found)} levels, of which {(~few).sum()} have "
                f"{FEWEST_IN_LEVEL} people or more",
                mend if 0 < 2 * len(words) < len(found) else f"Give it 2 to {MOST_LEVELS} that do.",
            )
        if few.any():
            notes.append(
                f"Levels of {name} with fewer than {FEWEST_IN_LEVEL} people were left out: "
                f"{some(found[few], 10)}."
            )
        return people & np.isin(self.values, found[~few]), notes

    def _check(self, contrast: Contrast, design: Design) -> list[str]:
        """Refuse a contrast that sites and covariates account for, and name them if nearly so."""
        name = f"'{self.column}'" + f" ({contrast.label})" * self.is_factor
        if contrast.dof < FEWEST_DOF:
            raise Skip(f"{design.n} people are too few to test {name}", "Adjust for less.")
        if contrast.nuisance.shape[1] > 1:
            levels = np.c_[np.ones(design.n), contrast.nuisance[:, design.matrix.shape[1] :]]
            whole = _unexplained(contrast.tested, levels)
            share = 1 - contrast.own @ contrast.own / whole
            if share > ENTANGLED:
                cause = f"{name} is {_culprits(contrast.tested, design, share)}"
                if share > CONFOUNDED:
                    raise Skip(
                        cause, "No adjustment or harmonisation can tell their effects apart."
                    )
                if contrast.estimable:
                    return [f"{cause}. The test rests on the rest, and has less power."]
        if not contrast.estimable:
            raise Skip(f"one person alone decides the effect of {name}", "Test another phenotype.")
        return []


def _culprits(tested: np.ndarray, design: Design, share: float) -> str:
    """Name the sites or the covariate, if one alone explains about as much as all do."""
    ones, centred = np.ones(design.n), design.covariates - design.covariates.mean(axis=0)
    suspects = {"confounded with site": design.matrix[:, : len(design.site_names)]}
    for name, column in zip(design.covariate_names, centred.T, strict=True):
        suspects[f"collinear with '{name}'"] = np.c_[ones, column / (column.std() or 1)]
    total = _unexplained(tested, ones[:, None])
    shares = {words: 1 - _unexplained(tested, given) / total for words, given in suspects.items()}
    words = max(shares, key=shares.__getitem__)
    if shares[words] < 0.9 * share:
        names = design.covariate_names + ["site"] * (len(design.site_names) > 1)
        words = f"collinear with {some(names)} together"
    return f"{words} ({share:.0%} of its variance)"


def _unexplained(tested: np.ndarray, columns: np.ndarray) -> float:
    basis = orthonormal(columns)
    return float(((tested - basis @ (basis.T @ tested)) ** 2).sum())


def _spelling(wanted: str, levels: np.ndarray, column: str) -> str:
    known = {level.casefold(): level for level in levels.tolist() if level}
    if wanted and wanted.casefold() not in known:
        raise UsageError(f"no one's '{column}' is '{wanted}'", suggest(wanted, known.values()))
    return known.get(wanted.casefold(), "")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
