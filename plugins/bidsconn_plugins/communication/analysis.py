"""The communication analysis: turns the fitted models into a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from bidsconn import Cohort, Context, Feature, Figure, Result, Table, deferred
from bidsconn.stats.missing import defined_mean
from bidsconn_plugins.communication import Options, text
from bidsconn_plugins.communication.models import Models, fit
from bidsconn_plugins.communication.predictors import BASELINES, LABELS

_FIGURES = f"{__package__}.figures"


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Score models of communication, and their baselines, on held-out people."""
    models = fit(cohort, options, context)
    summary, regional = _summary(models), _regions(cohort, models)
    return Result(
        summary,
        {"models": _models(models), "regions": regional, "participants": _people(cohort, models)},
        figures=_figures(cohort, models, regional),
        findings=text.findings(summary),
        features={
            "decoupling": Feature("regional", models.decoupling[:, 0], "decoupling index"),
            "multilinear": Feature(
                "regional", models.r2["multilinear"][:, 1:], "R² of the multilinear model"
            ),
            "r2_best": Feature("scalar", models.r2["best"][:, 0], "R² of the best predictor"),
        },
        methods=text.methods(cohort, options, models),
        references=text.REFERENCES,
        notes=text.notes(cohort, models),
    )


def _summary(models: Models) -> dict[str, Any]:
    overall = {name: r2[:, 0].mean() for name, r2 in models.r2.items()}
    regional = {name: r2[:, 1:].mean() for name, r2 in models.r2.items()}
    own, size, test = models.matches.trace(), len(models.matches), models.specificity
    return {
        "best_predictor": models.best[0],
        "best_pair": list(models.pairs[0]),
        **{f"r2_{name}": overall.get(name) for name in LABELS},
        "regional_r2": regional,
        "eigenmode_share": models.eigenmode_share,
        "r2_template": models.group.value,
        "r2_template_null": models.group.null,
        "r2_template_p": models.group.p,
        "specificity_predictor": models.matched,
        "r_own": own / size,
        "r_other": (models.matches.sum() - own) / (size * (size - 1)),
        "specificity": test and test.value,
        "specificity_null": test and test.null,
        "specificity_p": test and test.p,
    }


def _models(models: Models) -> Table:
    baseline = models.r2.get("distance")
    rows = [
        (
            name,
            "baseline" if name in BASELINES else "model",
            r2[:, 0].mean(),
            r2[:, 0].std(ddof=1),
            np.nan if baseline is None else (r2[:, 0] > baseline[:, 0]).mean(),
            r2[:, 1:].mean(),
        )
        for name, r2 in models.r2.items()
    ]
    columns = {
        "model": "Model or baseline",
        "kind": "Whether it uses SC (model) or not (baseline)",
        "r2": "Held-out R² over all edges, mean over people",
        "sd": "Its standard deviation over people",
        "beats_distance": "Share of people in whom it is larger than that of distance",
        "regional_r2": "Held-out R² over a region's edges, mean over regions and people",
    }
    return Table(sorted(rows, key=lambda row: -row[2]), columns, "How well each model explains FC")


def _regions(cohort: Cohort, models: Models) -> Table:
    index, null = defined_mean(models.decoupling, 0)
    reached = models.r2["best"][:, 1:].max(axis=0) > 0
    best = zip(models.best[1:], reached, strict=True)
    pairs = zip(models.pairs[1:], reached, strict=True)
    data = {
        "region": cohort.regions.names,
        "best_predictor": [name if known else None for name, known in best],
        "best_pair": [" + ".join(pair) if known else None for pair, known in pairs],
        "decoupling": index,
        "decoupling_null": null,
        **{f"r2_{name}": r2[:, 1:].mean(axis=0) for name, r2 in models.r2.items()},
    }
    columns = {
        "region": "Region",
        "best_predictor": "The predictor that fits its FC best",
        "best_pair": "The pair of predictors that does",
        "decoupling": "Structural decoupling index (log₂), mean over people",
        "decoupling_null": "The same, with each eigenmode's sign flipped at random",
        **_r2_columns(models),
    }
    maps = ("r2_best", "r2_multilinear", "decoupling")
    return Table(data, columns, "Models of each region's FC", maps)


def _people(cohort: Cohort, models: Models) -> Table:
    own = models.matches.diagonal()
    data = {
        "participant_id": cohort.ids,
        "r_own": own,
        "r_other": (models.matches.sum(axis=0) - own) / (len(own) - 1),
        **{f"r2_{name}": r2[:, 0] for name, r2 in models.r2.items()},
    }
    columns = {
        "participant_id": "Participant",
        "r_own": f"Correlation of their FC with {LABELS[models.matched]}, from their own SC",
        "r_other": "The mean of that with other people's SC",
        **_r2_columns(models),
    }
    return Table(data, columns, "Each person's scores over all edges")


def _r2_columns(models: Models) -> dict[str, str]:
    return {f"r2_{name}": f"Held-out R² of {LABELS[name]}" for name in models.r2}


def _figures(cohort: Cohort, models: Models, regional: Table) -> list[Figure]:
    return [
        Figure(
            "models",
            "Held-out R² of each model with FC, beside the baselines (grey). Bars are means over "
            "people, and lines span the middle half of them.",
            deferred(f"{_FIGURES}:scores", models.r2),
        ),
        Figure(
            "regions",
            "Per region: the held-out R² of its best predictor and of the multilinear model, and "
            "the structural decoupling index, which is higher where activity follows SC less.",
            deferred(f"{_FIGURES}:maps", cohort.regions, regional),
        ),
        Figure(
            "tests",
            "The best fit between the cohort's mean predictors and its mean FC, against relabelled "
            "regions; and the gain from a person's own SC, against permuted people.",
            deferred(f"{_FIGURES}:tests", models.group, models.specificity),
        ),
    ]
