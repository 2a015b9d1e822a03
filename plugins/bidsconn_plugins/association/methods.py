"""The methods paragraph of the ``association`` analysis, and its references."""

from __future__ import annotations

from collections.abc import Sequence

from bidsconn import listed
from bidsconn.stats.permutation import FIRST_DRAWS
from bidsconn.stats.references import COMBAT
from bidsconn_plugins.association import Options
from bidsconn_plugins.association.coding import CROSSED_NOTE
from bidsconn_plugins.association.formula import spelt
from bidsconn_plugins.association.report import (
    FeatureEffects,
    in_a_sentence,
    noun_of,
    reliability_basis,
)
from bidsconn_plugins.association.resampling import LEAST_FOR_TAIL

MOTION_NOTE = "Comparisons of sessions were adjusted for the change in head motion."

_NETWORK_LEVEL = """@article{noble2022,
  author = {Noble, S. and Mejia, A. F. and Zalesky, A. and Scheinost, D.},
  title = {Improving power in functional magnetic resonance imaging by moving beyond cluster-level
           inference},
  journal = {Proceedings of the National Academy of Sciences}, volume = {119},
  pages = {e2203020119}, year = {2022}, doi = {10.1073/pnas.2203020119}
}"""
_PERMUTATIONS = """@article{freedman1983,
  author = {Freedman, D. and Lane, D.},
  title = {A nonstochastic interpretation of reported significance levels},
  journal = {Journal of Business and Economic Statistics}, volume = {1}, pages = {292--298},
  year = {1983}, doi = {10.1080/07350015.1983.10509354}
}"""
_TAIL = """@article{winkler2016,
  author = {Winkler, A. M. and Ridgway, G. R. and Douaud, G. and Nichols, T. E. and Smith, S. M.},
  title = {Faster permutation inference in brain imaging},
  journal = {NeuroImage}, volume = {141}, pages = {502--516}, year = {2016},
  doi = {10.1016/j.neuroimage.2016.05.068}
}"""
_NBS = """@article{zalesky2010,
  author = {Zalesky, A. and Fornito, A. and Bullmore, E. T.},
  title = {Network-based statistic: Identifying differences in brain networks},
  journal = {NeuroImage}, volume = {53}, pages = {1197--1207}, year = {2010},
  doi = {10.1016/j.neuroimage.2010.06.041}
}"""
_MARGINAL = """@article{guillaume2014,
  author = {Guillaume, B. and Hua, X. and Thompson, P. M. and Waldorp, L. and Nichols, T. E.},
  title = {Fast and accurate modelling of longitudinal and repeated measures neuroimaging data},
  journal = {NeuroImage}, volume = {94}, pages = {287--302}, year = {2014},
  doi = {10.1016/j.neuroimage.2014.03.029}
}"""
_CR2 = """@article{bell2002,
  author = {Bell, R. M. and McCaffrey, D. F.},
  title = {Bias reduction in standard errors for linear regression with multi-stage samples},
  journal = {Survey Methodology}, volume = {28}, pages = {169--181}, year = {2002}
}"""
_F_TEST = """@article{brown1974,
  author = {Brown, M. B. and Forsythe, A. B.},
  title = {The small sample behavior of some statistics which test the equality of several means},
  journal = {Technometrics}, volume = {16}, pages = {129--132}, year = {1974},
  doi = {10.1080/00401706.1974.10489158}
}"""


