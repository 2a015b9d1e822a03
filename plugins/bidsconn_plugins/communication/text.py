"""What the communication analysis says in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bidsconn import SMALL_R, SMALL_R2, Cohort, Finding, Regions, some
from bidsconn.stats import significant, spatial, wiring
from bidsconn.stats.geometry import why_untestable
from bidsconn_plugins.communication import Options
from bidsconn_plugins.communication.models import Models
from bidsconn_plugins.communication.predictors import LABELS

REFERENCES = [
    """@article{crofts2009,
  author = {Crofts, J. J. and Higham, D. J.},
  title = {A weighted communicability measure applied to complex brain networks},
  journal = {Journal of the Royal Society Interface}, volume = {6}, pages = {411--414},
  year = {2009}
}""",
    """@article{goni2014,
  author = {Go{\\~n}i, J. and van den Heuvel, M. P. and Avena-Koenigsberger, A. and others},
  title = {Resting-brain functional connectivity predicted by analytic measures of network
    communication},
  journal = {Proceedings of the National Academy of Sciences}, volume = {111}, pages = {833--838},
  year = {2014}
}""",
    """@article{lambiotte2011,
  author = {Lambiotte, R. and Sinatra, R. and Delvenne, J.-C. and others},
  title = {Flow graphs: Interweaving dynamics and structure},
  journal = {Physical Review E}, volume = {84}, pages = {017102}, year = {2011}
}""",
    """@article{seguin2018,
  author = {Seguin, C. and van den Heuvel, M. P. and Zalesky, A.},
  title = {Navigation of brain networks},
  journal = {Proceedings of the National Academy of Sciences}, volume = {115},
  pages = {6297--6302}, year = {2018}
}""",
    """@article{preti2019,
  author = {Preti, M. G. and Van De Ville, D.},
  title = {Decoupling of brain function from structure reveals regional behavioral specialization
    in humans},
  journal = {Nature Communications}, volume = {10}, pages = {4747}, year = {2019}
}""",
]


def within_people(summary: Mapping[str, Any], models: Models, regions: Regions) -> list[Finding]:
    """The best model beside its baselines, and its test."""

    def listed(*names: str) -> str:
        scores = {name: summary[f"r2_{name}"] for name in names}
        return "; ".join(f"{LABELS[k]}, {v:.3f}" for k, v in scores.items() if v is not None)

    best, untestable = summary["best_predictor"], why_untestable(regions)
    sentences = [
        f"Baselines: {listed('strength', 'distance', 'proximity', 'group_mean')}.",
        f"Larger models: {listed('pair', 'multilinear', 'eigenmodes')}.",
    ]
    if not untestable:
        beaten = [c.worse for c in models.comparisons if c.better == best and significant(c.q)]
        names = ", ".join(LABELS[name] for name in beaten) or "no other predictor or baseline"
        sentences.append(f"In paired tests it beats {names}.")
    return [
        Finding(
            f"Held-out R² of FC with the best predictor ({LABELS[best]})",
            summary["r2_best"],
            topic="function_from_structure",
            detail=" ".join(sentences),
        ),
        Finding(
            "R² of the cohort's mean FC with its best mean predictor from SC",
            models.group.value,
            models.group.null,
            models.group.p,
            "function_from_structure",
            "" if untestable else "Chance keeps distance and smoothness.",
            small_below=SMALL_R2,
            untestable=untestable,
            alternative=spatial.HUBS if models.rests_on_hubs else "",
        ),
    ]


def specificity(models: Models) -> Finding:
    """The test of people's own SC, which must also hold without their per-region factors."""
    test = models.specificity
    finding = Finding(
        "Gain in correlation with FC from a person's own SC, over someone else's",
        test.value,
        test.null,
        test.p,
        "function_from_structure",
        f"With {LABELS[models.matched]}, r is {models.r_own:.3f} from their own SC and "
        f"{models.r_other:.3f} from others', before any adjustment.",
        across_people=True,
        small_below=SMALL_R,
    )
    return finding if test.p is None else models.wiring.qualify(finding)


def methods(cohort: Cohort, options: Options, models: Models) -> str:
    """The paragraph for a manuscript."""
    located, design = cohort.regions.distances is not None, cohort.design
    sentences = [
        f"From each person's SC ({cohort.sc_measure}) we computed communicability (Crofts and "
        "Higham 2009), shortest paths with costs of 1/weight, search information (Goñi et al. "
        f"2014), mean first-passage time{', navigation (Seguin et al. 2018)' * located} and the "
        f"flow graph at time {options.flow_time:g} (Lambiotte et al. 2011); costs were turned "
        "into strengths by their reciprocal.",
        f"FC ({cohort.fc_measure}) was predicted, over all edges and per region, from each of "
        "these and from direct SC, from the best one and the best pair, from a multilinear model "
        f"of {'distance, ' * located}shortest paths and communicability, and from a weighted sum "
        "of the eigenmodes of the normalised Laplacian.",
        f"Choices and coefficients came from training people in {models.n_folds}-fold "
        "cross-validation, and scores are squared correlations in held-out people, beside those "
        f"of {'Euclidean distance, ' if located else ''}the harmonic mean of the two "
        "regions' strengths, and the training people's mean FC.",
        "The structural decoupling index (Preti and Van De Ville 2019) used each person's own "
        "eigenmodes, split at half the energy of their series.",
    ]
    if models.group.p is not None:
        sentences.append(
            "The best fit between mean predictors and mean FC was compared with "
            f"{options.permutations:,} {spatial.METHODS}. Differences between predictors were "
            "tested against those and by sign flips across people, keeping the larger p-value, at "
            "a false discovery rate of 0.05."
        )
    if models.specificity.p is not None:
        sentences += [
            f"Whether {LABELS[models.matched]} from a person's own SC fitted their FC better than "
            f"from another's was tested with up to {options.permutations:,} permutations of "
            "people.",
            wiring.METHODS,
            design.describe(),
        ]
        if design.dof < design.n - 1:
            squares = ", which included the covariates' squares," * (
                design.with_squares().dof < design.dof
            )
            sentences.append(f"The adjustment{squares} applied to this test alone.")
    return " ".join(filter(None, sentences))


def notes(cohort: Cohort, models: Models) -> list[str]:
    """What could not be computed, and why."""
    said = []
    if reason := why_untestable(cohort.regions):
        said.append(f"The models are described, and not tested within people. {reason}")
    if cohort.regions.distances is None:
        said.append("There is no navigation, and distance is in no baseline or model.")
    if models.specificity.p is None:
        said.append(
            "People's own SC was not tested against other people's: too few can be permuted, or "
            "they do not differ in both SC and FC."
        )
    if cohort.sc_measure in LABELS:
        said.append(
            f"SC is already indirect ({cohort.sc_measure}): 'direct SC' stands for that measure, "
            "and the other models were computed on top of it."
        )
    gaps = np.isnan(models.decoupling[:, 0])
    if gaps.all():
        said.append("The decoupling index needs series or Pearson correlations.")
    elif gaps.any():
        said.append(
            f"The SC of {some(np.array(cohort.ids)[gaps.any(axis=1)])} has disconnected regions. "
            "Those have no decoupling index, and no communication with the rest."
        )
    return said
