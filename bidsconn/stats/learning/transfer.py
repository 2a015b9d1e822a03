"""Stores a `LinearModel` with what it was made from, and applies it to another study's people."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bidsconn.base.errors import Skip
from bidsconn.base.wording import counted
from bidsconn.stats.learning.crossvalidation import Problem
from bidsconn.stats.learning.features import FeatureSet
from bidsconn.stats.learning.gathering import Cohort, Recipe, Title, feature_set
from bidsconn.stats.learning.linear import LinearModel

if TYPE_CHECKING:
    import pandas as pd

# A covariate is not followed further from the training mean than this, in standard deviations.
FURTHEST = 4
# New people may lack feature sets that carry at most this share of the model.
MOST_LOST = 0.25
# It starts the names of the arrays of a second model, which needs no amplitudes.
FALLBACK = "fallback_"


def stored_model(
    cohort: Cohort, problem: Problem, recipe: Recipe, settings: Mapping[str, Any], notes: list[str]
) -> Any:
    """Fit the stacked model on everyone, for `Result.model`.

    Many pipelines standardise their series or keep only FC, so a model that reads amplitudes is
    stored with a second that does not.

    Parameters
    ----------
    cohort : Cohort
    problem : Problem
        With the cohort's design, and feature sets that `recipe` made.
    recipe : Recipe
    settings : dict
        What the analysis itself will need, as JSON holds it.
    notes : list of str
        Gains the reason, if no model can be stored.

    Returns
    -------
    Model or None
        None if it rests on another analysis's feature, which may depend on who else is analysed.
    """
    names = list(problem.sets)
    if borrowed := [name for name in names if "." in name]:
        notes.append(f"No model is stored, as '{borrowed[0]}' need not mean the same elsewhere.")
        return None
    used = cohort.adjustment.values
    covariates = []
    for name in problem.design.covariate_names:
        column, level = (name, None) if name in used else _column_and_level(name, used)
        levels = None if level is None else sorted(set(used[column]))
        covariates.append({"column": column, "level": level, "levels": levels})
    record = {**settings, "sets": names, "recipe": asdict(recipe), "covariates": covariates}
    measures = list(dict.fromkeys(map(recipe.reads, names)))
    sets = {name: one.fixed(np.arange(problem.design.n)) for name, one in problem.sets.items()}
    arrays = LinearModel.fit(replace(problem, stacked=sets)).to_arrays()
    plain = {name: one for name, one in sets.items() if recipe.reads(name) != "covariance"}
    if 0 < len(plain) < len(names):
        second = LinearModel.fit(replace(problem, stacked=plain)).to_arrays()
        arrays |= {FALLBACK + key: values for key, values in second.items()}
        record["fallback_sets"] = list(plain)
    return cohort.make_model(arrays, record, measures=measures)


def _column_and_level(name: str, used: pd.DataFrame) -> tuple[str, str]:
    column = max((own for own in used if name.startswith(f"{own}=")), key=len)
    return column, name.removeprefix(f"{column}=")


@dataclass(frozen=True)
class Applied:
    """A stored model's scores of new people.

    Attributes
    ----------
    cohort : Cohort
        Those who were scored.
    scores, baseline : arrays of shape (n_people, n_outcomes)
        What imaging adds, and what their covariates alone predict.
    settings : dict
        As they were given to `stored_model`.
    left_out : dict of str to str
    notes : list of str
    methods : str
        Sentences for a manuscript.
    references : list of str
        What those cite.
    n_trained : int
    """

    cohort: Cohort
    scores: np.ndarray
    baseline: np.ndarray
    settings: dict[str, Any]
    left_out: dict[str, str]
    notes: list[str]
    methods: str
    references: list[str]
    n_trained: int

    @property
    def column(self) -> str | None:
        """These people's column that is named as the model's phenotype, in any letter case."""
        return _named(self.cohort, self.settings["column"])


def _named(cohort: Cohort, name: str) -> str | None:
    alike = (own for own in cohort.phenotypes if str(own).casefold() == name.casefold())
    return name if name in cohort.phenotypes else next(alike, None)


def apply_stored(cohort: Cohort, analysis: str, options: Any, title: Title) -> Applied:
    """Score each person by the model that an earlier run stored.

    Parameters
    ----------
    cohort : Cohort
    analysis : str
        The name of the analysis that stored it.
    options : dataclass
        The analysis's. ``trained`` says where the model is; those that shape a fit do nothing.
    title : callable
        `bidsconn.measure_title`.

    Returns
    -------
    Applied
    """
    stored = cohort.load_model(analysis, options.trained)
    people, settings, notes = stored.cohort, stored.settings, list(stored.notes)
    changed = [one.name for one in fields(options) if getattr(options, one.name) != one.default]
    if idle := [name for name in changed if name not in ("trained", "phenotype", "permutations")]:
        notes.append(f"These options do nothing to a stored model: {', '.join(idle)}.")
    recipe = Recipe(**settings["recipe"])
    model, sets = _usable_model(stored, recipe, notes)
    covariates = _covariates(people, settings["covariates"], model, notes)
    features, references = recipe.methods(sets, people, title)
    methods = (
        f"A ridge regression model that had been trained on {stored.n_trained:,} other "
        f"participants was applied unchanged to {counted(len(people), 'participant')}, without "
        f"site effects. {features}"
    )
    scores, baseline = model.scores(sets, covariates), model.baseline(covariates)
    return Applied(
        people,
        scores,
        baseline,
        settings,
        stored.left_out,
        notes,
        methods,
        references,
        stored.n_trained,
    )


def _usable_model(
    stored: Any, recipe: Recipe, notes: list[str]
) -> tuple[LinearModel, dict[str, FeatureSet]]:
    """The stored model, or its fallback if these people have no amplitudes, with their features."""
    arrays, names = stored.arrays, stored.settings["sets"]
    sets, causes = {}, {}
    for name in names:
        try:
            sets[name] = feature_set(stored.cohort, name, recipe, stored.positions)
        except Skip as skip:
            causes[name] = skip.cause.rstrip(".")
    fallback = stored.settings.get("fallback_sets", names)
    if causes.keys() - set(fallback):
        names = fallback
        second = [key for key in arrays if key.startswith(FALLBACK)]
        arrays = {key.removeprefix(FALLBACK): arrays[key] for key in second}
        notes.append(
            "These data have standardised series or none, so the version of the model without "
            "signal amplitudes was applied. The training run's scores are of the full model."
        )
    model = LinearModel.from_arrays(arrays, names)
    lost = 0.0
    for name in (name for name in names if name in causes):
        lost += float(model.shares[name])
        if lost > MOST_LOST:
            cause = f"the model rests on '{name}', which these data do not allow: {causes[name]}"
            raise Skip(cause, "Train one without those features.")
        notes.append(f"The features '{name}' count as average: {causes[name]}.")
    return model, {name: sets[name] for name in names if name in sets}


def _covariates(
    cohort: Cohort, terms: list[dict[str, Any]], model: LinearModel, notes: list[str]
) -> np.ndarray:
    """The model's covariates in these people, from columns of the same name. NaN is unknown."""
    import pandas as pd

    values = np.full((len(cohort), len(terms)), np.nan)
    remarks = {}
    for place, term in enumerate(terms):
        name = term["column"]
        if column := _named(cohort, name):
            given = cohort.variable(column)
            if term["level"] is None:
                values[:, place] = pd.to_numeric(given, errors="coerce")
            else:
                values[:, place] = _indicator(given, term["level"], term["levels"])
        if unknown := np.isnan(values[:, place]).sum():
            remarks[name] = (
                f"The model's covariate '{name}' is missing, or coded in another way, in "
                f"{counted(unknown, 'participant')}. Missing values count as average."
            )
        centre, gain = (model.adjustment[key][place] for key in ("centre", "gain"))
        if term["level"] is None and gain:
            reach = FURTHEST / gain
            if far := (np.abs(values[:, place] - centre) > reach).sum():
                notes.append(
                    f"In {counted(far, 'participant')}, '{name}' is over {FURTHEST} standard "
                    "deviations from the training mean, and was cut to that. Check its unit."
                )
            values[:, place] = values[:, place].clip(centre - reach, centre + reach)
    notes += remarks.values()
    return values


def _indicator(given: pd.Series, level: str, levels: list[str]) -> np.ndarray:
    """Who has a level. NaN for all if there are new levels, as 0 and 1 are beside 1 and 2."""
    texts = given.map(lambda value: f"{value:g}" if isinstance(value, float) else value.casefold())
    if not set(texts[given.notna()]) <= {name.casefold() for name in levels}:
        return np.full(len(given), np.nan)
    return np.where(given.isna(), np.nan, texts == level.casefold())