def methods(found: Sequence[FeatureEffects], phenotype: str | None, options: Options) -> str:
    """The paragraph for a manuscript."""
    questions = {one.question for one in found}
    count = f"{options.permutations:,}"
    model = found[0].effects.model
    names = list(dict.fromkeys(in_a_sentence(one.description) for one in found))
    features = listed(names) if len(names) < 3 else f"each of the following: {'; '.join(names)}"
    sentences = [f"We fitted a general linear model to {features}."]
    if model.visits is None:
        sentences.append(
            "Effects were divided by their HC2 standard errors, which allow unequal variances."
        )
    if "model" in questions:
        sentences += _model_sentences(found[0], options)
    if any(one.effects.is_log for one in found):
        sentences.append(
            "On the log scale, effects are ratios of geometric means; a value that was zero in "
            "anyone was offset by its share of zeros times its mean in the others. As unequal "
            "spread shifts mean logarithms where arithmetic means are equal, only the part of each "
            "effect beyond a bound on that shift was tested."
        )
    if "phenotype" in questions:
        contrasts = "; ".join(contrast.label for contrast in model.contrasts)
        sentences.append(
            f"The effect of {phenotype} ({contrasts}) was tested in {model.design.n:,} "
            f"people with {count} permutations (Freedman and Lane 1983) and {count} sign flips of "
            "the residuals, and the larger of the two two-sided p-values was kept."
        )
    if options.combat:
        sentences.append(
            "Sites were first harmonised with ComBat (Johnson et al. 2007), which was given the "
            "covariates but not the phenotype; site stayed in the model."
        )
    if "change" in questions:
        change = next(one for one in found if one.question == "change")
        related = ", and related to the phenotype in the same way"
        sentences.append(
            f"Each person's change between sessions was tested with {count} sign flips"
            f"{related if 'interaction' in questions else ''}; "
            f"test-retest reliability is ICC(3,1), {reliability_basis(change)}."
        )
        if MOTION_NOTE in change.effects.model.notes:
            sentences.append(MOTION_NOTE)
    sentences += [
        model.design.take(model.first_rows).describe(permuted=model.permutable),
        "Within each measure and comparison, tests were corrected by the false discovery rate "
        "(Benjamini-Hochberg) and, separately, by the maximum statistic.",
    ]
    if options.permutations >= LEAST_FOR_TAIL:
        sentences.append(
            "P-values beyond the reach of the resampling came from a gamma distribution fitted to "
            "it (Winkler et al. 2016)."
        )
    if any(one.effects.tests.maxima.shape[1] < options.permutations for one in found):
        sentences.append(
            f"Where the first {FIRST_DRAWS} draws put every family-wise p-value of a large family "
            "of tests far above 0.05, the rest were drawn only for tests whose uncorrected p-value "
            "was not."
        )
    if not (shared := model.at_shared_sites).all():
        sentences.append(
            f"Groups were compared within sites, and {(~shared).sum():,} participants were at "
            "sites with a single group."
        )
    for condition in dict.fromkeys(one.controls for one in found if one.controls):
        nouns = listed(dict.fromkeys(noun_of(one) for one in found if one.controls == condition))
        sentences.append(
            f"For {nouns}, an effect had to hold in the same direction {condition}, and the "
            "largest p-value was kept."
        )
    if any(one.by_network for one in found):
        sentences.append(
            "At the level of networks (Noble et al. 2022), we tested each person's mean over the "
            "edges within or between networks, or over a network's regions, as a family of its own."
        )
    if any(one.kind == "edge" for one in found):
        sentences.append(
            "The network-based statistic (NBS; Zalesky et al. 2010) counted the edges in connected "
            f"components with |t| above {options.threshold:g}"
            f"{', or an F that is as rare' if model.joint else ''}."
        )
    return " ".join(filter(None, sentences))


def _model_sentences(tested: FeatureEffects, options: Options) -> list[str]:
    assert tested.formula
    model, count = tested.effects.model, f"{options.permutations:,}"
    sentences = [
        f"The model was {tested.formula}, with continuous variables centred and each factor's "
        "levels weighted equally."
    ]
    if options.sessions == "average":
        sentences.append("Each person's values were averaged over their sessions.")
    if model.visits is not None:
        sentences.append(
            f"All {model.design.n:,} observations entered one marginal model (Guillaume et al. "
            "2014), fitted by least squares, with cluster-robust CR2 standard errors (Bell and "
            "McCaffrey 2002); each person's residuals were resampled together."
        )
    if CROSSED_NOTE in model.notes:
        sentences.append(CROSSED_NOTE)
    nulls = f"{count} sign flips of the residuals (the wild bootstrap)"
    if model.permutable:
        nulls += f" and {count} permutations (Freedman and Lane 1983), keeping the larger p-value"
    sentences.append(
        f"The term {spelt(tested.formula.tested)} was tested in {len(model.first_rows):,} people "
        f"with {nulls}."
    )
    if model.joint:
        sentences.append(
            f"Its {model.joint.rank} contrasts were tested together by an F whose denominator "
            "allows unequal variances (after Brown and Forsythe 1974)."
        )
    return sentences


def references(found: Sequence[FeatureEffects], options: Options) -> list[str]:
    """BibTeX for what `methods` cites."""
    cited = [_TAIL] if options.permutations >= LEAST_FOR_TAIL else []
    models = [one.effects.model for one in found if one.question in ("phenotype", "model")]
    if models and models[0].permutable:
        cited.append(_PERMUTATIONS)
    if any(one.kind == "edge" for one in found):
        cited.append(_NBS)
    if any(one.by_network for one in found):
        cited.append(_NETWORK_LEVEL)
    if options.combat:
        cited.append(COMBAT)
    if found[0].effects.model.visits is not None:
        cited += [_MARGINAL, _CR2]
    if found[0].effects.joint:
        cited.append(_F_TEST)
    return cited
