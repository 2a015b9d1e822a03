"""What the communication analysis reports: its summary, tables, findings, methods and notes."""

from __future__ import annotations

from typing import Any

import numpy as np

from bidsconn import (
    SMALL_R,
    SMALL_R2,
    Cohort,
    Finding,
    Table,
    format_estimate,
    listed,
    measure_title,
    some,
)
from bidsconn.stats import defined_mean, significant, spatial, wiring
from bidsconn.stats.geometry import why_untestable
from bidsconn.stats.means import mean_interval
from bidsconn_plugins.communication import Options
from bidsconn_plugins.communication.models import CommunicationFit, Specificity
from bidsconn_plugins.communication.regression import BASELINES, LABELS

_REFERENCES = [
    """@article{crofts2009,
  author = {Crofts, J. J. and Higham, D. J.},
  title = {A weighted communicability measure applied to complex brain networks},
  journal = {Journal of the Royal Society Interface}, volume = {6}, pages = {411--414},
  year = {2009}, doi = {10.1098/rsif.2008.0484}
}""",
    """@article{goni2014,
  author = {Go{\\~n}i, J. and van den Heuvel, M. P. and Avena-Koenigsberger, A. and
    {Velez de Mendizabal}, N. and Betzel, R. F. and Griffa, A. and Hagmann, P. and
    Corominas-Murtra, B. and Thiran, J.-P. and Sporns, O.},
  title = {Resting-brain functional connectivity predicted by analytic measures of network
    communication},
  journal = {Proceedings of the National Academy of Sciences}, volume = {111}, pages = {833--838},
  year = {2014}, doi = {10.1073/pnas.1315529111}
}""",
    """@article{lambiotte2011,
  author = {Lambiotte, R. and Sinatra, R. and Delvenne, J.-C. and Evans, T. and Barahona, M. and
    Latora, V.},
  title = {Flow graphs: Interweaving dynamics and structure},
  journal = {Physical Review E}, volume = {84}, pages = {017102}, year = {2011},
  doi = {10.1103/PhysRevE.84.017102}
}""",
    """@article{seguin2018,
  author = {Seguin, C. and van den Heuvel, M. P. and Zalesky, A.},
  title = {Navigation of brain networks},
  journal = {Proceedings of the National Academy of Sciences}, volume = {115},
  pages = {6297--6302}, year = {2018}, doi = {10.1073/pnas.1801351115}
}""",
    """@article{preti2019,
  author = {Preti, M. G. and Van De Ville, D.},
  title = {Decoupling of brain function from structure reveals regional behavioral specialization
    in humans},
  journal = {Nature Communications}, volume = {10}, pages = {4747}, year = {2019},
  doi = {10.1038/s41467-019-12765-7}
}""",
]


def references(cohort: Cohort) -> list[str]:
    """The works that the methods cite. Without coordinates there is no navigation."""
    located = cohort.regions.distances is not None
    return [entry for entry in _REFERENCES if located or "seguin2018" not in entry]


def summary(fit: CommunicationFit) -> dict[str, Any]:
    """The headline numbers."""
    overall = {name: r2[:, 0].mean() for name, r2 in fit.r2.items()}
    regional = {name: r2[:, 1:].mean() for name, r2 in fit.r2.items()}
    q = np.array([comparison.q for comparison in fit.template.comparisons])
    best, specificity = fit.template.best, fit.specificity.test
    return {
        "best_predictor": fit.best[0],
        "best_pair": list(fit.pairs[0]),
        **{f"r2_{name}": overall.get(name) for name in LABELS},
        "regional_r2": regional,
        "eigenmode_share": fit.eigenmode_share,
        "r2_template": best.value,
        "r2_template_null": best.null,
        "r2_template_p": best.p,
        "comparisons_significant": None if np.isnan(q).all() else significant(q).sum(),
        "specificity_predictor": fit.specificity.predictor,
        "r_own": float(fit.specificity.r_own.mean()),
        "r_other": float(fit.specificity.r_other.mean()),
        "specificity": specificity.value,
        "specificity_null": specificity.null,
        "specificity_p": specificity.p,
        **fit.specificity.wiring.summary,
    }


def tables(cohort: Cohort, fit: CommunicationFit) -> dict[str, Table]:
    """Every table, by name."""
    return {
        "models": _models_table(fit),
        "comparisons": _comparisons_table(fit),
        "regions": _regions_table(cohort, fit),
        "participants": _people_table(cohort, fit),
    }


def _models_table(fit: CommunicationFit) -> Table:
    baseline = fit.r2.get("distance")
    rows = [
        (
            name,
            "baseline" if name in BASELINES else "model",
            r2[:, 0].mean(),
            r2[:, 0].std(ddof=1),
            np.nan if baseline is None else (r2[:, 0] > baseline[:, 0]).mean(),
            r2[:, 1:].mean(),
        )
        for name, r2 in fit.r2.items()
    ]
    columns = {
        "model": "Model or baseline",
        "kind": "Whether it uses SC's routes (model) or not (baseline)",
        "r2": "Held-out R² over all edges, mean over people",
        "sd": "Its standard deviation over people",
        "beats_distance": "Share of people in whom it is larger than that of distance",
        "regional_r2": "Held-out R² over a region's edges, mean over regions and people",
    }
    return Table(sorted(rows, key=lambda row: -row[2]), columns, "How well each model predicts FC.")


