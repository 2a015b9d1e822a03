"""The part of the analysis that scores inferred networks against measured SC."""

from __future__ import annotations

from functools import partial

import numpy as np

from bidsconn import SMALL_R, Cohort, Context, Figure, Finding, Result, Skip, Table, to_matrix
from bidsconn.stats import PermutationTest, spatial
from bidsconn.stats.geometry import Geometry, why_untestable
from bidsconn_plugins.deconvolution import Options, figures
from bidsconn_plugins.deconvolution.pooling import Pool
from bidsconn_plugins.deconvolution.prior import spatial_prior
from bidsconn_plugins.deconvolution.scores import (
    STRONG_SHARE,
    distance_alone,
    eigenvector_shares,
    match_beyond_distance,
    recovery_scores,
)

KEYS = ("sc_r", "sc_auc", "sc_p")
PEOPLE_AT_ONCE = 16
# The suffix in the summary of each estimate that is always scored, and its name in tables.
ESTIMATES = {
    "": "deconvolved",
    "_no_prior": "deconvolved, no prior",
    "_prior": "prior alone",
    "_null": "deconvolved, shuffled by length",
    "_others": "others' mean SC",
}


def recover(
    cohort: Cohort, pool: Pool, options: Options, context: Context, *, has_prior: bool
) -> Result:
    """Score everyone's network beside its baselines, and test the group's beyond distance."""
    regions, sc, people = cohort.regions, cohort.sc, len(cohort)
    baselines = {f"_{name}": name for name in options.baselines}
    names, measures = ESTIMATES | baselines, list(map(cohort.matrices, baselines.values()))
    inferred, prior = cohort.matrices("deconvolved"), spatial_prior(regions)
    geometry, reason = Geometry.of(regions), why_untestable(regions)
    total_sc = sum(map(_unit, sc.edges), np.zeros(len(prior)))
    if not np.ptp(total_sc):
        raise Skip("measured SC is the same for every pair of regions")

    applied = np.maximum(prior, np.finfo(float).tiny) if has_prior else 1.0

    def score(block: range) -> tuple[list[np.ndarray], np.ndarray]:
        scores, total = [], np.zeros(len(prior))
        for person in block:
            own, network = sc.edges[person], inferred.edges[person]
            free = _unit(network / applied)
            chance = np.full(len(free), np.nan)
            if geometry:
                # Only what came from the series is shuffled: the prior, if any, stays in place.
                chance = geometry.shuffled(free, context.rng("shuffles", person)) * applied
            estimates = [network, free, prior, chance, total_sc - _unit(own)]
            estimates += [measure.edges[person] for measure in measures]
            scores.append(recovery_scores(np.array(estimates), own))
            total += free
        return scores, total

    blocks = [range(people)[at : at + PEOPLE_AT_ONCE] for at in range(0, people, PEOPLE_AT_ONCE)]
    per_block, totals = zip(*context.map(score, blocks, "recovery"), strict=True)
    scores = np.concatenate(per_block)
    defined = np.ma.masked_invalid(scores)
    means, spreads = (x.filled(np.nan) for x in (defined.mean(0), defined.std(0, ddof=1)))
    controls = distance_alone(pool.correlations.mean(axis=0), pool.dof(1), regions)
    total, rng = np.sum(totals, axis=0), context.rng("deconvolution", "flips")
    match = match_beyond_distance(total, total_sc, regions, controls, options.permutations, rng)
    mean_sc = to_matrix(total_sc / people)
    shares = eigenvector_shares(
        pool.covariance(pool.mean())["covariance"],
        pool.dof(people),
        mean_sc,
        regions,
        context.rng("eigenvectors"),
    )

    summary = {
        "n_with_sc": people,
        "sc_match": match.value,
        "sc_match_null": match.null,
        "sc_p": match.p,
    }
    for suffix, (r, auc) in zip(names, means, strict=True):
        summary |= {f"sc_r{suffix}": r, f"sc_auc{suffix}": auc}
    for suffix, share in zip(("", "_null", "_expected"), shares, strict=True):
        summary[f"eigenvector_share{suffix}"] = share
    estimates = list(names.values())
    result = Result(summary, findings=_findings(summary, match, reason))
    result.tables = _tables(cohort.ids, estimates, scores, means, spreads)
    shown = {"Inferred from fMRI": inferred.mean(), "Measured": mean_sc}
    result.figures = [
        Figure(
            "recovery",
            "Each person's match with their measured SC, for the inferred network and baselines.",
            partial(figures.recovery, estimates, scores),
        ),
        Figure(
            "meanNetworks",
            "Mean inferred and measured networks, and the test of the match beyond distance.",
            partial(figures.match, shown, match),
        ),
    ]
    result.methods = (
        f"In {people} people, 'deconvolved' networks were scored against measured SC "
        f"({cohort.sc_measure}) by Pearson's r over all pairs of regions, and by the AUC for the "
        f"strongest {STRONG_SHARE:.0%} of pairs."
    )
    if reason:
        result.notes.append(f"The match with measured SC is described, and not tested. {reason}")
    else:
        result.methods += (
            " The match of the mean networks, without the prior and around their trends with "
            f"distance, was tested against {options.permutations} {spatial.METHODS}, as well as "
            "each region's level and the network that distance alone would give."
        )
    return result


def _unit(edges: np.ndarray) -> np.ndarray:
    """One scale for everyone, so that no person or site dominates a mean."""
    return edges / (np.abs(edges).mean() or 1)


def _findings(summary: dict[str, float], match: PermutationTest, untestable: str) -> list[Finding]:
    baselines = [
        f"{name} gives {summary[f'sc_r{suffix}']:.2f}"
        for suffix, name in (
            ("_no_prior", "fMRI without the spatial prior"),
            ("_prior", "the spatial prior alone"),
            ("_others", "other people's mean SC"),
        )
        if np.isfinite(summary[f"sc_r{suffix}"])
    ]
    label = "Correlation of the mean network inferred from fMRI alone with mean measured SC"
    return [
        Finding(
            label if untestable else f"{label}, beyond what distance explains",
            match.value,
            match.null,
            match.p,
            topic="structure_from_function",
            small_below=SMALL_R,
            untestable=untestable,
        ),
        Finding(
            "Correlation of each person's inferred network with their measured SC",
            summary["sc_r"],
            summary["sc_r_null"],
            detail=f"For comparison, {'; '.join(baselines)}." * bool(baselines),
        ),
    ]


def _tables(
    ids: tuple[str, ...],
    estimates: list[str],
    scores: np.ndarray,
    means: np.ndarray,
    spreads: np.ndarray,
) -> dict[str, Table]:
    columns = {
        "estimate": "What was scored against measured SC",
        "r": "Pearson correlation over all pairs of regions",
        "auc": f"Area under the ROC curve for the strongest {STRONG_SHARE:.0%} of pairs",
    }
    spread_columns = {"r_sd": "SD of r over people", "auc_sd": "SD of the AUC over people"}
    overall = dict(zip(columns | spread_columns, [estimates, *means.T, *spreads.T], strict=True))
    each = dict(zip(columns, [estimates * len(ids), *scores.reshape(-1, 2).T], strict=True))
    return {
        "recovery": Table(overall, columns | spread_columns, "Recovery of SC: means over people."),
        "recoveryByPerson": Table(
            {"participant_id": np.repeat(ids, len(estimates)), **each},
            {"participant_id": "Participant", **columns},
            "Recovery of each person's SC.",
        ),
    }
