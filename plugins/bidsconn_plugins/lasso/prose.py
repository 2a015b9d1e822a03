"""The lasso analysis in words."""

from __future__ import annotations

from typing import Any

import numpy as np

from bidsconn import SMALL_R2, Cohort, Finding
from bidsconn.stats import PermutationTest, spatial
from bidsconn.stats.consensus import describe_support
from bidsconn.stats.geometry import why_untestable
from bidsconn_plugins.lasso import Options
from bidsconn_plugins.lasso.gains import TEST_PREDICTORS
from bidsconn_plugins.lasso.outcome import Interval, Outcome
from bidsconn_plugins.lasso.regression import PENALTIES
from bidsconn_plugins.lasso.supports import VARIANTS

TIBSHIRANI = """@article{tibshirani1996,
  author = {Tibshirani, Robert},
  title = {Regression shrinkage and selection via the lasso},
  journal = {Journal of the Royal Statistical Society, Series B},
  volume = {58},
  pages = {267--288},
  year = {1996}
}"""


def findings(
    summary: dict[str, Any],
    differences: dict[tuple[str, str], Interval],
    tests: dict[str, PermutationTest],
    tested: int,
    untestable: str,
) -> list[Finding]:
    """Each gain against chance, and the plain lasso's R²."""
    gains = []
    for control, test in tests.items():
        _, low, high = differences["structural", control]
        detail = (
            "This gain is of sparse fits. Fully tuned, structural neighbours give an R² of "
            f"{summary['r2_structural']:.3f} and the others {summary[f'r2_{control}']:.3f}"
        )
        if np.isfinite(low):
            detail += f" (95% interval of the gap, over {tested} people: {low:.3f} to {high:.3f})"
        label = (
            "How much better a region's activity is predicted by its structural neighbours than "
            f"by {VARIANTS[control]} (gain in held-out R²)"
        )
        gains.append(
            Finding(
                label,
                test.value,
                test.null,
                test.p,
                "function_from_structure",
                f"{detail}.",
                small_below=SMALL_R2,
                untestable=untestable,
            )
        )
    label = "Share of a region's activity that all other regions predict (held-out R²)"
    r2 = summary["r2_lasso"]
    below = "Below 0, the prediction is further off than the series' own mean."
    return [*gains, Finding(label, r2, detail=below if r2 < 0 else "")]


def methods(cohort: Cohort, outcome: Outcome, options: Options) -> str:
    """The paragraph for a manuscript."""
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
    tested = "were described, and not tested."
    if not why_untestable(cohort.regions):
        tested = (
            f"were tested against up to {options.permutations} supports with as many edges of each "
            f"length, drawn from {spatial.METHODS}. The null distribution was raised by any lead "
            "that the real support had in series that follow distance alone and, for controls of "
            "equal size, to a mean of at least 0."
        )
    return (
        "Each region's z-scored series was predicted from those of other regions by the lasso "
        f"(Tibshirani 1996), following Reddi. {split} Each penalty was chosen by cross-validation "
        f"along a path of {PENALTIES} values. The structural support was {support}, from the "
        f"measure '{cohort.sc_measure}'. Predictors were all regions; all regions, with penalties "
        f"divided by edge frequency floored at {np.median(outcome.floors):g}; structural "
        f"neighbours; the strongest {', '.join(f'{100 * delta:g}%' for delta in deltas)} of them; "
        f"non-structural regions; as many random regions as structural ones{nearest}. Gains in "
        f"mean test R² over {min(options.test_regions, len(cohort.regions))} regions (at the plain "
        f"lasso's penalty, raised where needed to leave it at most {TEST_PREDICTORS} predictors) "
        f"{tested}"
    )


def notes(cohort: Cohort, outcome: Outcome, options: Options, usable: list[str]) -> list[str]:
    """What was not computed, and what the reader must know."""
    isolated = int((outcome.regional["degree"] == 0).sum())
    untestable = why_untestable(cohort.regions)
    cases = {
        f"SC is dense, so only its strongest edges, {options.density:.0%} of region pairs, count "
        "as structural; weaker edges count as non-structural.": outcome.capped,
        "Every pair of regions is structural, so there is no non-structural lasso and no "
        "test.": "nonstructural" not in usable,
        f"The gains are described, and not tested. {untestable}": untestable,
        f"Regions without a structural edge ({isolated}) are n/a in the structural and reduced "
        "lassos and their controls, and count as 0 in those means.": isolated,
        "Covariates are constant within a person, so z-scoring each series has removed them; "
        "no further adjustment is made.": cohort.design.covariates.size,
    }
    return [note for note, applies in cases.items() if applies]
