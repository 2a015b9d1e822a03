"""The summary, findings, tables and methods text of the ``graph`` analysis."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bidsconn import (
    Cohort,
    Figure,
    Finding,
    Result,
    Table,
    deferred,
    format_estimate,
    measure_title,
    some,
)
from bidsconn.stats import defined_mean
from bidsconn.stats.controls import Control
from bidsconn.stats.means import mean_interval
from bidsconn_plugins.graph import Options
from bidsconn_plugins.graph.topology import (
    CLUB_SHARE,
    FURTHER,
    GLOBAL,
    LOUVAIN_RUNS,
    REGIONAL,
    Topology,
)

_FIGURES = f"{__package__}.figures"
_PERSON = {"participant_id": "Participant"}
_MEASURE = {"measure": "The matrix that the graph is of"}
_GLOBAL = {metric: words.capitalize() for metric, words in (GLOBAL | FURTHER).items()}
_REGIONAL = {metric: words.capitalize() for metric, words in REGIONAL.items()}
_REFERENCES = [
    """@article{rubinov2010,
  author = {Rubinov, Mikail and Sporns, Olaf},
  title = {Complex network measures of brain connectivity: Uses and interpretations},
  journal = {NeuroImage}, volume = {52}, pages = {1059--1069}, year = {2010},
  doi = {10.1016/j.neuroimage.2009.10.003}
}""",
    """@article{blondel2008,
  author = {Blondel, Vincent D. and Guillaume, Jean-Loup and Lambiotte, Renaud and
            Lefebvre, Etienne},
  title = {Fast unfolding of communities in large networks},
  journal = {Journal of Statistical Mechanics: Theory and Experiment}, volume = {2008},
  pages = {P10008}, year = {2008}, doi = {10.1088/1742-5468/2008/10/P10008}
}""",
    """@article{maslov2002,
  author = {Maslov, Sergei and Sneppen, Kim},
  title = {Specificity and stability in topology of protein networks},
  journal = {Science}, volume = {296}, pages = {910--913}, year = {2002},
  doi = {10.1126/science.1065103}
}""",
    """@article{vandenheuvel2017,
  author = {van den Heuvel, Martijn P. and de Lange, Siemon C. and Zalesky, Andrew and
            Seguin, Caio and Yeo, B. T. Thomas and Schmidt, Ruben},
  title = {Proportional thresholding in resting-state {fMRI} functional connectivity networks and
           consequences for patient-control connectome studies: Issues and recommendations},
  journal = {NeuroImage}, volume = {152}, pages = {437--449}, year = {2017},
  doi = {10.1016/j.neuroimage.2017.02.005}
}""",
]


def label(measure: str) -> str:
    """What the text calls a measure."""
    return {"fc": "FC", "sc": "SC"}.get(measure) or measure_title(measure)


@dataclass(frozen=True)
class Measured:
    """One measure's topology in those who have it, and its controls.

    `under` computes the topology in a control, with or without the regional metrics.
    """

    name: str
    cohort: Cohort
    topology: Topology
    controls: tuple[Control, ...]
    control_density: float
    under: Callable[[Control, bool], Topology]

    @property
    def label(self) -> str:
        """The measure, in running text."""
        return label(self.name)

    @property
    def ids(self) -> np.ndarray:
        """Those who have a graph."""
        return np.array(self.cohort.ids)[self.topology.included]

    def mean(self, metric: str) -> np.ndarray:
        """A metric's mean over densities and people."""
        return defined_mean(self.topology[metric], 0)


def result(found: Sequence[Measured], options: Options) -> Result:
    """All but the features."""
    described = Result(tables=_global_tables(found), references=_REFERENCES)
    for measured in found:
        described.summary |= _summary(measured)
        described.tables |= _regional_tables(measured)
        described.findings += _findings(measured)
        described.figures.append(_modules_figure(measured))
        described.notes += _notes(measured, options)
    described.figures.append(_densities_figure(found))
    described.methods = " ".join(_methods(found, options))
    return described


