"""What the communication analysis says in words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bidsconn import Cohort, Finding, some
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


def findings(summary: Mapping[str, Any]) -> list[Finding]:
    """The best model beside its baselines, and the two tests."""

    def listed(*names: str) -> str:
        scores = {name: summary[f"r2_{name}"] for name in names}
        return "; ".join(f"{LABELS[k]}, {v:.3f}" for k, v in scores.items() if v is not None)

    return [
        Finding(
            f"Held-out R² of FC with the best predictor ({LABELS[summary['best_predictor']]})",
            summary["r2_best"],
            topic="function_from_structure",
            detail=f"Baselines: {listed('distance', 'proximity', 'group_mean')}. "
            f"Larger models: {listed('pair', 'multilinear', 'eigenmodes')}.",
        ),
        Finding(
            "R² of the cohort's mean FC with its best mean predictor from SC",
            summary["r2_template"],
            summary["r2_template_null"],
            summary["r2_template_p"],
            "function_from_structure",
            "Chance keeps FC's trend with distance." * (summary["r2_distance"] is not None),
        ),
        Finding(
            "Gain in correlation with FC from a person's own SC, over someone else's",
            summary["specificity"],
            summary["specificity_null"],
            summary["specificity_p"],
            "function_from_structure",
            f"With {LABELS[summary['specificity_predictor']]}, r is {summary['r_own']:.3f} from "
            f"their own SC and {summary['r_other']:.3f} from others', before any adjustment.",
            across_people=True,
        ),
    ]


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
        f"of {'Euclidean distance and ' * located}the training people's mean FC.",
        "The best fit between mean predictors and mean FC was compared with "
        f"{options.permutations:,} relabellings of the regions"
        f"{' that kept neighbours together and the trend of FC with distance' * located}.",
        "The structural decoupling index (Preti and Van De Ville 2019) used each person's own "
        "eigenmodes, split at half the energy of their series.",
    ]
    if models.specificity:
        sentences += [
            f"Whether {LABELS[models.matched]} from a person's own SC fitted their FC better than "
            f"from another's was tested with {options.permutations:,} permutations of people.",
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
    if cohort.regions.distances is None:
        said.append(
            "Not every region has coordinates, so there is no navigation and no distance "
            "baseline, the multilinear model lacks distance, and chance ignores distance."
        )
    if models.specificity is None:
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
