"""Translation of a cohort's connectomes: cross-validated, or by a stored model."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bidsconn import Cohort, Context, Result, Skip, TrainedModel
from bidsconn.stats import defined_mean, significant
from bidsconn.stats.blocks import allocate, blocks
from bidsconn.stats.wiring import OwnWiring, own_wiring
from bidsconn_plugins.translation import Options, report
from bidsconn_plugins.translation.regression import Fitted
from bidsconn_plugins.translation.report import NAMES, SOURCES
from bidsconn_plugins.translation.scales import SC, Connectomes
from bidsconn_plugins.translation.validation import LEAST_DOF, Translation, evaluate, translate

MOST_WRITTEN_VALUES = 25_000_000
_SCORES = ("r", "r_mean", "demeaned_r", "rank", "top1", "p", "rank_covariates")


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Cross-validate both directions, and store a model of each that is fitted on everyone."""
    found = translate(
        cohort.sc.edges,
        cohort.fc.edges,
        design=cohort.design,
        fc_measure=cohort.fc_measure,
        folds=options.folds,
        permutations=options.permutations,
        context=context,
    )
    arrays = {
        f"{NAMES[target]}_{key}": values
        for target, (_, fitted) in found.items()
        for key, values in fitted.arrays().items()
    }
    held_out = {target: translation for target, (translation, _) in found.items()}
    result = _scored(held_out, cohort, context)
    result.model = cohort.make_model(
        arrays, {"fc_measure": cohort.fc_measure}, measures=["fc", "sc"]
    )
    result.methods = report.methods(cohort, options, held_out["fc"].adjusted.n_folds)
    for target, translation in held_out.items():
        result.features[NAMES[target]] = report.feature(target, translation.predicted)
    is_small = len(cohort) * len(cohort.regions) ** 2 <= MOST_WRITTEN_VALUES
    if options.matrices or (options.matrices is None and is_small):
        result.predicted = _matrices(result, cohort)
    elif options.matrices is None:
        result.notes.append("Predicted matrices were not written. Set translation.matrices=true.")
    return result


def apply(cohort: Cohort, options: Options, context: Context) -> Result:
    """Predict from each modality that people have, and score those who have both."""
    models = {}
    for target, source in SOURCES.items():
        if _anyone_has(cohort, source):
            models[target] = cohort.load_model("translation", str(options.trained), [source])
    if not models:
        raise Skip("no one has SC or FC that the model can be applied to")
    result = Result({f"{name}_{key}": None for name in NAMES.values() for key in _SCORES})
    notes = [note for model in models.values() for note in model.notes]
    if paired := _paired(cohort, models):
        both = paired.load_model("translation", str(options.trained))
        found = {target: _tested(both, target, options, context) for target in SOURCES}
        result = _scored(found, both.cohort, context)
        notes.append(f"The scores are of the {len(both.cohort)} participants with SC and FC.")
    for target, model in models.items():
        predicted = _in_units(model, target, context)
        feature = report.feature(target, predicted)
        result.features[NAMES[target]] = cohort.aligned(feature, model.cohort)
    if not paired:
        result.findings = [report.unscored(target, model) for target, model in models.items()]
        result.figures = [report.predicted_figure(result.features, cohort.regions)]
    used = {id for model in models.values() for id in model.cohort.ids}
    reasons = {id: why for model in models.values() for id, why in model.left_out.items()}
    return replace(
        result,
        predicted=_matrices(result, cohort) if options.matrices in (None, True) else {},
        methods=report.applied_methods(models, paired),
        notes=[*dict.fromkeys(notes), *result.notes, report.NO_MEASUREMENT],
        left_out={id: why for id, why in reasons.items() if id not in used},
    )


def _scored(found: dict[str, Translation], cohort: Cohort, context: Context) -> Result:
    """What is reported of people who have both, with every p-value gated by own wiring."""
    wiring = own_wiring(cohort, context)
    regions = report.regions_table(found, cohort, wiring)
    summary = {
        f"{NAMES[target]}_{key}": value
        for target, translation in found.items()
        for key, value in _summary(translation, wiring).items()
    }
    for name in NAMES.values():
        summary[f"{name}_regions_significant"] = significant(regions.data[f"{name}_q"]).sum()
    tables = {"scores": report.scores_table(found), "regions": regions}
    if cohort.regions.networks is not None:
        tables["networks"] = report.networks_table(found, cohort, wiring)
    tables["participants"] = report.participants_table(found, cohort)
    return Result(
        summary=summary | wiring.summary,
        tables=tables,
        figures=report.figures(found, cohort, regions),
        findings=[report.finding(target, found[target], cohort.design, wiring) for target in found],
        references=report.REFERENCES,
    )


