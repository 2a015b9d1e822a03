"""Turns held-out scores into a summary, tables, findings and words."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bidsconn import ALPHA, Cohort, Figure, Finding, Result, Table
from bidsconn.stats import fdr, permutation_p
from bidsconn.stats.consensus import describe_adjustment, describe_support
from bidsconn.stats.missing import defined_mean
from bidsconn.stats.references import REDDI
from bidsconn_plugins.inference import Options, figures
from bidsconn_plugins.inference.prediction import Scores, held_share, regional_p

DIRECTIONS = {"fc_from_sc": "FC from SC", "sc_from_fc": "SC from FC"}
BELOW_ZERO = "An R² below 0 means that predictions are further off than those people's own mean."


class Regional(NamedTuple):
    """One model in one direction. Per region: mean test R², its SD over splits, and chance."""

    r2: np.ndarray
    sd: np.ndarray
    null: np.ndarray


def describe(shared: Scores, own: Scores, cohort: Cohort, options: Options) -> Result:
    """Everything that the analysis reports, from the consensus mask and from people's own."""
    models = _models(shared, "") | _models(own, "_paper")
    draws = {
        direction + suffix: defined_mean(scores.ridge_draws[:, row], 1)
        for suffix, scores in (("", shared), ("_paper", own))
        for row, direction in enumerate(DIRECTIONS)
    }
    summary: dict[str, Any] = {}
    for name, model in models.items():
        summary[f"r2_{name}"] = defined_mean(model.r2, 0)
        summary[f"r2_{name}_null"] = defined_mean(model.null, 0)
        if name in draws:
            summary[f"r2_{name}_p"] = permutation_p(draws[name][0], draws[name][1:])
    if cohort.design.covariates.size:
        # Permuting residuals is soundest where they are the target's, as for FC from SC.
        for end in ("_p", "_paper_p"):
            keys = f"r2_fc_from_sc{end}", f"r2_sc_from_fc{end}"
            summary[keys[1]] = np.maximum(summary[keys[0]], summary[keys[1]])
    p = np.array([regional_p(shared.ridge_draws[:, row]) for row in range(2)])
    q = fdr(p)
    predicted = (q < ALPHA) & (shared.ridge_draws[0] > 0)
    summary["regions_significant"] = (q < ALPHA).any(axis=0).sum()
    summary["regions_predicted"] = predicted.any(axis=0).sum()
    return Result(
        summary=summary,
        tables={"regions": _regions(cohort, models, p, q), "models": _overview(models, summary)},
        figures=_figures(cohort, models, draws, summary),
        findings=[
            *map(partial(_finding, summary), DIRECTIONS, predicted.sum(axis=1)),
            _paper_finding(summary),
        ],
        methods=_methods(cohort, options),
        references=[REDDI],
        notes=_notes(np.isnan(p).any(axis=0).sum()),
    )


def _models(scores: Scores, suffix: str) -> dict[str, Regional]:
    models = {}
    for model, splits, null in (
        ("", scores.ridge, scores.ridge_draws[1:]),
        ("_knn", scores.knn, scores.knn_chance),
    ):
        r2 = defined_mean(splits, 0)
        sd, chance = np.sqrt(defined_mean((splits - r2) ** 2, 0)), defined_mean(null, 0)
        for row, direction in enumerate(DIRECTIONS):
            models[direction + model + suffix] = Regional(r2[row], sd[row], chance[row])
    return models


def _labels(name: str) -> tuple[str, str, str]:
    """The direction, the model and the mask, in words."""
    direction = next(words for key, words in DIRECTIONS.items() if name.startswith(key))
    return (
        direction,
        "k-NN" if "_knn" in name else "ridge",
        "own" if "_paper" in name else "consensus",
    )


def _regions(cohort: Cohort, models: dict[str, Regional], p: np.ndarray, q: np.ndarray) -> Table:
    data: dict[str, Any] = {"region": cohort.regions.names}
    columns = {"region": "The region"}
    for name, model in models.items():
        what = "{}, by {}, with the {} mask".format(*_labels(name))
        data |= {f"r2_{name}": model.r2, f"sd_{name}": model.sd, f"null_{name}": model.null}
        columns[f"r2_{name}"] = f"Mean test R² of {what}"
        columns[f"sd_{name}"] = "Its standard deviation over splits"
        columns[f"null_{name}"] = "Its mean with people permuted"
        if name in DIRECTIONS:
            row = list(DIRECTIONS).index(name)
            data |= {f"p_{name}": p[row], f"q_{name}": q[row]}
            columns[f"p_{name}"] = "Its permutation p-value"
            columns[f"q_{name}"] = "That p-value after FDR, over regions and both directions"
    return Table(data, columns, "Prediction in each region", ("r2_fc_from_sc", "r2_sc_from_fc"))