def _summary(measured: Measured) -> dict[str, Any]:
    topology = measured.topology
    values: dict[str, Any] = {metric: float(measured.mean(metric)) for metric in _GLOBAL}
    values |= {
        "densities": list(topology.densities),
        "modules": int(topology.modules.max()),
        "hubs": int((topology.hubs != "none").sum()),
    }
    return {f"{measured.name}_{key}": value for key, value in values.items()}


def _global_tables(found: Sequence[Measured]) -> dict[str, Table]:
    people, by_density = [], []
    for measured in found:
        topology, included = measured.topology, measured.topology.included
        who = {"participant_id": measured.ids, "measure": measured.name}
        means = {metric: topology[metric][included] for metric in _GLOBAL}
        people.append(pd.DataFrame(who | means | {"own_density": topology.own_density[included]}))
        for column, density in enumerate(topology.densities):
            values = {metric: topology.curves[metric][included, column] for metric in _GLOBAL}
            by_density.append(pd.DataFrame(who | values | {"density": density}))
    curves = pd.concat(by_density, ignore_index=True)
    overall = curves.groupby(["measure", "density"], sort=False)[list(_GLOBAL)].mean()
    kept = {"density": "The share of pairs that were kept"}
    own = {"own_density": "The share of pairs with a positive weight, before any threshold"}
    return {
        "overall": Table(
            overall.reset_index(), _MEASURE | kept | _GLOBAL, "Global metrics: means over people"
        ),
        "participants": Table(
            pd.concat(people, ignore_index=True),
            _PERSON | _MEASURE | own | _GLOBAL,
            "Each person's global metrics, averaged over the densities",
        ),
        "densities": Table(
            curves,
            _PERSON | _MEASURE | kept | _GLOBAL,
            "Each person's global metrics at each density",
        ),
    }


def _regional_tables(measured: Measured) -> dict[str, Table]:
    topology, names, ids = measured.topology, measured.cohort.regions.names, measured.ids
    region = {"region": "Region"}
    roles = {
        "module": "The cohort's module, from 1 for the largest; 0 if no one has an edge there",
        "hub": "A hub of the cohort is a connector between modules, or provincial",
    }
    means = {metric: measured.mean(metric) for metric in REGIONAL}
    who = slice(None) if topology.included.all() else topology.included  # a slice is no copy
    own = {metric: topology[metric][who].ravel() for metric in REGIONAL}
    rows = {  # as objects, so that no row holds a copy of its names
        "participant_id": np.repeat(ids.astype(object), len(names)),
        "region": np.tile(np.array(names, object), len(ids)),
    }
    return {
        f"{measured.name}Regions": Table(
            {"region": names, "module": topology.modules, "hub": topology.hubs} | means,
            region | roles | _REGIONAL,
            f"Modules, hubs and regional metrics of {measured.label}: means over people",
            maps=("module", "degree", "betweenness", "participation"),
        ),
        f"{measured.name}Regional": Table(
            pd.DataFrame(rows | own, copy=False),
            _PERSON | region | _REGIONAL,
            f"Each person's regional metrics of {measured.label}, averaged over the densities",
        ),
    }


def _findings(measured: Measured) -> Iterator[Finding]:
    topology, mean = measured.topology, measured.mean

    def estimate(symbol: str, metric: str) -> str:
        interval = mean_interval(topology[metric], measured.cohort.design.families)
        return format_estimate(symbol, float(mean(metric)), interval)

    order = np.argsort(-mean("degree").round(9), kind="stable")
    hubs = np.array(measured.cohort.regions.names)[order][topology.hubs[order] != "none"]
    modules = int(topology.modules.max())
    yield Finding(
        f"Modularity of {measured.label}",
        float(mean("modularity")),
        detail=f"Its hubs are {some(hubs)}." if len(hubs) else "",
        statement=f"The cohort's {measured.label} has {modules} module{'s' * (modules != 1)} and "
        f"{len(hubs) or 'no'} hub{'s' * (len(hubs) != 1)} (people's mean modularity "
        f"{estimate('Q', 'modularity')}).",
        figure=f"{measured.name}Modules",
    )
    if np.isfinite(mean("small_worldness")):
        yield Finding(
            f"Small-worldness of {measured.label}",
            float(mean("small_worldness")),
            null=1,
            statement=f"Graphs of {measured.label} have {mean('normalised_clustering'):.2f} times "
            f"the clustering of random graphs, and {mean('normalised_path_length'):.2f} times "
            f"their path length (small-worldness {estimate('σ', 'small_worldness')}).",
            figure=f"{measured.name}Modules",
        )