def _comparisons_table(fit: CommunicationFit) -> Table:
    columns = {
        "better": "The predictor with the higher mean R² over all edges",
        "worse": "The other",
        "lead": "The difference in R², mean over people",
        "share": "Share of people in whom it is positive",
        "p": "The larger two-sided p-value, across people and against spatial surrogates",
        "q": "The false discovery rate over this table",
    }
    rows = [tuple(comparison) for comparison in fit.template.comparisons]
    return Table(rows, columns, "Paired tests between the predictors.")


def _regions_table(cohort: Cohort, fit: CommunicationFit) -> Table:
    reached = fit.r2["best"][:, 1:].max(axis=0) > 0
    best = zip(fit.best[1:], reached, strict=True)
    pairs = zip(fit.pairs[1:], reached, strict=True)
    data = {
        "region": cohort.regions.names,
        "best_predictor": [name if known else None for name, known in best],
        "best_pair": [" + ".join(pair) if known else None for pair, known in pairs],
        "decoupling": defined_mean(fit.decoupling, 0),
        "decoupling_null": defined_mean(fit.decoupling_null, 0),
        **{f"r2_{name}": nan_if_constant(r2[:, 1:].mean(axis=0)) for name, r2 in fit.r2.items()},
    }
    columns = {
        "region": "Region",
        "best_predictor": "The predictor that fits its FC best",
        "best_pair": "The pair of predictors that does",
        "decoupling": "Structural decoupling index (log₂), mean over people",
        "decoupling_null": "The same, with each eigenmode's sign flipped at random",
        **_r2_columns(fit),
    }
    maps = ("r2_best", "r2_multilinear", "decoupling")
    return Table(data, columns, "Models of each region's FC.", maps)


def _people_table(cohort: Cohort, fit: CommunicationFit) -> Table:
    specificity = fit.specificity
    data = {
        "participant_id": cohort.ids,
        "r_own": specificity.r_own,
        "r_other": specificity.r_other,
        **{f"r2_{name}": r2[:, 0] for name, r2 in fit.r2.items()},
    }
    columns = {
        "participant_id": "Participant",
        "r_own": f"Correlation of their FC with {LABELS[specificity.predictor]}, from their own SC",
        "r_other": "The mean of that with other people's SC",
        **_r2_columns(fit),
    }
    return Table(data, columns, "Each participant's scores over all edges.")


def nan_if_constant(r2: np.ndarray) -> np.ndarray:
    """An R² is exactly 0 only where the predictor is constant, as for a disconnected region."""
    return np.where(r2 == 0, np.nan, r2)


def _r2_columns(fit: CommunicationFit) -> dict[str, str]:
    return {f"r2_{name}": f"Held-out R² of {LABELS[name]}" for name in fit.r2}


def findings(cohort: Cohort, fit: CommunicationFit) -> list[Finding]:
    """The best model beside its baselines, its test, and the test of people's own SC."""
    untestable = why_untestable(cohort.regions)
    test = fit.template.best
    chance = "" if test.p is None else f", against {test.null:.0%} for spatial surrogates"
    template = Finding(
        "R² of the cohort's mean FC with the best predictor from SC",
        test.value,
        test.null,
        test.p,
        topic="function_from_structure",
        detail=""
        if untestable
        else "The null model preserves the effect of distance, and spatial autocorrelation.",
        small_below=SMALL_R2,
        untestable=untestable,
        alternative=spatial.HUBS if fit.template.rests_on_hubs else "",
        statement=f"The best predictor from SC explains {test.value:.0%} of the variance in the "
        f"cohort's mean FC{chance}",
        figure="models",
    )
    return [
        _best_finding(cohort, fit, not untestable),
        template,
        _specificity_finding(fit.specificity),
    ]


def _best_finding(cohort: Cohort, fit: CommunicationFit, is_tested: bool) -> Finding:
    r2 = {name: values[:, 0].mean() for name, values in fit.r2.items()}
    best = fit.best[0]

    def scores(*names: str) -> str:
        return "; ".join(f"{LABELS[name]}, {r2[name]:.3f}" for name in names if name in r2)

    sentences = [
        f"Baselines: {scores(*BASELINES)}.",
        f"Larger models: {scores('pair', 'multilinear', 'eigenmodes')}.",
    ]
    if is_tested:
        beaten = listed(
            LABELS[comparison.worse]
            for comparison in fit.template.comparisons
            if comparison.better == best and significant(comparison.q)
        )
        sentences.append(f"In paired tests it beats {beaten or 'no other predictor or baseline'}.")
    interval = mean_interval(fit.r2["best"][:, 0], cohort.design.families)
    return Finding(
        f"Held-out R² of FC with the best predictor ({LABELS[best]})",
        r2["best"],
        topic="function_from_structure",
        detail=" ".join(sentences),
        statement=f"The best predictor from SC, {LABELS[best]}, explains {r2['best']:.0%} of the "
        f"variance in a held-out participant's FC ({format_estimate('R²', r2['best'], interval)})",
        figure="models",
    )


