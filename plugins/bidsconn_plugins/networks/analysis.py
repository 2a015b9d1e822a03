"""The ``networks`` analysis: gathers each measure's edges, and offers the means as features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from bidsconn import Cohort, Context, Feature, Result, Skip, to_edges
from bidsconn.stats import defined_mean
from bidsconn.stats.controls import Control, Controlled, controls_for
from bidsconn.stats.networks import Networks
from bidsconn_plugins.networks import Options, report
from bidsconn_plugins.networks.blocks import EQUAL_DENSITY, network_connectivity
from bidsconn_plugins.networks.report import Measured

CORRELATIONS = ("pearsoncorrelation", "partialcorrelation")


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Describe the networks in each measure that the cohort has."""
    found, skips = [], {}
    for name in dict.fromkeys(options.measures):
        try:
            found.append(_measure(cohort, name, options, context))
        except Skip as skip:
            skips[name] = skip
    if not found:
        raise next(iter(skips.values()))
    found.sort(key=lambda measured: measured.name != "fc")

    result = report.result(found)
    result.notes += [f"'{name}' was left out: {skip.cause}." for name, skip in skips.items()]
    for measured in found:
        for name, feature in _features(measured).items():
            result.features[f"{measured.name}_{name}"] = cohort.aligned(feature, measured.cohort)
    result.features["segregation"] = result.features[f"{found[0].name}_segregation"]
    if {"fc", "sc"} <= {measured.name for measured in found}:
        with suppress(Skip):
            result.features["coupling"] = _coupling(cohort)
            report.add_coupling(result, cohort.ids, result.features["coupling"])
    used = {id for measured in found for id in measured.cohort.ids}
    reasons = found[0].cohort.left_out
    result.left_out = {id: reasons.get(id, "no matrix") for id in cohort.ids if id not in used}
    return result


def _labels(cohort: Cohort) -> np.ndarray:
    if cohort.regions.networks is None:
        raise Skip(
            "the regions have no networks",
            "Give the region table a column 'network', name another with --network-column, or "
            "give an --atlas that has them.",
        )
    return cohort.regions.networks


def _measure(cohort: Cohort, name: str, options: Options, context: Context) -> Measured:
    modality = cohort.modality(name)
    source = cohort.having("fc" if modality == "fmri" else "sc")
    labels = _labels(source)
    # Sessions are compared with each other, so they share their regions and their controls.
    sessions = [(source.regions.names, source.matrices(name).edges)]
    for other in source.other_sessions().values():
        with suppress(Skip):
            sessions.append((other.regions.names, other.matrices(name).edges))
    shared = list(set.intersection(*(set(regions) for regions, _ in sessions)))

    measure = {"fc": cohort.fc_measure, "sc": cohort.sc_measure}.get(name) or name
    is_z = measure in CORRELATIONS
    labels = labels[np.isin(source.regions.names, shared)]
    describe = partial(network_connectivity, labels=labels, correlations=is_z)

    def under(control: Control) -> np.ndarray:
        degrade = control.matching(_among(shared, sessions))
        rngs = (context.rng("networks", source.session or "", id) for id in source.ids)
        return describe(map(degrade, _among(shared, sessions[:1]), rngs)).segregation

    controls = controls_for(measure, modality) if modality == "fmri" else (EQUAL_DENSITY,)
    if not options.control:
        controls = ()
    controlled = Controlled({one.condition: partial(under, one) for one in controls})
    values = describe(_among(shared, sessions[:1]))
    return Measured(name, source, values, is_z, controls, controlled)


def _among(
    kept: Sequence[str], sessions: Sequence[tuple[Sequence[str], np.ndarray]]
) -> Iterator[np.ndarray]:
    """Each person's edges among some regions, from each session's regions and edges."""
    for regions, people in sessions:
        is_kept = np.isin(regions, kept)
        columns = slice(None) if is_kept.all() else to_edges(np.outer(is_kept, is_kept))
        yield from (edges[columns] for edges in people)


def _features(measured: Measured) -> dict[str, Feature]:
    values, label = measured.values, measured.label
    words = f"{label} (mean Fisher's z)" if measured.is_fisher_z else label
    names = values.networks.block_names
    return {
        "blocks": Feature(
            "labelled",
            values.blocks,
            words,
            labels=names,
            scale="raw" if measured.is_fisher_z else "auto",
        ),
        "segregation": Feature(
            "scalar",
            values.segregation,
            f"segregation of {label}",
            controls=measured.controlled,
            scale="raw",
        ),
    }


def _coupling(cohort: Cohort) -> Feature:
    networks = Networks.of(_labels(cohort))
    regional = cohort.feature("coupling.regional")
    parts = (regional.values[:, networks.codes == code] for code in range(len(networks.names)))
    return Feature(
        "labelled",
        np.transpose([defined_mean(part, 1) for part in parts]),
        regional.description,
        labels=networks.names,
        # A group with sparser SC has fewer regions with a coupling, which alone shifts its mean.
        controls={"allowing for gaps": networks.means(regional.values)},
        scale="raw",
    )
