"""What translation reports: findings, tables, captions and methods."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bidsconn import (
    ALPHA,
    SMALL_AUC,
    Cohort,
    Feature,
    Figure,
    Finding,
    Regions,
    Table,
    TrainedModel,
    deferred,
    listed,
    measure_title,
)
from bidsconn.stats import Design, defined_mean, fdr, significant
from bidsconn.stats.wiring import METHODS, OwnWiring
from bidsconn_plugins.translation import Options
from bidsconn_plugins.translation.reduction import PRINCIPAL_COMPONENTS, is_large
from bidsconn_plugins.translation.scores import Scores
from bidsconn_plugins.translation.validation import SET_SIZE, Translation

# By what is predicted.
SOURCES = {"fc": "sc", "sc": "fc"}
NAMES = {target: f"{target}_from_{source}" for target, source in SOURCES.items()}
TITLES = {target: f"{target.upper()} from {source.upper()}" for target, source in SOURCES.items()}

NO_MEASUREMENT = (
    "A predicted matrix is mostly the training participants' mean, and the rest comes from the "
    "other modality. It is no measurement, so never test it against that modality."
)
REFERENCES = [
    """@article{jamison2025,
  author = {Jamison, Keith W. and Gu, Zijin and Wang, Qinxin and Tozlu, Ceren and Sabuncu, Mert R.
            and Kuceyeski, Amy},
  title = {Krakencoder: a unified brain connectome translation and fusion tool},
  journal = {Nature Methods},
  year = {2025},
  doi = {10.1038/s41592-025-02706-2}
}"""
]
_MODEL = (
    "a reduced-rank ridge regression on all edges, plus each edge's own value in the other modality"
)
_SCORING = (
    "Predictions were scored on log(1 + SC) and Fisher's z of correlations, z-scored within "
    "participants, by their demeaned correlation and their average rank (Jamison et al. 2025): the "
    "share of other participants' predictions that fitted a participant's departure from the mean "
    "worse than their own."
)
_SETS = (
    f"Predictions were compared and permuted within random sets of up to about {SET_SIZE} people."
)
_UNADJUSTED = "No covariate was adjusted for, so age, sex or motion may account for it."
_FIGURES = f"{__package__}.figures"


def finding(target: str, found: Translation, design: Design, wiring: OwnWiring) -> Finding:
    """The rank of a person's own prediction, beside the mean and the covariates alone."""
    source, scores = SOURCES[target].upper(), found.adjusted
    name = target.upper()
    detail = (
        "Predicted and measured departures from the training mean correlate at "
        f"r = {scores.demeaned_r.mean():.3f} (the demeaned correlation)."
    )
    if found.covariates:
        detail += (
            f" Without adjustment the rank is {found.unadjusted.rank:.2f}, and sites and "
            f"covariates alone give {found.covariates.rank:.2f}."
        )
    claim = Finding(
        f"Identifiability of participants by {name} predicted from their {source} (average rank)",
        scores.rank,
        0.5 if found.test.p is None else found.test.null,
        found.test.p,
        "function_from_structure" if target == "fc" else "structure_from_function",
        detail,
        across_people=True,
        small_below=SMALL_AUC,
        alternative="" if design.covariates.size else _UNADJUSTED,
        statement=f"Held-out participants' own {source} predicts their {name} better than "
        f"another's does in {scores.rank:.0%} of comparisons (over edges, "
        f"r = {defined_mean(found.r, 0):.3f}, against {defined_mean(found.r_mean, 0):.3f} for the "
        f"mean {name} alone)",
        figure="identification",
    )
    return wiring.qualify(claim)


def unscored(target: str, model: TrainedModel) -> Finding:
    """What a stored model did for people whose predictions cannot be checked."""
    name, source, count = target.upper(), SOURCES[target].upper(), len(model.cohort)
    return Finding(
        f"Participants with {name} predicted from {source}",
        count,
        statement=f"{name} was predicted from {source} (n = {count}) by a model trained on "
        f"{model.n_trained} participants; too few have both SC and FC to measure its accuracy",
        figure="predicted",
    )