def _summary(found: Translation, wiring: OwnWiring) -> dict[str, Any]:
    adjusted, covariates = found.adjusted, found.covariates
    return {
        "r": defined_mean(found.r, 0),
        "r_mean": defined_mean(found.r_mean, 0),
        "demeaned_r": adjusted.demeaned_r.mean(),
        "rank": adjusted.rank,
        "top1": adjusted.top1,
        "top1_chance": adjusted.top1_chance,
        "p": wiring.gate(found.test.p),
        "rank_p": found.test.p,
        "demeaned_r_unadjusted": found.unadjusted.demeaned_r.mean(),
        "rank_unadjusted": found.unadjusted.rank,
        "demeaned_r_covariates": covariates.demeaned_r.mean() if covariates else None,
        "rank_covariates": covariates.rank if covariates else None,
    }


def _matrices(result: Result, cohort: Cohort) -> dict[str, dict[str, np.ndarray]]:
    """The features' rows by person, for whoever has one."""
    return {
        name: {
            id: edges
            for id, edges in zip(cohort.ids, feature.values, strict=True)
            if not np.isnan(edges).all()
        }
        for name, feature in result.features.items()
    }


def _anyone_has(cohort: Cohort, need: str) -> bool:
    with suppress(Skip):
        return bool(cohort.having(need))
    return False


def _paired(cohort: Cohort, models: dict[str, TrainedModel]) -> Cohort | None:
    """The new people who have both modalities, if they are enough to be scored."""
    if len(models) < len(SOURCES):
        return None
    both = set.intersection(*(set(model.cohort.ids) for model in models.values()))
    if not both & set(cohort.ids):
        return None
    paired = cohort.take(np.isin(cohort.ids, list(both))).having("fc", "sc")
    return paired if paired.design.dof >= LEAST_DOF else None


def _fitted(model: TrainedModel, target: str) -> Fitted:
    prefix = f"{NAMES[target]}_"
    own = {key.removeprefix(prefix): a for key, a in model.arrays.items() if key.startswith(prefix)}
    return Fitted.from_arrays(own)


def _connectomes(model: TrainedModel, side: str, context: Context) -> Connectomes:
    """One modality of the new people, over those of the model's edges that they have."""
    kept = model.edge_positions[model.edge_positions >= 0]
    kind = SC if side == "sc" else model.cohort.fc_measure
    return Connectomes.of(model.cohort.matrices(side).edges, kind, context, kept)


def _in_units(model: TrainedModel, target: str, context: Context) -> np.ndarray:
    """The predicted edges among the cohort's regions; NaN for a region that the model lacks."""
    is_present, cohort = model.edge_positions >= 0, model.cohort
    fitted = _fitted(model, target).over(is_present)
    inputs = _connectomes(model, SOURCES[target], context).inputs
    predicted = allocate(cohort.matrices(SOURCES[target]).edges.shape, np.float32)
    predicted[:] = np.nan
    kind = SC if target == "sc" else model.settings["fc_measure"]
    for rows in blocks(len(inputs), inputs.shape[1], least=32):
        edges = fitted.in_units(fitted.departures(inputs[rows]), kind)
        predicted[rows, model.edge_positions[is_present]] = edges
    return predicted


def _tested(model: TrainedModel, target: str, options: Options, context: Context) -> Translation:
    fitted = _fitted(model, target).over(model.edge_positions >= 0)
    inputs, outputs = (_connectomes(model, side, context) for side in (SOURCES[target], target))
    cohort, regions = model.cohort, model.positions[model.positions >= 0]
    found = evaluate(fitted, inputs, outputs, cohort.design, options.permutations, context)
    return replace(found, adjusted=found.adjusted.placed(regions, len(cohort.regions)))
