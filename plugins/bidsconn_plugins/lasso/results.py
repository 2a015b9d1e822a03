"""Turns the lasso's outcome into a summary, tables, findings and words."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from bidsconn import Cohort, Feature, Figure, Finding, Result, Table
from bidsconn.stats.consensus import describe_support
from bidsconn.stats.missing import defined_mean
from bidsconn.stats.references import REDDI
from bidsconn_plugins.lasso import Options, figures
from bidsconn_plugins.lasso.outcome import (
    GainTest,
    Interval,
    Outcome,
    gain_test,
    paired_difference,
    standard_error,
)
from bidsconn_plugins.lasso.regression import PENALTIES
from bidsconn_plugins.lasso.supports import CONTROLS, VARIANTS, reduced_name
from bidsconn_plugins.lasso.variants import TEST_PREDICTORS

COMPARISONS = (
    ("structural", "nonstructural"),
    ("structural", "random"),
    ("structural", "nearest"),
    ("structural", "lasso"),
    ("reduced", "lasso"),
    ("adaptive", "lasso"),
)
TIBSHIRANI = """@article{tibshirani1996,
  author = {Tibshirani, Robert},
  title = {Regression shrinkage and selection via the lasso},
  journal = {Journal of the Royal Statistical Society, Series B},
  volume = {58},
  pages = {267--288},
  year = {1996}
}"""


def describe(outcome: Outcome, cohort: Cohort, options: Options) -> Result:
    """Everything that the analysis reports."""
    families = cohort.design.families[outcome.tested]
    every = outcome.scores | {"reduced": outcome.scores[reduced_name(options.delta)]}
    scores = {name: every[name] for name in VARIANTS if name in every}
    means = {name: defined_mean(values, 0) for name, values in scores.items()}
    errors = {name: standard_error(values, families) for name, values in scores.items()}
    usable = [name for name, values in means.items() if np.isfinite(values).any()]
    differences = {
        (first, second): paired_difference(scores[first], scores[second], families)
        for first, second in COMPARISONS
        if second in usable
    }
    # Where every pair is structural, the controls are the structural support over again.
    tests = {
        control: gain_test(gains, size_matched=control != "nonstructural")
        for control, gains in outcome.gains.items()
        if "nonstructural" in usable
    }
    summary = _summary(outcome, means, tests)
    by_delta = _by_delta(outcome, families, options)
    by_person = {name: defined_mean(values, 1) for name, values in scores.items()}
    return Result(
        summary=summary,
        tables={
            "regions": _regions(cohort, outcome, means, errors),
            "comparisons": _comparisons(differences),
            "reduced": by_delta,
            "people": _people(cohort, outcome, by_person),
        },
        matrices={f"{name}coefficients": b for name, b in outcome.coefficients.items()},
        figures=_figures(cohort, outcome, means, errors, by_delta, tests),
        findings=_findings(summary, differences, tests, len(outcome.tested)),
        features={
            f"r2_{name}": Feature("regional", values, f"Test R² from {VARIANTS[name]}")
            for name, values in scores.items()
            if options.per_person
        },
        methods=_methods(cohort, outcome, options),
        references=[REDDI, TIBSHIRANI],
        notes=_notes(cohort, outcome, options, usable),
    )


def _summary(
    outcome: Outcome, means: dict[str, np.ndarray], tests: dict[str, GainTest]
) -> dict[str, Any]:
    summary: dict[str, Any] = {
        f"r2_{name}": defined_mean(means[name], 0) if name in means else None for name in VARIANTS
    }
    for control in CONTROLS:
        test, key = tests.get(control), f"gain_over_{control}"
        summary[key] = test and test.gain
        summary[f"{key}_null"] = test and test.chance
        summary[f"{key}_p"] = test and test.p
    degree = outcome.regional["degree"]
    return summary | {
        "n_tested": len(outcome.tested),
        "support_density": degree.mean() / (len(degree) - 1),
        "adaptive_floor": np.median(outcome.floors),
    }


def _regions(
    cohort: Cohort, outcome: Outcome, means: dict[str, np.ndarray], errors: dict[str, np.ndarray]
) -> Table:
    data: dict[str, Any] = {"region": cohort.regions.names, **outcome.regional}
    columns = {
        "region": "The region predicted",
        "degree": "Its number of structural predictors",
        "penalty": "The plain lasso's cross-validated penalty",
        "predictors": "The plain lasso's number of non-zero coefficients",
    }
    for name in means:
        data |= {f"r2_{name}": means[name], f"se_{name}": errors[name]}
        columns[f"r2_{name}"] = f"Mean test R² from {VARIANTS[name]}"
        columns[f"se_{name}"] = "Its standard error across the people tested"
    maps = ("r2_lasso", "r2_structural", "r2_nonstructural")
    return Table(data, columns, "Test R² of each region", maps)


def _comparisons(differences: dict[tuple[str, str], Interval]) -> Table:
    columns = {
        "variant": "A variant of the lasso",
        "against": "The variant that it is compared with",
        "difference": "Mean difference in test R², over people and the regions that have both",
        "low": "Lower end of its 95% interval across the people tested",
        "high": "Upper end of that interval",
    }
    caption = (
        "Paired differences. The intervals describe the spread across people, and test nothing"
    )
    return Table([(*pair, *interval) for pair, interval in differences.items()], columns, caption)


def _by_delta(outcome: Outcome, families: np.ndarray, options: Options) -> Table:
    names = {delta: reduced_name(delta) for delta in sorted({options.delta, *options.deltas})}
    names[1.0] = "structural"
    scores = np.transpose([defined_mean(outcome.scores[name], 1) for name in names.values()])
    return Table(
        {
            "delta": list(names),
            "r2": defined_mean(scores, 0),
            "se": standard_error(scores, families),
        },
        {
            "delta": "Share of each region's structural edges that is kept, from the strongest",
            "r2": "Mean test R²",
            "se": "Its standard error across the people tested",
        },
        "The reduced lasso",
    )


def _people(cohort: Cohort, outcome: Outcome, by_person: dict[str, np.ndarray]) -> Table:
    data: dict[str, Any] = {"participant_id": [cohort.ids[row] for row in outcome.tested]}
    data |= {f"r2_{name}": values for name, values in by_person.items()}
    columns = {f"r2_{name}": f"Mean test R² from {VARIANTS[name]}" for name in by_person}
    return Table(data, {"participant_id": "A person tested"} | columns, "Test R² of each person")


def _figures(
    cohort: Cohort,
    outcome: Outcome,
    means: dict[str, np.ndarray],
    errors: dict[str, np.ndarray],
    by_delta: Table,
    tests: dict[str, GainTest],
) -> list[Figure]:
    drawn = [
        Figure(
            "regions",
            "Test R² of each region, sorted, with one standard error across the people tested.",
            partial(figures.sorted_regions, means, errors),
        ),
        Figure(
            "maps",
            "Test R² of the plain and the structural lasso, and what structure adds.",
            partial(figures.maps, cohort.regions, means),
        ),
        Figure(
            "reduced",
            "Mean test R² as more structural edges are kept; the plain lasso's coefficients.",
            partial(figures.reduced, by_delta, means, outcome.coefficients["lasso"]),
        ),
    ]
    caption = "The gain of structural predictors over each control, and with regions relabelled."
    return drawn + [Figure("nulls", caption, partial(figures.nulls, tests))] * bool(tests)


def _findings(
    summary: dict[str, Any],
    differences: dict[tuple[str, str], Interval],
    tests: dict[str, GainTest],
    tested: int,
) -> list[Finding]:
    findings = []
    for control, test in tests.items():
        _, low, high = differences["structural", control]
        detail = (
            f"With tuned penalties, R² is {summary['r2_structural']:.3f} against "
            f"{summary[f'r2_{control}']:.3f}"
        )
        if np.isfinite(low):
            detail += f"; across {tested} people the difference is {low:.3f} to {high:.3f} (95%)"
        label = (
            f"Test R² of a sparse lasso on structural neighbours, less that on {VARIANTS[control]}"
        )
        findings.append(
            Finding(label, test.gain, test.chance, test.p, "function_from_structure", f"{detail}.")
        )
    label = "Test R² of each region's series from all other regions, without SC"
    return [*findings, Finding(label, summary["r2_lasso"])]


def _methods(cohort: Cohort, outcome: Outcome, options: Options) -> str:
    design, deltas = cohort.design, sorted({options.delta, *options.deltas})
    if options.per_person:
        split = (
            f"Each participant was fitted alone, tested on the last {options.test_share:.0%} of "
            f"their volumes, and tuned on {options.folds} consecutive stretches of the rest."
        )
        support = f"the participant's own edges, at most {options.density:.0%} of region pairs"
    else:
        split = (
            f"Series of {len(cohort) - len(outcome.tested)} participants were pooled for training, "
            f"with up to {options.folds} inner folds by participant, and {len(outcome.tested)} "
            "were held out."
            + " Sites were spread evenly over the splits." * (len(design.site_names) > 1)
            + " Families were kept whole." * design.has_families
        )
        support = describe_support(options.prevalence, options.density)
    nearest = ", and as many nearest regions" * ("nearest" in outcome.scores)
    return (
        "Each region's z-scored series was predicted from those of other regions by the lasso "
        f"(Tibshirani 1996), following Reddi. {split} Each penalty was chosen by cross-validation "
        f"along a path of {PENALTIES} values. The structural support was {support}, from the "
        f"measure '{cohort.sc_measure}'. Predictors were all regions; all regions, with penalties "
        f"divided by edge frequency floored at {np.median(outcome.floors):g}; structural "
        f"neighbours; the strongest {', '.join(f'{100 * delta:g}%' for delta in deltas)} of them; "
        f"non-structural regions; as many random regions as structural ones{nearest}. Gains in "
        f"mean test R² over {min(options.test_regions, len(cohort.regions))} regions were tested "
        f"against {options.permutations} relabellings of the regions, at the plain lasso's "
        f"penalty, raised where needed to leave it at most {TEST_PREDICTORS} predictors."
    )


def _notes(cohort: Cohort, outcome: Outcome, options: Options, usable: list[str]) -> list[str]:
    isolated = int((outcome.regional["degree"] == 0).sum())
    notes = {
        f"SC is dense, so only its strongest edges, {options.density:.0%} of region pairs, count "
        "as structural; weaker edges count as non-structural.": outcome.capped,
        "Every pair of regions is structural, so there is no non-structural lasso and no "
        "test.": "nonstructural" not in usable,
        "Not every region has coordinates, so there is no nearest-region control.": (
            "nearest" not in usable
        ),
        f"Regions without a structural edge ({isolated}) are n/a in the structural and reduced "
        "lassos and their controls, and are left out of those means.": isolated,
        "Covariates are constant within a person, so z-scoring each series has removed them; "
        "no further adjustment is made.": cohort.design.covariates.size,
    }
    return [note for note, applies in notes.items() if applies]
