"""The ``association`` analysis: gathers the phenotype, features and sessions, and tests them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bidsconn import Cohort, Context, Feature, Result, Skip, UsageError, level_name, some
from bidsconn.stats.blocks import blocks, map_rows
from bidsconn.stats.networks import Networks
from bidsconn_plugins.association import FEWEST_PEOPLE, Options, report
from bidsconn_plugins.association.control import Test, controlled
from bidsconn_plugins.association.effects import (
    Effects,
    Question,
    Response,
    as_columns,
    associate,
    estimate_effects,
    has_values,
)
from bidsconn_plugins.association.features import Source, features
from bidsconn_plugins.association.findings import findings_and_figures
from bidsconn_plugins.association.linear import Contrast
from bidsconn_plugins.association.methods import MOTION_NOTE, methods, references
from bidsconn_plugins.association.modelling import CohortModel
from bidsconn_plugins.association.phenotype import (
    Model,
    Phenotype,
    compared,
    find_level,
)
from bidsconn_plugins.association.reliability import intraclass
from bidsconn_plugins.association.report import FeatureEffects
from bidsconn_plugins.association.sessions import in_order


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Test features against a formula's term; or against the phenotype, and later sessions."""
    if options.combat and len(cohort.design.site_names) < 2:
        raise Skip("ComBat needs two sites or more", "Give --site-column, or leave it off.")
    notes: list[str] = []
    if options.model or options.test or isinstance(options.sessions, str):
        phenotype = None
        tester = _Tester(cohort, phenotype, options, context, notes)
        found, left_out = _test_model(tester, CohortModel.of(cohort, options))
    else:
        phenotype = _phenotype(cohort, options)
        found, left_out = _test_phenotype(_Tester(cohort, phenotype, options, context, notes))

    column = phenotype.column if phenotype else None
    findings, figures = findings_and_figures(found, cohort.regions)
    result = Result(
        report.summary(found, column),
        report.overview_tables(found, cohort.regions),
        figures=figures,
        findings=findings,
        methods=methods(found, column, options),
        references=references(found, options),
        notes=_distinct(notes),
        left_out=left_out,
    )
    for tested in report.with_networks(found):
        report.add_details(result, tested, cohort.regions)
    return result


def _distinct(notes: list[str]) -> list[str]:
    """Each note once. Features repeat that on confounding, with shares that differ a little."""
    first: dict[str, str] = {}
    for note in notes:
        first.setdefault(re.sub(r"\d+% of its variance", "", note), note)
    return list(first.values())


def _test_model(tester: _Tester, model: CohortModel) -> tuple[list[FeatureEffects], dict[str, str]]:
    """Each feature's test of a formula's term, and who is in none."""
    cohort, options, notes = tester.cohort, tester.options, tester.notes
    found, tested = [], set()

    def test(source: Source, feature: Feature) -> list[FeatureEffects]:
        rows = model.rows(source, feature, notes)
        own, networks = tester.options_for(feature), cohort.regions.networks
        effects = rows.effects(
            model.formula, source.name, feature.kind, own, tester.context, networks
        )
        tested.update(rows.persons[effects.model.people])
        labelled = tester.labelled(source.name, feature, "model", effects)
        return [replace(labelled, formula=model.formula)]

    for source, feature in features(cohort, options, notes):
        found += tester.attempt(test, source, feature)
    if elsewhere := sorted(tested - set(cohort.ids)):
        notes.append(f"The model also holds people of other sessions only: {some(elsewhere, 30)}.")
    reason = "no feature, or no value to compare in a column of the model"
    return found, {id: reason for id in cohort.ids if id not in tested}


