"""The ``graph`` analysis: gathers each measure's matrices, and offers the metrics as features."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from bidsconn import Cohort, Context, Feature, Result, Skip
from bidsconn.stats.controls import Control, Controlled, controls_for
from bidsconn_plugins.graph import Options, report
from bidsconn_plugins.graph.report import Measured
from bidsconn_plugins.graph.thresholds import own_densities, reachable
from bidsconn_plugins.graph.topology import FURTHER, GLOBAL, REGIONAL, Topology, graph_metrics


def run(cohort: Cohort, options: Options, context: Context) -> Result:
    """Describe the graphs of each measure that the cohort has."""
    found, skips = [], {}
    for name in dict.fromkeys(options.measures):
        try:
            found.append(_measure(cohort, name, options, context))
        except Skip as skip:
            skips[name] = skip
    if not found:
        raise next(iter(skips.values()))
    result = report.result(found, options)
    for name, reason in skips.items():
        result.notes.append(f"There are no graphs of {report.label(name)}: {reason.cause}.")
    result.left_out = _left_out(cohort, found)
    for measured in found:
        for name, feature in _features(measured).items():
            result.features[f"{measured.name}_{name}"] = cohort.aligned(feature, measured.cohort)
    return result


def _measure(cohort: Cohort, name: str, options: Options, context: Context) -> Measured:
    need = "fc" if cohort.modality(name) == "fmri" else "sc"
    source = cohort.having(need)
    edges = source.matrices(name).edges
    # Sessions are compared with each other, so they share their densities and their control.
    sessions = [edges]
    for other in source.other_sessions().values():
        try:
            sessions.append(other.matrices(name).edges)
        except Skip:
            continue
    densities = options.densities
    for people in sessions:
        densities = reachable(own_densities(people), densities)

    metrics = partial(
        graph_metrics,
        edges,
        weighted=options.weighted,
        rewirings=options.rewirings,
        context=context,
    )
    topology, middle = metrics(densities=densities), [densities[len(densities) // 2]]
    controls = controls_for(source.fc_measure if name == "fc" else name, source.modality(name))
    known: dict[Control, Topology] = {}

    def under(control: Control, regional: bool) -> Topology:
        if control not in known or (regional and not known[control].regional):
            degrade = control.matching(chain(*sessions))
            known[control] = metrics(densities=middle, regional=regional, degrade=degrade)
        return known[control]

    (density,) = reachable(topology.own_density, middle)
    return Measured(name, source, topology, controls if options.control else (), density, under)


def _features(measured: Measured) -> dict[str, Feature]:
    """Each metric, and under ``global`` the global ones together."""

    def values(metric: str, control: Control | None = None) -> np.ndarray:
        topology = measured.under(control, metric in REGIONAL) if control else measured.topology
        if metric == "global":
            return np.column_stack([topology[name] for name in GLOBAL])
        return topology[metric]

    features = {}
    for metric, words in (REGIONAL | GLOBAL | FURTHER | {"global": "graph metrics"}).items():
        features[metric] = Feature(
            "regional" if metric in REGIONAL else "scalar",
            values(metric),
            f"{words} of {measured.label}",
            controls=Controlled(
                {one.condition: partial(values, metric, one) for one in measured.controls}
            ),
            centred=metric == "within_module_z",
        )
    together = replace(features["global"], kind="labelled", labels=tuple(GLOBAL.values()))
    return features | {"global": together}


def _left_out(cohort: Cohort, found: list[Measured]) -> dict[str, str]:
    """Those who have no graph of any measure."""
    reasons = found[0].cohort.left_out
    used = {id for measured in found for id in measured.ids}
    return {id: reasons.get(id, "too few edges for a graph") for id in cohort.ids if id not in used}