def feature(target: str, edges: np.ndarray) -> Feature:
    """Everyone's predicted edges."""
    return Feature("edge", edges, f"{target.upper()} predicted from {SOURCES[target].upper()}")


def _models(found: Translation) -> dict[str, Scores]:
    if found.adjusted is found.unadjusted:
        return {"imaging": found.adjusted}
    models = {"imaging, adjusted": found.adjusted, "imaging": found.unadjusted}
    return models | ({"covariates alone": found.covariates} if found.covariates else {})


def scores_table(found: dict[str, Translation]) -> Table:
    """Each model beside its baselines."""
    rows: list[tuple[Any, ...]] = []
    for target, own in found.items():
        for name, scores in _models(own).items():
            r = defined_mean(own.r, 0) if name == "imaging" else np.nan
            numbers = float(r), scores.demeaned_r.mean(), scores.rank, scores.top1
            rows.append((TITLES[target], name, *numbers))
        chance = float(defined_mean(own.r_mean, 0)), np.nan, 0.5, own.adjusted.top1_chance
        rows.append((TITLES[target], "training mean", *chance))
    columns = {
        "direction": "What is predicted from what",
        "model": "What the prediction is made from. The training mean ranks at chance",
        "r": "Correlation of predicted with measured edges",
        "demeaned_r": "The same for their departures from the mean",
        "rank": "Share of others' predictions that fit a person worse than their own",
        "top1": "Share of people whom their own prediction fits best",
    }
    return Table(rows, columns, "Accuracy in held-out participants, beside its baselines.")


def participants_table(found: dict[str, Translation], cohort: Cohort) -> Table:
    """A row for each person."""
    data: dict[str, Any] = {"participant_id": cohort.ids}
    columns = {"participant_id": "Participant"}
    for target, own in found.items():
        for key, values, text in (
            ("r", own.r, "correlation of predicted with measured edges"),
            ("r_mean", own.r_mean, "the same for the training mean"),
            ("demeaned_r", own.adjusted.demeaned_r, "the same for adjusted departures from it"),
            ("rank", own.adjusted.own_ranks, "share of others' predictions that fit worse"),
        ):
            data[f"{NAMES[target]}_{key}"] = values
            columns[f"{NAMES[target]}_{key}"] = f"{TITLES[target]}: {text}"
    return Table(data, columns, "Accuracy in each held-out participant.")


def regions_table(found: dict[str, Translation], cohort: Cohort, wiring: OwnWiring) -> Table:
    """How predictable each region's edges are."""
    names = cohort.regions.names
    data, columns = _by_set(found, cohort, wiring, np.eye(len(names)))
    maps = tuple(f"{name}_demeaned_r" for name in NAMES.values())
    columns = {"region": "The region", **columns}
    return Table({"region": names, **data}, columns, "Accuracy over each region's edges.", maps)


def networks_table(found: dict[str, Translation], cohort: Cohort, wiring: OwnWiring) -> Table:
    """The same for the edges of each network's regions."""
    labels = np.where(cohort.regions.networks == "", "other", np.array(cohort.regions.networks))
    names = np.unique(labels)
    data, columns = _by_set(found, cohort, wiring, 1.0 * (names[:, None] == labels))
    columns = {"network": "The network", **columns}
    return Table({"network": names, **data}, columns, "Accuracy over each network's edges.")