def _modules_figure(measured: Measured) -> Figure:
    return Figure(
        f"{measured.name}Modules",
        f"Graphs of {measured.label}. (a) The cohort's modules, from the largest, with any hubs "
        "outlined. (b) Each region's mean degree and participation coefficient, coloured by "
        "module. Hubs are ringed, and those to the right of the line are connectors. (c, d) Each "
        "person's metrics, averaged over the densities, with the mean and its 95% CI. Random "
        "graphs have a small-worldness of 1.",
        deferred(f"{_FIGURES}:modules", measured.topology, measured.cohort.regions),
    )


def _densities_figure(found: Sequence[Measured]) -> Figure:
    topologies = {measured.label: measured.topology for measured in found}
    shown = "in each person, with the mean and its 95% CI"
    draw = deferred(f"{_FIGURES}:people", topologies)
    if any(len(topology.densities) > 1 for topology in topologies.values()):
        shown = "at each density: the median over people, in a band between the quartiles"
        draw = deferred(f"{_FIGURES}:densities", topologies)
    caption = (
        f"Global metrics of {' and '.join(topologies)} {shown}. In (d) and (f), the dashed grey "
        "line is the value of random graphs with the same degrees."
    )
    return Figure("densities", caption, draw)


def _notes(measured: Measured, options: Options) -> Iterator[str]:
    topology, label = measured.topology, measured.label
    if set(topology.densities) != set(options.densities):
        yield (
            f"The densities of {label} were lowered to {_percentages(topology.densities)}, as "
            "someone has no more positive weights than that."
        )
    if not topology.included.all():
        sparse = np.array(measured.cohort.ids)[~topology.included]
        yield f"Left out, with too few edges for a graph of {label}: {some(sparse)}."
    connected = measured.mean("connected")
    if connected < 0.95:
        yield (
            f"Graphs of {label} are fragmented: no path joins {1 - connected:.0%} of pairs, on "
            "average. Path length leaves those out, so prefer global efficiency, which counts them."
        )
    if options.control and not measured.controls:
        yield f"Tests of the metrics of {label} have no control for its strength."


def _percentages(densities: Sequence[float]) -> str:
    return ", ".join(f"{100 * density:.3g}%" for density in densities)


def _methods(found: Sequence[Measured], options: Options) -> Iterator[str]:
    for measured in found:
        topology = measured.topology
        yield (
            f"In {len(measured.ids):,} participants, the strongest positive weights of "
            f"{measured.label} were kept, at densities of {_percentages(topology.densities)}, and "
            f"each graph was rewired {topology.rewirings:,} times."
        )
    if options.weighted:
        yield "Weights were divided by their mean, and an edge's length was its inverse weight."
    else:
        yield "Graphs were binary, except that strength was the sum of mean-normalised weights."
    yield (
        "Graph metrics (Rubinov and Sporns 2010) were averaged over the densities. Path length was "
        "taken over connected pairs. Each graph's modules were the best of "
        f"{LOUVAIN_RUNS} runs of the Louvain method (Blondel et al. 2008). Small-worldness, and "
        f"the edges among the {CLUB_SHARE:.0%} of regions of highest degree (the rich club), "
        "were relative to the rewired graphs, which kept each region's degree (Maslov and Sneppen "
        "2002). Equal density alone does not make graphs comparable (van den Heuvel et al. 2017)."
    )
    for measured in found:
        if controls := measured.controls:
            conditions = " and ".join(control.condition for control in controls)
            yield (
                f"As a control in any test, metrics of {measured.label} were computed again at a "
                f"density of {_percentages([measured.control_density])}, {conditions}. For that, "
                f"{'; '.join(control.method for control in controls)}."
            )