def _overview(models: dict[str, Regional], summary: dict[str, Any]) -> Table:
    rows = [
        (*_labels(name), *(summary.get(f"r2_{name}{end}", np.nan) for end in ("", "_null", "_p")))
        for name in models
    ]
    columns = {
        "direction": "What is predicted from what",
        "model": "The regression",
        "mask": "The edges that FC is summed over; each person's own, as in the paper, leak SC",
        "r2": "Mean test R² over regions and splits; below 0 is worse than the test people's mean",
        "null": "Its mean with people permuted",
        "p": "Its permutation p-value, for ridge",
    }
    return Table(rows, columns, "Every model beside chance")


def _figures(
    cohort: Cohort,
    models: dict[str, Regional],
    draws: dict[str, np.ndarray],
    summary: dict[str, Any],
) -> list[Figure]:
    maps = {f"R², {words}": models[name].r2 for name, words in DIRECTIONS.items()}
    nulls = {
        "Mean R², {0}, {2} mask".format(*_labels(name)): (values, summary[f"r2_{name}_p"])
        for name, values in draws.items()
    }
    return [
        Figure(
            "regions",
            "Test R² of each region, sorted, with one SD over splits; dashed lines are chance. "
            "An R² below 0 is worse than the held-out people's own mean. In the lower row, FC is "
            "summed over each person's own edges, which leaks SC into it.",
            partial(figures.sorted_regions, {_labels(name): m for name, m in models.items()}),
        ),
        Figure(
            "maps",
            "Test R² of ridge regression with the consensus mask.",
            partial(figures.maps, cohort.regions, maps),
        ),
        Figure(
            "nulls",
            "Ridge regression's mean test R², against that with people permuted.",
            partial(figures.nulls, nulls),
        ),
    ]


def _finding(summary: dict[str, Any], direction: str, regions: int) -> Finding:
    r2, null, p = (summary[f"r2_{direction}{end}"] for end in ("", "_null", "_p"))
    detail = f"Regions with a positive R² at FDR {ALPHA}: {regions}."
    if r2 <= 0 and p < ALPHA:
        detail = f"It beats chance (p = {p:.2g}), so the two are related. {detail}"
        p = None
    if r2 <= 0:
        detail = f"{BELOW_ZERO} {detail}"
    target, source = DIRECTIONS[direction].split(" from ")
    label = f"How well a region's total {source} predicts its total {target} in new people (R²)"
    finding = partial(Finding, label, r2, null, p, detail=detail, across_people=True)
    return finding("function_from_structure" if target == "FC" else "structure_from_function")


def _paper_finding(summary: dict[str, Any]) -> Finding:
    return Finding(
        "FC from SC as in the paper, with FC summed over each person's own edges (R²)",
        summary["r2_fc_from_sc_paper"],
        summary["r2_fc_from_sc_paper_null"],
        detail="Where SC is sparse, both sums follow the person's number of edges, so chance alone "
        "can score highly.",
    )


def _methods(cohort: Cohort, options: Options) -> str:
    share = held_share(options.test_share, len(cohort))
    return (
        f"Following Reddi, each region's summed absolute FC ({cohort.fc_measure}) was predicted "
        f"across participants from its summed SC ({cohort.sc_measure}), and the reverse, by ridge "
        f"and k-nearest-neighbour regression, tuned on up to {options.folds} inner folds. R² was "
        f"averaged over {options.repeats} splits that each held out {share:.0%} of "
        "participants. FC was summed over "
        f"{describe_support(options.prevalence, options.density)}; the original sum over each "
        "participant's own edges, which depends on their SC, is reported for comparison. Ridge "
        f"regression was tested against {options.permutations} permutations of FC among "
        "participants, with the false discovery rate controlled over regions and both directions. "
        + describe_adjustment(cohort.design)
        + " The overall p-value of SC from FC is the larger of the two directions'."
        * bool(cohort.design.covariates.size)
    ).strip()


def _notes(unscored: int) -> list[str]:
    note = (
        f"Regions whose summed SC or FC does not vary across people ({unscored}) are n/a, and are "
        "left out of the means. A region without a consensus edge is one of them."
    )
    return [note] if unscored else []
