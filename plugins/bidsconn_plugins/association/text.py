"""What the association analysis says in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bidsconn import SMALL_D, Finding, Regions
from bidsconn_plugins.association import Options
from bidsconn_plugins.association.comparisons import MOTION_NOTE, Comparison
from bidsconn_plugins.association.linear import standardised
from bidsconn_plugins.association.tables import column_names, outcome, reliability_basis

_PLACES = {"regional": "regions", "edge": "edges"}
_NETWORKS = """@article{zalesky2010,
  author = {Zalesky, A. and Fornito, A. and Bullmore, E. T.},
  title = {Network-based statistic: Identifying differences in brain networks},
  journal = {NeuroImage}, year = {2010}, doi = {10.1016/j.neuroimage.2010.06.041}
}"""
_COMBAT = """@article{johnson2007,
  author = {Johnson, W. E. and Li, C. and Rabinovic, A.},
  title = {Adjusting batch effects in microarray expression data using empirical {B}ayes methods},
  journal = {Biostatistics}, volume = {8}, pages = {118--127}, year = {2007}
}"""


def subject(comparison: Comparison, phenotype: str | None) -> str:
    """What a comparison is of, as the start of a sentence."""
    feature, session = comparison.description, comparison.session
    words = {
        "phenotype": f"{feature}, by {phenotype}",
        "change": f"{feature}, change to session {session}",
        "interaction": f"{feature}, change to session {session}, by {phenotype}",
    }[comparison.question]
    return words[0].upper() + words[1:]


def findings(found: Sequence[Comparison], phenotype: str | None, regions: Regions) -> list[Finding]:
    """All of the first comparison's findings, and the first of each other's."""
    lists = [list(_findings(one, subject(one, phenotype), regions)) for one in found]
    return lists[0] + [others[0] for others in lists[1:]]


def _findings(comparison: Comparison, about: str, regions: Regions) -> Iterator[Finding]:
    figures, tests, places = outcome(comparison), comparison.tests, _PLACES.get(comparison.kind)
    finding = partial(Finding, topic=None if comparison.question == "change" else "phenotype")
    reliability = ""
    if (icc := figures.get("icc")) is not None:
        reliability = f" The median test-retest ICC is {icc:.2f}, {reliability_basis(comparison)}."
    if places:
        row, column = np.unravel_index(np.nanargmax(np.abs(tests["t"])), tests["t"].shape)
        (where,) = column_names(comparison, regions, np.array([column]))
        # A t or a count of edges grows with the people, so the effect's size is judged by d.
        unless_large = np.inf if np.nanmax(np.abs(tests["d"])) < SMALL_D else 0
        label = comparison.model.contrasts[row].label
        size = f"{standardised(label)}, d = {tests['d'][row, column]:.2f}"
        if comparison.is_log:
            size += f", a ratio of {np.exp(tests['effect'][row, column]):.3g}"
            size += "" if standardised(label) == label else f" {label}"
        yield finding(
            f"{about}: largest |t| over {places}",
            figures["max_t"],
            figures["max_t_null"],
            figures["p"],
            small_below=unless_large,
            detail=f"{figures['tests_significant']:,} of {figures['n_tests']:,} tests pass FDR "
            f"0.05, in {figures['n']:,} people. The largest is in {where} "
            f"({size}).{reliability}",
        )
    detail = (
        f"The 95% interval runs from {figures['mean_d_low']:.2f} to {figures['mean_d_high']:.2f}."
    )
    if comparison.is_log:
        detail += (
            f" That is a ratio of {figures['mean_ratio']:.3g} ({figures['mean_ratio_low']:.3g} to "
            f"{figures['mean_ratio_high']:.3g}); the test discounts what unequal spread explains."
        )
    what = f"the mean over {places}" if places else "it"
    yield finding(
        f"{about}: how much higher {what} is {_direction(figures['mean_contrast'])}, "
        f"in residual standard deviations{' of the change' if comparison.session else ''}",
        figures["mean_d"],
        0,
        figures["mean_p"],
        detail=detail if places else detail + reliability,
        small_below=SMALL_D,
    )
    if "network_p" in figures:
        label = f"{about}: edges in the largest network above the threshold"
        yield finding(
            label, figures["network_edges"], p=figures["network_p"], small_below=unless_large
        )


def _direction(contrast: str) -> str:
    """A contrast's label, as what follows "higher"; a quantity's d is per standard deviation."""
    level, is_difference, reference = contrast.partition(" − ")
    if is_difference:
        return f"in {level} than in {reference}"
    return standardised(contrast)


def methods(found: Sequence[Comparison], phenotype: str | None, options: Options) -> str:
    """The paragraph for a manuscript."""
    questions, count = {one.question for one in found}, f"{options.permutations:,}"
    features = "; ".join(dict.fromkeys(one.description for one in found))
    sentences = [
        f"We fitted a linear model to each value of these features: {features}.",
        "Effects were divided by their HC2 standard errors, which allow unequal variances.",
    ]
    if any(one.is_log for one in found):
        sentences.append(
            "On the log scale, effects are ratios of geometric means; a value that was zero in "
            "anyone was offset by its share of zeros times its mean in the others. As unequal "
            "spread shifts mean logarithms where arithmetic means are equal, only the part of each "
            "effect beyond a bound on that shift was tested."
        )
    if "phenotype" in questions:
        contrasts = "; ".join(contrast.label for contrast in found[0].model.contrasts)
        sentences.append(
            f"The effect of {phenotype} ({contrasts}) was tested in {found[0].model.design.n:,} "
            f"people with {count} Freedman-Lane permutations and {count} sign flips of the "
            "residuals, and the larger of the two two-sided p-values was kept."
        )
        if options.combat:
            sentences.append(
                "Sites were first harmonised with ComBat (Johnson et al. 2007), which was given "
                "the covariates but not the phenotype; site stayed in the model."
            )
    if change := next((one for one in found if one.question == "change"), None):
        related = ", and related to the phenotype in the same way"
        sentences.append(
            f"Each person's change between sessions was tested with {count} sign flips"
            f"{related if 'interaction' in questions else ''}; "
            f"test-retest reliability is ICC(3,1), {reliability_basis(change)}."
        )
        if MOTION_NOTE in change.model.notes:
            sentences.append(MOTION_NOTE)
    sentences += [
        found[0].model.design.describe(permuted=questions != {"change"}),
        "Within each feature and question, tests were corrected by the false discovery rate "
        "(Benjamini-Hochberg) and, separately, by the maximum statistic.",
    ]
    if any(one.kind == "edge" for one in found):
        sentences.append(
            "The network-based statistic (Zalesky et al. 2010) counted the edges in connected "
            f"networks with |t| above {options.threshold:g}."
        )
    return " ".join(filter(None, sentences))


def references(found: Sequence[Comparison], options: Options) -> list[str]:
    """BibTeX for what `methods` cites."""
    harmonised = options.combat and found[0].question == "phenotype"
    return [_NETWORKS] * any(one.kind == "edge" for one in found) + [_COMBAT] * harmonised
