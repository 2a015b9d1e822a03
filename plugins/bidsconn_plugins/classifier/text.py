"""The names, notes and methods paragraph of the ``classifier`` analysis."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from bidsconn import Cohort
from bidsconn.stats.references import LI_MATEOS
from bidsconn_plugins.classifier import Options
from bidsconn_plugins.classifier.evaluation import COMBINED, COVARIATES, NEW_SITE, Evaluation
from bidsconn_plugins.classifier.task import MODEL, UNADJUSTED, Task

REFERENCES = [
    LI_MATEOS,
    """@inproceedings{varoquaux2010,
  author = {Varoquaux, Gael and Baronnet, Flore and Kleinschmidt, Andreas and Fillard, Pierre
            and Thirion, Bertrand},
  title = {Detection of brain functional-connectivity difference in post-stroke patients
           using group-level covariance modeling},
  booktitle = {Medical Image Computing and Computer-Assisted Intervention},
  year = {2010}
}""",
]


def model_labels(names: Iterable[str], options: Options, fc_measure: str) -> dict[str, str]:
    """Say in a few words what each model is fitted on."""
    known = {
        MODEL: "imaging model",
        "tangent": "tangent space of the correlations",
        "fc": f"edges of {fc_measure}",
        "amplitude": "regional amplitudes",
        "edges": f"edges of {options.measure}",
        "frequency": f"graph frequencies of {options.measure}",
        "combos": f"significant graph metrics of {options.measure}",
        "metrics": f"all graph metrics of {options.measure}",
        "feizi_metrics": "all graph metrics of feizi",
        UNADJUSTED: "imaging model, not adjusted for covariates",
        NEW_SITE: "imaging model, trained on other sites",
        COVARIATES: "site and covariates",
        COMBINED: "imaging, site and covariates",
    }
    return {name: known.get(name, name) for name in names}


def cautions(cohort: Cohort, found: Evaluation, options: Options) -> list[str]:
    """What was not computed, and what the reader must know."""
    design, notes = cohort.design, []
    if COVARIATES not in found.figures:
        notes.append(
            "With no site or covariate, auc_covariates and auc_combined are not computed, and any "
            "difference between the groups, such as age, sex or motion, can drive the AUC."
        )
    if len(design.site_names) == 1:
        return [*notes, "With one site, auc_within_site is auc, and no site can be left out."]
    shares = np.bincount(design.sites, cohort.groups.labels) / np.bincount(design.sites)
    if pure := list(design.site_names[(shares == 0) | (shares == 1)]):
        notes.append(f"Sites with one group add nothing to auc_within_site: {', '.join(pure)}.")
    if options.comparisons and NEW_SITE not in found.figures:
        notes.append("No site was left out, as without one of them only one group remains.")
    return notes


def methods(cohort: Cohort, task: Task, options: Options, folds: int, repeats: int) -> str:
    """A paragraph for a manuscript."""
    groups, design = cohort.groups, cohort.design
    cases = int(groups.labels.sum())
    sets = model_labels(task.stacked, options, cohort.fc_measure)
    if "tangent" in sets:
        sets["tangent"] += f" (Varoquaux et al. 2010; shrinkage {options.shrinkage:g})"
    several_sites = len(design.site_names) > 1
    adjusted = ", ".join(["site"] * several_sites + design.covariate_names)
    sentences = [
        f"{cases} people with {groups.column} {groups.other} were told from {len(cohort) - cases} "
        f"with {groups.column} {groups.reference} by ridge regression on: "
        f"{'; '.join(sets.values())}.",
        "Feature sets and penalties were averaged by their marginal likelihood.",
        "Sites were harmonised by ComBat." * task.combat,
        f"Features and labels were adjusted linearly for {adjusted}." * bool(adjusted),
        f"Every step was fitted inside the training folds of {repeats} × {folds}-fold "
        "cross-validation, and each person's held-out scores were averaged.",
        f"The AUC was tested against {options.permutations} permutations of the labels"
        + " within sites" * several_sites
        + ", among people of similar propensity given the covariates" * bool(design.covariate_names)
        + ", with the model refitted for each.",
        "Families were kept whole in permutations and folds." * design.has_families,
        "Intervals are Wilson's at 95%, widened to match the spread of the permutations.",
    ]
    if task.stepwise:
        sentences.append(
            f"For comparison (Li and Mateos 2019), {'weighted' if options.weighted else 'binary'} "
            "degree, clustering, closeness and local efficiency of each region at a density of "
            f"{options.density:g} were reduced to at most {options.selected} by forward selection "
            "for a linear discriminant, with and without a rank test at 0.05 beforehand."
        )
    return " ".join(filter(None, sentences))