def _test_phenotype(tester: _Tester) -> tuple[list[FeatureEffects], dict[str, str]]:
    """Each feature's comparisons, and who is in none."""
    cohort, phenotype, options, notes = (
        tester.cohort,
        tester.phenotype,
        tester.options,
        tester.notes,
    )
    earlier, later = _other_sessions(cohort) if options.sessions else ([], {})
    if earlier:
        notes.append(f"Its comparison with an earlier session is reported under {some(earlier)}.")
    if phenotype is None and not later:
        cause = "it needs a phenotype or a second session"
        if earlier:
            cause = f"it needs a phenotype, and the change is reported under {some(earlier)}"
        raise Skip(cause, "Give --group-column, or --set association.phenotype=COLUMN.")
    if phenotype is None and (options.combat or options.reference):
        raise Skip("its options combat and reference need a phenotype", "Leave them out.")

    def test(source: Source, feature: Feature) -> list[FeatureEffects]:
        name = source.name
        own = [tester.relate(name, feature, phenotype)] if phenotype else []
        for session, other in later.items():
            try:
                own += tester.compare_sessions(source, feature, session, other)
            except Skip as skip:
                notes.append(f"'{name}' was not compared with session {session}: {skip}")
        return own

    found = []
    has_feature = np.zeros(len(cohort), bool)
    for source, feature in features(cohort, options, notes):
        has_feature |= has_values(feature.values)
        found += tester.attempt(test, source, feature)
    if not found:
        raise Skip(notes[-1])
    return found, _left_out(cohort, found, phenotype, has_feature)


def _other_sessions(cohort: Cohort) -> tuple[list[str], dict[str, Cohort]]:
    """The labels of earlier sessions, and the later ones. Each pair is compared under its first."""
    others, own = cohort.other_sessions(), cohort.session
    labels = in_order([*others, own] if own else others)
    earlier = labels[: labels.index(own)] if own else []
    return earlier, {label: others[label] for label in labels if label not in (*earlier, own)}


def _phenotype(cohort: Cohort, options: Options) -> Phenotype | None:
    """The column that the options name, else the two groups, else None."""
    ids, column = np.array(cohort.ids), options.phenotype
    if column:
        levels = cohort.factor(column)
        if levels is not None:
            return Phenotype(column, levels, ids, find_level(options.reference, levels, column))
        if options.reference:
            cause = f"association.reference needs a factor, and '{column}' is a quantity"
            raise UsageError(cause, f"Give --categorical {column}, or leave it out.")
        return Phenotype(column, cohort.phenotypes[column].to_numpy(float, na_value=np.nan), ids)
    try:
        grouped = cohort.having("groups")
    except Skip:
        return None
    groups = grouped.groups
    names = np.array([groups.reference, groups.other])[groups.labels]
    by_id = dict(zip(grouped.ids, names, strict=True))
    levels = np.array([by_id.get(person, "") for person in cohort.ids])
    reference = find_level(options.reference, levels, groups.column) or groups.reference
    return Phenotype(groups.column, levels, ids, reference)


def _left_out(
    cohort: Cohort,
    found: list[FeatureEffects],
    phenotype: Phenotype | None,
    has_feature: np.ndarray,
) -> dict[str, str]:
    """Those who are in no comparison. The notes count those who are only in some."""
    is_tested = np.any([one.effects.model.people for one in found], axis=0)
    reasons = {}
    for row in np.flatnonzero(~is_tested):
        if not has_feature[row]:
            reason = "none of the features that were tested"
        elif phenotype is None:
            reason = "no second session"
        elif phenotype.known[row]:
            reason = f"a level of '{phenotype.column}' that too few share"
        else:
            reason = f"no value to compare in '{phenotype.column}'"
        reasons[cohort.ids[row]] = reason
    return reasons