def _by_set(
    found: dict[str, Translation], cohort: Cohort, wiring: OwnWiring, members: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    data, columns = {}, {}
    for target, own in found.items():
        r, p = own.adjusted.by_region(members, cohort.design)
        name, title = NAMES[target], TITLES[target]
        data[f"{name}_demeaned_r"] = r
        data[f"{name}_q"] = np.maximum(fdr(p), wiring.gate(own.test.p))
        columns[f"{name}_demeaned_r"] = f"{title}: demeaned correlation over its edges"
        columns[f"{name}_q"] = f"{title}: its false discovery rate, and at least the overall p"
    return data, columns


def figures(found: dict[str, Translation], cohort: Cohort, regions: Table) -> list[Figure]:
    """Everyone's scores, and a map for each direction in which some region is predictable."""
    matches = {
        TITLES[target]: (own.adjusted.matches, own.adjusted.places) for target, own in found.items()
    }
    correlations = {TITLES[target]: (own.r_mean, own.r) for target, own in found.items()}
    adjusted = ", after adjustment" if cohort.design.dof < len(cohort) - 1 else ""
    drawn = [
        Figure(
            "identification",
            "FC predicted from SC (a, b) and SC from FC (c, d), with a point for each held-out "
            "participant. (a, c) The correlation of their measured departure from the mean "
            f"connectome with the one predicted from their own scan{adjusted}; grey spans the "
            "middle 90% of those from other participants' scans. (b, d) That of their measured "
            "edges with the predicted ones, against the training mean's. Points "
            "above the line gain from their own scan.",
            deferred(f"{_FIGURES}:draw_identification", matches, correlations),
        )
    ]
    maps, passed = {}, {}
    for target, name in NAMES.items():
        if (is_passed := significant(regions.data[f"{name}_q"])).any():
            label = f"{TITLES[target]}, demeaned r"
            maps[label], passed[label] = regions.data[f"{name}_demeaned_r"], is_passed
    if maps:
        counts = [f"{own.sum()} for {label.partition(',')[0]}" for label, own in passed.items()]
        caption = (
            "Where edges are predictable: the correlation of predicted with measured departures "
            "from the mean, over each region's edges. Outlined regions are significant at a false "
            f"discovery rate of {ALPHA}: of {len(cohort.regions)}, {listed(counts)}."
        )
        draw = deferred(f"{_FIGURES}:draw_regions", cohort.regions, maps, passed)
        drawn.append(Figure("regions", caption, draw))
    return drawn


def predicted_figure(features: Mapping[str, Feature], regions: Regions) -> Figure:
    """The mean of what a stored model predicted."""
    means = {
        target: defined_mean(features[name].values, 0)
        for target, name in NAMES.items()
        if name in features
    }
    caption = "The predicted connectivity, averaged over participants. It is not a measurement."
    return Figure("predicted", caption, deferred(f"{_FIGURES}:draw_predicted", regions, means))


def methods(cohort: Cohort, options: Options, n_folds: int) -> str:
    """The paragraph for a manuscript."""
    sentences = [
        f"Each participant's whole FC ({measure_title(cohort.fc_measure)}) was predicted from "
        f"their SC ({measure_title(cohort.sc_measure)}), and the reverse, by {_MODEL}, "
        f"in {n_folds}-fold cross-validation.",
        _SCORING,
        f"The rank was tested by {options.permutations:,} permutations of predictions within "
        "folds, with the null's variance doubled for the folds' dependence.",
        cohort.design.describe(),
    ]
    if is_large(len(cohort)):
        reduction = (
            "As the cohort is large, the regression was solved on each modality's "
            f"{PRINCIPAL_COMPONENTS} leading principal components in the training participants."
        )
        sentences += [reduction, _SETS]
    if cohort.design.dof < len(cohort) - 1:
        sentences.append("The adjustment was fitted on training participants.")
    return " ".join(filter(None, [*sentences, METHODS]))


def applied_methods(models: dict[str, TrainedModel], scored: Cohort | None) -> str:
    """The paragraph for a run that applied a stored model."""
    directions = " and ".join(TITLES[target] for target in models)
    count = next(iter(models.values())).n_trained
    text = f"A model trained on {count} participants predicted {directions}, by {_MODEL}."
    if scored is None:
        return text
    test = (
        "The rank was tested by permuting predictions among participants, with the null's "
        "variance corrected for the degrees of freedom of any adjustment."
    )
    sets = _SETS if is_large(len(scored)) else ""
    return " ".join(filter(None, [text, _SCORING, test, sets, scored.design.describe(), METHODS]))