def _specificity_finding(specificity: Specificity) -> Finding:
    test = specificity.ungated
    detail = (
        f"With {LABELS[specificity.predictor]}, r is {specificity.r_own.mean():.3f} from their own "
        f"SC and {specificity.r_other.mean():.3f} from others', before any adjustment."
    )
    statement = ""
    if np.isfinite(test.value):
        statement = (
            f"A participant's FC is predicted {'less well' if test.value < 0 else 'better'} by "
            f"their own SC than by another's ({format_estimate('difference in r', test.value)})"
        )
    finding = Finding(
        "Gain in correlation with FC from a participant's own SC, over another's",
        test.value,
        test.null,
        test.p,
        topic="function_from_structure",
        detail=detail,
        across_people=True,
        small_below=SMALL_R,
        statement=statement,
        figure="" if specificity.test.p is None else "tests",
    )
    return finding if test.p is None else specificity.wiring.qualify(finding)


def methods(cohort: Cohort, fit: CommunicationFit, options: Options) -> str:
    """The paragraph for a manuscript."""
    design = cohort.design
    located = cohort.regions.distances is not None
    navigation = ", navigation (Seguin et al. 2018)" if located else ""
    distance_term = "distance, " if located else ""
    distance_baseline = "Euclidean distance, its inverse, " if located else ""
    sentences = [
        f"From each participant's SC ({measure_title(cohort.sc_measure)}) we computed "
        "communicability (Crofts and "
        "Higham 2009), shortest paths with costs of 1/weight, search information (Goñi et al. "
        f"2014), mean first-passage time{navigation} and the "
        f"flow graph at Markov time {options.flow_time:g} (Lambiotte et al. 2011); costs were "
        "inverted, so that larger values meant easier communication.",
        f"FC ({measure_title(cohort.fc_measure)}) was predicted, over all edges and per region, "
        "from each of "
        "these and from direct SC, from the best one and the best pair, from a multilinear model "
        f"of {distance_term}shortest paths and communicability, and from a weighted sum "
        "of the eigenmodes of the normalised Laplacian.",
        f"Predictors were selected and coefficients fitted on training participants in "
        f"{fit.n_folds}-fold cross-validation. R² was the squared correlation of predicted with "
        f"observed FC in held-out participants. The baselines were {distance_baseline}the "
        "harmonic mean of the two regions' strengths, and the training participants' mean FC.",
        "The structural decoupling index (Preti and Van De Ville 2019) used each participant's own "
        "eigenmodes, split at half the energy of their time series.",
    ]
    if fit.template.best.p is not None:
        sentences.append(
            "The largest R² between the cohort's mean FC and a mean predictor was tested against "
            f"{options.permutations:,} {spatial.METHODS}. Differences between predictors were "
            "tested both against these surrogates and by sign flips across participants; the "
            "larger p-value was kept, and the false discovery rate was controlled at 0.05."
        )
    if fit.specificity.test.p is not None:
        sentences += [
            f"Whether {LABELS[fit.specificity.predictor]} fitted a participant's FC better when "
            "computed from their own SC than from another's was tested with up to "
            f"{options.permutations:,} permutations of participants.",
            wiring.METHODS,
            design.describe(),
        ]
        if fit.specificity.subcohorts > 1:
            sentences.append(
                f"As the cohort was large, both tests pooled {fit.specificity.subcohorts} "
                "subcohorts, each adjusted and permuted on its own."
            )
        if design.dof < design.n - 1:
            squares = ""
            if design.with_squares().dof < design.dof:
                squares = ", which included the covariates' squares,"
            sentences.append(f"The adjustment{squares} applied to these two tests alone.")
    return " ".join(filter(None, sentences))


def notes(cohort: Cohort, fit: CommunicationFit) -> list[str]:
    """What could not be computed, and why."""
    said = []
    if reason := why_untestable(cohort.regions):
        said.append(f"The models are described, and not tested within participants. {reason}")
    if cohort.regions.distances is None:
        said.append("Without coordinates, there is no navigation model and no distance baseline.")
    if fit.specificity.test.p is None:
        said.append(
            "Participants' own SC was not tested against others': too few can be permuted, or "
            "they do not differ in both SC and FC."
        )
    if cohort.sc_measure in LABELS:
        said.append(
            f"SC is already indirect ({measure_title(cohort.sc_measure)}): 'direct SC' stands "
            "for that measure, and the other models were computed on top of it."
        )
    gaps = np.isnan(fit.decoupling)
    if gaps.all():
        said.append("The decoupling index needs time series or Pearson correlations.")
    elif gaps.any():
        said.append(
            f"The SC of {some(np.array(cohort.ids)[gaps.any(axis=1)])} has disconnected regions. "
            "Those have no decoupling index, and no communication with the rest."
        )
    return said