@dataclass(frozen=True)
class _Tester:
    """Tests one feature at a time, and adds to `notes` what the reader must know."""

    cohort: Cohort
    phenotype: Phenotype | None
    options: Options
    context: Context
    notes: list[str]

    def attempt(self, test: Test, source: Source, feature: Feature) -> list[FeatureEffects]:
        """Test a feature and its controls. A default that cannot be tested is only noted."""
        try:
            return controlled(test, source, feature)
        except Skip as skip:
            if not source.is_optional:
                raise
            self.notes.append(f"'{source.name}' was not tested: {skip.cause}.")
            return []

    def options_for(self, feature: Feature) -> Options:
        """The user's scale comes before the feature's."""
        is_chosen = self.options.scale != "auto"
        return self.options if is_chosen else replace(self.options, scale=feature.scale)

    def relate(self, name: str, feature: Feature, phenotype: Phenotype) -> FeatureEffects:
        """Test the feature against the phenotype."""
        present = has_values(feature.values)
        if present.sum() < FEWEST_PEOPLE:
            cause = f"only {present.sum()} people have '{name}'"
            raise Skip(cause, "Choose another with --set association.features=NAME.")
        if not present.all():
            self.notes.append(f"Left out, with no '{name}': {some(phenotype.ids[~present])}.")
        effects = associate(
            feature.values,
            phenotype,
            design=self.cohort.design_for(phenotype.column).with_named(feature.covariates),
            kind=feature.kind,
            networks=self.cohort.regions.networks,
            scale=self.options_for(feature).scale,
            permutations=self.options.permutations,
            threshold=self.options.threshold,
            combat=self.options.combat,
            name=name,
            context=self.context,
        )
        return self.labelled(name, feature, "phenotype", effects)

    def compare_sessions(
        self, source: Source, feature: Feature, session: str, other: Cohort
    ) -> list[FeatureEffects]:
        """Test the change from this session to another, and whether the phenotype alters it."""
        name, options = source.name, self.options

        def test(question: Question, response: Response, model: Model) -> FeatureEffects:
            effects = estimate_effects(
                response, model, question, options.permutations, options.threshold, self.context
            )
            return self.labelled(name, feature, question, effects, session)

        later = self.cohort.aligned(source.in_session(other, feature, self.notes), other)
        paired, both = self._paired(name, feature, later, session, other)
        changes = self._motion_change(other) | {
            covariate: later.covariates[covariate] - values
            for covariate, values in feature.covariates.items()
        }
        design = self.cohort.design.take(both)
        # With centred covariates, the intercept is the mean change.
        centred = design.matrix - design.matrix.mean(axis=0)
        own = self.cohort.session
        words = "", compared("session", session, str(own))
        intercept = Contrast(f"{session} − {own}", np.ones(design.n), centred, words=words)
        model = Model(both, design, [intercept], [], permutable=False)
        model = self._with_changes(model, changes, session)
        if not model.contrasts[0].estimable:
            raise Skip(f"{design.n} people are too few for these covariates")
        change = test("change", paired, model)

        interactions = []
        nuisance = design.matrix
        if self.phenotype:
            column = self.phenotype.column
            try:
                model = self.phenotype.model(self.cohort.design_for(column), both)
                start, end = (level_name("session", str(label)) for label in (own, session))
                noun = f"the change from {start} to {end}"
                worded = [replace(one, words=(noun, one.words[1])) for one in model.contrasts]
                model = self._with_changes(replace(model, contrasts=worded), changes, session)
                interactions.append(test("interaction", paired.take(model.people[both]), model))
            except Skip as skip:
                self.notes.append(f"The change was not related to the phenotype: {skip}")
            else:
                nuisance = np.c_[nuisance, _phenotype_columns(model)[both]]
                change = replace(change, icc_without=column)
        first, second = paired.sessions
        reliability = intraclass(first, second, nuisance, design.families)
        return [replace(change, reliability=reliability), *interactions]

    def _paired(
        self, name: str, feature: Feature, later: Feature, session: str, other: Cohort
    ) -> tuple[Response, np.ndarray]:
        """The feature in the people who have both sessions, and their mask."""
        cohort = self.cohort
        first, second = as_columns(feature.values), as_columns(later.values)
        both, differ = np.zeros(len(first), bool), False
        for rows in blocks(*first.shape):
            known = np.isfinite(first[rows]) & np.isfinite(second[rows])
            both[rows] = known.any(axis=1)
            differ |= bool((known & (first[rows] != second[rows])).any())
        alone = [*np.array(cohort.ids)[~both], *sorted(set(other.ids) - set(cohort.ids))]
        if alone:
            self.notes.append(
                f"{len(alone)} people have '{name}' in only one of the sessions {cohort.session} "
                f"and {session}, and were left out of comparing those: {some(alone, 30)}. "
                "An association.model with the term 'session' keeps them."
            )
        if both.sum() < FEWEST_PEOPLE:
            raise Skip(f"only {both.sum()} people have both")
        if not differ:
            raise Skip("its values are the same in both")
        sessions = [_shared(first, second, both), _shared(second, first, both)]
        scale = self.options_for(feature).scale
        return Response.of(sessions, name, feature.kind, scale, cohort.regions.networks), both

    def _motion_change(self, other: Cohort) -> dict[str, np.ndarray]:
        """Each person's change in motion, by its column, where that is a covariate."""
        motion = self.cohort.motion_column
        if motion not in self.cohort.design.covariate_names:
            return {}
        now = self.cohort.phenotypes[motion].to_numpy(float, na_value=np.nan)
        then = other.phenotypes.reindex(index=self.cohort.phenotypes.index, columns=[motion])
        return {motion: then[motion].to_numpy(float, na_value=np.nan) - now}

    def _with_changes(self, model: Model, changes: Mapping[str, np.ndarray], session: str) -> Model:
        """Also adjust for the change in motion, and in a feature's own covariates.

        Those are not centred, so the effect is that in a person in whom they stayed the same.
        """
        for name, everyone in changes.items():
            change, adjusted = everyone[model.people], []
            if not change.any():
                continue
            if np.isfinite(change).all():
                column = change / np.abs(change).max()
                adjusted = [
                    replace(one, nuisance=np.c_[one.nuisance, column]) for one in model.contrasts
                ]
            if adjusted and all(contrast.estimable for contrast in adjusted):
                model = replace(model, contrasts=adjusted)
                note = f"Comparisons of sessions were adjusted for the change in {name}."
                if name == self.cohort.motion_column:
                    note = MOTION_NOTE
            else:
                note = (
                    f"The change to session {session} was not adjusted for that in {name}, which "
                    "is missing in someone or cannot be told from the effect."
                )
            model = replace(model, notes=[*model.notes, note])
        return model

    def labelled(
        self, name: str, feature: Feature, question: Question, effects: Effects, session: str = ""
    ) -> FeatureEffects:
        """Say what the effects are of, and note who and what could not be tested."""
        self.notes.extend(effects.model.notes)
        if note := report.sites_note(effects.model):
            self.notes.append(note)
        untested = np.isnan(effects.tests["t"]).all(axis=0)
        if untested.any():
            places, which = report.PLACES[feature.kind], ""
            if feature.kind != "edge":
                which = f": {some(np.array(feature.labels or self.cohort.regions.names)[untested])}"
            self.notes.append(
                f"In {untested.sum():,} of {len(untested):,} {places}, '{name}' is constant or "
                f"missing in too many people, and was not tested{which}."
            )
        description = feature.description
        if effects.is_log:
            description += " (log scale)"
        labels = self.cohort.regions.networks
        return FeatureEffects(
            name,
            feature.kind,
            description,
            question,
            effects,
            session,
            labels=feature.labels,
            networks=None if labels is None else Networks.of(labels),
            centred=feature.centred,
            own_session=self.cohort.session or "",
        )


def _shared(values: np.ndarray, other: np.ndarray, people: np.ndarray) -> np.ndarray:
    """One session's values in the people of a mask; NaN where either session has none."""

    def take(rows: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(values[rows]) & np.isfinite(other[rows]), values[rows], np.nan)

    return map_rows(take, np.flatnonzero(people))


def _phenotype_columns(model: Model) -> np.ndarray:
    """The phenotype for everyone in the cohort, with a mean of their own for those who lack it."""
    columns = np.zeros((len(model.people), len(model.contrasts)))
    columns[model.people] = np.transpose([one.tested / one.unit for one in model.contrasts])
    return np.c_[columns, ~model.people]
