"""The questions asked of one feature: phenotype, change between sessions, and both at once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bidsconn import Cohort, Context, Feature, Skip, some
from bidsconn.stats.combat import combat
from bidsconn_plugins.association import FEWEST_PEOPLE, Options
from bidsconn_plugins.association.linear import Contrast
from bidsconn_plugins.association.phenotype import Model, Phenotype
from bidsconn_plugins.association.reliability import intraclass
from bidsconn_plugins.association.resampling import Tests, draw_nulls, mass_test

CORRELATIONS = ("pearsoncorrelation", "partialcorrelation")

Question = Literal["phenotype", "change", "interaction"]


@dataclass(frozen=True)
class Comparison:
    """One family of tests.

    Attributes
    ----------
    name, kind, description
        Of the feature.
    means, mean_tests
        Each tested person's mean over the feature's columns, and the test of that.
    session
        The other session, for a change or an interaction.
    reliability
        Intraclass correlations per column, for a change.
    """

    name: str
    kind: str
    description: str
    question: Question
    model: Model
    tests: Tests
    means: np.ndarray
    mean_tests: Tests
    session: str = ""
    reliability: dict[str, np.ndarray] = field(default_factory=dict)


def fetch(cohort: Cohort, name: str) -> Feature:
    """A feature, NaN for whoever lacks it. Correlations come as Fisher's z."""
    if "." in name:
        feature = cohort.feature(name)
        return replace(feature, description=feature.description or name)
    source = cohort.having("fc" if cohort.modality(name) == "fmri" else "sc")
    feature = cohort.aligned(source.feature(name), source)
    measure = {"fc": cohort.fc_measure, "sc": cohort.sc_measure}.get(name, name)
    label = {"fc": "FC", "sc": "SC"}.get(name, name)
    if measure not in CORRELATIONS:
        return replace(feature, description=label)
    values = np.clip(feature.values, -1 + 1e-7, 1 - 1e-7)
    return Feature("edge", np.arctanh(values, out=values), f"{label} (Fisher's z)")


@dataclass(frozen=True)
class Inquiry:
    """Asks each question of a feature. `notes` gathers what the reader must know."""

    cohort: Cohort
    phenotype: Phenotype | None
    options: Options
    context: Context
    notes: list[str] = field(default_factory=list)

    def relate(self, name: str, feature: Feature, phenotype: Phenotype) -> Comparison:
        """Test the feature against the phenotype."""
        values = _columns(feature)
        present = np.isfinite(values).any(axis=1)
        if present.sum() < FEWEST_PEOPLE:
            cause = f"only {present.sum()} people have '{name}'"
            raise Skip(cause, "Choose another with --set association.features=NAME.")
        if not present.all():
            self.notes.append(f"Left out, with no '{name}': {some(phenotype.ids[~present])}.")
        model = phenotype.model(self.cohort.design_for(phenotype.column), present)
        values = _rows(values, model.people)
        if self.options.combat:
            values = combat(values, model.design)
        return self._compare(name, feature, "phenotype", values, model)

    def pair(self, name: str, feature: Feature, session: str, other: Cohort) -> list[Comparison]:
        """Test the change from this session to another, and whether the phenotype alters it."""
        cohort, first = self.cohort, _columns(feature)
        second = _columns(cohort.aligned(fetch(other, name), other))
        changes = second - first
        both = np.isfinite(changes).any(axis=1)
        alone = [*np.array(cohort.ids)[~both], *sorted(set(other.ids) - set(cohort.ids))]
        if alone:
            self.notes.append(
                f"{len(alone)} people have '{name}' in only one of the sessions {cohort.session} "
                f"and {session}, and were left out of comparing those: {some(alone, 30)}."
            )
        if both.sum() < FEWEST_PEOPLE:
            raise Skip(f"only {both.sum()} people have both")
        design = cohort.design.take(both)
        centred = design.matrix - design.matrix.mean(axis=0)
        contrast = Contrast(f"{session} − {cohort.session}", np.ones(design.n), centred)
        if not contrast.estimable:
            raise Skip(f"{design.n} people are too few for these covariates")
        model = Model(both, design, [contrast], [])
        reliability = intraclass(first, second, design.matrix, both)
        del second  # as large as all the edges
        changes = _rows(changes, both)
        change = self._compare(name, feature, "change", changes, model, session)
        found = [replace(change, reliability=reliability)]
        if self.phenotype:
            try:
                model = self.phenotype.model(cohort.design_for(self.phenotype.column), both)
                changes = _rows(changes, model.people[both])
                found.append(self._compare(name, feature, "interaction", changes, model, session))
            except Skip as skip:
                self.notes.append(f"The change was not related to the phenotype: {skip}")
        return found

    def _compare(
        self,
        name: str,
        feature: Feature,
        question: Question,
        values: np.ndarray,
        model: Model,
        session: str = "",
    ) -> Comparison:
        rng = self.context.rng("association", question)
        nulls = draw_nulls(
            model.design, self.options.permutations, rng, permute=question != "change"
        )
        shared = model.contrasts, model.design.families, nulls, self.context
        tests = mass_test(
            values, *shared, self.options.threshold if feature.kind == "edge" else None
        )
        untested = np.isnan(tests["t"]).all(axis=0)
        if untested.all():
            raise Skip(f"'{name}' is constant, or missing in most people, everywhere")
        self.notes.extend(model.notes)
        if untested.any():
            regional = feature.kind == "regional"
            which = f": {some(np.array(self.cohort.regions.names)[untested])}" if regional else ""
            self.notes.append(
                f"In {untested.sum():,} of {len(untested):,} {'regions' if regional else 'edges'}, "
                f"'{name}' is constant or missing in too many people, and was not tested{which}."
            )
        means = _means(values)
        mean_tests = tests if feature.kind == "scalar" else mass_test(means[:, None], *shared)
        described = name, feature.kind, feature.description
        return Comparison(*described, question, model, tests, means, mean_tests, session)


def _columns(feature: Feature) -> np.ndarray:
    return np.asarray(feature.values, float).reshape(len(feature.values), -1)


def _rows(values: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The rows of a mask, with no copy if that is all of them."""
    return values if people.all() else values[people]


def _means(values: np.ndarray) -> np.ndarray:
    """Each person's mean, taken around the columns' means so that gaps do not shift it."""
    known = np.isfinite(values)
    counts = known.sum(axis=0)
    centres = values.sum(axis=0, where=known) / np.maximum(counts, 1)
    offsets = values.sum(axis=1, where=known) - np.einsum("pc,c->p", known, centres)
    return offsets / known.sum(axis=1) + centres[counts > 0].mean()
